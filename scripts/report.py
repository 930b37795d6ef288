"""`report.html`: one page that needs no other file."""

import base64
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .drawing import BLUE, ORANGE, png, styled
from .families import family
from .markup import write_html
from .outcome import Outcome, shown, spread, wilson


def figures(outcome: Outcome, history: list[dict[str, float]]) -> dict[str, bytes]:
    """By title, as PNG, the figures of the model's task and the training curves."""
    with styled():
        drawn = family(outcome.model).figures(outcome)
        drawn["Training"] = _curves(history, outcome.model.task.headline)
        return {title: png(figure) for title, figure in drawn.items()}


def _curves(history: list[dict[str, float]], headline: str) -> Figure:
    figure = Figure(figsize=(9, 2.8), layout="constrained")
    (losses, scores), steps = figure.subplots(1, 2), [row["step"] for row in history]
    for axes, name, colour in (
        (losses, "train/loss", BLUE),
        (losses, "val/loss", ORANGE),
        (scores, f"val/{headline}", ORANGE),
    ):
        axes.plot(steps, [row.get(name, np.nan) for row in history], ".-", color=colour, label=name)
        axes.set_xlabel("step")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.legend(frameon=False)
    return figure


def write_report(
    path: Path, outcome: Outcome, results: dict[str, Any], figures: dict[str, bytes], notes: list[str]
) -> None:
    write_html(
        path,
        "report.html",
        title=path.resolve().parent.name,
        model=outcome.model,
        results=results,
        unit=family(outcome.model).UNIT,
        count=len(outcome.names),
        notes=notes,
        pictures={title: base64.b64encode(image).decode() for title, image in figures.items()},
        shown=shown,
        spread=spread,
        wilson=wilson,
    )
