"""How a trained model did on held-out cases, beside its baselines."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..datamodules.base import CaseData
from ..models.base_module import Judged
from .families import family


@dataclass(frozen=True)
class Outcome:
    """The lists have one entry for each case of `part`.

    Attributes:
        part: "test", or "val" where the data has no test part.
        rows: Of the cohort.
        scores: Metrics by method, with the model first.
    """

    model: Any
    data: Any
    part: str
    rows: np.ndarray
    names: list[str]
    predictions: list[Any]
    truths: list[Any]
    losses: list[float]
    scores: dict[str, dict[str, float]]

    @classmethod
    def of(cls, model: Any, data: CaseData, part: str, judged: dict[int, Judged]) -> "Outcome":
        rows = np.array(list(judged))
        predictions, truths, losses = map(list, zip(*judged.values(), strict=True))
        methods = {model.network.name: predictions, **family(model).baselines(model, data, rows)}
        scores = {name: model.task.metrics(guesses, truths) for name, guesses in methods.items()}
        names = [data.cohort.names[row] for row in rows]
        return cls(model, data, part, rows, names, predictions, truths, losses, scores)

    def shape(self, k: int) -> Any:
        return self.data.cohort.shape(self.rows[k])


def shown(metric: str, value: float) -> str:
    return f"{value:.1%}" if "accuracy" in metric else f"{value:.4g}"


def wilson(share: float, count: int) -> tuple[float, float]:
    """The 95% score interval of a share of `count` trials."""
    z = 1.96**2 / count
    half = math.sqrt(z * share * (1 - share) + z * z / 4)
    return (share + z / 2 - half) / (1 + z), (share + z / 2 + half) / (1 + z)


def summary(results: dict[str, Any]) -> list[str]:
    """The `results` of a run, as lines for the terminal."""
    lines, part = [], {"val": "validation", "test": "test"}[results["part"]]
    width = max(map(len, results["scores"]))
    for method, metrics in results["scores"].items():
        scores = ", ".join(
            f"{name.replace('_', ' ')} {shown(name, value)}" for name, value in metrics.items()
        )
        lines.append(f"{method:{width}}  {part} {scores}")
    for method, metrics in results.get("folds", {}).items():
        name, values = next(iter(metrics.items()))
        lines.append(f"{method:{width}}  {len(values)}-fold {name.replace('_', ' ')} {spread(name, values)}")
    return lines


def spread(metric: str, values: list[float]) -> str:
    """The mean, and the standard deviation between folds."""
    return f"{shown(metric, float(np.mean(values)))} ± {shown(metric, float(np.std(values, ddof=1)))}"
