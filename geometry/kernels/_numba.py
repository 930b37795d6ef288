"""The CPU backend: the direct sum, in tiles of rows that threads share out."""

import ctypes
import math
import struct
from functools import cache
from operator import mul
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils
from torch import Tensor

from ..errors import InputError
from ._boxes import REACH, collect, enclose, leaves
from ._sweep import CHUNK, sweep
from .problem import Problem, Reduced
from .simd import intrinsic
from .threads import run_task

_VECTOR_BYTES = 128 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 64  # two registers
_PAIRS_PER_THREAD = 25_000  # less work than this does not repay waking a thread
_PAIRS_PER_CLAIM = 30_000  # about so many are taken at a time, so that threads seldom meet


@intrinsic
def _claim(_: Any, job: Any) -> Any:
    """Add 1 to job[0] atomically, and return what it was."""

    def generate(context: Any, emit: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return emit.atomic_rmw("add", arguments[0], ir.IntType(64)(1), "monotonic")

    return numba.int64(job), generate


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    def generate(context: Any, emit: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return emit.inttoptr(arguments[0], cgutils.voidptr_t)

    return numba.types.voidptr(address), generate


@cache
def _kernel(
    itemsize: int,
    dim: int,
    channels: int,
    power: int,
    with_sums: int,
    with_moments: int,
    dual: int,
    near: int,
    half: int = 0,
) -> Any:
    """Compile the reduction for one layout, or load it from numba's cache.

    It is a C function of one pointer, which threads can call without the GIL. That points to 64-bit words:
    a counter, the exponent's factor, the addresses of x, y, a, b, the sums, the moments and the
    boxes, the number of items, their x sizes, and their y sizes. If `near`, there is one item, and only
    columns near a tile of rows are summed. If `half`, those after it count twice, and those before it not.
    """
    lanes, dtype = _VECTOR_BYTES // itemsize, np.float32 if itemsize == 4 else np.float64
    x_width, b_width, n_sums = dim << dual, channels << dual, channels * with_sums
    width = n_sums + dim * with_moments

    def kernel(job: Any) -> None:
        items, factor = job[9], dtype(np.int64(job[1]).view(np.float64))
        sizes = numba.carray(job, 10 + 2 * items)[10:].reshape(2, items)
        n, m = sizes[0].sum(), sizes[1].sum()
        x, y = (
            numba.carray(_pointer(job[2]), (n, x_width), dtype),
            numba.carray(_pointer(job[3]), (m, x_width), dtype),
        )
        a = numba.carray(_pointer(job[4]), (n, b_width), dtype)
        b = numba.carray(_pointer(job[5]), (m, b_width), dtype)
        sums = numba.carray(_pointer(job[6]), (n, channels), dtype)
        moments = numba.carray(_pointer(job[7]), (n, dim), dtype)
        rows, part = np.empty((x_width + b_width, lanes), dtype), np.empty((width, lanes), dtype)
        total = np.empty((width, lanes), np.float64)
        if near:
            boxes = numba.carray(_pointer(job[8]), (2 * leaves(m), 2, dim), dtype)
            y_near, b_near = np.empty((CHUNK, x_width), dtype), np.empty((CHUNK, b_width), dtype)
            box, reach = np.empty((2, dim), dtype), dtype(REACH**2 * math.log2(math.e) / -factor)
        item = first_tile = x_start = y_start = 0
        step = 4 if near else 1 + _PAIRS_PER_CLAIM * items // (lanes * (m + 1))
        while True:
            claimed = _claim(job) * step  # threads take tiles as they come free, and no row is shared
            for tile in range(claimed, claimed + step):
                while item < items and (tile - first_tile) * lanes >= sizes[0, item]:
                    first_tile += (sizes[0, item] + lanes - 1) // lanes
                    x_start += sizes[0, item]
                    y_start += sizes[1, item]
                    item += 1
                if item == items:
                    return
                first = x_start + (tile - first_tile) * lanes
                last = min(first + lanes, x_start + sizes[0, item]) - 1
                for lane in range(lanes):
                    i = np.uint64(min(first + lane, last))
                    for k in range(x_width):
                        rows[k, lane] = x[i, k]
                    if power == 2 or with_moments:
                        for k in range(b_width):
                            rows[x_width + k, lane] = a[i, k]
                total.fill(0.0)
                start, y_stop, node = first if half else y_start, y_start + sizes[1, item], 1
                if near:
                    enclose(x, first, last + 1, box)
                while node and start < y_stop:
                    if near:
                        node, count = collect(node, boxes, box, reach, y, b, y_near, b_near)
                        y_part, b_part = y_near[:count], b_near[:count]
                    else:
                        stop = min(start + CHUNK, y_stop)
                        if half and start == first:
                            stop = last + 1
                        y_part, b_part, start = y[start:stop], b[start:stop], stop
                    layout = (lanes, dim, channels, power, with_sums, with_moments, dual)
                    sweep(rows, y_part, b_part, factor, part, layout)
                    for k in range(width):
                        for lane in range(lanes):
                            total[k, lane] += part[k, lane]
                    if half and start == last + 1:  # the tile against itself
                        total *= 0.5
                if half:
                    total *= 2.0
                for lane in range(last + 1 - first):
                    for k in range(n_sums):
                        sums[np.uint64(first + lane), k] = total[k, lane]
                    for k in range(width - n_sums):
                        moments[np.uint64(first + lane), k] = total[n_sums + k, lane]

    # A cache file of its own for each layout: processes that compile at once then cannot mix them up.
    kernel.__qualname__ = (
        f"kernel_{itemsize}_{lanes}_{dim}_{channels}_{power}_{with_sums}_{with_moments}_{dual}_{near}_{half}"
    )
    return numba.cfunc(numba.void(numba.types.CPointer(numba.int64)), cache=True, error_model="numpy")(kernel)


def reduce(problem: Problem, boxes: Tensor | None = None, half: bool = False) -> Reduced:
    """The direct sum, or the sum over near columns if given their `_boxes.tree`.

    With `half`, for a measure against itself, each pair is met once. Only the total Σ a_i·sums_i is right.
    """
    x, y, a, b, sigma, x_sizes, y_sizes, power, with_sums, with_moments, dual = problem
    n, dim, channels, items = x.shape[0], problem.dim, problem.channels, len(x_sizes)
    sums = x.new_empty(n, channels) if with_sums else None
    moments = x.new_empty(n, dim) if with_moments else None
    kernel = _kernel(
        x.element_size(),
        dim,
        channels,
        power,
        int(with_sums),
        int(with_moments),
        int(dual),
        int(boxes is not None),
        int(half),
    )
    addresses = [0 if tensor is None else tensor.data_ptr() for tensor in (x, y, a, b, sums, moments, boxes)]
    if not (addresses[0] and addresses[1] and addresses[3] and (addresses[2] or a is None)):
        raise InputError("the numba backend needs tensors that hold their data")
    words = (0, -math.log2(math.e) / sigma**2, *addresses, items, *x_sizes, *y_sizes)
    job = (ctypes.c_int64 * len(words)).from_buffer_copy(struct.pack(f"qd{len(words) - 2}q", *words))
    run_task(kernel.ctypes, job, most=sum(map(mul, x_sizes, y_sizes)) // _PAIRS_PER_THREAD)
    return sums, moments
