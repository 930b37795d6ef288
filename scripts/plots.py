"""The figures of a fit on shapes, for each task."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import confusion_matrix

from .drawing import BLUE, ORANGE, draw, grid, short
from .outcome import Outcome


def _arrow(truth: str, prediction: str) -> str:
    """Long names, as those of species are, get a line each."""
    if len(truth + prediction) < 20:
        return f"{truth} → {prediction}"
    return f"{short(truth, 22)}\n→ {short(prediction, 20)}"


def _gallery(outcome: Outcome, rows: Sequence[int], text: Callable[[Any], str], colour: str = BLUE) -> Figure:
    titles = [
        f"{short(outcome.names[k], 22)}\n{_arrow(text(outcome.truths[k]), text(outcome.predictions[k]))}"
        for k in rows
    ]
    figure, panels = grid(titles)
    for axes, k in zip(panels, rows, strict=True):
        draw(axes, outcome.shape(k), colour)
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
        drawn["Worst mistakes (truth → prediction)"] = _gallery(outcome, wrong[:12], str, ORANGE)

    counts = confusion_matrix(outcome.truths, outcome.predictions, labels=classes)
    side = float(np.clip(2.5 + 0.25 * len(classes), 3.5, 9))
    figure = drawn["Confusion matrix"] = Figure(figsize=(side, side), layout="constrained")
    axes, shares = figure.subplots(), counts / counts.sum(1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set(xlabel="prediction", ylabel="truth")
    if len(classes) <= 80:
        names, size = [short(name, 20) for name in classes], min(9, 400 / len(classes))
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
        axes.scatter(truths, predictions, s=12, color=BLUE)
        axes.set(xlabel=names[k], ylabel="prediction")
    worst = _gallery(outcome, _worst(outcome)[:12], lambda values: f"{values[0]:.5g}", ORANGE)
    return {"Predictions against the truth": figure, "Worst mistakes (truth → prediction)": worst}


def _deform(outcome: Outcome) -> dict[str, Figure]:
    order = _worst(outcome)[::-1]
    rows = [order[k] for k in np.unique(np.linspace(0, len(order) - 1, 4).round().astype(int))]
    figure, panels = grid([outcome.names[k] for k in rows] + ["reconstruction"] * len(rows), len(rows))
    for column, k in enumerate(rows):
        draw(panels[column], outcome.shape(k))
        draw(panels[column + len(rows)], outcome.predictions[k], ORANGE, like=outcome.shape(k), mesh=True)
    return {"Reconstructions, from the best to the worst": figure}


def _locate(outcome: Outcome) -> dict[str, Figure]:
    errors, worst = outcome.model.task.errors(outcome.predictions, outcome.truths), _worst(outcome)[:12]
    figure = Figure(figsize=(5, 2.8), layout="constrained")
    figure.add_subplot(xlabel="distance from the truth", ylabel="shapes").hist(errors, 30, color=BLUE)
    gallery, panels = grid([f"{outcome.names[k]}\n{errors[k]:.3g}" for k in worst])
    for axes, k in zip(panels, worst, strict=True):
        draw(axes, outcome.shape(k), ORANGE)
    return {"Errors": figure, "Worst mistakes, with their distances": gallery}


BY_TASK = {"manifold": _locate, "classify": _classify, "regress": _regress, "deform": _deform}
