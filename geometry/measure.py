"""A shape as a distribution of length, area or points: its moments, and even samples of it.

Nothing here depends on how the shape is numbered or oriented, or on how finely its flat parts are meshed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from .atoms import atoms
from .errors import InputError
from .shape import Shape

_GOLDEN = (5**0.5 - 1) / 2
# Fixed, irrational-looking numbers: ties would need a shape that is built round them.
_OBLIQUE = np.array([0.8293141, 0.4718357, 0.2993826])
_PHASE = 0.4937251


class Sample(NamedTuple):
    """Weighted atoms that stand for a shape, centred and scaled to radius 1.

    Attributes:
        points: n×D positions.
        directions: n×D unit tangents or normals; for a cloud, n×1 ones.
        weights: n shares of the mass, which add up to 1.
        centre: The shape's centre of mass.
        radius: Its root mean square distance from there.
        mass: Its length or area at radius 1, or a cloud's total weight.
    """

    points: np.ndarray
    directions: np.ndarray
    weights: np.ndarray
    centre: np.ndarray
    radius: float
    mass: float


class Cells(NamedTuple):
    """The cells of a shape that have mass, measured from its centre and in units of its radius."""

    corners: np.ndarray  # M×k×D
    directions: np.ndarray
    masses: np.ndarray
    centre: np.ndarray
    radius: float


def standard_cells(shape: Shape) -> Cells:
    """Centre and scale a shape by its exact first two moments. A domain counts as its boundary."""
    shape = (shape.boundary() if shape.kind == "domain" else shape).to("cpu", torch.float64)
    points = shape.points.detach().numpy()
    corners = points[:, None] if shape.cells is None else points.take(shape.cells.numpy(), 0)
    origin, k = corners[0, 0], corners.shape[1]
    corners = corners - origin
    vectors = np.ones((len(corners), 1)) if k == 1 else atoms(torch.from_numpy(corners))[1].numpy()
    if shape.cells is not None:  # in an order that a flip does not change
        corners = points.take(np.sort(shape.cells.numpy(), 1), 0) - origin
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    masses = lengths * shape.factors().detach().numpy()
    if not masses.any():
        raise InputError(f"the shape is empty: it has no {('weight', 'length', 'area')[k - 1]}")
    if not masses.all():
        corners, vectors, lengths, masses = (part[masses > 0] for part in (corners, vectors, lengths, masses))
    shares = masses / masses.sum()
    centre = (shares @ corners.reshape(len(corners), -1)).reshape(k, -1).mean(0)
    corners -= centre
    # Over a simplex, the mean of |x|² is (Σ|p|² + |Σp|²) / (k(k+1)) in its k corners p.
    total = np.einsum("ikd->id", corners)
    squares = np.einsum("ikd,ikd->i", corners, corners) + np.einsum("id,id->i", total, total)
    radius = float(np.sqrt(shares @ squares / (k * (k + 1))))
    if not radius:
        raise InputError("the shape is empty: all its points are in one place")
    directions = vectors / lengths[:, None]
    return Cells(corners / radius, directions, masses / radius ** (k - 1), origin + centre, radius)


def typical_radius(shapes: Sequence[Shape]) -> float:
    """The median over the shapes of the root mean square distance of their mass from its centre."""
    radii = []
    for shape in shapes:
        try:
            radii.append(standard_cells(shape).radius)
        except InputError:  # a decoder may well start with all its points in one place
            continue
    if not radii:
        raise InputError("no scale can be taken from shapes without extent")
    return float(np.median(radii))


def sample(shape: Shape, n: int) -> Sample:
    """Spread `n` atoms of equal mass evenly over the shape. The same shape always gives the same atoms.

    They follow a space-filling curve, so every k-th of them is an even sample too.
    """
    corners, directions, masses, centre, radius = standard_cells(shape)
    middles = np.einsum("ikd->id", corners) / corners.shape[1]
    order = np.argsort(_z_order(middles))
    ends = np.cumsum(masses[order])
    marks = (np.arange(n) + _PHASE) * (ends[-1] / n)
    ranks = np.searchsorted(ends, marks)
    chosen = order[ranks]
    along = (1 - (ends[ranks] - marks) / masses[chosen]).clip(0, 1)

    corners = corners[chosen]
    ranking = np.argsort(corners[..., :3] @ _OBLIQUE[: corners.shape[2]], 1)
    corners = np.take_along_axis(corners, ranking[..., None], 1)
    if corners.shape[1] == 3:
        across = np.arange(n) * _GOLDEN % 1
        barycentric = [1 - np.sqrt(along), np.sqrt(along) * (1 - across), np.sqrt(along) * across]
    else:
        barycentric = [1 - along, along] if corners.shape[1] == 2 else [np.ones(n)]
    points = np.einsum("ki,ikd->id", barycentric, corners)
    points, directions = points.astype(np.float32), directions[chosen].astype(np.float32)
    return Sample(points, directions, np.full(n, 1 / n, np.float32), centre, radius, float(ends[-1]))


def _z_order(points: np.ndarray) -> np.ndarray:
    """The place of each point along Morton's curve through its first three coordinates."""
    points = points[:, :3]
    dim = points.shape[1]
    # Boxes of a fixed size, so that remeshing does not move them. Points beyond them share the outer ones.
    boxes = (points * 64 + 512 + 64 * _OBLIQUE[:dim]).clip(0, 1023).astype(np.int64)
    spread = sum((np.arange(1024) >> bit & 1) << (dim * bit) for bit in range(10))
    within = np.arctan(points @ _OBLIQUE[:dim]) / np.pi
    return np.take(spread, boxes) @ (1 << np.arange(dim)) + within
