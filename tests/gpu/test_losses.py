import pytest
import torch
from devices import BACKENDS, DEVICE, cuda_only, never_waiting, setting
from helpers import sphere
from kernel_checks import error
from loss_cases import CASES, batches, derivatives

from shapezoo.geometry import Shape
from shapezoo.losses import SinkhornLoss, VarifoldLoss

DTYPES = [(torch.float32, 1e-4), (torch.float64, 1e-10)]


def to(pair, *args):
    return [[shape.to(*args) for shape in batch] for batch in pair]


def check_against_the_cpu(loss, reference, pair, dtype, tolerance, order=2):
    pair = to(pair, dtype)
    truths = derivatives(reference, *to(pair, torch.float64), order)
    for result, truth in zip(derivatives(loss, *to(pair, DEVICE), order), truths, strict=True):
        assert result.device.type == DEVICE and result.dtype == dtype
        assert error(result.cpu(), truth) < tolerance


@pytest.mark.parametrize(("dtype", "tolerance"), DTYPES)
@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("case", CASES)
def test_matches_the_cpu_to_second_order(case, backend, dtype, tolerance):
    make, *kind = CASES[case]
    check_against_the_cpu(make(backend=backend), make(backend="dense"), batches(*kind), dtype, tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), DTYPES)
def test_sinkhorn_matches_the_cpu(dtype, tolerance):
    check_against_the_cpu(SinkhornLoss(0.2), SinkhornLoss(0.2), batches("cloud", True), dtype, tolerance)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("diameters_away", [0, 1000])
def test_one_pair_far_from_the_origin(backend, diameters_away):
    shapes = sphere(3000), sphere(2000, (1, 1.3, 1))
    pair = [[shape.with_points(shape.points + 2 * diameters_away)] for shape in shapes]
    check_against_the_cpu(VarifoldLoss(0.3, backend=backend), VarifoldLoss(0.3), pair, *DTYPES[0], order=1)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("sizes", [(2000,), (40, 700, 9)])
def test_results_repeat_and_equal_shapes_are_at_distance_zero(backend, sizes):
    a, b = to(batches("surface", False, sizes), DEVICE, torch.float32)
    loss = VarifoldLoss(0.5, backend=backend)
    first = derivatives(loss, a, b, 1)
    for _ in range(5):
        assert all(map(torch.equal, derivatives(loss, a, b, 1), first))
    assert not any(result.any() for result in derivatives(loss, a, a, 1))


def test_second_derivatives_repeat_when_torch_is_told_to():
    pair, loss = to(batches("surface", False), DEVICE), VarifoldLoss(0.5)
    with setting(torch.use_deterministic_algorithms, True, False):
        assert all(map(torch.equal, derivatives(loss, *pair), derivatives(loss, *pair)))


@pytest.mark.parametrize("sizes", [(50,), (41, 33, 10)])
@pytest.mark.parametrize("case", CASES)
def test_no_trips_to_the_host(case, sizes):
    make, *kind = CASES[case]
    loss, pair = make(), to(batches(*kind, sizes), DEVICE, torch.float32)
    with never_waiting():
        derivatives(loss, *pair)


@pytest.mark.parametrize("backend", [*BACKENDS, None])
@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_autocast_and_tf32_leave_geometry_in_float32(backend, half):
    loss = SinkhornLoss(0.2) if backend is None else VarifoldLoss(0.5, backend=backend)
    pair = to(batches("surface", False), DEVICE, torch.float32)
    truths = derivatives(loss, *to(pair, torch.float64), 1)
    with torch.autocast(DEVICE, half), setting(torch.set_float32_matmul_precision, "medium", "highest"):
        results = derivatives(loss, *pair, 1)
    assert {result.dtype for result in results} == {torch.float32}
    assert max(map(error, results, truths)) < 1e-5


def with_cells(*cells):
    (a, *_), (b, *_) = to(batches("surface", False), DEVICE, torch.float32)
    return Shape(a.points, torch.cat([a.cells, torch.tensor(cells, device=DEVICE)])), b


def test_cells_without_area():
    flat, b = with_cells([0, 0, 1], [2, 2, 2])
    assert all(result.isfinite().all() for result in derivatives(VarifoldLoss(0.5), [flat], [b]))


@cuda_only
def test_cells_without_points():
    assert VarifoldLoss(0.5)(*with_cells([0, 1, 10**9])).isnan()
