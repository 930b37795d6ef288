"""The tables of `shapezoo regress`, in the columns, units and layout of the user's file."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from ..geometry.measurements import Measurements
from ..geometry.measurements.reading import SIZE
from ..geometry.statistics import TangentPCA
from .manifold_plots import DERIVATIVES, Track

Row = dict[str, Any]


@dataclass
class Fit:
    """Of the observations `rows`.

    Attributes:
        facts: For the summary.
        weights: Of the observations, under a robust loss.
        at: Further inputs to evaluate.
    """

    name: str
    rows: list[int]
    track: Track
    facts: Row
    weights: Tensor | None = None
    at: Tensor | None = None


class Tables:
    def __init__(self, data: Measurements, by: str | None) -> None:
        self.data, self.values, self.manifold, self.by = data, data.values, data.values.manifold(), by
        turns = [part.kind in ("places", "angles") for part in self.values.factors for _ in part.columns]
        self._wraps = turns & (abs(self.values.numbers(data.y) - data.typed) < 1).all(0)

    @cached_property
    def pca(self) -> TangentPCA:
        return self.manifold.pca(self.data.y)

    @cached_property
    def _mean(self) -> np.ndarray:
        """The frame of the Procrustes coordinates: the mean shape, turned like the first specimen."""
        return self.manifold.align(self.data.y[0], self.pca.mean).reshape(1, -1).numpy()

    def of_shapes(self) -> dict[str, list[Row]]:
        heads = self._labels(range(len(self.data.y)), SIZE)
        scores = [{f"PC{k}": score for k, score in enumerate(row, 1)} for row in self.pca.scores.tolist()]
        aligned = self.values.numbers(self.data.y, self._mean)
        return {"procrustes": self._layout(heads, {"": aligned}), "scores": list(map(_beside, heads, scores))}

    def of_fit(self, fit: Fit) -> dict[str, list[Row]]:
        track, typed = fit.track, self.data.typed[fit.rows]
        landmarks = self.values.kind == "landmarks"
        start = self._mean if landmarks else typed[int(track.x[:, 0].argmin())][None]
        distances = self.manifold.distance(track.fitted, track.y)
        heads = _with(self._labels(fit.rows), "distance", distances.tolist())
        heads = heads if fit.weights is None else _with(heads, "robust_weight", fit.weights.tolist())
        residuals = typed - self.values.numbers(track.fitted, typed)
        blocks = {"": typed, "fitted_": self._written(track.fitted, typed), "residual_": residuals}
        tables = {"fit": self._layout(heads, blocks)}
        tables["curve"] = self._layout(self._places(fit, track.grid), {"": self._written(track.path, start)})
        if fit.at is not None and len(fit.at):
            from scipy.spatial import KDTree

            beyond = ((fit.at < track.x.amin(0)) | (fit.at > track.x.amax(0))).any(1)
            heads = _with(self._places(fit, fit.at), "extrapolated", beyond.int().tolist())
            near = start if landmarks else typed[KDTree(track.x).query(fit.at)[1]]
            tables["predictions"] = self._layout(heads, {"": self._written(track.predict(fit.at), near)})
        facts = {"n": len(typed), **fit.facts, "rms_distance": float(distances.square().mean().sqrt())}
        if track.derivatives is not None:
            rows, numbers = self._derivatives(track.derivatives, start)
            facts |= {row["derivative"]: row["norm"] for row in rows[1:]}
            place = self._places(fit, track.grid[:1])[0]
            tables["derivatives"] = self._layout((_beside(place, row) for row in rows), {"": numbers})
        return tables | {"summary": [_beside({self.by: fit.name} if self.by else {}, facts)]}

    def _derivatives(self, derivatives: Tensor, near: np.ndarray) -> tuple[list[Row], np.ndarray]:
        position, vectors = derivatives[0], derivatives[1:]
        names = ["position", *DERIVATIVES, *(f"derivative_{k}" for k in range(4, len(derivatives)))]
        norms = [None, *self.manifold.norm(position, vectors).tolist()]
        rows = [{"derivative": name, "norm": norm} for name, norm in zip(names, norms, strict=False)]
        if self.values.kind in ("quaternions", "matrices"):
            spins = (vectors @ position.T)[:, [2, 0, 1], [1, 2, 0]]
            for axis, spin in zip("xyz", spins.T.tolist(), strict=True):
                rows = _with(rows, f"about_{axis}", [None, *spin])
        start = self._written(position[None], near)
        return rows, np.concatenate([start, self.values.rates(position, vectors, start)])

    def _labels(self, rows: Sequence[int], *more: str) -> list[Row]:
        """What identifies each observation, as it was typed."""
        sheet, data = self.data.sheet, self.data
        names = [*sheet.keys, self.by, data.subject, *(data.inputs.columns if data.inputs else ()), *more]
        columns = {name: sheet[name].cells for name in names if name}
        labels = [{name: cells[row] for name, cells in columns.items()} for row in rows]
        lines = sheet[self.values.columns[0]].lines
        return labels if sheet.keys else _with(labels, "line", [lines[row] for row in rows])

    def _places(self, fit: Fit, x: Tensor) -> list[Row]:
        assert self.data.inputs is not None
        return [({self.by: fit.name} if self.by else {}) | cells for cells in self.data.inputs.cells(x)]

    def _written(self, points: Tensor, near: np.ndarray) -> np.ndarray:
        """Numbers close to `near`, except that angles keep to the file's range, if it keeps to one."""
        close = self.values.numbers(points, near)
        return np.where(self._wraps, self.values.numbers(points), close) if self._wraps.any() else close

    def _layout(self, heads: Iterable[Row], blocks: dict[str, np.ndarray]) -> list[Row]:
        """Rows of the values' columns, under each block's prefix. A long table of landmarks stays long."""
        values = self.values
        names = [prefix + name for prefix in blocks for name in values.long[1:] or values.columns]
        marks = [{values.long[0]: label} for label in values.labels] or [{}]
        numbers = np.concatenate([b.reshape(len(b), len(marks), -1) for b in blocks.values()], 2).tolist()
        return [
            _apart(head, names) | mark | dict(zip(names, cells, strict=True))
            for head, row in zip(heads, numbers, strict=True)
            for mark, cells in zip(marks, row, strict=True)
        ]


def _apart(ours: Row, taken: Iterable[str]) -> Row:
    """Where a user's column has the name of one of ours, ours gets an underscore."""
    clashes = ours.keys() & taken
    return {name + "_" * (name in clashes): cell for name, cell in ours.items()} if clashes else ours


def _beside(users: Row, ours: Row) -> Row:
    return users | _apart(ours, users)


def _with(rows: list[Row], name: str, cells: Sequence[object]) -> list[Row]:
    return [_beside(row, {name: cell}) for row, cell in zip(rows, cells, strict=True)]
