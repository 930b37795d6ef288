"""The path that minimises a varifold term at its end + λ · its energy, found from coarse detail to fine."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...matching.data import Marks, Term, squared_norm, varifold_term
from ...matching.lbfgs import minimise
from ...matching.resolution import split
from ...progress import with_progress
from ...shape import Shape
from ...simplices import hat_gradients, volumes
from .creases import crease_cost
from .paths import Energy, Path, Solution, straightened

WIDTHS = {"curve": 0.05, "surface": 0.13}  # of the finest data term, in radii of the target
_BALANCE = 0.3  # of λ · energy to the data term, for a wave as short as the latter's kernel
_WAY = 0.05  # the most that a change of size and proportions costs, in squared widths
_HOLD = 0.15  # the data term over a mean squared displacement: a shape holds only across itself


class Fit(NamedTuple):
    """To one target. Widths and the `goal` are measured from the source's centre, in its radii."""

    source: Marks
    goal: Marks
    stiffness: float
    iterations: int

    def solve(self, rest: Path, guess: np.ndarray | None, finest: float) -> Solution:
        """From the path that stays at the source. `guess` is a displacement, dropped if it is of no help."""
        first = self._attempt(rest, guess, finest, guarded=False)
        if not first.path.folds():
            return first
        second = self._attempt(rest, guess, finest, guarded=True)
        kept = first if second.path.folds() else second
        return kept._replace(iterations=first.iterations + second.iterations)

    def _attempt(self, rest: Path, guess: np.ndarray | None, finest: float, guarded: bool) -> Solution:
        doublings = math.floor(math.log2(self.goal.radius / self.source.radius / finest))
        widths = [finest * 2**k for k in range(max(doublings, 0), -1, -1)]
        moves = [rest.terms[0], self._stretch(rest)] + ([] if guess is None else [guess])
        starts, middle = [rest._replace(terms=move[None]) for move in moves], widths[len(widths) // 2]
        energies, count = [start.energy()[0] / self.source.radius**2 for start in starts], 0
        factors = {width: self._factor(rest, width, energies[1]) for width in widths}
        costs = [self._cost(start, middle) for start in starts] + factors[middle] * np.array(energies)
        path = starts[np.nanargmin(costs)]
        # A close start has nothing to learn from coarse detail.
        while len(widths) > 1 and self._cost(path, widths[1]) < 0.1 * widths[1] ** 2:
            widths = widths[1:]
        growth = self.goal.radius / self.source.radius
        guard = crease_cost(self.seen(rest).whole, growth, finest) if guarded else None
        for width in with_progress(widths, "Matching"):
            degree, tolerance = (2, 0.01) if width == finest else (1, 0.05)
            path, settled, steps = self._descend(path.raised(degree), width, factors[width], tolerance, guard)
            count += steps
        path, straight, steps = straightened(path, self.iterations, 1e-3, tightening=3)
        return Solution(path, settled and straight, count + steps)

    def seen(self, path: Path) -> Marks:
        """The end of the path."""
        centre, radius = self.source.centre, self.source.radius
        points = (torch.from_numpy(path.end) - centre) / radius
        return Marks({0.0: Shape(points, path.metric.mesh.cells)}, points[:0], centre, radius)

    def _stretch(self, rest: Path) -> np.ndarray:
        """The displacement to the target's first two moments."""
        points = self.seen(rest).whole.points
        return ((self.source.stretched(points, self.goal) - points) * self.source.radius).numpy()

    def _factor(self, path: Path, width: float, stretch: float) -> float:
        """λ, which undoes a common factor of the weights. `stretch` is the energy of the `_stretch`."""
        (a0, a1, a2), wave = path.metric.weights, (width * self.source.radius) ** -2
        # The data term is at most about width². A long way must cost less, or the source would stay behind.
        stiff = max(_volume(path) * (a0 + a1 * wave + a2 * wave**2) / _BALANCE, stretch / (_WAY * width**2))
        return self.stiffness / stiff

    def _term(self, path: Path, width: float) -> Term:
        """The data term, on a stand-in for the end of the path."""
        end, target = self.seen(path).at_detail(width / 4 * self.source.radius), self.goal.seen_at(width)
        return varifold_term(end.seen_at(width), target, width, squared_norm(target, width))

    def _cost(self, path: Path, width: float) -> float:
        points, cost = self._term(path, width)
        return float(cost(points))

    def _descend(
        self,
        path: Path,
        width: float,
        factor: float,
        tolerance: float,
        guard: Callable[[Tensor], Tensor] | None,
    ) -> Solution:
        metric, radius = path.metric, self.source.radius
        (points, cost), before = self._term(path, width), torch.from_numpy(path.terms)
        carried = _interpolation(self.seen(path).whole, points.double().numpy(), width)

        def objective(terms: Tensor) -> Tensor:
            moved = points + carried(((terms[0] - before[0]) / radius).float())
            value = cost(moved) + Energy.apply(terms, path) * (factor / radius**2)
            return value + width**4 * guard(terms[0] / radius) if guard else value

        # The data term's Hessian is like more of a₀, and acts on the first term alone.
        a0, a1, a2 = metric.weights
        holding = metric._replace(weights=(a0 + _HOLD / (factor * _volume(path)), a1, a2))
        inverses = [each.inverse(path.start, path.end) for each in (holding, metric)[: len(path.terms)]]

        def precondition(gradient: Tensor) -> Tensor:
            parts = [inverse(part) for inverse, part in zip(inverses, gradient.numpy(), strict=True)]
            return torch.from_numpy(np.stack(parts) * (radius**2 / (2 * factor)))

        found = minimise(objective, before, precondition, self.iterations, tolerance, (1e-3 * width) ** 2)
        return Solution(path._replace(terms=found.x.numpy()), found.settled, len(found.values) - 1)


def _volume(path: Path) -> float:
    return volumes(path.start, path.metric.mesh.cells).sum()


def _interpolation(shape: Shape, places: np.ndarray, spacing: float) -> Callable[[Tensor], Tensor]:
    """From float32 vectors on the shape's points to those at places within about `spacing` of it."""
    from scipy.spatial import KDTree

    assert shape.cells is not None
    # A long cell's middle says little of where it is. Its pieces keep its weight, and so know its number.
    pieces = split(Shape(shape.points, shape.cells, np.arange(shape.n_atoms)), spacing)
    nearest = KDTree(pieces.points[pieces.cells].mean(1)).query(places)[1]
    points, cells = shape.points.numpy(), shape.cells[pieces.factors()[nearest].long()].numpy()
    offsets = places - points[cells].mean(1)
    shares = (np.einsum("ikd,id->ik", hat_gradients(points, cells), offsets) + 1 / cells.shape[1]).clip(0)
    corners, blend = torch.from_numpy(cells.ravel()), torch.from_numpy(shares / shares.sum(1, keepdims=True))
    blend = blend.float()[..., None]
    return lambda vectors: (vectors.index_select(0, corners).unflatten(0, cells.shape) * blend).sum(1)
