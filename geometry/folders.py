"""Which files of a folder are shapes."""

import os
from pathlib import Path

from .errors import InputError
from .files import is_coordinate_table, is_shape_file, is_stray
from .files.faults import WORKBOOKS

MANIFEST = "shapezoo.json"  # in a folder of results, the list of its files

_PROSE = ("readme", "license", "licence", "notes")
_ABOUT_SHAPES = (
    "labels",
    "predictions",
    "parameters",
    "params",
    "covariates",
    "metadata",
    "participants",
    "subjects",
)


def table_name(path: Path) -> str:
    """In lower case and without the suffix, which is doubled by people whose system hides it."""
    return path.stem.lower().removesuffix(".csv")


def is_label_table(path: Path) -> bool:
    return is_coordinate_table(path) and table_name(path) == "labels"


def is_bystander(path: Path) -> bool:
    """Whether the name is that of a system file, a read-me file, or a table about the shapes."""
    name = table_name(path)
    return is_stray(path) or name in _PROSE or (name in _ABOUT_SHAPES and is_coordinate_table(path))


def files_under(root: Path) -> list[Path]:
    """In order, from the folder and its subfolders, but not from hidden ones or those of runs and results."""
    found, seen = [], set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        real = Path(folder).resolve()
        if real in seen or (Path(folder) != root and {"config.yaml", "model.json", MANIFEST} & set(names)):
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not is_stray(name) and name != "wandb")
        found += [Path(folder, name) for name in names if not is_stray(name)]
    return sorted(found)


def shape_files(root: Path) -> list[Path]:
    return [path for path in files_under(root) if is_shape_file(path) and not is_bystander(path)]


def no_shapes(root: Path) -> InputError:
    books = [path.name for path in files_under(root) if path.suffix.lower() in WORKBOOKS]
    advice = f". Workbooks such as {books[0]} cannot be read: save them as CSV" if books else ""
    return InputError(f"{root}: there are no shape files in it{advice}")
