"""Figures of a fit whose values lie on a manifold. Make and save them inside `drawing.styled()`."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from torch import Tensor

from ..geometry.measurements import Quantity
from .drawing import BLUE, ORANGE, short
from .manifold_field_plots import field_figures
from .manifold_views import View, channels, view_of

DERIVATIVES = {"velocity": "black", "acceleration": "#1f4fd8", "jerk": "#d7191c"}
_MOST_DOTS = 20_000


class Track:
    """Observations, and the map that was fitted to them.

    Attributes:
        fitted: The map at x.
        grid, path: Points that cover the inputs, `count` of them on a line, and the map there.
        derivatives: The position, velocity, acceleration and so on at the least input, of a polynomial.
    """

    def __init__(
        self,
        inputs: Quantity,
        x: Tensor,
        y: Tensor,
        predict: Callable[[Tensor], Tensor],
        count: int = 1000,
        derivatives: Tensor | None = None,
    ) -> None:
        self.x, self.y, self.derivatives = x.double(), y.double(), derivatives
        self.predict = lambda points: predict(points).detach().cpu().double()
        self.grid = _covering(inputs, self.x, count)
        self.fitted, self.path = self.predict(torch.cat([self.x, self.grid])).split([len(x), len(self.grid)])


def _covering(inputs: Quantity, x: Tensor, count: int) -> Tensor:
    """A grid over the inputs' range; on the sphere, an even spiral over the cap that holds them."""
    if x.shape[1] > 3:
        return x[:0]
    if inputs.is_flat:
        side = count if x.shape[1] == 1 else round((8 * count) ** (1 / x.shape[1]))
        axes = [torch.linspace(column.min(), column.max(), side, dtype=x.dtype) for column in x.T]
        return torch.cartesian_prod(*axes).reshape(-1, x.shape[1])
    frame = torch.linalg.svd(x.mean(0, keepdim=True)).Vh
    frame = -frame if frame[0] @ x.mean(0) < 0 else frame
    steps = torch.arange(2 * count, dtype=x.dtype)
    height = 1 - (1 - (x @ frame[0]).min()) * (steps + 0.5) / len(steps)
    ring, turn = (1 - height**2).sqrt(), steps * math.pi * (3 - 5**0.5)
    return torch.stack([height, ring * turn.cos(), ring * turn.sin()], 1) @ frame


def fit_figures(
    inputs: Quantity, values: Quantity, x: Tensor, y: Tensor, predict: Callable[[Tensor], Tensor]
) -> dict[str, Figure]:
    """By title. `predict` takes points of the domain, in float64, to points of the target."""
    return track_figures(inputs, values, [Track(inputs, x, y, predict)])


def track_figures(inputs: Quantity, values: Quantity, tracks: Sequence[Track]) -> dict[str, Figure]:
    """Curves are drawn together. Of several fields, only the first is."""
    if tracks[0].x.shape[1] == 1:
        drawn = _curves(inputs, values, tracks)
    else:
        drawn = field_figures(inputs, values, tracks[0].x, tracks[0].y, tracks[0].predict)
    x, y, fitted = (torch.cat([getattr(track, name) for track in tracks]) for name in ("x", "y", "fitted"))
    return drawn | {"Residuals": _residuals(inputs, x, values.manifold().distance(fitted, y))}


def _label(inputs: Quantity) -> str:
    first = inputs.factors[0]
    return short(first.columns[0], 30) + f" ({first.unit} from {first.origin})" * (first.kind == "dates")


def _dots(axes: Any, points: np.ndarray, label: str = "") -> None:
    points = points.reshape(-1, 2)
    size = float(np.clip(3000 / len(points), 1.5, 14))
    points = points[np.random.default_rng(0).permutation(len(points))[:_MOST_DOTS]]
    axes.scatter(*points.T, s=size, linewidths=0, color=BLUE, alpha=0.7)
    axes.scatter([], [], s=14, linewidths=0, color=BLUE, label=label)  # large enough for the legend


