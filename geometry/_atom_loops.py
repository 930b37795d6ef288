"""The compiled form of `atoms.mesh_atoms` and its gradient. Each cell is worked out in float64."""

import math

import numba
import numpy as np

from .compiled import compiled

Vector = tuple[float, float, float]

# Without reference counts on the arrays that are passed, which would cost more than the arithmetic.
_inline = numba.njit(_nrt=False, forceinline=True, error_model="numpy")  # type: ignore[call-overload]


def counts(sizes: tuple[int, ...]) -> np.ndarray:
    return np.array(sizes, np.int64)


@_inline
def _row(array: np.ndarray, row: int) -> Vector:
    i = np.uint64(row)  # which spares the test for a negative index
    return (
        np.float64(array[i, 0]),
        np.float64(array[i, 1]),
        np.float64(array[i, 2]) if array.shape[1] > 2 else 0.0,
    )


@_inline
def _put(array: np.ndarray, row: int, value: Vector) -> None:
    i = np.uint64(row)
    array[i, 0], array[i, 1] = value[0], value[1]
    if array.shape[1] > 2:
        array[i, 2] = value[2]


@_inline
def _mix(s: float, u: Vector, t: float, v: Vector) -> Vector:
    return s * u[0] + t * v[0], s * u[1] + t * v[1], s * u[2] + t * v[2]


@_inline
def _scaled(s: float, u: Vector) -> Vector:
    return s * u[0], s * u[1], s * u[2]


@_inline
def _add(array: np.ndarray, i: int, value: Vector, unit: float) -> None:
    _put(array, i, _mix(1.0, _row(array, i), 1 / unit, value))


@_inline
def _dot(u: Vector, v: Vector) -> float:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


@_inline
def _half_cross(u: Vector, v: Vector) -> Vector:
    return (u[1] * v[2] - u[2] * v[1]) / 2, (u[2] * v[0] - u[0] * v[2]) / 2, (u[0] * v[1] - u[1] * v[0]) / 2


@_inline
def _cell(
    points: np.ndarray, cells: np.ndarray, i: int, unit: float
) -> tuple[Vector, Vector, Vector, Vector]:
    """The first corner, the two edges from it (the second is 0 for a segment), and the vector."""
    for k in range(cells.shape[1]):
        if not 0 <= cells[i, k] < len(points):
            raise IndexError("a cell names a point that the shape does not have")
    first = _row(points, cells[i, 0])
    edge = _mix(1 / unit, _row(points, cells[i, 1]), -1 / unit, first)
    if cells.shape[1] == 2:
        return first, edge, (0.0, 0.0, 0.0), edge
    other = _mix(1 / unit, _row(points, cells[i, 2]), -1 / unit, first)
    return first, edge, other, _half_cross(edge, other)


@compiled
def forward(
    points: np.ndarray,
    cells: np.ndarray,
    origins: np.ndarray,
    sizes: np.ndarray,
    unit: float,
    rooted: bool,
    floor: float,
) -> tuple[np.ndarray, np.ndarray]:
    centres = np.empty((len(cells), points.shape[1]), points.dtype)
    vectors = np.empty_like(centres)
    share, start = 1 / cells.shape[1], 0
    for item, size in enumerate(sizes):
        origin = _row(origins, item)
        for i in range(start, start + size):
            first, edge, other, vector = _cell(points, cells, i, unit)
            centre = _mix(1.0, _mix(1 / unit, first, -1 / unit, origin), 1.0, _mix(share, edge, share, other))
            factor = 1 / math.sqrt(max(math.sqrt(_dot(vector, vector)), floor)) if rooted else 1.0
            _put(centres, i, centre)
            _put(vectors, i, _scaled(factor, vector))
        start += size
    return centres, vectors


@compiled
def backward(
    points: np.ndarray,
    cells: np.ndarray,
    of_centres: np.ndarray,
    of_vectors: np.ndarray,
    unit: float,
    rooted: bool,
    floor: float,
) -> np.ndarray:
    gradient = np.zeros_like(points)
    share = 1 / cells.shape[1]
    for i in range(len(cells)):
        _, edge, other, vector = _cell(points, cells, i, unit)
        pull = _row(of_vectors, i)
        if rooted:
            mass = max(math.sqrt(_dot(vector, vector)), floor)
            factor = 1 / math.sqrt(mass)
            along = _dot(pull, vector) / (2 * mass * mass) if mass > floor else 0.0
            pull = _mix(factor, pull, -factor * along, vector)
        if cells.shape[1] == 2:
            of_edge, of_other = pull, (0.0, 0.0, 0.0)
        else:
            of_edge, of_other = _half_cross(other, pull), _half_cross(pull, edge)
        spread = _scaled(share, _row(of_centres, i))
        _add(gradient, cells[i, 0], _mix(1.0, spread, -1.0, _mix(1.0, of_edge, 1.0, of_other)), unit)
        _add(gradient, cells[i, 1], _mix(1.0, spread, 1.0, of_edge), unit)
        if cells.shape[1] == 3:
            _add(gradient, cells[i, 2], _mix(1.0, spread, 1.0, of_other), unit)
    return gradient
