"""Shapes as measures on positions and directions, and the kernel metrics between them.

Kaltenmark, Charon and Charlier, "A general framework for curve and surface comparison and registration
with oriented varifolds", 2017:

    ⟨μ, ν⟩ = Σ_ij m_i n_j · exp(−|x_i − y_j|² / sigma²) · γ(u_i, v_j)
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, NamedTuple, get_args

import torch
from torch import Tensor

from .atoms import masses, mesh_atoms, roots
from .errors import InputError
from .kernels import Backend, gauss_distance
from .kernels.problem import Sizes
from .kernels.ragged import per_row
from .shape import Shape

Orientation = Literal["binet", "current", "gaussian"]


class Varifold(NamedTuple):
    """A ragged batch of measures, written so that m_i n_j γ(u_i, v_j) = (a_i·b_j)^power times a Gaussian.

    Attributes:
        centres: M×D barycentres.
        vectors: The M×E rows a_i.
        power: 1 or 2.
        sizes: The number of atoms of each shape.
        extras: Further coordinates under Gaussians of width 1: directions and signals, over their widths.
    """

    centres: Tensor
    vectors: Tensor
    power: int
    sizes: Sizes
    extras: tuple[Tensor, ...] = ()

    def coordinates(self, sigma: float) -> Tensor:
        """The points on which one Gaussian of width `sigma` is the product of all the Gaussians."""
        return (
            torch.cat([self.centres, *(e * sigma for e in self.extras)], 1) if self.extras else self.centres
        )


def squared_distance(
    mu: Varifold, nu: Varifold, sigmas: Sequence[float], backend: Backend = "auto"
) -> Tensor:
    """‖μ − ν‖² for each pair of the batch, summed over the widths, in float64."""
    first, *others = (
        gauss_distance(
            mu.coordinates(sigma),
            mu.vectors,
            nu.coordinates(sigma),
            nu.vectors,
            sigma,
            power=mu.power,
            x_sizes=mu.sizes,
            y_sizes=nu.sizes,
            backend=backend,
        )
        for sigma in sigmas
    )
    return sum(others, first)


@dataclass(frozen=True)
class VarifoldMetric:
    """The kernel metric between shapes. `losses.VarifoldLoss` describes the settings."""

    sigmas: tuple[float, ...]
    orientation: Orientation = "binet"
    direction_sigma: float = 1.0
    signal: str | None = None
    signal_sigma: float = 1.0
    backend: Backend = "auto"

    def __post_init__(self) -> None:
        if self.orientation not in get_args(Orientation):
            choices = ", ".join(get_args(Orientation))
            raise InputError(f"orientation must be one of {choices}, not {self.orientation!r}")
        widths = (*self.sigmas, self.direction_sigma, self.signal_sigma)
        if not self.sigmas or not all(0 < width < math.inf for width in widths):
            raise InputError(f"every sigma must be positive and finite, not {widths}")

    def squared_distance(self, a: Sequence[Shape], b: Sequence[Shape], dtype: torch.dtype) -> Tensor:
        """Between a[k] and b[k] for each k, worked out in `dtype` and returned in float64.

        The shapes are all curves, all surfaces or all clouds, in one dimension.
        """
        # Measured from a point of the shape and in about sigma, neither place nor unit costs any digits.
        unit = 2.0 ** round(math.log2(max(self.sigmas)))
        origins = _join([shape.points.detach()[:1] for shape in b]).to(dtype)
        weighted = any(shape.weights is not None for shape in (*a, *b))
        mu, nu = (self._varifold(shapes, origins, unit, weighted) for shapes in (a, b))
        distances = squared_distance(mu, nu, [sigma / unit for sigma in self.sigmas], self.backend)
        cells = a[0].cells
        return distances if cells is None else distances * unit ** (2 * cells.shape[1] - 2)

    def _varifold(self, shapes: Sequence[Shape], origins: Tensor, unit: float, weighted: bool) -> Varifold:
        """The shapes' atoms, measured from B×D `origins` (whose dtype they take) in lengths of `unit`."""
        points = _join([shape.points for shape in shapes]).to(origins.dtype)
        sizes = tuple(shape.n_atoms for shape in shapes)
        extras: tuple[Tensor, ...] = ()
        if self.signal is not None:
            values = _join([shape.signal(self.signal) for shape in shapes])
            extras = (values.to(points.dtype) / self.signal_sigma,)
        cells = [shape.cells for shape in shapes if shape.cells is not None]
        weights = None
        if weighted or not cells:
            weights = _join([shape.factors() for shape in shapes]).to(points)[:, None]
            if not cells:
                return Varifold((points - per_row(origins, sizes)) / unit, weights, 1, sizes, extras)

        indices = _join(cells)
        if len(cells) > 1:
            starts = torch.tensor([0, *accumulate(shape.points.shape[0] for shape in shapes[:-1])])
            indices += per_row(starts.to(indices.device, non_blocking=True), sizes).unsqueeze(1)
        binet = self.orientation == "binet"
        centres, vectors = mesh_atoms(points, indices, sizes, origins, unit, binet and weights is None)
        if self.orientation == "gaussian":
            directions = vectors / masses(vectors)
            extras += (directions / self.direction_sigma,)
            vectors = (vectors * directions).sum(1, keepdim=True)  # the mass, without its floor
        if weights is not None and binet:  # a root of the weights would have no gradient where they are 0
            root = roots(vectors)
            return Varifold(
                centres, (root[:, :, None] * root[:, None]).flatten(1) * weights, 1, sizes, extras
            )
        return Varifold(centres, vectors if weights is None else vectors * weights, 1 + binet, sizes, extras)


def _join(tensors: list[Tensor]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat(tensors)
