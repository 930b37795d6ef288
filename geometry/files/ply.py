"""Stanford PLY. VTK's reader drops edges, fields and double precision, and meshio's drops edges."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

import numpy as np

from ..errors import InputError
from ..shape import Shape
from .elements import (
    Fields,
    Ragged,
    as_declared,
    as_indices,
    points_3d,
    stored_fields,
    with_fields,
)
from .numerals import parse_numbers
from .polygons import triangulate

_NAMES = {"i1": "char", "u1": "uchar", "i2": "short", "u2": "ushort", "i4": "int", "u4": "uint"}
_NAMES |= {"f4": "float", "f8": "double"}
_TYPES = {name: code for code, name in _NAMES.items()} | {np.dtype(c).name: c for c in [*_NAMES, "i8", "u8"]}
_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}


class _Property(NamedTuple):
    name: str
    type: str
    size_type: str | None  # for a list


class _Element(NamedTuple):
    name: str
    rows: int
    properties: list[_Property]


def read_ply(path: Path) -> Shape:
    data = path.read_bytes()
    end = re.search(rb"end_header[ \t]*(\r\n|\n|\r)", data)
    if not data.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"ply") or not end:
        raise InputError("truncated or not PLY: it has no complete header")
    order, elements = _parse_header(data[: end.start()])
    # Text is turned into a binary body in which every type is a double, so one reader serves both.
    body = data[end.end() :] if order else parse_numbers(data[end.end() :], "values").tobytes()
    scalars: dict[str, Fields] = {}
    lists: dict[str, dict[str, Ragged]] = {}
    at = 0
    for element in elements:
        scalars[element.name], lists[element.name], at = _read_element(body, at, element, order)
    if body[at:].strip():
        raise InputError("damaged: it holds more data than its header declares")

    on_points = scalars.get("vertex", {})
    if not {"x", "y"} <= on_points.keys():
        raise InputError("the shape is empty: it has no vertices with x and y")
    points = np.stack([on_points.pop(axis, np.zeros_like(on_points["x"])) for axis in "zyx"][::-1], 1)
    cells, on_cells = _cells(points, scalars, lists)
    return with_fields(points, cells, _joined(on_points), _joined(on_cells))


def _cells(
    points: np.ndarray, scalars: dict[str, Fields], lists: dict[str, dict[str, Ragged]]
) -> tuple[np.ndarray | None, Fields]:
    for name in ("vertex_indices", "vertex_index"):
        if faces := lists.get("face", {}).get(name):
            cells, parents = triangulate(points, Ragged(as_indices(faces.values, len(points)), faces.sizes))
            return cells, {name: values[parents] for name, values in scalars["face"].items()}
    edges = scalars.get("edge", {})
    if {"vertex1", "vertex2"} <= edges.keys():
        return as_indices(np.stack([edges.pop("vertex1"), edges.pop("vertex2")], 1), len(points)), edges
    for name in ("face", "edge", "tristrips"):
        if scalars.get(name) or lists.get(name):
            raise InputError(f"its {name!r} element is in a form that is not supported: save it as triangles")
    return None, {}


def _parse_header(header: bytes) -> tuple[str, list[_Element]]:
    order = None
    elements: list[_Element] = []
    for line in header.strip().splitlines()[1:]:
        match line.decode("latin-1").split():
            case [] | ["comment" | "obj_info", *_]:
                pass
            case ["format", form, _] if form in _BYTE_ORDERS:
                order = _BYTE_ORDERS[form]
            case ["element", name, rows] if re.fullmatch("[0-9]{1,18}", rows):
                elements.append(_Element(name, int(rows), []))
            case ["property", "list", size, item, name] if elements and size in _TYPES and item in _TYPES:
                elements[-1].properties.append(_Property(name, _TYPES[item], _TYPES[size]))
            case ["property", item, name] if elements and item in _TYPES:
                elements[-1].properties.append(_Property(name, _TYPES[item], None))
            case words:
                raise InputError(f"damaged header: {' '.join(words)[:60]!r}")
    if order is None:
        raise InputError("damaged header: it names no format")
    return order, [element for element in elements if element.rows and element.properties]


def _read_element(
    body: bytes, at: int, element: _Element, order: str
) -> tuple[Fields, dict[str, Ragged], int]:
    """Return an element's scalars and lists, and where the next one starts."""

    def stored(code: str) -> np.dtype:
        return np.dtype(order + code if order else float)

    truncated = InputError(f"truncated: the header declares {element.rows:,} of {element.name!r}")
    if at + element.rows * sum(stored(p.size_type or p.type).itemsize for p in element.properties) > len(
        body
    ):
        raise truncated

    def layout(at: int) -> tuple[list[int], list[int]]:
        """Where each property's values start in the row at `at`, then its end; and how many each has."""
        starts, sizes = [], []
        for p in element.properties:
            size = 1
            if p.size_type:
                if at + stored(p.size_type).itemsize > len(body):
                    raise truncated
                size = np.frombuffer(body, stored(p.size_type), 1, at).item()
                if not 0 <= size <= len(body):
                    raise truncated
                at += stored(p.size_type).itemsize
            starts.append(at)
            sizes.append(int(size))
            at += int(size) * stored(p.type).itemsize
        if at > len(body):
            raise truncated
        return [*starts, at], sizes

    def strided(code: str, start: int, size: int) -> np.ndarray:
        return np.ndarray((element.rows, size), stored(code), body, start, (stride, stored(code).itemsize))

    # Nearly always all rows are laid out like the first, and can be viewed in place.
    starts, sizes = layout(at)
    stride = starts[-1] - at
    first = list(zip(element.properties, starts, sizes, strict=False))
    end = at + stride * element.rows
    if end <= len(body) and all(
        (strided(p.size_type, start - stored(p.size_type).itemsize, 1) == size).all()
        for p, start, size in first
        if p.size_type
    ):
        columns = [Ragged(strided(p.type, s, n).ravel(), np.full(element.rows, n)) for p, s, n in first]
    else:
        rows, end = [], at
        for _ in range(element.rows):
            rows.append(layout(end))
            end = rows[-1][0][-1]
        columns = []
        for i, p in enumerate(element.properties):
            values = b"".join(body[s[i] : s[i] + n[i] * stored(p.type).itemsize] for s, n in rows)
            columns.append(Ragged(np.frombuffer(values, stored(p.type)), np.array([n[i] for _, n in rows])))

    pairs = list(zip(element.properties, columns, strict=True))
    scalars = {
        p.name: c.values if order else as_declared(c.values, p.type) for p, c in pairs if not p.size_type
    }
    return scalars, {p.name: c for p, c in pairs if p.size_type}, end


