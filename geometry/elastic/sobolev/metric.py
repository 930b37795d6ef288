"""The metric ∫ a₀ u·v + a₁ du·dv + a₂ Δu·Δv, for fields that are linear on each segment or triangle.

With the lumped mass matrix M and the cotangent matrix L, it is a₀M + a₁L + a₂LM⁻¹L. The last term leaves out
the vertices of the rim: there Lv holds the slope across the rim, whose cost would grow with refinement.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...errors import InputError
from ...kernels.problem import Sizes
from ...kernels.ragged import item_means, per_row
from ...measure import standard_cells
from ...shape import Shape

Weights = tuple[float, float, float]

# This share of their mean is added to all squared sides, so that no cell is flat (Sharp and Crane, 2020).
SLACK = 1e-4
IN_RADII = (1.0, 1.0, 0.02)  # the weights for a shape of radius 1, times its length or area


def default_weights(shapes: Sequence[Shape]) -> Weights:
    """By the shapes' typical size. A distance then has their unit, and that of a shift is its length."""
    sizes = []
    for shape in shapes:
        with suppress(InputError):  # a decoder may well start with all its points in one place
            corners, _, masses, _, radius = standard_cells(Shape(shape.points, shape.cells))
            sizes.append((radius, masses.sum() * radius ** (corners.shape[1] - 1)))
    if not sizes:
        raise InputError("no weights can be taken from shapes of zero length or area")
    radius, volume = np.median(sizes, 0).tolist()
    return checked_weights([share * radius ** (2 * k) / volume for k, share in enumerate(IN_RADII)])


def checked_weights(weights: Any) -> Weights:
    try:
        a0, a1, a2 = map(float, weights)
    except (TypeError, ValueError):
        raise InputError(f"weights must be the three numbers a0, a1 and a2, not {weights!r}") from None
    if not all(0 <= weight < math.inf for weight in (a0, a1, a2)) or not a0 + a1 + a2:
        raise InputError(f"weights must be finite, not negative and not all 0, not {weights!r}")
    return a0, a1, a2


def interior(cells: Tensor, count: int) -> Tensor:
    """Which of `count` points have a Laplacian: those whose facets all lie between just two cells."""
    if cells.shape[1] == 2:
        return cells.new_zeros(count).index_add(0, cells.flatten(), torch.ones_like(cells).flatten()) == 2
    start, end = cells.flatten(), cells.roll(-1, 1).flatten()
    keys = start.minimum(end) * count + start.maximum(end)
    ordered = keys.sort().values
    odd = (torch.searchsorted(ordered, keys, right=True) - torch.searchsorted(ordered, keys) != 2).long()
    return cells.new_zeros(count).index_add(0, start, odd).index_add(0, end, odd) == 0


def sides(cells: Tensor) -> tuple[Tensor, Tensor]:
    """The starts and ends of each segment, M×1, or of the side opposite each corner of a triangle, M×3."""
    return (cells[:, :1], cells[:, 1:]) if cells.shape[1] == 2 else (cells.roll(-1, 1), cells.roll(1, 1))


def stencil(points: Tensor, cells: Tensor, sizes: Sizes | None = None) -> tuple[Tensor, Tensor]:
    """The mass of each point, and the weight in L of each of the `sides`.

    `sizes` are the numbers of cells of several shapes that are laid end to end.
    """
    sizes, (start, end) = sizes or (len(cells),), sides(cells)
    squares = (points[end] - points[start]).square().sum(2)
    unit = per_row(item_means(squares.mean(1, keepdim=True), sizes), sizes)
    squares = squares / unit + SLACK  # their products below stay in range, whatever the unit
    if cells.shape[1] == 2:
        volumes = (squares * unit).sqrt()
        weights = 1 / volumes
    else:
        cosines = squares.sum(1, keepdim=True) - 2 * squares  # times twice the two sides at the corner
        areas = (squares * cosines).sum(1, keepdim=True).sqrt() / 4
        volumes, weights = areas * unit, cosines / (8 * areas)
    shares = (volumes / cells.shape[1]).expand(cells.shape).flatten()
    return points.new_zeros(len(points)).index_add(0, cells.flatten(), shares), weights


def shares(
    points: Tensor, cells: Tensor, u: Tensor, v: Tensor, weights: Weights, sizes: Sizes | None = None
) -> Tensor:
    """What each point adds to the inner product of the …×N×D fields u and v, as …×N."""
    masses, conductances = stencil(points, cells, sizes)
    start, end = (ends.flatten() for ends in sides(cells))

    def derivatives(field: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        change = field.index_select(-2, end) - field.index_select(-2, start)
        flux = change * conductances.reshape(-1, 1)
        return change, flux, torch.zeros_like(field).index_add(-2, start, flux).index_add(-2, end, -flux)

    change, flux, laplacian = derivatives(u)
    _, flux, other = (change, flux, laplacian) if v is u else derivatives(v)
    inverse = (interior(cells, len(points)) & (masses > 0)) / masses.where(masses > 0, 1)
    a0, a1, a2 = weights
    at_points = a0 * masses * (u * v).sum(-1) + a2 * inverse * (laplacian * other).sum(-1)
    return at_points.index_add(-1, start, a1 * (change * flux).sum(-1))
