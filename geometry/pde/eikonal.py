"""Arrival times of a front whose speed depends on its direction."""

import heapq
import math

import numpy as np
import torch
from numba import njit
from numpy.typing import ArrayLike
from torch import Tensor

from ..compiled import compiled
from ..errors import InputError
from ..progress import working
from ..shape import Shape, as_float
from ..simplices import arrays
from .fem import on_points


@working("Solving")
def solve_eikonal(
    domain: Shape, starts: Tensor | ArrayLike, tensors: Tensor | ArrayLike | None = None
) -> Tensor:
    """∇tᵀ C ∇t = 1 on triangles or tetrahedra, to first order. Points that no front reaches stay infinite.

    Args:
        domain: A domain or a surface.
        starts: For each point, the time at which a front sets out from it, or infinity.
        tensors: C, as D×D or M×D×D. Its eigenvalues are the squared speeds. By default the speed is 1.
    """
    if domain.kind not in ("domain", "surface"):
        raise InputError(f"a solver needs triangles or tetrahedra, not {domain}")
    (points, cells), times = arrays(domain), on_points(domain, starts)
    if np.isnan(times).any() or not np.isfinite(times).any():
        raise InputError("the starting times must be numbers or infinity, and one at least must be finite")
    tensors = torch.eye(domain.dim) if tensors is None else as_float(tensors)
    metrics = np.linalg.inv(tensors.double().numpy(force=True))
    corners = points[cells] - points[cells[:, :1]]
    grams = corners @ metrics @ corners.transpose(0, 2, 1)
    order = cells.ravel().argsort(kind="stable")
    firsts = np.searchsorted(cells.ravel()[order], np.arange(len(points) + 1))
    _march(times, cells, grams, order, firsts)
    return torch.from_numpy(times).to(domain.points)


@compiled
def _march(
    times: np.ndarray, cells: np.ndarray, grams: np.ndarray, order: np.ndarray, firsts: np.ndarray
) -> None:
    """Dijkstra's order, but a point may be lowered again, as anisotropy and obtuse cells require."""
    width = cells.shape[1]
    heap = [(times[point], point) for point in range(len(times)) if times[point] < math.inf]
    heapq.heapify(heap)
    reached = np.full(len(times), math.inf)
    while heap:
        time, point = heapq.heappop(heap)
        if time > times[point]:
            continue
        reached[point] = time
        for slot in order[firsts[point] : firsts[point + 1]]:
            cell, a = cells[slot // width], slot % width
            for x in range(width):
                if x != a:
                    arrival = _arrival(grams[slot // width], reached, cell, x, a)
                    if arrival < times[cell[x]] - 1e-9 * (arrival - time):
                        times[cell[x]] = arrival
                        heapq.heappush(heap, (arrival, cell[x]))


@njit(inline="always")
def _dot(gram: np.ndarray, x: int, a: int, b: int) -> float:
    """The metric's product of the edges from corner x to corners a and b."""
    return gram[a, b] - gram[a, x] - gram[x, b] + gram[x, x]


@njit(inline="always")
def _arrival(gram: np.ndarray, times: np.ndarray, cell: np.ndarray, x: int, a: int) -> float:
    """The earliest time at corner x, from corner a or from a side or a face that holds a."""
    aa, start = _dot(gram, x, a, a), times[cell[a]]
    best = math.sqrt(aa)
    for b in range(len(cell)):
        tb = times[cell[b]] - start
        if b in (x, a) or tb == math.inf:
            continue
        ab, bb = _dot(gram, x, a, b), _dot(gram, x, b, b)
        best = min(best, _through(aa, ab, 0.0, bb, 0.0, 1.0, tb, 0.0, 0.0))
        for c in range(b + 1, len(cell)):
            tc = times[cell[c]] - start
            if c not in (x, a) and tc < math.inf:
                ac, bc, cc = _dot(gram, x, a, c), _dot(gram, x, b, c), _dot(gram, x, c, c)
                best = min(best, _through(aa, ab, ac, bb, bc, cc, tb, tc, 1.0))
    return start + best


@njit(inline="always")
def _through(
    aa: float, ab: float, ac: float, bb: float, bc: float, cc: float, tb: float, tc: float, face: float
) -> float:
    """The T with (T − t)ᵀ G⁻¹ (T − t) = 1 for t = (0, tb, tc), if its ray passes between the corners.

    G is the Gram matrix of the edges. With `face` 0, the third corner takes no part.
    """
    qaa, qab, qac = bb * cc - bc * bc, ac * bc - ab * cc, ab * bc - ac * bb
    qbb, qbc, qcc = aa * cc - ac * ac, ab * ac - aa * bc, face * (aa * bb - ab * ab)
    sa, sb, sc = qaa + qab + qac, qab + qbb + qbc, qac + qbc + qcc
    ra, rb, rc = qab * tb + qac * tc, qbb * tb + qbc * tc, qbc * tb + qcc * tc
    s, r = sa + sb + sc, ra + rb + rc
    square = r * r - s * (rb * tb + rc * tc - (aa * qaa + ab * qab + ac * qac))
    if square < 0 or s <= 0:
        return math.inf
    time = (r + math.sqrt(square)) / s
    return time if min(time * sa - ra, time * sb - rb, time * sc - rc) >= 0 else math.inf
