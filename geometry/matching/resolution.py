"""Quick stand-ins for a shape at a given level of detail. They keep its measure, and not its topology."""

import numpy as np
import torch

from ..atoms import atoms
from ..shape import Shape
from ..topology import welded

_OFFSET = np.array([0.3719, 0.6143, 0.1487])  # keeps the boxes' walls off round coordinates


def at_resolution(shape: Shape, spacing: float) -> Shape:
    """A curve, surface or cloud on the CPU, with points about `spacing` apart."""
    if shape.cells is None:
        boxes, masses = _boxes(shape.points.numpy(), spacing), shape.factors().numpy() + 1e-30
        totals = np.bincount(boxes, masses)
        return Shape(_sums(boxes, shape.points.numpy() * masses[:, None]) / totals[:, None], None, totals)
    shape = split(shape, 2 * spacing)
    merged = _merged(shape, spacing)
    return merged if merged is not None and merged.n_atoms < 0.6 * shape.n_atoms else shape


def spread(points: np.ndarray, spacing: float, most: int = 10_000) -> tuple[np.ndarray, float]:
    """Points taken farthest first until all others are within `spacing`, and how far they are at most."""
    # Rounding, which changes with the unit, must not be what breaks the ties of a symmetric shape.
    bias = 1 + 1e-3 * np.random.default_rng(0).random(len(points))
    columns = np.ascontiguousarray(points.T)
    gaps, chosen = np.full(len(points), np.inf), list[np.intp]()
    farthest = np.argmax(np.square(columns).sum(0) * bias)
    while gaps[farthest] > spacing**2 and len(chosen) < most:
        chosen.append(farthest)
        np.minimum(gaps, np.square(columns - columns[:, farthest, None]).sum(0) * bias, out=gaps)
        farthest = gaps.argmax()
    return points[chosen], float(gaps[farthest]) ** 0.5


def neighbour_gap(shape: Shape) -> float:
    """The typical distance between neighbours of a cloud, and 0 for anything with cells."""
    from scipy.spatial import KDTree

    if shape.cells is not None:
        return 0.0
    points = np.unique(shape.points.numpy(), axis=0)
    gaps = KDTree(points).query(points[:: 1 + len(points) // 1000], [2])[0]
    return float(np.median(gaps)) if len(points) > 1 else 0.0


def split(shape: Shape, longest: float) -> Shape:
    """Halve the longest edge of each cell until none is too long."""
    assert shape.cells is not None
    points, cells, weights = shape.points.numpy(), shape.cells.numpy(), shape.factors().numpy()
    while True:
        lengths = np.square(points[cells] - points[np.roll(cells, -1, 1)]).sum(2)
        long = lengths.max(1) > longest**2
        if not long.any():
            break
        turns = (lengths[long].argmax(1)[:, None] + np.arange(cells.shape[1])) % cells.shape[1]
        first = np.take_along_axis(cells[long], turns, 1)
        second, middles = first.copy(), points[first[:, :2]].mean(1)
        first[:, 1] = second[:, 0] = len(points) + np.arange(len(first))
        points, cells = np.vstack([points, middles]), np.vstack([cells[~long], first, second])
        weights = np.r_[weights[~long], weights[long], weights[long]]
    if len(cells) == shape.n_atoms:
        return shape
    return welded(Shape(points, cells, None if shape.weights is None else weights))


def _merged(shape: Shape, spacing: float) -> Shape | None:
    """One vertex for each box of a grid, at the least distance from the cells' planes (Lindstrom, 2000).

    The mean of a box's vertices would shrink the shape and round its corners.
    """
    assert shape.cells is not None
    points, corners = shape.points.numpy(), shape.cells.numpy()
    boxes = _boxes(points, spacing)
    cells = boxes[corners]
    kept = (cells != np.roll(cells, 1, 1)).all(1)
    if kept.sum() < 4:
        return None
    vectors = atoms(shape.points[shape.cells])[1].numpy()
    masses = np.linalg.norm(vectors, axis=1)
    across = vectors[:, :, None] * vectors[:, None] / np.maximum(masses, 1e-30)[:, None, None]
    if shape.kind == "curve":  # the vectors are tangents
        across = masses[:, None, None] * np.eye(shape.dim) - across
    width, count = corners.shape[1], len(points)
    mass = np.bincount(corners.ravel(), masses.repeat(width), count)[:, None] + 1e-30
    quadrics = _sums(corners.ravel(), across.repeat(width, 0), count)
    quadrics += 0.05 * mass[..., None] * np.eye(shape.dim)
    places = np.linalg.solve(_sums(boxes, quadrics), _sums(boxes, quadrics @ points[..., None]))[..., 0]
    rows = np.flatnonzero(kept)
    forward = (atoms(torch.from_numpy(places[cells[rows]]))[1].numpy() * vectors[rows]).sum(1) > 0
    rows = rows[_uncancelled(cells[rows], forward)]
    if len(rows) < 4:
        return None
    return welded(Shape(places, cells[rows], None if shape.weights is None else shape.weights[rows]))


def _uncancelled(cells: np.ndarray, forward: np.ndarray) -> np.ndarray:
    """The cells that are left once each that has turned over has taken one of its copies with it.

    A mesh that weaves along a wall between boxes makes such pleats, and a varifold would count their mass.
    """
    _, copy_of = np.unique(np.sort(cells, 1), axis=0, return_inverse=True)
    copy_of = copy_of.ravel()
    order = np.lexsort([~forward, copy_of])
    ranks = np.arange(len(order)) - np.searchsorted(copy_of[order], copy_of[order])
    return np.sort(order[ranks < np.bincount(copy_of, 2 * forward - 1)[copy_of[order]]])


def _boxes(points: np.ndarray, spacing: float) -> np.ndarray:
    """The number of each point's box, counting only those that hold a point."""
    places = np.floor(points / spacing + _OFFSET[: points.shape[1]]).astype(np.int64)
    places -= places.min(0)
    return np.unique(np.ravel_multi_index(tuple(places.T), places.max(0) + 1), return_inverse=True)[1]


def _sums(groups: np.ndarray, values: np.ndarray, count: int = 0) -> np.ndarray:
    columns = [np.bincount(groups, column, count) for column in values.reshape(len(values), -1).T]
    return np.stack(columns, 1).reshape(-1, *values.shape[1:])
