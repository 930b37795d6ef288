"""Tables with a point on each row: which rows are points, and which columns are x, y and z."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..shape import Shape
from .elements import format_rows
from .grid import Grid, is_number, read_grid, uncommented

# "x", "X (mm)", "x/c" or "pos_x", in that order of trust.
_AXIS_NAMES = ("{}", r"{}[\W_].*", r".*[\W_]{}(?: ?[(\[].*)?")
_NOT_FINITE = re.compile(r"[-+]?(nan|inf|infinity)|na|#.*[!?]|#n/a", re.IGNORECASE)


def read_points(path: Path) -> np.ndarray:
    """Every point of a coordinate table, N×2 or N×3."""
    grid = read_grid(path, expect=("x", "y", "z"))
    if grid.separator == "\t":
        grid.rows = [_split_at_blanks(row) for row in grid.rows]
    width, numeric = _typical_row(grid.rows)
    first = next(i for i, row in enumerate(grid.rows) if _fits(row, width, numeric))
    named = _named_columns(grid.rows[:first], width)
    if named:
        header, columns = named
        # Below a header only a row of units is not a point.
        first = next(i for i in range(header + 1, first + 1) if any(map(_is_value, grid.rows[i])))
    else:
        header, columns = None, numeric
    last = _last_point(grid, first, width, columns)
    body = Grid([], [], grid.separator)
    for row, line in zip(grid.rows[first : last + 1], grid.lines[first : last + 1], strict=True):
        if (row[0].startswith("#") and not _is_value(row[0])) or (
            header is not None and row == grid.rows[header]
        ):
            continue
        if len(row) <= max(columns) or len(row) > (
            max(width, len(grid.rows[header])) if header is not None else width
        ):
            raise InputError(f"line {line}: expected a point in {width} cells, not {' '.join(row)[:60]!r}")
        body.rows.append(row)
        body.lines.append(line)
    points = np.stack([body.numbers([row[c] for row in body.rows], body.lines) for c in columns], 1)
    if np.isnan(points).any():
        raise InputError(f"line {body.lines[np.isnan(points).any(1).argmax()]}: a coordinate is missing")
    return points if named else _unnamed_points(points, body, path.suffix.lower())


def _split_at_blanks(row: list[str]) -> list[str]:
    """People who line up numbers by hand mix tabs and blanks."""
    words = " ".join(row).split()
    return (
        words
        if words != row
        and all(map(is_number, words))
        and not any(" " in cell and is_number(cell) for cell in row)
        else row
    )


def _is_value(cell: str) -> bool:
    """Whether a cell is meant as a number. One that is not finite must be reported, not taken for a title."""
    return is_number(cell) or bool(_NOT_FINITE.fullmatch(cell))


def _fits(row: list[str], width: int, columns: list[int]) -> bool:
    return max(columns) < len(row) <= width and all(_is_value(row[c]) for c in columns)


def _typical_row(rows: list[list[str]]) -> tuple[int, list[int]]:
    """The width of the rows of points, and which of their cells are numbers."""
    sample = rows[:: max(len(rows) // 16, 1)]
    layouts = Counter((len(row), tuple(i for i, c in enumerate(row) if _is_value(c))) for row in sample)
    for (width, numeric), _ in layouts.most_common():
        if len(numeric) >= 2:
            return width, list(numeric)
    raise InputError("not a table of coordinates: it has no rows of two or more numbers")


def _named_columns(titles: list[list[str]], width: int) -> tuple[int, list[int]] | None:
    """The last row that names x and y, and the columns of the axes."""
    for at in reversed(range(len(titles))):
        names = [name.casefold() for name in uncommented(titles[at])]
        for form in _AXIS_NAMES:
            x, y, z = ([i for i, n in enumerate(names) if re.fullmatch(form.format(a), n)] for a in "xyz")
            if len(x) == len(y) == 1 and len(z) <= 1 and width - 1 <= len(names) and max(x + y + z) < width:
                # R leaves its column of row names out of the header.
                return at, [column + max(width - len(names), 0) for column in x + y + z]
    return None


def _last_point(grid: Grid, first: int, width: int, columns: list[int]) -> int:
    """Notes may follow the points, but a row that starts like a point is one, and is held to it."""
    rows = grid.rows
    last = next((i for i in range(len(rows) - 1, first, -1) if _fits(rows[i], width, columns)), first)
    for row in rows[last + 1 :]:
        cells = [row[c] for c in sorted({0, *columns}) if c < len(row)]
        begun = _is_value(cells[0]) or (grid.separator != " " and any(map(_is_value, cells)) and not cells[0])
        if not begun or (grid.separator == " " and len(row) > width and not _is_value(row[1])):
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
    return _from_lednicer(values)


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
        if not shape.cells.equal(Shape.polyline(points, closed).cells):  # type: ignore[arg-type]
            raise InputError(
                "a coordinate table holds a cloud or one curve through its points in order, "
                "and would lose this shape's cells: use .ply, .obj or .vtu"
            )
        points = np.concatenate([points, points[: int(closed)]])
    separator = {".csv": ",", ".tsv": "\t"}.get(path.suffix.lower(), " ")
    header = "" if path.suffix.lower() in (".xy", ".xyz") else separator.join("xyz"[: shape.dim]) + "\n"
    path.write_bytes(header.encode() + format_rows(points, separator=separator))
