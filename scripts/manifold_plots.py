"""Figures of a fit whose values lie on a manifold. Make and save them inside `drawing.styled()`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from torch import Tensor

from ..geometry.measurements import Quantity
from .drawing import BLUE, ORANGE, short
from .field_plots import field_figures
from .manifold_views import View, channels, view_of

DERIVATIVES = {"velocity": "black", "acceleration": "#1f4fd8", "jerk": "#d7191c"}
_MOST_DOTS = 20_000


@dataclass
class Track:
    """Observations, and the map that was fitted to them.

    Attributes:
        derivatives: The position, velocity, acceleration and so on at the least input, of a polynomial.
    """

    x: Tensor
    y: Tensor
    predict: Callable[[Tensor], Tensor]
    derivatives: Tensor | None = None


def fit_figures(
    inputs: Quantity, values: Quantity, x: Tensor, y: Tensor, predict: Callable[[Tensor], Tensor]
) -> dict[str, Figure]:
    """By title. `predict` takes points of the domain, in float64, to points of the target."""
    return track_figures(inputs, values, [Track(x.double(), y.double(), predict)])


def track_figures(inputs: Quantity, values: Quantity, tracks: Sequence[Track]) -> dict[str, Figure]:
    """Curves are drawn together. Of several fields, only the first is."""

    def tidy(track: Track) -> Track:
        return Track(track.x, track.y, lambda x: track.predict(x).detach().cpu().double(), track.derivatives)

    tracks = [tidy(track) for track in tracks]
    fitted = [track.predict(track.x) for track in tracks]
    if tracks[0].x.shape[1] == 1:
        drawn = _curves(inputs, values, tracks, fitted)
    else:
        drawn = field_figures(inputs, values, tracks[0].x, tracks[0].y, tracks[0].predict)
    x, y = torch.cat([track.x for track in tracks]), torch.cat([track.y for track in tracks])
    return drawn | {"Residuals": _residuals(inputs, x, values.manifold().distance(torch.cat(fitted), y))}


def _label(inputs: Quantity) -> str:
    first = (inputs.parts or [inputs])[0]
    return short(first.columns[0], 30) + f" ({first.unit} from {first.origin})" * (first.kind == "dates")


def _dots(axes: Any, points: np.ndarray, **style: Any) -> None:
    points = points.reshape(-1, 2)
    size = float(np.clip(3000 / len(points), 1.5, 14))
    axes.scatter(
        *points[:: 1 + len(points) // _MOST_DOTS].T,
        s=size,
        linewidths=0,
        **{"color": BLUE, "alpha": 0.6} | style,
    )


def _curves(
    inputs: Quantity, values: Quantity, tracks: list[Track], fitted: list[Tensor]
) -> dict[str, Figure]:
    count = max(1000 // len(tracks), 40)
    times = [torch.linspace(t.x.min(), t.x.max(), count, dtype=torch.float64)[:, None] for t in tracks]
    paths = [track.predict(time) for track, time in zip(tracks, times, strict=True)]
    y = torch.cat([track.y for track in tracks])
    # A product is pictured by its first curved factor.
    parts = values.split(y)
    chosen = min(range(len(parts)), key=lambda k: parts[k][0].is_flat)
    view = view_of(*parts[chosen])

    def marks(points: Tensor) -> np.ndarray:
        assert view is not None
        return view.marks(values.split(points)[chosen][1])

    names, numbers = channels(values, y)
    figure = Figure(figsize=(10, max(4.8, 1.05 * len(names))), layout="constrained")
    cells = figure.add_gridspec(max(len(names), 1), 2 if view else 1)
    panels = [figure.add_subplot(cells[k, -1]) for k in range(len(names))]
    dots, lines = [], []
    for track, time, path in zip(tracks, times, paths, strict=True):
        line = numbers(path, values.numbers(path[:1]))
        closest = torch.searchsorted(time[:, 0], track.x[:, 0].contiguous()).clamp(max=count - 1).numpy()
        start = time[0] * (len(tracks) > 1 and inputs.kind == "dates")
        dots.append(np.hstack([track.x - start, numbers(track.y, line[closest])]))
        lines.append(np.hstack([time - start, line]))
    width = 1.6 if len(tracks) < 20 else 0.5
    for k, (axes, name) in enumerate(zip(panels, names, strict=True), 1):
        _dots(axes, np.concatenate(dots)[:, [0, k]])
        axes.add_collection(
            LineCollection([line[:, [0, k]] for line in lines], colors=ORANGE, linewidths=width)
        )
        axes.autoscale_view()
        since = len(tracks) > 1 and inputs.kind == "dates"
        axes.set(ylabel=name, xlabel=f"{inputs.unit} from the start of each" if since else _label(inputs))
        if k < len(panels):
            axes.set(xlabel="", xticklabels=[])
    drawn = {"Fit": figure}
    if view:
        axes = figure.add_subplot(cells[:, 0])
        _dots(axes, marks(y), label="observed")
        strands = [strand for path in paths for strand in marks(path).swapaxes(0, 1)]
        axes.add_collection(LineCollection(strands, colors=ORANGE, linewidths=width, label="fitted"))
        starts = np.array([strand[0] for strand in strands])
        axes.scatter(
            *starts.T,
            s=12 * width,
            color="white",
            edgecolors=ORANGE,
            linewidths=width / 1.5,
            zorder=3,
            label="start",
        )
        view.finish(axes)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside upper left", ncols=3, frameon=False)
        if len(tracks) == 1 and tracks[0].derivatives is not None and len(tracks[0].derivatives) > 1:
            drawn["Derivatives"] = _derivatives(inputs, values, tracks[0], paths[0], view, marks)
    return drawn


def _derivatives(
    inputs: Quantity,
    values: Quantity,
    track: Track,
    path: Tensor,
    view: View,
    marks: Callable[[Tensor], np.ndarray],
) -> Figure:
    """The initial conditions as arrows, beside the curve that they give."""
    assert track.derivatives is not None
    manifold, (position, *vectors) = values.manifold(), track.derivatives[: len(DERIVATIVES) + 1]
    span, start, strands = float(track.x.max() - track.x.min()), marks(position[None])[0], marks(path)
    # Each arrow is its term of the Taylor series over the whole span, so that their lengths can be compared.
    terms = torch.stack([vector * span**k / math.factorial(k) for k, vector in enumerate(vectors, 1)])
    step = 1e-6 / float(manifold.norm(position, terms).max().clamp(min=1e-100))
    arrows = (marks(manifold.exp(position, step * terms)) - start) / step
    extent = np.ptp(strands, axis=(0, 1)).max()
    room = extent * (0.5 if len(start) == 1 else 0.6 / math.sqrt(len(start)))
    scale = float(f"{room / max(np.linalg.norm(arrows, axis=2).max(), 1e-100):.1g}")
    figure = Figure(figsize=(7, 6), layout="constrained")
    axes = figure.subplots()
    axes.add_collection(
        LineCollection(list(strands.swapaxes(0, 1)), colors=ORANGE, linewidths=1.2, label="fitted")
    )
    axes.scatter(*start.T, s=14, color="0.3", zorder=4)
    for arrow, (name, colour) in zip(scale * arrows, DERIVATIVES.items(), strict=False):
        style = {"angles": "xy", "scale_units": "xy", "scale": 1, "width": 0.004, "zorder": 3}
        axes.quiver(*start.T, *arrow.T, color=colour, label=name, **style)
        axes.update_datalim(start + arrow)
    axes.autoscale_view()
    view.finish(axes)
    axes.set_title(
        f"At the least {short(inputs.columns[0], 30)}. The k-th derivative is drawn {scale:g}·Tᵏ/k! times as long, "
        f"for the span T = {span:.4g}.",
        fontsize=8,
    )
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    return figure


def _residuals(inputs: Quantity, x: Tensor, distances: Tensor) -> Figure:
    figure = Figure(figsize=(9, 3), layout="constrained")
    along, counts = figure.subplots(1, 2, sharey=True, width_ratios=[3, 1])
    _dots(along, np.stack([inputs.numbers(x)[:, 0], distances.numpy()], 1))
    along.set(xlabel=_label(inputs), ylabel="distance from the fit")
    counts.hist(
        distances.numpy(), 30, (0, max(float(distances.max()), 1e-12)), orientation="horizontal", color=BLUE
    )
    counts.set_xlabel("observations")
    return figure


def shape_figure(values: Quantity, y: Tensor, names: Sequence[str]) -> Figure:
    """The superimposed landmarks, with the first mode of variation, and the first two scores."""
    manifold, view = values.manifold(), view_of(values, y)
    assert view is not None
    pca, figure = manifold.pca(y), Figure(figsize=(10, 4.8), layout="constrained")
    shapes, scores = figure.subplots(1, 2) if len(pca.variances) > 1 else (figure.subplots(), None)
    _dots(shapes, view.marks(y), label="specimens")
    mean = view.marks(pca.mean[None])[0]
    shapes.scatter(*mean.T, s=8, color="black", zorder=3, label="mean")
    if len(pca.variances):
        ends = view.marks(manifold.exp(pca.mean, 3 * pca.variances[0].sqrt() * pca.components[:1]))[0]
        modes = list(np.stack([mean, ends], 1))
        shapes.add_collection(LineCollection(modes, colors=ORANGE, label="PC1, to 3 standard deviations"))
    for k, spot in enumerate(mean if len(mean) <= 50 else []):
        shapes.annotate(
            (values.labels or range(1, 51))[k], spot, (4, 4), textcoords="offset points", fontsize=7
        )
    view.finish(shapes)
    if scores is not None:
        _dots(scores, pca.scores[:, :2].numpy(), alpha=0.9)
        for k in pca.scores[:, :2].norm(dim=1).argsort(descending=True)[:5].tolist():
            spot = pca.scores[k, :2].tolist()
            scores.annotate(short(names[k], 20), spot, (3, 3), textcoords="offset points", fontsize=7)
        shares = pca.variances / pca.variances.sum()
        scores.set(xlabel=f"PC1 ({shares[0]:.0%})", ylabel=f"PC2 ({shares[1]:.0%})")
        scores.set_aspect("equal", "datalim")
    figure.legend(loc="outside upper left", ncols=3, frameon=False)
    return figure
