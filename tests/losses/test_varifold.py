import math

import pytest
import torch
from helpers import circle, flipped, renumbered, sphere
from scipy.special import ive

from shapezoo.geometry import InputError, Shape, read_shape
from shapezoo.losses import VarifoldLoss

ORIENTATIONS = ["binet", "current", "gaussian"]


def value_and_gradient(loss, a, b):
    points = a.points.clone().requires_grad_()
    value = loss(a.with_points(points), b)
    return value.item(), torch.autograd.grad(value, points)[0]


def circles_product(r, s, sigma, orientation):
    """The integral over two concentric circles, in Bessel functions."""
    z = 2 * r * s / sigma**2
    angular = {"current": ive(1, z), "binet": (ive(0, z) + ive(2, z)) / 2, "gaussian": ive(0, z + 2)}
    return 4 * math.pi**2 * r * s * math.exp(-((r - s) ** 2) / sigma**2) * angular[orientation]


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_converges_to_the_closed_form_for_circles_at_second_order(orientation):
    terms = [(1, 1, 1), (1.5, 1.5, 1), (1, 1.5, -2)]
    truth = sum(weight * circles_product(r, s, 0.7, orientation) for r, s, weight in terms)
    loss = VarifoldLoss(0.7, orientation)
    coarse, fine = (abs(float(loss(circle(n), circle(n, 1.5))) / truth - 1) for n in (100, 200))
    assert fine < 1e-3
    assert coarse / fine == pytest.approx(4, rel=0.02)


def test_the_closed_form_for_spheres():
    def product(r, s):  # of currents: 8π² r² s² ∫ t exp(−r² − s² + 2rst) dt over [−1, 1]
        z = 2 * r * s
        return (
            16 * (math.pi * r * s) ** 2 * math.exp(-r * r - s * s) * (math.cosh(z) / z - math.sinh(z) / z**2)
        )

    value = VarifoldLoss(1.0, "current")(sphere(2000), sphere(2000, (1.5,) * 3))
    assert value == pytest.approx(product(1, 1) + product(1.5, 1.5) - 2 * product(1, 1.5), rel=5e-3)


@pytest.mark.parametrize("orientation", ORIENTATIONS)
@pytest.mark.parametrize("make", [lambda: circle(7, lobes=2), lambda: sphere(6)], ids=["curve", "surface"])
def test_first_and_second_derivatives(orientation, make):
    shape, loss = make(), VarifoldLoss([0.8, 2.5], orientation)
    points = [(shape.points + 0.2 * torch.randn_like(shape.points)).requires_grad_() for _ in range(2)]

    def function(p, q):
        return loss(shape.with_points(p), shape.with_points(q))

    assert torch.autograd.gradcheck(function, points, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, points, fast_mode=True)
    # The compiled first derivative, and the one in tensor operations that higher orders go through.
    torch.testing.assert_close(
        *(torch.autograd.grad(function(*points), points, create_graph=g) for g in (False, True))
    )


def test_only_binet_is_blind_to_orientation():
    a, b = sphere(), sphere(200, (1, 2, 1))
    for orientation in ORIENTATIONS:
        loss = VarifoldLoss(1.0, orientation)
        torch.testing.assert_close(loss(renumbered(a), b), loss(b, a))
        assert torch.isclose(loss(flipped(a, 0.5), b), loss(a, b)) == (orientation == "binet")


def test_scales_add():
    a, b = circle(), circle(lobes=3)
    torch.testing.assert_close(
        VarifoldLoss([0.3, 1.0])(a, b), VarifoldLoss(0.3)(a, b) + VarifoldLoss(1.0)(a, b)
    )


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_a_ragged_batch_equals_one_pair_at_a_time(orientation):
    a = [circle(n, lobes=3) for n in (20, 77, 300)]
    b = [circle(n, radius) for n, radius in ((50, 1.0), (9, 2.0), (120, 0.5))]
    a[1], b[1] = (shape.with_points(shape.points + 1e4) for shape in (a[1], b[1]))
    loss, points = VarifoldLoss(0.5, orientation, reduction="none"), [s.points.requires_grad_() for s in a]
    together, apart = loss(a, b), torch.stack([loss(*pair) for pair in zip(a, b, strict=True)])
    torch.testing.assert_close(together, apart)
    weights = torch.randn(3, dtype=torch.float64)
    torch.testing.assert_close(*(torch.autograd.grad(v, points, weights) for v in (together, apart)))
    torch.testing.assert_close(VarifoldLoss(0.5, orientation)(a, b), apart.mean())
    torch.testing.assert_close(VarifoldLoss(0.5, orientation, reduction="sum")(a, b), apart.sum())
    torch.testing.assert_close(loss(a, b[0]), loss(a, [b[0]] * 3))


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_a_constant_signal_and_constant_weights_scale_the_cross_term(orientation):
    shape, plain = circle(), VarifoldLoss(0.7, orientation)
    norm = circles_product(1, 1, 0.7, orientation)
    a = Shape(shape.points, shape.cells, point_fields={"f": torch.zeros(200)})
    b = Shape(shape.points, shape.cells, cell_fields={"f": torch.full((200,), 3)})
    value = VarifoldLoss(0.7, orientation, signal="f", signal_sigma=2.0)(a, b)
    assert value == pytest.approx(2 * norm * (1 - math.exp(-9 / 4)), rel=1e-3)
    weights = torch.zeros(200, dtype=torch.float64, requires_grad=True)
    value = plain(Shape(shape.points, shape.cells, weights), shape)
    assert value.item() == pytest.approx(norm, rel=1e-3)
    assert torch.autograd.grad(value, weights)[0].sum() == pytest.approx(-2 * norm, rel=1e-3)


