"""What a model has to beat: classical descriptors with a tuned SVM, size alone, and the mean shape."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import SVC

from ..geometry import Shape
from ..geometry.batch import Atoms
from .descriptors import Descriptor, descriptors, sizes
from .model import Model
from .networks.autoencoder import TemplateNetwork

_MOST = 4000  # training shapes: kernel machines are quadratic in them
_BLOCK = 256  # rows of a kernel matrix that are worked out at once
Fold = tuple[np.ndarray, np.ndarray]


class ShrunkLDA(BaseEstimator):
    """scikit-learn's `LinearDiscriminantAnalysis("lsqr", shrinkage=0.1)`, without its slow SVD."""

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        self.classes, member, counts = np.unique(y, return_inverse=True, return_counts=True)
        means = np.stack([x[member == k].mean(0, dtype=float) for k in range(len(counts))])
        scatter = np.cov(x - means[member], rowvar=False, bias=True)
        floor = 0.1 * scatter.diagonal().mean() or 1.0
        self.slopes = np.linalg.solve(0.9 * scatter + floor * np.eye(len(scatter)), means.T)
        self.offsets = np.log(counts) - (means.T * self.slopes).sum(0) / 2
        return self

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.classes[(x @ self.slopes + self.offsets).argmax(1)]


_NAMES = {SVC: "SVM", KernelRidge: "kernel ridge", ShrunkLDA: "LDA"}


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
) -> dict[str, Iterable[Any]]:
    """By name, each baseline's predictions for the rows `test`, in the terms of the model's task.

    They learn from the rows `train`. Descriptor and settings are chosen on `folds`, pairs of rows to learn
    from and to judge on.
    """
    if isinstance(model.network, TemplateNetwork):
        return {"mean shape": _mean_shape(model, model.network, examples, train, test)}
    best = classical(examples, model.network.intake.kind, folds, train, test)
    by_size = _best({"size": sizes(examples.atoms)}, examples.targets, folds, train, test)
    named = {f"classical ({best.name})": best, "size only": by_size}
    return {
        name: [model.task.truth(value, None) for value in result.predictions]
        for name, result in named.items()
    }


def classical(examples: Examples, kind: str, folds: list[Fold], train: np.ndarray, test: np.ndarray) -> Tuned:
    """The descriptor and learner that do best on `folds`."""
    return _best(descriptors(examples.atoms, examples.shape, kind), examples.targets, folds, train, test)


def _best(
    found: dict[str, Descriptor], targets: np.ndarray, folds: list[Fold], train: np.ndarray, test: np.ndarray
) -> Tuned:
    """Only the winner sees `test`. However many shapes there are, a bounded number is in memory."""
    classify = targets.dtype.kind != "f"
    mean, deviation = (0, 1) if classify else (targets[train].mean(0), targets[train].std(0) + 1e-30)
    targets = targets if classify else (targets - mean) / deviation
    basis = np.unique(np.concatenate([train, *(rows for rows, _ in folds)]))
    basis = basis[:: -(-len(basis) // _MOST)]
    folds = [(np.intersect1d(rows, basis), held[:: -(-len(held) // _MOST)]) for rows, held in folds]
    truth = np.concatenate([targets[held] for _, held in folds])

    def tune(name: str) -> tuple[float, str, _Features, float | None, Any]:
        features, tried = _Features(found[name], basis, np.concatenate([held for _, held in folds])), []
        for gamma, learners in _learners(
            classify, features.width > 1, len(basis), len(set(targets[train].flat))
        ):
            guesses = np.concatenate([features.predictions(learners, gamma, targets, *f) for f in folds], 1)
            for learner, guess in zip(learners, guesses, strict=True):
                error = np.mean(guess != truth if classify else np.square(guess - truth))
                tried.append((error, f"{name}, {_NAMES[type(learner)]}", features, gamma, learner))
        return min(tried, key=itemgetter(0))

    error, name, features, gamma, learner = min(map(tune, found), key=itemgetter(0))
    (guesses,) = features.predictions([learner], gamma, targets, np.intersect1d(train, basis), test)
    return Tuned(error, name, guesses * deviation + mean)


def _learners(
    classify: bool, several: bool, count: int, distinct: int
) -> Iterator[tuple[float | None, list[Any]]]:
    """The learners for each width of the kernel, and for None, which stands for the features themselves."""
    strengths = (1, 10, 100)
    for gamma in (0.3, 1.5):
        if classify:
            yield gamma, [SVC(C=strength, kernel="precomputed", cache_size=16) for strength in strengths]
        else:
            yield gamma, [KernelRidge(strength**-2.0, kernel="precomputed") for strength in strengths]
    if classify and several and count > 4 * distinct:
        yield None, [ShrunkLDA()]


class _Features:
    """One descriptor in standard scores. It is kept for the rows to learn from and for those to tune on."""

    def __init__(self, descriptor: Descriptor, basis: np.ndarray, held: np.ndarray) -> None:
        self.descriptor, self.rows = descriptor, np.union1d(basis, held)
        self.values = descriptor(self.rows).astype(np.float32, copy=False)
        inner, self.width = self.values[np.isin(self.rows, basis)], self.values.shape[1]
        self.mean, deviation = inner.mean(0, dtype=float), inner.std(0, dtype=float)
        self.unit = deviation + 0.1 * np.median(deviation) + 1e-9
        self.spread = 2 * float(np.square(deviation / self.unit).sum()) + 1e-9  # the mean squared distance
        self.values -= self.mean
        self.values /= self.unit

    def of(self, rows: np.ndarray) -> np.ndarray:
        if np.isin(rows, self.rows).all():
            return self.values[np.searchsorted(self.rows, rows)]
        return ((self.descriptor(rows) - self.mean) / self.unit).astype(np.float32)

    def predictions(
        self,
        learners: list[Any],
        gamma: float | None,
        targets: np.ndarray,
        rows: np.ndarray,
        others: np.ndarray,
    ) -> np.ndarray:
        """Of each learner for `others`, after it has learned from `rows`."""
        if targets.dtype.kind != "f" and len(set(targets[rows])) == 1:
            return np.full((len(learners), len(others)), targets[rows[0]])
        known = self.of(rows)

        def inputs(part: np.ndarray) -> np.ndarray:
            if gamma is None:
                return self.of(part)
            squares = euclidean_distances(self.of(part), known, squared=True)
            return np.exp(-gamma / self.spread * squares, dtype=float)

        with warnings.catch_warnings(action="ignore"):  # classes of one shape, collinear features
            matrix = known if gamma is None else np.empty((len(rows), len(rows)))
            for start in range(0, len(rows) if gamma else 0, _BLOCK):
                matrix[start : start + _BLOCK] = inputs(rows[start : start + _BLOCK])
            learners = [clone(learner).fit(matrix, targets[rows]) for learner in learners]  # they keep it
            blocks = map(inputs, np.split(others, range(_BLOCK, len(others), _BLOCK)))
            return np.concatenate([[learner.predict(block) for learner in learners] for block in blocks], 1)


@torch.no_grad()
def _mean_shape(
    model: Model, network: TemplateNetwork, examples: Examples, train: np.ndarray, test: np.ndarray
) -> Iterator[Any]:
    """The mean of the training shapes in correspondence, with each test shape's own place, size and pose."""
    codes = model.embed(examples.shape(row) for row in train[:: -(-len(train) // 512)])
    mean = network.deformed(codes).mean(0)
    for atoms in map(examples.atoms.select, torch.from_numpy(test).split(16)):
        yield from model.task.predictions(network, network.posed(mean, network.view(atoms)), atoms)
