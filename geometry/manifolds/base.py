"""The interface of a manifold, with all that follows from its projection, exponential and logarithm."""

import math
from collections.abc import Callable
from copy import copy
from functools import reduce, wraps
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..errors import InputError
from ..precision import full_precision
from ..shape import as_float
from ..statistics import TangentPCA, frechet_mean, tangent_pca
from .calculus import derivative, root, runge_kutta

_OF_POINTS = (
    "project", "tangent", "exp", "log", "inner", "norm", "distance", "squared_distance", "transport",
    "connection", "curvature", "frame", "align",
)  # fmt: skip


class Manifold:
    """Points and tangent vectors are tensors that end in `shape`. Their leading dimensions broadcast.

    A subclass sets `shape` and `dim` and defines `project`, `exp` and `log`, and `inner` unless the metric is
    that of the surrounding space. All else follows by differentiation, and may be overridden for speed.

    Attributes:
        embedded: Whether the metric is a constant multiple of the surrounding one.
        has_unit: Whether distances are in the unit of the coordinates, and not pure numbers.
        landmarks: Whether `project` takes raw data to its point, so that no input is off the manifold.
        order: Derivatives are exact up to this order, wherever that costs extra.
    """

    shape: tuple[int, ...]
    dim: int
    embedded = False
    has_unit = False
    landmarks = False
    order = 3

    def __init_subclass__(cls) -> None:
        for name in _OF_POINTS:
            if not hasattr(getattr(cls, name, None), "__wrapped__") and hasattr(cls, name):
                setattr(cls, name, _taking_arrays(full_precision(getattr(cls, name))))
        for name in ("from_free", "to_free", "vector", "coordinates", "acceleration"):
            if not hasattr(getattr(cls, name), "__wrapped__"):
                setattr(cls, name, full_precision(getattr(cls, name)))

    def project(self, x: Tensor) -> Tensor:
        """The point that stands for x, which is x itself if it is on the manifold."""
        raise NotImplementedError

    def exp(self, x: Tensor, v: Tensor) -> Tensor:
        """The end of the geodesic from x with velocity v."""
        raise NotImplementedError

    def log(self, x: Tensor, y: Tensor) -> Tensor:
        """The velocity of a shortest geodesic from x to y."""
        raise NotImplementedError

    def inner(self, x: Tensor, u: Tensor, v: Tensor) -> Tensor:
        return (u * v).flatten(-len(self.shape)).sum(-1)

    def tangent(self, x: Tensor, v: Tensor) -> Tensor:
        """The tangential part of v."""
        return derivative(self.project, x, v)

    def norm(self, x: Tensor, v: Tensor) -> Tensor:
        return root(self.inner(x, v, v))

    def squared_distance(self, x: Tensor, y: Tensor) -> Tensor:
        """Smooth also where x = y."""
        v = self.log(x, y)
        return self.inner(x, v, v)

    def distance(self, x: Tensor, y: Tensor) -> Tensor:
        return root(self.squared_distance(x, y))

    def connection(self, x: Tensor, u: Tensor, v: Tensor) -> Tensor:
        """Γ(u, v) in the surrounding coordinates: ∇_u V = D_u V + Γ(u, V) for a field V."""

        def bend(w: Tensor) -> Tensor:
            """By differences of fourth order, which never ask `exp` for its derivatives at zero."""
            size = self.scalar(self.norm(x, w).detach())
            step = torch.finfo(x.dtype).eps ** (1 / 6) / torch.where(size > 0, size, 1)
            near, far = (self.exp(x, k * step * w) + self.exp(x, -k * step * w) - 2 * x for k in (1, 2))
            return torch.where(size > 0, (16 * near - far) / (12 * step**2), 0)

        return (bend(u - v) - bend(u + v)) / 4

    def acceleration(self, x: Tensor, velocity: Tensor, second: Tensor) -> Tensor:
        """The covariant acceleration of a curve through x, from its two plain derivatives."""
        return self.tangent(x, second if self.embedded else second + self.connection(x, velocity, velocity))

    def transport(self, x: Tensor, v: Tensor, w: Tensor) -> Tensor:
        """Carry w in parallel along t ↦ exp(x, tv), from t = 0 to 1."""

        def field(state: Tensor) -> Tensor:
            return torch.cat([state[1:2], -self.connection(state[0], state[1], state[1:])])

        state = torch.stack(torch.broadcast_tensors(x, v, w))
        steps = max(math.ceil(32 * float(self.norm(x, v).detach().max())), 1)
        for _ in range(steps):
            state = runge_kutta(field, state, 1 / steps)
        return self.tangent(self.exp(x, v), state[2])

    def curvature(self, x: Tensor, u: Tensor, v: Tensor, w: Tensor) -> Tensor:
        """R(u, v)w = ∇_u∇_v w − ∇_v∇_u w − ∇_[u,v] w, so that ⟨R(u, v)v, u⟩ is positive on a sphere."""
        x, u, v, w = torch.broadcast_tensors(x, u, v, w)

        def along(point: Tensor, direction: Tensor, field: Callable[[Tensor], Tensor]) -> Tensor:
            return derivative(field, point, direction) + self.connection(point, direction, field(point))

        def spread(vector: Tensor) -> Callable[[Tensor], Tensor]:
            return lambda point: self.tangent(point, vector)

        def twice(a: Tensor, b: Tensor) -> Tensor:
            outer = along(x, a, lambda point: along(point, spread(b)(point), spread(w)))
            return outer - along(x, along(x, a, spread(b)), spread(w))

        return twice(u, v) - twice(v, u)

    def frame(self, x: Tensor) -> Tensor:
        """An orthonormal basis at each point, as …×dim×shape. It need not vary smoothly."""
        size, at = math.prod(self.shape), self.before(x)
        axes = torch.eye(size, dtype=x.dtype, device=x.device).reshape(size, *self.shape)
        spanning = self.tangent(at, axes.expand(*x.shape[: -len(self.shape)], *axes.shape))
        gram = self.coordinates(at, spanning.unsqueeze(-len(self.shape) - 2), spanning)
        values, vectors = torch.linalg.eigh(gram.detach())
        mixing = (vectors[..., -self.dim :] / values[..., None, -self.dim :].sqrt()).mT
        return (mixing @ spanning.flatten(-len(self.shape))).unflatten(-1, self.shape)

    def coordinates(self, x: Tensor, frame: Tensor, v: Tensor) -> Tensor:
        """The components of v in an orthonormal frame at x."""
        return self.inner(self.before(x), frame, self.before(v))

    def vector(self, frame: Tensor, coordinates: Tensor) -> Tensor:
        """The tangent vector with these components."""
        flat = torch.einsum("...k,...kp->...p", coordinates, frame.flatten(-len(self.shape)))
        return flat.unflatten(-1, self.shape)

    def before(self, x: Tensor) -> Tensor:
        """With a new dimension just before `shape`, to broadcast against several vectors at each point."""
        return x.unsqueeze(-len(self.shape) - 1)

    def scalar(self, values: Tensor) -> Tensor:
        """One number for each point, shaped to multiply its vectors."""
        return values.reshape(values.shape + (1,) * len(self.shape))

    @property
    def free(self) -> int:
        """How many unconstrained numbers `from_free` takes."""
        return math.prod(self.shape)

    def from_free(self, z: Tensor) -> Tensor:
        """A smooth map onto the manifold, for the last layer of a network."""
        return self.project(z.unflatten(-1, self.shape))

    def to_free(self, points: Tensor) -> Tensor:
        """Numbers that `from_free` takes to the N points, close together where those are."""
        return points.flatten(1)

    def with_order(self, order: int) -> Self:
        """The same manifold, faster for work that needs derivatives only up to `order`."""
        other = copy(self)
        other.order = order
        return other

    def checked(self, points: Tensor | ArrayLike) -> Tensor:
        """N points, rid of their rounding. Any that are missing or off the manifold are refused by row."""
        points = as_float(points)
        points = points[:, None] if self.shape == (1,) and points.ndim == 1 else points
        if points.shape[1:] != self.shape or not len(points):
            wanted = "×".join(map(str, self.shape))
            raise InputError(f"points of {self} must be N×{wanted}, not {tuple(points.shape)}")
        _refuse(~points.flatten(1).isfinite().all(1), "missing or infinite values")
        projected = self.project(points)
        _refuse(~self.holds(points, projected), f"not on {self}")
        return projected

    def holds(self, points: Tensor, projected: Tensor) -> Tensor:
        """Whether each of N points is its projection, to about three decimals."""
        gaps = ((0 if self.landmarks else points - projected) + 0 * projected).flatten(1).norm(dim=1)
        return gaps <= 2e-3 * projected.flatten(1).norm(dim=1)

    def mean(self, points: Tensor | ArrayLike, weights: Tensor | ArrayLike | None = None) -> Tensor:
        """The Fréchet mean of N points."""
        points = self.checked(points)
        shares = points.new_ones(len(points)) if weights is None else as_float(weights).to(points)
        if shares.shape != points.shape[:1] or not ((shares >= 0).all() and 0 < shares.sum() < math.inf):
            raise InputError(f"expected {len(points)} weights, not negative and not all zero")
        # Spread data has several local means, so start from the best of a few of the points.
        some = torch.linspace(0, len(points) - 1, min(len(points), 256)).long()
        starts = points[some[:: math.ceil(len(some) / 16)]].detach()
        costs = self.with_order(1).squared_distance(starts[:, None], points[some].detach()) @ shares[some]
        return frechet_mean(self.with_order(1), points, starts[costs.argmin()], shares).point

    def pca(self, points: Tensor | ArrayLike) -> TangentPCA:
        """Principal components in the tangent space at the Fréchet mean."""
        mean = self.mean(points)
        return tangent_pca(self, mean, self.log(mean, self.checked(points)))

    def __repr__(self) -> str:
        return type(self).__name__


