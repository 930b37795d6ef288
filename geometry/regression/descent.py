"""Least squares over polynomials, for a batch of problems at once."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ..manifolds import Manifold
from .rolling import Rolling


class Problems(NamedTuple):
    """B pairings of the same N values with the same T times, which lie between −1 and 1."""

    manifold: Manifold
    times: Tensor
    which: Tensor  # B×N: the time of each value
    values: Tensor
    weights: Tensor  # N

    def flat(self, order: int) -> tuple[Tensor, Tensor]:
        """Of the same problems in flat space: the weighted B×(k + 1)×N design, and the inverse Hessian."""
        powers = torch.stack([self.times**i / math.factorial(i) for i in range(order + 1)], 1)[self.which]
        design = (powers * self.weights[:, None]).mT
        return design, torch.linalg.pinv(design @ powers, hermitian=True)

    def residuals(self, rolling: Rolling) -> tuple[Tensor, Tensor]:
        """B×N logarithms of the values from their curves, and their squared norms."""
        points = self.manifold.project(rolling.states[0])[torch.arange(len(self.which))[:, None], self.which]
        logs = self.manifold.log(points, self.values)
        return logs, self.manifold.inner(points, logs, logs)

    def costs(self, state: Tensor, steps: int) -> Tensor:
        return self.residuals(Rolling(self.manifold, state, self.times, steps))[1] @ self.weights / 2

    def evaluate(self, state: Tensor, steps: int) -> tuple[Tensor, Tensor]:
        """½ Σ w d² for each problem, and its gradient."""
        rolling = Rolling(self.manifold, state, self.times, steps)
        logs, squares = self.residuals(rolling)
        forces = torch.zeros_like(rolling.states[0])
        rows = torch.arange(len(self.which))[:, None]
        forces.index_put_((rows, self.which), -self.manifold.scalar(self.weights) * logs, accumulate=True)
        return squares @ self.weights / 2, rolling.gradient(forces)


def moved(manifold: Manifold, base: Tensor, vectors: Tensor) -> tuple[Tensor, Tensor]:
    """The state that (k + 1)×B vectors at `base` stand for: the first moves it, and the others go along.

    Also the velocity with which it arrives.
    """
    carried = manifold.transport(base, vectors[0], vectors)
    return torch.cat([manifold.project(manifold.exp(base, vectors[0]))[None], carried[1:]]), carried[0]


def descend(
    problems: Problems, state: Tensor, steps: int, tolerance: float = 1e-10, iterations: int = 100
) -> tuple[Tensor, Tensor, Tensor]:
    """L-BFGS in the tangent spaces of the first base points, starting from the Hessian of flat space.

    Returns:
        The states, their costs, and whether each is a minimum.
    """
    manifold, base, inverse = problems.manifold, state[0], problems.flat(len(state) - 1)[1]
    each = manifold.scalar

    def dot(a: Tensor, b: Tensor) -> Tensor:
        return manifold.inner(base, a, b).sum(0)

    def solve(history: list[tuple[Tensor, Tensor, Tensor]], gradient: Tensor) -> Tensor:
        if not history:
            return torch.einsum("bij,jb...->ib...", inverse, gradient)
        move, change, scale = history[-1]
        share = each(scale * dot(move, gradient))
        rest = solve(history[:-1], gradient - share * change)
        return rest + (share - each(scale * dot(change, rest))) * move

    place = torch.cat([torch.zeros_like(state[:1]), state[1:]])
    cost, gradient = problems.evaluate(state, steps)
    gradient, rate = manifold.tangent(base, gradient), torch.ones_like(cost)
    history: list[tuple[Tensor, Tensor, Tensor]] = []
    for _ in range(iterations):
        direction = -solve(history, gradient)
        gain = -dot(direction, gradient)
        active = (gain > tolerance * cost + 1e-22) & (rate > 1e-3)
        if not active.any():
            break
        move = each(rate * active) * direction
        new_state, arrival = moved(manifold, base, place + move)
        new_cost, found = problems.evaluate(new_state, steps)
        found, better = (
            manifold.tangent(base, manifold.transport(new_state[0], -arrival, found)),
            new_cost < cost,
        )
        change = (found - gradient).nan_to_num(0, 0, 0)
        bend = dot(move, change)
        history = [*history[-19:], (move, change, torch.where(bend > 0, 1 / bend, 0))]
        pairs = (new_state, state), (place + move, place), (found, gradient)
        state, place, gradient = (torch.where(each(better), new, old) for new, old in pairs)
        cost, rate = (
            torch.where(better, new_cost, cost),
            torch.where(better, (4 * rate).clamp(max=1), rate / 4),
        )
    # The adjoint is that of the exact curve, so on a grid the descent may end a little early.
    return state, cost, gain <= 1e-6 * cost + 1e-14
