"""Whether a flow folds space."""

import math

import torch
from torch import Tensor

from ..shape import Shape
from .flow import Flow

_GRID = 12_000  # points at most


def least_jacobian(flow: Flow, points: Tensor) -> float:
    """The least determinant at the points, and on a grid round all that the flow sweeps."""
    swept = torch.cat([flow.control, flow.at(1.0).control])
    low, high = swept.amin(0) - flow.sigma, swept.amax(0) + flow.sigma
    spacing = max(flow.sigma / 4, float((high - low).prod() / _GRID) ** (1 / len(low)))
    if not math.isfinite(spacing + float(swept.sum())):
        return math.nan
    grid = torch.cartesian_prod(
        *(torch.arange(a, b, spacing) for a, b in zip(low.tolist(), high.tolist(), strict=True))
    )
    points = torch.cat([points.to(swept), grid.to(swept)])
    volumes = flow.jacobian(points).det()
    # A fold may be narrower than the grid, and would lie near its least values.
    around = torch.cartesian_prod(*[torch.linspace(-spacing / 2, spacing / 2, 3)] * len(low)).to(points)
    closer = points[volumes.topk(min(40, len(points)), largest=False).indices, None] + around
    return float(flow.jacobian(closer.flatten(0, 1)).det().min())


def turns_cells_over(flow: Flow, shape: Shape) -> bool:
    """A smooth map can still invert a domain's cell that is too large or too flat to follow it."""
    if shape.kind != "domain":
        return False
    before, after = (
        (corners[:, 1:] - corners[:, :1]).double().det()
        for corners in (points[shape.cells] for points in (shape.points, flow.deform(shape.points)))
    )
    return bool((before * after < 0).any())