def _curves(inputs: Quantity, values: Quantity, tracks: Sequence[Track]) -> dict[str, Figure]:
    y = torch.cat([track.y for track in tracks])
    # A product is pictured by its first curved factor.
    chosen = min(range(len(values.factors)), key=lambda k: values.factors[k].is_flat)
    view, width = view_of(*values.split(y)[chosen]), 1.6 if len(tracks) < 20 else 0.5
    names, numbers = channels(values, y)
    figure = Figure(figsize=(10, max(4.8, 1.05 * len(names))), layout="constrained")
    cells = figure.add_gridspec(max(len(names), 1), 2 if view else 1)
    since, dots, lines = len(tracks) > 1 and inputs.kind == "dates", [], []
    for track in tracks:
        line = numbers(track.path, values.numbers(track.path[:1]))
        closest = np.searchsorted(track.grid[:-1, 0].numpy(), track.x[:, 0].numpy())
        dots.append(np.hstack([track.x - since * track.grid[0], numbers(track.y, line[closest])]))
        lines.append(np.hstack([track.grid - since * track.grid[0], line]))
    for k, name in enumerate(names, 1):
        axes: Any = figure.add_subplot(cells[k - 1, -1], ylabel=name)
        _dots(axes, np.concatenate(dots)[:, [0, k]])
        axes.add_collection(LineCollection([a[:, [0, k]] for a in lines], colors=ORANGE, linewidths=width))
        axes.autoscale_view()
        label = f"{inputs.unit} from the start of each" if since else _label(inputs)
        axes.set_xlabel(label if k == len(names) else "")
        axes.tick_params(labelbottom=k == len(names))
    if not view:
        return {"Fit": figure}

    def marks(points: Tensor) -> np.ndarray:
        return view.marks(values.split(points)[chosen][1])

    axes = figure.add_subplot(cells[:, 0])
    _dots(axes, marks(y), "observed")
    strands = [strand for track in tracks for strand in marks(track.path).swapaxes(0, 1)]
    axes.add_collection(LineCollection(strands, colors=ORANGE, linewidths=width, label="fitted"))
    rings = {"s": 12 * width, "color": "white", "edgecolors": ORANGE, "linewidths": width / 1.5, "zorder": 3}
    axes.scatter(*np.array([strand[0] for strand in strands]).T, label="start", **rings)
    view.finish(axes)
    figure.legend(loc="outside upper left", ncols=3, frameon=False)
    if len(tracks) > 1 or tracks[0].derivatives is None:
        return {"Fit": figure}
    return {"Fit": figure, "Derivatives": _derivatives(inputs, values, tracks[0], view, marks)}


def _derivatives(
    inputs: Quantity, values: Quantity, track: Track, view: View, marks: Callable[[Tensor], np.ndarray]
) -> Figure:
    """The initial conditions as arrows, beside the curve that they give."""
    assert track.derivatives is not None
    manifold, (position, *vectors) = values.manifold(), track.derivatives[: len(DERIVATIVES) + 1]
    span, start, strands = float(track.x.max() - track.x.min()), marks(position[None])[0], marks(track.path)
    # Each arrow is its term of the Taylor series over the whole span, so that their lengths can be compared.
    terms = torch.stack([vector * span**k / math.factorial(k) for k, vector in enumerate(vectors, 1)])
    step = 1e-6 / float(manifold.norm(position, terms).max().clamp(min=1e-100))
    arrows = (marks(manifold.exp(position, step * terms)) - start) / step
    extent = np.ptp(strands, axis=(0, 1)).max()
    room = extent * (0.5 if len(start) == 1 else 0.6 / math.sqrt(len(start)))
    scale = float(f"{room / max(np.linalg.norm(arrows, axis=2).max(), 1e-100):.1g}")
    figure = Figure(figsize=(7, 6), layout="constrained")
    axes: Any = figure.subplots()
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
        f"At the least {short(inputs.columns[0], 30)}. Derivative k is multiplied by {scale:g}·Tᵏ/k!, "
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
    edges = np.linspace(0, max(float(distances.max()), 1e-12), 31)
    counts.hist(distances.numpy(), edges, orientation="horizontal", color=BLUE)
    counts.set_xlabel("observations")
    return figure


def shape_figure(values: Quantity, y: Tensor, names: Sequence[str]) -> Figure:
    """The superimposed landmarks, with the first mode of variation, and the first two scores."""
    manifold, view = values.manifold(), view_of(values, y)
    assert view is not None
    pca, figure = manifold.pca(y), Figure(figsize=(10, 4.8), layout="constrained")
    shapes, *others = figure.subplots(1, 1 + (len(pca.variances) > 1), squeeze=False)[0]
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
    for scores in others:
        _dots(scores, pca.scores[:, :2].numpy())
        spots, named = pca.scores[:, :2].numpy(), list[int]()
        for k in np.argsort(-np.linalg.norm(spots, axis=1))[:6]:
            if all(math.dist(spots[k], spots[other]) > 0.08 * np.ptp(spots) for other in named):
                named.append(k)
                scores.annotate(short(names[k], 20), spots[k], (3, 3), textcoords="offset points", fontsize=7)
        shares = pca.variances / pca.variances.sum()
        scores.set(xlabel=f"PC1 ({shares[0]:.0%})", ylabel=f"PC2 ({shares[1]:.0%})")
        scores.set_aspect("equal", "datalim")
    figure.legend(loc="outside upper left", ncols=3, frameon=False)
    return figure
