"""Flat space."""

import torch
from torch import Tensor

from .base import Manifold, check_size


class Euclidean(Manifold):
    """Rⁿ."""

    embedded = has_unit = True

    def __init__(self, n: int = 1) -> None:
        check_size("the dimension", n, 1)
        self.dim, self.shape = n, (n,)

    def project(self, x: Tensor) -> Tensor:
        return x

    def tangent(self, x: Tensor, v: Tensor) -> Tensor:
        return torch.broadcast_tensors(x, v)[1]

    def exp(self, x: Tensor, v: Tensor) -> Tensor:
        return x + v

    def log(self, x: Tensor, y: Tensor) -> Tensor:
        return y - x

    def transport(self, x: Tensor, v: Tensor, w: Tensor) -> Tensor:
        return torch.broadcast_tensors(x, v, w)[2]

    def connection(self, x: Tensor, u: Tensor, v: Tensor) -> Tensor:
        return torch.zeros_like(torch.broadcast_tensors(x, u, v)[2])

    def curvature(self, x: Tensor, u: Tensor, v: Tensor, w: Tensor) -> Tensor:
        return torch.zeros_like(torch.broadcast_tensors(x, u, v, w)[3])

    def frame(self, x: Tensor) -> Tensor:
        return torch.eye(self.dim, dtype=x.dtype, device=x.device).expand(*x.shape, self.dim)

    def __repr__(self) -> str:
        return f"Euclidean({self.dim})"
