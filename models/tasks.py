"""What a model is for: how its outputs are trained, read, scored and written."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ..geometry import InputError, Shape
from ..geometry.batch import Atoms
from ..geometry.proximity import surface_distance


class Task:
    """Subclasses are dataclasses of plain values, which are stored with the model.

    Attributes:
        name: As in `--data.task` and in model files.
        headline: The metric to report first.
        makes_shapes: Whether a prediction is a shape, to be written to a file of its own.
    """

    name: ClassVar[str]
    headline: ClassVar[str]
    makes_shapes: ClassVar[bool] = False

    @classmethod
    def from_targets(cls, targets: Any, values: Tensor) -> Self:
        """From a cohort's `Targets`, and their values in the training rows."""
        raise NotImplementedError

    @property
    def names(self) -> list[str]:
        """One for each output of the network."""
        return []

    def judgement(self, prediction: Any, truth: Any) -> dict[str, Any]:
        """A held-out shape's cells in a table."""
        return {self.headline: self.errors([prediction], [truth])[0]}

    def encoded(self, targets: Tensor) -> Tensor:
        """The data's targets as the network is trained on them."""
        return targets.float() if targets.is_floating_point() else targets

    def losses(self, network: Any, outputs: Tensor, view: Any, targets: Tensor) -> Tensor:
        """One for each shape."""
        raise NotImplementedError

    def predictions(self, network: Any, outputs: Tensor, atoms: Atoms) -> list[Any]:
        """The outputs in the user's terms, one for each shape."""
        raise NotImplementedError

    def truth(self, target: Any, shape: Any) -> Any:
        """What the prediction should have been."""
        raise NotImplementedError

    def errors(self, predictions: Sequence[Any], truths: Sequence[Any]) -> np.ndarray:
        """One for each shape."""
        raise NotImplementedError

    def metrics(self, predictions: Sequence[Any], truths: Sequence[Any]) -> dict[str, float]:
        return {self.headline: float(self.errors(predictions, truths).mean())}

    def columns(self, prediction: Any, output: Tensor) -> dict[str, Any]:
        """A prediction as cells of a table."""
        return {"prediction": prediction}

    def gathered(self, predictions: list[Any]) -> Any:
        """What `Model.predict` returns."""
        return predictions

    def decision(self, output: Tensor) -> Tensor | None:
        """The number that `Model.contributions` shares out, if there is one."""
        return None


@dataclass(frozen=True)
class Classify(Task):
    classes: list[str]

    name = "classify"
    headline = "accuracy"

    @classmethod
    def from_targets(cls, targets: Any, values: Tensor) -> Self:
        if len(values.unique()) < 2:
            raise InputError(
                f"there is nothing to learn: every training shape has the label {targets.names[values[0]]!r}"
            )
        return cls(targets.names)

    @property
    def names(self) -> list[str]:
        return self.classes

    def __str__(self) -> str:
        return f"classify into {len(self.classes)} classes"

    def judgement(self, prediction: str, truth: str) -> dict[str, Any]:
        return {"truth": truth, "prediction": prediction}

    def losses(self, network: Any, outputs: Tensor, view: Any, targets: Tensor) -> Tensor:
        return cross_entropy(outputs.float(), targets, reduction="none", label_smoothing=0.1)

    def predictions(self, network: Any, outputs: Tensor, atoms: Atoms) -> list[str]:
        return [self.classes[k] for k in outputs.argmax(1).tolist()]

    def truth(self, target: Any, shape: Any) -> str:
        return self.classes[target]

    def errors(self, predictions: Sequence[str], truths: Sequence[str]) -> np.ndarray:
        return np.array(predictions) != np.array(truths)

    def metrics(self, predictions: Sequence[str], truths: Sequence[str]) -> dict[str, float]:
        right, labels = ~self.errors(predictions, truths), np.array(truths)
        recalls = [right[labels == name].mean() for name in np.unique(labels)]
        return {"accuracy": float(right.mean()), "balanced_accuracy": float(np.mean(recalls))}

    def columns(self, prediction: str, output: Tensor) -> dict[str, Any]:
        shares = output.double().softmax(0).round(decimals=7).tolist()
        each = {f"probability_{name}": share for name, share in zip(self.classes, shares, strict=True)}
        return {"prediction": prediction, "confidence": max(shares), **each}

    def decision(self, output: Tensor) -> Tensor:
        """The log-odds of the predicted class."""
        best = output.argmax()
        return output[best] - output[torch.arange(len(output), device=output.device) != best].logsumexp(0)