def _refuse(bad: Tensor, cause: str) -> None:
    if bad.any():
        rows = bad.nonzero()[:, 0].tolist()
        more = f" and {len(rows) - 10} more" * (len(rows) > 10)
        raise InputError(f"{cause}: row {', '.join(map(str, rows[:10]))}{more} (counting from 0)")


def _taking_arrays(method: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Let a method take NumPy arrays and lists, and refuse what does not end in the manifold's shape."""

    @wraps(method)
    def checked(self: Manifold, *args: Any, **kwargs: Any) -> Tensor:
        tensors = [as_float(arg) for arg in args]
        for tensor in tensors:
            if tensor.shape[-len(self.shape) :] != self.shape:
                raise InputError(f"{self} takes arrays that end in {self.shape}, not {tuple(tensor.shape)}")
        named = {k: as_float(v) if isinstance(v, np.ndarray | list) else v for k, v in kwargs.items()}
        if len(dtypes := {tensor.dtype for tensor in tensors}) > 1:
            tensors = [tensor.to(reduce(torch.promote_types, dtypes)) for tensor in tensors]
        return method(self, *tensors, **named)

    return checked


def check_size(name: str, value: int, least: int, most: int = 1 << 16) -> None:
    if not least <= value <= most:
        raise InputError(f"{name} must be from {least} to {most}, not {value}")
