"""Gauss–Newton on Σ d²(φ(x_i), y_i) + weight · ∫|∇dφ|², over the values of φ at a mesh's nodes.

Nothing is imposed at the boundary, so the minimiser has the natural conditions.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import cholesky_banded
from scipy.linalg.lapack import dtbtrs
from torch import Tensor

from ..manifolds import Manifold
from .meshes import Mesh

_CHUNK = 2**22  # numbers in the blocks that are made at a time


def evaluate(manifold: Manifold, mesh: Mesh, values: Tensor, x: Tensor) -> Tensor:
    """The map at N points of the domain."""
    parts = []
    for some in x.split(max(_CHUNK // (8 * mesh.cells.shape[1] * values[0].numel()), 1)):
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
    of_bends: Tensor  # C×Rn×Kn
    misses: Tensor  # N×n
    of_misses: Tensor  # N×n×Kn


class Factor(NamedTuple):
    """The band of L. Calling it solves LLᵀx = b."""

    band: np.ndarray

    def half(self, b: Tensor, transposed: bool = False) -> Tensor:
        """L⁻¹b, whose square is bᵀx."""
        return torch.from_numpy(dtbtrs(self.band, b.numpy(), "L", "NT"[transposed])[0])

    def __call__(self, b: Tensor) -> Tensor:
        return self.half(self.half(b), transposed=True)


class Bending:
    """One data set on one mesh.

    Attributes:
        values: Of the nodes.
    """

    def __init__(self, manifold: Manifold, mesh: Mesh, x: Tensor, y: Tensor, values: Tensor) -> None:
        self.manifold, self.mesh, self.y, self.values = manifold, mesh, y, values
        self._cell, self._shares = mesh.locate(x)
        self._frames_of_y = manifold.frame(y)
        self._band = int((mesh.cells.amax(1) - mesh.cells.amin(1)).max()) + 1

    def _logs(self, anchors: Tensor, others: Tensor, frames: Tensor) -> Tensor:
        return self.manifold.coordinates(anchors, frames, self.manifold.log(anchors, others))

    def _misses(self, anchors: Tensor, offsets: Tensor) -> Tensor:
        return self._logs(self.y, self.manifold.exp(anchors, offsets), self._frames_of_y)

    def costs(self, values: Tensor) -> tuple[float, float]:
        """The sum of the squared distances, and the energy."""
        manifold, nodes = self.manifold, values[self.mesh.cells]
        anchors, logs = nodes[:, :1], manifold.log(nodes[:, :1], nodes[:, 1:])
        bends = manifold.vector(logs[:, None], self.mesh.bending[..., 1:])
        fitted = manifold.exp(nodes[self._cell, 0], manifold.vector(logs[self._cell], self._shares[:, 1:]))
        squares = manifold.squared_distance(self.y, fitted), manifold.inner(anchors, bends, bends)
        return float(squares[0].sum()), float(squares[1].sum())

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
        return Linearised(frames, (bending @ offsets).flatten(1), of_bends, missed, of_misses)

    def _scattered(self, cells: Tensor, jacobian: Tensor, columns: Tensor) -> Tensor:
        """Jᵀ times several columns of residuals, with a row for each unknown."""
        n = self.manifold.dim
        total = columns.new_zeros(len(self.values), n, columns.shape[2])
        local = (jacobian.mT @ columns).reshape(cells.numel(), n, -1)
        return total.index_add_(0, cells.flatten(), local).flatten(0, 1)

    def factorised(self, linear: Linearised, weight: float, damping: float) -> Factor:
        """The normal equations, by a banded Cholesky factorisation."""
        n, cells = self.manifold.dim, self.mesh.cells
        size, width = len(self.values) * n, self._band * n
        band = self.values.new_zeros(size * width + 1)  # the last place takes the upper triangle
        order = self._cell.argsort()
        chunk = max(_CHUNK // linear.of_bends.shape[2] ** 2, 1)
        starts = torch.arange(0, len(cells) + chunk, chunk)
        ends = torch.searchsorted(self._cell[order], starts).tolist()
        for start, low, high in zip(starts.tolist(), ends, ends[1:], strict=False):
            rows = linear.of_bends[start : start + chunk]
            blocks = weight * rows.mT @ rows
            for some in order[low:high].split(chunk):
                blocks.index_add_(
                    0, self._cell[some] - start, linear.of_misses[some].mT @ linear.of_misses[some]
                )
            unknowns = (cells[start : start + chunk, :, None] * n + torch.arange(n)).flatten(1)
            below = unknowns[:, :, None] - unknowns[:, None]
            band.index_add_(
                0,
                torch.where(below >= 0, unknowns[:, None] * width + below, size * width).flatten(),
                blocks.flatten(),
            )
        matrix = band[:-1].view(size, width).numpy().T
        matrix[0] *= 1 + damping
        return Factor(cholesky_banded(matrix, overwrite_ab=True, lower=True, check_finite=False))

    def step(self, weight: float) -> tuple[float, float, Callable[[], float]]:
        """One step, with Marquardt's damping if it needs any.

        Returns:
            The sum of the squared distances after it, which is infinite if it failed; the share of the
            objective that it was expected to gain; and a count of the residuals' degrees of freedom.
        """
        linear, cells = self.linearised(), self.mesh.cells
        own = cells[self._cell]
        gradient = self._scattered(own, linear.of_misses, linear.misses[..., None])
        gradient += weight * self._scattered(cells, linear.of_bends, linear.bends[..., None])
        squares = float(linear.misses.square().sum())
        before = squares + weight * float(linear.bends.square().sum())
        # Even the first is damped a little, since data on a line leaves a plane's slope across it free.
        solve = self.factorised(linear, weight, 1e-14)
        newton = solve(gradient)
        gain = float((gradient * newton).sum()) / (before + 1e-16)
        for damping, rate in ((0, 1), (0, 1 / 2), (0, 1 / 8), (1e-3, 1 / 2), (1, 1 / 2)):
            direction = self.factorised(linear, weight, damping)(gradient) if damping else newton
            move = self.manifold.vector(linear.frames, -rate * direction.view(len(self.values), -1))
            values = self.manifold.exp(self.values, move)
            missed, energy = self.costs(values)
            if missed + weight * energy <= before * (1 + 1e-9) + 1e-24:
                self.values, squares = self.manifold.project(values), missed
                break
        else:
            squares = squares if gain < 1e-6 else math.inf

        def freedom() -> float:
            """tr(I − A) for the hat matrix A, by Hutchinson's estimate unless it is small."""
            count = linear.misses.numel()
            probes = min(count, max(4, 2**14 // count))
            signs = torch.randint(2, (count, probes), generator=torch.Generator().manual_seed(0)) * 2.0 - 1
            z = (signs / probes**0.5 if probes < count else torch.eye(count)).to(self.values)
            pulled = self._scattered(own, linear.of_misses, z.view(*linear.misses.shape, probes))
            return float(z.square().sum() - solve.half(pulled).square().sum())

        return squares, gain, freedom


def _jacobians(function: Callable[[Tensor, Tensor], Tensor], zero: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The value at (0, 0) of a function that acts on each row by itself, and both its …×n×n Jacobians."""
    inputs = zero.clone().requires_grad_(), zero.clone().requires_grad_()
    with torch.enable_grad():
        value = function(*inputs)
        rows = [
            torch.autograd.grad(total, inputs, retain_graph=True) for total in value.flatten(0, -2).sum(0)
        ]
    return value.detach(), [torch.stack(column, -2) for column in zip(*rows, strict=True)]
