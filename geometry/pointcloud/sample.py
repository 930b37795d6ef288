"""Points that stand for those of a cloud, and the choice of an even subset."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ._loops import independent
from .neighbours import estimate_dimension, nearest, spread


class Sample:
    """M points that are made from the N of a cloud.

    Attributes:
        mix: M×N shares. They take a field on the cloud to one on the sample.
    """

    def __init__(self, points: np.ndarray, mix: sparse.csr_array | None = None) -> None:
        self.points = points
        self.mix = sparse.eye_array(len(points), format="csr") if mix is None else mix
        self.tree = KDTree(points, balanced_tree=False)

    @cached_property
    def probe(self) -> tuple[np.ndarray, np.ndarray]:
        """`nearest` for a few hundred points, each of which comes first in its row."""
        return nearest(self.tree, self.points[spread(len(self.points), 400)], 65)

    @cached_property
    def dimension(self) -> int:
        return estimate_dimension(self.tree, self.probe[0])

    def only(self, rows: np.ndarray, points: np.ndarray | None = None) -> "Sample":
        """These rows, perhaps moved to other `points`."""
        return Sample(self.points[rows] if points is None else points, self.mix[rows])

    def averaged(self, groups: np.ndarray) -> "Sample":
        """A new point for each number in `groups`: the mean of the cloud's points that stand behind it."""
        return self.mixed(groups, np.arange(len(groups)), np.diff(self.mix.indptr).astype(float))

    def mixed(self, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> "Sample":
        """A new point for each number in `rows`: the weighted mean of its `columns`."""
        rows = np.unique(rows, return_inverse=True)[1]
        shape = rows.max() + 1, len(self.points)
        mix = sparse.csr_array((weights / np.bincount(rows, weights)[rows], (rows, columns)), shape)
        return Sample(mix @ self.points, mix @ self.mix)


def apart(lengths: np.ndarray, near: np.ndarray, radii: np.ndarray, priority: np.ndarray) -> np.ndarray:
    """The rows of a subset whose members keep their `radii` clear, as far as their nearest reach."""
    kept = np.ones(len(near), bool)
    independent(np.where(lengths < radii[:, None], near, -1), np.argsort(-priority, kind="stable"), kept)
    return np.flatnonzero(kept)
