"""What columns mean, from their names and from the user's options. What neither says is asked for."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..files import Table
from .angles import UNIT_WORDS, angle_unit, read_angles
from .dates import day_order, holds_clock, holds_dates, read_dates
from .plain import plain_manifolds
from .quantity import Quantity
from .sheet import Sheet, flag, some, words

# What `--manifold` takes, and the kinds of quantity that each name covers.
MANIFOLDS = {
    "euclidean": ("numbers",),
    "sphere": ("places", "vectors"),
    "circle": ("angles",),
    "torus": ("angles",),
    "rotations": ("quaternions", "matrices"),
    "spd": ("tensors",),
    "landmarks": ("landmarks",),
    "kendall": ("landmarks",),
}
_GEOGRAPHIC = (
    dict.fromkeys(["lat", "latitude"], "latitude")
    | dict.fromkeys(["colat", "colatitude"], "colatitude")
    | dict.fromkeys(["lon", "long", "lng", "longitude"], "longitude")
)
_ANGULAR = {"angle", "heading", "bearing", "azimuth", "direction", "phase", "phi", "psi", "theta"}
_ANGULAR |= {"yaw", "pitch", "roll", "lon", "longitude"}
_LENGTHS = {"mm", "cm", "px"}
_FULL = tuple(row + column for row in "xyz" for column in "xyz")
# By kind and number of columns, the layouts that have a name.
_LAYOUTS = {
    ("places", 2): {
        name: tuple(name.split(","))
        for name in ("latitude,longitude", "longitude,latitude", "colatitude,longitude")
    },
    ("quaternions", 4): {"wxyz": tuple("wxyz"), "xyzw": tuple("xyzw")},
    ("matrices", 9): {"rows": _FULL, "columns": tuple(role[::-1] for role in _FULL)},
    ("tensors", 3): {name: tuple(name.split(",")) for name in ("xx,xy,yy", "xx,yy,xy")},
    ("tensors", 6): {
        name: tuple(name.split(","))
        for name in ("xx,xy,xz,yy,yz,zz", "xx,xy,yy,xz,yz,zz", "xx,yy,zz,xy,xz,yz")
    },
}


@dataclass(frozen=True)
class Group:
    """Columns that belong together, and what each one is where the headers say."""

    kind: str
    columns: tuple[str, ...]
    order: tuple[str, ...] = ()


def _by_stem(names: Sequence[str], pattern: str) -> list[tuple[str, dict[str, str]]]:
    """Names that differ only in what the pattern matches: the rest of them, and each one's match."""
    families: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        text = " ".join(word for word in words(name) if word not in UNIT_WORDS and word not in _LENGTHS)
        if match := re.search(pattern, text):
            families[(text[: match.start()] + text[match.end() :]).replace(" ", "")][name] = match[0].replace(
                " ", ""
            )
    return list(families.items())


def _apart(names: Sequence[str], groups: Sequence[Group]) -> list[str]:
    taken = {name for group in groups for name in group.columns}
    return [name for name in names if name not in taken]


def _has_unit_length(sheet: Sheet, names: Sequence[str]) -> bool:
    if len(names) < 2 or not all(sheet[name].is_numeric() for name in names):
        return False
    numbers = sheet.numbers(names)
    return bool(np.mean(abs(np.linalg.norm(numbers, axis=1) - 1) < 0.011) > 0.6 and (numbers % 1 > 0).any())


