"""The CPU backend: one row of x in each SIMD lane, while the columns stream past.

The inner loops are written on LLVM's portable vectors, so their speed does not hang on the auto-vectoriser.
"""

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

from ..errors import InputError
from .problem import Problem, Reduced
from .simd import Vectors, intrinsic
from .threads import run_task

_VECTOR_BYTES = 128 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 64  # two registers
_CHUNK = 256  # columns summed in working precision before they join a float64 total
_ACCUMULATORS = 6  # sums that one loop keeps in registers
_PAIRS_PER_THREAD = 25_000  # less work than this does not repay waking a thread
_PAIRS_PER_CLAIM = 30_000  # about so many are taken at a time, so that threads seldom meet


def _exp2(vectors: Vectors, exponent: ir.Value) -> ir.Value:
    """For exponents that are not positive: a polynomial in the fraction, shifted by the whole part."""
    emit, info = vectors.emit, np.finfo(vectors.dtype)
    integers = ir.VectorType(ir.IntType(info.bits), vectors.lanes)
    magic = vectors.constant(1.5 * 2**info.nmant)  # adding it leaves the rounded number in the low bits
    rounded = emit.fadd(exponent, magic)
    fraction = emit.fsub(exponent, emit.fsub(rounded, magic))
    value, *coefficients = map(vectors.constant, _exp2_coefficients(5 if info.bits == 32 else 11))
    for coefficient in coefficients:
        value = vectors.fma(value, fraction, coefficient)
    whole = emit.shl(emit.bitcast(rounded, integers), integers([info.nmant] * vectors.lanes))
    value = emit.bitcast(emit.add(emit.bitcast(value, integers), whole), vectors.type)
    # Flushing well above the smallest normal number keeps slow denormals out of later products.
    negligible = emit.fcmp_ordered("<", exponent, vectors.constant(info.minexp * 0.75))
    return emit.select(negligible, vectors.constant(0), value)


def _exp2_coefficients(degree: int) -> list[float]:
    """Of 2^f on [−½, ½], highest first. The constant is exactly 1, so that k(x, x) = 1."""
    nodes = np.polynomial.chebyshev.chebpts1(4 * degree) / 2
    powers = np.vander(nodes, degree + 1)[:, :-1] / np.exp2(nodes)[:, None]
    return [*np.linalg.lstsq(powers, -np.expm1(-nodes * math.log(2)), rcond=None)[0], 1.0]


