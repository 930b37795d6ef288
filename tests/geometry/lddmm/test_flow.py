import math

import numpy as np
import pytest
import torch
from helpers import sphere

from shapezoo.geometry import InputError, Shape
from shapezoo.geometry.lddmm import Flow, hamiltonian, shoot


def state(count=12, dim=3, batch=()):
    return torch.randn(count, dim).double(), 0.4 * torch.randn(*batch, count, dim).double()


# Ralston's leading error is f′f′f, which is tangent to the level sets of any Hamiltonian: H gains an order.
@pytest.mark.parametrize(
    ("integrator", "order", "of_energy"), [("euler", 1, 1), ("ralston", 2, 3), ("rk4", 4, 4)]
)
def test_the_hamiltonian_is_conserved_to_the_integrators_order(integrator, order, of_energy):
    q, p = state()
    ends = [shoot(q, p, 1.0, steps=steps, integrator=integrator) for steps in (32, 64, 128)]
    drifts = [hamiltonian(*end, 1.0) - hamiltonian(q, p, 1.0) for end in ends]
    assert math.log2(drifts[1] / drifts[2]) == pytest.approx(of_energy, abs=0.25)
    a, b, c = map(torch.stack, ends)
    assert math.log2((a - b).norm() / (b - c).norm()) == pytest.approx(order, abs=0.25)


def test_shooting_solves_hamiltons_equations():
    from scipy.integrate import solve_ivp

    def slopes(_, flat):
        q, p = both = torch.tensor(flat).view(2, -1, 3).requires_grad_()
        energy = ((q[:, None] - q).square().sum(2).div(-(1.3**2)).exp() * (p @ p.T)).sum() / 2
        dq, dp = torch.autograd.grad(energy, both)[0]
        return torch.stack([dp, -dq]).flatten().numpy()

    start = state()
    truth = solve_ivp(slopes, (0, 1), torch.stack(start).flatten(), rtol=1e-10, atol=1e-10).y[:, -1]
    q, p, x = shoot(*start, 1.3, start[0], steps=40, integrator="rk4")
    np.testing.assert_allclose(torch.stack([q, p]).flatten(), truth, atol=1e-7)
    torch.testing.assert_close(x, q)


def test_a_batch_is_its_items_and_gradients_are_right():
    (q, p), x = state(4, 2, (3,)), torch.randn(5, 2).double()
    flow = Flow(q, p, 1.0, steps=2)
    for method in ("deform", "inverse", "jacobian"):
        each = [getattr(Flow(q, row, 1.0, steps=2), method)(x) for row in p]
        torch.testing.assert_close(getattr(flow, method)(x), torch.stack(each))
        assert torch.autograd.gradcheck(
            lambda q, p, x, method=method: getattr(Flow(q, p, 1.0, steps=2), method)(x),
            [part.clone().requires_grad_() for part in (q, p, x)],
            fast_mode=True,
        )


@pytest.mark.parametrize("time", [1.0, 0.4, -1.0, 2.5])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.float64, 1e-12)])
def test_the_inverse_undoes_the_flow(time, dtype, tolerance):
    flow, x = Flow(*(part.to(dtype) for part in state()), 1.0, steps=5), torch.randn(200, 3, dtype=dtype)
    assert (flow.deform(x, time) - x).norm(dim=1).max() > 0.2
    torch.testing.assert_close(flow.inverse(flow.deform(x, time), time), x, atol=tolerance, rtol=0)


def test_the_jacobian_is_the_derivative():
    flow, x = Flow(*state(), 1.0, steps=3), torch.randn(6, 3).double()
    truth = torch.autograd.functional.jacobian(lambda x: flow.deform(x).sum(0), x).transpose(0, 1)
    torch.testing.assert_close(flow.jacobian(x), truth)


def test_a_geodesic_can_be_taken_up_again():
    flow, x = Flow(*state(), 1.0, steps=20, integrator="rk4"), torch.randn(9, 3).double()
    torch.testing.assert_close(
        flow.at(0.5).deform(flow.deform(x, 0.5), 1.5), flow.deform(x, 2.0), atol=1e-5, rtol=0
    )
    assert flow.at(0.5).length == pytest.approx(flow.length)


def test_shapes_keep_all_but_their_points():
    flow, ball = Flow(*state(), 1.0), sphere(30)
    for cells in (None, ball.cells[:, :2], ball.cells, [[0, 1, 2, 3]]):
        count = 30 if cells is None else len(cells)
        shape = Shape(ball.points.float(), cells, torch.rand(count), {"f": torch.rand(30)})
        moved = flow.deform(shape)
        assert moved.cells is shape.cells and moved.weights is shape.weights and "f" in moved.point_fields
        assert moved.points.dtype == torch.float32
        torch.testing.assert_close(moved.points, flow.deform(shape.points.numpy()))


@pytest.mark.parametrize("dim", [2, 3])
def test_an_image_moves_with_its_points(dim):
    q, p = state(5, dim)
    flow, size = Flow(q, p / 2, 1.5, steps=3), (20, 24, 16)[:dim]
    affine = torch.eye(dim + 1).double()
    affine[:dim, :dim], affine[:dim, dim] = 0.3 * torch.eye(dim).flip(0), -3
    places = torch.cartesian_prod(*map(torch.arange, size)).double() @ affine[:dim, :dim].T - 3
    inner = (slice(5, -5),) * dim
    image = places.view(*size, dim)  # each voxel holds its own position, which interpolation keeps exact
    torch.testing.assert_close(
        flow.deform_image(image, affine)[inner], flow.inverse(places).view_as(image)[inner]
    )
    pulled = flow.deform_image(image, affine, inverse=True)
    torch.testing.assert_close(pulled[inner], flow.deform(places).view_as(image)[inner])
    labels = torch.randint(200, size, dtype=torch.uint8)
    nearest = ((flow.inverse(places).view_as(image)[inner] + 3) / 0.3).flip(-1).round().long()
    moved = flow.deform_image(labels.numpy(), affine)[inner]
    torch.testing.assert_close(moved, labels[nearest.unbind(-1)])
    assert (moved != labels[inner]).any()


def test_bad_arguments_are_named():
    q, p = state()
    with pytest.raises(InputError, match="must be C×D"):
        Flow(q, p[1:], 1.0)
    with pytest.raises(InputError, match="must be C×D"):
        Flow(q, p, 1.0).deform(torch.zeros(4, 2))
    with pytest.raises(InputError, match="ralston"):
        shoot(q, p, 1.0, integrator="leapfrog")
