"""The folder that a command writes: whole or not at all, and over nothing but its own earlier results."""

import argparse
import json
import os
import shutil
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..geometry import InputError, Shape, write_shape
from ..geometry.files import write_table
from ..geometry.files.faults import writing
from ..geometry.folders import MANIFEST
from ..geometry.progress import working

_REPORT, _DRAFT = "report.html", ".unfinished-"
_FILE_SUFFIXES = (".csv", ".html", ".png", ".ply", ".vtp", ".vtk", ".obj")


class ResultFolder:
    """Checked before any work is done.

    Within a `with` block, files go to a hidden draft. If the block ends well they take the place of the
    earlier results, and otherwise the folder stays as it was.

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
        self._command, self._options = command, {k: v for k, v in vars(options).items() if v is not None}
        self._read = {path.resolve() for path in inputs}
        self._names, self._written = dict.fromkeys(names), set[str]()
        self._draft = self.root / f"{_DRAFT}{os.urandom(4).hex()}"
        self._new = self._draft / "new"
        if self.root.is_file() or self.root.suffix.lower() in _FILE_SUFFIXES:
            raise InputError(f"--out is a folder for several files, so it cannot be {self.root}")
        nearest = next(folder for folder in (self.root, *self.root.absolute().parents) if folder.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"{self.root}: cannot be written, as {nearest} is read-only or not a folder")
        self._earlier()

    def _earlier(self) -> list[str]:
        """The files of an earlier run that are to go, having checked that no others are in the way."""
        earlier, root = self.manifest(), self.root.resolve()
        listed = {MANIFEST, *earlier["files"]} if earlier else set()
        if clashes := [
            name
            for name in self._names
            if (root / name).exists() and (name not in listed or (root / name).resolve() in self._read)
        ]:
            raise InputError(
                f"the results would overwrite {', '.join(clashes[:5])} in {self.root}: give another --out"
            )
        found = {name: (root / name).resolve() for name in listed if (root / name).is_file()}
        return [
            name
            for name, path in found.items()
            if name in self._names or (path.is_relative_to(root) and path not in self._read)
        ]

    def manifest(self) -> dict[str, Any]:
        """The `options` and `files` of the earlier run, if there was one."""
        if not (self.root / MANIFEST).exists():
            return {}
        with suppress(ValueError, KeyError, TypeError):
            manifest = json.loads((self.root / MANIFEST).read_bytes())
            if manifest["command"] == self._command:
                return {"options": manifest.get("options", {}), "files": list(map(str, manifest["files"]))}
        raise InputError(
            f"{self.root} holds results that are not those of `{self._command}`: give another --out"
        )

    def __enter__(self) -> "ResultFolder":
        self._progress = working("Writing the results")
        self._progress.__enter__()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._progress.__exit__(None, None, None)
        if error is None:
            self._publish()
            return
        self._discard()
        if isinstance(error, InputError) and str(self._new) in str(error):
            raise InputError(str(error).replace(str(self._new), str(self.root))) from None

    def _publish(self) -> None:
        """Only by renaming, which needs no room and can be undone."""
        moves: list[tuple[Path, Path]] = []
        try:
            about = {"command": self._command, "options": self._options, "files": sorted(self._written)}
            with writing(self._new / MANIFEST) as temporary:
                temporary.write_text(json.dumps(about, indent=1, default=str), "utf-8")
            # In this order even a killed run mixes nothing, lists what it left, and has no report.
            old, new = (
                sorted(names, key=lambda name: (name != MANIFEST, name == _REPORT))
                for names in (self._earlier(), {MANIFEST, *self._written})
            )
            moves += [(self.root / name, self._draft / f"old{k}") for k, name in enumerate(reversed(old))]
            moves += [(self._new / name, self.root / name) for name in new]
            for source, target in moves:
                target.parent.mkdir(parents=True, exist_ok=True)
                source.rename(target)
        except BaseException:  # such as Ctrl-C, or a table that a spreadsheet holds open on Windows
            for source, target in reversed(moves):
                if target.exists() and not source.exists():
                    target.rename(source)
            self._discard()
            raise
        for draft in self.root.glob(f"{_DRAFT}*"):  # those of killed runs too
            shutil.rmtree(draft, ignore_errors=True)
        if _REPORT in self._written:
            print(f"Wrote {self.root / _REPORT}, and the results beside it.", file=sys.stderr)

    def _discard(self) -> None:
        shutil.rmtree(self._draft, ignore_errors=True)

    def path(self, name: str) -> Path:
        """Where to write one of the files. It is there only until the `with` block ends."""
        assert name in self._names, name
        self._written.add(name)
        return self._new / name

    def file(self, name: str, content: bytes) -> None:
        with writing(self.path(name)) as temporary:
            temporary.write_bytes(content)

    def table(self, name: str, rows: Iterable[Mapping[str, object]]) -> None:
        write_table(self.path(name), rows)

    def shape(self, name: str, shape: Shape, **fields: object) -> None:
        """With these point fields besides its own, where the format keeps any."""
        more: dict = shape.point_fields | fields
        write_shape(self.path(name), Shape(shape.points, shape.cells, shape.weights, more, shape.cell_fields))
