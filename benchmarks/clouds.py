"""Randomly and unevenly sampled manifolds whose spectra or geodesics are known."""

import numpy as np
from scipy.linalg import eigh


def angles(count, dimension, seed=0, uneven=0.3):
    """Along each axis the density varies by a factor of (1 + uneven) / (1 − uneven)."""
    even = np.random.default_rng(seed).uniform(0, 2 * np.pi, (count, dimension))
    return even + uneven * np.sin(even + 1)


def sphere(count, seed=0, dimension=2, uneven=0.5):
    """The unit sphere, (1 + uneven) / (1 − uneven) times as dense at one pole as at the other."""
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(4 * count + 50, dimension + 1))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points[2 * rng.random(len(points)) < 1 + uneven * points[:, 0]][:count]


def globe(lines, count):
    """The unit sphere on a latitude–longitude grid."""
    down, turn = np.meshgrid((np.arange(lines) + 0.5) * np.pi / lines, np.arange(count) * 2 * np.pi / count)
    return np.stack([np.sin(down) * np.cos(turn), np.sin(down) * np.sin(turn), np.cos(down)], -1).reshape(
        -1, 3
    )


def scanned_square(lines, count):
    """The square of side π, in lines along x."""
    return np.stack(np.meshgrid(*(np.linspace(0, np.pi, n) for n in (count, lines)), [0]), -1).reshape(-1, 3)


def torus_at(theta, phi, radius=2.0, harmonics=1):
    """θ goes round the tube, of radius 1. There are 2·harmonics + 1 coordinates."""
    k = np.arange(1, harmonics + 1)
    ring = (radius + np.cos(theta))[:, None] / k
    height = np.sqrt((1.0 / k**2).sum()) * np.sin(theta)
    return np.column_stack([ring * np.cos(k * phi[:, None]), ring * np.sin(k * phi[:, None]), height])


def torus(count, seed=0, radius=2.0, harmonics=1):
    """Its density varies about sixfold. Ten harmonics put it in R²¹."""
    return torus_at(*angles(count, 2, seed).T, radius, harmonics)


def torus_spectrum(count, radius=2.0, harmonics=1):
    """From the separated problem in θ, by a Fourier–Galerkin method that is exact to rounding."""
    theta, k = np.arange(512)[:, None] * 2 * np.pi / 512, np.arange(1, 41)
    basis = np.hstack([np.ones_like(theta), np.cos(k * theta), np.sin(k * theta)])
    slope = np.hstack([np.zeros_like(theta), -k * np.sin(k * theta), k * np.cos(k * theta)])
    ring, tube = radius + np.cos(theta), (1.0 / np.arange(1, harmonics + 1) ** 2).sum()
    values = []
    for m in range(count):
        stiffness = slope.T @ (ring * slope) / tube + m**2 / harmonics * basis.T @ (basis / ring)
        values += [eigh(stiffness, basis.T @ (ring * basis), eigvals_only=True)] * (2 if m else 1)
    return np.sort(np.concatenate(values))[:count]


def flat_torus(count, seed=0, dimension=4):
    """In R^(4·dimension), with the metric of the angles: its eigenvalues are sums of squares."""
    t = angles(count, dimension, seed, uneven=0.1)
    return np.hstack([np.cos(t), np.sin(t), np.cos(2 * t), np.sin(2 * t)]) / np.sqrt(5)


def swiss_roll(count, seed=0, gap=2 * np.pi, width=20.0):
    """The points, and their coordinates when it is unrolled. Its sheets are `gap` apart."""
    rng = np.random.default_rng(seed)
    t, across = rng.uniform(1.5 * np.pi, 4.5 * np.pi, count), rng.uniform(0, width, count)
    pitch = gap / (2 * np.pi)
    along = pitch * (t * np.hypot(1, t) + np.arcsinh(t)) / 2
    points = np.column_stack([pitch * t * np.cos(t), across, pitch * t * np.sin(t)])
    return points, np.column_stack([along, across])


def noisy(points, area, share=1 / 3, seed=0):
    """Gaussian noise on each coordinate, as a share of the spacing √(area / N)."""
    return points + np.random.default_rng(seed).normal(0, share * np.sqrt(area / len(points)), points.shape)


def sphere_eigenspaces(points):
    """By operator, the unit 2-sphere's lowest eigenvalues, each with its modes as flattened columns."""
    x, y, z = points.T
    one, zero = np.ones_like(x), np.zeros_like(x)
    harmonics = {1: [x, y, z], 2: [x * y, y * z, z * x, x * x - y * y, y * y - z * z]}
    slopes = {
        1: [(one, zero, zero), (zero, one, zero), (zero, zero, one)],
        2: [(y, x, zero), (zero, z, y), (z, zero, x), (x, -y, zero), (zero, y, -z)],
    }
    curls = {k: [np.cross(points, np.column_stack(slope)) for slope in slopes[k]] for k in slopes}
    grads = {k: [np.cross(curl, points) for curl in curls[k]] for k in slopes}
    spaces = {
        "laplace_beltrami": [(0, [one]), (2, harmonics[1]), (6, harmonics[2])],
        "bochner": [(1, grads[1] + curls[1]), (5, grads[2] + curls[2])],
        "hodge": [(2, grads[1] + curls[1]), (6, grads[2] + curls[2])],
        "lichnerowicz": [(0, curls[1]), (2, grads[1]), (4, curls[2]), (10, grads[2] + _third_curls(points))],
    }
    return {
        operator: [(value, np.column_stack([mode.ravel() for mode in modes])) for value, modes in pairs]
        for operator, pairs in spaces.items()
    }


def _third_curls(points):
    """The turned gradients of the harmonics Re (a·p)³, for seven complex vectors with a·a = 0."""
    frames = np.linalg.qr(np.random.default_rng(0).normal(size=(7, 3, 2)))[0]
    return [np.cross(points, np.outer((points @ a) ** 2, a).real) for a in frames @ [1, 1j]]