def _joined(fields: Fields) -> Fields:
    """Put `u[0]`, `u[1]`, ... together again as the vector field `u`."""
    groups: dict[str, list[np.ndarray]] = {}
    joined = {}
    for name, values in fields.items():
        if match := re.fullmatch(r"(.+)\[\d+\]", name):
            groups.setdefault(unquote(match[1]), []).append(values)
        else:
            joined[unquote(name)] = values
    return joined | {name: np.stack(columns, 1) for name, columns in groups.items()}


def write_ply(path: Path, shape: Shape) -> None:
    on_points, on_cells = stored_fields(shape)
    elements = [_pack("vertex", dict(zip("xyz", points_3d(shape).T, strict=True)), on_points)]
    if shape.cells is not None:
        cells = shape.cells.numpy().astype("i4")
        if cells.shape[1] == 2:
            elements.append(_pack("edge", {"vertex1": cells[:, 0], "vertex2": cells[:, 1]}, on_cells))
        else:
            elements.append(_pack("face", {"vertex_indices": cells}, on_cells))
    headers, bodies = zip(*elements, strict=True)
    header = f"ply\nformat binary_little_endian 1.0\n{''.join(headers)}end_header\n"
    path.write_bytes(b"".join([header.encode(), *bodies]))


def _pack(element: str, own: Mapping[str, np.ndarray], fields: Fields) -> tuple[str, bytes]:
    """An element's header and body."""
    columns = dict(own)
    for name, values in fields.items():
        if name in own:
            raise InputError(f"PLY keeps the name {name!r} for itself: rename that field, or use .vtu")
        if values.dtype.str[1:] not in _NAMES:  # PLY has no 64-bit integers.
            values = values.astype("i4" if (values.astype("i4") == values).all() else "f8")
        name = quote(name)
        columns |= {name: values} if values.ndim == 1 else {f"{name}[{i}]": v for i, v in enumerate(values.T)}
    rows = len(next(iter(own.values())))
    header, blocks = f"element {element} {rows}\n", []
    for name, values in columns.items():
        header += f"property {'list uchar ' * (values.ndim == 2)}{_NAMES[values.dtype.str[1:]]} {name}\n"
        if values.ndim == 2:
            blocks.append(np.full((rows, 1), values.shape[1], "u1"))
        blocks.append(
            np.ascontiguousarray(values, values.dtype.newbyteorder("<")).reshape(rows, -1).view("u1")
        )
    return header, np.hstack(blocks).tobytes()
