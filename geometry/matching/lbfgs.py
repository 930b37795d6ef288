"""L-BFGS that starts from a good guess of the inverse Hessian, which saves most of the iterations."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


class Minimum(NamedTuple):
    x: Tensor
    values: list[float]  # at the start, and after each iteration
    settled: bool


def minimise(
    function: Callable[[Tensor], Tensor],
    x: Tensor,
    precondition: Callable[[Tensor], Tensor],
    iterations: int,
    tolerance: float,
    floor: float,
) -> Minimum:
    """Descend until five iterations gain less than `tolerance` of the value, plus `floor`.

    The function may return infinity or NaN for a step that goes too far. `precondition` must be linear: it
    is applied to each gradient once, and its images of their differences are kept.
    """

    def dot(a: Tensor, b: Tensor) -> float:
        return float(torch.dot(a.reshape(-1), b.reshape(-1)))

    with torch.enable_grad():
        x = x.detach().clone().requires_grad_()
        value = function(x)
        (gradient,) = torch.autograd.grad(value, x)
        values, scale, image = [value.item()], 1.0, precondition(gradient)
        history: deque[tuple[Tensor, Tensor, Tensor, float]] = deque(maxlen=20)
        for _ in range(iterations):
            rest, direction, shares = gradient.neg(), image * -scale, []
            for step, change, imaged, curvature in reversed(history):
                shares.append(dot(step, rest) / curvature)
                rest.sub_(change, alpha=shares[-1])
                direction.sub_(imaged, alpha=shares[-1] * scale)
            for (step, change, _, curvature), share in zip(history, reversed(shares), strict=True):
                direction.add_(step, alpha=share - dot(change, direction) / curvature)
            slope, length = dot(gradient, direction), 1.0
            while True:
                if not -slope * length > floor / 100:  # all that is left to gain is rounding
                    return Minimum(x.detach(), values, True)
                trial = torch.add(x.detach(), direction, alpha=length).requires_grad_()
                value = function(trial)
                excess = value.item() - values[-1] - slope * length
                if excess < -0.999 * slope * length:
                    break
                length *= max(0.1, -slope * length / (2 * excess))  # the parabola's minimum; 0.1 after NaN
            (new,) = torch.autograd.grad(value, trial)
            step, change, before, image = direction * length, new - gradient, image, precondition(new)
            if (curvature := dot(step, change)) > 1e-4 * -slope * length:
                history.append((step, change, imaged := image - before, curvature))
                scale = curvature / dot(change, imaged)
            else:  # downhill and concave, as when the shapes hardly overlap
                scale *= 2
            x, gradient = trial, new
            values.append(value.item())
            if len(values) > 5 and values[-6] - values[-1] < tolerance * abs(values[-1]) + floor:
                return Minimum(x.detach(), values, True)
    return Minimum(x.detach(), values, False)
