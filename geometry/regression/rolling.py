"""Riemannian polynomials and their adjoint equations (Hinkle, Muralidharan, Fletcher and Joshi, 2012).

A polynomial of order k solves ∇ᵏγ̇ = 0. Its state stacks γ, v₁ = γ̇, …, v_k in front:

    ∇v_i = v_{i+1}        ∇λ₀ = −Σ_i R(v_i, λ_i)v₁        ∇λ_i = −λ_{i−1}

Time runs from −1 to 1, and the state is given at 0. Both halves are integrated at once, on an even grid. Any
other time is one more step from its nearest node, so the cost hardly grows with the number of times.
"""

import math

import torch
from torch import Tensor

from ..manifolds import Manifold
from ..manifolds.calculus import runge_kutta


class Rolling:
    """B polynomials at T times, from their (k + 1)×B states at 0, with `steps` steps to a unit of time.

    Attributes:
        states: (k + 1)×B×T.
    """

    def __init__(self, manifold: Manifold, start: Tensor, times: Tensor, steps: int) -> None:
        self.manifold, self.size = manifold, len(start)
        self._step = manifold.scalar(times.new_tensor([-1 / steps, 1 / steps]))
        self._side, self._node = (times > 0).long(), (times.abs() * steps).round().long()
        self._rest = manifold.scalar(times - times.sign() * self._node / steps)
        nodes = [torch.stack([start, start], 2)]
        for _ in range(math.ceil(float(times.abs().max()) * steps)):
            nodes.append(runge_kutta(self._field, nodes[-1], self._step))
        self._nodes = torch.stack(nodes, 3)
        self.states = runge_kutta(self._field, self._nodes[:, :, self._side, self._node], self._rest)

    def _field(self, state: Tensor) -> Tensor:
        """Of the state, and of the adjoint variables if they are stacked after it."""
        point, v, adjoint = state[0], state[1 : self.size], state[self.size :]
        rates = [v, torch.zeros_like(v[:1])]
        if len(adjoint):
            rates += [
                -self.manifold.curvature(point, v, adjoint[1:], v[0]).sum(0, keepdim=True),
                -adjoint[:-1],
            ]
        rate = torch.cat(rates)
        return torch.cat([rate[:1], rate[1:] - self.manifold.connection(point, v[0], state[1:])])

    def gradient(self, forces: Tensor) -> Tensor:
        """From the B×T gradients of a function in the points γ(t), its gradient in the state at 0.

        The part for γ(0) is taken with the v_i carried along in parallel.
        """

        def back(state: Tensor, adjoint: Tensor, step: Tensor) -> Tensor:
            return runge_kutta(self._field, torch.cat([state, adjoint]), -step)[self.size :]

        jumps = back(self.states, torch.cat([forces[None], torch.zeros_like(self.states[1:])]), self._rest)
        count = self._nodes.shape[3]
        totals = (
            torch.zeros_like(self._nodes).flatten(2, 3).index_add(2, self._side * count + self._node, jumps)
        )
        totals = totals.unflatten(2, (2, count))
        adjoint = totals[:, :, :, -1]
        for node in range(count - 1, 0, -1):
            adjoint = back(self._nodes[:, :, :, node], adjoint, self._step) + totals[:, :, :, node - 1]
        return adjoint.sum(2)
