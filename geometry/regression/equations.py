"""The normal equations of a spline, with n unknowns at each node of its mesh."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg import cholesky_banded
from scipy.linalg.lapack import dtbtrs
from torch import Tensor

from .meshes import Mesh

CHUNK = 2**20  # numbers in the blocks that are made at a time


class Factor(NamedTuple):
    """The band of L. Calling it solves LLᵀx = b."""

    band: np.ndarray

    def half(self, b: Tensor, transposed: bool = False) -> Tensor:
        """L⁻¹b, whose square is bᵀx."""
        return torch.from_numpy(dtbtrs(self.band, b.numpy(), "L", "NT"[transposed])[0])

    def __call__(self, b: Tensor) -> Tensor:
        return self.half(self.half(b), transposed=True)


class Equations(NamedTuple):
    """The derivatives of the residuals in the Kn unknowns of their cells."""

    mesh: Mesh
    cell: Tensor  # of each of the N data
    of_bends: Tensor  # C×Rn×Kn
    of_misses: Tensor  # N×n×Kn

    def pulled(self, misses: Tensor, bends: Tensor | None = None) -> Tensor:
        """Jᵀ times columns of residuals, with a row for each unknown."""
        n, cells = self.of_misses.shape[1], self.mesh.cells
        shape = len(cells), self.of_bends.shape[2], misses.shape[2]
        local = misses.new_zeros(shape) if bends is None else self.of_bends.mT @ bends
        local.index_add_(0, self.cell, self.of_misses.mT @ misses)
        total = misses.new_zeros(len(self.mesh.nodes), n, misses.shape[2])
        return total.index_add_(0, cells.flatten(), local.view(cells.numel(), n, -1)).flatten(0, 1)

    def factorised(self, weight: float, damping: float = 1e-14) -> Factor:
        """Always damped a little, since data on a line leaves a plane's slope across it free."""
        n, cells = self.of_misses.shape[1], self.mesh.cells
        size, width = len(self.mesh.nodes) * n, (int((cells.amax(1) - cells.amin(1)).max()) + 1) * n
        band = self.of_bends.new_zeros(size * width + 1)  # the last place takes the upper triangle
        order = self.cell.argsort()
        chunk = max(CHUNK // self.of_bends.shape[2] ** 2, 1)
        starts = torch.arange(0, len(cells) + chunk, chunk)
        ends = torch.searchsorted(self.cell[order], starts).tolist()
        for start, low, high in zip(starts.tolist(), ends, ends[1:], strict=False):
            rows = self.of_bends[start : start + chunk]
            blocks = weight * rows.mT @ rows
            for some in order[low:high].split(chunk):
                blocks.index_add_(0, self.cell[some] - start, self.of_misses[some].mT @ self.of_misses[some])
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

    def freedom(self, factor: Factor) -> float:
        """tr(I − A) for the hat matrix A, by Hutchinson's estimate unless it is small."""
        shape = self.of_misses.shape[:2]
        count = shape.numel()
        probes = min(count, max(4, 2**15 // count))
        signs = torch.randint(2, (count, probes), generator=torch.Generator().manual_seed(0)) * 2.0 - 1
        z = (signs / probes**0.5 if probes < count else torch.eye(count)).to(self.of_misses)
        return float(z.square().sum() - factor.half(self.pulled(z.view(*shape, probes))).square().sum())
