"""LLVM's portable vectors, for numba intrinsics.

numba renews its cache only when a compiled function's own file changes, so after an edit here, touch the
files that import this one.
"""

from typing import Any

import numba.extending
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from .. import compiled  # noqa: F401 (for its notice)

# An intrinsic is called without its first argument, which numba's type stubs do not know.
intrinsic: Any = numba.extending.intrinsic


class Vectors:
    """Arithmetic on `lanes` numbers at once, emitted as LLVM instructions."""

    def __init__(self, emit: ir.IRBuilder, dtype: np.dtype, lanes: int) -> None:
        self.emit, self.dtype, self.lanes = emit, dtype, lanes
        self.type = ir.VectorType(ir.FloatType() if dtype == np.float32 else ir.DoubleType(), lanes)

    def constant(self, value: float) -> ir.Value:
        return self.type([float(value)] * self.lanes)

    def splat(self, scalar: ir.Value) -> ir.Value:
        first = self.emit.insert_element(self.type(None), scalar, cgutils.int32_t(0))
        return self.emit.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, self.lanes)(None))

    def _at(self, pointer: ir.Value, index: ir.Value | int) -> ir.Value:
        vectors = self.emit.bitcast(pointer, self.type.as_pointer())
        offset = cgutils.intp_t(index) if isinstance(index, int) else index
        return self.emit.gep(vectors, [offset], source_etype=self.type)

    def load(self, pointer: ir.Value, index: ir.Value | int) -> ir.Value:
        return self.emit.load(self._at(pointer, index), align=1, typ=self.type)

    def store(self, value: ir.Value, pointer: ir.Value, index: ir.Value | int) -> None:
        self.emit.store(value, self.emit.bitcast(self._at(pointer, index), self.type.as_pointer()), align=1)

    def fma(self, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
        return self.emit.fadd(self.emit.fmul(a, b, flags=["contract"]), c, flags=["contract"])

    def dot(self, a: list[ir.Value], b: list[ir.Value]) -> ir.Value:
        total = self.emit.fmul(a[0], b[0])
        for left, right in zip(a[1:], b[1:], strict=True):
            total = self.fma(left, right, total)
        return total
