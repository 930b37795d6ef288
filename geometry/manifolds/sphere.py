"""Unit vectors."""

import math

import torch
from torch import Tensor

from .base import Manifold, check_size
from .calculus import angle_over_sine, sinc, versinc


def dot(u: Tensor, v: Tensor) -> Tensor:
    return (u * v).sum(-1, keepdim=True)


class Sphere(Manifold):
    """The unit sphere of dimension n, in Rⁿ⁺¹. Distances are in radians."""

    embedded = True

    def __init__(self, n: int = 2) -> None:
        check_size("the dimension", n, 1)
        self.dim, self.shape = n, (n + 1,)

    def project(self, x: Tensor) -> Tensor:
        return x * dot(x, x).rsqrt()

    def tangent(self, x: Tensor, v: Tensor) -> Tensor:
        return v - dot(x, v) * x

    def exp(self, x: Tensor, v: Tensor) -> Tensor:
        square = dot(v, v)
        return (1 - square * versinc(square)) * x + sinc(square) * v

    def log(self, x: Tensor, y: Tensor) -> Tensor:
        """For an antipode, one of the vectors of length π."""
        cosine = dot(x, y)
        across = self.tangent(x, y - torch.where(cosine < 0, -x, x))  # the small difference keeps its digits
        square = dot(across, across)
        opposite = (cosine < 0) & (square < (8 * torch.finfo(x.dtype).eps) ** 2)
        scaled = across * angle_over_sine(torch.where(opposite, 1, square), cosine)
        axis = torch.zeros_like(x).scatter(-1, x.abs().argmin(-1, keepdim=True), 1.0)
        return torch.where(opposite, math.pi * self.project(self.tangent(x, axis)), scaled)

    def transport(self, x: Tensor, v: Tensor, w: Tensor) -> Tensor:
        square = dot(v, v)
        return w - dot(v, w) * (versinc(square) * v + sinc(square) * x)

    def connection(self, x: Tensor, u: Tensor, v: Tensor) -> Tensor:
        return dot(u, v) * x

    def curvature(self, x: Tensor, u: Tensor, v: Tensor, w: Tensor) -> Tensor:
        return self.tangent(x, dot(v, w) * u - dot(u, w) * v)

    def frame(self, x: Tensor) -> Tensor:
        """The other axes, under the reflection that takes the last one to ±x."""
        axes = torch.eye(self.dim + 1, dtype=x.dtype, device=x.device)
        normal = x + torch.where(x[..., -1:] < 0, -axes[-1], axes[-1])
        return axes[:-1] - (2 * normal / dot(normal, normal))[..., :-1, None] * normal[..., None, :]

    def __repr__(self) -> str:
        return f"Sphere({self.dim})"