@dataclass(frozen=True)
class Regress(Task):
    """The network works in standard scores, so the quantities' units do not matter."""

    quantities: list[str]
    means: list[float]
    deviations: list[float]

    name = "regress"
    headline = "r2"

    @classmethod
    def from_targets(cls, targets: Any, values: Tensor) -> Self:
        deviations, means = torch.std_mean(values, 0, correction=0)
        return cls(targets.names, means.tolist(), [deviation or 1.0 for deviation in deviations.tolist()])

    @property
    def names(self) -> list[str]:
        return self.quantities

    def __str__(self) -> str:
        return f"regress {', '.join(self.quantities)}"

    def judgement(self, prediction: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
        return self._cells("truth", truth) | self._cells("prediction", prediction)

    def _cells(self, title: str, values: np.ndarray) -> dict[str, float]:
        names = [title] if len(values) == 1 else [f"{title}_{name}" for name in self.quantities]
        return dict(zip(names, values.tolist(), strict=True))

    def encoded(self, targets: Tensor) -> Tensor:
        return ((targets - targets.new_tensor(self.means)) / targets.new_tensor(self.deviations)).float()

    def losses(self, network: Any, outputs: Tensor, view: Any, targets: Tensor) -> Tensor:
        return (outputs.float() - targets).square().mean(1)

    def predictions(self, network: Any, outputs: Tensor, atoms: Atoms) -> list[np.ndarray]:
        return list(outputs.double().numpy() * self.deviations + self.means)

    def truth(self, target: Any, shape: Any) -> np.ndarray:
        return target

    def errors(self, predictions: Sequence[np.ndarray], truths: Sequence[np.ndarray]) -> np.ndarray:
        return np.square((np.array(predictions) - truths) / self.deviations).mean(1)

    def metrics(self, predictions: Sequence[np.ndarray], truths: Sequence[np.ndarray]) -> dict[str, float]:
        """Each is the mean over the quantities. R² is NaN where the truth does not vary."""
        residuals, variances = np.array(predictions) - truths, np.var(truths, 0)
        squares = np.square(residuals).mean(0)
        return {
            "r2": float(np.mean(1 - squares / np.where(variances > 0, variances, np.nan))),
            "mae": float(np.abs(residuals).mean()),
            "rmse": float(np.sqrt(squares).mean()),
        }

    def columns(self, prediction: np.ndarray, output: Tensor) -> dict[str, Any]:
        return self._cells("prediction", prediction)

    def gathered(self, predictions: list[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.array(predictions).reshape(-1, len(self.names))).squeeze(1)

    def decision(self, output: Tensor) -> Tensor:
        """The first quantity."""
        return output[0] * self.deviations[0]


@dataclass(frozen=True)
class Deform(Task):
    """Fit a template to each shape. The error is the mean distance between the two, in the shapes' units."""

    name = "deform"
    headline = "surface_error"
    makes_shapes = True

    def __str__(self) -> str:
        return "deform a template to each shape"

    @classmethod
    def from_targets(cls, targets: Any, values: Tensor) -> Self:
        return cls()

    def losses(self, network: Any, outputs: Tensor, view: Any, targets: Tensor) -> Tensor:
        return network.losses(outputs, view)

    def predictions(self, network: Any, outputs: Tensor, atoms: Atoms) -> list[Shape]:
        return list(
            map(network.template().with_points, outputs * atoms.radius[:, None, None] + atoms.centre[:, None])
        )

    def truth(self, target: Any, shape: Shape) -> Shape:
        return shape

    def errors(self, predictions: Sequence[Shape], truths: Sequence[Shape]) -> np.ndarray:
        return np.array(list(map(surface_distance, predictions, truths)))


@dataclass(frozen=True)
class Compare(Task):
    """Predict the elastic distance. A curve's prediction is its distances to the others of its pool."""

    name = "compare"
    headline = "correlation"

    def __str__(self) -> str:
        return "predict the SRV distance between two curves"

    def judgement(self, prediction: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
        return {"pairs": len(truth), "rmse": np.sqrt(np.mean(np.square(prediction - truth)))}

    def metrics(self, predictions: Sequence[np.ndarray], truths: Sequence[np.ndarray]) -> dict[str, float]:
        """Over pairs. The near ones are each curve's nearest tenth, by the solver."""
        guess, truth = np.concatenate(predictions), np.concatenate(truths)
        near = np.concatenate([row <= np.quantile(row, 0.1) for row in truths])
        with np.errstate(invalid="ignore", divide="ignore"):  # what does not vary has no correlation
            return {
                "correlation": float(np.corrcoef(guess, truth)[0, 1]),
                "near_correlation": float(np.corrcoef(guess[near], truth[near])[0, 1]),
                "rmse": float(np.sqrt(np.mean(np.square(guess - truth)))),
            }
