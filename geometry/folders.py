"""Which files of a folder are shapes."""

import os
from pathlib import Path

from .files import is_coordinate_table, is_shape_file


def is_label_table(path: Path) -> bool:
    return is_coordinate_table(path) and path.stem.lower() == "labels"


def shape_files(root: Path) -> list[Path]:
    """In order, from the folder and its subfolders.

    Hidden files and folders, tables of labels, read-me files, and run folders or wandb's are passed over.
    """
    found, seen = [], set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        real = Path(folder).resolve()
        if real in seen or (
            Path(folder) != root and {"config.yaml", "model.json", "shapezoo.json"} & set(names)
        ):
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(
            s for s in subfolders if not s.startswith(".") and s not in ("__MACOSX", "wandb")
        )
        found += [Path(folder, name) for name in names]
    prose = ("readme", "license", "licence", "notes")
    return sorted(
        p for p in found if is_shape_file(p) and not is_label_table(p) and p.stem.lower() not in prose
    )
