"""The table that `predict` writes, for any family of models and any number of ranks."""

import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..geometry import BadFiles, InputError
from ..geometry.cases import shared
from ..geometry.files import write_table
from ..geometry.ranks import agree, rank

Row = dict[str, Any]


def write_predictions(
    table: Path | None,
    job: Callable[[Sequence[Path]], list[Row | InputError]],
    paths: list[Path],
    together: int,
    unusual_ones: str,
) -> None:
    """Stream the files through `job`. A bad file is named at the end, and costs the others nothing.

    Args:
        table: None for standard output. The first rank writes it, last of all.
        job: From files to their rows, which have a `warning`. It may write each one's own result.
        paths: The files.
        together: How many a job takes. They, and so the results, do not depend on the ranks.
        unusual_ones: What the files with a warning are, to tell the user.
    """
    agree([path.name for path in paths], "files")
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
