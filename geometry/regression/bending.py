"""The least Σ d²(φ(x_i), y_i) + weight · ∫|∇dφ|², over the values of φ at a mesh's nodes.

Nothing is imposed at the boundary, so the minimiser has the natural conditions.

In frames that are nearly parallel, the Hessian is nearly that of a flat target: one scalar matrix for all n
components, which takes 1/n³ of the work to factorise. L-BFGS starts from that. A map that winds round its
target has no such frames, and takes Gauss–Newton steps on the whole system.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ..manifolds import Manifold
from ..matching.lbfgs import minimise
from .equations import CHUNK, Equations, Factor
from .meshes import Mesh


def evaluate(manifold: Manifold, mesh: Mesh, values: Tensor, x: Tensor) -> Tensor:
    """The map at N points of the domain."""
    parts = []
    for some in x.split(max(CHUNK // (2 * mesh.cells.shape[1] * values[0].numel()), 1)):
        cell, shares = mesh.locate(some)
        used, cell = cell.unique(return_inverse=True)
        nodes = values[mesh.cells[used]]
        logs = manifold.log(nodes[:, :1], nodes)
        parts.append(manifold.exp(nodes[cell, 0], manifold.vector(logs[cell], shares)))
    return torch.cat(parts)


class Linearised(NamedTuple):
    """The residuals at some values of the nodes, with their derivatives in the nodes' frames."""

    frames: Tensor
    bends: Tensor  # C×Rn
    misses: Tensor  # N×n
    equations: Equations


