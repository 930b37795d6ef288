"""From the paths that users type to the files to read and to write."""

import os
from collections import Counter
from pathlib import Path

from ..geometry import InputError
from ..geometry.folders import shape_files


def input_paths(sources: list[Path], table: Path | None) -> list[Path]:
    paths = []
    for source in sources:
        found = (
            [p for p in shape_files(source) if not (table and p.resolve() == table.resolve())]
            if source.is_dir()
            else [source]
        )
        if not found:
            raise InputError(f"{source}: there are no shape files in it")
        paths += found
    return list(dict.fromkeys(paths))


def output_paths(paths: list[Path], folder: Path, suffix: str) -> dict[Path, Path]:
    """The inputs' names and subfolders under `folder`. Names that differ only in their format keep it."""
    full = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (links are not to be followed)
    root = os.path.commonpath([path.parent for path in full])
    names = [path.relative_to(root) for path in full]
    stems = [str(Path(str(name).removesuffix(".gz")).with_suffix("")) for name in names]
    counts = Counter(stem.casefold() for stem in stems)
    return {
        path: folder / f"{stem if counts[stem.casefold()] == 1 else name}.{suffix}"
        for path, name, stem in zip(paths, names, stems, strict=True)
    }
