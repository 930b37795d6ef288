"""Regularisers for maps between manifolds, such as a user's own network."""

from typing import Literal

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ..geometry.energies import Energy, Map, energy_density
from ..geometry.manifolds import Manifold
from ..geometry.shape import as_float


def eells_energy(
    f: Map,
    x: Tensor | ArrayLike,
    domain: Manifold,
    target: Manifold,
    *,
    probes: int | None = None,
    step: float | Tensor | None = None,
) -> Tensor:
    """|∇df|² at each row of x, differentiable in all that f depends on.

    Args:
        f: Maps a batch of points of the domain to points of the target, each by itself. So it must have no
            dropout or batch statistics.
        x: N points of the domain.
        probes: Give an unbiased estimate from so many pairs of random directions. The exact value takes
            d(d + 1)/2 directions on a domain of dimension d.
        step: Take central differences of this length, or of one length for each row. That is faster than the
            exact derivatives, and sees the kinks of a ReLU. In float32, rounding spoils a step much below
            a hundredth of the length over which f varies.
    """
    return energy_density("eells", f, _points(f, x), domain, target, probes, step)


def biharmonic_energy(
    f: Map,
    x: Tensor | ArrayLike,
    domain: Manifold,
    target: Manifold,
    *,
    probes: int | None = None,
    step: float | Tensor | None = None,
) -> Tensor:
    """|tr ∇df|² at each row of x, with the arguments of `eells_energy`."""
    return energy_density("biharmonic", f, _points(f, x), domain, target, probes, step)


def harmonic_energy(
    f: Map,
    x: Tensor | ArrayLike,
    domain: Manifold,
    target: Manifold,
    *,
    probes: int | None = None,
    step: float | Tensor | None = None,
) -> Tensor:
    """|df|² at each row of x, with the arguments of `eells_energy`."""
    return energy_density("harmonic", f, _points(f, x), domain, target, probes, step)


def _points(f: Map, x: Tensor | ArrayLike) -> Tensor:
    """An array takes the dtype and the device of a module."""
    weights = [] if isinstance(x, Tensor) or not isinstance(f, nn.Module) else list(f.parameters())
    return as_float(x).to(weights[0]) if weights else as_float(x)


class EnergyLoss(nn.Module):
    """`loss(f, x)` is the mean energy of f at the points x. It stays out of mixed precision.

    Args:
        probes: As for `eells_energy`. By default the energy is exact on up to three dimensions, and one pair
            of directions is drawn on more.
        step: Of the central differences. By default 2% of the range of x in float32, and 0.01% in float64.
            None takes exact derivatives.
    """

    def __init__(
        self,
        domain: Manifold,
        target: Manifold,
        energy: Energy = "eells",
        probes: int | Literal["auto"] | None = "auto",
        step: float | Literal["auto"] | None = "auto",
    ) -> None:
        super().__init__()
        self.domain, self.target, self.energy, self.step = domain, target, energy, step
        self.probes = probes if probes != "auto" else None if domain.dim <= 3 else 1

    def forward(self, f: Map, x: Tensor, step: float | Tensor | None = None) -> Tensor:
        if step is None and self.step == "auto":
            unit = self.domain.has_unit  # without one, the manifold itself may bend within a length of 1
            reach = (
                ((x - x[:1]).flatten(1).norm(dim=1) if unit else self.domain.distance(x[:1], x))
                .amax()
                .detach()
            )
            reach = torch.where(reach > 0, reach, 1).clamp(0, None if unit else 1)
            step = reach * torch.finfo(x.dtype).eps ** 0.25
        elif step is None and not isinstance(self.step, str):
            step = self.step
        with torch.autocast(x.device.type, enabled=False):
            return energy_density(self.energy, f, x, self.domain, self.target, self.probes, step).mean()
