"""Square-root velocity distances, of one pair or of many."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ...errors import InputError
from ...kernels.threads import on_threads
from ...progress import with_progress
from ...shape import Shape, as_tensor
from ._search import solve
from .curves import Curve, is_flat
from .sampling import RESOLUTION, Polygon
from .settings import Settings

VERSION = 2  # raise it when the distances change, so that stored ones are made again
_ROUND = 2048  # pairs between two looks at progress and Ctrl-C


def srv_distance(a: Curve, b: Curve, **settings: Any) -> Tensor:
    """The angle between two curves of length 1, under the best rotation, parametrisation and starting point.

    Args:
        a, b: N×D points in their order, or curve `Shape`s; both open or both closed.
        settings: `resolution`, `closed`, `rotate`, `mirror` and `directed`, as for `Settings`.
    """
    chosen = Settings(**settings)
    return like(Stack(chosen.pair(a, b), chosen).distances(np.array([[0, 1]]))[0], a, b)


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
    stack = Stack(chosen.polygons(named), chosen)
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

    def __init__(self, polygons: Sequence[Polygon], settings: Settings, effort: int = 1) -> None:
        self.effort = effort
        order = sorted(range(len(polygons)), key=lambda k: rank(polygons[k]))
        self.ranks, self.settings, self.closed = np.argsort(order), settings, polygons[0].closed
        self.points = np.stack([polygons[k].points for k in order])
        # 0 in space, 1 in the plane, and 2 for outlines with an inside. A pair is of its lower kind.
        self.kinds = np.array([is_flat(polygons[k].points) + polygons[k].oriented for k in order], np.int8)
        self.plane = np.ascontiguousarray(self.points[..., :2])

    def distances(self, pairs: np.ndarray, progress: bool = True) -> np.ndarray:
        """Of K×2 numbers of polygons."""
        out, step = np.empty(len(pairs)), _ROUND * RESOLUTION // max(self.settings.resolution, RESOLUTION)
        rounds = range(0, len(pairs), step)
        for first in with_progress(rounds, "Matching curves") if progress else rounds:
            some = np.sort(self.ranks[pairs[first : first + step]], 1)
            kinds = self.kinds[some].min(1)
            for kind in set(kinds.tolist()):
                out[first : first + step][kinds == kind] = self._solved(some[kinds == kind], kind)
        return out

    def _solved(self, pairs: np.ndarray, kind: int) -> np.ndarray:
        points, ways = self.plane if kind else self.points, self.settings.ways(kind == 2)
        problem = ways, self.closed, self.settings.rotate, self.effort, (0,) * points.shape[2]
        out, tasks = np.empty(len(pairs)), iter(np.c_[: len(pairs), pairs].tolist())

        def work() -> None:
            for k, i, j in tasks:  # each thread takes the next that is left
                out[k] = solve(points[i], points[j], *problem)[0]

        on_threads(work, len(pairs))
        return out
