"""One row to each observation, whatever files its cells came from."""

import math
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..errors import InputError
from ..files import Table
from ..files.faults import PathLike, naming
from ..files.grid import Grid, fold, is_number
from ..files.spelling import refuse_respelt

Faults = dict[int, str]  # what is wrong, by row

MISSING = {
    "",
    "na",
    "n/a",
    "#n/a",
    "<na>",
    "nan",
    "-nan",
    "null",
    "none",
    "missing",
    ".",
    "-",
    "--",
    "–",
    "?",
}
_DIGITS = re.compile(r"[-+−]?\d*(?:[.,](\d*))?(?:[eEdD]([-+]?\d{1,9}))?")


@dataclass(frozen=True)
class Column:
    """Cells as typed, with the lines they stood on and the grid that knows their decimal mark."""

    name: str
    cells: list[str]
    lines: list[int]
    path: PathLike
    grid: Grid

    @classmethod
    def of_text(cls, name: str, cells: list[str], path: PathLike) -> "Column":
        """Of cells that are not from a table, and have decimal points."""
        return cls(name, cells, list(range(1, len(cells) + 1)), path, Grid([], [], ","))

    @classmethod
    def of_numbers(cls, name: str, values: np.ndarray, path: PathLike) -> "Column":
        return cls.of_text(name, [repr(v) if math.isfinite(v) else "" for v in values.tolist()], path)

    def missing(self) -> list[bool]:
        return [cell.lower() in MISSING for cell in self.cells]

    def is_numeric(self) -> bool:
        """Judged by the majority, so that a slip in one cell is reported as that."""
        cells = [cell for cell in self.cells[:: 1 + len(self.cells) // 200] if cell.lower() not in MISSING]
        return 2 * sum(map(is_number, cells)) > len(cells)

    def numbers(self) -> np.ndarray:
        """Float64, with NaN where a cell is missing."""
        with naming(f"{self.path}: column {self.name!r}"):
            return self.grid.numbers(["" if c.lower() in MISSING else c for c in self.cells], self.lines)

    def names(self, case_matters: bool = False) -> list[str]:
        """The cells, where equal ones are to mean the same thing."""
        with naming(f"{self.path}: column {self.name!r}"):
            refuse_respelt(self.cells, self.lines, case_matters=case_matters)
        return self.cells

    def rounding(self) -> np.ndarray:
        """Half a unit in the last place that was typed."""
        places = {}
        for cell in set(self.cells):
            match = _DIGITS.fullmatch(cell)
            places[cell] = int(match[2] or 0) - len(match[1] or "") if match else 0
        return 0.5 * 10.0 ** np.clip([places[cell] for cell in self.cells], -30, 30)

    def take(self, rows: Sequence[int]) -> "Column":
        """Row −1 gives a blank."""
        cells, lines = [*self.cells, ""], [*self.lines, 0]
        return replace(self, cells=[cells[k] for k in rows], lines=[lines[k] for k in rows])


@dataclass(frozen=True)
class Sheet:
    """Columns of equal length.

    Attributes:
        places: Where the user finds each row, such as "line 12".
        keys: The columns that tell observations apart, where the rows are not just a file's lines.
    """

    path: PathLike
    columns: list[Column]
    places: list[str]
    keys: tuple[str, ...] = ()

    @classmethod
    def of(cls, table: "Table | Sheet") -> "Sheet":
        if isinstance(table, Sheet):
            return table
        grid = table._body
        columns = [
            Column(name, [row[k] if k < len(row) else "" for row in grid.rows], grid.lines, table.path, grid)
            for k, name in enumerate(table.columns)
        ]
        return cls(table.path, columns, [f"line {line}" for line in table.lines])

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def __len__(self) -> int:
        return len(self.places)

    @cached_property
    def _alike(self) -> dict[str, list[Column]]:
        """By folded name. Dense landmarks make thousands of columns."""
        found: dict[str, list[Column]] = {}
        for column in self.columns:
            found.setdefault(fold(column.name), []).append(column)
        return found

    def __contains__(self, name: str) -> bool:
        return fold(name) in self._alike

    def __getitem__(self, name: str) -> Column:
        """A column by its name, or the logarithm of one as `log:NAME`."""
        found = self._alike.get(fold(name), [])
        found = [column for column in found if column.name == name] or found
        if not found and name.startswith("log:"):
            values = self[name[4:]].numbers()
            return Column.of_numbers(name, np.log(np.where(values > 0, values, np.nan)), self.path)
        if len(found) != 1:
            fault = f"{len(found)} columns are" if found else "no column is"
            raise InputError(f"{self.path}: {fault} named {name!r}; the columns are {some(self.names, 20)}")
        return found[0]

    def numbers(self, names: Iterable[str]) -> np.ndarray:
        return np.stack([self[name].numbers() for name in names], 1)

    def take(self, rows: Sequence[int]) -> "Sheet":
        return replace(
            self, columns=[c.take(rows) for c in self.columns], places=[self.places[k] for k in rows]
        )

    def plus(self, *columns: Column) -> "Sheet":
        return replace(self, columns=[*self.columns, *columns])

    def listing(self, faults: Mapping[int, str], limit: int | None = 50) -> str:
        lines = [f"  {self.places[row]}: {faults[row]}" for row in sorted(faults)[:limit]]
        return "\n".join(lines + [f"  and {len(faults) - len(lines):,} more"] * (len(lines) < len(faults)))


def some(names: Sequence[str], limit: int = 9) -> str:
    return ", ".join(names if len(names) <= limit else [*names[: limit - 2], "…", names[-1]])


def flag(option: str, names: Iterable[str]) -> str:
    """An option as it is to be typed."""
    return f"--{option} {shlex.quote(','.join(names))}"


def words(name: str) -> list[str]:
    """The words and numbers of a header in lower case: `poleLat (°)` has pole, lat and °."""
    return re.findall(r"[^\W\d_]+|\d+|°", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
