"""Kendall's shape space: landmarks without their place, size and rotation.

It is the sphere of centred configurations of unit size, divided by the rotations. A point is any one of its
pre-shapes x, and a tangent vector is horizontal at that pre-shape: centred, across x, and with xᵀv symmetric.
"""

import torch
from torch import Tensor

from .base import Manifold, check_size
from .matrices import nearest_rotation, skew, sylvester
from .sphere import Sphere


class Kendall(Manifold):
    """Shapes of k landmarks in m = 2 or 3 dimensions, as k×m matrices. Mirror images differ.

    Points may be given as raw landmarks. Distances are Procrustes angles, in radians.
    """

    landmarks = True

    def __init__(self, k: int, m: int = 2) -> None:
        check_size("the dimension of the landmarks", m, 2, 3)
        check_size("the number of landmarks", k, m + 1)
        self.k, self.m, self.shape = k, m, (k, m)
        self.dim = m * (k - 1) - 1 - m * (m - 1) // 2
        self._sphere = Sphere(k * m - 1)

    def _on_sphere(self, method: str, *matrices: Tensor) -> Tensor:
        return getattr(self._sphere, method)(*(a.flatten(-2) for a in matrices)).unflatten(-1, self.shape)

    def project(self, x: Tensor) -> Tensor:
        return self._on_sphere("project", x - x.mean(-2, keepdim=True))

    def align(self, x: Tensor, y: Tensor) -> Tensor:
        """The pre-shape of y, turned to lie closest to x."""
        y = self.project(y)
        return y @ nearest_rotation(y.mT @ x, self.order)

    def _twist(self, x: Tensor, u: Tensor, v: Tensor) -> Tensor:
        """The skew Ω for which v's part along the rotations is xΩ, if u = x. O'Neill's A_u v is −xΩ."""
        return sylvester(x.mT @ x, 2 * skew(u.mT @ v))

    def tangent(self, x: Tensor, v: Tensor) -> Tensor:
        x = self.project(x)
        v = self._on_sphere("tangent", x, v - v.mean(-2, keepdim=True))
        return v - x @ self._twist(x, x, v)

    def exp(self, x: Tensor, v: Tensor) -> Tensor:
        return self._on_sphere("exp", self.project(x), v)

    def log(self, x: Tensor, y: Tensor) -> Tensor:
        x = self.project(x)
        return self._on_sphere("log", x, self.align(x, y))

    def connection(self, x: Tensor, u: Tensor, v: Tensor) -> Tensor:
        x = self.project(x)
        return self.scalar(self.inner(x, u, v)) * x + x @ self._twist(x, u, v)

    def acceleration(self, x: Tensor, velocity: Tensor, second: Tensor) -> Tensor:
        """That of the horizontal curve, since the pre-shapes may turn as they go."""
        spin = self._twist(x, x, velocity)
        return self.tangent(x, second - (2 * velocity - x @ spin) @ spin)

    def transport(self, x: Tensor, v: Tensor, w: Tensor) -> Tensor:
        x = self.project(x)
        if self.m == 3:
            return super().transport(x, v, w)
        # In the plane the space is complex projective, and iv turns with v.
        along = self._on_sphere("transport", x, v, w)
        return along + self._on_sphere("transport", _quarter(x), _quarter(v), w) - w

    def curvature(self, x: Tensor, u: Tensor, v: Tensor, w: Tensor) -> Tensor:
        """The sphere's, and O'Neill's terms."""
        x = self.project(x)
        twists = u @ self._twist(x, v, w) + v @ self._twist(x, w, u) - 2 * w @ self._twist(x, u, v)
        return self.tangent(x, self._on_sphere("curvature", x, u, v, w) + twists)

    def frame(self, x: Tensor) -> Tensor:
        """The orthogonal complement of the translations, the scaling and the rotations."""
        x, axes = self.project(x), torch.eye(self.m, dtype=x.dtype, device=x.device)
        first, second = torch.tril_indices(self.m, self.m, -1)
        turns = self.before(x) @ skew(axes[first, :, None] * axes[second, None])
        shifts = axes[:, None].expand(*x.shape[:-2], self.m, *self.shape)
        others = torch.cat([shifts, self.before(x), turns], -3).flatten(-2).detach()
        basis = torch.linalg.qr(others.mT, mode="complete").Q[..., -self.dim :]
        return self.tangent(self.before(x), basis.mT.unflatten(-1, self.shape))

    def to_free(self, points: Tensor) -> Tensor:
        return self.align(self.mean(points), points).flatten(1)

    def __repr__(self) -> str:
        return f"Kendall({self.k}, {self.m})"


def _quarter(x: Tensor) -> Tensor:
    return torch.stack([-x[..., 1], x[..., 0]], -1)
