"""Tables with a point on each row: which rows are points, and which columns are x, y and z."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, product
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..shape import Shape
from .elements import format_rows
from .grid import MAX_TITLE_ROWS, Grid, is_number, read_text, split_grid, uncommented
from .numerals import parse_table
from .outlines import guess_kind

_LEAST_OUTLINE = 8  # points, to tell that they close
_HEAD = 2**14  # characters in which a title and a header are looked for at first
# "x", "x/c", "pos_x", "Xcoord" or "PosX", in that order of trust.
_AXIS_NAMES = ("{}", r"{}[\W_].*", r".*[\W_]{}", r"{}(coord\w*|pos\w*|m|mm)", r"(coord\w*|pos\w*|point|p){}")
# CloudCompare's comment mark, and units, which one axis may have and another not.
_TRIMMINGS = re.compile(r"^(//|%|#) ?| ?[(\[].*|[\W_]([nuµcmk]?m|px)$")
_SPECIMEN = re.compile(
    r"(?i)((specimen|subject|individual|sample|shape|outline|leaf|image|file|case)[\W_]*)?(id|name|no|nr|number)?"
)
_UNIT = re.compile(r"[(\[].*[)\]]")
_SPLIT = "make a file of each with `shapezoo split`"
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)|na|#.*[!?]|#n/a", re.IGNORECASE)


def read_points(path: Path) -> np.ndarray:
    """Every point of a coordinate table, N×2 or N×3."""
    text = read_text(path)
    points, named = _plain_points(text) or _points_in(split_grid(text, expect=("x", "y", "z")))
    return _from_lednicer(points if named else _unnamed_points(points, path.suffix.lower()))


def _plain_points(text: str) -> tuple[np.ndarray, bool] | None:
    """What `_points_in` gives, many times sooner, if there is nothing but numbers and perhaps a heading."""
    text = text.replace(",", ".") if ";" in text[:100] and "." not in text else text  # decimal commas
    lines = text[:_HEAD].split("\n", MAX_TITLE_ROWS)
    top = _title_rows(lines)
    separator = next((mark for mark in "\t;," if mark in lines[top]), None)
    names = [name.strip() for name in lines[top].split(separator)]
    columns = _axes(names) if re.fullmatch(r"[\w\s;,()]+", lines[top]) else []
    start = sum(len(line) + 1 for line in lines[: top + bool(columns)])
    values = parse_table(text, start, separator) if len(names) > 1 and start < _HEAD else None
    if values is None or values.shape[1] != len(names) or _may_be_heading(names, len(values) - 1):
        return None
    for at in filter(lambda at: columns and _SPECIMEN.fullmatch(names[at]), range(len(names))):
        if (np.diff(values[:, at]) != 1).any():  # Row numbers, the usual case, tell nothing apart.
            _refuse_several(names[at], list(map(str, values[:, at].tolist())))
    points = values if columns in ([], list(range(len(names)))) else values[:, columns]
    for at in set(range(len(names))) - set(columns) if columns else ():
        _refuse_outlines(names[at], values[:, at], points)
    return points, bool(columns)


def _title_rows(lines: list[str]) -> int:
    """How many stand above a header of x and y, if none of them could be a point or open a quotation."""
    for at, line in enumerate(lines[:MAX_TITLE_ROWS]):
        if _axes(cells := [cell.strip() for cell in re.split("[\t;,]", line)]):
            return at
        if '"' in line or any(map(_is_value, cells)) or all(map(_is_value, line.split() or [""])):
            break
    return 0


def _points_in(grid: Grid) -> tuple[np.ndarray, bool]:
    """The columns that a header names as axes, or else all that hold numbers; and which of the two."""
    if grid.separator == "\t":
        width = next((len(row) for row in grid.rows[:MAX_TITLE_ROWS] if _axes(row) and all(row[1:])), 0)
        grid.rows = [_split_at_blanks(row, width) for row in grid.rows]
    grid.drop_summaries()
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
    for at in sorted(set(range(layout.width)) - set(layout.columns)):
        name = layout.names[at] if layout.names else ""
        cells = [row[at] if at < len(row) else "" for row in body.rows]
        for k in range(1, len(cells)):  # A name may be typed only once.
            cells[k] = cells[k] or cells[k - 1]
        _refuse_several(name, cells)
        _refuse_outlines(name, np.array(cells, object), points)
    return points[int(not layout.header and _is_heading(body, points)) :], bool(layout.header)


def _is_heading(body: Grid, points: np.ndarray) -> bool:
    """Whether a first row of numbers is pandas' header, or the counts of rows and columns, and no point."""
    first, *rows = body.rows
    if len(rows) < 3 or not _may_be_heading(first, len(rows)):
        return False
    # Programs do not write some of their floats with a point and others without.
    floats = not any(cell.lstrip("-").isdigit() for row in rows for cell in row)
    if floats and len(rows) >= 8:
        return True
    longest = np.linalg.norm(np.diff(points[1:], axis=0), axis=1).max()
    if floats or 0 < 2 * longest < np.linalg.norm(points[1:] - points[0], axis=1).min():
        raise InputError(
            f"line {body.lines[0]}: {first} may be a header or a point. "
            "Put a header that names x and y in its place, or above it"
        )
    return False


