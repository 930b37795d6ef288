"""From points to a grid and back, through B-splines of degree 7: eight nodes on each axis of a point.

A grid is flat, in the order X×Y×Z×channels, so the eight nodes along Z are whole SIMD vectors. A plane is
a grid with one node along Y.
"""

import math
from functools import cache
from typing import Any

import numba
import numpy as np

from ._product import product

TAPS = 8
_ROW = 3 * TAPS  # of the table below

_inline = numba.njit(_nrt=False, forceinline=True, error_model="numpy")  # type: ignore[call-overload]


def _spline_table() -> np.ndarray:
    """[k, r, t]: the coefficient of f^k in the r-th derivative of the weight of tap t, for f in [−½, ½]."""
    table = np.zeros((TAPS, 3, TAPS))
    for tap in range(TAPS):
        for knot in range(TAPS - tap):
            term = np.polynomial.Polynomial([TAPS - 0.5 - tap - knot, 1]) ** (TAPS - 1)
            term *= (-1) ** knot * math.comb(TAPS, knot) / math.factorial(TAPS - 1)
            for order in range(3):
                table[: TAPS - order, order, tap] += term.deriv(order).coef
    return table.astype(np.float32).ravel()


_TABLE = _spline_table()


def node_channels(channels: int, power: int, dual: int) -> int:
    """How many numbers a node holds: b, the upper triangle of b⊗b, or b and its rate of change."""
    return channels * (channels + 1) // 2 if power == 2 else channels << dual


