"""Geodesics from a velocity, and parallel transport along them: ẇ = −Γ(ẋ, w), which for w = ẋ is ẍ."""

from itertools import count

import numpy as np

from ...errors import InputError
from ...progress import with_progress
from .operator import Metric

_TOLERANCE = 1e-4  # of a step, as a share of the largest entry of each vector
_MOST_STEPS = 100


def christoffel(metric: Metric, x: np.ndarray, v: np.ndarray, w: np.ndarray) -> np.ndarray:
    """Γ(v, w) = ½ G⁻¹ (dG[v]w + dG[w]v − ∇ₓ vᵀGw), for a stack of w of about the size of v."""
    start, end = metric.mesh.edges[0].T
    side = np.sqrt(np.square(x[end] - x[start]).mean())

    def rate(along: np.ndarray, of: np.ndarray) -> np.ndarray:  # dG[along]·of, by central differences
        step = 1e-5 * side / max(np.abs(along[end] - along[start]).max(), 1e-4 * np.abs(along).max(), 1e-100)
        ahead, behind = metric.squared_norms(
            np.stack([x + step * along, x - step * along]), np.stack([of, of])
        )[2]
        return (ahead - behind) / (4 * step)

    def force(u: np.ndarray) -> np.ndarray:
        plus, minus = metric.squared_norms(np.stack([x, x]), np.stack([v + u, v - u]))[1]
        return rate(v, u) + rate(u, v) - (plus - minus) / 4

    return metric.inverse(x)(np.stack([force(u) for u in w]) / 2)


def shoot(metric: Metric, x: np.ndarray, v: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The displacement of x along the geodesic with velocity v, and the stack w carried to its end."""
    from scipy.integrate import RK45

    if not (size := np.abs(v).max()):
        return v, w
    sizes = np.abs(w).max((1, 2), keepdims=True) + 1e-300

    def slopes(_: float, state: np.ndarray) -> np.ndarray:
        stack = state.reshape(-1, *x.shape)
        turns = christoffel(metric, x + size * stack[0], stack[1], stack[1:])
        return np.concatenate([stack[1:2], -size * turns]).ravel()

    start = np.concatenate([[0 * v, v / size], w / sizes])
    solver = RK45(slopes, 0, start.ravel(), 1, first_step=1, rtol=_TOLERANCE, atol=_TOLERANCE)
    for _ in with_progress(count(), "Shooting"):
        solver.step()
        if solver.status == "finished":
            end = solver.y.reshape(start.shape)
            return size * end[0], sizes * end[2:]
        if solver.status == "failed" or solver.nfev > 6 * _MOST_STEPS:
            break
    raise InputError(f"the geodesic ends at t = {solver.t:.2f}, where cells collapse: the vector is too long")
