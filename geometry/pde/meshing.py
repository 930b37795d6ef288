"""Meshes for the generated problems: grids, rings, the air round an airfoil, and the wall of a ventricle."""

import numpy as np

from ..errors import InputError
from ..shape import Shape
from ..simplices import volumes


def square(count: int) -> Shape:
    """The unit square, with `count` points along each side."""
    points = np.stack(np.meshgrid(*[np.linspace(0, 1, count)] * 2, indexing="ij"), 2).reshape(-1, 2)
    corners = np.arange(count**2).reshape(count, count)[:-1, :-1].reshape(-1, 1, 1)
    return Shape(points, (corners + np.array([[0, count, count + 1], [0, count + 1, 1]])).reshape(-1, 3))


def prisms(layers: np.ndarray, triangles: np.ndarray) -> Shape:
    """Tetrahedra between L×N×3 copies of a surface. Sorted corners make neighbours cut their sides alike."""
    count = layers.shape[1]
    corners = np.sort(triangles, 1)
    cells = np.c_[corners, corners + count][:, [[0, 1, 2, 3], [1, 2, 3, 4], [2, 3, 4, 5]]].reshape(-1, 4)
    return Shape(layers.reshape(-1, 3), np.vstack([cells + k * count for k in range(len(layers) - 1)]))


def _pairs(z: np.ndarray) -> np.ndarray:
    return np.c_[z.real, z.imag]


def _between(rings: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Delaunay's triangles between the first and the last of nested rings of complex points."""
    from scipy.spatial import Delaunay

    z = np.concatenate(rings)
    cells = Delaunay(_pairs(z)).simplices
    return z, cells[(cells.max(1) >= len(rings[0])) & (cells.min(1) < len(z) - len(rings[-1]))]


def _checked(z: np.ndarray, cells: np.ndarray, rings: list[np.ndarray]) -> Shape:
    mesh = Shape(_pairs(z), cells)
    if volumes(_pairs(z), cells).min() <= 0 or mesh.boundary().n_atoms != len(rings[0]) + len(rings[-1]):
        raise InputError("the outline is too rough or too twisted to be meshed")
    return mesh


def _spaced(loop: np.ndarray, size: float, start: float) -> np.ndarray:
    """Points about `size` apart on a finely sampled closed curve."""
    lengths = np.r_[0, np.abs(np.roll(loop, -1) - loop).cumsum()]
    count = round(lengths[-1] / size)
    return np.interp(lengths[-1] * (start + np.arange(count) / count), lengths[:-1], loop, period=lengths[-1])


def annulus(inner: np.ndarray, outer: np.ndarray, size: float, rng: np.random.Generator) -> Shape:
    """Triangles with sides of about `size` between two finely and alike sampled loops of complex points."""
    shares = np.linspace(0, 1, round(np.abs(outer - inner).mean() / (0.87 * size)) + 1)
    rings = [_spaced(inner + share * (outer - inner), size, rng.random()) for share in shares]
    return _checked(*_between(rings), rings)


def airfoil(outline: np.ndarray, count: int, radius: float = 2.5) -> Shape:
    """Triangles between an airfoil of unit chord and a circle. The first `count` points are the wall.

    The mesh is made where the inverse of Joukowski's map has opened the airfoil into a near circle. Mapped
    back, it is fine at the nose and the tail, and its triangles keep their shape.

    Args:
        outline: Finely sampled complex points, anticlockwise from the sharp tail at 1 round the nose at 0.
        count: Of the points on the wall.
        radius: Of the outer boundary, about the middle of the chord.
    """
    at = int(np.abs(outline - 1).argmax())
    before, nose, after = outline[[at - 2, at, at + 2]]
    ratio = (after - nose) / (before - nose)
    focus = (
        nose + (before - nose) * (ratio - abs(ratio) ** 2) / (2j * ratio.imag) / 2
    )  # half way to its centre

    def opened(z: np.ndarray, ahead: int) -> np.ndarray:
        ratios = (z - 1) / (z - focus)
        angles = np.unwrap(np.angle(ratios))
        roots = np.sqrt(np.abs(ratios)) * np.exp(0.5j * (angles - angles[ahead] + np.angle(ratios[ahead])))
        return (1 + roots) / (1 - roots)

    circle = 0.5 + radius * np.exp(2j * np.pi * np.linspace(0, 1, 2048, endpoint=False))
    inner, outer = np.r_[1, opened(outline[1:], at - 1)], opened(circle, 0)
    turns = np.unwrap(np.angle(inner))
    if (np.diff(turns) <= 0).any():
        raise InputError("the outline is too rough or too twisted to be meshed")
    span = np.log(np.abs(outer).mean() / np.abs(inner).mean())
    shares = [0.0]
    while shares[-1] < 1:  # the triangles grow to twice their angular size
        shares.append(shares[-1] + 0.87 * 2 * np.pi * (1 + shares[-1]) / count / span)
    rings = []
    for k, share in enumerate(np.array(shares) / shares[-1]):
        size = round(count / (1 + share))
        angles = 2 * np.pi * (np.arange(size) + k % 2 / 2) / size
        near, far = (np.interp(angles, np.angle(c), np.abs(c), period=2 * np.pi) for c in (inner, outer))
        rings.append(near ** (1 - share) * far**share * np.exp(1j * angles))
    zeta, cells = _between(rings)
    ratios = ((zeta - 1) / (zeta + 1)) ** 2
    return _checked((1 - ratios * focus) / (1 - ratios), cells, rings)


def airfoil_outline(points: np.ndarray, count: int = 2000) -> np.ndarray:
    """A spline through an airfoil's listed points, with its tail closed, as `airfoil` takes it."""
    from scipy.interpolate import CubicSpline

    z = points[:, 0] + 1j * points[:, 1]
    z = z[np.r_[True, np.diff(z) != 0]]
    z = z if (z.conj() * np.roll(z, -1)).imag.sum() > 0 else z[::-1]
    lengths = np.r_[0, np.abs(np.diff(z)).cumsum()]
    spline, tail = CubicSpline(lengths, z), (z[0] + z[-1]) / 2
    fine = np.linspace(0, lengths[-1], 20001)
    front = fine[np.abs(spline(fine) - tail).argmax()]
    steps = (1 - np.cos(np.linspace(0, np.pi, count // 2 + 1))) / 2
    z = (spline(np.r_[front * steps[:-1], front + (lengths[-1] - front) * steps]) - spline(front)) / (
        tail - spline(front)
    )
    if abs(z[0] - z[-1]) > 0.02:
        raise InputError("its ends are too far apart for a trailing edge")
    return (z - np.where(np.arange(len(z)) < count // 2, z[0] - 1, z[-1] - 1) * z.real)[:-1]
