"""The lowest eigenpairs of sparse matrices, and the test that tells real modes from spurious ones."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, eigs, eigsh, splu

from .fits import gather
from .forms import fibres, flux
from .stencils import Stencils


class Modes(NamedTuple):
    """M rising eigenvalues, and N×E×M fields: E is 1 for functions, and D for tangent vectors."""

    values: np.ndarray
    fields: np.ndarray
    method: str


def _inverse(matrix: sparse.sparray) -> LinearOperator:
    # These matrices are nearly symmetric with a strong diagonal. Pivoting for size would only add fill.
    factors = splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0.01, options={"SymmetricMode": True})
    return LinearOperator(matrix.shape, factors.solve, dtype=float)


def _start(size: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=size)


def lowest_symmetric(
    stiffness: sparse.sparray, mass: sparse.sparray, count: int, unit: float
) -> tuple[np.ndarray, np.ndarray]:
    """`unit` is of the order of the first eigenvalue that is not zero."""
    size = stiffness.shape[0]
    if size < max(300, 4 * count):
        inverses, vectors = linalg.eigh(mass.toarray(), (stiffness + unit * mass).toarray())
        return 1 / inverses[::-1][:count] - unit, vectors[:, ::-1][:, :count]
    inverse = _inverse(stiffness / unit + mass)
    # A few more than are wanted, because Lanczos is late to find the copies of a repeated value.
    values, vectors = eigsh(
        stiffness / unit, count + 4, mass, sigma=-1, OPinv=inverse, v0=_start(size), tol=1e-10
    )
    order = values.argsort()[:count]
    return unit * values[order], vectors[:, order]


def lowest(matrix: sparse.sparray, count: int, unit: float, factorise: bool) -> tuple[np.ndarray, np.ndarray]:
    """Of a matrix that is not symmetric. Without factors, it takes a step for each hop across the cloud."""
    size = matrix.shape[0]
    shifted = matrix / unit + sparse.eye_array(size)
    if factorise:
        values, vectors = eigs(_inverse(shifted), count, v0=_start(size), tol=1e-8, maxiter=50)
        values = 1 / values
    else:
        values, vectors = eigs(
            shifted, count, which="SR", v0=_start(size), tol=1e-8, ncv=3 * count + 20, maxiter=300
        )
    return real_pairs(unit * (values - 1), vectors)


def real_pairs(values: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A double eigenvalue may split into a complex pair, whose two parts span its eigenspace."""
    order = values.real.argsort()
    return values.real[order], np.where(values.imag < 0, vectors.imag, vectors.real)[:, order]


def normalised(modes: Modes, weights: np.ndarray) -> Modes:
    """Orthonormal under the weights within each cluster of eigenvalues.

    Across clusters the modes are nearer to the true ones than the weights could make them.
    """
    values, fields = modes.values, modes.fields
    flat = (fields * np.sqrt(weights)[:, None, None]).reshape(-1, len(values))
    gram, change = flat.T @ flat, np.zeros((len(values), len(values)))
    breaks = np.flatnonzero(np.diff(values) > 0.01 * values[1:] + 1e-4 * abs(values[-1])) + 1
    for cluster in np.split(np.arange(len(values)), breaks):
        block = np.ix_(cluster, cluster)
        change[block] = np.linalg.inv(np.linalg.cholesky(gram[block])).T
    return modes._replace(fields=(fields.reshape(-1, len(values)) @ change).reshape(fields.shape))


def vetted(
    modes: Modes,
    points: np.ndarray,
    stencils: Stencils,
    weights: np.ndarray,
    operator: str,
    count: int,
    tolerance: float,
) -> Modes | None:
    """The first `count` real modes, or None if they cannot be told from the spurious ones.

    A spurious mode jumps between neighbours by more than its gradient explains, and is dropped. Each of
    the others must have the energy that its eigenvalue claims.
    """
    values, fields = modes.values, modes.fields
    slopes, near = stencils.derive(fields), stencils.near[:, 1 : 2 * stencils.frames.shape[1] + 1]
    flat, jumps = slopes.reshape(*slopes.shape[:2], -1), np.zeros(len(values))
    for others, steps in zip(near.T, gather(points, points, near).swapaxes(0, 1), strict=True):
        rise = sum(
            steps[:, None] @ stencils.frames[end].swapaxes(1, 2) @ flat[end] for end in (slice(None), others)
        )
        left = fields[others] - fields - np.reshape(rise, fields.shape) / 2
        jumps += np.einsum("n,nem,nem->m", weights * (others >= 0), left, left) / near.shape[1]
    norms = np.einsum("n,nem,nem->m", weights, fields, fields)
    gradient = fibres(stencils.frames, operator)[:, None] @ slopes
    energies = np.einsum("n,nabm,nabm->m", weights, gradient, flux(gradient, operator)) / norms
    real = np.flatnonzero(jumps < 0.3 * norms)[:count]
    if len(real) < count:
        return None
    allowed = tolerance * (np.abs(values[real]) + 0.1 * np.abs(values[: real[-1] + 5]).max())
    if (np.abs(energies - values)[real] > allowed).any():
        return None
    return Modes(values[real], fields[..., real], modes.method)
