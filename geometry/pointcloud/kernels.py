"""Estimators from a kernel on the points: global radial basis functions, and diffusion maps.

Harlim, Jiang and Peoples (2022), Radial basis approximation of tensor fields on manifolds.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse
from scipy.spatial.distance import cdist

from ..errors import InputError
from .eigen import Modes, lowest, lowest_symmetric, real_pairs, vetted
from .fits import gather, squares
from .forms import SCALAR, fibres, flux
from .neighbours import as_matrix
from .piece import Piece

MOST_POINTS = 5000
_MOST_UNKNOWNS = 3000
Profile = Callable[[np.ndarray], np.ndarray]

# Of q = (r / width)²: the kernel, its derivative, and its default width in spacings. Matérn's order is 5/2.
KERNELS: dict[str, tuple[Profile, Profile, float]] = {
    "gaussian": (lambda q: np.exp(-q), lambda q: -np.exp(-q), 6),
    "inverse_quadratic": (lambda q: 1 / (1 + q), lambda q: -1 / (1 + q) ** 2, 12),
    "matern": (
        lambda q: (1 + q**0.5 + q / 3) * np.exp(-(q**0.5)),
        lambda q: -(1 + q**0.5) * np.exp(-(q**0.5)) / 6,
        20,
    ),
}


def _interpolation(
    piece: Piece, kernel: str, scale: float | None, rank: int
) -> tuple[np.ndarray, np.ndarray]:
    """The N×R leading eigenvectors of the kernel matrix, and the N×d×R gradients of their interpolants.

    A pseudo-inverse would map the other eigenvectors to zero, and each would be a spurious mode.
    """
    value, slope, spacings = KERNELS[kernel]
    least = piece.unit**-0.5 * (piece.cloud.dimension == 1)  # narrower kernels miss a curve's smooth modes
    scale = scale or max(spacings * float(np.median(piece.cloud.spacing)), least)
    points = (piece.cloud.points - piece.cloud.points.mean(0)) / scale
    q = cdist(points, points, "sqeuclidean")
    sizes, basis = linalg.eigh(value(q), driver="evd", overwrite_a=True)
    kept = np.flatnonzero(sizes > 1e-11 * sizes[-1])[-rank:]
    basis, slopes = basis[:, kept], 2 * slope(q) / scale
    steps = ((t * points).sum(1)[:, None] - t @ points.T for t in piece.stencils.frames.swapaxes(0, 1))
    return basis, np.stack([slopes * step @ basis / sizes[kept] for step in steps], 1)


def rbf_modes(
    piece: Piece, count: int, operator: str, symmetric: bool, kernel: str, scale: float | None
) -> Modes:
    """The eigenpairs of GᵀWG against the weights W, or of −ΣGᵢGᵢ, for the interpolant's gradient G."""
    cloud, frames, weights = piece.cloud, piece.stencils.frames, piece.weights
    fibre = fibres(frames, operator)
    total, _, components = fibre.shape
    if not symmetric and piece.boundary.any():
        raise InputError(
            "the cloud has a boundary, where the method rbf sets no condition: use local or symmetric_rbf"
        )
    # A sum over the points integrates only functions much smoother than their spacing.
    rank = min(max(total // 16, 2 * count), total // 2) if symmetric else total // 2
    rank = max(1, min(rank, _MOST_UNKNOWNS // components))
    basis, slopes = _interpolation(piece, kernel, scale, rank)
    trial = np.einsum("nce,nr->ncer", fibre, basis).reshape(total, fibre.shape[1], -1)
    if operator != SCALAR:
        # Normal fields project to zero, and would be spurious modes too. Keep those that are tangent.
        shares, mixes = linalg.eigh(np.tensordot(trial, trial, ((0, 1), (0, 1))), subset_by_value=(0.9, 2))
        trial = np.tensordot(trial, mixes / np.sqrt(shares), 1)
    fields = fibre.swapaxes(1, 2) @ trial
    gradient = fibre[:, None] @ np.tensordot(slopes, np.tensordot(basis.T, fields, 1), 1)
    flow = flux(gradient, operator)
    if symmetric:
        # The weights are the correction for uneven sampling.
        stiffness = np.tensordot(gradient * weights[:, None, None, None], flow, ((0, 1, 2), (0, 1, 2)))
        mass = np.tensordot(trial * weights[:, None, None], trial, ((0, 1), (0, 1)))
        inverses, vectors = linalg.eigh(mass, stiffness + piece.unit * mass)
        values, vectors = 1 / inverses[::-1].clip(1e-300) - piece.unit, vectors[:, ::-1]
    else:
        flow, divergence = fibre.swapaxes(1, 2)[:, None] @ flow, np.zeros_like(fields)
        for axis in frames.transpose(2, 0, 1):
            row = np.tensordot(basis.T, np.einsum("na,naem->nem", axis, flow), 1)
            divergence += np.tensordot(np.einsum("na,nar->nr", axis, slopes), row, 1)
        values, vectors = real_pairs(*linalg.eig(-np.tensordot(fields, divergence, ((0, 1), (0, 1)))))
    some = slice(4 * count + 40)
    found = Modes(values[some], fields @ vectors[:, some], f"{'symmetric ' * symmetric}{kernel} RBF")
    modes = vetted(found, cloud.points, piece.stencils, weights, operator, count, 0.3)
    # A basis that cannot represent a constant raises the lowest eigenvalues.
    blind = symmetric and np.abs(basis @ basis.sum(0) - 1).max() > 0.1
    blind |= symmetric and operator == "laplace_beltrami" and values[0] > 0.05 * values[1]
    if modes is None or blind:
        raise InputError(
            f"the {found.method} estimator does not resolve {count} modes on these {total:,} points, "
            "and would give spurious ones: ask for fewer, try another kernel or width, or use local"
        )
    return modes


def diffusion_modes(piece: Piece, count: int, scale: float | None) -> Modes:
    """The Laplacian of diffusion maps with α = 1, which takes out the density, for exp(−r²/width²)."""
    cloud = piece.cloud
    near = cloud.around(max(cloud.count, min(int(2 * np.sqrt(len(cloud.points))), 200)))
    lengths = squares(gather(cloud.points, cloud.points, near))
    usual = np.median(lengths.max(1)) / (3 + cloud.dimension / 2)
    squared = scale**2 if scale else usual
    if not usual / 2 <= squared <= 2 * usual:  # the kernel would reach no neighbour, or be cut off
        bounds = f"from {(usual / 2) ** 0.5:.3g} to {(2 * usual) ** 0.5:.3g}"
        raise InputError(f"on these points diffusion maps need a width {bounds}, not {scale}")
    kernel = as_matrix(near, np.exp(-lengths / squared))
    kernel = kernel.maximum(kernel.T)
    thin = sparse.diags_array(1 / kernel.sum(1))
    kernel = thin @ kernel @ thin
    mass = sparse.diags_array(kernel.sum(1))
    if cloud.dimension == 1 or len(near) < max(1000, 10 * count):
        values, vectors = lowest_symmetric(4 / squared * (mass - kernel), mass, count, piece.unit)
    else:  # Factors of so wide a kernel would be nearly dense.
        values, vectors = lowest(4 / squared * mass.power(-1) @ (mass - kernel), count, piece.unit, False)
    return Modes(values, vectors[:, None], "diffusion maps")
