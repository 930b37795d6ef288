"""Figures, as PNG."""

import io
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import confusion_matrix

from ..geometry import Shape
from ..geometry.measure import sample
from .outcome import Outcome

_BLUE, _ORANGE = "#2a6f97", "#d9622b"
_STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}


def figures(outcome: Outcome, history: list[dict[str, float]]) -> dict[str, bytes]:
    """By title, the figures of the model's task and the training curves."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        drawn = _BY_TASK[outcome.model.task.name](outcome) | {
            "Training": _curves(history, outcome.model.task.headline)
        }
        return {title: _png(figure) for title, figure in drawn.items()}


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def draw(axes: Any, shape: Shape, colour: str = _BLUE, like: Shape | None = None, mesh: bool = False) -> None:
    """3D shapes are seen along the shortest principal axis of `like`, or of their own."""
    points = shape.points.double().numpy()
    if shape.dim > 2:
        reference = sample(like or shape, 256)
        points = (points - reference.centre) @ np.linalg.svd(reference.points, full_matrices=False)[2][:3].T
    if shape.cells is None or shape.n_atoms > 100_000:
        axes.scatter(*points[:: 1 + len(points) // 20_000, :2].T, s=2, color=colour, linewidths=0)
    elif shape.kind == "curve":
        axes.add_collection(
            LineCollection(
                list(points[shape.cells.numpy(), :2]), colors=colour, linewidths=1.2, capstyle="round"
            )
        )
    else:
        corners = points[shape.cells.numpy()]
        corners = corners[corners[..., 2].mean(1).argsort()]
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        light = np.abs(normals @ [0.3, 0.4, 0.87]) / (np.linalg.norm(normals, axis=1) + 1e-300)
        shades = np.outer(0.35 + 0.65 * light, 0.45 + 0.55 * np.array(matplotlib.colors.to_rgb(colour))).clip(
            0, 1
        )
        axes.add_collection(
            PolyCollection(
                corners[..., :2], facecolors=shades, edgecolors=shades * (0.6 if mesh else 1), linewidths=0.25
            )
        )
    axes.autoscale_view()
    axes.set_aspect("equal", "datalim")


def _grid(titles: Sequence[str], columns: int = 6) -> tuple[Figure, list[Any]]:
    rows = -(-len(titles) // columns)
    figure = Figure(figsize=(9, 1.75 * rows + 0.1))
    figure.subplots_adjust(0.01, 0.02, 0.99, 1 - 0.24 / rows, 0.08, 0.4)
    panels = [figure.add_subplot(rows, columns, k + 1) for k in range(len(titles))]
    for axes, title in zip(panels, titles, strict=True):
        axes.set_axis_off()
        axes.set_title("\n".join(_short(line, 150 // columns) for line in title.splitlines()), fontsize=8)
    return figure, panels


def _short(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-(length // 2) :]}"


def _gallery(
    outcome: Outcome, rows: Sequence[int], text: Callable[[Any], str], colour: str = _BLUE
) -> Figure:
    titles = [f"{outcome.names[k]}\n{text(outcome.truths[k])} → {text(outcome.predictions[k])}" for k in rows]
    figure, panels = _grid(titles)
    for axes, k in zip(panels, rows, strict=True):
        draw(axes, outcome.shapes[k], colour)
    return figure


def _worst(outcome: Outcome) -> list[int]:
    return np.argsort(outcome.losses)[::-1].tolist()


def _classify(outcome: Outcome) -> dict[str, Figure]:
    classes = outcome.model.classes
    firsts = {truth: k for k, truth in reversed(list(enumerate(outcome.truths)))}
    examples = list(
        dict.fromkeys([*(firsts[name] for name in classes if name in firsts), *range(len(outcome.names))])
    )
    drawn = {"Examples (truth → prediction)": _gallery(outcome, examples[:12], str)}
    if wrong := [k for k in _worst(outcome) if outcome.truths[k] != outcome.predictions[k]]:
        drawn["Worst mistakes (truth → prediction)"] = _gallery(outcome, wrong[:12], str, _ORANGE)

    counts = confusion_matrix(outcome.truths, outcome.predictions, labels=classes)
    side = float(np.clip(2.5 + 0.25 * len(classes), 3.5, 9))
    figure = drawn["Confusion matrix"] = Figure(figsize=(side, side), layout="constrained")
    axes, shares = figure.subplots(), counts / counts.sum(1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="prediction", ylabel="truth")
    if len(classes) <= 80:
        names, size = [_short(name, 20) for name in classes], min(9, 400 / len(classes))
        axes.set_xticks(range(len(classes)), names, rotation=90 * (max(map(len, names)) > 2), fontsize=size)
        axes.set_yticks(range(len(classes)), names, fontsize=size)
        for i, j in np.argwhere(counts):
            axes.text(
                j,
                i,
                counts[i, j],
                ha="center",
                va="center",
                fontsize=size,
                color="w" if shares[i, j] > 0.5 else "k",
            )
    return drawn


def _regress(outcome: Outcome) -> dict[str, Figure]:
    names = outcome.model.task.names[:3]
    figure = Figure(figsize=(3.2 * len(names) + 0.6, 3.4), layout="constrained")
    for k, axes in enumerate(figure.subplots(1, len(names), squeeze=False)[0]):
        truths, predictions = np.array(outcome.truths)[:, k], np.array(outcome.predictions)[:, k]
        axes.axline((truths[0], truths[0]), slope=1, color="0.7", linewidth=1, zorder=0)
        axes.scatter(truths, predictions, s=12, color=_BLUE)
        axes.set(xlabel=names[k], ylabel="prediction")
    worst = _gallery(outcome, _worst(outcome)[:12], lambda values: f"{values[0]:.5g}", _ORANGE)
    return {"Predictions against the truth": figure, "Worst mistakes (truth → prediction)": worst}


def _deform(outcome: Outcome) -> dict[str, Figure]:
    order = _worst(outcome)[::-1]
    rows = [order[k] for k in np.unique(np.linspace(0, len(order) - 1, 4).round().astype(int))]
    figure, panels = _grid([outcome.names[k] for k in rows] + ["reconstruction"] * len(rows), len(rows))
    for column, k in enumerate(rows):
        draw(panels[column], outcome.shapes[k])
        draw(panels[column + len(rows)], outcome.predictions[k], _ORANGE, like=outcome.shapes[k], mesh=True)
    return {"Reconstructions, from the best to the worst": figure}


_BY_TASK = {"classify": _classify, "regress": _regress, "deform": _deform}


def _curves(history: list[dict[str, float]], headline: str) -> Figure:
    figure = Figure(figsize=(9, 2.8), layout="constrained")
    (losses, scores), steps = figure.subplots(1, 2), [row["step"] for row in history]
    for axes, name, colour in (
        (losses, "train/loss", _BLUE),
        (losses, "val/loss", _ORANGE),
        (scores, f"val/{headline}", _ORANGE),
    ):
        axes.plot(steps, [row.get(name, np.nan) for row in history], ".-", color=colour, label=name)
        axes.set_xlabel("step")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.legend(frameon=False)
    return figure