@_inline
def _locate(coordinate: float, density: float, origin: float, powers: np.ndarray, at: int) -> int:
    """The first node of a point's stencil on one axis. The powers of its fraction go to `powers[at:]`."""
    position = np.float64(coordinate) * density - origin
    node = int(position)
    f = np.float32(position - node - 0.5)
    powers[at], powers[at + 1] = 1.0, f
    for k in range(2, TAPS):
        powers[at + k] = powers[at + k // 2] * powers[at + k - k // 2]
    return node


def _compiled(function: Any, *layout: int) -> Any:
    function.__qualname__ = "_".join(map(str, (function.__name__, *layout)))  # a cache file of its own
    return numba.njit(cache=True, nogil=True, error_model="numpy")(function)


@cache
def spreader(dim: int, channels: int, power: int, dual: int) -> Any:
    """A function that adds columns to a grid, on those planes of X that are `share` modulo `shares`.

    Threads that take different shares never meet, and each node gets its terms in the columns' order.
    """
    width, terms, y_taps = node_channels(channels, power, dual), 1 + dual, TAPS if dim == 3 else 1
    run, span = TAPS * width, TAPS * terms
    y_at, z_at = span if dim == 3 else 2 * span, (dim - 1) * span

    def spread(
        grid: Any, y: Any, b: Any, density: float, origin: Any, strides: Any, share: int, shares: int
    ) -> None:
        powers, weights = np.empty(dim * TAPS, np.float32), np.zeros(3 * span, np.float32)
        weights[y_at] = 1.0  # for a plane
        # Where there are rates, a second row holds (0, value) beside (value, rate), for the product rule.
        values = np.zeros(2 * width, np.float32)
        line, scaled = np.empty(2 * run, np.float32), np.empty(2 * run, np.float32)
        for column in range(len(y)):
            j, corner, first = np.uint64(column), 0, 0
            for d in range(dim):
                node = _locate(y[j, d], density, origin[d], powers, d * TAPS)
                corner += node * strides[d]
                first = node if d == 0 else first
                product(
                    (weights, d * span, 0), (powers, d * TAPS, 0, 1), (_TABLE, 0, _ROW), (1, TAPS, span, 0)
                )
                if dual:
                    speed = np.float32(y[j, dim + d] * density)
                    for t in range(TAPS):
                        weights[d * span + TAPS + t] *= speed
            if power == 2:
                for e in range(channels):
                    for f in range(e + 1):
                        values[e * (e + 1) // 2 + f] = b[j, e] * b[j, f]
            else:
                for e in range(width):
                    values[e] = b[j, e]
                for e in range(channels * dual):
                    values[width + channels + e] = b[j, e]
            product((line, 0, width), (weights, z_at, 1, TAPS), (values, 0, width), (TAPS, terms, width, 0))
            if dual:
                product((line, run, width), (weights, z_at, 1, 0), (values, width, 0), (TAPS, 1, width, 0))
            for t in range((share - first) & (shares - 1), TAPS, shares):
                product((scaled, 0, 0), (weights, t, 0, TAPS), (line, 0, run), (1, terms, run, 0))
                if dual:
                    product((scaled, run, 0), (weights, t, 0, 0), (line, run, 0), (1, 1, run, 0))
                plane = (grid, corner + t * strides[0], strides[1])
                product(plane, (weights, y_at, 1, TAPS), (scaled, 0, run), (y_taps, terms, run, 1))

    return _compiled(spread, dim, channels, power, dual)


@cache
def gatherer(dim: int, channels: int, power: int, dual: int, with_moments: int) -> Any:
    """A function that reads the sums and moments of rows off a smoothed grid.

    `lever` turns a derivative in the grid's units into a moment.
    """
    width, orders = node_channels(channels, power, dual), 1 + with_moments + dual
    run, span, y_taps, padded = TAPS * width, TAPS * orders, TAPS if dim == 3 else 1, -(-width // 4) * 4
    y_at, z_at = span if dim == 3 else 2 * span, (dim - 1) * span
    # How far on in `jet` the next derivative along each axis is.
    steps = tuple(padded * orders**k for k in ((2, 1, 0) if dim == 3 else (2, 0)))

    def gather(
        grid: Any,
        x: Any,
        a: Any,
        density: float,
        origin: Any,
        strides: Any,
        lever: float,
        sums: Any,
        moments: Any,
    ) -> None:
        powers, weights = np.empty(dim * TAPS, np.float32), np.zeros(3 * span, np.float32)
        weights[y_at] = 1.0  # for a plane
        plane, line = np.empty(y_taps * orders * run, np.float32), np.zeros(orders * run + 4, np.float32)
        jet = np.empty(orders**3 * padded, np.float32)
        for row in range(len(x)):
            i, corner = np.uint64(row), 0
            for d in range(dim):
                corner += _locate(x[i, d], density, origin[d], powers, d * TAPS) * strides[d]
                product(
                    (weights, d * span, 0), (powers, d * TAPS, 0, 1), (_TABLE, 0, _ROW), (1, TAPS, span, 0)
                )
            for t in range(y_taps):
                nodes = (grid, corner + t * strides[1], strides[0])
                product((plane, t * run, y_taps * run), (weights, 0, TAPS, 1), nodes, (orders, TAPS, run, 0))
            for dx in range(orders):
                nodes = (plane, dx * y_taps * run, run)
                product((line, 0, run), (weights, y_at, TAPS, 1), nodes, (orders, y_taps, run, 0))
                for dy in range(orders - dx if dim == 3 else 1):
                    out = (jet, (dx * orders + dy) * orders * padded, padded)
                    product(out, (weights, z_at, TAPS, 1), (line, dy * run, width), (orders, TAPS, padded, 0))
            for e in range(channels):
                sums[i, e] = _factor(jet, 0, e, x, a, i, density, steps, channels, power, dual)
            for d in range(dim * with_moments):
                total = np.float32(0)
                for e in range(channels):
                    total += a[i, e] * _factor(
                        jet, steps[d], e, x, a, i, density, steps, channels, power, dual
                    )
                    if dual:
                        total += a[i, channels + e] * jet[steps[d] + e]
                moments[i, d] = total * lever

    return _compiled(gather, dim, channels, power, dual, with_moments)


@_inline
def _factor(
    jet: Any,
    at: int,
    e: int,
    x: Any,
    a: Any,
    i: int,
    density: float,
    steps: Any,
    channels: int,
    power: int,
    dual: int,
) -> Any:
    """Channel e of row i's sums, or of their derivative in x if that is what `jet[at:]` starts with."""
    total = np.float32(0)
    if power == 2:
        for f in range(channels):
            total += a[i, f] * jet[at + max(e, f) * (max(e, f) + 1) // 2 + min(e, f)]
        return total
    for d in range(len(steps) * dual):
        total += x[i, len(steps) + d] * jet[at + steps[d] + e]
    return jet[at + channels + e] + total * np.float32(density) if dual else jet[at + e]
