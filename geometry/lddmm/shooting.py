"""Geodesics of the group of diffeomorphisms, from momenta p on control points q (Miller, Trouvé, Younes).

    v(x) = Σ_j exp(−|x − q_j|² / sigma²) · p_j        H = ½ Σ_i p_i·v(q_i)
    dq/dt = ∂H/∂p = v(q)        dp/dt = −∂H/∂q        dx/dt = v(x)

Every tensor here is C×D, or B×C×D for a batch.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import torch
from torch import Tensor

from ..errors import InputError
from ..kernels import gauss_gradients, gauss_sum

Integrator = Literal["euler", "ralston", "rk4"]
State = Sequence[Tensor]

# Runge–Kutta schemes in which each stage starts from the slope before it: how far, and the slopes' weights.
_SCHEMES: dict[str, tuple[tuple[float, ...], tuple[float, ...]]] = {
    "euler": ((), (1.0,)),
    "ralston": ((2 / 3,), (1 / 4, 3 / 4)),
    "rk4": ((1 / 2, 1 / 2, 1.0), (1 / 6, 1 / 3, 1 / 3, 1 / 6)),
}


def integrate(
    slopes: Callable[..., State], state: State, time: float, steps: int, integrator: Integrator
) -> Iterator[State]:
    """The state after each of `steps` equal steps of d(state)/dt = slopes(*state)."""
    if integrator not in _SCHEMES or steps < 1:
        raise InputError(f"expected 1 or more steps of {', '.join(_SCHEMES)}, not {steps} of {integrator!r}")
    reaches, weights = _SCHEMES[integrator]

    def moved(start: State, slope: State, share: float) -> State:
        return [torch.add(a, b, alpha=share * time / steps) for a, b in zip(start, slope, strict=True)]

    for _ in range(steps):
        slope = slopes(*state)
        end = moved(state, slope, weights[0])
        for reach, weight in zip(reaches, weights[1:], strict=True):
            slope = slopes(*moved(state, slope, reach))
            end = moved(end, slope, weight)
        state = end
        yield state


def hamiltonian(control: Tensor, momenta: Tensor, sigma: float) -> Tensor:
    """Half the squared norm of the velocity field. It is constant along a geodesic."""
    return (momenta * gauss_sum(control, control, momenta, sigma)).sum((-2, -1)) / 2


def gram(x: Tensor, y: Tensor, sigma: float) -> Tensor:
    """The kernel as an N×M matrix, for the few uses that factorise it. The points must be near the origin."""
    squares = x.square().sum(1, keepdim=True) + y.square().sum(1) - 2 * x @ y.T
    return (squares / -(sigma**2)).clamp(-40, 0).exp()  # no denormal numbers, which are slow


def geodesic_slopes(sigma: float) -> Callable[..., State]:
    """The time derivatives of control points, momenta and any further points that the flow carries."""

    def slopes(q: Tensor, p: Tensor, *carried: Tensor) -> State:
        if q.ndim == 2:
            force, velocity = gauss_gradients(q, p, q, p, sigma)
        else:
            sizes, rows = [q.shape[1]] * len(q), (q.flatten(0, 1), p.flatten(0, 1))
            both = gauss_gradients(*rows, *rows, sigma, x_sizes=sizes, y_sizes=sizes)
            force, velocity = (part.view(q.shape) for part in both)
        return velocity, -force, *(gauss_sum(x, q, p, sigma) for x in carried)

    return slopes


def shoot(
    control: Tensor,
    momenta: Tensor,
    sigma: float,
    *carried: Tensor,
    time: float = 1.0,
    steps: int = 10,
    integrator: Integrator = "ralston",
) -> State:
    """Follow a geodesic. The result is differentiable in every tensor.

    Args:
        control: C×D points, which may be a shape's own vertices.
        momenta: C×D, or B×C×D. Tensors without the B are shared by the batch.
        sigma: The width of the kernel.
        carried: N×D points that move with the flow and do not act on it.
        time: Where to stop. It may be negative or past 1.
        steps: Of the integrator.
        integrator: "euler", "ralston" or "rk4", of order 1, 2 and 4.

    Returns:
        The control points, the momenta and each of `carried`, at `time`.
    """
    *_, end = integrate(geodesic_slopes(sigma), batched(control, momenta, *carried), time, steps, integrator)
    return end


def batched(control: Tensor, momenta: Tensor, *carried: Tensor) -> State:
    """The tensors with one leading B, if any of them has it."""
    state = (control, momenta, *carried)
    sizes = {len(part) for part in state if part.ndim == 3}
    fits = all(part.ndim in (2, 3) and part.shape[-1] == control.shape[-1] for part in state)
    if not fits or len(sizes) > 1 or control.shape[-2] != momenta.shape[-2]:
        shapes = ", ".join(str(tuple(part.shape)) for part in state)
        raise InputError(f"control points, momenta and points must be C×D, C×D and N×D, not {shapes}")
    return [part.expand(*sizes, -1, -1) for part in state] if sizes else state
