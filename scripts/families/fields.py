"""Neural operators."""

from argparse import Namespace
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ...datamodules.parameters import find_table, mesh_files, read_parameters
from ...geometry import InputError
from ...geometry.cases import attempt
from ...geometry.files.meshes import KEEP_FIELDS, write_mesh
from ...models.fields import FieldModel
from ..paths import output_paths, typed_paths
from ..predictions import Row, outdate, refuse_overwriting, table_at, write_predictions

UNIT = "case"


def data_class() -> Any:
    from ...datamodules import FieldData

    return FieldData


def notes(module: Any, data: Any) -> list[str]:
    network, task = module.model.network, module.model.task
    intake, found, domain = network.intake, network.found, network.reference.domain
    train, val, test = (len(data.parts[part]) for part in ("train", "val", "test"))
    given = [*(each.name for each in intake.inputs), *intake.parameters, *["the pose"] * found["posed"]]
    series = f", at {len(intake.times)} times" if intake.times else ""
    return [
        *data.cohort.notes,
        f"Cases: {train} to train on, {val} to validate and {test} to test.",
        f"The reference has {len(domain.points):,} points, and is {domain.topology()}.",
        "The meshes correspond, so none is registered."
        if found["shared"]
        else "It is registered to each case.",
        f"Cases are {'turned and ' * found['turns']}shifted onto it (--data.align overrides it).",
        f"Task: {task}{series}, from {', '.join(['the shape', *given])}.",
        *[f"The response to the inputs is {found['response']} (--model.response overrides it)."]
        * bool(intake.inputs and "response" in module.hparams),
        *(
            f"{t} equals {s} on {f'patch {label}' if domain.labels.any() else 'the boundary'}, exactly."
            for t, s, label in task.given
        ),
        *(
            f"{name} stays near its mean, so its error is relative to its distance from that, and not from 0."
            for name in task.offsets
        ),
    ]


def baselines(model: FieldModel, data: Any, rows: np.ndarray) -> dict[str, Iterator[Any]]:
    """The fields are made as they are asked for, since a test part may be larger than memory."""
    from ...models.field_baselines import field_baselines

    reference, train, new = model.network.reference, data.few("train"), rows.tolist()
    load = data.puller(reference, train + new)
    methods = field_baselines(model.network, map(load, data.pieces(train)))
    transfer_of = lru_cache(1)(data.transfers(reference, new))  # the methods share them

    def guesses(method: Any) -> Iterator[Any]:
        for piece in data.pieces(new):
            yield from map(model.on_mesh, map(transfer_of, piece), method(load(piece)).numpy())

    return {name: guesses(method) for name, method in methods.items()}


def figures(outcome: Any) -> dict[str, Any]:
    from ..field_plots import side_by_side

    targets = outcome.model.network.intake.targets[:6]
    return {f"{each.name}: truth, prediction and error": side_by_side(outcome, each) for each in targets}


def media(outcome: Any, folder: Path) -> dict[str, Any]:
    import wandb

    return {"relative_errors": wandb.Histogram(outcome.losses)}


def adopt(data: Any, model: FieldModel) -> None:
    data.intake = model.network.intake


def predict(model: FieldModel, options: Namespace) -> None:
    """Write each mesh with its fields, and a table. A bad file is named, and costs the others nothing."""
    out, columns = options.out, model.network.intake.parameters
    if (listed := table_at(out)) == out:
        raise InputError("this model writes meshes: give --out, a folder for them")
    if options.embeddings or options.colour or options.format not in (None, "vtu", "vtk"):
        raise InputError(
            "a neural operator takes no --embeddings or --colour, and as --format only vtu or vtk"
        )
    homes: dict[Path, Path] = {}
    for source in typed_paths(options.files):
        files = mesh_files(source) if source.is_dir() else [source]
        if source.resolve() in out.resolve().parents:  # earlier results are not inputs
            files = [path for path in files if not path.resolve().is_relative_to(out.resolve())]
        if not files:
            raise InputError(f"{source}: there are no meshes in it")
        homes |= dict.fromkeys(files, source if source.is_dir() else source.parent)
    written = output_paths(list(homes), out, options.format or "vtu")
    for path, target in written.items():
        if path.suffix.lower() in KEEP_FIELDS and not options.format:
            written[path] = target.with_name(path.name)
    refuse_overwriting([*homes, *filter(None, [options.parameters])], listed, out, written.values())

    @cache
    def rows_of(home: Path) -> tuple[Path, dict[Path, np.ndarray]]:
        if (table := options.parameters or find_table(home)) is None:
            raise InputError(
                f"it needs {', '.join(columns)}: put a parameters.csv beside it, or give --parameters"
            )
        return table, read_parameters(table, home, columns)

    def solve(path: Path) -> Row:
        parameters = {}
        if columns and path.is_file():
            table, values = rows_of(homes[path])
            if path.resolve() not in values:
                raise InputError(f"{table} does not have one row for it, with {', '.join(columns)}")
            parameters = dict(zip(columns, values[path.resolve()].tolist(), strict=True))
        solution = model.solve(path, parameters)
        outdate(listed, written[path])
        write_mesh(written[path], path, solution.point_fields, solution.cell_fields, solution.warning)
        return {"file": path, "prediction": written[path], "warning": solution.warning}

    write_predictions(
        listed,
        lambda paths: [attempt(solve, path) for path in paths],
        list(homes),
        1,
        "cases are outside the training range",
        out,
        written,
    )
