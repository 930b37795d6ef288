"""For wide kernels in 2D and 3D: spread the columns on a grid, smooth it axis by axis, read it at the rows.

This is particle-mesh summation with splines. It amounts to another smooth, symmetric and
positive kernel within about 1e-6 of the Gaussian, and its moments are that kernel's exact derivatives. The
nodes are multiples of the spacing, so this kernel does not shift as the points move.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ._stencils import TAPS, gatherer, node_channels, spreader
from .backends import matmul_dtype
from .problem import Problem, Reduced
from .threads import on_threads

_BATCH = 16_384  # columns summed on a grid of their own, so that float32 totals do not drift
_ROWS = 512  # that a thread takes at a time


class Grid(NamedTuple):
    """`fineness` nodes to a sigma, from node number `origin` on each axis."""

    fineness: int
    origin: tuple[float, ...]
    shape: tuple[int, ...]


def covering(box: np.ndarray, sigma: float) -> Grid:
    # Under a kernel as wide as the shapes only their fine moments differ, and more nodes cost nothing.
    fineness = 3 if (box[1] - box[0]).max() > 1.5 * sigma else 6
    low, high = ([math.floor(value * (fineness / sigma)) for value in corner] for corner in box.tolist())
    return Grid(fineness, tuple(map(float, low)), tuple(b - a + TAPS for a, b in zip(low, high, strict=True)))


def reduce(problems: Sequence[Problem], grid: Grid) -> Reduced:
    """The reduction of the first problem, less that of a second with the same rows if there is one."""
    problem = problems[0]
    x, dim, channels, density = problem.x, problem.dim, problem.channels, grid.fineness / problem.sigma
    layout = dim, channels, problem.power, int(problem.dual)
    shape = *grid.shape, node_channels(*layout[1:])
    frame = density, grid.origin, tuple(math.prod(shape[k + 1 :]) for k in range(dim))

    def spread(y: np.ndarray, b: np.ndarray) -> np.ndarray:
        nodes, function = np.zeros(math.prod(shape), np.float32), spreader(*layout)
        shares = 1 << min(torch.get_num_threads(), TAPS, 1 + len(y) // _ROWS).bit_length() - 1
        _share_out(lambda share: function(nodes, y, b, *frame, share, shares), range(shares))
        return nodes

    def measure(y: np.ndarray, b: np.ndarray) -> np.ndarray:
        batch = max(_BATCH, math.prod(grid.shape) // 4)
        total = spread(y[:batch], b[:batch])
        for start in range(batch, len(y), batch):
            total += spread(y[start : start + batch], b[start : start + batch])
        return total

    nodes = measure(problem.y.numpy(), problem.b.numpy())
    for other in problems[1:]:  # by the same arithmetic, so that equal measures leave nothing
        nodes -= measure(other.y.numpy(), other.b.numpy())
    field = _smoothed(torch.from_numpy(nodes), grid).numpy()
    sums, moments = x.new_empty(len(x), channels), x.new_empty(len(x), dim * problem.with_moments)
    arrays = [tensor.numpy() for tensor in (x, x if problem.a is None else problem.a, sums, moments)]
    function, lever = gatherer(*layout, int(problem.with_moments)), density * problem.sigma**2 / -2

    def gather(start: int) -> None:
        x, a, sums, moments = (array[start : start + rows] for array in arrays)
        function(field, x, a, *frame, lever, sums, moments)

    rows = max(_ROWS, -(-len(x) // (4 * torch.get_num_threads())))
    _share_out(gather, range(0, len(x), rows))
    return sums if problem.with_sums else None, moments if problem.with_moments else None


def _share_out(work: Callable[[int], None], tasks: range) -> None:
    waiting = iter(tasks)

    def worker() -> None:
        for task in waiting:
            work(task)

    on_threads(worker, most=len(tasks))


def _smoothed(nodes: Tensor, grid: Grid) -> Tensor:
    channels = nodes.numel() // math.prod(grid.shape)
    nodes = nodes.to(matmul_dtype(nodes.dtype, nodes.device))
    with torch.autocast("cpu", enabled=False):
        for size in grid.shape:  # each product also moves the first axis to the end
            nodes = nodes.view(size, -1).T @ _smoother(size, grid.fineness).to(nodes)
    return nodes.view(channels, -1).T.contiguous().view(-1).float()


@lru_cache(maxsize=16)
def _smoother(size: int, fineness: int) -> Tensor:
    """The Toeplitz matrix of the Gaussian, less the blur that the splines add on the way in and out."""
    angles = (np.arange(256) + 0.5) * math.pi / 256
    spectrum = np.exp(-((angles * fineness / 2) ** 2)) / np.sinc(angles / (2 * math.pi)) ** (2 * TAPS)
    taps = np.zeros(size, np.float32)
    lags = np.arange(min(size, 5 * fineness))
    taps[lags] = (np.cos(lags[:, None] * angles) * spectrum).mean(1) * fineness * math.sqrt(math.pi)
    return torch.from_numpy(taps[abs(np.arange(size)[:, None] - np.arange(size))])
