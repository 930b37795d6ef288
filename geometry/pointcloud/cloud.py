"""The local geometry of a cloud, in float64 arrays over its distinct points. All of it is made on demand."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.special import gamma

from ..errors import InputError
from .fits import Charts, gather, principal_axes, quadrics, size, squares
from .neighbours import as_matrix, nearest, on_sheet, packed, rough_frames, spread


class Cloud:
    """N distinct points in D dimensions, on a manifold of d.

    Attributes:
        count: How many nearest points are searched for a point's neighbours. It grows with the noise.
        resolved: Whether neighbourhoods of some size look like a manifold of this dimension.
    """

    def __init__(self, tree: KDTree, dimension: int, neighbours: int | None = None) -> None:
        points = self.points = tree.data
        self.tree, self.dimension = tree, dimension
        terms = size(self.dimension, 2)
        if len(points) < 3 * terms:
            raise InputError(
                f"too few points: a manifold of dimension {self.dimension} needs at least {3 * terms} "
                f"distinct ones, and there are {len(points)}"
            )
        if neighbours is not None and neighbours < terms + 2:
            raise InputError(f"dimension {self.dimension} needs {terms + 2} neighbours, not {neighbours}")
        most = max(terms + 3, len(points) // 5)  # or a neighbourhood would wrap round the manifold
        close = min(max(12, 2 * terms), most)
        factors = [k for k in (1, 2, 4, 8) if k == 1 or 20 * k * close < len(points)]
        factor = next((k for k in factors if self._is_thin(k * close)), 0)
        self.resolved = factor > 0
        self.count = min(neighbours or max(factor, 1) * max(24, 3 * terms), most)
        self._close = min(max(factor, 1) * close, self.count)

    def _is_thin(self, count: int) -> bool:
        """Whether so many neighbours reach well beyond the noise."""
        origins = self.points[spread(len(self.points), 100)]
        lengths, near = nearest(self.tree, origins, count)
        offsets = self.points[near] - self.points[near].mean(1, keepdims=True)
        misfit = quadrics(self.points, origins, near, principal_axes(offsets, self.dimension)[0], 1).misfit
        return np.median(misfit / lengths[:, -1]) < 0.21

    @cached_property
    def _nearest(self) -> tuple[np.ndarray, np.ndarray]:
        return nearest(self.tree, self.points, self.count)

    @cached_property
    def spacing(self) -> np.ndarray:
        """N: the side of the cube that each point has to itself."""
        d = self.dimension
        ball = np.pi ** (d / 2) / gamma(d / 2 + 1)
        return self._nearest[0][:, self._close - 1] * (ball / (self._close - 1)) ** (1 / d)

    @cached_property
    def rough(self) -> np.ndarray:
        """N×d×D first-order tangents, which close sheets do not disturb."""
        return rough_frames(self.points, self._nearest[1][:, : self._close], self.dimension)

    @cached_property
    def noise(self) -> float:
        """The typical distance of a point from the manifold, with what a quadric cannot follow."""
        rows = spread(len(self.points), 500)
        near = self._nearest[1][rows, : self._close]
        return float(np.median(quadrics(self.points, self.points[rows], near, self.rough[rows], 1).misfit))

    @cached_property
    def neighbours(self) -> np.ndarray:
        """N×K: each point itself and then the nearest on its own sheet, padded with −1."""
        lengths, near = self._nearest
        kept = on_sheet(self.points, self.rough, np.arange(len(near)), near, self.noise)
        kept[~kept[:, 1:].any(1), 1] = True
        # A stray point is far from its neighbours by their own measure, and is a piece by itself.
        return packed(near, kept & (lengths <= 3 * lengths[:, -1][near]))

    @cached_property
    def graph(self) -> sparse.csr_array:
        """The symmetric N×N matrix of the chords' lengths between neighbours."""
        near = self.neighbours[:, 1:]
        lengths = as_matrix(near, np.sqrt(squares(gather(self.points, self.points, near))))
        return lengths.maximum(lengths.T).tocsr()

    @cached_property
    def pieces(self) -> np.ndarray:
        """N: the number of each point's connected piece, from 0."""
        return connected_components(as_matrix(self.neighbours, self.neighbours >= 0), directed=False)[1]

    def around(
        self, count: int, rows: np.ndarray | None = None, among: np.ndarray | None = None
    ) -> np.ndarray:
        """Like `neighbours`, out of the `count` nearest, for some rows or all.

        With `among`, only those rows are searched, and the result counts within them.
        """
        rows = np.arange(len(self.points)) if rows is None else rows
        found = nearest(self.tree if among is None else KDTree(self.points[among]), self.points[rows], count)[
            1
        ]
        near = found if among is None else among[found]
        kept = on_sheet(self.points, self.rough, rows, near, self.noise)
        return packed(found, kept & (self.pieces[near] == self.pieces[rows, None]))

    def creased(self, rows: np.ndarray) -> np.ndarray:
        """Whether the tangent space turns sharply among the nearest points of these rows."""
        overlap = self.rough[self._nearest[1][rows]] @ self.rough[rows, None].swapaxes(2, 3)
        return self.dimension - squares(overlap).sum(2).mean(1) > 0.15 * max(1, self.dimension - 1)

    def part(self, rows: np.ndarray) -> "Cloud":
        """One piece by itself, with the neighbourhoods that it has here."""
        part = Cloud(KDTree(self.points[rows], balanced_tree=False), self.dimension)
        near = self.neighbours[rows]
        part.count, part.noise, part.rough = self.count, self.noise, self.rough[rows]
        part._close, part.resolved = min(self._close, len(rows)), self.resolved
        part.neighbours = np.where(near < 0, -1, np.searchsorted(rows, near)).astype(near.dtype)
        return part

    @cached_property
    def charts(self) -> Charts:
        """A quadric at each point."""
        return quadrics(self.points, self.points, self.neighbours, self.rough)
