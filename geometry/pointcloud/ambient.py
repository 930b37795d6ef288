"""Stencils without a chart, for manifolds that fold over their tangent space within a neighbourhood.

Take a function on the whole space to be a Gaussian process. Its values at the neighbours determine its
derivatives along the manifold and no others. So the tangents are the directions whose derivative has the
least posterior variance, and the second fundamental form is the normal part that does so for a Hessian.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from .fits import squares

_WIDTH = 2.5  # of the kernel, in radii of the neighbourhood


def kernel_fit(offsets: np.ndarray, present: np.ndarray, d: int) -> tuple[np.ndarray, ...]:
    """From K×D offsets: one row of `Stencils`, from `value` on."""
    scale = _WIDTH * np.sqrt(squares(offsets).max()) + 1e-300
    x = offsets[present] / scale
    bump = np.exp(-squares(x) / 2)[:, None]
    factor = cho_factor(np.exp(x @ x.T) * bump * bump.T + 1e-12 * np.eye(len(x)), check_finite=False)
    first = cho_solve(factor, x * bump, check_finite=False)
    variances, axes = np.linalg.eigh(np.eye(x.shape[1]) - (x * bump).T @ first)
    frame, normals = axes[:, :d], axes[:, d:]
    t = x @ frame
    second = (t[:, :, None] * t[:, None] - np.eye(d)).reshape(len(x), -1) * bump
    curvature = normals / variances[d:].clip(1e-14) @ (first @ normals).T @ second
    solved = cho_solve(factor, np.hstack([bump, second]), check_finite=False)
    rows = np.zeros((1 + d + d * d, len(offsets)))
    rows[:, present] = np.hstack(
        [solved[:, :1], first @ frame / scale, (solved[:, 1:] + first @ curvature) / scale**2]
    ).T
    rows[:, 0] += np.eye(len(rows))[0] - rows.sum(1)  # exact on constants
    return (
        rows[0],
        frame.T,
        rows[1 : d + 1],
        rows[d + 1 :].reshape(d, d, -1),
        curvature.T.reshape(d, d, -1) / scale,
    )
