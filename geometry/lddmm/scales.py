"""The defaults that come from the source, which has radius 1 here."""

import numpy as np
import torch
from torch import Tensor

from ..measure import sample
from .data import Marks
from .resolution import spread

_WIDTH = 0.24  # of the deformation's kernel
_GAP = 0.6  # between control points, in widths. Closer ones make Hamilton's equations stiff
_BUDGET = 400  # control points, past which the default kernel widens


def control_points(marks: Marks, width: float | None) -> tuple[Tensor, float]:
    """Points that cover the source, and the width of their kernel."""
    whole = marks.whole
    if whole.cells is None:
        candidates = whole.points[:: 1 + len(whole.points) // 20_000].numpy()
    else:
        atoms = sample(whole, 4096 if width is None else int(min(max(4096, 200 / width**2), 100_000)))
        candidates = atoms.points * np.float64(atoms.radius) + atoms.centre
    if width is None:
        width = max(_WIDTH, 1.5 * _spacing(marks), spread(candidates, _GAP * _WIDTH, _BUDGET)[1] / _GAP)
    if marks.patches:
        return torch.from_numpy(spread(candidates, _GAP * width)[0]), width
    # Landmarks can be met exactly only with a control point each.
    points, gap = spread(candidates, _GAP * width / 3, _BUDGET)
    return torch.from_numpy(points if gap <= _GAP * width else spread(candidates, _GAP * width)[0]), width


def data_width(marks: Marks, width: float) -> float:
    """The finest width worth its cost. A cloud must look continuous at it."""
    if not marks.patches:
        return 1 / 64
    shares = {"surface": 0.55, "curve": 0.2, "cloud": 0.5}
    return max(shares[marks.whole.kind] * min(width, 2 * _WIDTH), 1.5 * _spacing(marks))


def _spacing(marks: Marks) -> float:
    """The typical distance between neighbours of a cloud, and 0 for anything with cells."""
    if marks.whole.cells is not None:
        return 0.0
    from scipy.spatial import KDTree

    points = np.unique(marks.whole.points.numpy(), axis=0)
    return float(np.median(KDTree(points).query(points[:: 1 + len(points) // 1000], [2])[0]))
