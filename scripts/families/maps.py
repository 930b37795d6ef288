"""Maps between manifolds."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...geometry import InputError, read_table
from ...geometry.cases import shared
from ...geometry.files import write_table
from ...geometry.ranks import rank
from ...models.maps import MapModel
from ..predictions import refuse_overwriting, table_at

UNIT = "row"
_ROWS = 4096  # that a rank takes at a time


def data_class() -> Any:
    from ...datamodules import TableData

    return TableData


def notes(module: Any, data: Any) -> list[str]:
    train, val, test = (len(data.parts[part]) for part in ("train", "val", "test"))
    network, about = module.model.network, module.model.about
    folds = network.args["folds"]
    judged = f"{val} to validate" if not data.cross_validates else f"cross-validated in {folds} folds"
    judged = judged if folds or not data.cross_validates else "not validated"
    return [
        *data.cohort.notes,
        f"Rows: {train} to train on, {judged}, and {test} to test.",
        *["The inputs' ranges differ widely, so each is scaled by itself."]
        * (len(network.unit.unique()) > 1),
        *([f"The weight of the penalty is {about['weight']:.2g}."] if "weight" in about else []),
    ]


def baselines(model: MapModel, data: Any, rows: np.ndarray) -> dict[str, list[Any]]:
    """None where there are only cross-validated rows, which these methods would have seen."""
    from scipy.spatial import KDTree

    from ...geometry.regression import fit_spline

    train, network, manifold = data.parts["train"], model.network, model.task.manifold
    if np.isin(rows, train).any():
        return {}
    x, y = network.scaled(data.cohort.x).double(), data.cohort.y[train]
    found = {}
    with suppress(InputError):  # too many dimensions for a mesh
        found["spline"] = fit_spline(manifold, x[train], y, domain=network.domain)(x[rows])
    found["nearest row"] = y[KDTree(x[train]).query(x[rows])[1]]
    found["mean"] = manifold.mean(y).expand(len(rows), *manifold.shape)
    return {name: list(points.numpy()) for name, points in found.items()}


def figures(outcome: Any) -> dict[str, Any]:
    from ..manifold_plots import fit_figures

    cohort = outcome.data.cohort
    if outcome.data.cloud is not None:
        from ..surface_plots import surface_figures

        points = outcome.data.cloud.points
        return surface_figures(points, cohort.values, cohort.x, cohort.y, outcome.model.predict)
    return fit_figures(cohort.inputs, cohort.values, cohort.x, cohort.y, outcome.model.predict)


def media(outcome: Any, folder: Path) -> dict[str, Any]:
    return {}


def adopt(data: Any, model: MapModel) -> None:
    """Another table's dates start elsewhere, so its inputs are read again in the model's terms."""
    data.stored = model.network.intake.inputs, model.task.quantity


def predict(model: MapModel, options: Namespace) -> None:
    """Each row of the tables keeps its inputs as typed, and gains the values."""
    out = table_at(options.out)
    if options.embeddings or options.colour or options.format:
        raise InputError(
            "this model takes tables and gives a table: it has no embeddings, colours or formats"
        )
    refuse_overwriting(options.files, out)
    inputs, values = model.network.intake.inputs, model.task.quantity
    names = [name.removeprefix("log:") for name in inputs.columns]
    tables = [read_table(path, expect=names) for path in options.files]
    points = list(map(inputs.read, tables))
    warnings = list(map(model.warnings, points))

    found = [torch.cat(list(shared(model.predict, x.split(_ROWS), "Predicting"))) for x in points]
    if rank():
        return

    def rows() -> Iterator[dict[str, Any]]:
        for table, y, flags in zip(tables, found, warnings, strict=True):
            typed = zip(*map(table.text, names), strict=True)
            for line, cells, value, flag in zip(table.lines, typed, values.cells(y), flags, strict=True):
                where = {"file": table.path, "line": line}
                yield where | dict(zip(names, cells, strict=True)) | value | {"warning": flag}

    write_table(out, rows())
    if count := sum(bool(flag) for flags in warnings for flag in flags):
        print(f"{count} rows lie outside the training range: see the column `warning`.", file=sys.stderr)
