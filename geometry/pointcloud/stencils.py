"""Covariant derivatives of high order, from a fit in each point's neighbourhood."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .ambient import kernel_fit
from .cloud import Cloud
from .fits import bell, derivatives, gather, in_blocks, orthonormal, size
from .forms import SCALAR
from .neighbours import as_matrix


class Stencils(NamedTuple):
    """Factors on the values at each of B points' K neighbours.

    Attributes:
        near: B×K, padded with −1.
        value: B×K.
        frames: B×d×D tangents, to the order of the fit.
        gradient: B×d×K.
        hessian: B×d×d×K.
        curvature: B×d×d×D, the second fundamental form.
    """

    near: np.ndarray
    value: np.ndarray
    frames: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray
    curvature: np.ndarray

    def derive(self, field: np.ndarray) -> np.ndarray:
        """The B×d×… derivatives of a field along the frames."""
        flat = field.reshape(len(field), -1)
        slopes = [as_matrix(self.near, axis, len(field)) @ flat for axis in self.gradient.swapaxes(0, 1)]
        return np.stack(slopes, 1).reshape(len(self.near), len(slopes), *field.shape[1:])


class Fit(NamedTuple):
    """A polynomial in the tangent space, or a kernel interpolant on as many neighbours.

    A narrow fit all but passes through its own point, so that it cannot overlook a mode that zigzags.
    A wide one weighs its points more evenly, which averages noise.
    """

    degree: int
    wide: bool = False
    kernel: bool = False

    def neighbours(self, dimension: int) -> int:
        return min(int(1.35 * size(dimension, self.degree)) + 4, 240) * (3 if self.wide else 2) // 2

    def __str__(self) -> str:
        return "local Gaussian interpolants" if self.kernel else f"local polynomials of degree {self.degree}"


def fit_stencils(cloud: Cloud, fit: Fit, rows: np.ndarray, among: np.ndarray | None = None) -> Stencils:
    """At `rows`, from the neighbours that they have `among` some rows or all."""
    d, points = cloud.dimension, cloud.points if among is None else cloud.points[among]
    near, rough = (
        cloud.around(max(fit.neighbours(d), cloud.count * fit.wide), rows, among),
        cloud.charts.frames,
    )

    def work(block: slice) -> tuple[np.ndarray, ...]:
        offsets = gather(points, cloud.points[rows[block]], near[block])
        if fit.kernel:
            fits = (kernel_fit(*one, d) for one in zip(offsets, near[block] >= 0, strict=True))
            return tuple(map(np.stack, zip(*fits, strict=True)))
        weights = bell(offsets, near[block], 3 if fit.wide else 7)
        weights[:, 0] *= 1 if fit.wide else 100
        value, slope, bend = derivatives(rough[rows[block]] @ offsets.swapaxes(1, 2), weights, fit.degree)
        # The chart is slightly tilted: pass to orthonormal coordinates, and take out the Christoffel symbols.
        jacobian = slope @ offsets
        frames = orthonormal(jacobian)
        change = np.linalg.inv(jacobian @ frames.swapaxes(1, 2) + 1e-30 * np.eye(d))
        slope, both = change @ slope, np.einsum("nac,nbe->nabce", change, change).reshape(-1, d * d, d * d)
        bend = both @ bend.reshape(len(slope), d * d, -1)
        bend -= bend @ offsets @ frames.swapaxes(1, 2) @ slope
        shape = (len(slope), d, d, -1)
        return value, frames, slope, bend.reshape(shape), (bend @ offsets).reshape(shape)

    return Stencils(
        near, *in_blocks(work, len(rows), near.shape[1] * (size(d, fit.degree) + points.shape[1]))
    )


def strong_form(stencils: Stencils, operator: str) -> sparse.csr_array:
    """A Laplacian, positive by sign. `near` must count rows of the stencils themselves."""
    near, _, frames, _, hessian, curvature = stencils
    scalar = -np.einsum("naak->nk", hessian)
    if operator == SCALAR:
        return as_matrix(near, scalar)
    # Differentiate the field's ambient components, and correct for the turning of the tangent space.
    blocks = frames[:, None] @ frames[near].swapaxes(2, 3)
    turning = np.einsum("naci,nbci->nab", curvature, curvature)
    ricci = np.einsum("nabi,ncci->nab", curvature, curvature) - turning
    terms, own = scalar[..., None, None] * blocks, -turning
    if operator == "hodge":
        own += ricci
    elif operator == "lichnerowicz":  # Bochner − grad div − Ricci
        terms -= hessian.transpose(0, 3, 1, 2) @ blocks
        own -= turning + ricci
    terms[:, 0] += own
    kept = near >= 0
    return sparse.bsr_array((terms[kept], near[kept], np.append(0, kept.sum(1).cumsum()))).tocsr()


def interpolate(cloud: Cloud, fit: Fit, nodes: np.ndarray, field: np.ndarray) -> np.ndarray:
    """A field that is known at some rows of the cloud, at all of them."""
    others = np.setdiff1d(np.arange(len(cloud.points)), nodes)
    whole = np.empty((len(cloud.points), *field.shape[1:]))
    whole[nodes] = field
    # A value needs two degrees fewer than a Hessian.
    fit = fit if fit.kernel else Fit(min(fit.degree, 4))
    for start in range(0, len(others), 20_000):
        rows = others[start : start + 20_000]
        near, value, *_ = fit_stencils(cloud, fit, rows, nodes)
        values = as_matrix(near, value, len(nodes)) @ field.reshape(len(nodes), -1)
        whole[rows] = values.reshape(len(rows), *field.shape[1:])
    return whole
