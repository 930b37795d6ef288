"""Smooth scalar functions, derivatives along a curve, and an integrator.

The functions of an angle take its square, and switch to a series near zero. So their derivatives are right
where those of a norm do not exist.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.func import jvp

_SMALL = 1e-3  # squared angle: the series are exact to rounding below it


def _even(square: Tensor, function: Callable[[Tensor], Tensor], terms: Sequence[float]) -> Tensor:
    small = square < _SMALL
    near = torch.where(small, square, 0)
    series = terms[-1] * near
    for term in terms[-2:0:-1]:
        series = (series + term) * near
    return torch.where(small, series + terms[0], function(torch.where(small, 1, square).sqrt()))


def sinc(square: Tensor) -> Tensor:
    """sin θ / θ."""
    return _even(square, lambda angle: angle.sin() / angle, (1, -1 / 6, 1 / 120, -1 / 5040))


def versinc(square: Tensor) -> Tensor:
    """(1 − cos θ) / θ²."""
    return sinc(square / 4).square() / 2


def angle_over_sine(square: Tensor, cosine: Tensor) -> Tensor:
    """θ / sin θ from sin² θ and cos θ, for θ below π."""
    small = (square < _SMALL) & (cosine > 0)
    sine = torch.where(small, 1, square).sqrt()
    series = 1 + square * (1 / 6 + square * (3 / 40 + square * (5 / 112 + square * 35 / 1152)))
    return torch.where(small, series, torch.atan2(sine, cosine) / sine)


def root(square: Tensor) -> Tensor:
    """The square root, with a gradient of 0 at 0."""
    zero = square <= 0
    return torch.where(zero, 0, torch.where(zero, 1, square).sqrt())


def derivative(function: Callable[[Tensor], Tensor], x: Tensor, direction: Tensor) -> Tensor:
    x, direction = (tensor.contiguous() for tensor in torch.broadcast_tensors(x, direction))
    return jvp(function, (x,), (direction,))[1]


def runge_kutta(field: Callable[[Tensor], Tensor], state: Tensor, step: Tensor | float) -> Tensor:
    """One step of the classical fourth-order method."""
    first = step * field(state)
    second = step * field(state.add(first, alpha=0.5))
    third = step * field(state.add(second, alpha=0.5))
    return state.add(first + step * field(state + third), alpha=1 / 6).add(second + third, alpha=1 / 3)
