"""The meshes of a folder of simulations, and the table of their parameters."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..geometry import InputError, read_table
from ..geometry.files import is_coordinate_table, is_mask
from ..geometry.files.grid import fold
from ..geometry.folders import shape_files, table_name
from .cohort import Targets
from .labels import SPLITS, is_measured
from .listing import Listing, file_column, from_table, refuse_workbooks

_NAMES = ("labels", "parameters", "params", "cases")
_BOOKKEEPING = re.compile(r"|file|group|split|id|index|case|run|unnamed:0")


def mesh_files(root: Path) -> list[Path]:
    return [path for path in shape_files(root) if not (is_coordinate_table(path) or is_mask(path))]


def find_table(folder: Path) -> Path | None:
    """The one of a usual name, or else the only CSV or TSV file that lists files and is not our result."""
    tables = [path for path in sorted(folder.iterdir()) if is_coordinate_table(path) and path.is_file()]
    found = [path for path in tables if table_name(path) in _NAMES]
    others = (p for p in tables if p.suffix.lower() in (".csv", ".tsv") and p.stem != "predictions")
    found = found or [path for path in others if _names_files(path)]
    if len(found) > 1:
        raise InputError(
            f"{folder}: the parameters could be in {' or '.join(p.name for p in found)}: name the table"
        )
    if not found:
        refuse_workbooks(folder, _NAMES)
    return found[0] if found else None


def _names_files(path: Path) -> bool:
    with suppress(InputError):
        return bool(file_column(read_table(path, expect=["file"]), map(str, mesh_files(path.parent))))
    return False


def list_cases(
    root: Path, table: Path | None, columns: list[str] | None, targets: list[str], group: str | None = None
) -> Listing:
    """The parameters are the listing's targets. By default they are all the columns of numbers."""
    if not root.is_dir():
        raise InputError(f"{root}: no such folder")
    if not (files := mesh_files(root)):
        raise InputError(f"{root}: there are no meshes in it")
    if (table := table or find_table(root)) is None:
        if wanted := [*(columns or ()), *filter(None, [group])]:
            raise InputError(
                f"{root}: there is no parameters.csv, with the columns file and {', '.join(wanted)}"
            )
        return Listing(files, Targets.none(len(files)), splits=_folder_splits(root, files))
    unused: list[str] = []
    if columns is None:
        found, columns = read_table(table, expect=["file", "group", "split"]), []
        apart = {fold(file_column(found, map(str, files))), fold(group or "")}
        for name in (name for name in found.columns if fold(name) not in apart):
            if not _BOOKKEEPING.fullmatch(fold(name)) and (cells := list(filter(None, found.text(name)))):
                (columns if 2 * sum(map(is_measured, cells)) > len(cells) else unused).append(name)
        _refuse_results(table, columns, targets)
    listing = from_table(root, table, files, columns, "regress" if columns else "deform", group=group)
    listing.splits = listing.splits or _folder_splits(root, listing.paths)
    listing.notes = [note.replace("no label", "no row, or a blank parameter,") for note in listing.notes]
    listing.notes += [f"Not numbers, and so not used as parameters: {', '.join(unused)}."] * bool(unused)
    return listing


def _folder_splits(root: Path, files: list[Path]) -> list[str] | None:
    parts = [
        path.is_relative_to(root) and SPLITS.get(path.relative_to(root).parts[0].lower()) for path in files
    ]
    return list(map(str, parts)) if parts and all(parts) else None


def _refuse_results(table: Path, columns: list[str], targets: list[str]) -> None:
    """A result taken for a parameter would give the answer away."""
    words = {word for name in columns for word in re.split(r"[\W_]+", name.casefold())}
    declared = table_name(table) in ("parameters", "params")
    if words & {name.casefold() for name in targets} or (len(columns) > 1 and not declared):
        raise InputError(
            f"{table}: some of its columns may be results. Name those that a new case will have, "
            f"as in --data.parameters '[{','.join(columns)}]'"
        )


def read_parameters(table: Path, root: Path, columns: list[str]) -> dict[Path, np.ndarray]:
    """By resolved path, for those of the table's rows that name a mesh under `root`."""
    root = root.resolve()
    listing = from_table(root, table, mesh_files(root), columns, "regress")
    if not listing.paths and root.is_relative_to(home := table.parent.resolve()):  # rows such as test/1.vtu
        listing = from_table(home, table, mesh_files(root), columns, "regress")
    if listing.targets is None:
        raise InputError(f"{table}: {listing.faults[str(table)]}")
    return dict(zip(map(Path.resolve, listing.paths), listing.targets.values, strict=True))
