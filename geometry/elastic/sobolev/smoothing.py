"""The stand-in for a rough curve. Under a₂, a pixel's corner costs more to undo than a limb."""

import numpy as np

from ...simplices import volumes
from .mesh import Mesh
from .operator import Metric

SCALE = 0.035  # in radii. A wave of 2π times this length is halved
_ROUGH = 0.04  # the share of its length that a rough curve loses


def smoothed(mesh: Mesh, points: np.ndarray, scale: float) -> np.ndarray:
    """The vertices of a curve that is not rough at this scale: the same array, if it was not before."""
    plain, spline = (Metric(mesh, (1.0, 0.0, a2)) for a2 in (0.0, scale**4))
    centre = points.mean(0)
    while True:
        smooth = centre + spline.inverse(points)(plain.momenta(points, points - centre))
        if not volumes(smooth, mesh.cells).sum() < (1 - _ROUGH) * volumes(points, mesh.cells).sum():
            return points
        points = smooth
