"""What every backend of the kernel sums must do, on whatever device is torch's default."""

import math
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from shapezoo.geometry import gauss_sum
from shapezoo.geometry.kernels import gauss_distance, gauss_gradients
from shapezoo.geometry.kernels.backends import reduce
from shapezoo.geometry.kernels.problem import Problem

# Empty items on either side, and sizes on both sides of a tile of rows and a chunk of columns.
RAGGED = (3, 0, 130, 5, 1), (270, 4, 9, 0, 1)


def kernel(x, y, sigma):
    return torch.exp(-((x[:, None] - y[None]) ** 2).sum(-1) / sigma**2)


def random(*shapes, dtype=torch.float64):
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]


def error(value, truth):
    return float(((value.double() - truth).norm() / truth.norm()).detach())


def check_reduce(backend, dtype, power, with_sums, with_moments, sizes=RAGGED, dim=3, channels=3):
    """Compare one reduction with the formulas of `Problem`, written out in float64."""
    rows, columns = map(sum, sizes)
    shapes = (rows, dim), (columns, dim), (rows, channels), (columns, channels)
    x, y, a, b = inputs = [torch.randn(shape, dtype=dtype) for shape in shapes]
    sigma = 0.7 * dim**0.5
    problem = Problem(
        x, y, a if with_moments or power == 2 else None, b, sigma, *sizes, power, with_sums, with_moments
    )
    x, y, a, b = (tensor.double() for tensor in inputs)
    weights = kernel(x, y, sigma) * torch.block_diag(*map(torch.ones, *sizes)) * (a @ b.T) ** (power - 1)
    truths = weights @ b, ((weights * (a @ b.T))[:, :, None] * (x[:, None] - y)).sum(1)
    for value, truth, wanted in zip(reduce(problem, backend), truths, (with_sums, with_moments), strict=True):
        assert (value is not None) == wanted
        if wanted:
            assert (value.shape, value.dtype, value.device) == (truth.shape, dtype, truth.device)
            assert error(value, truth) < (1e-6 if dtype == torch.float32 else 1e-14), error(value, truth)


def check_distance(backend, power, sizes):
    """Compare values and gradients with the formula. Only the first item is a pair of equal measures."""
    rows, columns = map(sum, sizes)
    x, a, y, b = random((rows, 3), (rows, 3), (columns, 3), (columns, 3))
    y, b = (torch.cat([own[: sizes[0][0]], other[sizes[0][0] :]]).detach() for own, other in ((x, y), (a, b)))

    def product(x, a, y, b):
        return (kernel(x, y, 1.1) * (a @ b.T) ** power).sum()

    items = zip(x.split(sizes[0]), a.split(sizes[0]), y.split(sizes[1]), b.split(sizes[1]), strict=True)
    truth = torch.stack([product(*t[:2] * 2) - 2 * product(*t) + product(*t[2:] * 2) for t in items])
    value = gauss_distance(x, a, y, b, 1.1, power=power, x_sizes=sizes[0], y_sizes=sizes[1], backend=backend)
    torch.testing.assert_close(value, truth)
    torch.testing.assert_close(*(torch.autograd.grad(v.square().sum(), (x, a)) for v in (value, truth)))
    return value


def check_a_million_columns(backend, rows=4):
    """A running float32 total of a million positive terms would keep only four digits."""
    (x, a), (y, b) = torch.rand(2, rows, 3), torch.rand(2, 10**6, 3)
    sums, _ = reduce(Problem(x, y, a, b, 1.0, (rows,), (10**6,), 2, True, False), backend)
    x, y, a, b = (tensor.double() for tensor in (x[-4:], y, a[-4:], b))
    missed = error(sums[-4:], (kernel(x, y, 1.0) * (a @ b.T)) @ b)
    assert missed < 1e-6, missed


def in_new_process(function, **environment):
    """Start a test file's function where nothing is imported or compiled yet. `finish` waits for it."""
    script = f"import runpy; runpy.run_path({function.__code__.co_filename!r})[{function.__name__!r}]()"
    # Not all of sys.path, to which KeOps adds its cache.
    folders = filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders)} | environment
    pipe = subprocess.PIPE
    return subprocess.Popen(
        [sys.executable, "-c", script], env=environment, stdout=pipe, stderr=pipe, text=True
    )


def finish(process):
    """All that the process printed."""
    printed = "".join(process.communicate())
    assert process.returncode == 0, printed
    return printed


