"""The Triton kernels without a GPU. Triton chooses between interpreter and compiler once, at import."""

from importlib.util import find_spec

import pytest
import torch
from helpers import circle, sphere
from kernel_checks import check_reduce, finish, in_new_process

from shapezoo.geometry import InputError, gauss_sum
from shapezoo.geometry.atoms import _mesh_atoms, least_mass
from shapezoo.geometry.kernels.problem import Problem
from shapezoo.losses import ShapeBatch

pytestmark = pytest.mark.skipif(not find_spec("triton"), reason="Triton is not installed")


def reductions():
    from shapezoo.geometry.kernels import _triton

    check_reduce("triton", torch.float32, 2, True, True)
    check_reduce("triton", torch.float32, 1, True, False, ((5,), (7,)), dim=1, channels=35)
    check_reduce("triton", torch.float64, 1, False, True, ((70, 0, 0, 33), (3, 2, 0, 5)), dim=5, channels=1)
    _triton._LEAST_SPAN = 4  # so that few columns are split into spans too
    check_reduce("triton", torch.float64, 2, True, True, ((3, 40, 2), (17, 5, 0)), dim=2, channels=2)


def atoms():
    from shapezoo.geometry import _atom_kernels

    for make, rooted in ((circle, True), (sphere, True), (sphere, False)):
        batch = ShapeBatch(map(make, (70, 6, 90)))
        points, cells, origins = batch.points.requires_grad_(), batch.cells, batch.first_points()
        cells[5, 1:] = cells[5, 0]
        settings = 0.25, rooted, least_mass(points.dtype)
        truth = _mesh_atoms(points, cells, batch.sizes, origins, *settings[:2])
        torch.testing.assert_close(
            _atom_kernels.forward(points, cells, origins, batch.sizes, *settings), truth
        )
        pulls = [torch.randn_like(part) for part in truth]
        gradient = _atom_kernels.backward(points, cells, *pulls, *settings)
        torch.testing.assert_close(gradient, torch.autograd.grad(truth, points, pulls)[0])
        cells[7, 1] = 10**9
        centres, _ = _atom_kernels.forward(points, cells, origins, batch.sizes, *settings)
        assert centres.isnan().any(1).nonzero().tolist() == [[7]]


@pytest.mark.parametrize("check", [reductions, atoms])
def test_in_the_interpreter(check):
    finish(in_new_process(check, TRITON_INTERPRET="1"))


def compile_for_hopper():
    import triton
    from triton.backends.compiler import GPUTarget

    from shapezoo.geometry import _atom_kernels
    from shapezoo.geometry.kernels import _triton

    def build(kernel, types, constants, warps):
        signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
        source = triton.compiler.ASTSource(kernel, signature, constants)
        built = triton.compile(source, GPUTarget("cuda", 90, 32), {"num_warps": warps})
        assert built.asm["cubin"]
        return built

    for dtype, pointer in ((torch.float64, "*fp64"), (torch.float32, "*fp32")):
        x = torch.ones(1, 3, dtype=dtype)
        constants = _triton.constants(Problem(x, x, x, x, 1.0, (1,), (1,), 2, True, True))
        built = build(_triton._kernel, [pointer] * 6 + ["*i64"] * 2 + ["i32"] * 3 + ["fp64"], constants, 1)
        assert built.metadata.shared == 0  # threads exchange nothing
    assert "ex2.approx" in built.asm["ptx"]
    constants, floats = {"DIM": 3, "CORNERS": 3, "ROOTED": True}, ["fp64"] * 2
    build(_atom_kernels._forward, ["*fp32", "*i64"] * 2 + ["*fp32"] * 2 + ["i32"] * 3 + floats, constants, 4)
    types = ["*fp32", "*i64", "*fp32", "*fp32", "*fp64", "i32", "i32", *floats]
    build(_atom_kernels._backward, types, constants, 4)


def test_the_kernels_compile_for_sm_90(tmp_path):
    finish(in_new_process(compile_for_hopper, TRITON_CACHE_DIR=str(tmp_path)))


def test_cpu_tensors_are_refused():
    with pytest.raises(
        InputError, match="triton backend cannot run on cpu: it needs tensors on a CUDA device"
    ):
        gauss_sum(*[torch.ones(2, 3)] * 3, 1.0, backend="triton")
