"""Between polygons and their square-root velocities, which lie on a sphere.

Points are …×(n + 1)×D, and velocities …×n×D. The closed polygons are those with Σ q|q| = 0.
"""

from numbers import Integral

import torch
from torch import Tensor

from ...errors import InputError
from ...manifolds import Sphere

_NEWTON_STEPS = 40


def length_of(points: Tensor) -> Tensor:
    return points.diff(dim=-2).norm(dim=-1).sum(-1)[..., None, None]


def middle_of(points: Tensor) -> Tensor:
    """The centre of mass of the wire."""
    masses = points.diff(dim=-2).norm(dim=-1, keepdim=True) / length_of(points)
    return (masses * (points[..., 1:, :] + points[..., :-1, :]) / 2).sum(-2, keepdim=True)


def velocity_of(points: Tensor) -> Tensor:
    steps = points.diff(dim=-2) / length_of(points)
    return steps * steps.norm(dim=-1, keepdim=True).clamp(min=1e-300).rsqrt()


def integrated(q: Tensor, like: Tensor, closed: bool) -> Tensor:
    """The polygon with the centre and length of `like`. If it is to be closed, q is first made so."""
    q = _closed(q) if closed else q
    steps = q * q.norm(dim=-1, keepdim=True)
    points = torch.cat([torch.zeros_like(steps[..., :1, :]), steps.cumsum(-2)], -2)
    if closed:
        points[..., -1, :] = 0
    return middle_of(like) + (points - middle_of(points)) * (length_of(like) / length_of(points))


def on_sphere(operation: str, q: Tensor, *vectors: Tensor) -> Tensor:
    """A method of `Sphere`, on n×D arrays."""
    n, dim = q.shape[-2:]
    flat = (part.flatten(-2) for part in (q, *vectors))
    return getattr(Sphere(n * dim - 1), operation)(*flat).unflatten(-1, (n, dim))


def tangent(q: Tensor, v: Tensor, closed: bool) -> Tensor:
    """Without the part of v that would change the length, or open a closed polygon."""
    v = on_sphere("tangent", q, v)
    return v - _least_change(q, _slopes(q, v).sum(-2, keepdim=True)) if closed else v


def geodesic(start: Tensor, end: Tensor, steps: int, closed: bool) -> Tensor:
    """The great circle between two polygons in correspondence, with the centre and length of the first."""
    if not isinstance(steps, Integral) or steps < 2:
        raise InputError(f"a geodesic needs a whole number of steps, 2 or more, not {steps}")
    ends = start.cpu().double(), end.cpu().double()
    a, b = map(velocity_of, ends)
    times = torch.linspace(0, 1, steps, dtype=a.dtype)[:, None, None]
    return integrated(on_sphere("exp", a, times * on_sphere("log", a, b)), ends[0], closed).to(start)


def _slopes(q: Tensor, v: Tensor) -> Tensor:
    """The derivative of each edge q|q| along v. As a matrix it is symmetric."""
    norms = q.norm(dim=-1, keepdim=True)
    return norms * v + q * (q * v).sum(-1, keepdim=True) / norms.clamp(min=1e-300)


def _least_change(q: Tensor, gap: Tensor) -> Tensor:
    """The shortest vector that moves the end of the polygon by `gap`, to first order."""
    gram = 3 * q.mT @ q + q.square().sum((-1, -2), keepdim=True) * torch.eye(q.shape[-1], dtype=q.dtype)
    return _slopes(q, gap @ gram.inverse())


def _closed(q: Tensor) -> Tensor:
    for _ in range(_NEWTON_STEPS):
        gap = (q * q.norm(dim=-1, keepdim=True)).sum(-2, keepdim=True)
        if gap.abs().max() < 1e-14:
            break
        q = on_sphere("project", q - _least_change(q, gap))
    return q
