"""The measure μ⊗μ on pairs of atoms, seen through what rigid motions leave alone.

For atoms (x, u) and (y, v) with the chord c = (y − x)/|y − x|, those are |y − x|, u·c, v·c and u·v. Any test
function that is multilinear between the knots of a grid on them is a linear function of one histogram.
"""

import math
from functools import cache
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
            _fill(x, u, y, v, own, weights, _corners(handed), flat, start, start + step, handed, planar)

    on_threads(work, most=len(flat) // step)
    return out


@cache
def _corners(handed: bool) -> np.ndarray:
    """For each box of the grid, the places of its 16 corners in a flat histogram."""
    places = np.arange(DISTANCES * (1 + handed) * ANGLES**2 * TWISTS, dtype=np.uint64)
    places = np.moveaxis(places.reshape(DISTANCES, -1, ANGLES, ANGLES, TWISTS), 1, -1)
    return np.lib.stride_tricks.sliding_window_view(places, (2, 2, 2, 2), (0, 1, 2, 3)).reshape(-1, 16)


@numba.njit(inline="always")
def _knot(value: Any, knots: int) -> tuple[Any, Any]:
    """The knot below a value in [0, 1], and the share of the next one."""
    place = min(max(value, np.float32(0)), np.float32(0.999999)) * np.float32(knots - 1)
    return np.int32(place), place - np.float32(np.int32(place))


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _fill(
    x: np.ndarray, u: np.ndarray, y: np.ndarray, v: np.ndarray, own: np.ndarray, weights: np.ndarray,
    places: np.ndarray, out: np.ndarray, start: int, stop: int, handed: bool, planar: bool,
) -> None:  # fmt: skip
    one, half, n, sides = np.float32(1), np.float32(0.5), y.shape[2], 1 + handed
    offset, low = np.float32(_OFFSET), np.float32(_OFFSET**0.5)
    span = np.float32((_REACH + _OFFSET) ** 0.5 - _OFFSET**0.5)
    boxes, shares, sided = np.empty(n, np.int32), np.empty((4, n), np.float32), np.empty((2, n), np.float32)
    # A pair adds to the 16 corners of one box of the grid. Boxes keep their own corners side by side, where
    # one vector instruction adds them, and are merged once for each anchor.
    corners = np.empty(places.shape, np.float32)
    for row in range(start, min(stop, len(out))):
        item, i = divmod(row, x.shape[2])
        out[row] = 0
        if own[item, i] == 0:
            continue
        x0, x1, x2 = x[item, 0, i], x[item, 1, i], x[item, 2, i]
        u0, u1, u2 = u[item, 0, i], u[item, 1, i], u[item, 2, i]
        ys, vs, masses = y[item], v[item], weights[item]
        for j in range(n):
            c0, c1, c2, v0, v1, v2 = ys[0, j] - x0, ys[1, j] - x1, ys[2, j] - x2, vs[0, j], vs[1, j], vs[2, j]
            square = c0 * c0 + c1 * c1 + c2 * c2
            inverse = one / math.sqrt(square + np.float32(1e-6))
            p, q = (c0 * u0 + c1 * u1 + c2 * u2) * inverse, (c0 * v0 + c1 * v1 + c2 * v2) * inverse
            twist = u0 * v0 + u1 * v1 + u2 * v2
            volume = c0 * (u1 * v2 - u2 * v1) + c1 * (u2 * v0 - u0 * v2) + c2 * (u0 * v1 - u1 * v0)
            hand = (p * (u0 * c1 - u1 * c0) if planar else twist * volume) * inverse
            a, shares[0, j] = _knot((math.sqrt(square * inverse + offset) - low) / span, DISTANCES)
            b, shares[1, j] = _knot(half + half * p, ANGLES)
            c, shares[2, j] = _knot(half + half * q, ANGLES)
            d, shares[3, j] = _knot(half + half * twist, TWISTS)
            boxes[j] = (((a * (ANGLES - 1) + b) * (ANGLES - 1) + c) * (TWISTS - 1) + d) * sides
            mass = masses[j] * square * inverse * inverse  # an atom has no chord to itself
            sided[0, j], sided[1, j] = mass * (half - hand if handed else one), mass * (half + hand)
        corners.fill(0)
        for side in range(sides):
            for j in range(n):
                box, weight = boxes[j] + side, sided[side, j]
                _add_corners(corners, box, weight, shares[0, j], shares[1, j], shares[2, j], shares[3, j])
        for box in range(len(places)):
            for k in range(16):
                out[row, places[box, k]] += corners[box, k]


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
