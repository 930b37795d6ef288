"""The metric on one mesh, as the solvers need it: on the CPU, in float64, and as a sparse matrix G."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from ...simplices import rows_matrix
from .mesh import Mesh
from .metric import Weights, stencil

Linear = Callable[[np.ndarray], np.ndarray]


class Metric(NamedTuple):
    """Shapes and vectors are V×D arrays on the vertices of the mesh."""

    mesh: Mesh
    weights: Weights

    def squared_norms(self, x: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """vᵀG(x)v for stacks of shapes and of vectors, with the gradients in x and in v."""
        from ._loops import squared_norm

        fixed = self.mesh.cells, *self.mesh.edges, self.mesh.interior, self.weights
        by_x, by_v = np.zeros((2, *x.shape))
        stacks = zip(np.ascontiguousarray(x), np.ascontiguousarray(v), by_x, by_v, strict=True)
        return np.array([squared_norm(x, v, *fixed, *out) for x, v, *out in stacks]), by_x, by_v

    def matrix(self, *shapes: np.ndarray) -> Any:
        """G at a shape. Of several, with the means of their masses and cotangents."""
        from scipy.sparse import csr_array, diags_array

        stencils = (stencil(torch.from_numpy(x), torch.from_numpy(self.mesh.cells)) for x in shapes)
        masses, conductances = (torch.stack(parts).mean(0).numpy() for parts in zip(*stencils, strict=True))
        (edges, numbers, _), (a0, a1, a2) = self.mesh.edges, self.weights
        changes = rows_matrix(edges, np.tile([1.0, -1.0], (len(edges), 1)), len(masses))
        stiffness = csr_array(
            changes.T @ (changes * np.bincount(numbers.ravel(), conductances.ravel())[:, None])
        )
        bending = stiffness @ (stiffness * (a2 * self.mesh.interior / masses)[:, None])
        return diags_array(a0 * masses) + a1 * stiffness + bending

    def inverse(self, *shapes: np.ndarray) -> Linear:
        """Of their `matrix`, for …×V×D momenta."""
        from scipy.sparse.linalg import splu

        matrix = self.matrix(*shapes).tocsc()
        factors = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        return partial(_by_columns, factors.solve)

    def momenta(self, x: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Gv, for …×V×D vectors."""
        return _by_columns(self.matrix(x).dot, v)


def _by_columns(function: Linear, vectors: np.ndarray) -> np.ndarray:
    columns = np.moveaxis(vectors, -2, 0)
    return np.moveaxis(function(columns.reshape(len(columns), -1)).reshape(columns.shape), 0, -2)
