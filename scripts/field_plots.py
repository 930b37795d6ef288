"""Truth, prediction and error, side by side on each case's own mesh."""

from typing import Any

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from ..geometry.pullback import Case
from ..geometry.pullback.fields import Field
from .drawing import short


def side_by_side(outcome: Any, field: Field) -> Figure:
    """The best, the median and the worst case. A vector shows its length, and a series its last time."""
    errors = [row.get(f"error_of_{field.name}", row["relative_error"]) for row in outcome.cells]
    order = np.argsort(errors)
    figure = Figure(figsize=(9, 7.6), layout="constrained")
    chosen = zip(
        ("best", "median", "worst"), order[[0, len(order) // 2, -1]], figure.subplots(3, 3), strict=True
    )
    for rank, k, panels in chosen:
        case = outcome.data.cohort.case(outcome.rows[k])
        guess, truth = (
            v[field.name][:, -field.width :] for v in (outcome.predictions[k], outcome.truths[k].values)
        )
        shown = [
            v[:, 0] if field.width == 1 else np.linalg.norm(v, axis=1) for v in (truth, guess, guess - truth)
        ]
        reach = np.abs(shown[2]).max() or 1
        scales = [("viridis", shown[0].min(), shown[0].max())] * 2
        scales.append(("RdBu_r", -reach, reach) if field.width == 1 else ("Reds", 0, reach))
        drawn = [
            _paint(axes, case, field, values, *scale)
            for axes, values, scale in zip(panels, shown, scales, strict=True)
        ]
        figure.colorbar(drawn[1], ax=panels[1], shrink=0.8)
        figure.colorbar(drawn[2], ax=panels[2], shrink=0.8)
        titles = (
            f"{rank}: {short(outcome.names[k], 26)}",
            f"predicted {short(field.arrays[-1], 24)}",
            f"error ({errors[k]:.2%} in L2)",
        )
        for axes, title in zip(panels, titles, strict=True):
            axes.set_title(title, fontsize=9)
    return figure


def _paint(
    axes: Any, case: Case, field: Field, values: np.ndarray, colours: str, low: float, high: float
) -> Any:
    """In 3D, the boundary seen along its shortest axis. A graded mesh is shown where it is fine."""
    domain = case.domain
    axes.set_axis_off()
    axes.set_aspect("equal")
    if domain.dim == 2:
        given = {"facecolors": values} if field.on_cells else {"shading": "gouraud"}
        drawn = axes.tripcolor(
            *domain.points.T,
            domain.cells,
            *[values] * (not field.on_cells),
            cmap=colours,
            vmin=low,
            vmax=high,
            **given,
        )
        near, far = np.quantile(domain.points, [0.15, 0.85], axis=0)
        if (half := 0.6 * (far - near).max()) < 0.25 * np.ptp(domain.points, axis=0).max():
            x, y = (near + far) / 2
            axes.axis((x - half, x + half, y - half, y + half))
        return drawn
    if field.on_cells:
        values = np.bincount(domain.cells.ravel(), values.repeat(domain.cells.shape[1])) / np.bincount(
            domain.cells.ravel()
        )
    points = domain.points - domain.centre
    points = points @ np.linalg.eigh(points.T @ points)[1][:, ::-1]
    facets = domain.facets[points[domain.facets, 2].mean(1).argsort()]
    drawn = PolyCollection(
        points[facets, :2],
        array=values[facets].mean(1),
        cmap=colours,
        clim=(low, high),
        edgecolors="face",
        linewidths=0.3,
    )
    axes.add_collection(drawn)
    axes.autoscale_view()
    return drawn