def find_groups(sheet: Sheet, names: Sequence[str], manifold: str | None = None) -> list[Group]:
    """The manifold-valued quantities among these columns, the surest first."""
    found: list[Group] = []
    for _, roles in _by_stem(names, rf"\b({'|'.join(_GEOGRAPHIC)})\b"):
        order = tuple(_GEOGRAPHIC[role] for role in roles.values())
        if len(order) == 2 and order.count("longitude") == 1:
            found.append(Group("places", tuple(roles), order))
    for stem, roles in _by_stem(names, r"[xyz] ?[xyz]$|(?<!\d)[0-3] ?[0-3]$"):
        digits = "012" if "00" in roles.values() else "123"
        order = tuple(role.translate(str.maketrans(digits, "xyz")) for role in roles.values())
        rotates = manifold == "rotations" or (
            manifold != "spd" and stem in ("r", "m", "rot", "rotation", "dcm")
        )
        if {"xx", "yy"} < set(order) <= set(_FULL) and len(order) in (3, 4, 6, 9):
            found.append(Group("matrices" if rotates and len(order) == 9 else "tensors", tuple(roles), order))
    free = _apart(names, found)
    for _, roles in _by_stem(free, r"[wxyz]$"):
        if sorted(roles.values()) == list("wxyz"):
            found.append(Group("quaternions", tuple(roles), tuple(roles.values())))
    for stem, roles in _by_stem(free, r"\b[0-4]$"):
        if stem in ("q", "quat", "quaternion") and len(roles) == 4:
            found.append(Group("quaternions", tuple(sorted(roles, key=roles.__getitem__))))
    free = _apart(names, found)
    families = _by_stem(free, r"\b[xyz]\b|[xyz]$")
    points = {
        stem: tuple(sorted(roles, key=roles.__getitem__))
        for stem, roles in families
        if sorted(roles.values()) in (list("xy"), list("xyz"))
    }
    marks = [stem for stem in points if manifold in ("landmarks", "kendall") or re.search(r"\d", stem)]
    if len(marks) > 2:
        axes, forms = max(len(points[stem]) for stem in marks), {re.sub(r"\d+", "0", stem) for stem in marks}
        for stem, roles in families:
            if re.sub(r"\d+", "0", stem) in forms and len(points.get(stem, ())) != axes:
                raise InputError(
                    f"{sheet.path}: the landmark {some(list(roles))} lacks a column that others have"
                )
        marks.sort(key=lambda stem: int("0" + "".join(re.findall(r"\d", stem))))
        found.append(
            Group("landmarks", tuple(n for stem in marks for n in points[stem]), tuple("xyz"[:axes]))
        )
    else:
        found += [
            Group("vectors", c) for c in points.values() if manifold == "sphere" or _has_unit_length(sheet, c)
        ]
    free = _apart(names, found)
    if angular := tuple(name for name in free if _is_angular(name)):
        found.append(Group("angles", angular))
    return [group for group in found if manifold is None or group.kind in MANIFOLDS.get(manifold, ())]


def _is_angular(name: str) -> bool:
    parts = [word for word in words(name) if not word.isdigit()]
    heat = any(word.startswith("temp") for word in parts)
    return bool(parts) and not heat and (parts[-1] in UNIT_WORDS or parts[-1] in _ANGULAR)


def manifold_name(manifold: str | None) -> str | None:
    if manifold and manifold.lower() not in (names := [*MANIFOLDS, *plain_manifolds()]):
        raise InputError(f"--manifold is one of {', '.join(names)}, not {manifold!r}")
    return manifold.lower() if manifold else None


def listed(sheet: Sheet, names: str | Sequence[str] | None) -> list[str]:
    """Columns as the table spells them. An item may be several, with commas between."""
    items = [names] if isinstance(names, str) else names or []
    found = [
        sheet[name.strip()].name for item in items for name in ([item] if item in sheet else item.split(","))
    ]
    if len(set(found)) < len(found):
        raise InputError(f"a column is named twice in {some(found)}")
    return found


def quantity_of(
    table: Table | Sheet,
    columns: str | Sequence[str],
    manifold: str | None = None,
    angles: str | None = None,
    order: str | None = None,
) -> Quantity:
    """What some columns hold. Without `manifold`, those whose names say nothing are plain numbers.

    Args:
        manifold: A key of `MANIFOLDS`.
        angles: "degrees" or "radians".
        order: Of unlabelled components, such as "wxyz", "xx,yy,zz,xy,xz,yz", "rows" or "xyz".
    """
    sheet, manifold = Sheet.of(table), manifold_name(manifold)
    names = listed(sheet, columns)
    if manifold and manifold not in MANIFOLDS:
        return Quantity("plain", tuple(names), unit=manifold)
    groups = find_groups(sheet, names, manifold)
    rest = tuple(_apart(names, groups))
    if manifold and (rest or not groups):
        kind = MANIFOLDS[manifold][0]
        if (manifold == "sphere" and (len(names) > 2 or not (angles or order))) or (
            manifold == "rotations" and len(names) > 4
        ):
            kind = MANIFOLDS[manifold][1]
        groups = [Group(kind, tuple(names))]
    elif _has_unit_length(sheet, rest):
        raise InputError(
            f"{sheet.path}: the rows of {some(rest)} have unit length. Add --manifold sphere"
            f"{', --manifold rotations' * (len(rest) == 4)} or --manifold euclidean"
        )
    elif rest:
        groups.append(Group("numbers", rest))
    if order and all(group.kind in ("numbers", "vectors", "angles") for group in groups):
        raise InputError(
            f"{sheet.path}: --layout says nothing of {some(names)}. Say what they are with --manifold"
        )
    groups.sort(key=lambda group: names.index(group.columns[0]))
    return _joined([_quantity(sheet, group, angles, order) for group in groups])


