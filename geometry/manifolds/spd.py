"""Symmetric positive definite matrices."""

import torch
from torch import Tensor

from .base import Manifold, check_size
from .matrices import expm, identity, logm, skew, symmetric


class SPD(Manifold):
    """n×n matrices under the affine-invariant metric ⟨u, v⟩ = tr(x⁻¹u x⁻¹v), which has no unit."""

    def __init__(self, n: int = 3) -> None:
        check_size("the size of a matrix", n, 1)
        self.n, self.dim, self.shape = n, n * (n + 1) // 2, (n, n)

    def project(self, x: Tensor) -> Tensor:
        """The symmetric part, with any eigenvalue that is not positive raised to just above zero."""
        x = symmetric(x)
        values, vectors = torch.linalg.eigh(x.detach().nan_to_num(0, 0, 0))
        floor = 16 * torch.finfo(x.dtype).eps * values.abs().amax(-1, keepdim=True)
        return x + symmetric(
            (vectors * torch.where(values > 0, 0, floor - values)[..., None, :]) @ vectors.mT
        )

    def holds(self, points: Tensor, projected: Tensor) -> Tensor:
        return super().holds(points, projected) & (torch.linalg.cholesky_ex(symmetric(points)).info == 0)

    def tangent(self, x: Tensor, v: Tensor) -> Tensor:
        return symmetric(torch.broadcast_tensors(x, v)[1])

    def inner(self, x: Tensor, u: Tensor, v: Tensor) -> Tensor:
        inverse = _inverse(x)
        return (u * (inverse @ v @ inverse)).sum((-2, -1))

    def exp(self, x: Tensor, v: Tensor) -> Tensor:
        factor, whiten = _factors(x)
        return _congruent(factor, expm(_congruent(whiten, v)))

    def log(self, x: Tensor, y: Tensor) -> Tensor:
        factor, whiten = _factors(x)
        return _congruent(factor, self._whitened_log(whiten, x, y))

    def squared_distance(self, x: Tensor, y: Tensor) -> Tensor:
        return self._whitened_log(_factors(x)[1], x, y).square().sum((-2, -1))

    def _whitened_log(self, whiten: Tensor, x: Tensor, y: Tensor) -> Tensor:
        # The difference makes log(x, x) exactly 0, but would round a far smaller y away.
        plain, change = _congruent(whiten, y), _congruent(whiten, y - x)
        near = change.square().sum((-2, -1), keepdim=True) < 0.25
        return logm(torch.where(near, change + identity(x), plain), self.order)

    def transport(self, x: Tensor, v: Tensor, w: Tensor) -> Tensor:
        factor, whiten = _factors(x)
        return _congruent(factor @ expm(_congruent(whiten, v) / 2) @ whiten, w)

    def connection(self, x: Tensor, u: Tensor, v: Tensor) -> Tensor:
        return -symmetric(u @ _inverse(x) @ v)

    def curvature(self, x: Tensor, u: Tensor, v: Tensor, w: Tensor) -> Tensor:
        inverse = _inverse(x)
        return -symmetric(skew(u @ inverse @ v) @ inverse @ w)

    def frame(self, x: Tensor) -> Tensor:
        axes = symmetric(self._lower(torch.eye(self.dim, dtype=x.dtype, device=x.device)))
        return _congruent(self.before(_factors(x)[0]), axes / axes.norm(dim=(1, 2), keepdim=True))

    @property
    def free(self) -> int:
        return self.dim

    def from_free(self, z: Tensor) -> Tensor:
        """L·exp(D)·Lᵀ, with D diagonal and L unit lower triangular."""
        lower = self._lower(z)
        unit = lower.tril(-1) + identity(lower)
        return symmetric((unit * lower.diagonal(0, -2, -1).exp()[..., None, :]) @ unit.mT)

    def to_free(self, points: Tensor) -> Tensor:
        factor = _factors(points)[0]
        diagonal = factor.diagonal(0, -2, -1)
        lower = (factor / diagonal[..., None, :]).tril(-1) + torch.diag_embed(2 * diagonal.log())
        return lower[:, *torch.tril_indices(self.n, self.n)]

    def _lower(self, z: Tensor) -> Tensor:
        """Lower triangular matrices, filled row by row."""
        rows = torch.arange(self.n, device=z.device)
        return z[..., ((rows * (rows + 1) // 2)[:, None] + rows).clamp(max=self.dim - 1)].tril()

    def __repr__(self) -> str:
        return f"SPD({self.n})"


def _factors(x: Tensor) -> tuple[Tensor, Tensor]:
    """L with x = LLᵀ, and its inverse. Both are NaN where x is not positive definite."""
    factor, info = torch.linalg.cholesky_ex(symmetric(x))
    factor = torch.where(info[..., None, None] == 0, factor, torch.nan)
    return factor, torch.linalg.solve_triangular(factor, identity(x), upper=False)


def _inverse(x: Tensor) -> Tensor:
    whiten = _factors(x)[1]
    return whiten.mT @ whiten


def _congruent(a: Tensor, x: Tensor) -> Tensor:
    return symmetric(a @ x @ a.mT)
