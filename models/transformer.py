"""Any encoder as a step of a scikit-learn pipeline."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..geometry.files.faults import PathLike
from .model import Inputs, Model
from .zoo import load_pretrained


class ShapeEmbedding(TransformerMixin, BaseEstimator):
    """From shapes or their files to a trained model's embeddings. Fitting loads the model and trains nothing.

    Args:
        model: A pretrained model's name, a run folder, or a `Model`.
    """

    def __init__(self, model: PathLike | Model) -> None:
        self.model = model

    def fit(self, X: Inputs, y: Any = None) -> Self:
        self.model_ = self.model if isinstance(self.model, Model) else load_pretrained(self.model)
        return self

    def transform(self, X: Inputs) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.embed(X).numpy()

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        (result,) = self.model_.run([self.model_.network.probe()])
        return np.array([f"embedding_{k}" for k in range(len(result.embedding))], object)
