"""The Gaussian × Binet varifold loss as KeOps users write it: `Vi`/`Vj` reductions under autograd.

It follows the pattern of KeOps' LDDMM tutorial, and gives KeOps every advantage that keeps to it: each
reduction is built once, the width is a tensor that stays on the device, and what does not depend on the
moving points can be worked out ahead. Like the tutorial it divides by each cell's mass, so cells without
mass give NaN. It shares no code with shapezoo. Cells are segments or triangles.
"""

from collections.abc import Callable, Sequence
from functools import cache

import torch
from pykeops.torch import Pm, Vi, Vj
from torch import Tensor

Atoms = tuple[Tensor, Tensor, Tensor]
Sizes = Sequence[int]


def atoms(points: Tensor, cells: Tensor) -> Atoms:
    """The centre, unit tangent or normal, and mass of each cell."""
    first, *others = (points.index_select(0, column) for column in cells.T)
    if len(others) == 1:
        vectors = others[0] - first
    else:
        vectors = torch.linalg.cross(others[0] - first, others[1] - first) / 2
    masses = vectors.norm(dim=1, keepdim=True)
    return sum(others, first) / cells.shape[1], vectors / masses, masses


def product(sigma: float) -> Callable[..., Tensor]:
    """⟨μ, ν⟩ as a function of two sets of atoms and, for a batch, KeOps' ranges."""

    @cache
    def reduction(dim: int, dtype: torch.dtype, device: torch.device) -> tuple[Callable[..., Tensor], Tensor]:
        x, y, u, v, mass = Vi(0, dim), Vj(1, dim), Vi(2, dim), Vj(3, dim), Vj(4, 1)
        gamma = Pm(5, 1)
        kernel = (-x.sqdist(y) * gamma).exp() * (u | v) ** 2
        return (kernel * mass).sum_reduction(axis=1), torch.tensor([sigma**-2], dtype=dtype, device=device)

    def inner(mu: Atoms, nu: Atoms, ranges: tuple[Tensor, ...] | None = None) -> Tensor:
        (x, u, m), (y, v, n) = mu, nu
        reduce, gamma = reduction(x.shape[1], x.dtype, x.device)
        # Left to itself, KeOps sends CPU tensors to a GPU if it sees one.
        backend = "GPU" if x.is_cuda else "CPU"
        return (m * reduce(x, y, u, v, n, gamma, ranges=ranges, backend=backend)).sum()

    return inner


def block_diagonal(rows: Sizes, columns: Sizes, device: torch.device) -> tuple[Tensor, ...]:
    """KeOps' ranges for a batch whose item k has rows[k] × columns[k] pairs."""
    i, j = (torch.tensor([0, *sizes]).cumsum(0).unfold(0, 2, 1).contiguous() for sizes in (rows, columns))
    i, j, slices = i.to(device), j.to(device), torch.arange(1, len(rows) + 1, device=device)
    return i, slices, j, j, slices, i


def keops_loss(sigma: float) -> Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]:
    """The squared distance as a function of (points, cells, target_points, target_cells)."""
    inner = product(sigma)

    def loss(points: Tensor, cells: Tensor, target_points: Tensor, target_cells: Tensor) -> Tensor:
        mu, nu = atoms(points, cells), atoms(target_points, target_cells)
        return inner(mu, mu) - 2 * inner(mu, nu) + inner(nu, nu)

    return loss


def keops_loss_to(
    sigma: float, target_points: Tensor, target_cells: Tensor
) -> Callable[[Tensor, Tensor], Tensor]:
    """The same as a function of (points, cells), with the target's atoms and self-term worked out once."""
    inner, nu = product(sigma), atoms(target_points, target_cells)
    constant = inner(nu, nu)

    def loss(points: Tensor, cells: Tensor) -> Tensor:
        mu = atoms(points, cells)
        return inner(mu, mu) - 2 * inner(mu, nu) + constant

    return loss


def keops_objective(
    sigma: float, points: Tensor, cells: Tensor, target_points: Tensor, target_cells: Tensor
) -> Callable[[Tensor], Tensor]:
    """The tutorial's objective in the momenta: the loss after ten Ralston steps, which autograd derives
    from the Hamiltonian. As there, the energy has no weight."""
    loss, dim = keops_loss_to(sigma, target_points, target_cells), points.shape[1]
    convolve = ((-Vi(0, dim).sqdist(Vj(1, dim)) * Pm(3, 1)).exp() * Vj(2, dim)).sum_reduction(axis=1)
    gamma, backend = points.new_tensor([sigma**-2]), "GPU" if points.is_cuda else "CPU"

    def slopes(q: Tensor, p: Tensor) -> tuple[Tensor, Tensor]:
        energy = (p * convolve(q, q, p, gamma, backend=backend)).sum() / 2
        force, velocity = torch.autograd.grad(energy, (q, p), create_graph=True)
        return velocity, -force

    def objective(p: Tensor) -> Tensor:
        q = points.detach().requires_grad_()
        for _ in range(10):
            dq, dp = slopes(q, p)
            later_dq, later_dp = slopes(q + dq / 15, p + dp / 15)
            q, p = q + (dq + 3 * later_dq) / 40, p + (dp + 3 * later_dp) / 40
        return loss(q, cells)

    return objective


def keops_batch_loss(
    sigma: float, sizes: Sizes, target_sizes: Sizes, device: torch.device | str = "cpu"
) -> Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]:
    """The mean over a ragged batch, as a function of the two sides' `pack`ed points and cells.

    `sizes` and `target_sizes` count the cells of each shape.
    """
    inner = product(sigma)
    own, cross, target = (
        block_diagonal(*pair, torch.device(device))
        for pair in ((sizes, sizes), (sizes, target_sizes), (target_sizes, target_sizes))
    )

    def loss(points: Tensor, cells: Tensor, target_points: Tensor, target_cells: Tensor) -> Tensor:
        mu, nu = atoms(points, cells), atoms(target_points, target_cells)
        return (inner(mu, mu, own) - 2 * inner(mu, nu, cross) + inner(nu, nu, target)) / len(sizes)

    return loss


def pack(points: Sequence[Tensor], cells: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The points and cells of several shapes, as those of one."""
    joined = torch.cat(list(cells))
    starts = torch.tensor([0, *(item.shape[0] for item in points[:-1])]).cumsum(0).to(joined.device)
    counts = torch.tensor([item.shape[0] for item in cells], device=joined.device)
    return torch.cat(list(points)), joined + starts.repeat_interleave(counts, output_size=len(joined))[
        :, None
    ]
