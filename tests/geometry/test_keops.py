"""KeOps on the CPU. Each formula compiles for seconds, so these tests share three."""

import shutil
from importlib.util import find_spec

import pytest
import torch
from helpers import sphere
from kernel_checks import check_a_million_columns, check_reduce, error, finish, in_new_process

from shapezoo.geometry import InputError, gauss_sum
from shapezoo.geometry.kernels import backends
from shapezoo.losses import VarifoldLoss

pytestmark = pytest.mark.skipif(not find_spec("pykeops"), reason="KeOps is not installed")
needs_compiler = pytest.mark.skipif(not shutil.which("g++"), reason="KeOps needs a C++ compiler")


@needs_compiler
@pytest.mark.parametrize(("dtype", "power", "sums"), [(torch.float32, 2, True), (torch.float64, 1, False)])
def test_reductions(dtype, power, sums):
    check_reduce("keops", dtype, power, sums, True)
    check_reduce("keops", dtype, power, sums, True, sizes=((40,), (50,)))


@needs_compiler
def test_a_million_columns():
    check_a_million_columns("keops")


@needs_compiler
def test_the_loss_at_several_widths_compiles_nothing_new():
    from shapezoo.geometry.kernels import _keops

    a, b = ([sphere(n, axes).to(torch.float32) for n in (30, 70)] for axes in ((1, 1, 1), (1, 2, 1)))
    points = [shape.points.requires_grad_() for shape in a]
    VarifoldLoss(1.0, backend="keops")(a, b)
    formulas = len(_keops._reductions)
    values = [VarifoldLoss([0.3, 0.9], backend=backend)(a, b) for backend in ("keops", "dense")]
    assert len(_keops._reductions) == formulas
    assert error(*values) < 1e-5
    assert error(*(torch.cat(torch.autograd.grad(value, points)) for value in values)) < 1e-5


def rank():
    check_reduce("keops", torch.float32, 2, True, False)


@needs_compiler
def test_ranks_that_start_at_once_compile_once_and_quietly(tmp_path):
    compiler, log = tmp_path / "compiler", tmp_path / "log"
    compiler.write_text(f'#!/bin/sh\necho "$@" >> "{log}"\nexec g++ "$@"\n')
    compiler.chmod(0o755)
    environment = {
        "KEOPS_CACHE_FOLDER": str(tmp_path / "cache"),
        "CXX": str(compiler),
        "CUDA_VISIBLE_DEVICES": "",
    }
    ranks = [in_new_process(rank, **environment) for _ in range(2)]
    assert [finish(process) for process in ranks] == ["", ""]
    assert log.read_text().count("pykeops_cpp_") == 2  # the source and the output of one command
    assert not list(tmp_path.rglob("*.pkl"))


def without_a_compiler():
    x = torch.ones(2, 3)
    backends._PREFERRED["cpu"] = ("keops", "numba")
    for dim in (2, 3):
        assert backends.choose("auto", x.device, dim) == "numba"
    with pytest.raises(InputError, match=r"the keops backend cannot run on cpu: No C\+\+ compiler"):
        gauss_sum(x, x, x, 1.0, backend="keops")


def test_the_next_backend_takes_over_with_one_line(tmp_path):
    environment = {"KEOPS_CACHE_FOLDER": str(tmp_path), "PATH": "", "CXX": "", "CUDA_VISIBLE_DEVICES": ""}
    assert finish(in_new_process(without_a_compiler, **environment)) == (
        "The keops backend cannot run on cpu, so the next one takes over: No C++ compiler\n"
    )