@intrinsic(prefer_literal=True)
def _sweep(_: Any, rows: Any, y: Any, b: Any, factor: Any, out: Any, layout: Any) -> Any:
    """Reduce up to `_CHUNK` columns into `out` (sums, then moments) for the lanes of `rows` (x, then a).

    Distances, exponentials and sums get a loop each, joined by a buffer that stays in L1. In a single loop
    the chain of dependent instructions is longer than the processor can look ahead.
    """
    lanes, dim, channels, power, with_sums, with_moments = (item.literal_value for item in layout)

    def generate(context: Any, emit: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        vectors = Vectors(emit, np.dtype(y.dtype.name), lanes)
        rows_, y_, b_, out_ = (
            context.make_array(signature.args[i])(context, emit, arguments[i]) for i in (0, 1, 2, 4)
        )
        x = [vectors.load(rows_.data, k) for k in range(dim)]
        a = [vectors.load(rows_.data, dim + k) for k in range(channels)]
        buffer = cgutils.alloca_once(emit, vectors.type, size=_CHUNK)
        sums, moments = (
            [cgutils.alloca_once_value(emit, vectors.constant(0)) for _ in range(count)]
            for count in (channels * with_sums, dim * with_moments)
        )

        def columns() -> Any:
            return cgutils.for_range(emit, emit.extract_value(y_.shape, 0))

        def column(array: Any, j: ir.Value, width: int) -> list[ir.Value]:
            start = emit.gep(array.data, [emit.mul(j, j.type(width))])
            return [vectors.splat(emit.load(emit.gep(start, [j.type(k)]))) for k in range(width)]

        def differences(j: ir.Value) -> list[ir.Value]:
            return list(map(emit.fsub, x, column(y_, j, dim)))

        def add(totals: list[ir.Value], weight: ir.Value, values: list[ir.Value]) -> None:
            for total, value in zip(totals, values, strict=False):
                emit.store(vectors.fma(weight, value, emit.load(total)), total)

        with columns() as (j, _):
            difference = differences(j)
            vectors.store(
                emit.fmul(vectors.dot(difference, difference), vectors.splat(arguments[3])), buffer, j
            )
        with columns() as (j, _):
            vectors.store(_exp2(vectors, vectors.load(buffer, j)), buffer, j)
        groups = range(0, max(len(sums), 1), _ACCUMULATORS)
        for first in groups:
            with columns() as (j, _):
                b_j, weight = column(b_, j, channels), vectors.load(buffer, j)
                inner = vectors.dot(a, b_j)  # LLVM drops it where it goes unused
                weight = emit.fmul(weight, inner) if power == 2 else weight
                add(sums[first : first + _ACCUMULATORS], weight, b_j[first:])
                if with_moments and first == groups[-1]:
                    vectors.store(emit.fmul(weight, inner), buffer, j)
        with columns() as (j, _):
            add(moments, vectors.load(buffer, j), differences(j))
        for k, total in enumerate(sums + moments):
            vectors.store(emit.load(total), out_.data, k)

    return numba.void(rows, y, b, factor, out, layout), generate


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
def _kernel(itemsize: int, dim: int, channels: int, power: int, with_sums: int, with_moments: int) -> Any:
    """Compile the reduction for one layout, or load it from numba's cache.

    It is a C function of one pointer, which threads can call without the GIL. That points to 64-bit words:
    a counter, the exponent's factor, the addresses of x, y, a, b, the sums and the moments, the number of
    items, their x sizes, and their y sizes.
    """
    lanes, dtype = _VECTOR_BYTES // itemsize, np.float32 if itemsize == 4 else np.float64
    n_sums = channels * with_sums
    width = n_sums + dim * with_moments

    def kernel(job: Any) -> None:
        items, factor = job[8], dtype(np.int64(job[1]).view(np.float64))
        sizes = numba.carray(job, 9 + 2 * items)[9:].reshape(2, items)
        n, m = sizes[0].sum(), sizes[1].sum()
        x, y = (
            numba.carray(_pointer(job[2]), (n, dim), dtype),
            numba.carray(_pointer(job[3]), (m, dim), dtype),
        )
        a = numba.carray(_pointer(job[4]), (n, channels), dtype)
        b = numba.carray(_pointer(job[5]), (m, channels), dtype)
        sums = numba.carray(_pointer(job[6]), (n, channels), dtype)
        moments = numba.carray(_pointer(job[7]), (n, dim), dtype)
        rows, part = np.empty((dim + channels, lanes), dtype), np.empty((width, lanes), dtype)
        total = np.empty((width, lanes), np.float64)
        item = first_tile = x_start = y_start = 0
        step = 1 + _PAIRS_PER_CLAIM * items // (lanes * (m + 1))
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
                    for k in range(dim):
                        rows[k, lane] = x[i, k]
                    if power == 2 or with_moments:
                        for k in range(channels):
                            rows[dim + k, lane] = a[i, k]
                total.fill(0.0)
                y_stop = y_start + sizes[1, item]
                for start in range(y_start, y_stop, _CHUNK):
                    stop = min(start + _CHUNK, y_stop)
                    layout = (lanes, dim, channels, power, with_sums, with_moments)
                    _sweep(rows, y[start:stop], b[start:stop], factor, part, layout)
                    for k in range(width):
                        for lane in range(lanes):
                            total[k, lane] += part[k, lane]
                for lane in range(last + 1 - first):
                    for k in range(n_sums):
                        sums[np.uint64(first + lane), k] = total[k, lane]
                    for k in range(width - n_sums):
                        moments[np.uint64(first + lane), k] = total[n_sums + k, lane]

    # A cache file of its own for each layout: processes that compile at once then cannot mix them up.
    kernel.__qualname__ = f"kernel_{itemsize}_{lanes}_{dim}_{channels}_{power}_{with_sums}_{with_moments}"
    return numba.cfunc(numba.void(numba.types.CPointer(numba.int64)), cache=True, error_model="numpy")(kernel)


def reduce(problem: Problem) -> Reduced:
    x, y, a, b, sigma, x_sizes, y_sizes, power, with_sums, with_moments = problem
    (n, dim), channels, items = x.shape, b.shape[1], len(x_sizes)
    sums = x.new_empty(n, channels) if with_sums else None
    moments = torch.empty_like(x) if with_moments else None
    kernel = _kernel(x.element_size(), dim, channels, power, int(with_sums), int(with_moments))
    addresses = [0 if tensor is None else tensor.data_ptr() for tensor in (x, y, a, b, sums, moments)]
    if not (addresses[0] and addresses[1] and addresses[3] and (addresses[2] or a is None)):
        raise InputError("the numba backend needs tensors that hold their data")
    words = (0, -math.log2(math.e) / sigma**2, *addresses, items, *x_sizes, *y_sizes)
    job = (ctypes.c_int64 * len(words)).from_buffer_copy(struct.pack(f"qd{len(words) - 2}q", *words))
    run_task(kernel.ctypes, job, most=sum(map(mul, x_sizes, y_sizes)) // _PAIRS_PER_THREAD)
    return sums, moments
