"""The grid and the cutoff against the direct sum in float64. Each layout compiles, so these share a few."""

import itertools
import math

import pytest
import torch
from kernel_checks import error

from shapezoo.geometry import gauss_sum, read_shape
from shapezoo.geometry.kernels import _grid, _near, _numba, backends, gauss_distance, gauss_gradients
from shapezoo.losses import VarifoldLoss

WAYS = pytest.mark.parametrize(("way", "sigma"), [("grid", 0.5), ("near", 0.02)])


@pytest.fixture
def used(monkeypatch):
    """The ways that sums in float32 take, and the most pairs that any direct one has."""
    ways = type("Ways", (set,), {"pairs": 0})()
    for name, module in (("grid", _grid), ("near", _near)):
        monkeypatch.setattr(module, "reduce", lambda *a, n=name, f=module.reduce: ways.add(n) or f(*a))

    def direct(problem, boxes=None, reduce=_numba.reduce):
        if boxes is None and problem.x.dtype == torch.float32:
            ways.pairs = max(ways.pairs, len(problem.x) * len(problem.y))
        return reduce(problem, boxes)

    monkeypatch.setattr(_numba, "reduce", direct)
    monkeypatch.setattr(backends, "_backend", backends._backend.__wrapped__)
    return ways


def sphere(count, dim=3):
    return torch.nn.functional.normalize(torch.randn(count, dim))


def errors(function, *tensors):
    """Of the outputs in float32, and of their derivatives, against the same in float64."""
    results = []
    for dtype in (torch.float32, torch.float64):
        inputs = [tensor.to(dtype, copy=True).requires_grad_() for tensor in tensors]
        outputs = function(*inputs)
        pulls = [torch.arange(part.numel()).sin().add(1e-3).view_as(part).to(part) for part in outputs]
        results.append([*outputs, *torch.autograd.grad(outputs, inputs, pulls)])
    return max(map(error, *results))


@WAYS
def test_sums_and_their_gradients(used, way, sigma):
    inputs = sphere(5000) + 100, sphere(4000) + 100, torch.randn(4000, 3)
    assert errors(lambda *tensors: [gauss_sum(*tensors, sigma)], *inputs) < 2e-5
    assert used == {way}


def test_in_the_plane(used):
    x, a = torch.rand(4000, 2), torch.randn(4000, 2)
    assert errors(lambda q, p: gauss_gradients(q, p, q, p, 0.05), x, a) < 1e-4
    assert used == {"grid"}


@WAYS
def test_second_derivatives(used, way, sigma):
    x, a, y, b = sphere(4000), torch.randn(4000, 3), sphere(4500), torch.randn(4500, 3)
    assert errors(lambda q, p: gauss_gradients(q, p, q, p, sigma), x, a) < 1e-4
    assert errors(lambda *tensors: gauss_gradients(*tensors, sigma), x, a, y, b) < 1e-4
    assert used == {way}


def test_second_derivatives_of_the_distance_of_close_measures(used):
    x, a = sphere(4000), torch.rand(4000, 3)

    def gradients(*tensors):
        return torch.autograd.grad(gauss_distance(*tensors, 0.5), tensors, create_graph=True)

    assert errors(gradients, x, a, x * 1.002, a) < 1e-3
    assert used == {"grid"}


@WAYS
def test_equal_measures_are_at_distance_zero(used, way, sigma):
    x, a = sphere(20_000).requires_grad_(), torch.randn(20_000, 3)
    value = gauss_distance(x, a, x.detach().clone(), a.clone(), sigma, power=2)
    assert value == 0
    assert not torch.autograd.grad(value, x)[0].any()
    assert used == {way}


@pytest.mark.parametrize(("way", "sigma"), [("grid", 300), ("grid", 30), ("grid", 10), ("near", 1.5)])
def test_neighbouring_frames_of_a_heartbeat(real_folder, used, way, sigma):
    frames = [read_shape(path).to(torch.float32) for path in sorted(real_folder("heartbeat").glob("*.obj"))]
    a, b = min(itertools.pairwise(frames), key=lambda pair: (pair[0].points - pair[1].points).norm())
    assert errors(lambda points: [VarifoldLoss(sigma)(a.with_points(points), b)], a.points) < 1e-4
    assert used == {way}


@pytest.mark.parametrize(
    "awkward",
    [
        lambda x: torch.cat([x, 1e3 * torch.randn(60, 3), torch.full((1, 3), 1e15)]),
        lambda x: x + 1e3 * (torch.rand(len(x), 1) < 0.5),
        lambda x: x * torch.tensor([1, 1, 0]),
        lambda x: 100 * x[:, :1].expand(-1, 3),
        lambda x: x * 0,
    ],
    ids=["outliers", "pieces", "flat", "thin", "one point"],
)
def test_awkward_clouds_stay_right_and_never_take_all_pairs(used, awkward):
    x = awkward(sphere(20_000))
    b = torch.rand(len(x), 3)
    assert error(gauss_sum(x, x, b, 0.5)[-300:], gauss_sum(x[-300:].double(), x, b, 0.5)) < 1e-5
    assert used.pairs < len(x) ** 2 / 100


def test_shapes_far_apart_have_the_sum_of_their_norms(used):
    x, a = sphere(10_000), torch.rand(10_000, 3)
    norm = (gauss_sum(x.double(), x, a, 0.5) * a).sum()
    assert error(gauss_distance(x, a, x + 500, a, 0.5), 2 * norm) < 1e-5
    assert used == {"grid"}
    assert not gauss_sum(x, x + 500, a, 0.5).any()


def test_nan_is_not_hidden():
    x, b = sphere(4000), torch.ones(4000, 3)
    broken = x.index_fill(0, torch.tensor([7]), math.nan)
    assert gauss_sum(broken, x, b, 0.5).isnan().any(1).nonzero().tolist() == [[7]]
    assert gauss_sum(x, broken, b, 0.5).isnan().all()
    assert gauss_distance(broken, b, x, b, 0.5).isnan()


def test_an_item_of_a_batch_gets_what_it_would_alone(used):
    sizes = {"x_sizes": [5, 0, 4000, 3000, 7, 2000], "y_sizes": [9, 3, 3000, 4000, 0, 0]}
    x, y = (sphere(sum(counts)) for counts in sizes.values())
    items = list(zip(x.split(sizes["x_sizes"]), y.split(sizes["y_sizes"]), strict=True))
    assert torch.equal(
        gauss_sum(x, y, y, 0.5, **sizes), torch.cat([gauss_sum(u, v, v, 0.5) for u, v in items])
    )
    alone = torch.cat([gauss_distance(u, u, v, v, 0.5) for u, v in items])
    torch.testing.assert_close(gauss_distance(x, x, y, y, 0.5, **sizes), alone)
    assert used == {"grid"}


def test_float64_and_a_named_backend_stay_direct(used):
    x = sphere(4000)
    assert error(gauss_sum(x, x, x, 0.5, backend="numba"), gauss_sum(x.double(), x, x, 0.5)) < 1e-6
    assert not used


@WAYS
def test_threads_and_reduced_precision_change_nothing(way, sigma):
    x, before = sphere(4000), torch.get_num_threads()
    truth = gauss_sum(x, x, x, sigma)
    try:
        torch.set_num_threads(before + 1)
        torch.set_float32_matmul_precision("medium")
        with torch.autocast("cpu", torch.bfloat16):
            assert error(gauss_sum(x, x, x, sigma), truth) < 1e-6
    finally:
        torch.set_num_threads(before)
        torch.set_float32_matmul_precision("highest")
