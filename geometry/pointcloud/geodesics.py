"""The geodesics of a `SampledManifold`, and what an energy needs of it as a domain."""

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..errors import InputError
from ..manifolds import Manifold
from ..progress import working
from ..shape import as_float, as_tensor
from . import patches
from .cloud import Cloud
from .fits import squares
from .patches import Places

if TYPE_CHECKING:
    from .arcs import Arcs

Where = int | Tensor | ArrayLike
_MOST_DISTANCES = 10**8


class Geodesics(Manifold):
    """Where a method asks for places, integers are rows of the points and floats are coordinates."""

    points: Tensor
    cloud: Cloud
    index: np.ndarray
    _given: np.ndarray  # the distinct points
    _repeats: np.ndarray  # for each given point, its row among those
    _resampled: bool  # whether `cloud` has other points than those
    embedded = has_unit = True

    @cached_property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return (self.points.shape[1],)

    @cached_property
    def dim(self) -> int:  # type: ignore[override]
        return self.cloud.dimension

    @cached_property
    def _smooth(self) -> Cloud:
        return patches.smoothed(self.cloud)

    @cached_property
    @working("Preparing geodesics")
    def _arcs(self) -> "Arcs":
        from .arcs import Arcs

        return Arcs(self._smooth)

    def distances(self, source: Where, targets: Where | None = None) -> Tensor:
        """From a place to every point, or to the `targets`; a row for each of several. Pieces are infinitely
        far apart."""
        sources, before = self._places(source)
        ends, after = self._places(np.arange(len(self.index)) if targets is None else targets)
        return self._like(self._between(sources, ends).reshape(before + after))

    def distance_matrix(self, places: Where | None = None) -> Tensor:
        """The symmetric distances among some places, or among all the points."""
        found = self._places(np.arange(len(self.index)) if places is None else places)[0]
        distances = self._between(found, found)
        np.fill_diagonal(distances, 0)
        return self._like((distances + distances.T) / 2)

    def path(self, start: int, end: int) -> Tensor:
        """M×D points along a shortest geodesic from one row to another, less than a spacing apart."""
        rows = self._rows(as_tensor([int(k) if isinstance(k, Tensor) else k for k in (start, end)]).numpy())
        ends = self._at(rows)
        if self._smooth.pieces[ends.rows[0]] != self._smooth.pieces[ends.rows[1]]:
            raise InputError(f"no path joins points {start} and {end}: they lie on different pieces")
        return self._like(self._arcs.path(ends, self._given[self._repeats[rows]]))

    @working("Embedding the graph")
    def embed(self, distances: Tensor | ArrayLike) -> Tensor:
        """n×D places on the manifold whose geodesic distances match the n×n given ones best.

        NaN marks an unknown distance, so a graph needs only its edges. On a manifold with a symmetry, the
        result is one of the equal answers. There is a warning if the match is poor.
        """
        from .embedding import checked, embed

        given = checked(as_float(distances).detach().cpu().double().numpy(), self.dim)
        places, found = embed(self._arcs, given)
        known = np.isfinite(given)
        misfit = np.linalg.norm(found[known] - given[known]) / np.linalg.norm(given[known])
        if misfit > 0.1:
            warnings.warn(
                f"the placed nodes miss their distances by {misfit:.0%}: are those in the cloud's units?",
                stacklevel=2,
            )
        return self._like(patches.lift(self._smooth, places))

    def project(self, x: Tensor) -> Tensor:
        return self._each(lambda x: patches.lift(self._smooth, self._nearby(x)), x)

    def frame(self, x: Tensor) -> Tensor:
        return self._each(lambda x: patches.tangents(self._smooth, patches.locate(self._smooth, x)), x)

    def tangent(self, x: Tensor, v: Tensor) -> Tensor:
        frame = self.frame(x)
        return self.vector(frame, self.coordinates(x, frame, v))

    def connection(self, x: Tensor, u: Tensor, v: Tensor) -> Tensor:
        cloud = self._smooth
        return -self._each(lambda x, u, v: patches.bend(cloud, patches.locate(cloud, x), u, v), x, u, v)

    def exp(self, x: Tensor, v: Tensor) -> Tensor:
        return self._each(lambda x, v: patches.walk(self._smooth, x, v), x, v)

    def log(self, x: Tensor, y: Tensor) -> Tensor:
        """It takes a sweep of the cloud for each distinct y, and is NaN between pieces."""

        def velocities(x: np.ndarray, y: np.ndarray) -> np.ndarray:
            lengths, headings = self._arrivals(x, y)
            flat = -np.where(np.isinf(lengths), np.nan, lengths)[:, None] * headings
            return np.einsum("ma,mai->mi", flat, patches.tangents(self._smooth, self._nearby(x)))

        return self._each(velocities, x, y)

    def squared_distance(self, x: Tensor, y: Tensor) -> Tensor:
        many, few = (x, y) if x.numel() >= y.numel() else (y, x)
        return self._each(lambda x, y: self._arrivals(x, y)[0] ** 2, many, few)

    def _arrivals(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distance and heading at each x from its y."""
        here, (sources, which) = self._nearby(x), np.unique(y, axis=0, return_inverse=True)
        lengths, headings = np.empty(len(x)), np.empty_like(here.offsets)
        for k, (row, offset) in enumerate(zip(*self._nearby(sources), strict=True)):
            mine = which.ravel() == k
            some = Places(here.rows[mine], here.offsets[mine])
            front = self._arcs.front(row, offset, some.rows)
            lengths[mine], headings[mine] = front.at(some)[0], self._arcs.headings(front, some)
        return lengths, headings

    def checked(self, points: Tensor | ArrayLike) -> Tensor:
        """As they are: the manifold is known no better than the points that are said to be on it."""
        super().checked(points)
        return as_float(points)

    def holds(self, points: Tensor, projected: Tensor) -> Tensor:
        def close(x: np.ndarray, on: np.ndarray) -> np.ndarray:
            gaps, rows = self._smooth.tree.query(x)
            return (
                np.minimum(gaps, np.sqrt(squares(x - on)))
                <= self._smooth.spacing[rows] + 5 * self._smooth.noise
            )

        return self._each(close, points, projected).bool()

    def _each(self, work: Callable[..., np.ndarray], *tensors: Tensor) -> Tensor:
        """Apply a function of M×D arrays to tensors that broadcast."""
        spread = torch.broadcast_tensors(*tensors)
        arrays = [t.detach().cpu().double().reshape(-1, *self.shape).numpy() for t in spread]
        if not all(np.isfinite(array).all() for array in arrays):
            raise InputError("points and vectors on a cloud must be finite")
        result = torch.from_numpy(work(*arrays)).to(tensors[0])
        return result.reshape(spread[0].shape[:-1] + result.shape[1:])

    def _like(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.points)

    def _nearby(self, x: np.ndarray) -> Places:
        rows, offsets = patches.locate(self._smooth, x)
        return Places(rows, patches.within(offsets, 2.5 * self._smooth.spacing[rows]))

    def _rows(self, numbers: np.ndarray) -> np.ndarray:
        count = len(self.index)
        if numbers.dtype.kind not in "iu":
            raise InputError(f"rows are whole numbers, not {numbers.dtype}")
        if (outside := (numbers < -count) | (numbers >= count)).any():
            raise InputError(f"there is no point {numbers[outside][0]}: the rows are 0 to {count - 1}")
        return numbers

    def _at(self, rows: np.ndarray) -> Places:
        """Where these given points lie on `cloud`."""
        cloud, owners = self._smooth, self.index[rows]
        away = self._given[self._repeats[rows]] - cloud.points[owners]
        return Places(owners, np.einsum("mai,mi->ma", cloud.charts.frames[owners], away))

    def _places(self, where: Where) -> tuple[Places, tuple[int, ...]]:
        """Flattened, and how they were arranged."""
        given = as_tensor(where).detach().cpu()
        if not given.numel():
            raise InputError("no places are given")
        if not given.is_floating_point():
            return self._at(self._rows(given.numpy().ravel())), tuple(given.shape)
        if given.shape[-1:] != self.shape:
            raise InputError(
                f"give rows as integers, or {self.shape[0]} coordinates; not floats "
                f"of shape {tuple(given.shape)}"
            )
        x = self.checked(given.double().reshape(-1, *self.shape)).numpy()
        return self._nearby(x), tuple(given.shape[:-1])

    def _between(self, sources: Places, targets: Places) -> np.ndarray:
        if len(sources.rows) * len(targets.rows) > _MOST_DISTANCES:
            raise InputError(
                f"{len(sources.rows):,} × {len(targets.rows):,} distances are more than the "
                f"{_MOST_DISTANCES:,} that one call gives: name fewer points"
            )
        return self._arcs.between(sources, targets, self._resampled)
