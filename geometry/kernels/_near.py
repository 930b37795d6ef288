"""For narrow kernels: the direct sum over only those columns that are within reach of a tile of rows.

It takes one item, in float32 and with finite points, and is as accurate as the direct sum.
"""

import numpy as np
import torch
from torch import Tensor

from . import _numba
from ._boxes import tree, z_keys
from .problem import Problem, Reduced


def reduce(problem: Problem) -> Reduced:
    x, y, a, b = problem[:4]
    rows = _z_order(x, problem)
    columns = rows if y.is_set_to(x) else _z_order(y, problem)
    x, y, b = x.index_select(0, rows), y.index_select(0, columns), b.index_select(0, columns)
    ordered = Problem(x, y, None if a is None else a.index_select(0, rows), b, *problem[4:])
    sums, moments = (
        None if part is None else torch.empty_like(part).index_copy_(0, rows, part)
        for part in _numba.reduce(ordered, torch.from_numpy(tree(y.numpy(), problem.dim)))
    )
    return sums, moments


def _z_order(points: Tensor, problem: Problem) -> Tensor:
    return torch.from_numpy(np.argsort(z_keys(points.numpy(), problem.dim, problem.sigma / 16)))
