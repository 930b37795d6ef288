import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from kernel_checks import Contract, check_a_million_columns, error, kernel, random

from shapezoo.geometry import InputError, gauss_sum, read_shape
from shapezoo.geometry.kernels import gauss_distance, threads


@pytest.mark.parametrize("backend", ["numba", "dense"])
class TestOnTheCpu(Contract):
    pass


def test_a_million_columns():
    check_a_million_columns("numba")


def test_a_gaussian_convolved_with_a_gaussian():
    y = np.linspace(-12, 12, 2401)[:, None]
    x = np.array([[0.0], [0.7], [-2.0]])
    value = gauss_sum(x, y, np.exp(-(y[:, 0] ** 2)) * 0.01, 2.0)
    np.testing.assert_allclose(value, math.sqrt(math.pi * 4 / 5) * np.exp(-(x[:, 0] ** 2) / 5), rtol=1e-13)


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 300)), min_size=1, max_size=5))
def test_ragged_items_do_not_interact(sizes):
    x_sizes, y_sizes = map(list, zip(*sizes, strict=True))
    x, y, b = random((sum(x_sizes), 3), (sum(y_sizes), 3), (sum(y_sizes), 3))
    items = zip(x.split(x_sizes), y.split(y_sizes), b.split(y_sizes), strict=True)
    truth = torch.cat([kernel(xi, yi, 1.0) @ bi for xi, yi, bi in items])
    for backend in ("numba", "dense"):
        torch.testing.assert_close(
            gauss_sum(x, y, b, 1.0, x_sizes=x_sizes, y_sizes=y_sizes, backend=backend), truth
        )


def test_a_leading_batch_dimension_and_wide_weights():
    x, y, b = random((2, 5, 3), (2, 7, 3), (2, 7, 35))
    value = gauss_sum(x, y, b, 1.0)
    truth = torch.stack([kernel(x[k], y[k], 1.0) @ b[k] for k in range(2)])
    torch.testing.assert_close(value, truth)
    torch.testing.assert_close(*(torch.autograd.grad(v.square().sum(), (x, y, b)) for v in (value, truth)))


def test_sigma_has_a_gradient():
    x, y, b = random((5, 3), (6, 3), (6, 3))
    assert torch.autograd.gradcheck(gauss_sum, (x, y, b, torch.tensor(0.9).double().requires_grad_()))


def test_a_target_changed_in_place_is_a_new_target():
    x, a, y, b = (torch.randn(20, 3) for _ in range(4))
    assert gauss_distance(x, a, y, b, 1.0) > 1
    y.numpy()[:], b.numpy()[:] = x, a
    assert gauss_distance(x, a, y, b, 1.0) == 0


@pytest.mark.parametrize("diameters_away", [0, 1000])
def test_second_derivatives_of_a_narrow_kernel_in_float32(real_folder, diameters_away):
    folder = real_folder("hippocampus_pair")
    x = read_shape(folder / "source_3304.ply").points.float()
    diameter = float(torch.cdist(x, x).max())
    x, b, direction = x + diameters_away * diameter, torch.randn_like(x), torch.randn_like(x)

    def hessian_product(summed, dtype):
        q, p = (tensor.to(dtype, copy=True).requires_grad_() for tensor in (x, b))
        (gradient,) = torch.autograd.grad((p * summed(q, q, p, diameter / 100)).sum(), q, create_graph=True)
        return torch.autograd.grad(gradient, (q, p), direction.to(dtype))

    truth = hessian_product(lambda x, y, b, sigma: kernel(x, y, sigma) @ b, torch.float64)
    assert max(map(error, hessian_product(gauss_sum, torch.float32), truth)) < 1e-3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": torch.ones(4, 2)}, "N×D, M×D and M×E"),
        ({"b": torch.ones(5, 1)}, "N×D, M×D and M×E"),
        ({"sigma": 0.0}, "positive"),
        ({"sigma": math.nan}, "positive"),
        ({"x_sizes": [2, 9], "y_sizes": [2, 2]}, "add up"),
        ({"x_sizes": [-1, 4], "y_sizes": [2, 2]}, "add up"),
        ({"x_sizes": [1, 2]}, "batch items"),
        ({"backend": "fortran"}, "one of"),
    ],
)
def test_bad_arguments(change, message):
    arguments = {"x": torch.ones(3, 3), "y": torch.ones(4, 3), "b": torch.ones(4, 1), "sigma": 1.0}
    with pytest.raises(InputError, match=message):
        gauss_sum(**arguments | change)


@pytest.mark.parametrize("openmp", [True, False])
def test_follows_torchs_thread_count(monkeypatch, openmp):
    if not openmp:
        monkeypatch.setattr(threads, "_openmp_parallel", None)
    x, before, values = torch.randn(900, 3), torch.get_num_threads(), []
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            calls = []
            threads.on_threads(lambda calls=calls: calls.append(1), most=99)
            assert len(calls) == count
            values.append(gauss_sum(x, x, x, 1.0))
        with pytest.raises(ZeroDivisionError):
            threads.on_threads(lambda: 1 / 0, most=99)
    finally:
        torch.set_num_threads(before)
    assert torch.equal(*values)


def test_safe_beside_dataloader_workers_and_other_threads():
    x = torch.randn(900, 3)
    truth = gauss_sum(x, x, x, 1.0)  # the threads exist before the fork
    loader = torch.utils.data.DataLoader(
        range(4),
        num_workers=2,
        collate_fn=lambda _: gauss_sum(x, x, x, 1.0),
        timeout=60,
        multiprocessing_context="fork",
    )
    for value in loader:
        assert torch.equal(value, truth)
        assert torch.equal(gauss_sum(x, x, x, 1.0), truth)
    with ThreadPoolExecutor(4) as pool:
        assert all(
            torch.equal(value, truth) for value in pool.map(lambda _: gauss_sum(x, x, x, 1.0), range(8))
        )


def test_a_new_process_loads_the_compiled_code_and_needs_linear_memory():
    gauss_sum(*[torch.ones(2, 3)] * 3, 1.0)
    script = """
import resource, sys, torch
from shapezoo.geometry import gauss_sum
from shapezoo.geometry.kernels import _numba
x = torch.randn(30_000, 3)
gauss_sum(x[:2], x, x, 1.0)
assert _numba._kernel(4, 3, 3, 1, 1, 0, 0, 0).cache_hits
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
gauss_sum(x, x, x, 1.0, backend="numba")
grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
assert grown < 20_000 * (1024 if sys.platform == "darwin" else 1)
assert not {"pytorch_lightning", "torch_geometric", "wandb", "pyvista", "pykeops"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
