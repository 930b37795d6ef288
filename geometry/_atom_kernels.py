"""`_atom_loops` for CUDA, in Triton: one thread a cell, worked out in float64."""

# Triton reads annotations as its own types, so its kernels go without, and their tuples grow in loops.
# mypy: allow-untyped-defs, disable-error-code="assignment, misc"

import torch
import triton
import triton.language as tl
from torch import Tensor

from .kernels._triton import add_scaled, dot, item_of, load_row, minus, repeat, store_row
from .kernels.problem import Sizes
from .kernels.ragged import bounds

_BLOCK = tl.constexpr(128)


@triton.jit
def _times(scale, u):
    values = ()
    for k in tl.static_range(len(u)):
        values += (scale * u[k].to(tl.float64),)
    return values


@triton.jit
def _half_cross(u, v):
    return (u[1] * v[2] - u[2] * v[1]) / 2, (u[2] * v[0] - u[0] * v[2]) / 2, (u[0] * v[1] - u[1] * v[0]) / 2


@triton.jit
def _cell(points, n_points, cells, i, scale, DIM: tl.constexpr, CORNERS: tl.constexpr):
    """The rows of the corners, the first corner, the edges from it to the next and the last, the vector."""
    named, rows, corners = load_row(cells, i, CORNERS), (), ()
    for k in tl.static_range(CORNERS):
        # Nobody has checked a GPU's cells. One that names no point reads nothing out of bounds, and is NaN.
        rows += (tl.minimum(tl.maximum(named[k], 0), n_points - 1),)
        corners += (
            _times(tl.where(rows[k] == named[k], scale, float("nan")), load_row(points, rows[k], DIM)),
        )
    edge, other = minus(corners[1], corners[0]), minus(corners[CORNERS - 1], corners[0])
    vector = edge
    if CORNERS == 3:
        vector = _half_cross(edge, other)
    return rows, corners[0], edge, other, vector


@triton.jit(do_not_specialize=["n_points", "n_cells", "items"])
def _forward(
    points,
    cells,
    origins,
    starts,
    centres,
    vectors,
    n_points,
    n_cells,
    items,
    unit: tl.float64,
    floor: tl.float64,
    DIM: tl.constexpr,
    CORNERS: tl.constexpr,
    ROOTED: tl.constexpr,
):
    index = tl.program_id(0).to(tl.int64) * _BLOCK + tl.arange(0, _BLOCK)
    i, scale = tl.minimum(index, n_cells - 1), 1 / tl.full([_BLOCK], unit, tl.float64)
    _, first, edge, other, vector = _cell(points, n_points, cells, i, scale, DIM, CORNERS)
    share = 1 / tl.full([_BLOCK], CORNERS, tl.float64)
    origin = _times(scale, load_row(origins, item_of(starts, items, i, 1, 0), DIM))
    centre = add_scaled(minus(first, origin), share, edge)
    if CORNERS == 3:
        centre = add_scaled(centre, share, other)
    if ROOTED:
        mass = tl.maximum(tl.sqrt(dot(vector, vector)), tl.full([_BLOCK], floor, tl.float64))
        vector = _times(1 / tl.sqrt(mass), vector)
    store_row(centres, i, centre, index < n_cells)
    store_row(vectors, i, vector, index < n_cells)


@triton.jit(do_not_specialize=["n_points", "n_cells"])
def _backward(
    points,
    cells,
    of_centres,
    of_vectors,
    gradient,
    n_points,
    n_cells,
    unit: tl.float64,
    floor: tl.float64,
    DIM: tl.constexpr,
    CORNERS: tl.constexpr,
    ROOTED: tl.constexpr,
):
    index = tl.program_id(0).to(tl.int64) * _BLOCK + tl.arange(0, _BLOCK)
    i, scale = tl.minimum(index, n_cells - 1), 1 / tl.full([_BLOCK], unit, tl.float64)
    rows, _, edge, other, vector = _cell(points, n_points, cells, i, scale, DIM, CORNERS)
    pull = _times(scale, load_row(of_vectors, i, DIM))
    if ROOTED:
        least = tl.full([_BLOCK], floor, tl.float64)
        mass = tl.maximum(tl.sqrt(dot(vector, vector)), least)
        along = tl.where(mass > least, dot(pull, vector) / (2 * mass * mass), 0)
        pull = _times(1 / tl.sqrt(mass), add_scaled(pull, -along, vector))
    of_edge, of_other = pull, repeat(tl.full([_BLOCK], 0, tl.float64), DIM)
    if CORNERS == 3:
        of_edge, of_other = _half_cross(other, pull), _half_cross(pull, edge)
    shared = _times(scale / CORNERS, load_row(of_centres, i, DIM))
    totals = (
        minus(minus(shared, of_edge), of_other),
        add_scaled(shared, 1, of_edge),
        add_scaled(shared, 1, of_other),
    )
    for corner in tl.static_range(CORNERS):
        for k in tl.static_range(DIM):
            tl.atomic_add(
                gradient + rows[corner] * DIM + k, totals[corner][k], index < n_cells, sem="relaxed"
            )


def forward(
    points: Tensor, cells: Tensor, origins: Tensor, sizes: Sizes, unit: float, rooted: bool, floor: float
) -> tuple[Tensor, Tensor]:
    (n_points, dim), (n_cells, corners) = points.shape, cells.shape
    centres, vectors = points.new_empty(n_cells, dim), points.new_empty(n_cells, dim)
    tensors = points, cells, origins, bounds(sizes, points.device), centres, vectors
    with torch.cuda.device_of(points):
        _forward[_grid(n_cells)](*tensors, n_points, n_cells, len(sizes), unit, floor, dim, corners, rooted)
    return centres, vectors


def backward(
    points: Tensor,
    cells: Tensor,
    of_centres: Tensor,
    of_vectors: Tensor,
    unit: float,
    rooted: bool,
    floor: float,
) -> Tensor:
    (n_points, dim), (n_cells, corners) = points.shape, cells.shape
    # A point's cells arrive in any order. In float64 that all but never shows in a float32 result.
    gradient = torch.zeros_like(points, dtype=torch.float64)
    tensors = points, cells, of_centres, of_vectors, gradient
    with torch.cuda.device_of(points):
        _backward[_grid(n_cells)](*tensors, n_points, n_cells, unit, floor, dim, corners, rooted)
    return gradient.to(points.dtype)


def _grid(n_cells: int) -> tuple[int]:
    return (-(-n_cells // _BLOCK.value),)
