"""The weak forms on linear elements: symmetric, free of spurious modes, with natural boundary conditions."""

import numpy as np
from scipy import sparse

from .fits import orthonormal
from .forms import SCALAR, flux
from .stars import Stars


def weak_form(stars: Stars, frames: np.ndarray, operator: str) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Stiffness and mass. A vector field has d unknowns to a point, its components in that point's frame."""
    (count, d, _), simplices = frames.shape, stars.simplices
    own = orthonormal(stars.edges)
    slopes = np.linalg.inv(stars.edges @ own.swapaxes(1, 2))
    slopes = np.concatenate([-slopes.sum(2, keepdims=True), slopes], 2)  # of each corner's hat function
    if operator == SCALAR:
        values = np.ones((len(simplices), 1, d + 1, 1))
    else:
        # Parallel transport from a corner into the simplex is the nearest rotation.
        left, _, right = np.linalg.svd(own[:, None] @ frames[simplices].swapaxes(2, 3))
        values = (left @ right).swapaxes(1, 2)
    width = values.shape[-1]

    def matrix(rows: np.ndarray, factors: np.ndarray) -> sparse.csr_array:
        rows = rows.reshape(len(rows), -1, d + 1, width) * factors[:, None, None, None]
        columns = np.broadcast_to(simplices[:, None, :, None] * width + np.arange(width), rows.shape)
        starts = np.arange(0, rows.size + 1, (d + 1) * width)
        return sparse.csr_array((rows.ravel(), columns.ravel(), starts), (len(starts) - 1, count * width))

    root, gradient = np.sqrt(stars.volumes), np.einsum("sav,sbvc->sabvc", slopes, values)
    stiffness = matrix(gradient, root).T @ matrix(flux(gradient, operator), root)
    sums, lumped = matrix(values, root), sparse.diags_array(np.repeat(stars.weights(), width))
    consistent = (sums.T @ sums / (d + 1) + lumped) / (d + 2)
    # On random points the consistent mass makes eigenvalues too high by twice what lumping takes off.
    return stiffness.tocsr(), ((consistent + 2 * lumped) / 3).tocsr()
