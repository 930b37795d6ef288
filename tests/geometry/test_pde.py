"""Each solver converges to an exact solution at the order that its method has."""

import numpy as np
import pytest

from shapezoo.geometry import InputError, Shape
from shapezoo.geometry.pde import (
    meshing,
    solve_eikonal,
    solve_laplace,
    solve_potential_flow,
    solve_reaction_diffusion,
)
from shapezoo.geometry.simplices import arrays, point_volumes


def error(mesh, found, exact):
    squares = np.square(np.asarray(found) - exact).reshape(len(exact), -1).sum(1)
    return np.sqrt(np.average(squares, weights=point_volumes(*arrays(mesh))))


def order(errors):
    return np.log2(errors[0] / errors[-1]) / (len(errors) - 1)


def bent(dim, count):
    points, cells = arrays(meshing.square(count))
    if dim == 3:
        layers = np.stack([np.c_[points, np.full(len(points), z)] for z in np.linspace(0, 1, count)])
        points, cells = arrays(meshing.prisms(layers, cells))
    return Shape(points + 0.05 * np.sin(3 * np.roll(points, 1, 1)), cells)


@pytest.mark.parametrize(("dim", "counts"), [(2, (9, 17, 33)), (3, (7, 13))])
def test_laplace_is_of_second_order(dim, counts):
    errors = []
    for mesh in (bent(dim, count) for count in counts):
        exact = np.exp(2 * mesh.points[:, 0].numpy()) * np.sin(2 * mesh.points[:, -1].numpy())
        given = np.full_like(exact, np.nan)
        rim = mesh.boundary().cells.unique().numpy()
        given[rim] = exact[rim]
        errors.append(error(mesh, solve_laplace(mesh, given), exact))
    assert order(errors) == pytest.approx(2, abs=0.15)


def test_reaction_diffusion_is_of_second_order_on_a_growing_mode():
    errors = []
    for count in (9, 17, 33):
        mesh = meshing.square(count)
        mode = 1e-5 * np.cos(np.pi * mesh.points.numpy() * [1, 2]).prod(1)
        found = solve_reaction_diffusion(mesh, mode, [0.3, 1], step=1 / count)
        errors.append(error(mesh, found, np.outer(mode, np.exp((1 - 0.1 * np.pi**2) * np.array([0.3, 1])))))
    assert order(errors) == pytest.approx(2, abs=0.15)


def test_reaction_diffusion_is_of_second_order_on_a_standing_wave():
    """A·sn(bx | m) balances diffusion and the cubic reaction, and has no flux at its crests."""
    from scipy.special import ellipj, ellipk

    m = 0.8
    b = 1 / np.sqrt(0.02 * (1 + m))
    errors = []
    for count in (9, 17, 33):
        mesh = meshing.square(count)
        mesh = mesh.with_points((2 * mesh.points - 1) * ellipk(m) / b)
        wave = np.sqrt(2 * m / (1 + m)) * ellipj(b * mesh.points[:, 0].numpy(), m)[0]
        errors.append(
            error(mesh, solve_reaction_diffusion(mesh, wave, [1], step=2 / (count - 1))[:, 0], wave)
        )
    assert order(errors) == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize(("dim", "counts"), [(2, (17, 33, 65)), (3, (9, 17))])
def test_the_anisotropic_eikonal_is_of_first_order(dim, counts):
    fibre = np.array([0.8, -0.6, 0.5])[:dim]
    tensor, errors = 0.2 * np.eye(dim) + np.outer(fibre, fibre), []
    for mesh in (bent(dim, count) for count in counts):
        offsets = mesh.points.numpy() - 0.5
        exact = np.sqrt((offsets @ np.linalg.inv(tensor) * offsets).sum(1))
        errors.append(error(mesh, solve_eikonal(mesh, np.where(exact < 0.4, exact, np.inf), tensor), exact))
    assert 0.8 < order(errors) < 1.3


def test_potential_flow_converges_to_joukowskis():
    centre, angle, errors = -0.1 + 0.08j, 0.1, []
    circle = centre + (1 - centre) * np.exp(2j * np.pi * np.arange(20000) / 20000)
    body = circle + 1 / circle
    chord = 2 - body[np.abs(body - 2).argmax()]
    stream = np.exp(1j * angle) * chord / abs(chord)
    circulation = 4 * np.pi * (stream * np.conj(1 - centre)).imag
    for count in (32, 64, 128):
        mesh = meshing.airfoil(1 + (body - 2) / chord, count, radius=40)
        flow = solve_potential_flow(mesh, np.arange(count), angle)
        z = 2 + chord * (mesh.points.numpy()[1:] @ [1, 1j] - 1)
        roots = (z + np.array([[1], [-1]]) * np.sqrt(z * z - 4)) / 2
        zeta = np.where(np.abs(roots[0] - centre) > np.abs(roots[1] - centre), *roots)
        w = 1 / stream - stream * abs(1 - centre) ** 2 / (zeta - centre) ** 2
        w = (w + 1j * circulation / (2 * np.pi * (zeta - centre))) / (1 - zeta**-2) * chord / abs(chord)
        misses = np.abs(flow.velocity.numpy()[1:] @ [1, -1j] - w)
        errors.append(
            [misses.mean(), misses[: count - 1].mean(), abs(flow.circulation * abs(chord) / circulation - 1)]
        )
    assert (order(np.array(errors)) > 1.6).all()
    assert max(errors[-1]) < 3e-3


def test_solvers_refuse_what_they_cannot_solve():
    mesh = meshing.square(3)
    with pytest.raises(InputError, match="a value for each of 9"):
        solve_laplace(mesh, np.zeros(8))
    with pytest.raises(InputError, match="triangles in 2D or tetrahedra"):
        solve_laplace(mesh.boundary(), np.zeros(9))
    with pytest.raises(InputError, match="positive and rising"):
        solve_reaction_diffusion(mesh, np.zeros(9), [1, 0.5])
    with pytest.raises(InputError, match="must be finite"):
        solve_eikonal(mesh, np.full(9, np.inf))
