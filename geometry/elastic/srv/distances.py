"""Square-root velocity distances, of one pair or of many."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ...cases import with_progress
from ...errors import InputError
from ...files.faults import naming
from ...kernels.threads import on_threads
from ...shape import Shape, as_tensor
from ._lattice import compiled
from ._search import solve
from .curves import Curve, Polyline, trace
from .sampling import RESOLUTION, Polygon, resample

VERSION = 1  # raise it when the distances change, so that stored ones are made again
_LEAST, _MOST, _MOST_DIMENSIONS = 8, 4096, 64
_ROUND, _TASK = 4096, 16  # pairs between two looks at progress and Ctrl-C, and that a thread takes at once
EFFORT = np.array([16, 2, 8, 2, 2, 1, 12, 64, 8, 4])


@dataclass(frozen=True)
class Settings:
    """What counts as the same curve.

    Attributes:
        resolution: The edges that a curve is sampled with. Finer detail is not seen.
        closed: By default a shape's cells say, and a list of points is judged as a coordinate table is.
        rotate: Take the best rotation.
        mirror: Count a mirror image as the same shape.
        directed: Match the curves only in the direction in which they were drawn, as for tracks or writing.
    """

    resolution: int = RESOLUTION
    closed: bool | None = None
    rotate: bool = True
    mirror: bool = False
    directed: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.resolution, Integral) or not _LEAST <= self.resolution <= _MOST:
            raise InputError(
                f"resolution must be a whole number from {_LEAST} to {_MOST}, not {self.resolution}"
            )
        object.__setattr__(self, "resolution", int(self.resolution))
        for name in ("closed", "rotate", "mirror", "directed"):
            if (value := getattr(self, name)) is not None or name != "closed":
                if value not in (True, False):
                    raise InputError(f"{name} must be True or False, not {value!r}")
                object.__setattr__(self, name, bool(value))

    def lines(self, curves: dict[str, Curve]) -> list[Polyline]:
        """Named curves, all open or all closed, and of one dimension. With z = 0 throughout, that is 2."""
        lines = {}
        for name, curve in curves.items():
            with naming(name):
                lines[name] = trace(curve, self.closed)
        if all(line.points.shape[1] in (2, 3) and not line.points[:, 2:].any() for line in lines.values()):
            lines = {name: line._replace(points=line.points[:, :2]) for name, line in lines.items()}
        kinds = {line.closed: name for name, line in reversed(lines.items())}
        if len(kinds) > 1:
            raise InputError(
                f"an open curve cannot be matched with a closed one: {kinds[False]} is open and {kinds[True]} "
                "is closed. If they are of one kind, give closed=True or closed=False"
            )
        dims = {line.points.shape[1]: name for name, line in reversed(lines.items())}
        if len(dims) > 1:
            raise InputError("mixed dimensions: " + ", and ".join(f"{n} is in {d}D" for d, n in dims.items()))
        if not 2 <= (dim := max(dims, default=2)) <= _MOST_DIMENSIONS:
            raise InputError(
                f"curves must be N×D, a point in each row, with D from 2 to {_MOST_DIMENSIONS}, not {dim}"
            )
        return list(lines.values())

    def polygon(self, line: Polyline) -> Polygon:
        polygon = resample(line, self.resolution, self.directed)
        if not polygon.length:
            raise InputError(
                "the curve has zero length at this resolution: all its samples fall on one point"
            )
        return polygon

    def ways(self, oriented: bool) -> np.ndarray:
        """The (reversed, mirrored) to try the second curve in. A mirror turns an outline the other way round."""
        mirrors = (False, True)[: 1 + self.mirror]
        if self.directed or oriented:
            return np.array([(mirrored and not self.directed, mirrored) for mirrored in mirrors])
        return np.array([(backwards, mirrored) for mirrored in mirrors for backwards in (False, True)])


def srv_distance(a: Curve, b: Curve, **settings: Any) -> Tensor:
    """The angle between two curves of length 1, under the best rotation, parametrisation and starting point.

    Args:
        a, b: N×D points in their order, or curve `Shape`s; both open or both closed.
        settings: `resolution`, `closed`, `rotate`, `mirror` and `directed`, as for `Settings`.
    """
    chosen = Settings(**settings)
    polygons = [chosen.polygon(line) for line in chosen.lines({"the first curve": a, "the second curve": b})]
    return like(Stack(polygons, chosen).distances(np.array([[0, 1]]))[0], a, b)


def srv_distances(
    curves: Sequence[Curve] | Tensor | np.ndarray,
    others: Sequence[Curve] | Tensor | np.ndarray | None = None,
    pairs: Tensor | ArrayLike | None = None,
    **settings: Any,
) -> Tensor:
    """`srv_distance` on all of torch's threads, with each curve prepared once.

    Returns:
        N×M from `curves` to `others`, which are by default the curves again. With `pairs`, …×2 numbers of a
        curve and an other, only their distances.
    """
    chosen = Settings(**settings)
    named = {f"curve {k}": curve for k, curve in enumerate(curves)}
    count = len(named)
    named |= {f"other curve {k}": curve for k, curve in enumerate(() if others is None else others)}
    offset = 0 if others is None else count
    size = count, len(named) - offset
    if not min(size):
        raise InputError("there are no curves")
    index = None if pairs is None else _checked(pairs, size)
    stack = Stack([chosen.polygon(line) for line in chosen.lines(named)], chosen)
    if index is not None:
        found = stack.distances(index.reshape(-1, 2) + np.array([0, offset])).reshape(index.shape[:-1])
    elif others is None:
        found = np.zeros(size)
        found[np.triu_indices(count, 1)] = stack.distances(np.stack(np.triu_indices(count, 1), 1))
        found += found.T
    else:
        found = stack.distances(np.indices(size).reshape(2, -1).T + np.array([0, offset])).reshape(size)
    return like(found, *named.values())


def _checked(pairs: Tensor | ArrayLike, size: tuple[int, int]) -> np.ndarray:
    index = as_tensor(pairs).cpu().numpy()
    index = np.zeros((0, 2), int) if index.shape == (0,) else index
    if index.shape[-1:] != (2,) or index.dtype.kind not in "iu" or ((index < 0) | (index >= size)).any():
        raise InputError(f"pairs must be …×2 whole numbers from 0, below {size[0]} and {size[1]}")
    return index.astype(np.int64)


def like(values: ArrayLike, *curves: Curve) -> Tensor:
    """On the first curve's device, and in float32 if no curve is finer."""
    arrays = [curve.points if isinstance(curve, Shape) else curve for curve in curves]
    single = all(getattr(array, "dtype", None) in (torch.float32, np.float32) for array in arrays)
    device = arrays[0].device if isinstance(arrays[0], Tensor) else None
    return as_tensor(values).to(device, torch.float32 if single else torch.float64)