def _refuse_several(name: str, cells: list[str]) -> None:
    """A column beside the axes may tell specimens apart. Joined up, they would make one shape of nonsense."""
    counts = Counter(cells)
    if len(counts) < 2 or min(counts.values()) < 3:
        return
    # Under another name, words that are few or scattered are the parts of a shape, or a scanner's classes.
    runs = sum(1 for _ in groupby(cells))
    if (name and _SPECIMEN.fullmatch(name)) or (4 < len(counts) == runs and not any(map(_is_value, counts))):
        raise _several(len(counts), name, cells[0])


def _refuse_outlines(name: str, cells: np.ndarray, points: np.ndarray) -> None:
    """Under any header, a column may change, or count anew, just where one closed outline follows another."""
    if points.shape[1] != 2 or len(points) < 2 * _LEAST_OUTLINE:
        return
    starts = 1 + np.flatnonzero(cells[1:] != cells[:-1] if cells[0] == cells[1] else cells[1:] == cells[0])
    if 0 < len(starts) < len(points) / _LEAST_OUTLINE:
        parts = np.split(points, starts)[:9]
        closed = [len(part) >= _LEAST_OUTLINE and guess_kind(part) == "closed" for part in parts]
        if np.mean(closed) > 0.5:
            raise _several(len(starts) + 1, name, str(cells[0]))


def _several(count: int, name: str, first: str) -> InputError:
    column = f"the column {name!r}" if name else f"the column with {first!r}"
    return InputError(
        f"it holds {count} shapes, told apart by {column}: {_SPLIT}. If it is one shape, delete that column"
    )


def _may_be_heading(row: list[str], below: int) -> bool:
    return _is_numbering(row) or row == [str(below), str(len(row))]


def _is_numbering(row: list[str]) -> bool:
    """As pandas names its columns: 0, 1, 2."""
    return row == list(map(str, range(len(row))))


@dataclass
class _Layout:
    """Where the points are: from row `first` on, in `columns` of at most `width` cells."""

    width: int
    columns: list[int]
    first: int = 0
    header: list[str] | None = None
    names: list[str] | None = None  # of all the columns, as the header gives them

    @cached_property
    def columns_end(self) -> int:
        return max(self.columns) + 1

    def holds(self, row: list[str], how_many: Callable[[Iterable[bool]], bool]) -> bool:
        """Whether a row has a value for `all`, or for `any`, of the coordinates."""
        return len(row) <= self.width and how_many(c < len(row) and _is_value(row[c]) for c in self.columns)


def _split_at_blanks(row: list[str], width: int) -> list[str]:
    """People who line up numbers by hand mix tabs and blanks. Under a header, a gap is a missing cell."""
    words = " ".join(row).split()
    if words == row or len(words) < width or all(map(is_number, row)) or not all(map(is_number, words)):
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
        names = [n for n in uncommented(rows[at]) if grid.separator != " " or not _UNIT.fullmatch(n)]
        names = [""] * (grid.separator in " \t" and len(names) == layout.width - 1) + names
        if (columns := _axes(names)) and max(columns) < layout.width:
            # Below a header, only a row of units is not a point.
            first = next(i for i in range(at + 1, first + 1) if any(map(_is_value, rows[i])))
            return _Layout(len(names), columns, first, rows[at], names)
    while first and _is_spoilt_point(rows[first - 1], layout, grid.separator, len(rows) - first):
        first -= 1
    return _Layout(layout.width, layout.columns, first)


def _axes(names: list[str]) -> list[int]:
    """The columns named x, y and perhaps z, or none."""
    typed = [name.lower() for name in names]
    if "y" not in "".join(typed):
        return []
    trimmed = [_TRIMMINGS.sub("", name) for name in typed]
    # Untrimmed, "x" is told from an "x (px)" beside it.
    for form, spelt in product(_AXIS_NAMES, (trimmed, typed)):
        x, y, z = ([i for i, n in enumerate(spelt) if re.fullmatch(form.format(a), n)] for a in "xyz")
        if len(x) == len(y) == 1 and len(z) <= 1:
            return x + y + z
    return []


def _is_spoilt_point(row: list[str], layout: _Layout, separator: str, below: int = 0) -> bool:
    """Beside the points, a row that is partly numbers is a mistyped point, to be reported and not skipped.

    Not so between blanks, where it is a title such as "NACA 0012", nor for pandas' header ",0,1" or a count
    of the rows `below`. A point with a remark after it, or without its z, is reported under any separator.
    """
    own, rest = row[: layout.width], row[layout.width :]
    if rest and layout.holds(own, all) and not any(map(_is_value, rest)):
        return True
    if 1 < len(row) < layout.width and all(map(_is_value, row)) and row[0] != str(below):
        return True
    numbered = len(row) > 2 and not row[0] and _is_numbering(row[1:])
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


def _unnamed_points(values: np.ndarray, suffix: str) -> np.ndarray:
    """Make sense of columns of numbers that no header explains."""
    width = values.shape[1]
    if width > 2 and len(values) > 2 and values[0, 0] in (0, 1) and (np.diff(values[:, 0]) == 1).all():
        values = values[:, 1:]
    if suffix == ".xyz":  # Scanners add normals or colours.
        values = values[:, :3]
    if values.shape[1] > 3:
        raise InputError(
            f"{width} columns hold numbers: name the coordinates x, y and z in a header or, "
            f"if it holds many shapes, {_SPLIT}"
        )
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
