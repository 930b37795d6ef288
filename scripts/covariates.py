"""A table of covariates, joined to the shapes of an atlas."""

import argparse
import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ..datamodules.labels import guess_task
from ..datamodules.listing import file_column, folded, key_note, spelled_out
from ..geometry import InputError, read_table
from ..geometry.files import Table
from ..geometry.files.formats import without_format
from ..geometry.files.grid import fold
from ..geometry.measurements.sheet import MISSING, some
from ..geometry.statistics.linear import indicators

_MISSING = MISSING - {"none"}  # which is also a treatment
# As in "Subject ID", "mouse_no" or "PTID", once all but the letters are dropped.
_SUBJECT = re.compile(
    "(subject|subj|sub|patient|participant|individual|person|animal|mouse|rat|donor|specimen)"
    "(id|no|nr|num|number|name|code)?|id|ptid|rid"
)
_FEW_GROUPS = 5  # so many or fewer may as well be diagnoses or treatments as individuals


class Covariate(NamedTuple):
    """`columns` is N×1 for a quantity. For `groups` it marks each but the first."""

    name: str
    columns: np.ndarray
    groups: list[str] | None


class Study(NamedTuple):
    """Of the shapes with the numbers `rows`, which have all their covariates."""

    rows: list[int]
    tested: Covariate
    adjusted: list[Covariate]
    subjects: list[str] | None
    notes: list[str]


def read_study(options: argparse.Namespace, names: list[str], failed: list[str]) -> Study:
    """`names` are the atlas's shapes, and `failed` those that it left out."""
    asked = [name for name in (options.test, *options.adjust, options.subject) if name]
    key = options.key or "file"
    table = read_table(options.table, expect=[key, *asked])
    if key == "file":
        key = file_column(table, [*names, *failed], [*filter(None, [options.test]), *options.adjust])
    for name in (key, *asked, *options.numeric, *options.categorical):
        table.text(name)  # a column that is not there is refused, and the others are listed
    taken = set(map(fold, [key, *asked]))
    tested = options.test
    if tested is None:
        free = [name for name in table.columns if name and fold(name) not in taken]
        free = free if len(free) == 1 else [name for name in free if not _names_subjects(name)]
        if len(free) != 1:
            raise InputError(f"{table.path}: choose a column with --test; the columns are {table.columns}")
        (tested,) = free
    lines, strays = _lines(table, key, names, failed)
    columns = [tested, *options.adjust]
    cells = [table.text(name) for name in columns]
    kept = {
        k: row for k, row in sorted(lines.items()) if all(c[row].casefold() not in _MISSING for c in cells)
    }
    losses = [
        ([name for k, name in enumerate(names) if k not in lines], "shapes without a row"),
        ([names[k] for k in lines if k not in kept], "shapes with a missing value"),
        (strays, "rows without a shape in the atlas"),
    ]
    notes = [f"Left out, as {why}: {len(lost)}, such as {lost[0]!r}." for lost, why in losses if lost]
    notes += key_note(key) * (key != options.key)
    if not kept:
        raise InputError(
            f"{table.path}: no row has both values and a shape, which is named like {names[0]!r}"
        )
    rows = list(kept.values())
    column, subjects = _subjects(table, rows, options.subject, tested, options.adjust) or (None, None)
    if column:
        notes.append(f"Rows with the same `{column}` count as one subject (--subject overrides it).")
    first, *others = (_covariate(table, name, rows, options) for name in columns)
    for name, marks, groups in (first, *others):
        if groups:  # a slip of the finger would otherwise be a group unseen
            sizes = [len(marks) - marks.sum(), *marks.sum(0)]
            listed = some([f"{group} ({size:.0f})" for group, size in zip(groups, sizes, strict=True)])
            notes.append(f"`{name}` is read as the groups {listed} (--numeric overrides it).")
    return Study(list(kept), first, others, subjects, notes)


def _names_subjects(column: str) -> bool:
    return bool(_SUBJECT.fullmatch(re.sub("[^a-z]", "", column.casefold())))


def _subjects(
    table: Table, rows: list[int], given: str | None, tested: str, adjusted: list[str]
) -> tuple[str, list[str]] | None:
    """The column that says which rows are of one individual, if any are, and its cells."""
    likely = [name for name in table.columns if _names_subjects(name) and fold(name) != fold(tested)]
    if "group" in table and "group" not in map(fold, [tested, *adjusted]):
        likely.append("group")
    repeating = {}
    for name in likely if given is None else filter(None, [given]):
        own = [cell.casefold() for cell in table.names(name, rows)]
        own = ["" if cell in _MISSING else cell for cell in own]
        if len(set(filter(None, own))) < sum(map(bool, own)):
            repeating[name] = own
    if given is None and list(repeating) == ["group"] and 1 < len(set(repeating["group"])) <= _FEW_GROUPS:
        raise InputError(
            f"{table.path}: `group` has few values, and may mean two things. Give --adjust group if it is a "
            "covariate, --subject group if each is one individual, or --subject '' to pass over it"
        )
    return next(iter(repeating.items()), None)


def _parts(name: str) -> tuple[list[str], str]:
    """The folders from the innermost, and the file."""
    *folders, file = folded(name).replace("\\", "/").split("/")
    return [folder for folder in reversed(folders) if folder not in ("", ".", "..")], file


def _lines(table: Table, key: str, names: list[str], failed: list[str]) -> tuple[dict[int, int], list[str]]:
    """The row of each shape that has one, and the names in the other rows."""
    by_stem, lines, strays = defaultdict(list), dict[int, int](), []
    for k, name in enumerate([*names, *failed]):
        by_stem[without_format(_parts(name)[1])].append((k, name, *_parts(name)))
    for row, typed in enumerate(spelled_out(table.text(key), [*names, *failed])):
        folders, file = _parts(typed)
        # Either name may start higher up, but the folders that both give must be the same.
        ranks = {
            k: (min(len(folders), len(own)), own_file == file, name == typed.replace("\\", "/"))
            for k, name, own, own_file in by_stem[without_format(file)]
            if all(map(str.__eq__, folders, own))
        }
        found = [k for k, rank in ranks.items() if rank == max(ranks.values())]
        if len(found) > 1:
            raise InputError(
                f"{table.path}: line {table.lines[row]}: {typed!r} could mean {len(found)} shapes"
            )
        number = found[0] if found else len(names)
        if number in lines:
            twice = f"lines {table.lines[lines[number]]} and {table.lines[row]}"
            raise InputError(f"{table.path}: {names[number]} is listed twice, on {twice}")
        if number < len(names):
            lines[number] = row
        else:
            strays.append(typed)
    return lines, strays


def _covariate(table: Table, name: str, rows: list[int], options: argparse.Namespace) -> Covariate:
    cells = list(map(table.text(name).__getitem__, rows))
    numeric, categorical = (
        fold(name) in map(fold, given) for given in (options.numeric, options.categorical)
    )
    if numeric or (not categorical and guess_task(cells) == "regress"):
        return Covariate(name, table.numbers(name, rows)[:, None], None)
    groups, columns = indicators(table.names(name, rows))
    if len(set(map(str.casefold, groups))) < len(groups) and not categorical:
        raise InputError(
            f"{table.path}: groups of {name!r} differ only in letter case: {groups}. "
            f"If that is meant, give --categorical {name}"
        )
    return Covariate(name, columns, groups)
