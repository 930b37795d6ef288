"""A table of covariates, joined to the shapes of an atlas."""

import argparse
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..datamodules.labels import guess_task
from ..datamodules.listing import Finder, folded
from ..geometry import InputError, read_table
from ..geometry.files import Table
from ..geometry.files.grid import fold
from ..geometry.measurements.sheet import some
from ..geometry.statistics.linear import indicators

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", ".", "?", "-")
_SUBJECTS = (
    "subject",
    "subject_id",
    "patient",
    "patient_id",
    "participant",
    "participant_id",
    "individual",
    "id",
    "group",
)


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
    table = read_table(options.table, expect=[options.key, *asked])
    for name in (options.key, *asked, *options.numeric, *options.categorical):
        table.text(name)  # a column that is not there is refused, and the others are listed
    taken = set(map(fold, [options.key, *asked]))
    tested = options.test
    if tested is None:
        free = [name for name in table.columns if name and fold(name) not in taken]
        free = (
            free if len(free) == 1 else [name for name in free if fold(name) not in map(fold, _SUBJECTS[:-1])]
        )
        if len(free) != 1:
            raise InputError(f"{table.path}: choose a column with --test; the columns are {table.columns}")
        tested, taken = free[0], taken | {fold(free[0])}
    lines, strays = _lines(table, options.key, names, failed)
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
    if not kept:
        raise InputError(
            f"{table.path}: no row has both values and a shape, which is named like {names[0]!r}"
        )
    rows, subjects = list(kept.values()), None
    likely = [name for name in _SUBJECTS if name in table and fold(name) not in taken]
    for name in likely if options.subject is None else filter(None, [options.subject]):
        own = [cell.casefold() for cell in map(table.text(name).__getitem__, rows)]
        own = ["" if cell in _MISSING else cell for cell in own]
        if len(set(filter(None, own))) < sum(map(bool, own)):
            subjects = own
            notes.append(f"Rows with the same `{name}` count as one subject (--subject overrides it).")
            break
    first, *others = (_covariate(table, name, rows, options) for name in columns)
    for name, marks, groups in (first, *others):
        if groups:  # a slip of the finger would otherwise be a group unseen
            sizes = [len(marks) - marks.sum(), *marks.sum(0)]
            listed = some([f"{group} ({size:.0f})" for group, size in zip(groups, sizes, strict=True)])
            notes.append(f"`{name}` is read as the groups {listed} (--numeric overrides it).")
    return Study(list(kept), first, others, subjects, notes)


def _lines(table: Table, key: str, names: list[str], failed: list[str]) -> tuple[dict[int, int], list[str]]:
    """The row of each shape that has one, and the names in the other rows."""
    root = Path(os.devnull)  # the files themselves need not be at hand
    numbers = {root / name: k for k, name in enumerate([*names, *failed])}
    finder, lines, strays = Finder(root, list(numbers)), dict[int, int](), []
    for row, typed in enumerate(table.text(key)):
        parts = typed.replace("\\", "/").split("/")
        tails = ("/".join(parts[k:]) for k in range(len(parts)))  # it may name folders above theirs
        found = next(filter(None, (finder.loosely.get(folded(tail)) for tail in tails)), set())
        exact = {root / typed} & found
        if len(exact or found) > 1:
            raise InputError(
                f"{table.path}: line {table.lines[row]}: {typed!r} could mean {len(found)} shapes"
            )
        number = numbers[min(exact or found)] if found else len(names)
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
    groups, columns = indicators(cells)
    if len(set(map(str.casefold, groups))) < len(groups) and not categorical:
        raise InputError(
            f"{table.path}: groups of {name!r} differ only in letter case: {groups}. "
            f"If that is meant, give --categorical {name}"
        )
    return Covariate(name, columns, groups)
