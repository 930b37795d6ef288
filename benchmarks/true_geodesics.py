"""Surfaces given by an equation, and their true distances, by shooting geodesics. It uses no point cloud."""

from itertools import product

import numba
import numpy as np
from scipy.spatial import KDTree

AXES = np.array([1.0, 0.7, 0.5])
KINDS = {"ellipsoid": 0, "warped": 1, "torus": 2}
_LONGEST = {"ellipsoid": 2.7, "warped": 3.4, "torus": 8.0}  # more than any shortest geodesic


def ellipsoid(count, seed=0):
    """At random, and three times as dense at one end of the sphere that is stretched to it."""
    from clouds import sphere

    return sphere(count, seed) * AXES


def warped(count, seed=0):
    """An ellipsoid that is bent and twisted, so that it has no symmetry."""
    x, y, z = ellipsoid(count, seed).T
    y = y * (1 + 0.25 * x) + 0.25 * x * x
    return np.stack([x, y, z * (1 + 0.3 * y) + 0.3 * x * y + 0.15 * x * x], 1)


@numba.njit(cache=True)
def _level(kind, x, y, z):
    if kind == 2:
        return (np.sqrt(x * x + y * y) - 2) ** 2 + z * z - 1
    if kind == 1:
        y, z = (y - 0.25 * x * x) / (1 + 0.25 * x), (z - 0.3 * x * y - 0.15 * x * x) / (1 + 0.3 * y)
    return (x / AXES[0]) ** 2 + (y / AXES[1]) ** 2 + (z / AXES[2]) ** 2 - 1


@numba.njit(cache=True)
def _gradient(kind, x, y, z, h=1e-4):
    return (
        (_level(kind, x + h, y, z) - _level(kind, x - h, y, z)) / (2 * h),
        (_level(kind, x, y + h, z) - _level(kind, x, y - h, z)) / (2 * h),
        (_level(kind, x, y, z + h) - _level(kind, x, y, z - h)) / (2 * h),
    )


@numba.njit(cache=True)
def _shoot(kind, start, velocities, steps, trail):
    """Classical Runge–Kutta on x″ = −(vᵀ∇²F v / |∇F|²) ∇F, to time 1: rays × (all steps or the last) × 6."""
    out, rates, h = np.empty((len(velocities), steps if trail else 1, 6)), np.zeros((5, 6)), 1e-4
    state, stage = np.empty(6), np.empty(6)
    for ray in range(len(velocities)):
        for i in range(3):
            state[i], state[3 + i] = start[i], velocities[ray, i]
        for step in range(steps):
            for k, part in enumerate((0.0, 0.5, 0.5, 1.0)):
                for i in range(6):
                    stage[i] = state[i] + (part / steps * rates[k, i] if k else 0.0)
                x, y, z, u, v, w = stage
                a, b, c = _gradient(kind, x, y, z)
                second = _level(kind, x + h * u, y + h * v, z + h * w) - 2 * _level(kind, x, y, z)
                second += _level(kind, x - h * u, y - h * v, z - h * w)
                pull = -second / h**2 / (a * a + b * b + c * c)
                for i, rate in enumerate((u, v, w, pull * a, pull * b, pull * c)):
                    rates[k + 1, i] = rate
            for i in range(6):
                state[i] += (rates[1, i] + 2 * rates[2, i] + 2 * rates[3, i] + rates[4, i]) / (6 * steps)
                out[ray, step if trail else 0, i] = state[i]
    return out


def true_distances(name, source, targets, sectors=40, rays=1200, steps=80):
    """A fan of geodesics covers the surface. Each part of it that passes near a target is aimed at it by
    Newton's method, and the shortest that hits counts. NaN if none does."""
    kind, longest = KINDS[name], _LONGEST[name]
    frame = np.linalg.svd(np.array([_gradient(kind, *source)]))[2][1:]

    def aim(angle, length):
        return np.stack([length * np.cos(angle), length * np.sin(angle)], 1) @ frame

    angles = np.linspace(0, 2 * np.pi, rays)
    for _ in range(3):  # more rays where they spread
        ends = _shoot(kind, source, aim(angles, longest), steps, False)[:, 0, :3]
        spread = np.append(0, np.linalg.norm(np.diff(ends, axis=0), axis=1).cumsum())
        angles = np.interp(np.linspace(0, 2, rays), spread / spread[-1] + angles / (2 * np.pi), angles)
    fan = _shoot(kind, source, aim(angles, longest), steps, True)[..., :3]
    times, tries = np.arange(1, steps + 1) * longest / steps, []
    for sector, band in product(np.split(np.arange(rays), sectors), np.split(np.arange(steps), 4)):
        tree = KDTree(fan[sector][:, band].reshape(-1, 3))
        gaps, nearest = tree.query(targets, distance_upper_bound=longest / 40)
        hit = np.flatnonzero(np.isfinite(gaps))
        ray, step = np.divmod(nearest[hit], len(band))
        tries.append((hit, angles[sector[ray]], times[band[step]]))
    rows, angle, length = map(np.concatenate, zip(*tries, strict=True))
    best = np.where(np.linalg.norm(targets - source, axis=1) == 0, 0, np.nan)
    for _ in range(10):
        end, other = (_shoot(kind, source, aim(angle + e, length), steps, False)[:, 0] for e in (0, 1e-5))
        miss, across = targets[rows] - end[:, :3], (other - end)[:, :3] / 1e-5
        length = length + (miss * end[:, 3:]).sum(1) / length
        angle = angle + ((miss * across).sum(1) / ((across**2).sum(1) + 1e-300)).clip(-0.2, 0.2)
        done = np.linalg.norm(miss, axis=1) < 3e-5 * longest
        np.fmin.at(best, rows[done], abs(length[done]))
        going = ~done & ~(length > best[rows] + longest / 50)
        rows, angle, length = rows[going], angle[going], length[going]
    return best
