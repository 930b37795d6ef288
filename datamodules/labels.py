"""What a column of labels means."""

import re
from collections.abc import Sequence

import numpy as np

from ..geometry import InputError
from ..geometry.files import Table
from ..geometry.files.grid import is_number
from ..geometry.measurements import as_data_flags, quantity_of
from ..geometry.measurements.sheet import Sheet
from .cohort import Targets, TaskName

Conventions = tuple[str | None, str | None, str | None]  # the manifold, the unit of angles, and the order

SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(("val", "valid", "validation"), "val")

# 12 mm, 1.5kg, 40%, <0.1, (3.2) or 3.2-, but not the codes 1a and 3D.
_ADORNED = re.compile(r"[<>≤≥~$€£(]? ?[-+−]?\d[\d.,]*(?:[-)%°]| ?°?[^\W\d_][^\s\d]{0,7}[23]?)?")
_CODE = re.compile(r"\d+[a-zA-Z]")


def is_measured(cell: str) -> bool:
    """Whether a cell is meant as a quantity, even if it will be refused for a unit or a sign beside it."""
    return is_number(cell) or bool(_ADORNED.fullmatch(cell) and not _CODE.fullmatch(cell))


def guess_task(labels: Sequence[str]) -> TaskName:
    """Measurements are to be regressed. Words, codes such as 007, and few or counted values are classes."""
    distinct = set(labels)
    repeated = len(labels) >= 2 * len(distinct)
    numeric = is_number if repeated else is_measured  # Doses such as 10 mg make good classes.
    numbers = [label for label in distinct if numeric(label) and not re.match(r"0\d", label)]
    # A few words among many numbers are slips, which the regression will then name.
    if len(numbers) <= 0.8 * len(distinct):
        return "classify"
    counted = distinct in ({str(k + first) for k in range(len(distinct))} for first in (0, 1))
    return "classify" if repeated and (counted or len(distinct) <= 5) else "regress"


def read_targets(
    table: Table,
    columns: list[str],
    rows: list[int],
    task: TaskName | None,
    conventions: Conventions = (None, None, None),
) -> Targets:
    """The targets in these rows of these columns."""
    if task == "manifold":
        sheet = Sheet.of(table).take(rows)
        try:
            quantity = quantity_of(sheet, columns, *conventions)
        except InputError as error:
            raise InputError(as_data_flags(str(error))) from None
        return Targets.points(quantity, quantity.read(sheet))
    labels = np.array(table.text(columns[0]), object)[rows].tolist()
    task = task or (guess_task(labels) if len(columns) == 1 else "regress")
    if task == "classify":
        if len(columns) > 1:
            raise InputError(f"classes come from one column, not from {', '.join(columns)}")
        # Letter case may tell genotypes such as Aa and aa apart.
        return Targets.classes(table.names(columns[0], rows))
    values = np.stack([table.numbers(column)[rows] for column in columns], 1)
    if not np.isfinite(values).all():
        lines = [
            table.lines[row] for row, value in zip(rows, values, strict=True) if not np.isfinite(value).all()
        ]
        raise InputError(f"{table.path}: the target is not finite on line {', '.join(map(str, lines))}")
    return Targets("regress", columns, values)


def split_name(text: str) -> str:
    if text.lower() not in SPLITS:
        raise InputError(f"its split must be train, val or test, not {text!r}")
    return SPLITS[text.lower()]
