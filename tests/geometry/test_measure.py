import math

import numpy as np
import pytest
from helpers import circle, flipped, renumbered, sphere

from shapezoo.geometry import InputError, Shape
from shapezoo.geometry.measure import sample, typical_radius


def test_moments_of_a_square_are_exact_however_it_is_cut():
    corners = np.array([[0.0, 0], [2, 0], [2, 2], [0, 2]]) + 1e6
    cut = np.insert(corners, 1, [[1e6 + 0.1, 1e6], [1e6 + 0.1, 1e6], [1e6 + 0.3, 1e6]], 0)
    for points in (corners, cut):
        atoms = sample(Shape.polyline(points, closed=True), 1024)
        np.testing.assert_allclose(atoms.centre, 1e6 + 1, rtol=1e-14)
        assert atoms.radius == pytest.approx(math.sqrt(4 / 3))
        assert atoms.mass * atoms.radius == pytest.approx(8)
        assert np.mean(atoms.points**4) * atoms.radius**4 == pytest.approx(3 / 5, rel=2e-3)


def test_a_triangle_is_sampled_evenly():
    atoms = sample(Shape(np.eye(3), [[0, 1, 2]]), 1024)
    points = atoms.points * atoms.radius + atoms.centre
    np.testing.assert_allclose(points.T @ points / 1024, (1 + np.eye(3)) / 12, atol=1e-3)
    np.testing.assert_allclose(atoms.directions, 3**-0.5, rtol=1e-6)


def test_every_eighth_atom_is_still_even():
    points = sample(renumbered(sphere(3000)), 2048).points
    independent = 256**-0.5
    assert np.mean([np.linalg.norm(points[k::8].mean(0)) for k in range(8)]) < independent / 4


@pytest.mark.parametrize("shape", [circle(40, lobes=4), sphere(100, (1, 2, 3))], ids=["curve", "surface"])
def test_numbering_and_orientation_do_not_move_the_atoms(shape):
    atoms, others = sample(shape, 512), sample(renumbered(flipped(shape, 0.5)), 512)
    np.testing.assert_allclose(atoms.points, others.points, atol=1e-6)
    np.testing.assert_allclose(np.abs((atoms.directions * others.directions).sum(1)), 1, atol=1e-6)


def test_weights_of_a_cloud():
    atoms = sample(Shape([[0.0, 0], [4, 0], [9, 9]], weights=[3, 1, 0]), 100)
    assert atoms.centre.tolist() == [1, 0]
    assert (atoms.points[:, 0] > 0).sum() == 25


def test_shapes_without_extent():
    collapsed = Shape(np.ones((3, 3)), [[0, 1, 2]])
    with pytest.raises(InputError, match="no area"):
        sample(collapsed, 8)
    with pytest.raises(InputError, match="one place"):
        sample(Shape(collapsed.points), 8)
    assert typical_radius([collapsed, sphere(2000)]) == pytest.approx(1, rel=0.01)
