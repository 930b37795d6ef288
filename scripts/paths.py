"""From the paths that users type to the files to read and to write."""

import glob
import os
from collections import Counter
from pathlib import Path

from ..geometry.files import is_stray
from ..geometry.files.formats import without_format
from ..geometry.folders import is_bystander, no_shapes, shape_files


def typed_paths(sources: list[Path]) -> list[Path]:
    """Without what a `*` catches besides the shapes. It never catches a hidden folder."""
    sources = [match for source in sources for match in _expanded(source)]
    wanted = [s for s in sources if not (is_stray(s) and s.name[0] != "." if s.is_dir() else is_bystander(s))]
    return wanted or sources


def input_paths(sources: list[Path], table: Path | None) -> list[Path]:
    paths = []
    for source in typed_paths(sources):
        found = (
            [p for p in shape_files(source) if not (table and p.resolve() == table.resolve())]
            if source.is_dir()
            else [source]
        )
        if not found:
            raise no_shapes(source)
        paths += found
    return list(dict.fromkeys(paths))


def _expanded(source: Path) -> list[Path]:
    """The shells of Windows leave `*.ply` to the program."""
    matches = [] if source.exists() else sorted(glob.glob(str(source)))  # noqa: PTH207
    return list(map(Path, matches)) or [source]


def output_paths(paths: list[Path], folder: Path, suffix: str) -> dict[Path, Path]:
    """The inputs' names and subfolders under `folder`. Names that differ only in their format keep it."""
    full = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (links are not to be followed)
    root = os.path.commonpath([path.parent for path in full])
    names = [path.relative_to(root) for path in full]
    stems = [without_format(str(name)) for name in names]
    counts = Counter(stem.casefold() for stem in stems)
    return {
        path: folder / f"{stem if counts[stem.casefold()] == 1 else name}.{suffix}"
        for path, name, stem in zip(paths, names, stems, strict=True)
    }
