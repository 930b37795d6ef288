"""Batches of atoms, their frames, pair histograms and VariGrad fields."""

import numpy as np
import pytest
import torch
from helpers import circle, example, moved, sphere

from shapezoo.geometry import Shape
from shapezoo.geometry.batch import Atoms
from shapezoo.geometry.frames import frames, turned
from shapezoo.geometry.measure import sample
from shapezoo.geometry.pairs import histograms
from shapezoo.geometry.quadrature import quadrature
from shapezoo.geometry.templates import from_shape
from shapezoo.geometry.varigrad import pullback, template_varifold, varigrad
from shapezoo.losses import VarifoldLoss


@pytest.mark.parametrize("shape", [circle(16_000), sphere(16_000)], ids=["curve", "surface"])
def test_a_warp_carries_directions_and_masses_as_it_does_the_mesh(shape):
    atoms = Atoms.stack([quadrature(shape, 1, 10**6)])
    vertices = atoms._replace(
        points=(shape.points[None] / atoms.radius).float(), weights=torch.ones(1, 16_000) / 16_000
    )
    vertices = vertices._replace(directions=vertices.points)
    warped = []
    for each in (atoms, vertices):
        torch.manual_seed(1)
        warped.append(each.warped(shape.kind, 0.15, bend=0.15))
    truth = quadrature(shape.with_points(warped[1].points[0]), 1, 10**6)
    np.testing.assert_allclose(warped[0].points[0], truth.points, atol=0.01)
    np.testing.assert_allclose(warped[0].directions[0], truth.directions, atol=0.03)
    np.testing.assert_allclose(warped[0].weights[0], truth.weights, rtol=0.03)
    assert float(warped[0].mass) == pytest.approx(truth.mass, rel=1e-3)


@pytest.mark.parametrize(("pose", "count"), [("rigid", 4), ("mirror", 8)])
def test_a_turned_shape_has_the_same_views(pose, count):
    shape = sphere(50, (1, 2, 3))
    other = moved(shape.with_points(shape.points * (-1 if pose == "mirror" else 1)))
    batches = [Atoms.stack([quadrature(each, 1, 999)]) for each in (shape, other)]
    views = [turned(atoms.points, frames(atoms, pose)).flatten(1) for atoms in batches]
    assert len(views[0]) == count
    assert (views[0][:, None] - views[1]).abs().amax(2).amin(1).max() < 1e-4


@pytest.mark.parametrize(("least", "most", "tolerance"), [(900, 5000, 2e-3), (900, 400, 3e-2)])
def test_quadrature_of_a_triangle(least, most, tolerance):
    atoms = quadrature(Shape(np.eye(3), [[0, 1, 2]]), least, most)
    points = atoms.points * atoms.radius + atoms.centre
    assert len(points) <= 1.1 * most
    np.testing.assert_allclose(points.T * atoms.weights @ points, (1 + np.eye(3)) / 12, atol=tolerance)


@pytest.mark.parametrize("handed", [False, True])
def test_histograms_integrate_multilinear_functions_exactly(handed):
    atoms = Atoms.stack([sample(sphere(60, (1, 2, 3)), 200)])
    x, u = atoms.points[0].double(), atoms.directions[0].double()
    chords = torch.nn.functional.normalize(x - x[:, None], dim=2)
    p, q, twist = (chords * u[:, None]).sum(2), (chords * u).sum(2), u @ u.T
    root = (torch.cdist(x, x) + 0.05).sqrt()
    truth = (root * (1 + p) * (2 - q) * (3 + twist)).fill_diagonal_(0).mean(1)
    angles = torch.linspace(-1, 1, 4)
    knots = torch.linspace(0.05**0.5, 3.55**0.5, 12), 1 + angles, 2 - angles, torch.tensor([2.0, 3, 4])
    value = torch.einsum("iahbcd,a,b,c,d->i", histograms(atoms, atoms, handed)[0], *knots)
    torch.testing.assert_close(value.double(), truth, rtol=1e-4, atol=0)


@pytest.mark.parametrize("kind", ["curve", "graph", "space curve", "surface", "cloud"])
def test_varigrad_is_the_gradient_of_the_loss_in_the_templates_vertices(kind):
    template, a, b = (example(kind, label).to(torch.float32) for label in range(3))
    points, cells, _ = from_shape(template)

    def by_autograd(shape):
        leaf = points.clone().requires_grad_()
        return torch.autograd.grad(VarifoldLoss(0.5)(template.with_points(leaf), shape), leaf)[0]

    def field(shape):
        other = from_shape(shape)
        return varigrad(
            points, cells, pullback(points, cells), template_varifold(other.points[None], other.cells), [0.5]
        )

    # The template's own term, which `varigrad` leaves out, cancels in a difference.
    torch.testing.assert_close(
        (field(a) - field(b))[:, 0, 0], by_autograd(a) - by_autograd(b), atol=1e-5, rtol=1e-4
    )


def test_the_comb_does_not_alias_with_a_grid():
    rows, columns = np.divmod(np.arange(513 * 32), 32)
    angles = columns * np.pi / 16
    here = np.arange(512 * 32)
    beside = here - here % 32 + (here + 1) % 32
    cells = np.stack([here, beside, here + 32, beside, beside + 32, here + 32], 1).reshape(-1, 3)
    atoms = quadrature(Shape(np.c_[np.cos(angles), np.sin(angles), rows / 100], cells), 512, 2048)
    sectors = (np.arctan2(*atoms.directions.T[1::-1]) * 16 // np.pi).astype(int) % 32
    np.testing.assert_allclose(np.bincount(sectors, atoms.weights, 32), 1 / 32, rtol=0.5)
