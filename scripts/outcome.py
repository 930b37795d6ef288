"""How a trained model did on held-out cases, beside its baselines."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..models.base_module import Judged, ZooModule, scores


class _OnDemand(Sequence[Any]):
    """Shapes and fields are made again whenever they are asked for."""

    def __init__(self, make: Callable[[int], Any], rows: np.ndarray) -> None:
        self.make, self.rows = make, rows.tolist()

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, k: Any) -> Any:
        return list(map(self.make, self.rows[k])) if isinstance(k, slice) else self.make(self.rows[k])


@dataclass(frozen=True)
class Outcome:
    """The lists have one entry for each case of `part`.

    Attributes:
        part: "test", or "val" where the data has no test part.
        rows: Of the cohort.
        cells: The task's `judgement`.
        scores: Metrics by method, with the model first.
    """

    model: Any
    data: Any
    part: str
    rows: np.ndarray
    names: list[str]
    predictions: Sequence[Any]
    truths: Sequence[Any]
    losses: list[float]
    cells: list[dict[str, Any]]
    scores: dict[str, dict[str, float]]

    @classmethod
    def of(cls, module: ZooModule, model: Any, part: str, baselines: Callable[..., Any]) -> "Outcome":
        """From the cases that the module has just judged. `baselines` is that of the model's family."""
        data, task, rows = module.data, model.task, np.array(list(module.judged))
        predictions: Sequence[Any]
        truths: Sequence[Any]
        predictions, truths, losses, cells = map(list, zip(*module.judged.values(), strict=True))
        if task.makes_shapes:
            predictions = _OnDemand(lambda row: module.whole(data.collate()([row]))[row].prediction, rows)
            truths = _OnDemand(module.truth, rows)
        else:
            cells = list(map(task.judgement, predictions, truths))
        methods = defaultdict(list, {model.network.name: list(module.judged.values())})
        others = baselines(model, data, rows)
        for truth, *guesses in zip(truths, *others.values(), strict=True):  # one case in memory at a time
            for name, guess in zip(others, guesses, strict=True):
                methods[name].append(Judged(guess, truth, math.nan).brief(task))
        found = {name: scores(task, judged) for name, judged in methods.items()}
        names = [data.cohort.names[row] for row in rows]
        return cls(model, data, part, rows, names, predictions, truths, losses, cells, found)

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
        cells = ", ".join(f"{name.replace('_', ' ')} {shown(name, value)}" for name, value in metrics.items())
        lines.append(f"{method:{width}}  {part} {cells}")
    for method, metrics in results.get("folds", {}).items():
        name, values = next(iter(metrics.items()))
        lines.append(f"{method:{width}}  {len(values)}-fold {name.replace('_', ' ')} {spread(name, values)}")
    return lines


def spread(metric: str, values: list[float]) -> str:
    """The mean, and the standard deviation between folds."""
    return f"{shown(metric, float(np.mean(values)))} ± {shown(metric, float(np.std(values, ddof=1)))}"
