"""What a model has to beat: classical descriptors with a tuned SVM, size alone, and the mean shape."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import SVC

from ..geometry import Shape
from ..geometry.batch import Atoms
from .descriptors import descriptors, sizes
from .model import Model
from .networks.autoencoder import TemplateNetwork

_MOST = 4000  # training shapes: kernel machines are quadratic in them
Fold = tuple[np.ndarray, np.ndarray]


class Examples(NamedTuple):
    shape: Callable[[int], Shape]
    atoms: Atoms
    targets: np.ndarray


class Tuned(NamedTuple):
    error: float
    name: str
    predictions: np.ndarray


def baselines(
    model: Model, examples: Examples, folds: list[Fold], train: np.ndarray, test: np.ndarray
) -> dict[str, list[Any]]:
    """By name, each baseline's predictions for the rows `test`, in the terms of the model's task.

    They learn from the rows `train`. Descriptor and settings are chosen on `folds`, pairs of rows to learn
    from and to judge on.
    """
    if isinstance(model.network, TemplateNetwork):
        return {"mean shape": _mean_shape(model, model.network, examples, train, test)}
    best = classical(examples, model.network.intake.kind, folds, train, test)
    by_size = tuned("size", sizes(examples.atoms), examples.targets, folds, train, test)
    named = {f"classical ({best.name})": best, "size only": by_size}
    return {
        name: [model.task.truth(value, None) for value in result.predictions]
        for name, result in named.items()
    }


def classical(examples: Examples, kind: str, folds: list[Fold], train: np.ndarray, test: np.ndarray) -> Tuned:
    """The descriptor and learner that do best on `folds`."""
    found = descriptors(examples.atoms, examples.shape, kind)
    results = (tuned(name, values, examples.targets, folds, train, test) for name, values in found.items())
    return min(results, key=lambda result: result.error)


def tuned(
    name: str, values: np.ndarray, targets: np.ndarray, folds: list[Fold], train: np.ndarray, test: np.ndarray
) -> Tuned:
    """The learner on one descriptor that does best on `folds`, and its predictions for `test`."""
    classify = targets.dtype.kind != "f"
    mean, deviation = (0, 1) if classify else (targets[train].mean(0), targets[train].std(0) + 1e-30)
    targets = targets if classify else (targets - mean) / deviation

    # Learning takes only these rows, so that a Gram matrix needs only their columns.
    basis = np.unique(np.concatenate([train, *(rows for rows, _ in folds)]))
    basis = basis[:: -(-len(basis) // _MOST)]

    def predict(learner: Any, inputs: np.ndarray, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        rows = np.intersect1d(rows, basis)
        if classify and len(set(targets[rows])) == 1:
            return np.full(len(others), targets[rows[0]])
        columns = np.searchsorted(basis, rows) if hasattr(learner, "kernel") else np.arange(inputs.shape[1])
        with warnings.catch_warnings(action="ignore"):  # classes of one shape, collinear features
            learner.fit(inputs[np.ix_(rows, columns)], targets[rows])
            return learner.predict(inputs[np.ix_(others, columns)])

    best: Any = None
    for label, learner, inputs in _learners(values, basis, classify, len(set(targets[train].flat))):
        guesses = np.concatenate([predict(learner, inputs, *fold) for fold in folds])
        truth = np.concatenate([targets[rows] for _, rows in folds])
        error = np.mean(guesses != truth if classify else np.square(guesses - truth))
        if best is None or error < best[0]:
            best = error, label, learner, inputs
    return Tuned(best[0], f"{name}, {best[1]}", predict(best[2], best[3], train, test) * deviation + mean)


def _learners(
    values: np.ndarray, basis: np.ndarray, classify: bool, distinct: int
) -> Iterator[tuple[str, Any, np.ndarray]]:
    """Each learner with its input: the features, or a Gram matrix."""
    deviation = values[basis].std(0)
    values = ((values - values[basis].mean(0)) / (deviation + 0.1 * np.median(deviation) + 1e-9)).astype(
        np.float32
    )
    squares = euclidean_distances(values, values[basis], squared=True)
    squares /= squares[basis].mean() + 1e-9
    for gamma in (0.3, 1.5):
        gram = np.exp(-gamma * squares, dtype=None if classify else float)
        for strength in (1, 10, 100):
            if classify:
                yield "SVM", SVC(C=strength, kernel="precomputed"), gram
            else:
                yield "kernel ridge", KernelRidge(strength**-2.0, kernel="precomputed"), gram
    if classify and values.shape[1] > 1 and len(basis) > 4 * distinct:
        yield "LDA", LinearDiscriminantAnalysis("lsqr", shrinkage=0.1), values


def _mean_shape(
    model: Model, network: TemplateNetwork, examples: Examples, train: np.ndarray, test: np.ndarray
) -> list[Any]:
    """The mean of the training shapes in correspondence, with each test shape's own place, size and pose."""
    codes = model.embed(examples.shape(row) for row in train[:: -(-len(train) // 512)])
    atoms = examples.atoms.select(torch.from_numpy(test))
    with torch.no_grad():
        mean = network.deformed(codes).mean(0)
        outputs = [
            network.posed(mean, network.view(atoms.select(rows)))
            for rows in torch.arange(len(test)).split(16)
        ]
    return model.task.predictions(network, torch.cat(outputs), atoms)
