"""Products of manifolds."""

import math
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor

from ..errors import InputError
from .base import Manifold


class Product(Manifold):
    """A point is its factors' points, flattened and joined. `Product(Sphere(1), Sphere(1))` is a torus.

    Args:
        weights: On the factors' squared distances, for factors in different units.
    """

    def __init__(self, *factors: Manifold, weights: Sequence[float] | None = None) -> None:
        self.weights = [1.0] * len(factors) if weights is None else list(weights)
        if len(self.weights) != len(factors) or not all(0 < weight < math.inf for weight in self.weights):
            raise InputError(f"expected {len(factors)} positive weights, not {self.weights}")
        if not factors:
            raise InputError("a product needs at least one factor")
        self.factors, self._sizes = factors, [math.prod(factor.shape) for factor in factors]
        self.dim, self.shape = sum(factor.dim for factor in factors), (sum(self._sizes),)

    def split(self, x: Tensor) -> list[Tensor]:
        parts = torch.as_tensor(x).split(self._sizes, -1)
        return [part.unflatten(-1, factor.shape) for factor, part in zip(self.factors, parts, strict=True)]

    def join(self, *parts: Tensor) -> Tensor:
        pairs = zip(self.factors, parts, strict=True)
        return torch.cat([torch.as_tensor(part).flatten(-len(factor.shape)) for factor, part in pairs], -1)

    def _each(self, method: str, *tensors: Tensor) -> list[Tensor]:
        columns = zip(self.factors, *map(self.split, tensors), strict=True)
        return [getattr(factor, method)(*parts) for factor, *parts in columns]

    def project(self, x: Tensor) -> Tensor:
        return self.join(*self._each("project", x))

    def holds(self, points: Tensor, projected: Tensor) -> Tensor:
        return torch.stack(self._each("holds", points, projected)).all(0)

    def tangent(self, x: Tensor, v: Tensor) -> Tensor:
        return self.join(*self._each("tangent", x, v))

    def inner(self, x: Tensor, u: Tensor, v: Tensor) -> Tensor:
        parts = torch.broadcast_tensors(*self._each("inner", x, u, v))
        return torch.stack([weight * part for weight, part in zip(self.weights, parts, strict=True)]).sum(0)

    def exp(self, x: Tensor, v: Tensor) -> Tensor:
        return self.join(*self._each("exp", x, v))

    def log(self, x: Tensor, y: Tensor) -> Tensor:
        return self.join(*self._each("log", x, y))

    def transport(self, x: Tensor, v: Tensor, w: Tensor) -> Tensor:
        return self.join(*self._each("transport", x, v, w))

    def connection(self, x: Tensor, u: Tensor, v: Tensor) -> Tensor:
        return self.join(*self._each("connection", x, u, v))

    def acceleration(self, x: Tensor, velocity: Tensor, second: Tensor) -> Tensor:
        return self.join(*self._each("acceleration", x, velocity, second))

    def curvature(self, x: Tensor, u: Tensor, v: Tensor, w: Tensor) -> Tensor:
        return self.join(*self._each("curvature", x, u, v, w))

    def frame(self, x: Tensor) -> Tensor:
        rows, start = [], 0
        for frame, size, weight in zip(self._each("frame", x), self._sizes, self.weights, strict=True):
            margins = start, self.shape[0] - start - size
            rows.append(torch.nn.functional.pad(frame.flatten(x.ndim) / weight**0.5, margins))
            start += size
        return torch.cat(rows, -2)

    @property
    def free(self) -> int:
        return sum(factor.free for factor in self.factors)

    def from_free(self, z: Tensor) -> Tensor:
        parts = z.split([factor.free for factor in self.factors], -1)
        return self.join(*(factor.from_free(part) for factor, part in zip(self.factors, parts, strict=True)))

    def to_free(self, points: Tensor) -> Tensor:
        return torch.cat(self._each("to_free", points), -1)

    def with_order(self, order: int) -> Self:
        return type(self)(*(factor.with_order(order) for factor in self.factors), weights=self.weights)

    def __repr__(self) -> str:
        return f"Product({', '.join(map(repr, self.factors))})"
