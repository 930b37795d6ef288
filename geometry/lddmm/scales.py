"""The defaults that come from the shapes. Lengths are in radii of the source."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..matching.data import Marks
from ..matching.resolution import neighbour_gap, spread
from ..measure import sample
from ..shape import Shape

_WIDTH = 0.28  # of the deformation's kernel
_GAP = 0.55  # between control points, in widths. Closer ones make Hamilton's equations stiff
_BUDGET = 400  # control points, past which the default kernel widens


def least_width(source: Shape, targets: Sequence[Shape]) -> float:
    """A narrow kernel can change size or proportions only by crushing the space in front of the shape."""
    spreads = []
    for atoms in (sample(shape, 256) for shape in (source, *targets) if shape.dim == source.dim):
        spreads.append(np.linalg.eigvalsh(np.cov(atoms.points.T)).clip(0) ** 0.5 * atoms.radius)
    changes = np.abs(np.array(spreads) - spreads[0]).max(1) / np.linalg.norm(spreads[0])
    return float(np.clip(changes.max(), _WIDTH, 0.75))


def control_points(marks: Marks, width: float, may_widen: bool) -> tuple[Tensor, float]:
    """Points that cover the source, and the width of their kernel."""
    whole = marks.whole
    if whole.cells is None:
        candidates = whole.points[:: 1 + len(whole.points) // 20_000].numpy()
    else:
        atoms = sample(whole, int(np.clip(200 / width**2, 2048, 100_000)))
        candidates = atoms.points * np.float64(atoms.radius) + atoms.centre
    if may_widen:
        width = max(
            width, 1.5 * neighbour_gap(marks.whole), spread(candidates, _GAP * width, _BUDGET)[1] / _GAP
        )
    # Few points are cheap, so a wide kernel gets closer ones. Landmarks are met exactly with one each.
    wanted, most = (min(_GAP * width, 0.2), _BUDGET // 3) if marks.patches else (width / 6, _BUDGET)
    points, gap = spread(candidates, wanted, most)
    return torch.from_numpy(points if gap <= _GAP * width else spread(candidates, _GAP * width)[0]), width


def data_width(marks: Marks, width: float) -> float:
    """The finest width worth its cost. A cloud must look continuous at it."""
    if not marks.patches:
        return 1 / 64
    if marks.whole.kind == "curve":
        return 0.18 * min(width, _WIDTH)
    return max(0.46 * min(width, max(_WIDTH, width / 1.5)), 1.5 * neighbour_gap(marks.whole))