class Bending:
    """One data set on one mesh.

    Attributes:
        values: Of the nodes.
        centre: A point in the middle of the values.
    """

    def __init__(
        self, manifold: Manifold, mesh: Mesh, x: Tensor, y: Tensor, values: Tensor, centre: Tensor
    ) -> None:
        self.manifold, self.mesh, self.y, self.values, self.centre = manifold, mesh, y, values, centre
        self._cell, self._shares = mesh.locate(x)
        self._frames_of_y = manifold.frame(y)

    def _logs(self, anchors: Tensor, others: Tensor, frames: Tensor) -> Tensor:
        return self.manifold.coordinates(anchors, frames, self.manifold.log(anchors, others))

    def _misses(self, anchors: Tensor, offsets: Tensor) -> Tensor:
        return self._logs(self.y, self.manifold.exp(anchors, offsets), self._frames_of_y)

    def costs(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The sum of the squared distances, and the energy."""
        manifold, nodes = self.manifold, values[self.mesh.cells]
        anchors, logs = nodes[:, :1], manifold.log(nodes[:, :1], nodes[:, 1:])
        bends = manifold.vector(logs[:, None], self.mesh.bending[..., 1:])
        fitted = manifold.exp(nodes[self._cell, 0], manifold.vector(logs[self._cell], self._shares[:, 1:]))
        squares = manifold.squared_distance(self.y, fitted), manifold.inner(anchors, bends, bends)
        return squares[0].sum(), squares[1].sum()

    def linearised(self) -> Linearised:
        manifold, cells, cell, n = self.manifold, self.mesh.cells, self._cell, self.manifold.dim
        frames = manifold.frame(self.values)
        home, away = cells[:, :1].expand_as(cells[:, 1:]), cells[:, 1:]

        def logs(at_home: Tensor, at_away: Tensor) -> Tensor:
            anchors, frame, move = self.values[home], frames[home], manifold.vector(frames[home], at_home)
            moved = manifold.log(anchors + move, self.values[away] + manifold.vector(frames[away], at_away))
            carried = moved + manifold.connection(anchors, move, moved.detach())  # back, to first order
            return manifold.coordinates(anchors, frame, carried)

        offsets, (by_home, by_away) = _jacobians(logs, self.values.new_zeros(*away.shape, n))
        shares, anchors, frame = self._shares[:, 1:], self.values[cells[cell, 0]], frames[cells[cell, 0]]
        offset = manifold.vector(frame, torch.einsum("nk,nki->ni", shares, offsets[cell]))

        def misses(at_home: Tensor, of_offset: Tensor) -> Tensor:
            move = manifold.vector(frame, at_home)
            carried = offset + manifold.vector(frame, of_offset) - manifold.connection(anchors, move, offset)
            return self._misses(anchors + move, carried)

        missed, (by_anchor, by_offset) = _jacobians(misses, self.values.new_zeros(len(cell), n))

        def combined(weights: Tensor, by_home: Tensor, by_away: Tensor) -> Tensor:
            """A×R×n×K×n, from A×R×(K − 1) weights of the logarithms."""
            first = torch.einsum("ark,akij->arij", weights, by_home)[:, :, :, None]
            return torch.cat([first, weights[:, :, None, :, None] * by_away.transpose(1, 2)[:, None]], 3)

        bending = self.mesh.bending[..., 1:]
        of_misses = by_offset @ combined(shares[:, None], by_home[cell], by_away[cell])[:, 0].flatten(2)
        of_misses[..., :n] += by_anchor
        of_bends = combined(bending, by_home, by_away).flatten(3).flatten(1, 2)
        equations = Equations(self.mesh, cell, of_bends, of_misses)
        return Linearised(frames, (bending @ offsets).flatten(1), missed, equations)

    def fit(self, weight: float, tolerance: float) -> tuple[float, float, bool]:
        """Move the values until less than the share `tolerance` of the objective is left to gain.

        Returns:
            The sum of the squared distances, which is infinite after a failure; the residuals' degrees of
            freedom, as they are on a flat target; and whether the tolerance was reached.
        """
        rest = self.mesh.bending[..., 1:]
        bending = torch.cat([-rest.sum(2, keepdim=True), rest], 2)
        flat = Equations(self.mesh, self._cell, bending, self._shares[:, None])
        factor, gain = flat.factorised(weight), 0.0
        for _ in range(50):
            if gain < math.inf and self._nearly_flat():
                squares, gain = self._descend(factor, weight, min(tolerance / 10, 0.01))
            else:
                squares, gain = self._newton(weight)
            if gain <= tolerance or squares == math.inf:
                break
        return squares, self.manifold.dim * flat.freedom(factor), gain <= tolerance

    def _nearly_flat(self) -> bool:
        """Whether the frames that are carried out from the centre are nearly parallel to one another."""
        manifold, frame = self.manifold, self.manifold.frame(self.centre)
        spokes = manifold.before(manifold.log(self.centre, self.values))
        bends = manifold.inner(self.centre, manifold.curvature(self.centre, frame, spokes, spokes), frame)
        # Positive curvature brings spokes together again, so there a single far node spoils the frames.
        return bool(bends.max() < 1 and bends.amin(1).mean() > -1)

    def _descend(self, factor: Factor, weight: float, precision: float) -> tuple[float, float]:
        """L-BFGS, until `precision` of the first objective is left. It returns the same as `_newton`."""
        manifold, spokes = self.manifold, self.manifold.log(self.centre, self.values)
        start = manifold.exp(self.centre, spokes)
        frames = manifold.transport(self.centre, manifold.before(spokes), manifold.frame(self.centre))
        seen: list[tuple[float, float]] = []

        def moved(z: Tensor) -> Tensor:
            return manifold.exp(start, manifold.vector(frames, z))

        def share(z: Tensor) -> Tensor:
            squares, energy = self.costs(moved(z))
            total = squares + weight * energy + 1e-16
            seen.append((total.item(), squares.item()))
            return total / seen[0][0]

        zero = start.new_zeros(len(start), manifold.dim)
        # `minimise` stops at a slope of a hundredth of its floor, and the slope is twice what is left.
        found = minimise(share, zero, lambda slope: factor(slope) * seen[0][0] / 2, 20, 0, 200 * precision)
        self.values = manifold.project(moved(found.x))
        return min(seen)[1], precision / found.values[-1] if found.settled else math.inf

    def _newton(self, weight: float) -> tuple[float, float]:
        """One step, with Marquardt's damping if it needs any.

        Returns:
            The sum of the squared distances after it, which is infinite if it failed, and the share of the
            objective that it was expected to gain.
        """
        frames, bends, misses, equations = self.linearised()
        gradient = equations.pulled(misses[..., None], weight * bends[..., None])
        squares = float(misses.square().sum())
        before = squares + weight * float(bends.square().sum())
        newton = equations.factorised(weight)(gradient)
        gain = float((gradient * newton).sum()) / (before + 1e-16)
        for damping, rate in ((0, 1), (0, 1 / 2), (0, 1 / 8), (1e-3, 1 / 2), (1, 1 / 2)):
            direction = equations.factorised(weight, damping)(gradient) if damping else newton
            move = self.manifold.vector(frames, -rate * direction.view(len(self.values), -1))
            values = self.manifold.exp(self.values, move)
            missed, energy = map(float, self.costs(values))
            if missed + weight * energy <= before * (1 + 1e-9) + 1e-24:
                self.values = self.manifold.project(values)
                return missed, gain
        return squares if gain < 1e-6 else math.inf, gain


def _jacobians(function: Callable[[Tensor, Tensor], Tensor], zero: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The value at (0, 0) of a function that acts on each row by itself, and both its …×n×n Jacobians."""
    inputs = zero.clone().requires_grad_(), zero.clone().requires_grad_()
    with torch.enable_grad():
        value = function(*inputs)
        rows = [
            torch.autograd.grad(total, inputs, retain_graph=True) for total in value.flatten(0, -2).sum(0)
        ]
    return value.detach(), [torch.stack(column, -2) for column in zip(*rows, strict=True)]
