"""The reference backend: plain torch on any device, a block of rows at a time."""

import torch

from .problem import Problem, Reduced

_BLOCK = {"cpu": 1 << 20}  # coordinate differences held at once; accelerators want more


def reduce(problem: Problem) -> Reduced:
    with torch.autocast(problem.x.device.type, enabled=False):
        return _reduce(problem)


def _reduce(problem: Problem) -> Reduced:
    x, y, a, b, sigma, x_sizes, y_sizes, power, with_sums, with_moments, _ = problem
    sums = x.new_empty(len(x), b.shape[1]) if with_sums else None
    moments = torch.empty_like(x) if with_moments else None
    start = 0
    for size, y_item, b_item in zip(x_sizes, y.split(list(y_sizes)), b.split(list(y_sizes)), strict=True):
        step = max(1, _BLOCK.get(x.device.type, 1 << 25) // max(1, y_item.numel()))
        columns = y_item.T.contiguous()
        for first in range(start, start + size, step):
            rows = slice(first, min(first + step, start + size))
            differences = x[rows].T.contiguous()[:, :, None] - columns[:, None, :]
            weights = differences.square().sum(0).div_(-(sigma**2)).exp_()
            inner = 1 if a is None else a[rows] @ b_item.T
            if power == 2:
                weights.mul_(inner)
            if sums is not None:
                sums[rows] = weights @ b_item
            if moments is not None:
                moments[rows] = differences.mul_(weights.mul_(inner)).sum(2).T
        start += size
    return sums, moments
