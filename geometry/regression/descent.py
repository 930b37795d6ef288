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

    def evaluate(self, state: Tensor, steps: int) -> tuple[Tensor, Tensor]:
        """½ Σ w d² for each problem, and its gradient."""
        rolling = Rolling(self.manifold, state, self.times, steps)
        logs, squares = self.residuals(rolling)
        forces = torch.zeros_like(rolling.states[0])
        rows = torch.arange(len(self.which))[:, None]
        forces.index_put_((rows, self.which), -self.manifold.scalar(self.weights) * logs, accumulate=True)
        return squares @ self.weights / 2, rolling.gradient(forces)


def moved(
    manifold: Manifold, point: Tensor, frame: Tensor, move: Tensor, rates: Tensor
) -> tuple[Tensor, Tensor]:
    """The state and frame after a move of the base point. `move` and the B×k `rates` are in the frame."""
    v = manifold.vector(frame, move)
    frame = manifold.transport(manifold.before(point), manifold.before(v), frame)
    point = manifold.project(manifold.exp(point, v))
    return torch.cat([point[None], manifold.vector(frame, rates.transpose(0, 1))]), frame


def descend(
    problems: Problems, state: Tensor, steps: int, tolerance: float = 1e-10
) -> tuple[Tensor, Tensor, Tensor]:
    """L-BFGS in frames that move with the base points, starting from the Hessian of flat space.

    Returns:
        The states, their costs, and whether each can gain no more than `tolerance` of its cost.
    """
    manifold, inverse = problems.manifold, problems.flat(len(state) - 1)[1]

    def components(state: Tensor, frame: Tensor, vectors: Tensor) -> Tensor:
        return manifold.coordinates(state[0], frame, vectors).transpose(0, 1)

    frame = manifold.frame(state[0])
    cost, gradient = problems.evaluate(state, steps)
    gradient, rate = components(state, frame, gradient), torch.ones_like(cost)
    history: list[tuple[Tensor, Tensor, Tensor]] = []
    for _ in range(200):
        direction = -_solve(history, inverse, gradient)
        gain = -_dot(direction, gradient)[:, 0, 0]
        active = (gain > tolerance * cost + 1e-22) & (rate > 1e-3)
        if not active.any():
            break
        move = (rate * active)[:, None, None] * direction
        rates = components(state, frame, state[1:]) + move[:, 1:]
        new_state, new_frame = moved(manifold, state[0], frame, move[:, 0], rates)
        new_cost, new_gradient = problems.evaluate(new_state, steps)
        new_gradient, better = components(new_state, new_frame, new_gradient), new_cost < cost
        change = (new_gradient - gradient).nan_to_num(0, 0, 0)
        bend = _dot(move, change)
        history = [*history[-19:], (move, change, torch.where(bend > 0, 1 / bend, 0))]
        state = torch.where(manifold.scalar(better), new_state, state)
        frame = torch.where(manifold.scalar(better[:, None]), new_frame, frame)
        cost, gradient = (
            torch.where(better, new_cost, cost),
            torch.where(better[:, None, None], new_gradient, gradient),
        )
        rate = torch.where(better, (4 * rate).clamp(max=1), rate / 4)
    # The adjoint is that of the exact curve, so on a coarse grid the descent ends a little early.
    return state, cost, gain <= 1e-6 * cost + 1e-14


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum((1, 2), keepdim=True)


def _solve(history: list[tuple[Tensor, Tensor, Tensor]], inverse: Tensor, gradient: Tensor) -> Tensor:
    if not history:
        return inverse @ gradient
    move, change, scale = history[-1]
    share = scale * _dot(move, gradient)
    rest = _solve(history[:-1], inverse, gradient - share * change)
    return rest + (share - scale * _dot(change, rest)) * move


def flat_start(problems: Problems, order: int, base: Tensor, frame: Tensor, coordinates: Tensor) -> Tensor:
    """The states from plain least squares on N×dim coordinates of the values, in a frame at `base`."""
    design, inverse = problems.flat(order)
    fitted = inverse @ design @ coordinates
    base, frame = (part.expand(len(fitted), *part.shape) for part in (base, frame))
    return moved(problems.manifold, base, frame, fitted[:, 0], fitted[:, 1:])[0]


def about_the_mean(manifold: Manifold, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, a frame there, and the values' normal coordinates."""
    mean = manifold.mean(values)
    frame = manifold.frame(mean)
    return mean, frame, manifold.coordinates(mean, frame, manifold.log(mean, values))


def unrolled(manifold: Manifold, times: Tensor, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The same from rolling the manifold along the data (Jupp and Kent, 1987), which follows any winding."""
    bins = times.argsort().tensor_split(min(len(times), 128))
    point = values[bins[0][0]]
    frame, place = manifold.frame(point), values.new_zeros(manifold.dim)
    coordinates, stops = values.new_empty(len(values), manifold.dim), []
    for rows in bins:
        move = manifold.coordinates(point, frame, manifold.log(point, values[rows])).mean(0)
        v = manifold.vector(frame, move)
        point, frame, place = manifold.exp(point, v), manifold.transport(point, v, frame), place + move
        coordinates[rows] = place + manifold.coordinates(point, frame, manifold.log(point, values[rows]))
        stops.append((float(times[rows].mean().abs()), point, frame, place))
    _, point, frame, place = min(stops, key=lambda stop: stop[0])
    return point, frame, coordinates - place
