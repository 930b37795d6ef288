"""Atoms that move rigidly with their shape, and change continuously with its points."""

import numpy as np

from .batch import Atoms
from .measure import Sample, standard_cells
from .shape import Shape


def quadrature(shape: Shape, least: int, most: int) -> Sample:
    """From `least` to `most` weighted atoms, or a little over, that move rigidly with the shape.

    They are the barycentres of its cells, with large cells cut evenly. If there are too many, a comb over
    their running mass picks some. Its teeth have a width, so that rounding in the points shifts a little
    weight between neighbours and never swaps one atom for another.
    """
    corners, directions, masses, centre, radius = standard_cells(shape)
    order, total = corners.shape[1] - 1, masses.sum()
    # The odd factor keeps regular polygons and meshes away from the steps of `ceil`.
    cuts = (
        np.ceil((masses * (0.9731 * least / total)) ** (1 / order)).astype(int)
        if order
        else np.ones(len(masses), int)
    )
    counts = cuts**order
    cells = np.repeat(np.arange(len(cuts)), counts)
    parts = np.arange(len(cells)) - np.repeat(np.cumsum(counts) - counts, counts)
    weights = (masses / counts / total)[cells]
    if len(cells) > most:
        weights = _comb(weights, most // 2)
        cells, parts, weights = (values[weights > 0] for values in (cells, parts, weights))
    points = np.einsum("ki,ikd->id", _barycentres(order, cuts[cells], parts), corners[cells])
    points, directions, weights = (
        values.astype(np.float32) for values in (points, directions[cells], weights)
    )
    return Sample(points, directions, weights, centre, radius, float(total))


def fewer(atoms: Atoms, most: int, count: int) -> Atoms:
    """Of each quadrature with more than `most` atoms, about `count`, picked by the same comb."""
    samples = []
    for row in zip(*(part.numpy() for part in atoms), strict=True):
        weights = row[2][row[2] > 0].astype(float)
        weights = _comb(weights / weights.sum(), count // 2) if len(weights) > most else weights
        kept = np.flatnonzero(weights)
        samples.append(Sample(row[0][kept], row[1][kept], weights[kept].astype(np.float32), *row[3:]))
    return Atoms.stack(samples)


def _barycentres(order: int, cuts: np.ndarray, parts: np.ndarray) -> list[np.ndarray]:
    """The barycentric coordinates of the middle of each part, when a cell's sides are cut `cuts` times."""
    if order < 2:
        along = (parts + 0.5) / cuts
        return [1 - along, along] if order else [np.ones(len(parts))]
    row = np.sqrt(parts).astype(int)  # row r has 2r + 1 triangles, pointing up and down in turn
    column, down = np.divmod(parts - row**2, 2)
    first, second = 1 - (row + (2 - down) / 3) / cuts, (column + (1 + down) / 3) / cuts
    return [first, second, 1 - first - second]


def _comb(weights: np.ndarray, teeth: int) -> np.ndarray:
    """The share of `teeth` teeth, each one mean atom wide, that falls on each atom.

    Each tooth has its own fixed place within its interval: even spacing would alias with a mesh's rows.
    """
    width = teeth / len(weights)
    whole, part = np.divmod(np.r_[0, np.cumsum(weights)] * teeth, 1)
    start = (whole**2 * 2**0.5) % 1 * (1 - width)
    return np.diff(whole + ((part - start) / width).clip(0, 1)).clip(0) / teeth
