"""Dynamic programming over warps, with another rotation and starting point in each SIMD lane.

Node (i, j) pairs vertex i of one polygon with vertex j of the other, and holds the best inner product so far.
numba renews its cache by file, so after an edit here or in `_warps`, delete that of `_search`.
"""

from functools import reduce
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from ...kernels.simd import Vectors, intrinsic

LANES = 8
# The edges that a move takes of each polygon. One with a 0 lets a curve wait, and gains nothing.
MOVES = ((1, 1), (1, 2), (2, 1), (1, 3), (3, 1), (2, 3), (3, 2), (1, 0), (0, 1))
_REACH, _RING = 3, 4  # the longest move, and the rows kept for it
_UNREACHED = -1e9
_STEPS = np.array(MOVES)

compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "nsz", "arcp"})


def _gain(vectors: Vectors, products: list[list[ir.Value]], down: int, across: int) -> ir.Value:
    """Of a move, from the positive parts of the edges' products, counted back from its end."""
    if down == across == 1:
        return products[0][0]
    cells = [(i, j) for i in range(down) for j in range(across)]
    if min(down, across) == 1:  # by Cauchy and Schwarz, the best that sharing out the single edge can give
        row = [products[i][j] for i, j in cells]
        name = f"llvm.sqrt.v{vectors.lanes}f32"
        kind = ir.FunctionType(vectors.type, [vectors.type])
        root = cgutils.get_or_insert_function(vectors.emit.module, kind, name)
        return vectors.emit.call(root, [vectors.dot(row, row)])
    times = {(i, j): min((i + 1) * across, (j + 1) * down) - max(i * across, j * down) for i, j in cells}
    met = [cell for cell in cells if times[cell] > 0]
    shares = [vectors.constant(times[cell] / (down * across) ** 0.5) for cell in met]
    return vectors.dot(shares, [products[i][j] for i, j in met])


@intrinsic
def _advance(_: Any, u: Any, v: Any, work: Any, choices: Any, row: Any, spans: Any, axes: Any) -> Any:
    """Fill one row. `spans` are the first and end columns of its products, and then of its nodes."""

    def generate(context: Any, emit: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        vectors, number = Vectors(emit, np.dtype("f4"), LANES), cgutils.intp_t
        dim, i = len(axes), arguments[4]
        u_, v_, work_, choices_ = (
            context.make_array(signature.args[k])(context, emit, arguments[k]) for k in range(4)
        )
        limits, width = cgutils.unpack_tuple(emit, arguments[5]), emit.extract_value(work_.shape, 1)

        def at(row: ir.Value, width: ir.Value, column: ir.Value) -> ir.Value:
            return emit.add(emit.mul(row, width), column)

        def ring(which: int, back: int, j: ir.Value, left: int = 0) -> ir.Value:
            slot = emit.add(emit.and_(emit.sub(i, number(back)), number(_RING - 1)), number(which * _RING))
            return at(slot, width, emit.add(j, number(_REACH - left)))

        def edge(array: Any, k: ir.Value) -> list[ir.Value]:
            return [vectors.load(array.data, at(k, number(dim), number(axis))) for axis in range(dim)]

        own, zero = edge(u_, i), vectors.constant(0)
        with cgutils.for_range_slice(emit, limits[0], limits[1], number(1)) as (j, _):
            product = vectors.dot(own, edge(v_, j))
            positive = emit.select(emit.fcmp_ordered(">", product, zero), product, zero)
            vectors.store(positive, work_.data, ring(1, 0, j))
        last = cgutils.alloca_once_value(emit, vectors.constant(_UNREACHED))
        with cgutils.for_range_slice(emit, limits[2], limits[3], number(1)) as (j, _):
            back = range(_REACH)
            products = [[vectors.load(work_.data, ring(1, a, j, b)) for b in back] for a in back]

            def offer(k: int) -> tuple[ir.Value, ir.Value]:
                down, across = MOVES[k]
                score = vectors.load(work_.data, ring(0, down, j, across)) if down else emit.load(last)
                if down and across:
                    score = emit.fadd(score, _gain(vectors, products, down, across))
                return score, vectors.constant(k)

            def better(old: tuple, new: tuple) -> tuple:
                wins = emit.fcmp_ordered(">", new[0], old[0])
                return tuple(emit.select(wins, a, b) for a, b in zip(new, old, strict=True))

            score, choice = reduce(better, map(offer, range(len(MOVES))))
            emit.store(score, last)
            vectors.store(score, work_.data, ring(0, 0, j))
            vectors.store(choice, choices_.data, emit.sub(j, limits[2]))

    return numba.void(u, v, work, choices, row, spans, axes), generate


@compiled
def best_paths(
    u: np.ndarray, v: np.ndarray, low: np.ndarray, high: np.ndarray, paths: np.ndarray, axes: tuple
) -> np.ndarray:
    """Write each lane's best path from (0, 0) to (n, n) into `paths`, and return the inner products.

    Args:
        u, v: (n + 1)×D×`LANES` in float32. Row k is the edge that ends at vertex k.
        low, high: The first and last column of each row. Neither falls.
        paths: `LANES`×(n + 1), for the column at which a path meets each row.
        axes: Any D numbers, so that D is known at compile time.
    """
    n = len(u) - 1
    work = np.zeros((2 * _RING, n + 1 + _REACH, LANES), np.float32)  # rows of scores, then of products
    work[:_RING] = _UNREACHED
    work[0, _REACH : _REACH + high[0] + 1] = 0
    firsts = np.zeros(n + 2, np.int64)
    for i in range(n + 1):
        firsts[i + 1] = firsts[i] + high[i] - low[i] + 1
    choices = np.empty((firsts[-1], LANES), np.float32)
    for i in range(1, n + 1):
        # To the right the ring has never been written. To the left it holds an older row.
        for j in range(low[i], low[i] + _REACH):
            for lane in range(LANES):
                work[i % _RING, j, lane] = _UNREACHED
        spans = (max(low[i] - _REACH, 0), high[min(i + _REACH - 1, n)] + 1, low[i], high[i] + 1)
        _advance(u, v, work, choices[firsts[i] :], i, spans, axes)
    for lane in range(LANES):
        i = j = n
        while i > 0:
            move = int(choices[firsts[i] + j - low[i], lane])
            down, across = _STEPS[move, 0], _STEPS[move, 1]
            for k in range(down):
                paths[lane, i - k] = j - k * across / down
            i, j = i - down, j - across
        paths[lane, 0], paths[lane, n] = 0, n
    return work[n % _RING, n + _REACH].astype(np.float64)
