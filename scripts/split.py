"""`shapezoo split`: from one sheet of many outlines to the folder that the other commands take."""

import argparse
import re
from pathlib import Path


def run(command: str, argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        f"shapezoo {command}",
        description="Write a file for each shape of a sheet, and its other columns as labels.csv.",
        epilog="The sheet has the columns x and y with a row for each point, or x1, y1, x2, y2 and so on.",
    )
    add = parser.add_argument
    add("sheet", type=Path, help="a table, saved as CSV")
    add("--out", type=Path, required=True, help="the folder to write")
    add("--id", nargs="+", default=[], metavar="COLUMN", help="tells the shapes apart (default: found)")
    add("--shapes", choices=["rows", "columns"], help="where they lie among x1, y1, … (default: found)")
    _split(command, parser.parse_args(argv))


def _split(command: str, options: argparse.Namespace) -> None:
    from ..geometry import Shape
    from ..geometry.files.grid import fold
    from ..geometry.measurements.stacked import read_stack
    from ..geometry.progress import with_progress
    from .results import ResultFolder

    stack = read_stack(options.sheet, options.id, options.shapes)
    files = _file_names(stack.names)
    columns = {"file": files}
    for column in stack.columns:
        cells = column.cells
        if column.is_numeric() and "," in "".join(cells):  # 1,234 is clear only in the sheet that it is from
            cells = [f"{value:.15g}".replace("nan", "") for value in column.numbers()]
        columns["original file" if fold(column.name) == "file" else column.name] = cells
    labelled = len(columns) > 1
    folder = ResultFolder(command, options, files + ["labels.csv"] * labelled, [options.sheet])
    if earlier := folder.manifest():
        _refuse_losses(options, Path(earlier["options"].get("sheet", "another sheet")).name, list(columns))
    with folder:
        for name, points in with_progress(list(zip(files, stack.points, strict=True)), "Writing"):
            folder.shape(name, Shape(points))
        if labelled:
            rows = zip(*columns.values(), strict=True)
            folder.table("labels.csv", (dict(zip(columns, row, strict=True)) for row in rows))
    sizes = sorted(map(len, stack.points))
    span = f"{sizes[0]:,}" + f" to {sizes[-1]:,}" * (sizes[-1] > sizes[0])
    print(f"{len(files):,} shapes of {span} points, {stack.layout}, are in {options.out}.")
    if labelled:
        print(f"labels.csv has {', '.join(columns)}. `shapezoo fit --data.target COLUMN` learns one.")


def _refuse_losses(options: argparse.Namespace, sheet: str, columns: list[str]) -> None:
    """Unlike other results, this folder is the user's data, which they add to."""
    from ..geometry import InputError, read_table

    if sheet != options.sheet.name:
        raise InputError(
            f"{options.out} holds the shapes of {sheet}, which would be lost: give another --out. "
            "To use the shapes of several sheets together, put their rows in one"
        )
    labels = options.out / "labels.csv"
    if labels.is_file() and (added := set(read_table(labels, expect=["file"]).columns) - set(columns)):
        raise InputError(
            f"{labels} has the columns {sorted(added)}, which the sheet lacks and which would be lost: "
            "give another --out, or delete that file"
        )


def _file_names(names: list[str]) -> list[str]:
    """That every system allows, and that no command passes over. They are numbered if need be."""
    from ..datamodules.listing import folded
    from ..geometry.folders import is_bystander

    files = [re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", name)[:60] + ".csv" for name in names]
    if len(set(map(folded, files))) < len(files) or any(is_bystander(Path(file)) for file in files):
        return [f"{k + 1:0{len(str(len(files)))}}_{file}" for k, file in enumerate(files)]
    return files