def domain_of(sheet: Sheet, names: Sequence[str], angles: str | None, dates: str | None) -> Quantity:
    """What the inputs hold: a place on the sphere, or numbers and dates."""
    for group in find_groups(sheet, names):
        if len(group.columns) == len(names) and (group.kind, len(names)) in (("places", 2), ("vectors", 3)):
            return _quantity(sheet, group, angles, None)
    clocks = [sheet[name] for name in names if holds_clock(sheet[name])]
    days = [name for name in names if holds_dates(sheet[name]) and not holds_clock(sheet[name])]
    if len(clocks) > min(len(days), 1):
        raise InputError(f"{sheet.path}: column {clocks[-1].name!r} has times of day without their dates")
    parts: list[Quantity] = []
    for name in names:
        if name in days:
            columns = [sheet[name], *clocks * (name == days[0])]
            order = day_order(columns[0], dates)
            origin = min(filter(None, read_dates(columns, order)), default="2000-01-01")
            parts.append(Quantity("dates", tuple(c.name for c in columns), tuple(order), "days", str(origin)))
        elif not holds_clock(sheet[name]):
            before = parts.pop().columns if parts and parts[-1].kind == "numbers" else ()
            parts.append(Quantity("numbers", (*before, name)))
    return _joined(parts)


def _joined(parts: list[Quantity]) -> Quantity:
    if len(parts) == 1:
        return parts[0]
    return Quantity("product", tuple(name for part in parts for name in part.columns), parts=tuple(parts))


def _quantity(sheet: Sheet, group: Group, angles: str | None, order: str | None) -> Quantity:
    roles = _roles(sheet, group, order)
    if group.kind not in ("places", "angles"):
        return Quantity(group.kind, group.columns, roles)
    columns = [sheet[name] for name in group.columns]
    turning = [columns[roles.index("longitude")]] if "longitude" in roles else columns
    signed = any((read_angles(column) < 0).any() for column in turning)
    unit = angle_unit(columns, roles, angles)
    if group.kind == "places":  # Longitudes that are all east of Greenwich fit either habit.
        signed = signed or not (read_angles(turning[0]) > (180 if unit == "degrees" else 3.15)).any()
    return Quantity(group.kind, group.columns, roles, unit, signed=bool(signed))


def _roles(sheet: Sheet, group: Group, order: str | None) -> tuple[str, ...]:
    kind, count, shown = group.kind, len(group.columns), f"{sheet.path}: {some(group.columns)}"
    if kind in ("numbers", "vectors", "angles"):
        return ()
    layouts = _LAYOUTS.get((kind, count), {})
    if kind == "landmarks":
        layouts = {
            axes: tuple(axes) for axes in ("xy", "xyz") if count % len(axes) == 0 and count > 2 * len(axes)
        }
    if order and not (kind == "places" and group.order):
        typed = order.lower().replace(" ", ",").split(",")
        given = layouts.get(order.lower()) or tuple(
            _GEOGRAPHIC.get(w, w) for w in (typed if typed[1:] else typed[0]) if w
        )
        if group.order and given != group.order:
            raise InputError(f"{shown} say by their names that the order is not {order}. Leave out --layout")
        return given
    if group.order:
        return group.order
    if kind == "tensors" and count in (4, 9):
        return _FULL if count == 9 else ("xx", "xy", "yx", "yy")
    if not layouts:
        raise InputError(f"{shown}: {count} columns cannot hold {kind}. Choose the columns with --values")
    options = " or ".join(flag("layout", [name]) for name in layouts)
    raise InputError(f"{shown} hold {kind}, but their names do not give the order. Add {options}")
