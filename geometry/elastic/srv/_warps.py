"""The exact inner product of two polygons under a warp, and the steps that raise it.

An edge Δ stands as Δ/√|Δ|. Edge i of the first polygon meets the second from `warp[i]` to `warp[i + 1]`,
counted in edges, and is shared out over that stretch in the best way. That gives √∫ (uᵢ·v)₊².
"""

import math

import numpy as np

from ._lattice import compiled

_OVERSHOOT = 1.8  # of the over-relaxation


@compiled
def edges_at(points: np.ndarray, count: int) -> np.ndarray:
    """The square-root velocity, of norm 1, of `count` chords that each span as many of the points."""
    n, dim = len(points) - 1, points.shape[1]
    out, before, total = np.empty((count, dim)), points[0].copy(), 0.0
    for i in range(count):
        place = (i + 1) * n / count
        k, square = min(int(place), n - 1), 0.0
        for d in range(dim):
            after = points[k, d] + (place - k) * (points[k + 1, d] - points[k, d])
            out[i, d], before[d] = after - before[d], after
            square += out[i, d] ** 2
        total += math.sqrt(square)
        for d in range(dim):
            out[i, d] *= square**-0.25 if square else 0.0
    return out / math.sqrt(total or 1.0)


@compiled
def turn(u: np.ndarray, rotation: np.ndarray, out: np.ndarray, axes: tuple) -> None:
    """Turn u back, which does as much for the products as `v @ rotation`."""
    for i in range(len(u)):
        for p in range(len(axes)):
            total = 0.0
            for q in range(len(axes)):
                total += rotation[p, q] * u[i, q]
            out[i, p] = total


@compiled
def _product(u: np.ndarray, i: int, v: np.ndarray, j: int, axes: tuple) -> float:
    total = 0.0
    for d in range(len(axes)):
        total += u[i, d] * v[j, d]
    return max(total, 0.0)


@compiled
def pull(u: np.ndarray, v: np.ndarray, warp: np.ndarray, out: np.ndarray, axes: tuple) -> float:
    """Project the warped v on the edges of u. Returns the inner product, which the projection keeps."""
    total = 0.0
    for i in range(len(u)):
        begin, end, square = warp[i], warp[i + 1], 0.0
        for d in range(len(axes)):
            out[i, d] = 0
        for j in range(int(begin), math.ceil(end)):
            product = _product(u, i, v, j, axes)
            share = product * (min(end, j + 1) - max(begin, j))
            square += share * product
            for d in range(len(axes)):
                out[i, d] += share * v[j, d]
        root = math.sqrt(square)
        total += root
        for d in range(len(axes)):
            out[i, d] /= root or 1.0
    return total


@compiled
def _split(left: float, right: float, a: float, b: float, step: float) -> float:
    return math.sqrt(left + a * step) + math.sqrt(max(right - b * step, 0.0))


@compiled
def relax(u: np.ndarray, v: np.ndarray, warp: np.ndarray, closed: bool, axes: tuple) -> None:
    """Move each break of the warp to its best place between its neighbours, off the lattice."""
    n = len(u)
    for parity in range(2):  # so that the processor can overlap one break with the next
        for i in range(1 + parity, n + closed, 2):
            row, old = (i if i < n else 0), warp[i]
            begin, end = warp[i - 1], warp[i + 1] if i < n else warp[1] + n
            left, right, best = 0.0, 0.0, -1.0
            for j in range(int(begin), math.ceil(end)):
                right += _product(u, row, v, j, axes) ** 2 * (min(end, j + 1) - max(begin, j))
            for j in range(int(begin), math.ceil(end)):
                first, width = max(begin, j), min(end, j + 1) - max(begin, j)
                a, b = _product(u, i - 1, v, j, axes) ** 2, _product(u, row, v, j, axes) ** 2
                step = (a * a * right - b * b * left) / (a * b * (a + b) + 1e-300) if b else width
                step, was = min(max(step, 0.0), width), old - first
                value = _split(left, right, a, b, step)
                if value > best:
                    best, beyond = value, was + _OVERSHOOT * (step - was)
                    inside = 0 <= was <= width and 0 < beyond < width
                    if inside and _split(left, right, a, b, beyond) > _split(left, right, a, b, was):
                        step = beyond
                    warp[i] = min(first + step, end)
                left, right = left + a * width, right - b * width
            if i == n:
                warp[0] = warp[n] - n


@compiled
def _spin(matrix: np.ndarray, p: int, q: int, cos: float, sin: float) -> None:
    for k in range(matrix.shape[1]):
        a, b = matrix[p, k], matrix[q, k]
        matrix[p, k], matrix[q, k] = cos * a + sin * b, cos * b - sin * a


@compiled
def procrustes(u: np.ndarray, v: np.ndarray, rotation: np.ndarray, axes: tuple) -> float:
    """Write the rotation that maximises Σ u·(v @ rotation), and return that sum.

    Two-sided Jacobi sweeps never reflect, are sure at any rank, and cost far less than a call of LAPACK.
    """
    dim = len(axes)
    if dim == 2:
        cos = sin = 0.0
        for i in range(len(u)):
            cos += v[i, 0] * u[i, 0] + v[i, 1] * u[i, 1]
            sin += v[i, 0] * u[i, 1] - v[i, 1] * u[i, 0]
        norm = math.sqrt(cos * cos + sin * sin)
        if norm:
            rotation[0, 0] = rotation[1, 1] = cos / norm
            rotation[0, 1], rotation[1, 0] = sin / norm, -sin / norm
        return norm
    m, left, right = np.zeros((dim, dim)), np.eye(dim), np.eye(dim)
    for i in range(len(u)):
        for p in range(dim):
            for q in range(dim):
                m[p, q] += v[i, p] * u[i, q]
    for _ in range(30):
        done = True
        for p in range(dim):
            for q in range(p):
                cos, sin = m[p, p] + m[q, q], m[q, p] - m[p, q]
                if cos >= 0 and abs(m[p, q]) + abs(m[q, p]) < 1e-12:
                    continue
                done = False
                norm = math.sqrt(cos * cos + sin * sin)
                if norm:  # makes the block symmetric, of positive trace
                    _spin(m, p, q, cos / norm, sin / norm)
                    _spin(left, p, q, cos / norm, sin / norm)
                gap, off = m[p, p] - m[q, q], 2 * m[p, q]
                tan = off / (gap + math.copysign(math.sqrt(gap * gap + off * off) + 1e-300, gap))
                cos = 1 / math.sqrt(1 + tan * tan)
                _spin(m.T, p, q, cos, cos * tan)
                for matrix in (m, left, right):
                    _spin(matrix, p, q, cos, cos * tan)
        if done:
            break
    turn(left.T, right.T, rotation, axes)
    return np.trace(m)
