"""A map that was fitted on a point cloud, drawn on that cloud."""

from collections.abc import Callable

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from ..geometry.measurements import Quantity
from .cloud_io import principal_view
from .manifold_views import channels


def surface_figures(
    points: Tensor, values: Quantity, x: Tensor, y: Tensor, predict: Callable[[Tensor], Tensor]
) -> dict[str, Figure]:
    """Each of the first channels from two sides, with the observations on the near side as dots."""
    shuffled = np.random.default_rng(0).permutation(len(points))
    places = torch.cat([points[shuffled[:12_000]].to(x), x])
    view, fitted = principal_view(places.numpy()), predict(places[: -len(x)])
    names, numbers = channels(values, y)
    near = values.numbers(fitted[:1]).repeat(len(places), 0)
    shown = numbers(torch.cat([fitted, y]), near)
    observed = np.arange(len(places)) >= len(fitted)
    names = names[:4] or [""]
    figure = Figure(figsize=(min(3.4 * len(names) + 1, 10.5), 6), layout="constrained")
    panels = figure.subplots(2, len(names), squeeze=False)
    for name, column, pair in zip(names, shown.T, panels.T, strict=False):
        scale = {"vmin": column[~observed].min(), "vmax": column[~observed].max()}
        for axes, side in zip(pair, (1, -1), strict=True):
            # Far to near, with the observations a little raised so that their own side does not hide them.
            order = (side * view[:, 2] + 0.1 * np.ptp(view[:, 2]) * observed + 1e-9 * observed).argsort()
            sizes = np.where(observed, np.clip(3000 / len(x), 3, 22), np.clip(2e5 / len(fitted), 3, 60))
            dots = axes.scatter(
                side * view[order, 0],
                view[order, 1],
                sizes[order],
                column[order],
                edgecolors="white",
                linewidths=0.4 * observed[order],
                **scale,
            )
            axes.set_aspect("equal", "datalim")
            axes.set_axis_off()
        figure.colorbar(dots, ax=pair, location="bottom", label=name, shrink=0.8)
    figure.suptitle("The fit on the surface, from both sides, with the observations as dots", fontsize=9)
    return {"Fit": figure}
