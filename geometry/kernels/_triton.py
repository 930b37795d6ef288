"""The CUDA backend: each thread keeps a few rows of x in registers, while the columns stream past.

A point is a tuple with one tensor for each coordinate, so nothing is padded to a power of two and threads
never exchange data. Tensor cores are left alone: they would need |x − y|² expanded, which cancels.
"""

# Triton reads annotations as its own types, so its kernels go without, and their tuples grow in loops.
# mypy: allow-untyped-defs, disable-error-code="assignment, misc"

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from .problem import Problem, Reduced
from .ragged import bounds

_CHUNK = tl.constexpr(256)  # columns summed on their own before they join the total
_ROWS = 1 << 21  # that keep a large card evenly busy; with fewer, the columns are split into spans too
_LEAST_SPAN = 256  # columns that repay a program of their own


@triton.jit
def load_row(pointer, row, WIDTH: tl.constexpr):
    values = ()
    for k in tl.static_range(WIDTH):
        values += (tl.load(pointer + row * WIDTH + k),)
    return values


@triton.jit
def store_row(pointer, row, values, mask):
    for k in tl.static_range(len(values)):
        tl.store(pointer + row * len(values) + k, values[k], mask)


@triton.jit
def repeat(value, COUNT: tl.constexpr):
    values = ()
    for _ in tl.static_range(COUNT):
        values += (value,)
    return values


@triton.jit
def minus(u, v):
    values = ()
    for k in tl.static_range(len(u)):
        values += (u[k] - v[k],)
    return values


@triton.jit
def add_scaled(u, scale, v):
    """u + scale · v."""
    values = ()
    for k in tl.static_range(len(u)):
        values += (u[k] + scale * v[k],)
    return values


@triton.jit
def dot(u, v):
    total = u[0] * v[0]
    for k in tl.static_range(1, len(u)):
        total = tl.fma(u[k], v[k], total)  # spelt out, so that every variant of a kernel rounds alike
    return total


@triton.jit
def _carry(totals, parts):
    """Move the parts into the totals, and leave in them what rounding would have lost (Kahan)."""
    moved = add_scaled(totals, 1, parts)
    return moved, minus(parts, minus(moved, totals))


