"""Angles: their cells, and the evidence for their unit."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..errors import InputError
from .sheet import Column, words

HALF_TURN = {"degrees": 180.0, "radians": math.pi}
UNIT_WORDS = dict.fromkeys(["deg", "degs", "degree", "degrees", "°"], "degrees") | dict.fromkeys(
    ["rad", "rads", "radian", "radians"], "radians"
)
_PART = r"\d+(?:[.,]\d+)?"
_SEXAGESIMAL = re.compile(
    rf"""([NSEW]?)\s*([-+−]?)({_PART})\s*(?:[°º]\s*(?:({_PART})\s*['′’]\s*(?:({_PART})\s*(?:["″”]|''))?)?)?\s*([NSEW]?)"""
)
_MARKED = re.compile(r"[°º]|[\d\s][NSEW]$|^[NSEW]\s*\d", re.MULTILINE)


def _is_marked(column: Column) -> bool:
    return bool(_MARKED.search("\n".join(column.cells)))


def read_angles(column: Column) -> np.ndarray:
    """Plain numbers, or degrees such as 94.8W and 28°30'15"N."""
    if not _is_marked(column):
        return column.numbers()
    cells = []
    for cell in column.cells:
        if (match := _SEXAGESIMAL.fullmatch(cell)) and bool(match[1]) + bool(match[2]) + bool(match[6]) < 2:
            parts = (float((part or "0").replace(",", ".")) for part in match.group(3, 4, 5))
            sign = -1 if match[1] + match[2] + match[6] in ("S", "W", "-", "−") else 1
            cell = f"{sign * sum(part / 60**k for k, part in enumerate(parts)):.17e}"
        cells.append(cell)
    return replace(column, cells=cells).numbers()


def angle_unit(columns: Sequence[Column], roles: Sequence[str], given: str | None) -> str:
    """From the headers, the option, or latitudes and longitudes that are too large for radians."""
    if given and given not in UNIT_WORDS:
        raise InputError(f"--angles is degrees or radians, not {given!r}")
    claims = {UNIT_WORDS[given]: "--angles"} if given else {}
    for column in columns:
        claims |= {UNIT_WORDS[w]: f"column {column.name!r}" for w in words(column.name) if w in UNIT_WORDS}
        claims |= {"degrees": f"column {column.name!r}"} if _is_marked(column) else {}
    if len(claims) > 1:
        raise InputError(
            f"{columns[0].path}: {claims['degrees']} says degrees, but {claims['radians']} radians"
        )
    if claims:
        return claims.popitem()[0]
    # A code such as −999 proves nothing, and nor does π/2 rounded up. Other angles may have been unwrapped.
    for column, role in zip(columns, roles, strict=False):
        limit, sizes = {"latitude": 90, "colatitude": 180, "longitude": 360}[role], abs(read_angles(column))
        if ((sizes > math.radians(limit) + 0.05) & (sizes <= limit)).any():
            return "degrees"
    raise InputError(
        f"{columns[0].path}: {', '.join(column.name for column in columns)} may be in degrees or in radians. "
        "Add --angles degrees or --angles radians"
    )
