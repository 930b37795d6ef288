"""What `predict` writes, for any family of models and any number of ranks: never over files of others."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..geometry import BadFiles, InputError
from ..geometry.cases import shared
from ..geometry.files import is_shape_file, write_table
from ..geometry.files.faults import WORKBOOKS, writing
from ..geometry.ranks import agree, rank

Row = dict[str, Any]
LEDGER = ".predicted"  # Lists a folder's predicted shapes. Unlike the table, it outlives a killed run.
_HEADER = re.compile(rb"\W*file\b.*\b(prediction|warning)\b")


def table_at(out: Path | None) -> Path | None:
    """Where `--out` puts the table."""
    if out is None or out.suffix.lower() == ".csv":
        return out
    if not out.is_dir() and (is_shape_file(out) or out.suffix.lower() in WORKBOOKS):
        raise InputError(f"--out is a .csv file or a folder, so it cannot be {out}")
    return out / "predictions.csv"


def refuse_overwriting(
    inputs: Iterable[Path], table: Path | None, folder: Path | None = None, results: Iterable[Path] = ()
) -> None:
    """Only earlier predictions are replaced, and not if they are now inputs. `results` go in `folder`."""
    read, ours = {path.resolve() for path in inputs}, _listed(folder) if folder else set()
    if table and table.is_file():
        with table.open("rb") as file:
            if not (header := file.readline(2**16)) or _HEADER.match(header):
                ours.add(table)
    present = [path for path in (table, *results) if path and path.is_file()]
    if clashes := [str(path) for path in present if path not in ours or path.resolve() in read]:
        raise InputError(
            "the results would overwrite inputs, or files that are not predictions, so give another folder "
            f"or name: {', '.join(clashes[:5])}"
        )


def _listed(folder: Path) -> set[Path]:
    ledger = folder / LEDGER
    return {folder / name for name in json.loads(ledger.read_bytes())} if ledger.is_file() else set()


def write_predictions(
    table: Path | None,
    job: Callable[[Sequence[Path]], list[Row | InputError]],
    paths: list[Path],
    together: int,
    unusual_ones: str,
    folder: Path | None,
    results: Mapping[Path, Path],
) -> None:
    """Stream the files through `job`. A bad file is named at the end, and costs the others nothing.

    Args:
        table: None for standard output. The first rank writes it, last of all.
        job: From files to their rows, which have a `warning`. It may write each one's own result.
        paths: The files.
        together: How many a job takes. They, and so the results, do not depend on the ranks.
        unusual_ones: What the files with a warning are, to tell the user.
        folder: Holds the `results`, if there are any.
        results: Where `job` writes each file's own result. They have passed `refuse_overwriting`.
    """
    agree([path.name for path in paths], "files")
    if folder and not rank():
        names = sorted(path.relative_to(folder).as_posix() for path in {*_listed(folder), *results.values()})
        with writing(folder / LEDGER) as temporary:
            temporary.write_text(json.dumps(names))
    blocks = [paths[k : k + together] for k in range(0, len(paths), together)]
    title = "Predicting" + f", {together} files at a time" * (together > 1)
    found = (row for rows in shared(job, blocks, title) for row in rows)
    failures: dict[str, str] = {}
    unusual: list[Path] = []

    def rows() -> Iterator[Row]:
        for path, row in zip(paths, found, strict=True):
            if isinstance(row, InputError):
                failures[str(path)] = str(row).removeprefix(f"{path}: ")
            else:
                unusual.extend([path] * bool(row["warning"]))
                yield row
        if len(failures) == len(paths):  # an earlier table stays as it is
            raise BadFiles(failures)

    if rank():
        for _ in found:
            pass
        return
    write_table(table, rows())
    for path, result in results.items():
        if str(path) in failures:  # an earlier result would pass for this file's
            result.unlink(missing_ok=True)
    if unusual:
        where = "the column `warning`" + (f" of {table}" if table else "")
        count = f"{len(unusual)} of {len(paths)} {unusual_ones}"
        print(f"{count}, such as {unusual[0]}: see {where}.", file=sys.stderr)
    if failures:
        raise BadFiles(failures)


def outdate(table: Path | None, result: Path) -> None:
    """Call it before writing a file's own result. A run that is cut short then leaves no table, and not an
    earlier one beside a mixture of old and new results. While it replaces none, the earlier table holds."""
    if table is not None and result.exists():
        table.unlink(missing_ok=True)
