"""What a list of points means: a closed outline, an open curve or a cloud."""

from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from ..errors import InputError
from ..shape import Shape, as_float

TableKind = Literal["closed", "open", "cloud"]

_MOST_STEPS = 500  # that are tested for crowding


def from_points(points: Tensor | ArrayLike, kind: TableKind) -> Shape:
    """Join points in their order, or not. A closed outline that ends on its first point drops the repeat."""
    if kind not in get_args(TableKind):
        raise InputError(f"kind must be one of {get_args(TableKind)}, not {kind!r}")
    points = as_float(points)
    if kind == "cloud":
        return Shape(points)
    if kind == "closed" and len(points) > 1:
        # A repeat that was computed, as by sin(2π), differs by rounding.
        extent = (points - points[0]).abs().max()
        points = points[:-1] if (points[-1] - points[0]).abs().max() <= 1e-12 * extent else points
    needed = 3 if kind == "closed" else 2
    if len(points) < needed:
        raise InputError(f"a curve that is {kind} needs at least {needed} points, not {len(points)}")
    return Shape.polyline(points, closed=kind == "closed")


def guess_kind(points: Tensor | ArrayLike) -> TableKind:
    """Tell whether N×D points in their order trace a curve, and whether it comes back to its start."""
    from scipy.spatial import KDTree

    x = Shape(points).points.detach().cpu().double().numpy()
    x = x[np.r_[True, np.diff(x, axis=0).any(1)]]
    if len(x) < 3:
        return "open" if len(x) == 2 else "cloud"
    steps = np.roll(x, -1, 0) - x  # The last is the step that would close the curve.
    lengths = np.linalg.norm(steps, axis=1)
    tree = KDTree(x, leafsize=64, compact_nodes=False, balanced_tree=False)  # quick to build

    def crowded(rows: np.ndarray) -> np.ndarray:
        """Whether each step passes three other points on its way. A rough search settles most."""
        middles, reach = x[rows] + steps[rows] / 2, 0.49 * lengths[rows]
        found = tree.query(middles, k=[3], eps=1)[0][:, 0] < reach
        found[~found] = tree.query(middles[~found], k=[3])[0][:, 0] < reach[~found]
        return found

    # Curves have crowded steps where they are thin and sharp turns at corners, but seldom both at once.
    # Clouds have both, be they shuffled, sorted or scanned line by line.
    sharp = (steps * np.roll(steps, 1, 0)).sum(1) < -0.1 * lengths * np.roll(lengths, 1)
    rows = np.flatnonzero((sharp | np.roll(sharp, -1))[:-1])
    shares = lengths[rows]
    if len(rows) > _MOST_STEPS:  # evenly along them: from inside a hollow scan, a search visits every point
        share = shares.sum() / _MOST_STEPS
        rows, counts = np.unique(
            rows[shares.cumsum().searchsorted(share * np.arange(0.5, _MOST_STEPS))], return_counts=True
        )
        shares = share * counts
    stray = crowded(rows)
    if stray.sum() >= 4 and shares[stray].sum() > lengths[:-1].sum() / 3:
        return "cloud"

    # Sparse polygons close by a side like any other; dense outlines by a gap that is small for their size.
    side = lengths[:-1].max() * (1 if crowded(np.array([-1]))[0] else 1.5)
    return "closed" if lengths[-1] <= max(side, 0.1 * np.linalg.norm(np.ptp(x, axis=0))) else "open"
