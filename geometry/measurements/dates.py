"""Dates as people type them. The order of day and month is proved by the column, or asked for."""

import re
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime

from ..errors import InputError
from .sheet import MISSING, Column, words

ORDERS = ("dmy", "mdy")
_YEAR_LAST = re.compile(r"(\d\d?)[-/. ]+(\d\d?)[-/. ]+(\d{4}|\d\d)(?![\d:])(.*)")
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*([ap]m|z)?", re.IGNORECASE)
_COMPACT = re.compile(r"[12]\d{3}(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?")


def _filled(column: Column) -> list[str]:
    return [cell for cell in column.cells if cell.lower() not in MISSING]


def holds_dates(column: Column) -> bool:
    """Text with digits in it, or numbers such as 20000607 under a header that calls them dates."""
    cells = _filled(column)
    if not column.is_numeric():
        return any(re.search(r"\d\W+\w+\W+\d|\d{4}\W\d|[a-z]{3}\W+\d{4}", cell, re.I) for cell in cells[:20])
    return bool({"date", "datetime", "yyyymmdd"} & set(words(column.name))) and all(
        map(_COMPACT.fullmatch, cells)
    )


def holds_clock(column: Column) -> bool:
    cells = _filled(column)
    return bool(cells) and all(map(_CLOCK.fullmatch, cells[:20]))


def day_order(column: Column, given: str | None) -> str:
    """One of `ORDERS`, or nothing if no cell depends on it."""
    if given not in (None, "", *ORDERS):
        raise InputError(f"--dates is dmy or mdy, not {given!r}")
    found = [(m, k) for k, m in enumerate(map(_YEAR_LAST.fullmatch, column.cells)) if m and m[1] != m[2]]
    if given or not found:
        return given or ""
    proofs = {ORDERS[part - 1]: k for m, k in found[::-1] for part in (1, 2) if int(m[part]) > 12}
    if len(proofs) == 1:
        return proofs.popitem()[0]
    shown = [f"line {column.lines[k]} has {column.cells[k]!r}" for k in proofs.values() or [found[0][1]]]
    fault = (
        "so the day comes first in one and second in the other. Write the dates as YYYY-MM-DD"
        if proofs
        else "and no row shows whether the day or the month comes first. Add --dates dmy or --dates mdy"
    )
    raise InputError(f"{column.path}: column {column.name!r}: {' and '.join(shown)}, {fault}")


def read_dates(columns: Sequence[Column], order: str) -> list[datetime | None]:
    """From a column of dates, and perhaps one of times of day. Those with a time zone are put in UTC."""
    first = columns[0]
    order = day_order(first, order)
    dates: list[datetime | None] = []
    zoned = {}
    for line, *cells in zip(first.lines, *(column.cells for column in columns), strict=True):
        if any(cell.lower() in MISSING for cell in cells):
            dates.append(None)
            continue
        try:
            date = _parse(" ".join(cells), order)
            zoned[date.tzinfo is not None] = line
            dates.append(date.astimezone(UTC) if date.tzinfo else date)
        except (ValueError, ArithmeticError, Warning) as error:
            cause = (
                error if isinstance(error, InputError) else "is not a date. Write it as YYYY-MM-DD hh:mm:ss"
            )
            raise InputError(
                f"{first.path}: column {first.name!r}: line {line}: {' '.join(cells)[:40]!r} {cause}"
            ) from None
    if len(zoned) == 2:
        raise InputError(
            f"{first.path}: column {first.name!r}: line {zoned[True]} has a time zone and line "
            f"{zoned[False]} has none. Give all of them one, or none"
        )
    return dates


def _parse(text: str, order: str) -> datetime:
    if match := _YEAR_LAST.fullmatch(text):
        day, month = (match[2], match[1]) if order == "mdy" else (match[1], match[2])
        if int(month) > 12:  # dateutil would swap them
            raise ValueError
        text = f"{match[3]}-{month:0>2}-{day:0>2}{match[4]}"
    if not re.search(r"\d{4}", text):
        raise InputError("is ambiguous without a year of four digits. Write it as YYYY-MM-DD hh:mm:ss")
    try:
        if not (text.isdigit() and len(text) > 8):
            return datetime.fromisoformat(text)
    except ValueError:
        pass
    if (match := re.match(r"\d{4}\D(\d\d)\b", text)) and int(match[1]) > 12:
        raise ValueError
    from dateutil.parser import parse

    with warnings.catch_warnings():
        warnings.simplefilter("error")  # A time zone that it does not know is only warned of.
        # It gives GMT+2 the POSIX sign, which is the opposite of what people mean.
        return parse(re.sub(r"(GMT|UTC)(?=[-+]\d)", " ", text), default=datetime(2000, 1, 1))
