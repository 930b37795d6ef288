"""Piecewise linear fields on segments, triangles and tetrahedra: their volumes, means and gradients."""

import math
from typing import Any

import numpy as np

from .shape import Shape


def arrays(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """The points in double precision, and the cells."""
    assert shape.cells is not None
    return shape.points.double().numpy(force=True), shape.cells.numpy(force=True)


def _sides(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    return points[cells[:, 1:]] - points[cells[:, :1]]


def _determinants(m: np.ndarray) -> np.ndarray:
    """Written out, which for matrices this small is several times quicker than LAPACK."""
    if m.shape[1] == 3:
        return np.einsum("ij,ij->i", m[:, 0], np.cross(m[:, 1], m[:, 2]))
    return m[:, 0, 0] if m.shape[1] == 1 else m[:, 0, 0] * m[:, 1, 1] - m[:, 0, 1] * m[:, 1, 0]


def volumes(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Of each cell. They have a sign if the cells have the dimension of the space."""
    sides = _sides(points, cells)
    if sides.shape[1] == sides.shape[2]:
        return _determinants(sides) / math.factorial(sides.shape[1])
    return np.sqrt(_determinants(sides @ sides.transpose(0, 2, 1)).clip(0)) / math.factorial(sides.shape[1])


def point_volumes(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Each point's share of the volume: the lumped mass matrix."""
    width = cells.shape[1]
    return np.bincount(cells.ravel(), np.abs(volumes(points, cells)).repeat(width), len(points)) / width


def hat_gradients(points: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """M×K×D: within each cell, the gradient of the function that is 1 at a corner and 0 at the others."""
    sides = _sides(points, cells)
    gram = sides @ sides.transpose(0, 2, 1)
    # A flat cell must not stop the others.
    gram += np.eye(gram.shape[1]) * (1e-14 * np.einsum("ijj->i", gram)[:, None, None] + 1e-200)
    gradients = np.linalg.solve(gram, sides)
    return np.concatenate([-gradients.sum(1, keepdims=True), gradients], 1)


def stiffness(points: np.ndarray, cells: np.ndarray, weights: np.ndarray) -> Any:
    """The sparse matrix of Σ weight·|∇u|² over the cells."""
    from scipy.sparse import csr_array

    gradients, width = hat_gradients(points, cells), cells.shape[1]
    entries = gradients @ gradients.transpose(0, 2, 1) * weights[:, None, None]
    places = cells.repeat(width, 1).ravel(), np.tile(cells, width).ravel()
    return csr_array((entries.ravel(), places), (len(points),) * 2)


def cell_means(cells: np.ndarray, count: int) -> Any:
    """The sparse matrix from values on `count` points to their mean over each cell."""
    return rows_matrix(cells, np.full(cells.shape, 1 / cells.shape[1]), count)


def point_means(points: np.ndarray, cells: np.ndarray) -> Any:
    """The sparse matrix from values on cells to their mean round each point, by volume."""
    shares = np.abs(volumes(points, cells))[:, None] / (point_volumes(points, cells)[cells] + 1e-300)
    return rows_matrix(cells, shares / cells.shape[1], len(points)).T.tocsr()


def point_gradients(points: np.ndarray, cells: np.ndarray) -> list[Any]:
    """For each axis, the sparse matrix from values on the points to their derivative there."""
    means, gradients = point_means(points, cells), hat_gradients(points, cells)
    return [means @ rows_matrix(cells, part, len(points)) for part in gradients.transpose(2, 0, 1)]


def rows_matrix(columns: np.ndarray, weights: np.ndarray, count: int) -> Any:
    """The sparse matrix of `count` columns that has in each row these `weights` at these `columns`."""
    from scipy.sparse import csr_array

    starts = np.arange(len(columns) + 1) * columns.shape[1]
    return csr_array((weights.ravel(), columns.ravel(), starts), (len(columns), count))
