"""A matrix product whose sizes are known when it is compiled, unrolled on SIMD vectors."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir

from .simd import Vectors, intrinsic

_LANES = 24  # of a row at a time: three rows of them fit AVX2's registers


@intrinsic(prefer_literal=True)
def product(_: Any, out: Any, left: Any, right: Any, layout: Any) -> Any:
    """out = left @ right, or out += left @ right, on parts of flat float32 arrays.

    `out` and `right` are (array, start, step between rows), and `left` has a step between columns too.
    `layout` is four constants: the rows, the inner size, the columns, and whether to add.
    """
    rows, inner, columns, adding = (item.literal_value for item in layout)

    def generate(context: Any, emit: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        def address(argument: int, *index: int, column: int = 0) -> ir.Value:
            kinds, value = signature.args[argument], arguments[argument]
            array, start, *steps = (emit.extract_value(value, k) for k in range(len(kinds)))
            for step, k in zip(steps, index, strict=True):
                start = emit.add(start, emit.mul(step, step.type(k)))
            data = context.make_array(kinds[0])(context, emit, array).data
            return emit.gep(data, [emit.add(start, start.type(column))])

        # Loads cannot pass stores, so a tall product goes row by row, and a flat one stores last.
        blocks = [[r] for r in range(rows)] if rows > inner else [list(range(rows))]
        for column in range(0, columns, _LANES):
            vectors = Vectors(emit, np.dtype(np.float32), min(_LANES, columns - column))
            loaded: dict[int, ir.Value] = {}
            for block in blocks:
                totals = {r: vectors.load(address(0, r, column=column), 0) for r in block if adding}
                for t in range(inner):
                    if t not in loaded:
                        loaded[t] = vectors.load(address(2, t, column=column), 0)
                    for r in block:
                        pair = vectors.splat(emit.load(address(1, r, t))), loaded[t]
                        totals[r] = vectors.fma(*pair, totals[r]) if r in totals else emit.fmul(*pair)
                for r, total in totals.items():
                    vectors.store(total, address(0, r, column=column), 0)

    return numba.void(out, left, right, layout), generate