@triton.jit
def item_of(starts, items, index, BLOCK: tl.constexpr, GAP: tl.constexpr):
    """By bisection, the last item k with starts[k] // BLOCK + k · GAP ≤ index."""
    low = index * 0
    step = 1
    while step * 2 < items:
        step *= 2
    while step > 0:
        middle = tl.minimum(low + step, items - 1)
        low = tl.where(tl.load(starts + middle) // BLOCK + middle * GAP <= index, middle, low)
        step //= 2
    return low


@triton.jit(do_not_specialize=["items", "rows", "span"])
def _kernel(
    x_pointer,
    y_pointer,
    a_pointer,
    b_pointer,
    sums_pointer,
    moments_pointer,
    x_starts,
    y_starts,
    items,
    rows,
    span,
    factor: tl.float64,
    DIM: tl.constexpr,
    CHANNELS: tl.constexpr,
    POWER: tl.constexpr,
    SUMS: tl.constexpr,
    MOMENTS: tl.constexpr,
    BLOCK: tl.constexpr,
    UNROLL: tl.constexpr,
):
    """Reduce one span of an item's columns for one tile of its rows."""
    # Item k's tiles are numbered from start // BLOCK + k, which needs no table and wastes at most one.
    tile, split = tl.program_id(0), tl.program_id(1).to(tl.int64)
    item = item_of(x_starts, items, tile, BLOCK, 1)
    x_start, x_stop = tl.load(x_starts + item), tl.load(x_starts + item + 1)
    first = x_start + (tile - item - x_start // BLOCK) * BLOCK
    if first >= x_stop:
        return
    i = first + tl.arange(0, BLOCK)
    x = load_row(x_pointer, tl.minimum(i, x_stop - 1), DIM)
    if POWER == 2 or MOMENTS:
        a = load_row(a_pointer, tl.minimum(i, x_stop - 1), CHANNELS)
    y_start = tl.load(y_starts + item) + split * span
    columns = tl.minimum(tl.load(y_starts + item + 1) - y_start, span).to(tl.int32)

    zero = tl.full([BLOCK], 0, x_pointer.dtype.element_ty)
    scale = tl.full([BLOCK], factor, x_pointer.dtype.element_ty)
    sums, total_sums = repeat(zero, CHANNELS), repeat(zero, CHANNELS)
    moments, total_moments = repeat(zero, DIM), repeat(zero, DIM)
    y_pointer += y_start * DIM
    b_pointer += y_start * CHANNELS
    for start in range(0, columns, _CHUNK):
        for _ in tl.range(start, tl.minimum(start + _CHUNK, columns), loop_unroll_factor=UNROLL):
            difference = minus(x, load_row(y_pointer, 0, DIM))
            b = load_row(b_pointer, 0, CHANNELS)
            y_pointer += DIM  # unlike an index, this unrolls into constant offsets
            b_pointer += CHANNELS
            weight = tl.exp2(dot(difference, difference) * scale)
            if POWER == 2 or MOMENTS:
                inner = dot(a, b)
            if POWER == 2:
                weight *= inner
            if SUMS:
                sums = add_scaled(sums, weight, b)
            if MOMENTS:
                moments = add_scaled(moments, weight * inner, difference)
        total_sums, sums = _carry(total_sums, sums)
        total_moments, moments = _carry(total_moments, moments)
    if SUMS:
        store_row(sums_pointer, split * rows + i, total_sums, i < x_stop)
    if MOMENTS:
        store_row(moments_pointer, split * rows + i, total_moments, i < x_stop)


def constants(problem: Problem) -> dict[str, int]:
    """The kernel's compile-time arguments. More rows share each load of a column, while registers last."""
    x, _, _, b, _, _, _, power, with_sums, with_moments, _ = problem
    dim, channels = x.shape[1], b.shape[1]
    held = dim * (1 + 2 * with_moments) + channels * (2 * with_sums + (power == 2 or with_moments))
    registers = held * x.element_size() // 4
    return {
        "DIM": dim,
        "CHANNELS": channels,
        "POWER": power,
        "SUMS": with_sums,
        "MOMENTS": with_moments,
        "BLOCK": 128 if registers <= 32 else 64 if registers <= 64 else 32,
        "UNROLL": 8 if registers <= 32 else 2,
    }


def reduce(problem: Problem) -> Reduced:
    x, y, a, b, sigma, x_sizes, y_sizes, _, with_sums, with_moments, _ = problem
    if not (x.is_cuda or triton.knobs.runtime.interpret):
        raise RuntimeError("it needs tensors on a CUDA device")
    settings, rows, columns = constants(problem), x.shape[0], max(y_sizes)
    tiles = rows // settings["BLOCK"] + len(x_sizes)
    # The split must not depend on the variant: ⟨μ,μ⟩ and ⟨ν,ν⟩ of equal shapes have to round alike.
    splits = max(1, min(columns // _LEAST_SPAN, _ROWS // max(rows, 1024)))
    shape = (rows,) if splits == 1 else (splits, rows)
    sums = x.new_empty(*shape, b.shape[1]) if with_sums else None
    moments = x.new_empty(*shape, x.shape[1]) if with_moments else None
    with torch.cuda.device_of(x):
        _kernel[tiles, splits](
            x,
            y,
            a,
            b,
            sums,
            moments,
            bounds(x_sizes, x.device),
            bounds(y_sizes, x.device),
            len(x_sizes),
            rows,
            -(-columns // splits),
            -math.log2(math.e) / sigma**2,
            **settings,
            num_warps=1,
        )
    return _joined(sums), _joined(moments)


def _joined(parts: Tensor | None) -> Tensor | None:
    """Adding the spans here, and not by atomics in the kernel, makes results repeat bit for bit."""
    return parts if parts is None or parts.ndim == 2 else parts.sum(0)
