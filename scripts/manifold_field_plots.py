"""Figures of a fit with several inputs, or on the sphere."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from torch import Tensor

from ..geometry.measurements import Quantity
from .drawing import BLUE, ORANGE, short
from .manifold_views import channels, ellipses


class _Slice:
    """The plane of the first two inputs, through the middle of the others; or a map of the sphere.

    Attributes:
        rows: The observations in it, or close to it.
        spots: Their places on the page.
    """

    def __init__(self, inputs: Quantity, x: Tensor) -> None:
        self.globe = (
            None if inputs.is_flat else Quantity("places", ("x", "y"), ("longitude", "latitude"), "degrees")
        )
        self.middle, self.rows, self.note = x.median(0).values, np.arange(len(x)), ""
        if self.globe:
            self.labels = ["longitude (°)", "latitude (°)"]
            self.spots = self.globe.numbers(x, self.globe.numbers(x.mean(0, keepdim=True)).repeat(len(x), 0))
            return
        parts = inputs.factors
        names = [
            n for p in parts for n in ([f"{p.unit} from {p.origin}"] if p.kind == "dates" else p.columns)
        ]
        self.labels = [short(name, 30) for name in names[:2]]
        if x.shape[1] > 2:
            gaps = ((x - self.middle) / x.std(0).clamp(min=1e-300))[:, 2:].norm(dim=1).numpy()
            self.rows = np.flatnonzero(gaps <= np.quantile(gaps, 0.07))
            fixed = ", ".join(
                f"{name} = {value:.4g}" for name, value in zip(names[2:5], self.middle[2:], strict=False)
            )
            self.note = f", at {fixed}"
        self.spots = x[self.rows, :2].numpy()
        self.box = x[:, :2].numpy()

    def grid(self, count: int) -> tuple[np.ndarray, Tensor]:
        """count×count×2 places on the page, and as many points of the domain."""
        box = self.spots if self.globe else self.box
        page = np.stack(np.meshgrid(*np.linspace(box.min(0), box.max(0), count).T), -1)
        flat = torch.tensor(page.reshape(-1, 2))
        if self.globe:
            longitude, latitude = flat.deg2rad().T
            ring = latitude.cos()
            return page, torch.stack([ring * longitude.cos(), ring * longitude.sin(), latitude.sin()], 1)
        return page, torch.cat([flat, self.middle[2:].expand(len(flat), -1)], 1)


def field_figures(
    inputs: Quantity, values: Quantity, x: Tensor, y: Tensor, predict: Callable[[Tensor], Tensor]
) -> dict[str, Figure]:
    plane = _Slice(inputs, x)
    page, points = plane.grid(48)
    names, numbers = channels(values, y)
    # One reference for all, so that a quaternion's sign or a whole turn does not change the colour.
    near = values.numbers(predict(points[len(points) // 2 + 24][None]))
    field, seen = (numbers(p, near.repeat(len(p), 0)) for p in (predict(points), y[plane.rows]))
    columns = max(min(len(names), 3 - (len(names) == 4)), 1)
    rows = max(math.ceil(len(names) / columns), 1)
    figure = Figure(figsize=(min(4.8 * columns, 10.5), 3.1 * rows + 0.4), layout="constrained")
    for k, name in enumerate(names):
        axes: Any = figure.add_subplot(rows, columns, k + 1)
        both = np.concatenate([field[:, k], np.quantile(seen[:, k], [0.05, 0.95])])
        scale: dict[str, Any] = {"vmin": both.min(), "vmax": both.max(), "cmap": "viridis"}
        image = axes.pcolormesh(*page.T, field[:, k].reshape(page.shape[:2]).T, shading="gouraud", **scale)
        size = float(np.clip(3000 / len(seen), 2, 30))
        axes.scatter(*plane.spots.T, c=seen[:, k], s=size, edgecolors="white", linewidths=size / 50, **scale)
        axes.set(title=name, xlabel=plane.labels[0], ylabel=plane.labels[1])
        figure.colorbar(image, ax=axes)
    figure.suptitle(f"The fit, with the observations as dots{plane.note}", fontsize=9)
    return {"Fit": figure} | ({"Tensors": _tensors(plane, y, predict)} if values.kind == "tensors" else {})


def _tensors(plane: _Slice, y: Tensor, predict: Callable[[Tensor], Tensor]) -> Figure:
    count = int(np.clip(round(math.sqrt(len(plane.rows))), 8, 20))
    page, points = plane.grid(count)
    outlines = [ellipses(y[plane.rows].numpy()), ellipses(predict(points).numpy())]
    cell = np.ptp(page, axis=(0, 1)).clip(1e-12) / (count - 1)
    scale = 0.5 * cell / np.quantile(np.linalg.norm(np.concatenate(outlines), axis=2).max(1), 0.95)
    figure = Figure(figsize=(9, 5), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    sides = zip(
        panels,
        outlines,
        (plane.spots, page.reshape(-1, 2)),
        (BLUE, ORANGE),
        ("Observed", "Fitted"),
        strict=True,
    )
    for axes, outline, spots, colour, title in sides:
        axes.add_collection(
            PolyCollection(spots[:, None] + scale * outline, color=colour, alpha=0.75, linewidths=0)
        )
        axes.autoscale_view()
        axes.set(
            title=f"{title}, in x and y{plane.note}",
            xlabel=plane.labels[0],
            ylabel=plane.labels[1],
            box_aspect=1,
        )
    return figure
