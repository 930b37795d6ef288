"""The measure μ⊗μ on pairs of atoms, seen through what rigid motions leave alone.

For atoms (x, u) and (y, v) with the chord c = (y − x)/|y − x|, those are |y − x|, u·c, v·c and u·v. Any test
function that is multilinear between the knots of a grid on them is a linear function of one histogram.
"""

import math
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from .batch import Atoms
from .kernels.simd import Vectors, intrinsic
from .kernels.threads import on_threads

DISTANCES, ANGLES, TWISTS = 12, 4, 3  # knots for |y − x|, for each of u·c and v·c, and for u·v
_REACH = 3.5  # radii: longer chords share the last knot
_OFFSET = 0.05  # the knots are even in √(distance + this): close where chords are short


def with_normals(atoms: Atoms, kind: str) -> Atoms:
    """Plane curves with their tangents turned into normals, so that they are measured as surfaces are."""
    if kind != "curve" or atoms.points.shape[2] != 2:
        return atoms
    return atoms._replace(directions=atoms.directions.flip(2) * torch.tensor([1, -1]))


def histograms(anchors: Atoms, partners: Atoms, handed: bool) -> Tensor:
    """For each anchor atom, the partners' weights spread over the knots: B×A×distance×H×u·c×v·c×u·v.

    H is 1, or 2 if `handed`: the weight is then split by a signed volume that only a mirror changes.
    """
    size, count, _ = anchors.points.shape
    out = torch.empty(size, count, DISTANCES, 1 + handed, ANGLES, ANGLES, TWISTS)
    x, u, y, v = [
        torch.nn.functional.pad(part, (0, 3 - part.shape[2])).mT.contiguous().numpy()
        for atoms in (anchors, partners)
        for part in (atoms.points, atoms.directions * (atoms.directions.shape[2] > 1))
    ]
    own, weights = [atoms.weights.contiguous().numpy() for atoms in (anchors, partners)]
    flat, planar = out.view(size * count, -1).numpy(), anchors.points.shape[2] == 2
    step = max(1, 100_000 // partners.points.shape[1])
    starts = iter(range(0, len(flat), step))

    def work() -> None:
        for start in starts:
            _fill(x, u, y, v, own, weights, flat, start, min(start + step, len(flat)), handed, planar)

    on_threads(work, most=len(flat) // step)
    return out


@numba.njit(inline="always")
def _knot(value: Any, knots: int) -> tuple[Any, Any]:
    """The knot below a value in [0, 1], and the share of the next one."""
    place = min(max(value, np.float32(0)), np.float32(0.999999)) * np.float32(knots - 1)
    return np.int32(place), place - np.float32(np.int32(place))


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _fill(
    x: np.ndarray, u: np.ndarray, y: np.ndarray, v: np.ndarray, own: np.ndarray, weights: np.ndarray,
    out: np.ndarray, start: int, stop: int, handed: bool, planar: bool,
) -> None:  # fmt: skip
    one, half, n, sides = np.float32(1), np.float32(0.5), y.shape[2], 1 + handed
    low, span = np.float32(_OFFSET**0.5), np.float32((_REACH + _OFFSET) ** 0.5 - _OFFSET**0.5)
    boxes, shares = np.empty(n, np.int32), np.empty((6, n), np.float32)
    # A pair adds to the 16 corners of one box of the grid. Boxes keep their own corners side by side, where
    # one vector instruction adds them, and are merged once for each anchor.
    corners = np.empty(((DISTANCES - 1) * sides * (ANGLES - 1) ** 2 * (TWISTS - 1), 16), np.float32)
    for row in range(start, stop):
        item, i = divmod(row, x.shape[2])
        out[row] = 0
        if own[item, i] == 0:
            continue
        x0, x1, x2, u0, u1, u2 = (
            x[item, 0, i],
            x[item, 1, i],
            x[item, 2, i],
            u[item, 0, i],
            u[item, 1, i],
            u[item, 2, i],
        )
        y0, y1, y2, v0, v1, v2, mass = (
            y[item, 0],
            y[item, 1],
            y[item, 2],
            v[item, 0],
            v[item, 1],
            v[item, 2],
            weights[item],
        )
        for j in range(n):
            c0, c1, c2 = y0[j] - x0, y1[j] - x1, y2[j] - x2
            square = c0 * c0 + c1 * c1 + c2 * c2
            inverse = one / math.sqrt(square + np.float32(1e-6))
            p, q = (c0 * u0 + c1 * u1 + c2 * u2) * inverse, (c0 * v0[j] + c1 * v1[j] + c2 * v2[j]) * inverse
            twist = u0 * v0[j] + u1 * v1[j] + u2 * v2[j]
            volume = (
                c0 * (u1 * v2[j] - u2 * v1[j])
                + c1 * (u2 * v0[j] - u0 * v2[j])
                + c2 * (u0 * v1[j] - u1 * v0[j])
            )
            hand = (p * (u0 * c1 - u1 * c0) if planar else twist * volume) * inverse
            a, shares[0, j] = _knot(
                (math.sqrt(square * inverse + np.float32(_OFFSET)) - low) / span, DISTANCES
            )
            b, shares[1, j] = _knot(half + half * p, ANGLES)
            c, shares[2, j] = _knot(half + half * q, ANGLES)
            d, shares[3, j] = _knot(half + half * twist, TWISTS)
            shares[4, j] = mass[j] * square * inverse * inverse  # an atom has no chord to itself
            shares[5, j] = half + hand
            boxes[j] = (((a * (ANGLES - 1) + b) * (ANGLES - 1) + c) * (TWISTS - 1) + d) * sides
        corners.fill(0)
        for side in range(sides):
            for j in range(n):
                weight = (
                    shares[4, j] * (shares[5, j] if side else one - shares[5, j]) if handed else shares[4, j]
                )
                _add_corners(
                    corners, boxes[j] + side, weight, shares[0, j], shares[1, j], shares[2, j], shares[3, j]
                )
        box = 0
        for a in range(DISTANCES - 1):
            for b in range(ANGLES - 1):
                for c in range(ANGLES - 1):
                    for d in range(TWISTS - 1):
                        for side in range(sides):
                            first = (((a * sides + side) * ANGLES + b) * ANGLES + c) * TWISTS + d
                            for k in range(16):
                                step = (
                                    ((k >> 3) * sides * ANGLES + (k >> 2 & 1)) * ANGLES + (k >> 1 & 1)
                                ) * TWISTS + (k & 1)
                                out[row, np.uint64(first + step)] += corners[box, k]
                            box += 1


@intrinsic
def _add_corners(_: Any, corners: Any, box: Any, weight: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """corners[box, k] += weight · Π (share if the bit of k is set, else 1 − share), as one vector."""

    def generate(context: Any, emit: Any, signature: Any, arguments: Any) -> None:
        vectors = Vectors(emit, np.dtype(np.float32), 16)
        data = context.make_array(corners)(context, emit, arguments[0]).data
        product = vectors.splat(arguments[2])
        for bit, share in zip((8, 4, 2, 1), arguments[3:], strict=True):
            slopes, bases = (
                vectors.type([float(on if k & bit else off) for k in range(16)])
                for on, off in ((1, -1), (0, 1))
            )
            product = emit.fmul(product, vectors.fma(vectors.splat(share), slopes, bases))
        vectors.store(emit.fadd(vectors.load(data, arguments[1]), product), data, arguments[1])

    return numba.void(corners, numba.int64, *[numba.float32] * 5), generate
