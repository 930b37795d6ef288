"""Tables with named columns: labels, covariates and results."""

import csv
import re
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TextIO

import numpy as np

from ..errors import InputError
from .faults import PathLike, naming, reading, writing
from .grid import MAX_TITLE_ROWS, Grid, fold, is_number, read_text, split_grid, uncommented
from .spelling import refuse_respelt

# What a spreadsheet would run as a formula, behind any apostrophes that already guard it.
_FORMULA = re.compile(r"'*(\s*[-=+@]|\t)")
_NUMBERS = (float, int, np.number)
_OTHER_SEPARATORS = re.compile("[;\t]")


class Table:
    """Columns of text, found by name whatever its letter case and blanks.

    Attributes:
        columns: The names as typed.
        lines: The line of the file, from 1, on which each row starts.
    """

    def __init__(self, path: PathLike, columns: list[str], body: Grid) -> None:
        self.path = path
        self.columns = columns
        self.lines = body.lines
        self._body = body

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return fold(name) in map(fold, self.columns)

    def text(self, name: str) -> list[str]:
        """A column's cells as typed, apart from the blanks around them."""
        # An exact match goes first, so that columns such as `t` and `T` can be told apart.
        found = [i for i, column in enumerate(self.columns) if column == name]
        found = found or [i for i, column in enumerate(self.columns) if fold(column) == fold(name)]
        if len(found) != 1:
            fault = f"{len(found)} columns are" if found else "no column is"
            raise InputError(f"{self.path}: {fault} named {name!r}; the columns are {self.columns}")
        return [row[found[0]] if found[0] < len(row) else "" for row in self._body.rows]

    def names(self, name: str, rows: Sequence[int]) -> list[str]:
        """These rows of a column, where equal cells are to mean the same thing. Letter case is kept."""
        cells = list(map(self.text(name).__getitem__, rows))
        with naming(f"{self.path}: column {name!r}"):
            refuse_respelt(cells, [self.lines[row] for row in rows], case_matters=True)
        return cells

    def numbers(self, name: str, rows: Iterable[int] | None = None) -> np.ndarray:
        """A column, or these rows of it, as float64, with NaN for a blank cell."""
        cells, rows = self.text(name), list(range(len(self)) if rows is None else rows)
        with naming(f"{self.path}: column {name!r}"):
            return self._body.numbers([cells[row] for row in rows], [self.lines[row] for row in rows])


def read_table(path: PathLike, *, expect: Sequence[str] = ()) -> Table:
    """Read a table with a header, however it was separated and encoded.

    Args:
        path: The file.
        expect: Names that help to tell the header from titles above it. They need not all be there.
    """
    with reading(path) as file:
        text = read_text(file)
        grid = split_grid(text, expect)
        if "'" in text:
            grid.rows = [list(map(unguarded, row)) for row in grid.rows]
        at = _header_row(grid.rows, expect)
        header = uncommented(grid.rows[at])
        body = Grid([], [], grid.separator)
        for row, line in zip(grid.rows[at + 1 :], grid.lines[at + 1 :], strict=True):
            comment = row[0].startswith("# ") and (len(row) != len(header) or grid.separator == " ")
            if comment or row == header:  # Tables that were joined repeat their header.
                continue
            if len(row) > len(header):
                raise InputError(
                    f"line {line} has {len(row)} cells, but the header on line {grid.lines[at]} has "
                    f"{len(header)}. Name every column, and quote cells that hold {grid.separator!r}"
                )
            body.rows.append(row)
            body.lines.append(line)
        body.drop_summaries()
    return Table(path, header, body)


def _header_row(rows: list[list[str]], expect: Sequence[str]) -> int:
    """The row with the most expected names; failing that, the first that is as wide as the table."""
    names = set(map(fold, expect))
    widths = Counter(len(row) for row in rows if len(row) > 1)
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    ranks = [
        (len(names.intersection(map(fold, uncommented(row)))), len(row) >= width)
        for row in rows[:MAX_TITLE_ROWS]
    ]
    return ranks.index(max(ranks))


def write_table(path: PathLike | None, rows: Iterable[Mapping[str, object]]) -> None:
    """Write rows as UTF-8 CSV as they come, to standard output if `path` is None.

    The first row sets the columns. Text that a spreadsheet would run as a formula gets a leading apostrophe,
    which `read_table` takes off again.
    """
    if path is None:
        _write_rows(sys.stdout, rows)
        return
    with (
        writing(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        _write_rows(file, rows)


def _write_rows(file: TextIO, rows: Iterable[Mapping[str, object]]) -> None:
    plain = csv.writer(file, lineterminator="\n")
    quoting = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)

    def write(values: Iterable[object]) -> None:
        cells = list(map(_cell, values))
        # A spreadsheet may split at these too, and run what follows, unless they are within quotes.
        splits = _OTHER_SEPARATORS.search("".join(cell for cell in cells if isinstance(cell, str)))
        (quoting if splits else plain).writerow(cells)

    columns: dict[str, object] = {}
    for row in rows:
        if not columns:
            write(columns := dict.fromkeys(row))
        assert row.keys() <= columns.keys(), row
        write(map(row.get, columns))


def _cell(value: object) -> object:
    if isinstance(value, _NUMBERS):
        return value
    # A bare carriage return would start a new row.
    text = "" if value is None else str(value).replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if _FORMULA.match(text) and not is_number(text) else text


def unguarded(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running it."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
