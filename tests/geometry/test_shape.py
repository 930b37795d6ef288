import itertools

import numpy as np
import pytest
import torch

from shapezoo.geometry import InputError, Shape

SQUARE = [[0, 0], [1, 0], [1, 1], [0, 1]]
CORNER = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("points", "cells", "kind"),
    [
        (SQUARE, None, "cloud"),
        (SQUARE, [[0, 1]], "curve"),
        (CORNER, [[0, 1]], "curve"),
        (SQUARE, [[0, 1, 2]], "domain"),
        (CORNER, [[0, 1, 2]], "surface"),
        (CORNER, [[0, 1, 2, 3]], "domain"),
    ],
)
def test_kind(points, cells, kind):
    shape = Shape(points, cells)
    assert (shape.kind, shape.n_atoms, shape.points.dtype) == (kind, 1 if cells else 4, torch.float64)


def test_arrays_of_any_layout_are_copied():
    points = np.array(SQUARE, ">f4")[::-1]
    shape = Shape(points, np.array([[0, 1]], "u2"))
    points[:] = 9
    assert shape.points.tolist() == SQUARE[::-1]
    assert (shape.points.dtype, shape.cells.dtype) == (torch.float32, torch.int64)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.empty((0, 3)),), "no points"),
        (([1.0, 2.0],), "N×D"),
        (([[0, 0], [np.inf, 0]],), "point 1 "),
        ((SQUARE, np.empty((0, 2), int)), "no cells"),
        ((SQUARE, [[0, 4]]), "out of range"),
        ((SQUARE, [[-1, 0]]), "out of range"),
        ((SQUARE, [[0.0, 1.0]]), "integers"),
        ((SQUARE, [[0, 1, 2, 3]]), "tetrahedra"),
        ((SQUARE, [[0, 1]], [1, 1]), "1 weights"),
        ((SQUARE, [[0, 1]], [-1]), "negative"),
        ((SQUARE, None, None, {"u": [1]}), "'u' needs 4 rows"),
    ],
)
def test_bad_input(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Shape(*arguments)


def test_polyline():
    assert Shape.polyline(SQUARE).cells.tolist() == [[0, 1], [1, 2], [2, 3]]
    assert Shape.polyline(SQUARE, closed=True).cells.tolist() == [[0, 1], [1, 2], [2, 3], [3, 0]]


def test_moved_points_carry_gradients_and_leave_the_original():
    shape, points = Shape.polyline(SQUARE), torch.rand(4, 2, requires_grad=True)
    shape.with_points(2 * points).points.sum().backward()
    assert (points.grad == 2).all()
    assert shape.points.tolist() == SQUARE
    with pytest.raises(InputError):
        shape.with_points(points[:3])


def test_casting_leaves_cells_and_fields():
    shape = Shape(SQUARE, [[0, 1]], [2.0], {"id": np.arange(4)}).to(torch.float32)
    assert shape.points.dtype == shape.weights.dtype == torch.float32
    assert shape.cells.dtype == shape.point_fields["id"].dtype == torch.int64


def test_the_boundary_of_a_square_runs_anticlockwise_however_its_triangles_turn():
    boundary = Shape(SQUARE, [[0, 1, 2], [0, 3, 2]]).boundary()
    assert sorted(boundary.cells.tolist()) == [[0, 1], [1, 2], [2, 3], [3, 0]]


def test_the_boundary_of_a_cube_is_outward_and_closed():
    points = list(itertools.product([0, 1], repeat=3))
    cube = Shape(points, [np.cumsum([0, *steps]) for steps in itertools.permutations([1, 2, 4])])
    boundary = cube.boundary()
    assert len(boundary.cells) == 12
    assert torch.linalg.det((boundary.points - 0.5)[boundary.cells]).sum() / 6 == pytest.approx(1)
    with pytest.raises(InputError, match="closed"):
        boundary.boundary()
