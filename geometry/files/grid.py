"""A text file as rows of cells, and cells as numbers: what label tables and coordinate tables share."""

import csv
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from unicodedata import is_normalized, normalize

import numpy as np

from ..errors import InputError
from .faults import MAX_LINE_LENGTH, MAX_TABLE_BYTES, MAX_TABLE_LINES, check_limit

MAX_TITLE_ROWS = 100

# In order of trust: a few names are too little text for statistics, which took one in thirty UTF-8 tables for
# cp1252 and cannot tell 8-bit code pages apart.
_ENCODINGS = ["ascii", "utf_8", "utf_32", "utf_16", "cp1252"]
# A row that holds two of these is split by the earlier: commas and blanks also occur within cells.
_SEPARATORS = "\t;,| "
_CELL = re.compile(f'[^{_SEPARATORS}"\n]+')
_SUMMARY = re.compile(
    r"(?i)(?:grand )?(total|sum|mean|average)s?:?|(?:median|sd|std|stdev|min|max|count|n):?"
)
_ONES = str.maketrans("23456789", "1" * 8)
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
    """A column's name without what people vary: letter case, blanks, and how accents are stored."""
    return normalize("NFC", "".join(name.split())).casefold()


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
        # Cells that differ only in their digits, zeros apart, are read alike.
        forms = set("\0".join(chain.from_iterable(self.rows)).translate(_ONES).split("\0"))
        readings = map(_readings, forms)
        marks = {mark for reading in readings if len(reading) == 1 for mark in reading}
        if not marks and self.separator == ";":
            return ","  # Spreadsheets separate by semicolons just where the comma is taken.
        return marks.pop() if len(marks) == 1 else None

    def drop_summaries(self) -> None:
        """Leave out a total or a mean at the end, with the rows such as SD and Max that go with it."""

        def is_summary(row: list[str]) -> bool:
            return bool(_SUMMARY.fullmatch(row[0])) and all(map(is_number, filter(None, row[1:])))

        end = len(self.rows)
        while end and is_summary(self.rows[end - 1]):
            end -= 1
        words = {row[0] for row in self.rows[end:]}
        # A word that also stands higher up is data, such as the grade "average".
        if any(_SUMMARY.sub(r"\1", w) for w in words) and words.isdisjoint(row[0] for row in self.rows[:end]):
            del self.rows[end:], self.lines[end:]

    def numbers(self, cells: Sequence[str], lines: Sequence[int]) -> np.ndarray:
        """Some of this grid's cells as float64, with NaN for a blank."""
        mark, joined = self.decimal_mark, "".join(cells)
        # Python reads 1_2 as twelve, and beside decimal commas a point may group thousands.
        if "_" not in joined and (mark == "." or (mark == "," and "." not in joined)):
            try:
                values = np.array(cells if mark == "." else [c.replace(",", ".") for c in cells], dtype=float)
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
    """A file's text, whatever its encoding and its line ends."""
    from charset_normalizer import from_bytes

    matches = from_bytes(data, threshold=math.inf, cp_isolation=_ENCODINGS)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in (text := str(match)):
        raise InputError("not a text table: save it as CSV in UTF-8")
    # Byte-order marks, of which joined files have several, and DOS's end-of-file mark are not text.
    text = text.replace("\ufeff", "").rstrip("\x1a")
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    check_limit(text.count("\n"), MAX_TABLE_LINES, "lines in a table")
    return text


def read_text(path: Path) -> str:
    check_limit(path.stat().st_size, MAX_TABLE_BYTES, "bytes in a table")
    return decode(path.read_bytes())


def lines_of(text: str) -> list[str]:
    lines = text.split("\n")
    check_limit(max(map(len, lines)), MAX_LINE_LENGTH, "characters in a line")
    return lines


def split_grid(text: str, expect: Sequence[str] = ()) -> Grid:
    """`expect` is names that the header may hold."""
    lines = [line + "\n" for line in lines_of(text)]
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
    if not is_normalized("NFC", text):  # An accent can be stored in two ways. The first stands for both.
        spellings: dict[str, str] = {}
        grid.rows = [
            [spellings.setdefault(normalize("NFC", cell), cell) for cell in row] for row in grid.rows
        ]
    return grid


def _telling_line(lines: list[str], expect: Sequence[str]) -> str:
    """The header if the expected names give it away, or else the middle row, which no title reaches."""
    filled = [line for line in lines if line.strip(_SEPARATORS + '"\n')]
    if not filled:
        raise InputError("the file is empty")
    names = set(map(fold, expect))
    head = filled[:MAX_TITLE_ROWS]
    counts = [len(names.intersection(map(fold, _CELL.findall(line.replace(" ", ""))))) for line in head]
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
