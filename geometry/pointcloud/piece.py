"""One connected piece of a cloud: its volume, its boundary, and how smooth it is."""

from functools import cached_property

import numpy as np

from .cloud import Cloud
from .fits import gather, size, squares
from .neighbours import spread
from .stars import Stars, find_stars, rims
from .stencils import Fit, Stencils, fit_stencils

_SMOOTH = 0.012  # radians of tilt, beyond which linear elements are the more accurate on a surface
_CHEAP = 3  # dimensions, up to which a star costs less than a fit


class Piece:
    """A connected `cloud`, made of these `rows` of the whole one."""

    def __init__(self, cloud: Cloud, rows: np.ndarray) -> None:
        self.cloud, self.rows = cloud, rows

    @cached_property
    def stars(self) -> Stars:
        return find_stars(self.cloud)

    @cached_property
    def weights(self) -> np.ndarray:
        """The volume that each point stands for."""
        d = self.cloud.dimension
        return self.stars.weights() if d <= _CHEAP else self.cloud.spacing**d

    @cached_property
    def boundary(self) -> np.ndarray:
        cloud = self.cloud
        if cloud.dimension <= _CHEAP:
            return self.stars.boundary
        # On a rim the neighbours lie to one side.
        flat = gather(cloud.points, cloud.points, cloud.neighbours) @ cloud.charts.frames.swapaxes(1, 2)
        return rims(cloud, squares(flat.mean(1)) > 0.15 * squares(flat).mean(1))

    @cached_property
    def unit(self) -> float:
        """Of the order of the first eigenvalue that is not zero."""
        return float(1 / self.cloud.points.var(0).sum())

    def fits(self, among: np.ndarray | None = None, kernels: bool = True) -> list[Fit]:
        """Those that the points are smooth and many enough to bear, the best first."""
        cloud, d = self.cloud, self.cloud.dimension
        rows = np.arange(len(cloud.points)) if among is None else among

        def tilt(fit: Fit, count: int) -> float:
            """Noise, creases and folds tilt a narrow fit against a wide one."""
            sample = rows[spread(len(rows), count)]
            narrow, wide = (
                fit_stencils(cloud, one, sample, among).frames for one in (fit, fit._replace(wide=True))
            )
            return np.sqrt(squares(narrow - narrow @ wide.swapaxes(1, 2) @ wide).mean())

        degrees = [p for p in ((6, 4) if d <= 2 else (4, 2)) if size(d, p) < min(180, len(rows) / 8)]
        if not degrees:
            return []
        # Elements fall behind as the dimension grows, so more tilt is borne there.
        limit, least, kernel = _SMOOTH * max(1, d - 1) ** 2, tilt(Fit(degrees[0]), 200), Fit(6, kernel=True)
        fits = [Fit(p) for p in degrees if least < limit]
        # Kernels cost ten times as much, so they are tried only where polynomials leave room.
        tried = kernels and least > _SMOOTH / 6 and len(rows) > 3 * kernel.neighbours(d)
        return [kernel, *fits] if tried and tilt(kernel, 100) < min(least / 3, limit) else fits

    @cached_property
    def stencils(self) -> Stencils:
        """At every point, for derivatives of the user's fields."""
        fit = [*self.fits(), Fit(2)][0]
        return fit_stencils(self.cloud, fit._replace(wide=not fit.kernel), np.arange(len(self.rows)))


def split(cloud: Cloud, rows: np.ndarray) -> list[Piece]:
    """The pieces that have enough points to be manifolds."""
    if not cloud.pieces.any():
        return [Piece(cloud, rows)]
    groups = np.split(np.argsort(cloud.pieces, kind="stable"), np.bincount(cloud.pieces).cumsum()[:-1])
    large = [group for group in groups if len(group) >= 3 * size(cloud.dimension, 2)]
    return [Piece(cloud.part(group), rows[group]) for group in large]
