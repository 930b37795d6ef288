"""Rotation matrices."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from .base import Manifold, check_size
from .calculus import angle_over_sine, sinc, versinc
from .matrices import hat, identity, nearest_rotation, skew, symmetric, trace, vee
from .sphere import dot


class Rotations(Manifold):
    """SO(2) or SO(3), as matrices. The distance is the angle of the rotation between two, in radians."""

    embedded = True

    def __init__(self, n: int = 3) -> None:
        check_size("the size of a rotation", n, 2, 3)
        self.n, self.dim, self.shape = n, n * (n - 1) // 2, (n, n)

    def project(self, x: Tensor) -> Tensor:
        return nearest_rotation(x, self.order)

    def tangent(self, x: Tensor, v: Tensor) -> Tensor:
        return x @ skew(x.mT @ v)

    def inner(self, x: Tensor, u: Tensor, v: Tensor) -> Tensor:
        return (u * v).sum((-2, -1)) / 2

    def exp(self, x: Tensor, v: Tensor) -> Tensor:
        return x @ _rodrigues(skew(x.mT @ v))

    def log(self, x: Tensor, y: Tensor) -> Tensor:
        # Through the quaternion, which is well defined for a half turn too.
        turn = pad(x.mT @ y - x.mT @ x, (0, 3 - self.n) * 2)
        real, imaginary = quaternion(turn + identity(turn)).split([1, 3], -1)
        axis = 2 * imaginary * angle_over_sine(dot(imaginary, imaginary), real)
        return x @ hat(axis)[..., : self.n, : self.n]

    def transport(self, x: Tensor, v: Tensor, w: Tensor) -> Tensor:
        half = _rodrigues(skew(x.mT @ v) / 2)
        return x @ half @ x.mT @ w @ half

    def connection(self, x: Tensor, u: Tensor, v: Tensor) -> Tensor:
        return x @ symmetric(u.mT @ v)

    def curvature(self, x: Tensor, u: Tensor, v: Tensor, w: Tensor) -> Tensor:
        return (
            self.tangent(x, self.scalar(self.inner(x, v, w)) * u - self.scalar(self.inner(x, u, w)) * v) / 4
        )

    def frame(self, x: Tensor) -> Tensor:
        turns = hat(torch.eye(3, dtype=x.dtype, device=x.device))
        return self.before(x) @ turns[-self.dim :, : self.n, : self.n]

    @property
    def free(self) -> int:
        return self.n * (self.n - 1)

    def from_free(self, z: Tensor) -> Tensor:
        """Gram–Schmidt on all rows but the last."""
        first, second = z[..., : self.n], z[..., self.n :]
        first = first * dot(first, first).rsqrt()
        if self.n == 2:
            return torch.stack([first, torch.stack([-first[..., 1], first[..., 0]], -1)], -2)
        second = second - dot(first, second) * first
        second = second * dot(second, second).rsqrt()
        return torch.stack([first, second, torch.linalg.cross(first, second)], -2)

    def to_free(self, points: Tensor) -> Tensor:
        return points[:, :-1].flatten(1)

    def __repr__(self) -> str:
        return f"Rotations({self.n})"


def _rodrigues(a: Tensor) -> Tensor:
    square = a.square().sum((-2, -1), keepdim=True) / 2
    return identity(a) + sinc(square) * a + versinc(square) * (a @ a)


def quaternion(rotation: Tensor) -> Tensor:
    """The unit quaternion (w, x, y, z) of a 3×3 rotation, with w ≥ 0."""
    total, axis = trace(rotation), vee(rotation - rotation.mT)[..., None]
    top = torch.cat([1 + total, axis.mT], -1)
    rest = torch.cat([axis, rotation + rotation.mT + (1 - total) * identity(rotation)], -1)
    outer = torch.cat([top, rest], -2)  # 4qqᵀ: its largest row is the most accurate
    row = outer.take_along_dim(outer.diagonal(0, -2, -1).argmax(-1)[..., None, None], -2)[..., 0, :]
    return torch.where(row[..., :1] < 0, -row, row) * dot(row, row).rsqrt()
