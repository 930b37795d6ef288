"""The metric, its geodesics and its transport, against closed forms."""

import math

import numpy as np
import pytest
import torch
from helpers import circle, lumpy, moved, sphere
from scipy.integrate import quad
from scipy.spatial import ConvexHull

from shapezoo.geometry import InputError, Shape
from shapezoo.geometry.elastic import Sobolev
from shapezoo.geometry.elastic.sobolev.paths import joining, relaxed
from shapezoo.geometry.remesh import subdivide
from shapezoo.geometry.statistics import frechet_mean, tangent_pca

WEIGHTS = A0, A1, A2 = 1.0, 0.5, 0.1


def exact(weights=WEIGHTS):
    return Sobolev(weights, data="landmarks", align=False)


def icosphere(level):
    golden = (1 + 5**0.5) / 2
    points = np.array([np.roll([0, a, b * golden], k) for a in (1, -1) for b in (1, -1) for k in range(3)])
    cells = ConvexHull(points).simplices.astype(int)
    for _ in range(level):
        points, cells = subdivide(points, cells)
        points /= np.linalg.norm(points, axis=1, keepdims=True)
    return Shape(points, cells)


def specimen(kind):
    if kind in ("curve", "surface"):
        return lumpy(kind, 80).to(torch.float64)
    if kind == "arc":
        return Shape.polyline(torch.cat([circle(60).points[:40], torch.linspace(0, 1, 40)[:, None]], 1))
    ball = sphere(120)  # its unused points stay
    return Shape(ball.points, ball.cells[ball.points[ball.cells].mean(1)[:, 2] > 0.3])


def wave(shape, seed=0, size=0.2):
    mixing = torch.randn(shape.dim, shape.dim, generator=torch.Generator().manual_seed(seed)).double()
    return size * (0.7 * shape.points @ mixing + seed).sin()


KINDS = pytest.mark.parametrize("kind", ["curve", "arc", "surface", "cap"])


def test_fourier_modes_converge_at_second_order():
    errors = []
    for count in (30, 60):
        ring = circle(count, 2.0)
        v = circle(count).points[torch.arange(count) * 3 % count]
        errors.append(exact().inner(ring, v, v) / (4 * math.pi * (A0 + A1 * 1.5**2 + A2 * 1.5**4)) - 1)
    assert abs(errors[1]) < 0.01 and errors[0] / errors[1] == pytest.approx(4, rel=0.05)


def test_spherical_harmonics():
    errors = []
    for ball in (icosphere(3), icosphere(4)):
        v = ball.points * ball.points.roll(1, 1)  # three of degree 2, each with ∫Y² = 4π/15
        errors.append(abs(exact().inner(ball, v, v) / (4 * math.pi / 5 * (A0 + 6 * A1 + 36 * A2)) - 1))
        assert abs(exact().inner(ball, v, ball.points)) < 1e-9
    assert errors[1] < min(0.005, errors[0] / 2)


def test_a_rim_adds_no_bending():
    s = torch.linspace(0, 1, 201).double()[:, None]
    line, parabola = Shape.polyline(s * torch.tensor([0.6, 0.8])), s**2 * torch.tensor([1, 0])
    assert exact().inner(line, parabola, parabola) == pytest.approx(A0 / 5 + A1 * 4 / 3 + A2 * 4, rel=3e-3)
    cap = specimen("cap")
    plate = cap.with_points(cap.points * torch.tensor([1, 1, 0]))
    plain, bending = (exact((1e-9, *w)).inner(plate, plate.points, plate.points) for w in ((1, 0), (1, 1)))
    assert bending == pytest.approx(plain.item(), rel=1e-3)


@KINDS
def test_the_compiled_and_the_sparse_metric_are_the_torch_one(kind):
    shape, space = specimen(kind), exact()
    x, v = shape.points.clone().requires_grad_(), torch.randn_like(shape.points).requires_grad_()
    value = space.inner(shape.with_points(x), v, v)
    metric = space._metric(shape)
    wanted = [metric.mesh.at_vertices(part[None]) for part in (x, v, *torch.autograd.grad(value, (x, v)))]
    for found, truth in zip(metric.squared_norms(*wanted[:2]), [value.item(), *wanted[2:]], strict=True):
        assert np.abs(found - truth).max() < 1e-10 * np.abs(truth).max()
    assert space.inner(shape, v.detach(), v.detach()).item() == pytest.approx(value.item(), rel=1e-10)


@pytest.mark.parametrize(
    ("shape", "square"),
    [
        (circle(100), lambda r: 2 * math.pi * r * (A0 + A1 / r**2 + A2 / r**4)),
        (icosphere(3), lambda r: 4 * math.pi * r**2 * (A0 + 2 * A1 / r**2 + 4 * A2 / r**4)),
    ],
    ids=["circles", "spheres"],
)
def test_concentric(shape, square):
    def length(radius):
        return quad(lambda r: square(r) ** 0.5, 1, radius)[0]

    match = exact().match(shape, shape.with_points(3 * shape.points))
    assert match.converged and match.distance == pytest.approx(length(3), rel=5e-3)
    covered = [length(radius) / length(3) for radius in match.path.norm(dim=2).mean(1).tolist()]
    assert covered == pytest.approx(np.linspace(0, 1, len(covered)), abs=3e-3)
    speed = length(3) / square(1) ** 0.5
    assert (match.velocity * shape.points).sum(1).mean() == pytest.approx(speed, rel=5e-3)
    assert exact().exp(shape, speed * shape.points).points.norm(dim=1).mean() == pytest.approx(3, rel=5e-3)


