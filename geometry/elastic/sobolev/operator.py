"""The metric on one mesh, as the solvers need it: on the CPU, in float64, and as a sparse matrix G."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...sparse import factorised
from .mesh import Mesh
from .metric import Weights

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
        from scipy.sparse import csr_array

        from ._loops import stencil

        stencils = (stencil(np.ascontiguousarray(x), self.mesh.cells, *self.mesh.edges)[:2] for x in shapes)
        masses, conductances = (np.mean(parts, 0) for parts in zip(*stencils, strict=True))
        (start, end), (a0, a1, a2), own = self.mesh.edges[0].T, self.weights, np.arange(len(masses))
        sums = np.bincount(np.r_[start, end], np.tile(conductances, 2))
        places = np.r_[own, start, end], np.r_[own, end, start]
        stiffness = csr_array((np.r_[sums, -conductances, -conductances], places))
        rest = stiffness.copy()  # a₁ + a₂M⁻¹L
        rest.data *= (a2 * self.mesh.interior / masses).repeat(np.diff(rest.indptr))
        rest.setdiag(rest.diagonal() + a1)
        matrix = stiffness @ rest
        matrix.setdiag(matrix.diagonal() + a0 * masses)
        return matrix

    def inverse(self, *shapes: np.ndarray) -> Linear:
        """Of their `matrix`, for …×V×D momenta."""
        return partial(_by_columns, factorised(self.matrix(*shapes)))

    def momenta(self, x: np.ndarray, v: np.ndarray) -> np.ndarray:
        """Gv, for …×V×D vectors."""
        return _by_columns(self.matrix(x).dot, v)


def _by_columns(function: Linear, vectors: np.ndarray) -> np.ndarray:
    columns = np.moveaxis(vectors, -2, 0)
    return np.moveaxis(function(columns.reshape(len(columns), -1)).reshape(columns.shape), 0, -2)
