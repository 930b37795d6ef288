"""Matrix functions whose derivatives stay finite at repeated eigenvalues and singular values.

Each takes its value from a decomposition that is not differentiated. Corrections of value zero then supply
the derivatives, up to a given order.
"""

import torch
from torch import Tensor


def symmetric(a: Tensor) -> Tensor:
    return (a + a.mT) / 2


def skew(a: Tensor) -> Tensor:
    return (a - a.mT) / 2


def identity(a: Tensor) -> Tensor:
    return torch.eye(a.shape[-1], dtype=a.dtype, device=a.device)


def trace(a: Tensor) -> Tensor:
    return a.diagonal(0, -2, -1).sum(-1)[..., None, None]


def hat(w: Tensor) -> Tensor:
    """The 3×3 matrix of v ↦ w × v."""
    x, y, z = w.unbind(-1)
    zero = torch.zeros_like(x)
    return torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], -1).unflatten(-1, (3, 3))


def vee(a: Tensor) -> Tensor:
    return torch.stack([a[..., 2, 1], a[..., 0, 2], a[..., 1, 0]], -1)


def sylvester(s: Tensor, b: Tensor) -> Tensor:
    """The skew Ω with SΩ + ΩS = B, for a symmetric S and a skew B of size 2 or 3."""
    eps = torch.finfo(s.dtype).eps  # where there is no single solution, this picks a finite one
    if s.shape[-1] == 2:
        return b / (trace(s) + eps**2)
    rows = trace(s) * (1 + eps) * identity(s) - s
    adjugate = torch.linalg.cross(rows.roll(-1, -2), rows.roll(1, -2))
    determinant = (adjugate[..., 0, :] * rows[..., 0, :]).sum(-1, keepdim=True)
    return hat((adjugate * vee(b)[..., None, :]).sum(-1) / torch.where(determinant == 0, 1, determinant))


def nearest_rotation(a: Tensor, order: int = 3) -> Tensor:
    """The rotation R of size 2 or 3 with the greatest tr(RᵀA)."""
    if a.shape[-1] == 2:
        turn = trace(a) * identity(a) + 2 * skew(a)
        square = turn.square().sum((-2, -1), keepdim=True) / 2
        return torch.where(square == 0, identity(a), turn * torch.where(square == 0, 1, square).rsqrt())
    left, _, right = torch.linalg.svd(a.detach().nan_to_num(0, 0, 0))
    sign = torch.linalg.det(left @ right).sign()[..., None, None]
    rotation = torch.cat([left[..., :2], sign * left[..., 2:]], -1) @ right
    for _ in range(order.bit_length()):  # Newton's method: each step takes order k to 2k + 1
        rest = rotation.mT @ a
        turn = sylvester(symmetric(rest), 2 * skew(rest))
        turn = turn - turn.detach()
        square = turn @ turn
        rotation = rotation @ (identity(a) + turn + square / 2 + square @ turn / 6)
    return rotation


def logm(a: Tensor, order: int = 3) -> Tensor:
    """The logarithm of a symmetric positive definite matrix."""
    values, vectors = torch.linalg.eigh(a.detach().nan_to_num(0, 0, 0))
    larger, smaller = (
        pick(values[..., None], values[..., None, :]) for pick in (torch.maximum, torch.minimum)
    )
    excess = (larger - smaller) / smaller
    slopes = torch.where(excess == 0, 1, excess.log1p() / excess) / smaller  # divided differences of log

    def correction(change: Tensor) -> Tensor:
        return vectors @ (slopes * (vectors.mT @ (change - change.detach()) @ vectors)) @ vectors.mT

    logarithm = symmetric((vectors * values.log()[..., None, :]) @ vectors.mT + correction(a))
    for _ in range(order - 1):  # the chord method: each step gains one order
        logarithm = logarithm + correction(a - expm(logarithm))
    return logarithm


def expm(a: Tensor) -> Tensor:
    return torch.linalg.matrix_exp(a.contiguous())
