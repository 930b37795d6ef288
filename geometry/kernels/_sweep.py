"""The inner loops of the direct sum: one row of x in each SIMD lane, while the columns stream past.

They are written on LLVM's portable vectors, so their speed does not hang on the auto-vectoriser.
"""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from .simd import Vectors, intrinsic

CHUNK = 256  # columns summed in working precision before they join a float64 total
_ACCUMULATORS = 6  # sums that one loop keeps in registers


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
def sweep(_: Any, rows: Any, y: Any, b: Any, factor: Any, out: Any, layout: Any) -> Any:
    """Reduce up to `CHUNK` columns into `out` (sums, then moments) for the lanes of `rows` (x, then a).

    Distances, exponentials and sums get a loop each, joined by a buffer that stays in L1. In a single loop
    the chain of dependent instructions is longer than the processor can look ahead.
    """
    lanes, dim, channels, power, with_sums, with_moments, dual = (item.literal_value for item in layout)

    def generate(context: Any, emit: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        vectors = Vectors(emit, np.dtype(y.dtype.name), lanes)
        rows_, y_, b_, out_ = (
            context.make_array(signature.args[i])(context, emit, arguments[i]) for i in (0, 1, 2, 4)
        )
        x = [vectors.load(rows_.data, k) for k in range(dim << dual)]
        a = [vectors.load(rows_.data, len(x) + k) for k in range(channels << dual)]
        buffer, rates = (cgutils.alloca_once(emit, vectors.type, size=CHUNK) for _ in range(2))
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
            return list(map(emit.fsub, x, column(y_, j, len(x))))

        def add(totals: list[ir.Value], weight: ir.Value, values: list[ir.Value]) -> None:
            for total, value in zip(totals, values, strict=False):
                emit.store(vectors.fma(weight, value, emit.load(total)), total)

        with columns() as (j, _):
            difference = differences(j)[:dim]
            vectors.store(
                emit.fmul(vectors.dot(difference, difference), vectors.splat(arguments[3])), buffer, j
            )
        with columns() as (j, _):
            vectors.store(_exp2(vectors, vectors.load(buffer, j)), buffer, j)
        groups = range(0, max(len(sums), 1), _ACCUMULATORS)
        if dual:  # the product rule, with the rates of change of the weights in a second buffer
            slope = emit.fmul(vectors.splat(arguments[3]), vectors.constant(2 * math.log(2)))
            with columns() as (j, _):
                difference = differences(j)
                rate = emit.fmul(vectors.dot(difference[:dim], difference[dim:]), slope)
                vectors.store(emit.fmul(rate, vectors.load(buffer, j)), rates, j)
            for first in groups:
                with columns() as (j, _):
                    b_j, totals = column(b_, j, len(a)), sums[first : first + _ACCUMULATORS]
                    weights = [vectors.load(rates, j), vectors.load(buffer, j)]
                    for k, total in enumerate(totals, first):
                        emit.store(emit.fadd(emit.load(total), vectors.dot(weights, b_j[k::channels])), total)
            with columns() as (j, _):
                b_j, weight = column(b_, j, len(a)), vectors.load(buffer, j)
                inner = vectors.dot(a[:channels], b_j[:channels])
                rate = vectors.dot(a[channels:] + a[:channels], b_j)
                vectors.store(vectors.dot([weight, vectors.load(rates, j)], [rate, inner]), rates, j)
                vectors.store(emit.fmul(weight, inner), buffer, j)
            with columns() as (j, _):
                add(moments, vectors.load(rates, j), differences(j))
        else:
            for first in groups:
                with columns() as (j, _):
                    b_j, weight = column(b_, j, channels), vectors.load(buffer, j)
                    inner = vectors.dot(a, b_j)  # LLVM drops it where it goes unused
                    weight = emit.fmul(weight, inner) if power == 2 else weight
                    add(sums[first : first + _ACCUMULATORS], weight, b_j[first:])
                    if with_moments and first == groups[-1]:
                        vectors.store(emit.fmul(weight, inner), buffer, j)
        with columns() as (j, _):
            add(moments, vectors.load(buffer, j), differences(j)[-dim:])
        for k, total in enumerate(sums + moments):
            vectors.store(emit.load(total), out_.data, k)

    return numba.void(rows, y, b, factor, out, layout), generate
