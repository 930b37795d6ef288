"""Smoothing splines between manifolds: the minimisers of squared distance plus the Eells energy."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from ..errors import InputError
from ..manifolds import Euclidean, Manifold, Sphere
from ..progress import working
from ..shape import as_float
from .bending import Bending, evaluate
from .meshes import Globe, Lattice, Mesh, cap, icosphere
from .samples import Array, paired, r_squared

_MOST_NUMBERS = 2**27  # in the equations, and in their Jacobian: 1 GB each
_STRIDE = 16.0  # between the weights that are tried
_LOOSE = 0.7  # after a step that gains less than this share, a score is good enough to compare


@dataclass(frozen=True)
class Spline:
    """A fitted map. Call it with points of its domain. Beyond a box, it goes on along geodesics.

    Attributes:
        weight: Of the energy.
        energy: ∫|∇dφ|² over the domain.
        r2: 1 − the mean squared residual over the Fréchet variance.
        residuals: The distance of each value from the map.
        values: At the mesh's nodes, which are measured from `origin`.
    """

    manifold: Manifold
    domain: Manifold
    mesh: Mesh
    origin: Tensor
    values: Tensor
    weight: float
    energy: float
    r2: float
    residuals: Tensor
    converged: bool

    def __call__(self, x: Array) -> Tensor:
        x = as_float(x).detach().to(self.values)
        x = x[..., None] if self.domain.shape == (1,) and x.ndim < 2 else x
        points = self.domain.checked(x.reshape(-1, x.shape[-1])) - self.origin
        values = evaluate(self.manifold, self.mesh, self.values, points)
        return values.reshape(*x.shape[:-1], *self.manifold.shape).to(self.residuals)


class _Fit(NamedTuple):
    score: float
    weight: float
    problem: Bending


@torch.inference_mode(False)
@working("Fitting a spline")
def fit_spline(
    manifold: Manifold,
    x: Array,
    y: Array,
    weight: float | None = None,
    domain: Manifold | None = None,
    resolution: int | None = None,
) -> Spline:
    """The map φ with the least Σ d²(φ(x_i), y_i) + weight · ∫|∇dφ|².

    Args:
        x: N numbers, N×d for d ≤ 3 in one unit, or N unit vectors. The domain is their bounding box, with a
            margin of half a cell in 2D and 3D.
        weight: In the units of x, as `lam` is in scipy's `make_smoothing_spline`. By default it is chosen by
            generalised cross-validation.
        domain: `Sphere(2)` for unit vectors. If they lie within 69° of their mean, it is the cap round them.
        resolution: The number of cells along the longest side, or round the equator. By default a line has
            a knot at each input, and other domains have cells somewhat smaller than the data's spacing.
    """
    x, like = as_float(x), as_float(y)
    domain = domain or Euclidean(x.shape[1] if x.ndim == 2 else 1)
    if not (
        domain.dim <= 3 if isinstance(domain, Euclidean) else isinstance(domain, Sphere) and domain.dim == 2
    ):
        raise InputError(f"a spline's domain is a box of 1 to 3 dimensions or Sphere(2), not {domain}")
    if weight is not None and not 0 < weight < math.inf:
        raise InputError(f"the weight must be positive and finite, not {weight}")
    x, y = paired(domain, x, manifold, y)
    origin = x.amin(0) * isinstance(domain, Euclidean)
    sites = _Sites(manifold.with_order(1), domain, x - origin, y, resolution)

    def fitted(weight: float, start: _Fit | None, tolerance: float) -> tuple[_Fit, bool]:
        problem = sites.problem(weight, start and start.problem)
        squares, freedom, settled = problem.fit(weight, tolerance)
        # Near interpolation the score rests on few degrees of freedom, so take the upper end of its range.
        left = max(freedom, 1e-9)
        return _Fit(squares / left**2 * (1 + 1 / math.sqrt(left)), weight, problem), settled

    # The first fit is rough, so that it winds as the data does. Each other starts from its neighbour.
    if weight is None:
        fits = [fitted(sites.weight(sites.length / 2), None, _LOOSE)[0]]
        while not _past(fits) and fits[-1].weight < sites.weight(sites.sides.max()):
            fits.append(fitted(fits[-1].weight * _STRIDE, fits[-1], _LOOSE)[0])
        while _best(fits) == 0 and fits[0].weight > 2 * sites.weight(sites.length / 16):
            fits.insert(0, fitted(fits[0].weight / _STRIDE, fits[0], _LOOSE)[0])
        best, weight = fits[_best(fits)], _vertex(fits)
    else:
        best, trial = None, sites.weight(sites.length / 2)
        while trial * _STRIDE < weight:
            best, trial = fitted(trial, best, _LOOSE)[0], trial * _STRIDE**2
    (_, weight, problem), converged = fitted(weight, best, 1e-6)
    squares = manifold.squared_distance(y, evaluate(problem.manifold, problem.mesh, problem.values, sites.x))
    energy, r2 = float(problem.costs(problem.values)[1]), r_squared(problem.manifold, y, sites.mean, squares)
    return Spline(
        problem.manifold,
        domain,
        problem.mesh,
        origin,
        problem.values,
        weight,
        energy,
        r2,
        squares.sqrt().to(like),
        converged,
    )


def _best(fits: list[_Fit]) -> int:
    return min(reversed(range(len(fits))), key=lambda k: fits[k].score)


def _past(fits: list[_Fit]) -> bool:
    """Whether the scores have clearly begun to rise."""
    return _best(fits) < len(fits) - 2 and fits[-1].score > 1.25 * fits[_best(fits)].score


def _vertex(fits: list[_Fit]) -> float:
    """The weight at the bottom of a parabola through the best score and its neighbours."""
    k = _best(fits)
    if not (0 < k < len(fits) - 1 and math.isfinite(fits[k - 1].score + fits[k + 1].score)):
        return fits[k].weight
    low, middle, high = (math.log(fit.score + 1e-300) for fit in fits[k - 1 : k + 2])
    return fits[k].weight * _STRIDE ** ((low - high) / (low - 2 * middle + high + 1e-300) / 2)


class _Sites:
    """The data with its scales. A weight smooths over the length ℓ with weight = ℓ⁴ · the inputs' density."""

    def __init__(
        self, manifold: Manifold, domain: Manifold, x: Tensor, y: Tensor, resolution: int | None
    ) -> None:
        self.manifold, self.domain, self.x, self.y, self.resolution = manifold, domain, x, y, resolution
        self.distinct = np.unique(x.numpy(), axis=0) if x.shape[1] > 1 else np.unique(x.numpy())[:, None]
        self.sides = self.distinct.max(0) if isinstance(domain, Euclidean) else np.array([2 * math.pi, 2.0])
        self.cap: tuple[Tensor, float] | None = None
        if isinstance(domain, Sphere):
            centre = domain.project(x.mean(0))
            if 0 < (radius := float(domain.distance(centre, x).max())) < 1.2:
                self.cap, self.sides = (centre, radius), np.array([2 * radius, math.pi / 2 * radius])
        if len(self.distinct) <= domain.dim:
            raise InputError(f"a spline on {domain} needs {domain.dim + 1} different inputs")
        if self.sides.min() <= 1e-6 * self.sides.max():
            raise InputError(
                f"input column {self.sides.argmin()} hardly varies beside the others: leave it out"
            )
        if resolution is not None and resolution < 1:
            raise InputError(f"the resolution must be at least 1, not {resolution}")
        self.density = len(x) / self.sides.prod()
        self.spacing = (self.sides.prod() / len(self.distinct)) ** (1 / domain.dim)
        self.cell = self.sides.max() / resolution if resolution else self._affordable()
        self.length = max(self.spacing, self.cell)  # the least that the data and the mesh resolve
        if domain.dim == 1 and self.cell <= self.spacing and not resolution:  # the knots follow any bursts
            self.length = min(self.length, 3.5 * float(np.quantile(np.diff(self.distinct[:, 0]), 0.25)))
            self.density *= self.spacing / self.length
        self._check_size(self.cell)
        self.mean = manifold.mean(y)

    def _numbers(self, cell: float) -> tuple[float, float]:
        """In the banded equations and in the Jacobian, roughly."""
        counts, n = np.sort(np.ceil(self.sides / cell) + 2), self.manifold.dim
        band, corners = 2 * counts[:-1].prod() + 2, 4 if len(counts) == 1 else 3 ** len(counts)
        band *= 1 if isinstance(self.domain, Euclidean) else math.pi
        rows = len(self.x) + counts.prod() * max(len(counts) * (len(counts) + 1) // 2, 2)
        return counts.prod() * band * n * n, rows * corners * n * n

    def _affordable(self) -> float:
        d = self.domain.dim
        cell = min(self.spacing / (1, 3, 1)[d - 1], self.sides.max() / (32, 24, 4)[d - 1])
        while cell < self.sides.max() / 4 and self._numbers(cell)[0] > 2**24:
            cell *= 1.05
        return cell

    def _check_size(self, cell: float) -> None:
        if (numbers := max(self._numbers(cell))) > _MOST_NUMBERS:
            raise InputError(
                f"too large: the spline's equations have {numbers:,.0f} numbers, and the limit is "
                f"{_MOST_NUMBERS:,}. Lower the resolution, or fit a polynomial or the `eells` network"
            )

    def weight(self, length: float) -> float:
        return float(self.density * length**4)

    def problem(self, weight: float, start: Bending | None) -> Bending:
        if start is not None and self.domain.dim > 1:
            return Bending(self.manifold, start.mesh, self.x, self.y, start.values, self.mean)
        mesh = self._mesh((weight / self.density) ** 0.25)
        if start is not None:
            values = evaluate(self.manifold, start.mesh, start.values, mesh.nodes)
        else:
            # Rounded, so that ties fall the same way in every unit.
            x, nodes = ((places.numpy() / self.sides.max()).round(10) for places in (self.x, mesh.nodes))
            near = self.y[KDTree(x).query(nodes, self.domain.dim + 1)[1]]
            values = self.manifold.exp(near[:, 0], self.manifold.log(near[:, :1], near).mean(1))
        return Bending(self.manifold, mesh, self.x, self.y, values, self.mean)

    def _mesh(self, length: float) -> Mesh:
        if self.cap:
            return Globe(*cap(*self.cap, min(self.cell, self.cap[1] / 3)))
        if isinstance(self.domain, Sphere):
            return Globe(*icosphere(max(round(self.sides[0] / self.cell / 5.2), 2)))
        counts = np.ceil(self.sides / self.cell - 1e-9).astype(int)
        if self.domain.dim > 1:  # half a cell beyond the data, so that a grid of inputs lies in mid-cell
            return Lattice(
                [(np.arange(n + 2) - 0.5) * side / n for n, side in zip(counts, self.sides, strict=True)]
            )
        if self.resolution:
            return Lattice([np.linspace(0, self.sides[0], counts[0] + 1)])
        # Knots far closer than the smoothing length add only rounding, and a long gap needs some of its own.
        side, inputs = self.sides[0], self.distinct[:, 0]
        least = min(length / 16, side / 256) if self.cell <= self.spacing else self.cell
        knots = [0.0]
        for value in inputs[1:-1].tolist():
            if min(value - knots[-1], side - value) >= least:
                knots.append(value)
        places = np.r_[knots, side]
        cuts = np.r_[0, np.ceil(np.diff(places) / max(side / 64, self.cell)).cumsum()]
        places = np.interp(np.arange(cuts[-1] + 1), cuts, places)
        while True:  # cells grow by degrees into a gap, so that the curve has room to turn there
            widths = np.diff(places)
            beside = np.minimum(np.r_[np.inf, widths[:-1]], np.r_[widths[1:], np.inf])
            abrupt = widths > 4 * np.maximum(beside, self.length)
            if not abrupt.any():
                return Lattice([places])
            places = np.union1d(places, (places[:-1] + widths / 2)[abrupt])
