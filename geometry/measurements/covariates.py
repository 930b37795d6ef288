"""Columns from a second table, such as each specimen's age."""

import re
import unicodedata

from ..errors import InputError
from ..files import read_table
from ..files.faults import PathLike
from .sheet import Sheet, some
from .specimens import bare


def _key(cell: str) -> str:
    """A name without what spreadsheets and people vary: letter case, a file's format, 007 for 7.0."""
    text = unicodedata.normalize("NFC", cell).casefold()
    text = bare(text) if re.search(r"\.[a-z]{3,4}$", text) else text
    return re.sub(r"^0*(\d+)(\.0*)?$", r"\1", text)


def joined(sheet: Sheet, path: PathLike, expect: list[str]) -> tuple[Sheet, list[int], str]:
    """The sheet with the table's columns, the rows that have no match there, and a note.

    Rows match on the columns that both have. Failing those, on the column that holds the specimens' names.
    """
    other = Sheet.of(read_table(path, expect=[*expect, *sheet.keys]))
    pairs = [(sheet[column.name], column) for column in other.columns if column.name and column.name in sheet]
    if not pairs:
        candidates = [
            (len(set(map(_key, ours.cells)) & set(map(_key, theirs.cells))), ours, theirs)
            for ours in (sheet[name] for name in (*sheet.keys[:1], "image") if name in sheet)
            for theirs in other.columns
            # Numbers can agree by chance, so their header must call them names.
            if not theirs.is_numeric() or re.search(r"(?i)id\b|name|specimen|subject", theirs.name)
        ]
        count, *pair = max(candidates, key=lambda candidate: candidate[0], default=(0,))
        if not count:
            ours = sheet[sheet.keys[0]] if sheet.keys else sheet.columns[0]
            raise InputError(
                f"{path}: no column matches its rows to those of {sheet.path}. "
                f"It needs one such as {ours.name!r}, with {some(ours.cells, 4)}"
            )
        pairs = [(pair[0], pair[1])]
    rows: dict[tuple[str, ...], int] = {}
    for row, key in enumerate(zip(*(map(_key, theirs.cells) for _, theirs in pairs), strict=True)):
        first = rows.setdefault(key, row)
        if all(key) and any(column.cells[first] != column.cells[row] for column in other.columns):
            raise InputError(
                f"{path}: {other.places[first]} and {other.places[row]} differ, but both are for {some(key)}"
            )
    keys = zip(*(map(_key, ours.cells) for ours, _ in pairs), strict=True)
    matches = [rows.get(key, -1) if all(key) else -1 for key in keys]
    added = [column.take(matches) for column in other.columns if column.name not in sheet]
    note = f"Joined {some([c.name for c in added])} from {path} by {some([c.name for _, c in pairs])}."
    return sheet.plus(*added), [row for row, match in enumerate(matches) if match < 0], note
