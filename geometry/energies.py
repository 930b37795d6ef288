"""Energies of a map φ between manifolds (Hein, Steinke and Schölkopf, 2008), as densities on its domain.

    harmonic      |dφ|²          zero on constant maps
    biharmonic    |tr ∇dφ|²      zero on harmonic maps
    Eells         |∇dφ|²         zero on totally geodesic maps; the thin-plate energy in flat space

All come from φ along geodesics of the domain: ∇dφ(u, u) is the covariant acceleration of t ↦ φ(exp(x, tu)).
"""

from collections.abc import Callable
from typing import Any, Literal, get_args

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from .errors import InputError
from .manifolds import Manifold
from .precision import full_precision

Energy = Literal["eells", "biharmonic", "harmonic"]
Map = Callable[[Tensor], Tensor]


@full_precision
def energy_density(
    energy: Energy,
    f: Map,
    x: Tensor,
    domain: Manifold,
    target: Manifold,
    probes: int | None = None,
    step: float | Tensor | None = None,
) -> Tensor:
    """At each of N points x. The arguments are those of `losses.eells_energy`.

    With a `step`, `f` may put leading dimensions before its N results, one for each of several maps.
    """
    if energy not in get_args(Energy):
        raise InputError(f"the energy must be one of {', '.join(get_args(Energy))}, not {energy!r}")
    if x.shape[1:] != domain.shape:
        raise InputError(f"x must be N×{'×'.join(map(str, domain.shape))} for {domain}, not {tuple(x.shape)}")
    if probes is not None and probes < 1:
        raise InputError(f"probes must be at least 1, not {probes}")
    n = domain.dim
    if probes is None:
        axes = torch.eye(n, dtype=x.dtype, device=x.device)
        i, j = torch.triu_indices(n, n * (energy == "eells"), 1, device=x.device)
        mixing = torch.cat([axes, axes[i] + axes[j]])[:, None]
    else:  # random signs u and v, for which E uuᵀ = I
        u, v = torch.randint(2, (2, probes, len(x), n), dtype=x.dtype, device=x.device) * 2 - 1
        mixing = torch.cat([u + v, u - v] if energy == "eells" else [u, v])
    length = 1 if probes is None else n**0.5  # so that `step` keeps its meaning
    directions = domain.vector(domain.frame(x), mixing / length)
    y, velocity, second = _jets(f, x, directions, domain, target, step)
    axis = -len(target.shape) - 2  # that of the directions

    def total(a: Tensor, b: Tensor) -> Tensor:
        return target.inner(y, a, b).sum(-2)

    if energy == "harmonic":
        velocity = target.tangent(y, velocity) * length
        return total(velocity, velocity) / (1 if probes is None else 2 * probes)
    bend = target.acceleration(y, velocity, second) * length**2
    if probes is not None:
        first, other = bend.chunk(2, axis)
        return (
            total(first - other, first - other) / 16 if energy == "eells" else total(first, other)
        ) / probes
    if energy == "biharmonic":
        tension = bend.sum(axis, keepdim=True)
        return total(tension, tension)
    pure, both = bend.split([n, len(i)], axis)
    mixed = (both - pure.index_select(axis, i) - pure.index_select(axis, j)) / 2**0.5
    entries = torch.cat([pure, mixed], axis)
    return total(entries, entries)


def _jets(
    f: Map, x: Tensor, directions: Tensor, domain: Manifold, target: Manifold, step: float | Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    """f(x), and its two plain derivatives along the geodesics that leave x in K×N directions."""
    axis = -len(target.shape) - 1

    def at(points: Tensor) -> Tensor:
        values = f(points.flatten(0, 1))
        if values.shape[axis:] != (points.shape[0] * len(x), *target.shape):
            wanted = "×".join(map(str, target.shape))
            raise InputError(f"f must give N×{wanted} for {target}, not {tuple(values.shape)}")
        values = values.unflatten(axis, points.shape[:2])
        return target.project(values) if target.landmarks else values

    if step is None:
        bend = domain.connection(x, directions, directions)
        times = domain.scalar(x.new_zeros(directions.shape[:2]))
        y, velocity, second = _exact_jets(lambda t: at(x + t * directions - t * t / 2 * bend), times)
        return y[:1], velocity, second
    step = step.to(x) if isinstance(step, Tensor) else x.new_full((), step)
    moves = domain.scalar(step) * directions
    values = at(torch.cat([x[None], domain.exp(x, torch.cat([moves, -moves]))]))
    y, ahead, behind = values.split([1, len(moves), len(moves)], axis - 1)
    step = target.scalar(step)
    return y, (ahead - behind) / (2 * step), (ahead + behind - 2 * y) / step.square()


def _exact_jets(curves: Map, times: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """By reverse differentiation, one coordinate at a time. Many layers fail in nested forward mode."""
    wanted = torch.is_grad_enabled()
    if torch.is_inference_mode_enabled():
        raise InputError("exact derivatives cannot be taken in inference mode: give a step, or use no_grad")
    times = times.requires_grad_()

    def rate(values: Tensor) -> Tensor:
        if not values.requires_grad:
            return torch.zeros_like(values)
        found = torch.autograd.grad(values.sum(), times, create_graph=True, materialize_grads=True)[0]
        return found.view_as(values).to(values)

    with torch.enable_grad(), _PlainLayerNorm():
        y = curves(times)
    with torch.enable_grad():
        velocities = list(map(rate, y.flatten(2).unbind(2)))
        first, second = (
            torch.stack(parts, 2).view(y.shape) for parts in (velocities, list(map(rate, velocities)))
        )
    return (y, first, second) if wanted else (y.detach(), first.detach(), second.detach())


class _PlainLayerNorm(TorchFunctionMode):
    """torch's fused layer norm has wrong third derivatives, which the gradient of an energy needs."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (_layer_norm if func is torch.nn.functional.layer_norm else func)(*args, **kwargs or {})


def _layer_norm(x: Tensor, shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Tensor:
    variance, mean = torch.var_mean(x, tuple(range(-len(shape), 0)), correction=0, keepdim=True)
    return (x - mean) * (variance + eps).rsqrt() * (1 if weight is None else weight) + (
        0 if bias is None else bias
    )
