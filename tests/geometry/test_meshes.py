"""Topology, remeshing and distances between shapes."""

import math

import numpy as np
import pytest
import pyvista
import torch
from helpers import circle, example, flipped, renumbered, sphere

from shapezoo.geometry import Shape
from shapezoo.geometry.proximity import distances_to, surface_distance
from shapezoo.geometry.remesh import remesh, subdivide
from shapezoo.geometry.topology import is_closed, outward, signature, welded


def from_pyvista(mesh):
    mesh = mesh.triangulate().clean(tolerance=1e-6)
    return Shape(mesh.points.astype(float), mesh.regular_faces)


def volume(shape):
    return float(torch.linalg.det(shape.points[shape.cells]).sum()) / math.factorial(shape.dim)


@pytest.mark.parametrize("shape", [circle(30, lobes=3), sphere(60)], ids=["curve", "surface"])
def test_outward_undoes_any_flips_even_in_a_soup(shape):
    mixed = renumbered(flipped(shape, 0.5))
    soup = Shape(
        mixed.points[mixed.cells].flatten(0, 1), torch.arange(mixed.cells.numel()).view(-1, shape.dim)
    )
    for each in (mixed, flipped(shape), soup):
        assert is_closed(each)
        assert volume(outward(each)) == pytest.approx(volume(shape))
    assert len(welded(soup).points) == len(shape.points)


def test_what_is_closed():
    touching = Shape.polyline([[0, 0], [1, 1], [1, -1], [0, 0], [-1, -1], [-1, 1]], closed=True)
    assert is_closed(touching)
    assert not any(is_closed(example(kind, 0)) for kind in ("graph", "cloud", "space curve"))
    assert not is_closed(Shape.polyline(circle().points))
    assert not is_closed(from_pyvista(pyvista.Disc()))


@pytest.mark.parametrize(
    ("make", "expected", "tolerance"),
    [
        (lambda: sphere(900), (1, 2), 0.02),
        (lambda: from_pyvista(pyvista.Cube()), (1, 2), 0.02),
        (lambda: from_pyvista(pyvista.ParametricTorus(u_res=30, v_res=30)), (1, 0), 0.04),
        (lambda: from_pyvista(pyvista.Cylinder(capping=False)), (1, 0), 0.02),
        (lambda: circle(5), (1, 0), 0.002),
        (lambda: example("graph", 1), (1, -2), 0.002),
    ],
    ids=["sphere", "cube", "torus", "tube", "pentagon", "graph"],
)
def test_remeshing_keeps_the_topology_and_the_form(make, expected, tolerance):
    shape = make()
    even = remesh(shape, 150)
    assert len(even.points) == 150
    assert signature(even) == signature(shape) == expected
    assert is_closed(even) == is_closed(shape)
    assert surface_distance(even, shape) < tolerance


def test_subdivision_changes_nothing():
    shape = sphere(20)
    finer = Shape(*subdivide(shape.points.numpy(), shape.cells.numpy()))
    assert finer.n_atoms == 4 * shape.n_atoms
    assert volume(finer) == pytest.approx(volume(shape))


def test_distances_agree_with_vtk():
    shape, points = sphere(80, (1, 1, 6)), np.random.default_rng(0).normal(size=(300, 3)) * 2
    mesh = pyvista.PolyData.from_regular_faces(shape.points.numpy(), shape.cells.numpy())
    closest = mesh.find_closest_cell(points, return_closest_point=True)[1]
    np.testing.assert_allclose(
        distances_to(shape, points), np.linalg.norm(points - closest, axis=1), atol=1e-9
    )
    assert surface_distance(circle(500), circle(400, 1.25)) == pytest.approx(0.25, rel=1e-3)
