"""A trained model of the distances between curves, as users hold it."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..geometry import InputError, Shape, read_shape
from ..geometry.elastic.loops import SETTINGS, loop, vertices
from ..geometry.elastic.srv import Polygon
from ..geometry.elastic.srv.distances import Stack
from ..geometry.files import is_coordinate_table
from ..geometry.files.faults import naming
from ..geometry.kernels.threads import on_threads
from ..geometry.precision import in_float32
from ..geometry.progress import with_progress
from .networks.srv import POINTS, Codes, SRVNetwork
from .tasks import Compare
from .trained import Trained

Input = Shape | Polygon | str | os.PathLike[str] | np.ndarray | Tensor
Inputs = Input | Iterable[Input]

_TILE, _GPU_TILE = 96, 1024  # curves at a time: on a CPU, a larger tile of pairs falls out of the cache
_BAND = 4_000_000  # pairs that a search holds at once


class Neighbours(NamedTuple):
    """For each of N curves, the `indices` of its K nearest and their `distances`, from the nearest on."""

    indices: Tensor
    distances: Tensor


class CurveModel(Trained):
    """Its methods take closed plane curves: `Shape`s, paths of files, or N×2 arrays of points in their order.

    One of them alone counts as a list of one. Results are on the CPU, and distances are in radians.
    """

    network: SRVNetwork
    task: Compare

    def distances(self, curves: Inputs, others: Inputs | None = None, mirror: bool = False) -> Tensor:
        """N×M estimates of `srv_distance`, from the curves to the others, or else to the curves again.

        With `mirror`, a mirror image counts as the same shape.
        """
        gallery = None if others is None else self.polygons(others, "other curve")
        queries, sides = self._encoded(self.polygons(curves), gallery, mirror)
        found = reduce(torch.minimum, (self.compare(queries, side) for side in sides))
        return torch.minimum(found, found.T) if mirror and others is None else found

    def predict(self, curves: Inputs, others: Inputs | None = None) -> Tensor:
        """For each curve, the number of its nearest neighbour by the network alone."""
        return self.neighbours(curves, 1, others, exact=False).indices[:, 0]

    def neighbours(
        self,
        curves: Inputs,
        k: int = 1,
        others: Inputs | None = None,
        shortlist: int | None = None,
        exact: bool = True,
        mirror: bool = False,
    ) -> Neighbours:
        """Each curve's k nearest, by running the solver only on those that the network puts first.

        Args:
            others: A gallery to search. By default the curves themselves, each leaving itself out.
            shortlist: The candidates for each curve. By default `candidates(k)`.
            exact: If not, the solver is left out, and the distances are the network's.
            mirror: Count a mirror image as the same shape.
        """
        polygons = self.polygons(curves)
        gallery = None if others is None else self.polygons(others, "other curve")
        size = len(polygons) - 1 if gallery is None else len(gallery)
        if not isinstance(k, Integral) or not 1 <= k <= size:
            raise InputError(f"cannot find {k} neighbours among {size} other curves")
        shortlist = candidates(k) if shortlist is None else shortlist
        if not isinstance(shortlist, Integral) or shortlist < k:
            raise InputError(f"the shortlist must be a whole number of at least k = {k}, not {shortlist}")
        found = self._nearest(polygons, gallery, min(shortlist, size) if exact else k, mirror)
        if not exact:
            return found
        stack = Stack(polygons + (gallery or []), replace(SETTINGS, mirror=mirror))
        return solved(stack.distances, found.indices, k, 0 if gallery is None else len(polygons))

    @in_float32()
    def _nearest(
        self, polygons: list[Polygon], gallery: list[Polygon] | None, k: int, mirror: bool
    ) -> Neighbours:
        """A band of rows at a time, so that the memory does not grow with the square of the curves."""
        queries, sides = self._encoded(polygons, gallery, mirror)
        step = max(_BAND // (len(gallery or polygons) * self._tile), torch.get_num_threads())
        # Filled in place: small results that outlive each band would keep the heap from reusing its memory.
        found = Neighbours(torch.empty(len(polygons), k, dtype=torch.int64), torch.empty(len(polygons), k))
        for first in with_progress(range(0, len(queries), step), "Searching"):
            rows = queries if step >= len(queries) else queries[first : first + step]
            band, start = (
                reduce(torch.minimum, (self.compare(rows, side) for side in sides)),
                first * self._tile,
            )
            if gallery is None:
                band.diagonal(start).fill_(torch.inf)
            here = slice(start, start + len(band))
            found.distances[here], found.indices[here] = band.topk(k, largest=False)
        return found

    def _encoded(
        self, polygons: list[Polygon], gallery: list[Polygon] | None, mirror: bool
    ) -> tuple[list[Codes], list[list[Codes]]]:
        """The queries, and the gallery from each side that it may be seen from."""
        queries = self.encode(vertices(polygons))
        sides = [queries if gallery is None else self.encode(vertices(gallery))]
        if mirror:
            images = [each._replace(points=each.points[::-1] * [1, -1]) for each in gallery or polygons]
            sides.append(self.encode(vertices(images)))
        return queries, sides

    def polygon(self, source: Input, name: str = "the curve") -> Polygon:
        """A curve as the network and the solver see it."""
        if isinstance(source, str | os.PathLike):
            # A table is left as a list of points, so that an open curve is refused, and not closed.
            read = (
                partial(read_shape, kind="cloud") if is_coordinate_table(source) else self.network.intake.read
            )
            name, source = str(source), read(source)
        with naming(name):
            return source if isinstance(source, Polygon) else loop(source)

    def polygons(self, curves: Any, name: str = "curve") -> list[Polygon]:
        is_one = isinstance(curves, Shape | Polygon | str | os.PathLike) or getattr(curves, "ndim", None) == 2
        sources = with_progress([curves] if is_one else curves, "Reading")
        if not (found := [self.polygon(source, f"{name} {k}") for k, source in enumerate(sources)]):
            raise InputError("there are no curves")
        return found

    @property
    def _tile(self) -> int:
        return _TILE if self.network.sharpness.is_cpu else _GPU_TILE

    @in_float32()
    def encode(self, points: Tensor) -> list[Codes]:
        """Of N×120×2 `vertices`, a tile at a time."""
        return self._map(self.network.encode, points.to(self.network.sharpness.device).split(self._tile))

    @in_float32()
    def compare(self, rows: list[Codes], columns: list[Codes]) -> Tensor:
        """If the two are the same list, half of the tiles are enough."""
        starts = [
            np.cumsum([0, *(codes.own.shape[1] for codes in side)]).tolist() for side in (rows, columns)
        ]
        out = torch.zeros(starts[0][-1], starts[1][-1])

        def fill(i: int) -> None:
            band = out[starts[0][i] : starts[0][i + 1]]
            for j in range(i * (rows is columns), len(columns)):
                band[:, starts[1][j] : starts[1][j + 1]] = self.network.compare(rows[i], columns[j])

        self._map(fill, range(len(rows)))
        return out if rows is not columns else out.triu_(1) + out.T

    def _map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """A tile is too small to be shared out well, so each of torch's threads takes whole ones."""
        found: list[Any] = [None] * len(items)
        turns = iter(range(len(items)))

        @torch.no_grad()
        def work() -> None:
            for k in turns:
                found[k] = function(items[k])

        on_threads(work, len(items) if self.network.sharpness.is_cpu else 1)
        return found

    def probe(self) -> Tensor:
        angles = torch.arange(POINTS) * (2 * torch.pi / POINTS)
        radii = 1 + 0.3 * (torch.arange(1, 6)[:, None] * angles + angles.sin()).cos()
        codes = self.encode(torch.view_as_real(torch.polar(radii, angles)))
        return self.compare(codes, codes)


def candidates(k: int) -> int:
    """The default length of a shortlist for k neighbours."""
    return 24 + 4 * k


def solved(
    solver: Callable[[np.ndarray], np.ndarray], shortlists: Tensor, k: int, offset: int = 0
) -> Neighbours:
    """The k nearest of each row's shortlist. The solver numbers the gallery from `offset` on."""
    ends = np.broadcast_arrays(np.arange(len(shortlists))[:, None], shortlists.numpy() + offset)
    pairs = np.sort(np.stack(ends, 2).reshape(-1, 2), 1)
    pairs, places = np.unique(pairs, axis=0, return_inverse=True)  # many are on two lists
    distances, order = (
        torch.from_numpy(solver(pairs)[places.ravel()]).view(shortlists.shape).sort(stable=True)
    )
    return Neighbours(shortlists.gather(1, order[:, :k]), distances[:, :k])


def apart(matrix: Tensor) -> np.ndarray:
    """P×(P − 1): without the diagonal."""
    return matrix.cpu().numpy()[~np.eye(len(matrix), dtype=bool)].reshape(len(matrix), -1)
