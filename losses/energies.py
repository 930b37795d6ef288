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
            exact derivatives, sees the kinks of a ReLU, and needs no forward differentiation of f.
    """
    return energy_density("eells", f, as_float(x), domain, target, probes, step)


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
    return energy_density("biharmonic", f, as_float(x), domain, target, probes, step)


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
    return energy_density("harmonic", f, as_float(x), domain, target, probes, step)


class EnergyLoss(nn.Module):
    """`loss(f, x)` is the mean energy of f at the points x. It stays out of mixed precision.

    Args:
        probes: As for `eells_energy`. By default the energy is exact on up to three dimensions, and one pair
            of directions is drawn on more.
        step: As for `eells_energy`.
    """

    def __init__(
        self,
        domain: Manifold,
        target: Manifold,
        energy: Energy = "eells",
        probes: int | Literal["auto"] | None = "auto",
        step: float | None = None,
    ) -> None:
        super().__init__()
        self.domain, self.target, self.energy, self.step = domain, target, energy, step
        self.probes = probes if probes != "auto" else None if domain.dim <= 3 else 1

    def forward(self, f: Map, x: Tensor, step: float | Tensor | None = None) -> Tensor:
        step = self.step if step is None else step
        with torch.autocast(x.device.type, enabled=False):
            return energy_density(self.energy, f, x, self.domain, self.target, self.probes, step).mean()
