"""Predictions for shape files: a table, and shapes where the task or the user asks for them."""

import sys
from collections.abc import Iterator
from itertools import tee
from pathlib import Path
from typing import Any

from ..geometry import BadFiles, InputError, Shape, write_shape
from ..geometry.cases import iter_cases
from ..geometry.files import write_table
from ..geometry.folders import is_label_table
from ..models.model import Model
from .paths import input_paths, output_paths


def predict(
    model: Model,
    sources: list[Path],
    out: Path | None,
    embeddings: bool = False,
    colour: Path | None = None,
    suffix: str = "ply",
) -> None:
    """Stream the files through the model. A bad file is named at the end, and costs the others nothing."""
    table = out if out is None or out.suffix.lower() == ".csv" else out / "predictions.csv"
    paths = input_paths(sources, table)
    if model.task.makes_shapes and table is None:
        raise InputError("this model makes shapes: give --out, a folder for them")
    if colour and (model.task.makes_shapes or suffix in ("obj", "off", "stl")):
        raise InputError(
            "--colour needs a classifier or a regressor, and a format that keeps fields: ply, vtp, vtk or vtu"
        )
    folder = table.parent if table and model.task.makes_shapes else colour
    written = {} if folder is None else output_paths(paths, folder, suffix)
    inputs = {path.resolve() for path in paths}
    inputs |= {table.resolve()} if table and table.exists() and is_label_table(table) else set()
    if clashes := [str(path) for path in (table, *written.values()) if path and path.resolve() in inputs]:
        raise InputError(
            f"the results would overwrite input files, so give another folder or name: {', '.join(clashes)}"
        )
    failures: dict[str, str] = {}
    unusual: list[Path] = []

    def readable() -> Iterator[tuple[Path, Any]]:
        for path, sample in iter_cases(model.sample, paths, description="Predicting"):
            if isinstance(sample, InputError):
                failures[str(path)] = str(sample).removeprefix(f"{path}: ")
            else:
                yield path, sample

    def rows() -> Iterator[dict[str, Any]]:
        named, samples = tee(readable())
        for result, (path, _) in zip(model.run(sample for _, sample in samples), named, strict=True):
            if path in written:
                write_shape(written[path], _coloured(model, path) if colour else result.prediction)
            unusual.extend([path] if result.warning else [])
            cells = model.task.columns(
                written[path] if model.task.makes_shapes else result.prediction, result.output
            )
            row = {"file": path, next(iter(cells)): None, "warning": result.warning} | cells
            yield row | {
                f"embedding_{k}": v for k, v in enumerate(result.embedding.numpy() if embeddings else ())
            }
        if len(failures) == len(paths):  # an earlier table stays as it is
            raise BadFiles(failures)

    try:
        write_table(table, rows())
    finally:
        if unusual:
            count = f"{len(unusual)} of {len(paths)} shapes are"
            print(
                f"{count} unlike the training data, such as {unusual[0]}: see the column `warning`.",
                file=sys.stderr,
            )
    if failures:
        raise BadFiles(failures)


def _coloured(model: Model, path: Path) -> Shape:
    shape = model.shape(path)
    field = {"contribution": model.contributions(shape)}
    points, cells = (field, {}) if shape.cells is None else ({}, field)
    return Shape(
        shape.points, shape.cells, shape.weights, shape.point_fields | points, shape.cell_fields | cells
    )
