"""Large float32 sums on the CPU: each goes the cheapest way, of which two take time linear in the points.

Where neither suits the whole, as with outliers or a mesh in pieces far apart, the rows are divided.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from . import _grid, _near, _numba
from ._boxes import REACH, near_share, widen
from ._stencils import node_channels
from .backends import MOST_CHANNELS
from .problem import Problem, Reduced
from .ragged import LARGE, runs

Method = Literal["numba", "near", "grid", "divide"]

_BLOCK = 16  # sigmas: rows that fit a cube of this side are not divided further
_MOST_NODES = 1024  # along one axis, whose smoothing is a dense matrix
_MOST_VALUES = 1 << 25  # on a grid, of which four copies exist at the peak


def reduce(problem: Problem) -> Reduced:
    x, y, a, b = problem[:4]
    parts = []
    for rows, columns, x_sizes, y_sizes in runs(problem.x_sizes, problem.y_sizes):
        part = problem
        if len(x_sizes) < len(problem.x_sizes):
            tensors = x[rows], y[columns], None if a is None else a[rows], b[columns]
            part = Problem(*tensors, problem.sigma, x_sizes, y_sizes, *problem[7:])
        large = len(x_sizes) == 1 and x_sizes[0] * y_sizes[0] >= LARGE**2
        parts.append(solve([part]) if large else _direct(part))
    if len(parts) == 1:
        return parts[0]
    sums, moments = (None if part[0] is None else torch.cat(part) for part in zip(*parts, strict=True))
    return sums, moments


def solve(problems: Sequence[Problem], method: Method | None = None) -> Reduced:
    """The reduction of one item, less that of a second with the same rows if there is one."""
    box = _box(problems)
    method = method or _cheapest(problems, box)
    if method == "divide":
        return _divided(problems)
    if method == "grid":
        assert box is not None
        return _grid.reduce(problems, _grid.covering(box, problems[0].sigma))
    (sums, moments), *others = (
        _near.reduce(problem) if method == "near" and len(problem.y) else _direct(problem)
        for problem in problems
    )
    for other in others:
        for total, part in zip((sums, moments), other, strict=True):
            if total is not None and part is not None:
                total -= part
    return sums, moments


def distance_method(problems: Sequence[Problem]) -> Method:
    """For `solve` on the rows of both measures. Pair by pair, a distance needs only half of those sums."""
    return _cheapest(problems, _box(problems), 0.5)


def _direct(problem: Problem) -> Reduced:
    return _numba.reduce(problem) if len(problem.x) and len(problem.y) else problem.filled(0)


def _box(problems: Sequence[Problem]) -> np.ndarray | None:
    """Around rows and columns, or None if some are not finite."""
    box, x = np.array([[np.inf], [-np.inf]]).repeat(problems[0].dim, 1), problems[0].x
    points = [x, *(problem.y for problem in problems if not problem.y.is_set_to(x))]
    return box if all(widen(box, part.numpy()) for part in points) else None


def _cheapest(problems: Sequence[Problem], box: np.ndarray | None, pairs: float = 1) -> Method:
    """Costs are nanoseconds on one core with AVX2. Only their ratios matter, and those only roughly."""
    problem = problems[0]
    dim, sigma, rows, columns = problem.dim, problem.sigma, len(problem.x), sum(len(p.y) for p in problems)
    pair = (
        pairs
        * (0.2 + 0.04 * (dim + problem.channels))
        * (2.8 if problem.dual else 1 + 0.35 * problem.with_moments)
    )
    # The direct sum is the most accurate, and the others may have to be compiled, so they must gain clearly.
    costs: dict[Method, float] = {"numba": rows * columns * pair / 1.5}
    if costs["numba"] < 4e5:
        return "numba"
    if box is None:
        return "divide"
    width, of_points = node_channels(problem.channels, problem.power, problem.dual), math.inf
    if dim in (2, 3) and width <= MOST_CHANNELS:
        shape = _grid.covering(box, sigma).shape
        of_points = 2e5 + (rows + columns) * (width + 1) * (40 if dim == 3 else 12)
        if (values := math.prod(shape) * width) <= _MOST_VALUES and max(shape) <= _MOST_NODES:
            costs["grid"] = of_points + values * (4 + 0.04 * sum(shape))
    if costs.get("grid", math.inf) >= 2 * of_points:
        x = problem.x.numpy()
        near = sum(near_share(x, p.y.numpy(), dim, 1.15 * REACH * sigma) * len(p.y) for p in problems)
        costs["near"] = 2e5 + 100 * (rows + columns) + 1.4 * rows * (near + 100) * pair
    method = min(costs, key=costs.__getitem__)
    vast = (box[1] - box[0]).max() > (_BLOCK + 3 * REACH) * sigma
    return "divide" if vast and costs[method] > 4 * of_points else method


def _divided(problems: Sequence[Problem]) -> Reduced:
    """Solve for parts of the rows, each with the columns within its reach."""
    problem = problems[0]
    results, reach = problem.filled(math.nan), REACH * problem.sigma  # NaN stays where rows are not finite
    if any(p.y[:, : p.dim].isnan().any() for p in problems):
        return results
    for chosen in filter(np.any, _parts(problem.x.numpy()[:, : problem.dim], problem.sigma)):
        x, a = _rows(chosen, problem.x, problem.a)
        (low, high), parts = _hull(x.numpy()[:, : problem.dim]), []
        for p in problems:
            y, b = _rows(_inside(p.y.numpy(), low - reach, high + reach), p.y, p.b)
            parts.append(Problem(x, y, a, b, p.sigma, (len(x),), (len(y),), *p[7:]))
        for result, part in zip(results, solve(parts), strict=True):
            if result is not None and part is not None:
                result.index_copy_(0, torch.from_numpy(np.flatnonzero(chosen)), part)
    return results


def _parts(x: np.ndarray, sigma: float) -> list[np.ndarray]:
    """Masks of the bulk and its outliers, or else of two halves. Rows that are not finite are in none."""
    finite = _inside(x, *np.full((2, x.shape[1]), np.finfo(x.dtype).max) * [[-1], [1]])
    low, high = _hull(x)
    if not finite.all() or (high - low).max() <= _BLOCK * sigma:
        return [finite]
    first, last = np.quantile(x[:: 1 + len(x) // 1000].astype(float), [0.03, 0.97], axis=0)
    margin, axis = (last - first).max() / 2 + sigma, (high - low).argmax()
    chosen = _inside(x, first - margin, last + margin)
    if chosen.all() or not chosen.any():
        chosen = x[:, axis] < (low[axis] + high[axis]) / 2
    return [chosen, ~chosen]


def _hull(points: np.ndarray) -> np.ndarray:
    return np.array([(axis.min(), axis.max()) for axis in points.T], float).T


def _inside(points: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.all([(axis >= a) & (axis <= b) for axis, a, b in zip(points.T, low, high, strict=False)], 0)


def _rows(mask: np.ndarray, *tensors: Tensor | None) -> list[Any]:
    rows = torch.from_numpy(np.flatnonzero(mask))
    return [None if tensor is None else tensor.index_select(0, rows) for tensor in tensors]
