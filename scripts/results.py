"""The folder that a command writes. It replaces nothing but that command's own earlier results."""

import argparse
import json
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..geometry import InputError, Shape, write_shape
from ..geometry.files import write_table
from ..geometry.files.faults import writing

MANIFEST = "shapezoo.json"


class ResultFolder:
    """Checked before any work is done. Leaving a `with` block removes what an earlier run alone wrote.

    Args:
        command: The command's name.
        options: Its arguments, of which `out` is the folder. They are kept in the manifest.
        names: All the files that may be written, relative to the folder.
        inputs: The files that are read.
    """

    def __init__(
        self, command: str, options: argparse.Namespace, names: Iterable[str], inputs: Iterable[Path]
    ) -> None:
        self.root: Path = options.out
        self._about = {
            "command": command,
            "options": {k: v for k, v in vars(options).items() if v is not None},
        }
        self._read = {path.resolve() for path in inputs}
        self._names, self._written = list(names), list[str]()
        if self.root.is_file() or self.root.suffix.lower() in (
            ".csv",
            ".html",
            ".ply",
            ".vtp",
            ".vtk",
            ".obj",
        ):
            raise InputError(f"--out is a folder for several files, so it cannot be {self.root}")
        self._earlier = self._listed(command)
        clashes = [
            name
            for name in self._names
            if (self.root / name).resolve() in self._read
            or (name not in self._earlier and (self.root / name).exists())
        ]
        if clashes:
            raise InputError(
                f"the results would overwrite {', '.join(clashes[:5])} in {self.root}: give another --out"
            )

    def _listed(self, command: str) -> set[str]:
        if not (self.root / MANIFEST).exists():
            return set()
        try:
            manifest = json.loads((self.root / MANIFEST).read_bytes())
            if manifest["command"] == command:
                return set(map(str, manifest["files"]))
        except (ValueError, KeyError, TypeError):
            pass
        raise InputError(f"{self.root} holds results that are not those of `{command}`: give another --out")

    def __enter__(self) -> "ResultFolder":
        self._list({*self._earlier, *self._names})  # first, so that a run that is cut short can be repeated
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            for path in (self.root / name for name in self._earlier - set(self._written)):
                if path.resolve().is_relative_to(self.root.resolve()) and path.resolve() not in self._read:
                    path.unlink(missing_ok=True)
            self._list(self._written)
            print(f"Wrote {self.root / 'report.html'}, and the results beside it.", file=sys.stderr)

    def _list(self, names: Iterable[str]) -> None:
        with writing(self.root / MANIFEST) as temporary:
            temporary.write_text(
                json.dumps(self._about | {"files": sorted(names)}, indent=1, default=str), "utf-8"
            )

    def path(self, name: str) -> Path:
        assert name in self._names, name
        self._written.append(name)
        return self.root / name

    def table(self, name: str, rows: Iterable[Mapping[str, object]]) -> None:
        write_table(self.path(name), rows)

    def shape(self, name: str, shape: Shape, **fields: object) -> None:
        """With these point fields besides its own, where the format keeps any."""
        more: dict = shape.point_fields | fields
        write_shape(self.path(name), Shape(shape.points, shape.cells, shape.weights, more, shape.cell_fields))
