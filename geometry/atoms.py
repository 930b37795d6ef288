"""The barycentre, direction and mass of each segment or triangle."""

from functools import cache
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from .kernels.backends import fault
from .kernels.problem import Sizes
from .kernels.ragged import per_row


def atoms(corners: Tensor) -> tuple[Tensor, Tensor]:
    """Barycentres, and tangents or normals as long as the mass, of …×2×D segments or …×3×3 triangles."""
    first, *others = corners.unbind(-2)
    centres = sum(others, first) / corners.shape[-2]  # `mean` is ten times slower over so short an axis
    if len(others) == 1:
        return centres, others[0] - first
    return centres, torch.linalg.cross(others[0] - first, others[1] - first) / 2


def least_mass(dtype: torch.dtype) -> float:
    """Below this a cell counts as degenerate. Lengths are meant to be of the order of 1."""
    return torch.finfo(dtype).eps ** 1.5


def masses(vectors: Tensor) -> Tensor:
    """The lengths of the vectors, …×1, with a floor that keeps every derivative finite."""
    return vectors.square().sum(-1, keepdim=True).clamp(min=least_mass(vectors.dtype) ** 2).sqrt()


def roots(vectors: Tensor) -> Tensor:
    """√mass · direction. The Binet kernel times both masses is the square of two roots' inner product."""
    return vectors * masses(vectors).rsqrt()


def mesh_atoms(
    points: Tensor, cells: Tensor, sizes: Sizes, origins: Tensor, unit: float, rooted: bool
) -> tuple[Tensor, Tensor]:
    """The `atoms` of a ragged batch of meshes, or their `roots` if `rooted`.

    Args:
        points: N×D points of all the meshes.
        cells: Their cells, as rows of `points`.
        sizes: The number of cells of each mesh.
        origins: B×D constants to measure positions from. Barycentres far from their origin lose digits.
        unit: The length to measure positions and masses in.
    """
    compiled = type(points) in (Tensor, torch.nn.Parameter) and (points.is_cpu or _has_kernels(points.device))
    return (_Compiled.apply if compiled else _mesh_atoms)(points, cells, sizes, origins, unit, rooted)


def _has_kernels(device: torch.device) -> bool:
    # Their gradient is added up by atomics, which torch's own operations can do without when asked.
    return device.type == "cuda" and not (
        torch.are_deterministic_algorithms_enabled() or fault("triton", device)
    )


def _mesh_atoms(
    points: Tensor, cells: Tensor, sizes: Sizes, origins: Tensor, unit: float, rooted: bool
) -> tuple[Tensor, Tensor]:
    corners = points.index_select(0, cells.flatten()).view(*cells.shape, -1)
    first = corners[:, :1].detach()  # from any farther point, the edges of a fine mesh would lose digits
    centres, vectors = atoms((corners - first) / unit)
    centres = centres + (first[:, 0] - per_row(origins, sizes)) / unit
    return centres, roots(vectors) if rooted else vectors


class _Compiled(torch.autograd.Function):
    """`_mesh_atoms` as one loop each way. Up to thousands of cells, its fifty tensor operations would cost
    as much as the kernel sums that follow. Derivatives past the first still come from them."""

    @staticmethod
    def forward(ctx: Any, points: Tensor, cells: Tensor, *settings: Any) -> tuple[Tensor, Tensor]:
        sizes, origins, unit, rooted = ctx.settings = settings
        ctx.save_for_backward(points, cells)
        arrays, options = _arrays(points, cells, origins), (unit, rooted, least_mass(points.dtype))
        if points.is_cuda:
            return _loops(cuda=True).forward(*arrays, sizes, *options)
        loops = _loops(cuda=False)
        centres, vectors = loops.forward(*arrays, loops.counts(sizes), *options)
        return torch.from_numpy(centres), torch.from_numpy(vectors)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        points, cells = ctx.saved_tensors
        if torch.is_grad_enabled():
            outputs = _mesh_atoms(points, cells, *ctx.settings)
            (gradient,) = torch.autograd.grad(outputs, points, grads, create_graph=True)
        else:
            arrays, options = _arrays(points, cells, *grads), (*ctx.settings[2:], least_mass(points.dtype))
            gradient = _loops(cuda=points.is_cuda).backward(*arrays, *options)
            gradient = gradient if points.is_cuda else torch.from_numpy(gradient)
        return gradient, None, None, None, None, None


@cache
def _loops(cuda: bool) -> Any:
    return import_module("._atom_kernels" if cuda else "._atom_loops", __package__)


def _arrays(*tensors: Tensor) -> list[Any]:
    """What the loops read: NumPy arrays on the CPU, and tensors on CUDA."""
    return [t.contiguous() if t.is_cuda else t.detach().contiguous().numpy() for t in tensors]
