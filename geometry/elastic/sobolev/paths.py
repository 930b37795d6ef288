"""Geodesics between given ends, as the polynomial paths of least energy.

A path of degree K is its start and the K×V×D `terms` of its velocity in Legendre's orthonormal polynomials.
The first term is the whole displacement, and the others leave both ends in place. Were G constant, the energy
would be Σ termᵀG term, so one factorisation of G preconditions them all.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.polynomial import Legendre
from torch import Tensor

from ...matching.lbfgs import minimise
from .folds import folds
from .operator import Linear, Metric

FRAMES = np.linspace(0, 1, 9)
_DEGREES = (2, 3, 4, 6, 9, 13)
_EVEN = 0.01  # by this share of its mean, at most, the speed may vary


def _basis(degree: int, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What each term adds to the position and to the velocity at each time."""
    rates = [Legendre.basis(k, (0, 1)) * (2 * k + 1) ** 0.5 for k in range(degree)]
    return np.stack([p.integ(lbnd=0)(times) for p in rates], 1), np.stack([p(times) for p in rates], 1)


@cache
def _quadrature(degree: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Lobatto's weights, and the `_basis` at his times. With the ends among them, no collapse goes unseen."""
    last = Legendre.basis(degree + 1, (0, 1))
    times = np.r_[0, last.deriv().roots(), 1]
    return 1 / ((degree + 1) * (degree + 2) * last(times) ** 2), *_basis(degree, times)


@cache
def _frames(degree: int) -> tuple[np.ndarray, np.ndarray]:
    return _basis(degree, FRAMES)


def _mixed(shares: np.ndarray, stack: np.ndarray) -> np.ndarray:
    """Sums over the first axis of the stack."""
    return (shares @ stack.reshape(len(stack), -1)).reshape(*shares.shape[:-1], *stack.shape[1:])


class Path(NamedTuple):
    metric: Metric
    start: np.ndarray
    terms: np.ndarray

    @property
    def end(self) -> np.ndarray:
        return self.start + self.terms[0]

    def raised(self, degree: int) -> "Path":
        """The same path, with room for at least this degree."""
        return self._replace(
            terms=np.pad(self.terms, [(0, max(degree - len(self.terms), 0)), (0, 0), (0, 0)])
        )

    def _states(self, places: np.ndarray, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.start + _mixed(places, self.terms), _mixed(rates, self.terms)

    def displacements(self) -> np.ndarray:
        """At the `FRAMES`."""
        return _mixed(_frames(len(self.terms))[0], self.terms)

    def folds(self) -> bool:
        return folds(self.start + self.displacements(), self.metric.mesh.cells)

    def speeds(self) -> np.ndarray:
        """At the `FRAMES`, which but for the ends and the middle the optimiser has not seen."""
        return np.sqrt(self.metric.squared_norms(*self._states(*_frames(len(self.terms))))[0])

    def energy(self) -> tuple[float, np.ndarray, np.ndarray]:
        """∫|ẋ|² dt, with its gradients in the start and in the terms."""
        shares, places, rates = _quadrature(len(self.terms))
        values, by_x, by_v = self.metric.squared_norms(*self._states(places, rates))
        by_terms = _mixed(places.T * shares, by_x) + _mixed(rates.T * shares, by_v)
        return float(shares @ values), _mixed(shares, by_x), by_terms

    def velocity(self) -> np.ndarray:
        """At the start, as minus half the energy's gradient there: that has twice the order of ẋ(0)."""
        _, by_start, by_terms = self.energy()
        return self.metric.inverse(self.start)((by_terms[0] - by_start) / 2)


class Energy(torch.autograd.Function):
    """Of a path with other terms."""

    @staticmethod
    def forward(ctx: Any, terms: Tensor, path: Path) -> Tensor:
        value, _, ctx.gradient = path._replace(terms=terms.detach().numpy()).energy()
        return terms.new_tensor(value)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return grad * torch.from_numpy(ctx.gradient), None


class Solution(NamedTuple):
    path: Path
    settled: bool
    iterations: int


def joining(metric: Metric, start: np.ndarray, end: np.ndarray) -> Path:
    """The straight path, or if that folds (half a turn takes it through a point) one that swerves."""
    chord = end - start
    straight = Path(metric, start, chord[None])
    if not straight.folds():
        return straight
    turn = np.triu(np.ones((start.shape[1],) * 2), 1)
    swerves = (sign * 0.3 * (chord - chord.mean(0)) @ (turn - turn.T) for sign in (1, -1))
    paths = (straight._replace(terms=np.stack([chord, swerve])) for swerve in swerves)
    return min(paths, key=lambda path: path.energy()[0])


def relaxed(path: Path, inverse: Linear, iterations: int, tolerance: float) -> Solution:
    """The path of least energy with the same ends and degree. `inverse` is that of a typical G."""
    chord, bends = torch.from_numpy(path.terms).split([1, len(path.terms) - 1])
    found = minimise(
        lambda bends: Energy.apply(torch.cat([chord, bends]), path),
        bends,
        lambda gradient: torch.from_numpy(inverse(gradient.numpy()) / 2),
        iterations,
        tolerance,
        tolerance * path.energy()[0],
    )
    return Solution(
        path._replace(terms=torch.cat([chord, found.x]).numpy()), found.settled, len(found.values) - 1
    )


def straightened(path: Path, iterations: int, tolerance: float = 1e-4, tightening: float = 1) -> Solution:
    """The geodesic between the path's ends. The degree rises until the speed is even, as a geodesic's is.

    A loose tolerance may be what leaves it uneven, so each rise divides that by `tightening`.
    """
    if not path.terms.any():
        return Solution(path, True, 0)
    inverse, count = path.metric.inverse(path.start, path.end), 0
    for degree in [degree for degree in _DEGREES if degree >= len(path.terms)]:
        path, settled, steps = relaxed(path.raised(degree), inverse, iterations, tolerance)
        count += steps
        if not settled or np.abs(path.speeds() / path.energy()[0] ** 0.5 - 1).max() < _EVEN:
            return Solution(path, settled, count)
        tolerance /= tightening
    return Solution(path, False, count)