def test_the_energy_converges_at_twice_the_degree():
    shape, excess = specimen("curve"), {}
    metric, start = exact()._metric(shape), shape.points.numpy()
    for size in (0.1, 0.05):
        path = joining(metric, start, start + wave(shape, size=size).numpy())
        bent = [relaxed(path.raised(k), metric.inverse(start), 100, 1e-14).path for k in (2, 3, 8)]
        *energies, least = (each.energy()[0] for each in (path, *bent))
        excess[size] = np.array(energies) / least - 1
    assert np.log2(excess[0.1] / excess[0.05]) == pytest.approx([2, 4, 6], abs=0.35)


@KINDS
def test_exp_undoes_log_and_distance_is_symmetric(kind):
    x, space = specimen(kind), exact()
    y = x.with_points(x.points + wave(x))
    there, back, used = space.match(x, y), space.match(y, x), x.cells.unique()
    assert there.converged and there.distance == pytest.approx(back.distance, rel=1e-4)
    assert space.distance(x, y) == pytest.approx(there.distance, rel=1e-3)
    assert (space.exp(x, there.velocity).points - y.points)[used].abs().max() < 2e-3
    assert (space.exp(x, there.velocity / 2).points - there.moved(0.5).points).abs().max() < 2e-3
    assert (space.transport(x, there.velocity, there.velocity) + back.velocity)[used].abs().max() < 2e-3
    assert space.distance(x, x) < 1e-12


@KINDS
def test_transport_keeps_inner_products(kind):
    x, space = specimen(kind), exact()
    v, w = wave(x), torch.stack([wave(x, 1), 1e-6 * wave(x, 2), torch.randn_like(x.points), 0 * x.points])
    carried = space.transport(x, v, w)
    before, after = space.inner(x, w[:, None], w), space.inner(space.exp(x, v), carried[:, None], carried)
    scale = before.diag().sqrt()
    assert ((after - before).abs() <= 1e-3 * scale * scale[:, None]).all()
    assert (carried[0] - w[0]).abs().max() > 5e-3


def test_half_a_turn_does_not_pass_through_a_point():
    x = specimen("curve")
    match = exact().match(x, x.with_points(-x.points))
    assert match.converged and match.path.std(1).min() > 0.1


def test_a_mirror_image_in_the_plane_is_folded():
    x = circle(40, lobes=3)
    match = Sobolev(data="landmarks").match(x, x.with_points(x.points * torch.tensor([1, -1])))
    assert (match.status, match.mirrored) == ("folded", True)


def test_a_geodesic_that_collapses_says_so():
    x = circle(12)
    with pytest.raises(InputError, match="cells collapse"):
        exact((1, 1, 0)).exp(x, -5 * x.points)


@pytest.mark.parametrize("kind", ["curve", "surface"])
def test_default_weights_give_distances_the_unit(kind):
    x = specimen(kind)
    y, shift = x.with_points(x.points + wave(x)), torch.ones_like(x.points) / x.dim**0.5
    space = Sobolev(data="landmarks")
    assert space.inner(x, shift, shift) == pytest.approx(1, rel=1e-3)
    large = Sobolev(data="landmarks").distance(moved(x, 1e4), moved(y, 1e4))
    assert large == pytest.approx(1e4 * space.distance(x, y).item(), rel=1e-5)
    weights = space.weights
    assert space.fitted(moved(x, 3.0)).weights == weights == Sobolev(**space.settings).weights


def test_the_karcher_mean_and_pca_of_points_on_a_geodesic():
    x, space = specimen("curve"), exact()
    v = wave(x)
    shapes = [space.exp(x, t * v) for t in (-1, 0.25, 0.75)]
    mean = frechet_mean(space, shapes, shapes[0], tolerance=1e-3)
    assert mean.converged and (mean.point.points - x.points).abs().max() < 1e-3
    first, *rest = tangent_pca(space, mean.point, mean.vectors).variances
    assert first == pytest.approx(0.8125 * space.inner(x, v, v).item(), rel=2e-3) and sum(rest) < 1e-5 * first


def test_motion_transfer_between_circles_keeps_the_distance_covered():
    frames, other = [circle(50, radius) for radius in (1, 1.2, 0.8)], circle(50, 1.5)
    space = Sobolev(WEIGHTS, data="landmarks")
    posed = moved(other)
    first, *later = space.transfer_motion(frames, posed)
    assert first is posed
    for frame, result, grows in zip(frames[1:], later, (True, False), strict=True):
        assert exact().distance(posed, result) == pytest.approx(
            space.match(frames[0], frame).distance, rel=2e-3
        )
        radii = (result.points - posed.points.mean(0)).norm(dim=1)
        assert radii.std() < 1e-4 and (radii.mean() > 1.5) == grows


def test_harmonics_on_irregular_triangles():
    points = np.random.default_rng(0).normal(size=(5000, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    ball = Shape(points, ConvexHull(points).simplices.astype(int))
    v = ball.points * ball.points.roll(1, 1)
    for weights, factor, error in (((1, 0, 0), 1, 0.003), ((1e-9, 1, 0), 6, 0.003), ((1e-9, 0, 1), 36, 0.14)):
        assert exact(weights).inner(ball, v, v) == pytest.approx(4 * math.pi / 5 * factor, rel=error)
