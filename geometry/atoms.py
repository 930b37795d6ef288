"""The barycentre, direction and mass of each segment or triangle."""

from typing import Any

import torch
from torch import Tensor

from .kernels.problem import Sizes
from .kernels.ragged import per_row


def atoms(corners: Tensor) -> tuple[Tensor, Tensor]:
    """Barycentres, and tangents or normals as long as the cell's mass, of …×2×D segments or …×3×3 triangles."""
    first, *others = corners.unbind(-2)
    if len(others) == 1:
        return corners.mean(-2), others[0] - first
    return corners.mean(-2), torch.linalg.cross(others[0] - first, others[1] - first) / 2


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
    compiled = points.is_cpu and type(points) in (Tensor, torch.nn.Parameter)
    return (_Compiled.apply if compiled else _mesh_atoms)(points, cells, sizes, origins, unit, rooted)


def _mesh_atoms(
    points: Tensor, cells: Tensor, sizes: Sizes, origins: Tensor, unit: float, rooted: bool
) -> tuple[Tensor, Tensor]:
    corners = points.index_select(0, cells.flatten()).view(*cells.shape, -1)
    centres, vectors = atoms((corners - per_row(origins, sizes)[:, None]) / unit)
    return centres, roots(vectors) if rooted else vectors


class _Compiled(torch.autograd.Function):
    """`_mesh_atoms` as one loop each way. Up to thousands of cells, its fifty tensor operations would cost
    the CPU as much as the kernel sums that follow. Derivatives past the first still come from them."""

    @staticmethod
    def forward(ctx: Any, points: Tensor, cells: Tensor, *settings: Any) -> tuple[Tensor, Tensor]:
        from . import _atom_loops

        sizes, origins, unit, rooted = ctx.settings = settings
        ctx.save_for_backward(points, cells)
        arrays = _arrays(points, cells, origins)
        centres, vectors = _atom_loops.forward(
            *arrays, _atom_loops.counts(sizes), unit, rooted, least_mass(points.dtype)
        )
        return torch.from_numpy(centres), torch.from_numpy(vectors)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        from . import _atom_loops

        points, cells = ctx.saved_tensors
        if torch.is_grad_enabled():
            outputs = _mesh_atoms(points, cells, *ctx.settings)
            (gradient,) = torch.autograd.grad(outputs, points, grads, create_graph=True)
        else:
            arrays = _arrays(points, cells, *grads)
            gradient = torch.from_numpy(
                _atom_loops.backward(*arrays, *ctx.settings[2:], least_mass(points.dtype))
            )
        return gradient, None, None, None, None, None


def _arrays(*tensors: Tensor) -> list[Any]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]
