"""Tables with a point on each row: which rows are points, and which columns are x, y and z."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..shape import Shape
from .elements import format_rows
from .grid import Grid, is_number, read_grid, uncommented

# "x", "X (mm)", "x/c" or "pos_x", in that order of trust.
_AXIS_NAMES = ("{}", r"{}[\W_].*", r".*[\W_]{}(?: ?[(\[].*)?")
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)|na|#.*[!?]|#n/a", re.IGNORECASE)
_SUMMARY = re.compile(r"(total|sum|mean|average)s?:?", re.IGNORECASE)


def read_points(path: Path) -> np.ndarray:
    """Every point of a coordinate table, N×2 or N×3."""
    grid = read_grid(path, expect=("x", "y", "z"))
    if grid.separator == "\t":
        grid.rows = [_split_at_blanks(row) for row in grid.rows]
    while grid.rows and _SUMMARY.fullmatch(grid.rows[-1][0]):
        del grid.rows[-1], grid.lines[-1]
    layout = _layout(grid)
    body = Grid([], [], grid.separator)
    for at in range(layout.first, _last_point(grid, layout) + 1):
        row, line = grid.rows[at], grid.lines[at]
        if row == layout.header or (row[0].startswith("#") and not layout.holds(row, any)):
            continue
        if not layout.columns_end <= len(row) <= layout.width:
            raise InputError(f"line {line}: expected a point in {layout.width} cells, not {row[:6]}")
        body.rows.append(row)
        body.lines.append(line)
    points = np.stack([body.numbers([row[c] for row in body.rows], body.lines) for c in layout.columns], 1)
    if np.isnan(points).any():
        raise InputError(f"line {body.lines[np.isnan(points).any(1).argmax()]}: a coordinate is missing")
    return _from_lednicer(points if layout.header else _unnamed_points(points, body, path.suffix.lower()))


@dataclass
class _Layout:
    """Where the points are: from row `first` on, in `columns` of at most `width` cells."""

    width: int
    columns: list[int]
    first: int = 0
    header: list[str] | None = None

    @cached_property
    def columns_end(self) -> int:
        return max(self.columns) + 1

    def holds(self, row: list[str], how_many: Callable[[Iterable[bool]], bool]) -> bool:
        """Whether a row has a value for `all`, or for `any`, of the coordinates."""
        return len(row) <= self.width and how_many(c < len(row) and _is_value(row[c]) for c in self.columns)


def _split_at_blanks(row: list[str]) -> list[str]:
    """People who line up numbers by hand mix tabs and blanks."""
    words = " ".join(row).split()
    if words == row or all(map(is_number, row)) or not all(map(is_number, words)):
        return row
    return words


def _is_value(cell: str) -> bool:
    """Whether a cell is meant as a number. One that is not finite must be reported, not taken for a title."""
    return is_number(cell) or bool(_NOT_FINITE.fullmatch(cell))


def _layout(grid: Grid) -> _Layout:
    rows = grid.rows
    sample = rows[:: max(len(rows) // 16, 1)]
    forms = Counter((len(row), tuple(i for i, cell in enumerate(row) if _is_value(cell))) for row in sample)
    layouts = [
        _Layout(width, list(numeric)) for (width, numeric), _ in forms.most_common() if len(numeric) > 1
    ]
    if not layouts:
        raise InputError("not a table of coordinates: it has no rows of two or more numbers")
    layout = layouts[0]
    first = next(at for at, row in enumerate(rows) if layout.holds(row, all))
    for at in reversed(range(first)):
        # R leaves its column of row names out of the header.
        unnamed = [""] * (grid.separator in " \t" and len(rows[at]) == layout.width - 1)
        names = unnamed + uncommented(rows[at])
        if (columns := _axes(names)) and max(columns) < layout.width:
            # Below a header, only a row of units is not a point.
            first = next(i for i in range(at + 1, first + 1) if any(map(_is_value, rows[i])))
            return _Layout(len(names), columns, first, rows[at])
    while first and _is_spoilt_point(rows[first - 1], layout, grid.separator):
        first -= 1
    return _Layout(layout.width, layout.columns, first)


def _axes(names: list[str]) -> list[int]:
    """The columns named x, y and perhaps z, or none."""
    for form in _AXIS_NAMES:
        x, y, z = ([i for i, n in enumerate(names) if re.fullmatch(form.format(a), n.lower())] for a in "xyz")
        if len(x) == len(y) == 1 and len(z) <= 1:
            return x + y + z
    return []


def _is_spoilt_point(row: list[str], layout: _Layout, separator: str) -> bool:
    """Beside the points, a row that is partly numbers is a mistyped point, to be reported and not skipped.

    Not so between blanks, where it is a title such as "NACA 0012", nor for pandas' header ",0,1".
    """
    numbered = len(row) > 2 and row == ["", *map(str, range(len(row) - 1))]
    return separator in ",;|" and len(row) == layout.width and layout.holds(row, any) and not numbered


def _last_point(grid: Grid, layout: _Layout) -> int:
    """Notes may follow the points, but a row that starts like a point is one, and may have been cut short."""
    rows = grid.rows
    last = next(
        (i for i in range(len(rows) - 1, layout.first, -1) if layout.holds(rows[i], all)), layout.first
    )
    for row in rows[last + 1 :]:
        begun = (
            _is_value(row[0]) or layout.holds(row[: min(layout.columns) + 1], any) or row in (["-"], ["."])
        )
        prose = grid.separator == " " and len(row) > layout.width and not _is_value(row[1])
        if prose or not (begun or _is_spoilt_point(row, layout, grid.separator)):
            break
        last += 1
    return last


def _unnamed_points(values: np.ndarray, body: Grid, suffix: str) -> np.ndarray:
    """Make sense of columns of numbers that no header explains."""
    count, width = values.shape
    # pandas names columns 0, 1, 2, and never writes a float without its point.
    if count > 8 and body.rows[0] == [str(i) for i in range(width)]:
        values = values[1:] if all("." in cell for row in body.rows[1:] for cell in row) else values
    if width > 2 and len(values) > 2 and values[0, 0] in (0, 1) and (np.diff(values[:, 0]) == 1).all():
        values = values[:, 1:]
    if suffix == ".xyz":  # Scanners add normals or colours.
        values = values[:, :3]
    if values.shape[1] > 3:
        raise InputError(f"{width} columns hold numbers: name the coordinates x, y and z in a header")
    return values


def _from_lednicer(points: np.ndarray) -> np.ndarray:
    """Lednicer's airfoil layout is two counts, then each side from nose to tail. Go round it instead."""
    counts = points[0]
    if len(counts) != 2 or counts.sum() != len(points) - 1 or (counts % 1).any() or counts.min() < 2:
        return points
    upper, lower = np.split(points[1:], [int(counts[0])])
    if not all(side[0, 0] == side[:, 0].min() and side[-1, 0] == side[:, 0].max() for side in (upper, lower)):
        return points
    return np.concatenate([upper[::-1], lower[int((upper[0] == lower[0]).all()) :]])


def write_points(path: Path, shape: Shape) -> None:
    """Write a cloud, or one curve through the points in their order. A closed one repeats its first point."""
    points = shape.points.numpy()
    if shape.cells is not None:
        closed = len(shape.cells) == len(points)
        if not np.array_equal(shape.cells.numpy(), np.asarray(Shape.polyline(points, closed).cells)):
            raise InputError(
                "a coordinate table holds a cloud or one curve through its points in order, "
                "and would lose this shape's cells: use .ply, .obj or .vtu"
            )
        points = np.concatenate([points, points[: int(closed)]])
    separator = {".csv": ",", ".tsv": "\t"}.get(path.suffix.lower(), " ")
    header = "" if path.suffix.lower() in (".xy", ".xyz") else separator.join("xyz"[: shape.dim]) + "\n"
    path.write_bytes(header.encode() + format_rows(points, separator=separator))