class Contract:
    """The tests of one backend, for a subclass that gives `backend` its values."""

    @pytest.mark.parametrize("power", [1, 2])
    @pytest.mark.parametrize("parts", [(True, True), (True, False), (False, True)])
    def test_a_ragged_reduction(self, backend, power, parts):
        check_reduce(backend, torch.float32, power, *parts)

    @pytest.mark.parametrize("power", [1, 2])
    def test_a_ragged_distance(self, backend, power):
        check_distance(backend, power, ((70, 0, 600, 5, 0, 2), (70, 4, 9, 0, 0, 200)))

    @pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-6), (torch.float64, 1e-14)])
    def test_value_and_gradients_follow_the_formula(self, backend, dtype, tolerance):
        inputs = random((70, 3), (600, 3), (600, 3), dtype=dtype)
        x, y, b = exact = [tensor.detach().double().requires_grad_() for tensor in inputs]
        value, truth = gauss_sum(*inputs, 0.8, backend=backend), kernel(x, y, 0.8) @ b
        assert value.dtype == dtype
        assert error(value, truth) < tolerance
        weights = torch.randn_like(value)
        pairs = (
            torch.autograd.grad(value, inputs, weights),
            torch.autograd.grad(truth, exact, weights.double()),
        )
        assert max(map(error, *pairs)) < 3 * tolerance

    def test_derivatives_to_fourth_order(self, backend):
        inputs = random((7, 2), (9, 2), (9, 1))
        x, y, b = inputs
        value = gauss_sum(x, y, b, 1.3, x_sizes=[3, 4], y_sizes=[4, 5], backend=backend)
        mask = torch.block_diag(torch.ones(3, 4), torch.ones(4, 5))
        value, truth = value.sin().sum(), ((kernel(x, y, 1.3) * mask) @ b).sin().sum()
        for _ in range(4):
            gradients = [torch.autograd.grad(scalar, inputs, create_graph=True) for scalar in (value, truth)]
            torch.testing.assert_close(*gradients)
            directions = [torch.randn_like(tensor) for tensor in inputs]
            value, truth = (
                sum((g * d).sum() for g, d in zip(gs, directions, strict=True)) for gs in gradients
            )

    @pytest.mark.parametrize("power", [1, 2])
    def test_distance_and_gradients(self, backend, power):
        inputs = x, a, y, b = random((5, 2), (5, 2), (4, 2), (4, 2))

        def product(x, a, y, b):
            return (kernel(x, y, 1.1) * (a @ b.T) ** power).sum()

        def distance(*tensors):
            return gauss_distance(*tensors, 1.1, power=power, backend=backend)

        torch.testing.assert_close(
            distance(*inputs)[0], product(x, a, x, a) + product(y, b, y, b) - 2 * product(*inputs)
        )
        assert torch.autograd.gradcheck(distance, inputs, fast_mode=True)
        assert torch.autograd.gradgradcheck(distance, inputs, fast_mode=True)
        assert torch.autograd.gradcheck(
            lambda y, b: distance(x.detach(), a.detach(), y, b), (y, b), fast_mode=True
        )
        assert torch.autograd.gradcheck(
            lambda a: distance(x.detach(), a, y.detach(), b.detach()), a, fast_mode=True
        )
        gradients = gauss_gradients(*inputs, 1.1, power=power, backend=backend)
        torch.testing.assert_close(gradients, torch.autograd.grad(product(*inputs), (x, a)))

    @pytest.mark.parametrize("own", [True, False])
    def test_the_gradients_have_gradients(self, backend, own):
        def gradients(x, a, *others):
            sizes = {"x_sizes": [2, 3], "y_sizes": [2, 3] if own else [4, 1]}
            return gauss_gradients(x, a, *(others or (x, a)), 1.1, backend=backend, **sizes)

        inputs = random(*[(5, 2)] * (2 if own else 4))
        assert torch.autograd.gradcheck(gradients, inputs, fast_mode=True)
        assert torch.autograd.gradcheck(lambda *tensors: gradients(*tensors)[0], inputs, fast_mode=True)

    def test_far_points_give_zero_and_nan_is_not_hidden(self, backend):
        x = torch.tensor([[1e3, 0, 0], [1e30, 0, 0], [math.nan, 0, 0], [0, 0, 0]])
        value = gauss_sum(x, torch.zeros(1, 3), torch.ones(1, 3), 1.0, backend=backend)[:, 0]
        torch.testing.assert_close(value, torch.tensor([0, 0, math.nan, 1]), equal_nan=True, rtol=0, atol=0)

    def test_autocast_and_strides_do_not_matter(self, backend):
        x, y, b = torch.randn(3, 60).T, torch.randn(100, 3)[::2], torch.randn(1, 3).expand(50, 3)
        with torch.autocast(x.device.type, torch.bfloat16):
            value = gauss_sum(x, y, b, 1.0, backend=backend)
        torch.testing.assert_close(value, kernel(x, y, 1.0) @ b)
