"""Closed plane curves as `srv-net` takes them: the solver's own polygons."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from .srv import Polygon, Settings, trace
from .srv.curves import Curve, is_flat
from .srv.sampling import arc_lengths

SETTINGS = Settings(resolution=120)


def loop(curve: Curve) -> Polygon:
    """A bare list of points is closed, unless its ends lie far apart. The solver's guess then decides."""
    bare = getattr(curve, "cells", None) is None
    line = trace(curve, bare or None)
    if bare and (steps := np.diff(arc_lengths(line.points)))[-1] > 2 * steps[:-1].max():
        line = trace(curve)
    if not (line.closed and is_flat(line.points)):
        fault = (
            f"in {line.points.shape[1]}D" if line.closed else "open (a closed one may repeat its first point)"
        )
        raise InputError(
            f"srv-net takes closed plane curves, and this one is {fault}. "
            "The exact solver (--metric srv) takes any"
        )
    return SETTINGS.polygon(line._replace(points=line.points[:, :2]))


def vertices(polygons: Sequence[Polygon]) -> Tensor:
    """N×120×2. Outlines that cross themselves run anticlockwise too, by their signed area."""
    points = np.stack([polygon.points for polygon in polygons])
    x, y = points.transpose(2, 0, 1)
    clockwise = (x[:, :-1] * y[:, 1:] - x[:, 1:] * y[:, :-1]).sum(1) < -1e-6
    points[clockwise] = points[clockwise, ::-1]
    return torch.from_numpy(points[:, :-1]).float()