def rank(polygon: Polygon) -> tuple[float, bytes]:
    """The lower of a pair goes first, so that the order in which they were given cannot matter."""
    return float(np.square(polygon.points).sum()), polygon.points.tobytes()


class Stack:
    """Polygons of one kind, ready to be compared."""

    def __init__(self, polygons: Sequence[Polygon], settings: Settings) -> None:
        order = sorted(range(len(polygons)), key=lambda k: rank(polygons[k]))
        self.ranks, self.settings, self.closed = np.argsort(order), settings, polygons[0].closed
        self.points = np.stack([polygons[k].points for k in order])
        self.oriented = np.array([polygons[k].oriented for k in order])

    def distances(self, pairs: np.ndarray, progress: bool = True) -> np.ndarray:
        """Of K×2 numbers of polygons."""
        pairs, out = np.ascontiguousarray(np.sort(self.ranks[pairs], 1)), np.empty(len(pairs))
        ways, axes = (self.settings.ways(False), self.settings.ways(True)), (0,) * self.points.shape[2]
        problem = self.points, self.oriented, ways, self.closed, self.settings.rotate, EFFORT, axes
        step, lock = (
            max(_ROUND * RESOLUTION // self.settings.resolution // _TASK, 1) * _TASK,
            threading.Lock(),
        )

        def work() -> None:
            while True:
                with lock:
                    k = next(tasks, None)
                if k is None:
                    return
                _solve_pairs(pairs[k : k + _TASK], out[k : k + _TASK], *problem)

        rounds = range(0, len(pairs), step)
        for first in with_progress(rounds, "Matching curves") if progress else rounds:
            tasks = iter(starts := range(first, min(first + step, len(pairs)), _TASK))
            on_threads(work, len(starts))
        return out


@compiled
def _solve_pairs(
    pairs: np.ndarray,
    out: np.ndarray,
    points: np.ndarray,
    oriented: np.ndarray,
    ways: tuple,
    closed: bool,
    rotate: bool,
    effort: np.ndarray,
    axes: tuple,
) -> None:
    for k in range(len(pairs)):
        i, j = pairs[k, 0], pairs[k, 1]
        out[k] = solve(
            points[i], points[j], ways[int(oriented[i] & oriented[j])], closed, rotate, effort, axes
        )[0]
