"""One sheet that holds many outlines: one below another, one to a row, or side by side."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from ..errors import InputError
from ..files import read_table
from ..files.faults import PathLike
from ..files.grid import is_number
from .sheet import MISSING, Column, Sheet, some, words

Across = Literal["rows", "columns"]

_NAMES = {"specimen", "id", "leaf", "name", "file", "filename", "sample", "image", "shape", "outline", "cell"}
_ORDERS = {"point", "landmark", "lm", "vertex", "node", "order", "index", "pt"}
_NUMBERED = {"id", "no", "nr", "num", "number", "name", "index", "code"}  # as in "Leaf no."


class Stack(NamedTuple):
    """For each shape its points, its name, and its cell in each of the other columns."""

    points: list[np.ndarray]
    names: list[str]
    columns: list[Column]
    layout: str


def read_stack(path: PathLike, keys: Sequence[str] = (), across: Across | None = None) -> Stack:
    """`keys` are the columns that tell the shapes apart; `across`, where they lie among x1, y1, x2, y2, …"""
    sheet = Sheet.of(read_table(path, expect=["x", "y", "x1", "y1", *keys]))
    axes = _coordinates(sheet)
    top = {column.cells[0].lower() for axis in axes for column in axis} - {""}
    if top and not any(map(is_number, top)) and top.isdisjoint(MISSING - {"-"}):  # a row of units
        axes = _coordinates(sheet := sheet.take(range(1, len(sheet))))
    taken = {id(column) for axis in axes for column in axis}
    others = [column for column in sheet.columns if id(column) not in taken and any(column.cells)]
    named = [sheet[key] for key in keys] or [column for column in others if _is_called(column, _NAMES)]
    values = np.array([[column.numbers() for column in axis] for axis in axes]).T  # rows × pairs × axes
    if len(axes[0]) == 1:
        stack = _long(sheet, values[:, 0], others, named)
    elif (across or _direction(sheet, values, others)) == "rows":
        names = _names(named or [column for column in others if _is_unique(column.cells)][:1], len(sheet))
        stack = Stack(list(values), names, others, "one to a row")
    else:
        names = [" ".join(_tag(column)) for column in axes[0]]
        names = names if _is_unique(names) else _names([], len(names))
        stack = Stack(list(values.swapaxes(0, 1)), names, [], "side by side")
    for k, (name, points) in enumerate(zip(stack.names, stack.points, strict=True)):
        stack.points[k] = points = points[: np.flatnonzero(np.isfinite(points).any(1)).max(initial=-1) + 1]
        if np.isnan(points).any():
            raise InputError(f"{path}: point {np.isnan(points).any(1).argmax() + 1} of {name!r} is missing")
        if len(points) < 3:
            raise InputError(f"{path}: {name!r} has {len(points)} points, with the shapes {stack.layout}")
    return stack


def _tag(column: Column) -> list[str]:
    return [word for word in words(column.name) if word not in ("x", "y", "z")]


def _is_called(column: Column, names: set[str]) -> bool:
    first, *rest = words(column.name) or [""]
    return first in names and set(rest) <= _NUMBERED


def _is_unique(cells: Sequence[object]) -> bool:
    return all(cells) and len(set(cells)) == len(cells)


def _names(keys: list[Column], count: int) -> list[str]:
    numbers = [f"{k + 1:0{len(str(count))}}" for k in range(count)]
    return ["_".join(key.cells[k] for key in keys) or numbers[k] for k in range(count)]


def _coordinates(sheet: Sheet) -> list[list[Column]]:
    """For x, y and any z, the columns in the order of their numbers."""
    axes = []
    for axis in "xyz":
        found = [column for column in sheet.columns if axis in words(column.name)]
        numbered = [column for column in found if any(map(str.isdecimal, _tag(column)))]
        if len(found) < 3:  # any other is such as `centroid_x`
            found = sorted(found, key=lambda column: len(column.name))[:1]
        elif len(found) - len(numbered) == 1 and [axis] in [words(column.name) for column in found]:
            pass  # x, x.1, x.2, as pandas tells columns of one name apart
        elif 2 * len(numbered) > len(found):
            found = sorted(numbered, key=lambda c: [word.zfill(9) for word in _tag(c)])
        axes.append(found)
    x, y, z = axes
    if not (x and y and len(sheet)):
        raise InputError(
            f"{sheet.path}: it needs rows under a header with x and y, or with x1, y1, x2, y2 and so on. "
            f"The columns are {some(sheet.names)}"
        )
    if len(x) > 1 and list(map(_tag, x)) != list(map(_tag, y)):
        raise InputError(f"{sheet.path}: its {len(x)} columns of x and {len(y)} of y do not pair up by name")
    return axes if len(z) == len(x) else axes[:2]


def _direction(sheet: Sheet, values: np.ndarray, others: list[Column]) -> Across:
    """Along an outline each step goes on from the last. From one shape to the next it tends to go back."""
    onward = []
    for steps in (np.diff(values, axis=1).swapaxes(0, 1), np.diff(values, axis=0)):
        onward.append(np.nansum(np.sign((steps[1:] * steps[:-1]).sum(2))) > 0)
    if onward[0] != onward[1]:
        return "rows" if onward[0] else "columns"
    if any(not column.is_numeric() for column in others):
        return "rows"
    raise InputError(f"{sheet.path}: say where the shapes lie, with --shapes rows or --shapes columns")


def _filled(column: Column) -> Column:
    """A cell that is typed once, or merged, stands for the blanks below it."""
    typed = np.array([bool(cell) for cell in column.cells]) * np.arange(len(column.cells))
    return column.take(np.maximum.accumulate(typed).tolist())


def _changes(columns: Sequence[Column], count: int) -> np.ndarray:
    """Whether each row starts a new run of equal cells."""
    changes = np.arange(count) == 0
    for column in columns:
        changes[1:] |= np.array([a != b for a, b in pairwise(column.cells)], bool)
    return changes


def _long(sheet: Sheet, points: np.ndarray, others: list[Column], named: list[Column]) -> Stack:
    count, lines = len(sheet), np.array(sheet.columns[0].lines)
    order = next((c for c in others if _is_called(c, _ORDERS) and c.is_numeric() and c not in named), None)
    others, keys = [c for c in others if c is not order], list(map(_filled, named))
    numbers = np.arange(count) if order is None else order.numbers()
    # A column that counts the rows is no name of a shape.
    keys = [key for key in keys if 3 * len(set(key.cells)) <= count]
    if keys and order and _is_unique(list(zip(numbers, *(key.cells for key in keys), strict=True))):
        firsts: dict[tuple[str, ...], int] = {}
        shapes = [firsts.setdefault(name, len(firsts)) for name in zip(*(k.cells for k in keys), strict=True)]
        rows = np.lexsort([numbers, np.array(shapes)]).tolist()  # it may be sorted by another column
        points, numbers, lines = points[rows], numbers[rows], lines[rows]
        others, keys = ([column.take(rows) for column in columns] for columns in (others, keys))
    starts = _changes(keys, count) | np.r_[False, np.diff(numbers) < 0]
    layout = f"told apart by {' and '.join(key.name for key in keys) or 'where the numbering starts again'}"
    if not keys:
        runs = [c for c in map(_filled, others) if 1 < _changes([c], count).sum() <= count / 3]
        gaps = np.r_[False, np.diff(lines) > 1]
        if runs:
            starts |= _changes(runs, count)
            layout = f"told apart by {' and '.join(column.name for column in runs)}"
        if len(runs) < 2 and order is None and 0 < 3 * gaps.sum() < count:
            starts, layout = starts | gaps, "told apart by blank rows"
        keys = [column for column in runs if _is_unique([column.cells[k] for k in np.flatnonzero(starts)])][
            :1
        ]
    bounds = [*np.flatnonzero(starts).tolist(), count]
    if len(bounds) < 3:
        raise InputError(f"{sheet.path}: it seems to hold one shape. Name the column of the shapes with --id")
    columns = [kept for column in others if (kept := _per_shape(sheet, column, bounds))]
    keys = [key.take(bounds[:-1]) for key in keys]
    for key in keys:
        key.names(case_matters=True)
    for column in columns:  # leaves may be numbered within each species
        names = _names(keys, len(bounds) - 1)
        if len(set(zip(names, column.cells, strict=True))) > len(set(names)):
            keys.insert(0, column)
    seen: dict[str, int] = {}
    for name, line in zip(_names(keys, len(bounds) - 1), lines[bounds[:-1]], strict=True):
        if seen.setdefault(name, line) != line:
            raise InputError(
                f"{sheet.path}: {name!r} starts on line {seen[name]} and again on line {line}. "
                "Give each shape a name of its own, and keep its rows together and in order"
            )
    return Stack(np.split(points, bounds[1:-1]), list(seen), columns, layout)


def _per_shape(sheet: Sheet, column: Column, bounds: list[int]) -> Column | None:
    """Each shape's cell, unless the column is about single points."""
    typed = [{column.cells[k]: k for k in range(*span) if column.cells[k]} for span in pairwise(bounds)]
    mixed = [cells for cells in typed if len(cells) > 1]
    if 2 * len(mixed) > len(typed):
        return None
    if mixed:
        (a, row), (b, other), *_ = mixed[0].items()
        raise InputError(
            f"{sheet.path}: one shape has two values of {column.name!r}: {a!r} on line {column.lines[row]} "
            f"and {b!r} on line {column.lines[other]}"
        )
    return column.take([next(iter(cells.values()), -1) for cells in typed])