def test_the_default_scale_is_fixed_once_and_stored():
    loss = VarifoldLoss().fit([circle(radius=r) for r in (2, 4, 9)])
    loss(circle(radius=100), circle(radius=200))
    restored = VarifoldLoss()
    restored.load_state_dict(loss.state_dict())
    assert restored.scales["sigma"] == pytest.approx([2], rel=1e-3)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_unit_does_not_matter_in_float32(unit):
    a, b = sphere().to(torch.float32), sphere(200, (1, 2, 1)).to(torch.float32)
    value, gradient = value_and_gradient(VarifoldLoss(), a, b)
    scaled = value_and_gradient(VarifoldLoss(), *(shape.with_points(shape.points * unit) for shape in (a, b)))
    assert scaled[0] / unit**4 == pytest.approx(value, rel=1e-5)
    assert (scaled[1] / unit**3 - gradient).norm() < 1e-4 * gradient.norm()


@pytest.mark.parametrize("diameters_away", [0, 1000])
@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_float32_follows_float64_on_hippocampi(real_folder, orientation, diameters_away):
    pair = [read_shape(real_folder("hippocampus_pair") / f"{name}_3304.ply") for name in ("source", "target")]
    shift = diameters_away * torch.cdist(pair[0].points, pair[0].points).max()
    pair = [shape.with_points((shape.points + shift).float()) for shape in pair]
    loss = VarifoldLoss(20.0, orientation)
    value, gradient = value_and_gradient(loss, *pair)
    exact, exact_gradient = value_and_gradient(loss, *(shape.to(torch.float64) for shape in pair))
    assert loss(*pair).dtype == torch.float32
    assert value == pytest.approx(exact, rel=1e-4)
    assert (gradient - exact_gradient).norm() < 1e-4 * exact_gradient.norm()


@pytest.mark.parametrize("orientation", ORIENTATIONS)
def test_faces_of_no_area(real_folder, orientation):
    a, b = (read_shape(real_folder("spines") / f"spine_00{k}.vtk").to(torch.float32) for k in (1, 2))
    a = Shape(a.points.requires_grad_(), torch.cat([a.cells, torch.tensor([[0, 0, 1], [2, 2, 2]])]))
    value = VarifoldLoss(orientation=orientation)(a, b)
    (first,) = torch.autograd.grad(value, a.points, retain_graph=True)
    (again,) = torch.autograd.grad(value, a.points, create_graph=True)
    (second,) = torch.autograd.grad(again.square().sum(), a.points)
    assert all(tensor.isfinite().all() for tensor in (value, first, second))


def test_equal_and_nearly_equal_shapes():
    shape, loss = sphere(1000).to(torch.float32), VarifoldLoss(0.5)
    value, gradient = value_and_gradient(loss, shape, shape)
    assert value == 0
    assert not gradient.any()
    for step in (1e-3, 1e-4, 1e-5):
        moved = shape.with_points(shape.points + torch.tensor([step, 0, 0]))
        value, gradient = value_and_gradient(loss, moved, shape)
        exact = value_and_gradient(loss, moved.to(torch.float64), shape.to(torch.float64))[1]
        assert value >= 0
        assert torch.cosine_similarity(gradient.flatten(), exact.flatten(), 0) > 0.8
        assert gradient.sum(0)[0] > 0


def test_a_domain_counts_as_its_boundary():
    square = [[0.0, 0], [1, 0], [1, 1], [0, 1]]
    domain = Shape(square, [[0, 1, 2], [0, 3, 2]])
    assert VarifoldLoss(1.0, "current")(domain, Shape.polyline(square, closed=True)) < 1e-14


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: VarifoldLoss(-1.0), "positive"),
        (lambda: VarifoldLoss(1.0, "oriented"), "binet, current, gaussian"),
        (lambda: VarifoldLoss()(circle(), sphere()), "differ in kind"),
        (lambda: VarifoldLoss()([circle()] * 2, [circle()] * 3), "differ in length"),
        (lambda: VarifoldLoss(signal="f")(circle(), circle()), "no field 'f'"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
