"""A text file as rows of cells, and cells as numbers: what label tables and coordinate tables share."""

import csv
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np

from ..errors import InputError
from .faults import MAX_TABLE_BYTES, check_limit

MAX_TITLE_ROWS = 100

# In order of trust: a few names are too little text for statistics, which took one in thirty UTF-8 tables for
# cp1252 and cannot tell 8-bit code pages apart.
_ENCODINGS = ["ascii", "utf_8", "utf_32", "utf_16", "cp1252"]
# A row that holds two of these is split by the earlier: commas and blanks also occur within cells.
_SEPARATORS = "\t;,| "
_CELL = re.compile(f'[^{_SEPARATORS}"\n]+')
_GROUPING = " '’\u00a0\u202f"
_NUMBER = {
    mark: re.compile(
        rf"[-+−]?(?:(?:\d+|[1-9]\d?\d?(?:[{other}{_GROUPING}]\d\d\d)+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eEdD][-+−]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_TO_PYTHON = {mark: str.maketrans(f"{mark}−dD", ".-ee", other + _GROUPING) for mark, other in (".,", ",.")}


def fold(name: str) -> str:
    """A column's name without what people vary: letter case and blanks."""
    return "".join(name.split()).casefold()


def uncommented(row: list[str]) -> list[str]:
    """A header without the `# ` that NumPy and gnuplot put before it."""
    return [row[0].removeprefix("# "), *row[1:]]


def _readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes a number of it."""
    return {m: float(cell.translate(_TO_PYTHON[m])) for m, form in _NUMBER.items() if form.fullmatch(cell)}


def is_number(cell: str) -> bool:
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))


@dataclass
class Grid:
    """The rows of a file that are not blank, without their trailing blank cells.

    Attributes:
        lines: The line, from 1, on which each row starts.
    """

    rows: list[list[str]]
    lines: list[int]
    separator: str

    @cached_property
    def decimal_mark(self) -> str | None:
        """The mark that the table's unambiguous numbers agree on, if they do."""
        if "," not in "".join(chain.from_iterable(self.rows)):
            return "."
        readings = map(_readings, set(chain.from_iterable(self.rows)))
        marks = {mark for reading in readings if len(reading) == 1 for mark in reading}
        if not marks and self.separator == ";":
            return ","  # Spreadsheets separate by semicolons just where the comma is taken.
        return marks.pop() if len(marks) == 1 else None

    def numbers(self, cells: Sequence[str], lines: Sequence[int]) -> np.ndarray:
        """Some of this grid's cells as float64, with NaN for a blank."""
        if self.decimal_mark == "." and "_" not in "".join(cells):  # Python reads 1_2 as twelve.
            try:
                values = np.array(cells, dtype=float)
                if np.isfinite(values).all():
                    return values
            except ValueError:
                pass
        return np.array([self._number(cell, line) for cell, line in zip(cells, lines, strict=True)])

    def _number(self, cell: str, line: int) -> float:
        if not cell:
            return math.nan
        readings = _readings(cell)
        if not readings or not all(map(math.isfinite, readings.values())):
            raise InputError(f"line {line}: {cell[:40]!r} is not a finite number")
        if len(set(readings.values())) == 1:
            return readings.popitem()[1]
        if self.decimal_mark and self.decimal_mark in cell:
            return readings[self.decimal_mark]
        low, high = sorted(readings.values())
        raise InputError(
            f"line {line}: {cell!r} is ambiguous: it may be {low:g} or {high:g}. "
            "Save the table with decimal points and no thousands separators"
        )


def decode(data: bytes) -> str:
    """A file's text, whatever its encoding."""
    from charset_normalizer import from_bytes

    matches = from_bytes(data, threshold=math.inf, cp_isolation=_ENCODINGS)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in (text := str(match)):
        raise InputError("not a text table: save it as CSV in UTF-8")
    # Byte-order marks and DOS's end-of-file mark are not text.
    return text.lstrip("\ufeff").rstrip("\x1a")


def read_grid(path: Path, expect: Sequence[str] = ()) -> Grid:
    """Split a file into cells. `expect` is names that its header may hold."""
    check_limit(path.stat().st_size, MAX_TABLE_BYTES, "bytes in a table")
    lines = io.StringIO(decode(path.read_bytes()), newline=None).readlines()
    separator = _separator(_telling_line(lines, expect))
    if separator == " ":
        lines = [line.replace("\t", " ").strip().replace("# ", "#", 1) + "\n" for line in lines]
    grid = Grid([], [], separator)
    # The blank line at the end comes back as a row of its own unless an open quote swallows it.
    reader = csv.reader([*lines, "\n"], delimiter=separator, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            if cells and reader.line_num > len(lines):
                raise InputError(f"line {start}: a quotation mark is never closed")
            row = list(map(str.strip, cells))
            while row and not row[-1]:
                row.pop()
            if row:
                if separator == " " and row[0].startswith("#"):
                    row[0] = "# " + row[0][1:]
                grid.rows.append(row)
                grid.lines.append(start)
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {start}: {error}") from None
    return grid


def _telling_line(lines: list[str], expect: Sequence[str]) -> str:
    """The header if the expected names give it away, or else the middle row, which no title reaches."""
    filled = [line for line in lines if line.strip(_SEPARATORS + '"\n')]
    if not filled:
        raise InputError("the file is empty")
    names = set(map(fold, expect))
    head = filled[:MAX_TITLE_ROWS]
    counts = [len(names.intersection(_CELL.findall(line.replace(" ", "").casefold()))) for line in head]
    if any(counts):
        return head[counts.index(max(counts))]
    # An odd quotation mark belongs to a cell that runs over several lines.
    return min(filled[len(filled) // 2 :][:10], key=lambda line: line.count('"') % 2)


def _separator(line: str) -> str:
    # The sniffer would be misled by a quote or an apostrophe, and by decimal commas between blanks.
    line = re.sub('"[^"]*"|[\'"]', "q", line.strip())
    if " " in line and all(is_number(word) and word == word.strip(",") for word in line.split()):
        line = line.replace(",", ".")
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        return sniffer.sniff(line, _SEPARATORS).delimiter
    except csv.Error:  # a single column
        return "\t"
