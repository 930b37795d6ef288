"""From a user's file to inputs and manifold-valued observations."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import Tensor

from ..errors import InputError
from ..files import is_stray, read_table
from ..files.faults import PathLike
from ..files.grid import is_number
from .covariates import joined
from .dates import holds_clock, holds_dates
from .headers import domain_of, find_groups, listed, manifold_name, quantity_of
from .long_tables import long_columns, wide_names, widened
from .quantity import Quantity
from .sheet import Column, Faults, Sheet, flag, some, words
from .specimens import holds_specimens, read_specimens

SIZE = "centroid_size"
_TIMES = {"t", "time", "timestamp", "date", "datetime", "age", "year", "day", "frame", "visit", "epoch"}
_TIMES |= {"years", "days", "seconds", "hours", "week", "month"}
_SUBJECTS = ("group", "subject", "individual", "participant", "patient", "animal", "id")
_EXPECTED = ["time", "timestamp", "date", "age", "landmark", "lat", "lon", "latitude", "longitude", "x", "y"]
_EXPECTED += ["qw", "qx", "q1", "q2", "dxx", "dxy", "x1", "y1"]

Names = str | Sequence[str] | None


@dataclass(frozen=True)
class Measurements:
    """N observations.

    Attributes:
        x: N×d numbers, or N×3 unit vectors if the inputs are places. N×0 if there are no inputs.
        y: N×shape, points of `values.manifold()`. Both are float64.
        typed: N×columns, the values' numbers as they stand in the file.
        groups: Each observation's subject, from the column `subject`.
        notes: What was decided, and which rows were left out.
        sheet: All the columns, for these observations.
    """

    names: list[str]
    x: Tensor
    y: Tensor
    inputs: Quantity | None
    values: Quantity
    groups: list[str] | None
    splits: list[str] | None
    notes: list[str]
    typed: np.ndarray
    subject: str | None
    sheet: Sheet


def read_measurements(
    path: PathLike | Sequence[PathLike],
    inputs: Names = None,
    values: Names = None,
    manifold: str | None = None,
    angles: str | None = None,
    order: str | None = None,
    subject: str | None = None,
    covariates: PathLike | None = None,
    drop_invalid: bool = False,
    dates: str | None = None,
    *,
    required: Sequence[str] = (),
    need_inputs: bool = True,
) -> Measurements:
    """Read a table, a TPS file, or Slicer's landmark files from a folder, an archive or a list.

    Args:
        inputs, values: Columns, where the headers do not settle them.
        manifold, angles, order: As for `quantity_of`.
        subject: The column that names what was measured repeatedly.
        covariates: A table with more columns.
        drop_invalid: Leave out rows with missing values or off the manifold, and list them in the notes.
        dates: "dmy" or "mdy", for dates such as 01/02/2024.
        required: Further columns that every row must fill.
        need_inputs: If not, landmarks may come without any.
    """
    manifold = manifold_name(manifold)
    paths = [Path(item) for item in (path if isinstance(path, list | tuple) else [path])]  # type: ignore[arg-type]
    paths = [item for item in paths if not is_stray(item)] or paths  # which `*` may have caught
    asked = [name for names in (inputs, values, subject, required) for name in _split(names)]
    unscaled: list[int] = []
    if all(map(holds_specimens, paths)):
        found = read_specimens(paths)
        sheet, faults, unscaled, notes = found.sheet, found.faults, found.unscaled, found.notes
        values = values or found.coordinates
        shapes = None
    else:
        (sheet, shapes), faults, notes = _table(paths, asked, values, manifold), {}, []
    own = sheet.names
    unmatched: list[int] = []
    if covariates:
        sheet, unmatched, note = joined(sheet, covariates, asked)
        notes.append(note)

    taken = [name.rpartition(":")[2] if name not in sheet else name for name in _split(inputs, sheet)]
    taken = [sheet[name].name for name in (*taken, *required, subject or "") if name and name in sheet]
    free = [name for name in own if name not in taken]
    target = shapes or quantity_of(sheet, values or _values(sheet, free, manifold), manifold, angles, order)
    y, typed, found_faults = target.examine(sheet)
    faults = found_faults | faults
    if target.kind == "landmarks" and SIZE not in sheet:
        sizes = target._kind.frames(typed)[2].ravel()
        sizes[unscaled] = np.nan
        sheet = sheet.plus(Column.of_numbers(SIZE, sizes, sheet.path))
        if unscaled:
            lacking = some([sheet["specimen"].cells[row] for row in unscaled])
            notes.append(f"Unlike the others, {lacking} had no SCALE, and so no centroid size.")

    sheet, names = _inputs(sheet, inputs, target, need_inputs or target.kind != "landmarks")
    domain = domain_of(sheet, names, angles, dates) if names else None
    factors = (*target.factors, *(domain.factors if domain else ()))
    if angles and not any(factor.kind in ("places", "angles") for factor in factors):
        raise InputError(
            f"{sheet.path}: --angles is given, but {target} are no angles. Add --manifold circle"
        )
    x, _, found_faults = domain.examine(sheet) if domain else (y.new_zeros(len(y), 0), None, {})
    subject = sheet[subject].name if subject else _subject(sheet, {*names, *target.columns})
    for name in (*required, *filter(None, [subject])):
        found_faults |= {
            row: f"no value for {name}" for row, cell in enumerate(sheet[name].cells) if not cell
        }
    found_faults |= {row: f"it has no row in {covariates}" for row in unmatched if row in found_faults}
    faults = found_faults | faults
    notes = [f"Values: {target}.", *([f"Inputs: {domain}."] if domain else []), *notes]
    if faults:
        notes.append(_dropping(sheet, faults, drop_invalid))
        rows = [row for row in range(len(sheet)) if row not in faults]
        sheet, x, y, typed = sheet.take(rows), x[rows], y[rows], typed[rows]
    groups = sheet[subject].names() if subject else None
    notes += [f"Subjects: {len(set(groups))}, by the column {subject}."] if groups else []
    labels = [" ".join(cells) for cells in zip(*(sheet[key].cells for key in sheet.keys), strict=True)]
    splits = sheet["split"].cells if "split" in sheet else None
    return Measurements(
        labels or sheet.places, x, y, domain, target, groups, splits, notes, typed, subject, sheet
    )


def as_data_flags(message: str) -> str:
    """A message of this package, with the options spelled as `shapezoo fit` takes them."""
    message = re.sub(
        r"--(inputs|values) ('[^']*'|[\w:]+(?:[-,.][\w:]+)*)",
        lambda match: f"--data.{match[1]} {shlex.quote('[' + match[2].strip(chr(39)) + ']')}",
        message,
    )
    message = message.replace("--layout", "--data.order").replace(
        "--drop-invalid", "--data.drop_invalid true"
    )
    return re.sub(r"--(inputs|values|manifold|angles|subject|covariates|dates)\b", r"--data.\1", message)


def _split(names: Names, sheet: Sheet | None = None) -> list[str]:
    items = [names] if isinstance(names, str) else names or []
    return [
        name.strip() for item in items for name in ([item] if sheet and item in sheet else item.split(","))
    ]


def _table(
    paths: list[Path], asked: list[str], values: Names, manifold: str | None
) -> tuple[Sheet, Quantity | None]:
    """The table with a row to each observation and, if it had one to each landmark, their quantity."""
    if len(paths) > 1:
        raise InputError("give one table, or any number of landmark files: TPS, FCSV or Slicer's JSON")
    sheet = Sheet.of(read_table(paths[0], expect=_EXPECTED + asked))
    if all(map(is_number, sheet.names)):
        raise InputError(f"{sheet.path}: it has no header. Add a first line that names the columns")
    if not len(sheet):
        raise InputError(f"{sheet.path}: there are no rows under the header")
    insist = manifold in ("landmarks", "kendall")
    long = long_columns(sheet, _split(values, sheet), insist) if insist or not manifold else ()
    if not long:
        return sheet, None
    sheet, labels = widened(sheet, long)
    if len(labels) < 3:
        raise InputError(f"{sheet.path}: a shape needs 3 landmarks, and there are {len(labels)}")
    columns, axes = tuple(wide_names(labels, long[1:])), tuple("xyz"[: len(long) - 1])
    return sheet, Quantity("landmarks", columns, axes, long=long, labels=tuple(labels))


def _is_time(name: str) -> bool:
    return bool(_TIMES.intersection(words(name)[:1] + words(name)[-1:]))


def _values(sheet: Sheet, free: list[str], manifold: str | None) -> Sequence[str]:
    groups = find_groups(sheet, free, manifold)
    groups = [group for group in groups if group.kind not in ("vectors", "angles")] or groups
    if len(groups) == 1:
        return groups[0].columns
    labels = (*_SUBJECTS, "split")
    numeric = [n for n in free if n and sheet[n].is_numeric() and not _is_time(n) and n.lower() not in labels]
    if not groups and numeric and (manifold or len(numeric) == 1):
        return numeric
    options = " or ".join(
        flag("values", columns) for columns in [g.columns for g in groups] or [tuple(numeric or ["NAME"])]
    )
    hint = "" if groups else ", and --manifold unless they are plain numbers"
    raise InputError(f"{sheet.path}: the headers do not say which columns to fit. Add {options}{hint}")


def _inputs(sheet: Sheet, inputs: Names, target: Quantity, needed: bool) -> tuple[Sheet, list[str]]:
    """The sheet with any column that is derived, and the inputs' names."""
    if inputs:
        for name in _split(inputs, sheet):
            if name.startswith("rank:") and name not in sheet:
                numbers = domain_of(sheet, [name[5:]], None, None).examine(sheet)[1][:, 0]
                ranks = np.where(np.isnan(numbers), np.nan, np.unique(numbers, return_inverse=True)[1] + 1)
                sheet = sheet.plus(Column.of_numbers(name, ranks, sheet.path))
        names = listed(sheet, inputs)
        if both := [name for name in names if name in target.columns]:
            raise InputError(f"{sheet.path}: {some(both)} cannot be among both the inputs and the values")
        return sheet, names
    taken = {"", *target.columns}
    free = [column for column in sheet.columns if column.name not in taken]
    usable = [c.name for c in free if c.is_numeric() or holds_dates(c) or holds_clock(c)]
    times = [name for name in usable if _is_time(name)]
    day_and_clock = len(times) == 2 and holds_dates(sheet[times[0]]) and holds_clock(sheet[times[1]])
    if len(times) == 1 or day_and_clock:
        return sheet, times
    if not times and (voxels := [name for name in usable if name.lower() in ("i", "j", "k")])[1:]:
        return sheet, voxels
    if not times and not needed:
        return sheet, []
    choices = times or [name for name in usable if name not in sheet.keys][:6] or ["NAME"]
    options = " or ".join(flag("inputs", [name]) for name in choices)
    more = "" if times else ", or a table that holds them with --covariates"
    raise InputError(f"{sheet.path}: the headers do not say what the values depend on. Add {options}{more}")


def _subject(sheet: Sheet, used: set[str]) -> str | None:
    """The column whose repeated names would be counted as independent, were it overlooked."""
    if "group" in sheet and "subject" not in sheet and "group" not in used:
        return sheet["group"].name
    named = [n for word in _SUBJECTS[1:] for n in sheet.names if words(n) in ([word], [word, "id"])]
    keys = sorted(sheet.keys, key=lambda key: -len(set(sheet[key].cells)))
    for name in (*named, *keys):
        if name not in used and not _is_time(name) and 1 < len(set(sheet[name].cells)) < len(sheet):
            return name
    return None


def _dropping(sheet: Sheet, faults: Faults, allowed: bool) -> str:
    count = f"{len(faults):,} of {len(sheet):,} observations"
    if allowed and len(faults) < len(sheet):
        return f"Left out {count}:\n{sheet.listing(faults, None)}"
    advice = "\nPut them right, or add --drop-invalid to leave them out" * (len(faults) < len(sheet))
    raise InputError(f"{sheet.path}: {count} cannot be used:\n{sheet.listing(faults)}{advice}")
