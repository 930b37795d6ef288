"""Tables with a row to each landmark."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ..errors import InputError
from .sheet import Column, Sheet, words

_LABELS = ("landmark", "landmarks", "lm", "lmk")
_OTHER_LABELS = ("point", "marker", "keypoint", "node", "vertex", "label")
_SUFFIXES = ("id", "no", "nr", "num", "number", "name", "index", "label")
_LENGTHS = ("mm", "cm", "m", "um", "μm", "px", "pixels", "coord", "coordinate")


def long_columns(sheet: Sheet, values: Sequence[str], insist: bool) -> tuple[str, ...]:
    """The columns of the label and of the coordinates, or nothing if the table is not of this kind.

    Args:
        insist: The user says that there are landmarks, so a column such as `point` may be their label.
    """
    split = {name: [word for word in words(name) if word not in _SUFFIXES + _LENGTHS] for name in sheet.names}
    labels = [n for w in _LABELS + _OTHER_LABELS * insist for n in sheet.names if split[n] == [w]]
    axes = [name for axis in "xyz" for name in sheet.names if split[name] == [axis]]
    axes = [sheet[name].name for name in values] if values and len(values) < 4 else [] if values else axes
    return (labels[0], *axes) if labels and len(axes) in (2, 3) else ()


def wide_names(labels: Sequence[str], axes: Sequence[str]) -> list[str]:
    return [f"{axis}{'' if label.isdigit() else '_'}{label}" for label in labels for axis in axes]


def widened(sheet: Sheet, long: Sequence[str]) -> tuple[Sheet, list[str]]:
    """A row to each specimen, and the landmarks' labels. Columns of single landmarks are left out."""
    label, *axes = (sheet[name] for name in long)
    if any(missing := label.missing()):
        raise InputError(f"{sheet.path}: {sheet.places[missing.index(True)]}: no value for {label.name}")
    labels = list(dict.fromkeys(label.names()))
    labels = sorted(labels, key=float) if all(map(str.isdecimal, labels)) else labels
    others = [column for column in sheet.columns if column.name not in (c.name for c in (label, *axes))]
    keys = _keys(others, label.cells)
    specimens: dict[tuple[str, ...], dict[str, int]] = {}
    for row, name in enumerate(label.cells):
        rows = specimens.setdefault(tuple(column.cells[row] for column in keys), {})
        if rows.setdefault(name, row) != row:
            raise InputError(
                f"{sheet.path}: {sheet.places[rows[name]]} and {sheet.places[row]} both hold {label.name} "
                f"{name} of one specimen. Remove one, or add a column that tells the specimens apart"
            )
    groups = [list(rows.values()) for rows in specimens.values()]
    kept = []
    for column in others:
        # A cell may be typed once for a specimen. Where its rows disagree, it has no value.
        typed = [{column.cells[row]: row for row in rows if column.cells[row]} for rows in groups]
        if 2 * sum(len(cells) < 2 for cells in typed) > len(groups):
            kept.append(column.take([cells.popitem()[1] if len(cells) == 1 else -1 for cells in typed]))
    coordinates = [
        a.take([rows.get(name, -1) for rows in specimens.values()]) for name in labels for a in axes
    ]
    names = wide_names(labels, long[1:])
    kept += [replace(column, name=name) for column, name in zip(coordinates, names, strict=True)]
    places = [
        ", ".join([*(f"{key.name} {key.cells[rows[0]]}" for key in keys), f"from {sheet.places[rows[0]]}"])
        for rows in groups
    ]
    return Sheet(sheet.path, kept, places, tuple(key.name for key in keys)), labels


def _keys(columns: list[Column], labels: list[str]) -> list[Column]:
    """Few columns that tell the specimens apart, in whatever order the rows are."""
    count = len(set(labels))

    def distinct(keys: list[Column], *more: list[str]) -> int:
        return len(Counter(zip(*(key.cells for key in keys), *more, strict=True)))

    def cuts_specimens(keys: list[Column]) -> bool:
        return distinct(keys, labels) < distinct(keys) * count * 0.6

    usable = [column for column in columns if not cuts_specimens([column])]
    alone = [column for column in usable if distinct([column], labels) == len(labels)]
    if alone:
        return alone[:1]
    keys: list[Column] = []
    for column in usable:
        if distinct([*keys, column], labels) > distinct(keys, labels) and not cuts_specimens([*keys, column]):
            keys.append(column)
    return keys
