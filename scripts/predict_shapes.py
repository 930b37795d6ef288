"""Predictions for shape files: a table, and shapes where the task or the user asks for them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..geometry import InputError, Shape, write_shape
from ..geometry.cases import attempt
from ..geometry.files import check_format
from ..models.model import BATCH, Model, Result
from .paths import input_paths, output_paths
from .predictions import Row, outdate, refuse_overwriting, table_at, write_predictions


def predict(
    model: Model,
    sources: list[Path],
    out: Path | None,
    embeddings: bool = False,
    colour: Path | None = None,
    suffix: str = "ply",
) -> None:
    """Stream the files through the model. A bad file is named at the end, and costs the others nothing."""
    table = table_at(out)
    paths = input_paths(sources, table)
    if model.task.makes_shapes and table is None:
        raise InputError("this model makes shapes: give --out, a folder for them")
    if colour and (model.task.makes_shapes or suffix in ("obj", "off", "stl")):
        raise InputError(
            "--colour needs a classifier or a regressor, and a format that keeps fields: ply, vtp, vtk or vtu"
        )
    folder = table.parent if table and model.task.makes_shapes else colour
    written = {} if folder is None else output_paths(paths, folder, suffix)
    refuse_overwriting(paths, table, folder, written.values())
    if model.task.makes_shapes:
        check_format(suffix, model.network.template())  # type: ignore[operator]

    def row(path: Path, result: Result) -> Row:
        if path in written:
            outdate(table, written[path])
            write_shape(written[path], _coloured(model, path) if colour else result.prediction)
        cells = model.task.columns(
            written[path] if model.task.makes_shapes else result.prediction, result.output
        )
        vector = {f"embedding_{k}": v for k, v in enumerate(result.embedding.numpy() if embeddings else ())}
        return {"file": path, next(iter(cells)): None, "warning": result.warning} | cells | vector

    def job(block: Sequence[Path]) -> list[Any]:
        samples = [attempt(model.sample, path) for path in block]
        results = model.run(sample for sample in samples if not isinstance(sample, InputError))
        return [
            sample if isinstance(sample, InputError) else row(path, next(results))
            for path, sample in zip(block, samples, strict=True)
        ]

    write_predictions(table, job, paths, BATCH, "shapes are unlike the training data", folder, written)


def _coloured(model: Model, path: Path) -> Shape:
    shape = model.shape(path)
    field = {"contribution": model.contributions(shape)}
    points, cells = (field, {}) if shape.cells is None else ({}, field)
    return Shape(
        shape.points, shape.cells, shape.weights, shape.point_fields | points, shape.cell_fields | cells
    )
