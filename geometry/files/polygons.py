"""Polygons cut into triangles on their own corners, so that no vertex is added or moved."""

import numpy as np

from ..errors import InputError
from .elements import Ragged
from .faults import check_limit

MAX_CONCAVE_CORNERS = 10_000  # Clipping ears takes quadratic time.


def triangulate(points: np.ndarray, polygons: Ragged) -> tuple[np.ndarray, np.ndarray]:
    """Return M×3 triangles that turn as their polygons do, and the polygon of each, in order."""
    sizes = polygons.sizes
    if (sizes == 3).all():
        return polygons.values.reshape(-1, 3), np.arange(len(sizes))
    if (sizes < 3).any():
        raise InputError("truncated or damaged: a face has fewer than 3 corners")
    if not np.isfinite(points).all():
        raise InputError("a point is not finite")
    parents = np.repeat(np.arange(len(sizes)), sizes - 2)
    triangles = np.empty((len(parents), 3), np.int64)
    for size in np.unique(sizes):
        chosen = sizes == size
        corners = polygons.columns(size, chosen)
        local = _cut(points[corners].astype(float))
        triangles[chosen[parents]] = corners[np.arange(len(corners))[:, None, None], local].reshape(-1, 3)
    return triangles, parents


def _cut(corners: np.ndarray) -> np.ndarray:
    """From P×K×3 positions to P×(K−2)×3 corner numbers: a fan where the polygon is convex."""
    count, size, _ = corners.shape
    fan = np.stack([np.zeros(size - 2, int), np.arange(1, size - 1), np.arange(2, size)], 1)
    local = np.tile(fan, (count, 1, 1))
    corners = corners - corners[:, :1]
    following = np.roll(corners, -1, 1)
    normals = np.cross(corners, following).sum(1)  # Newell's, which is right for warped polygons too
    sides = following - corners
    turns = np.einsum("pkd,pd->pk", np.cross(np.roll(sides, 1, 1), sides), normals)
    for p in np.flatnonzero((turns <= 0).any(1) & normals.any(1)):
        axis = np.abs(normals[p]).argmax()
        x, y = corners[p, :, (axis + 1) % 3], corners[p, :, (axis + 2) % 3]
        local[p] = _clip_ears(x + 1j * y * np.sign(normals[p, axis]))
    return local


def _left_of(a: complex, b: complex, z: np.ndarray) -> np.ndarray:
    """Twice the signed area of the triangle a, b, z."""
    return (b - a).real * (z - a).imag - (b - a).imag * (z - a).real


def _clip_ears(z: np.ndarray) -> list[list[int]]:
    """Triangulate an anticlockwise polygon in the complex plane."""
    check_limit(len(z), MAX_CONCAVE_CORNERS, "corners in a face that is not convex")
    ring = list(range(len(z)))
    triangles = []
    at = misses = 0
    while len(ring) > 3:
        at %= len(ring)
        ear = [ring[at - 1], ring[at], ring[(at + 1) % len(ring)]]
        # A polygon that crosses itself may run out of ears. Any cut still keeps its signed area and its rim.
        if misses >= len(ring) or _is_ear(z, *z[ear]):
            triangles.append(ear)
            del ring[at]
            misses = misses if misses > len(ring) else 0
        else:
            misses += 1
        at += 1
    return [*triangles, ring]


def _is_ear(z: np.ndarray, a: complex, b: complex, c: complex) -> bool:
    if _left_of(a, b, np.asarray(c)) <= 0:
        return False
    inside = (_left_of(a, b, z) >= 0) & (_left_of(b, c, z) >= 0) & (_left_of(c, a, z) >= 0)
    return not (inside & (z != a) & (z != b) & (z != c)).any()
