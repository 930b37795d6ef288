"""The default estimator: collocation of high order where the data bear it, and linear elements elsewhere."""

from contextlib import suppress

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import ArpackNoConvergence
from scipy.spatial import KDTree

from ..errors import InputError
from ._loops import independent
from .cloud import Cloud
from .eigen import Modes, lowest, lowest_symmetric, vetted
from .elements import weak_form
from .fits import gather, size, squares
from .forms import fibres
from .piece import Piece
from .stars import MOST_DIMENSIONS
from .stencils import Fit, fit_stencils, interpolate, strong_form

_MOST_UNKNOWNS = {3: 50_000, 4: 12_000}  # of elements, whose factors fill in fast with the dimension


def local_modes(piece: Piece, count: int, operator: str) -> Modes:
    # Collocation knows no boundary condition, and a sampled boundary is only placed to first order anyway.
    if not piece.boundary.any():
        nodes = thinned(piece.cloud, count)
        # On surfaces the kernels' matrices have smooth spurious modes, which no test can weed out.
        for fit in piece.fits(nodes, piece.cloud.dimension > 2) if 8 * (count + 4) < len(nodes) else ():
            with suppress(ArpackNoConvergence):
                if modes := collocation_modes(piece, count, operator, nodes, fit):
                    return modes
    return element_modes(piece, count, operator)


def thinned(cloud: Cloud, count: int) -> np.ndarray:
    """The rows that carry the unknowns. Close pairs breed spurious modes, and large clouds can spare more."""
    near, total = cloud.neighbours, len(cloud.points)
    plenty = np.cbrt(total / max(5000, 170 * count)) if cloud.dimension <= 2 else 0
    radii = max(0.55, 0.68 * plenty) * (cloud.spacing[near] * (near >= 0)).sum(1) / (near >= 0).sum(1)
    close = np.where(squares(gather(cloud.points, cloud.points, near)) < radii[:, None] ** 2, near, -1)
    kept = ~_loose(cloud)
    independent(close, np.argsort(-cloud.spacing), kept)
    return np.flatnonzero(kept)


def _loose(cloud: Cloud) -> np.ndarray:
    """Outliers, which hang on the manifold by a few neighbours."""
    return (cloud.neighbours >= 0).sum(1) <= size(cloud.dimension, 2) + 1


def collocation_modes(piece: Piece, count: int, operator: str, nodes: np.ndarray, fit: Fit) -> Modes | None:
    """None if the modes fail their test."""
    cloud = piece.cloud
    stencils = fit_stencils(cloud, fit, nodes, nodes)
    values, vectors = lowest(strong_form(stencils, operator), count + 4, piece.unit, cloud.dimension <= 2)
    basis = fibres(stencils.frames, operator)
    fields = basis.swapaxes(1, 2) @ vectors.reshape(*basis.shape[:2], -1)
    owners = KDTree(cloud.points[nodes]).query(cloud.points)[1]
    weights = np.bincount(owners, piece.weights, len(nodes))
    found = Modes(values, fields, str(fit))
    tolerance = 0.05 * max(1, cloud.dimension - 1)  # The weights get rougher with the dimension.
    modes = vetted(found, cloud.points[nodes], stencils, weights, operator, count, tolerance)
    if modes is None:
        return None
    fields, loose = interpolate(cloud, fit, nodes, modes.fields), _loose(cloud)
    fields[loose] = modes.fields[owners[loose]]
    return modes._replace(fields=fields)


def element_modes(piece: Piece, count: int, operator: str) -> Modes:
    cloud, d = piece.cloud, piece.cloud.dimension
    basis = fibres(cloud.charts.frames, operator)
    total, width = basis.shape[:2]
    if d > MOST_DIMENSIONS or total * width > _MOST_UNKNOWNS.get(d, np.inf):
        limit = (
            f"{_MOST_UNKNOWNS[d] // width:,} points"
            if d in _MOST_UNKNOWNS
            else f"dimension {MOST_DIMENSIONS}"
        )
        raise InputError(
            f"this cloud of dimension {d} has a boundary, noise or too few points for fits of "
            f"high order, and linear elements go up to {limit}: check the dimension, take a subsample, "
            "or use the method diffusion_maps"
        )
    if not cloud.resolved:
        raise InputError(
            f"no neighbourhood looks like a manifold of dimension {d}: there are too few points for its "
            "curvature or its noise, or the dimension is higher"
        )
    simplices = piece.stars.simplices
    if not len(simplices):
        raise InputError(
            f"a piece of {total:,} points does not fill {d} dimensions: remove it (see `pieces`), "
            "or give a lower dimension"
        )
    # A point in no simplex, or in a few that hang on nothing, takes the values of the nearest other.
    links = sparse.coo_array(
        (np.ones(simplices.size), (simplices.ravel(), simplices[:, 0].repeat(d + 1))), (total, total)
    )
    labels = connected_components(links, directed=False)[1]
    sizes = np.bincount(labels)
    nodes = np.flatnonzero(sizes[labels] >= min(cloud.count, sizes.max()))
    used = (nodes[:, None] * width + np.arange(width)).ravel()
    stiffness, mass = (m[used][:, used] for m in weak_form(piece.stars, cloud.charts.frames, operator))
    values, vectors = lowest_symmetric(stiffness, mass, count, piece.unit)
    fields = basis[nodes].swapaxes(1, 2) @ vectors.reshape(len(nodes), width, -1)
    return Modes(values, fields[KDTree(cloud.points[nodes]).query(cloud.points)[1]], "linear elements")
