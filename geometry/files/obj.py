"""Wavefront OBJ and Geomview OFF. Other readers split vertices at seams, or drop lines and polygons."""

import re
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..shape import Shape
from .elements import Ragged, as_indices, format_rows, points_3d
from .numerals import parse_rows, parse_statements
from .polygons import triangulate


def _statements(path: Path) -> bytes:
    """The text without comments, with a plain line end before and after each statement."""
    text = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    if b"\0" in text:
        raise InputError("damaged, or not plain text")
    # A search for one byte is many times quicker than for two.
    text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text
    text = b"\n%b\n" % (re.sub(rb"#.*", b"", text) if b"#" in text else text)
    return text.replace(b"\\\n", b" ") if b"\\" in text else text


def read_obj(path: Path) -> Shape:
    text = _statements(path).replace(b"\t", b" ")
    points = parse_statements(text, b"v", "vertices", 3).columns(3)
    for keyword, what, at_least in ((b"f", "faces", 3), (b"l", "lines", 2)):
        numbers, sizes = parse_statements(text, keyword, what, at_least, int)
        if not sizes.size:
            continue
        if (numbers < 0).any():  # These count back from the last vertex so far.
            is_vertex = np.array(re.findall(rb"\n *([v" + keyword + rb"]) ", text)) == b"v"
            so_far = np.repeat(np.cumsum(is_vertex)[~is_vertex], sizes)
            numbers = np.where(numbers < 0, numbers + so_far + 1, numbers)
        cells = Ragged(as_indices(numbers - 1, len(points)), sizes)
        return Shape(points, triangulate(points, cells)[0] if keyword == b"f" else cells.windows(2)[0])
    if b"\ncstype" in text:
        raise InputError("its vertices are the control points of splines: export it as a polygon mesh")
    return Shape(points)


def write_obj(path: Path, shape: Shape) -> None:
    text = format_rows(points_3d(shape), "v ")
    if shape.cells is not None:
        text += format_rows(shape.cells.numpy() + 1, "l " if shape.kind == "curve" else "f ")
    path.write_bytes(text)


def read_off(path: Path) -> Shape:
    text = _statements(path)
    # ModelNet runs the keyword into the counts.
    header = re.match(rb"\s*(?:ST)?C?N?OFF\s*(\d{1,18})\s+(\d{1,18}).*", text)
    if not header:
        raise InputError("truncated or not a text OFF file: it must start with OFF and its counts")
    n_points, n_faces = map(int, header.groups())
    lines = list(filter(bytes.strip, text[header.end() :].split(b"\n")))
    if len(lines) != n_points + n_faces:
        raise InputError(
            f"truncated or damaged: the header declares {n_points:,} vertices and {n_faces:,} faces, "
            f"but {len(lines):,} lines follow"
        )
    points = parse_rows(lines[:n_points], "vertices", 3).columns(3)
    if not n_faces:
        return Shape(points)
    rows = parse_rows(lines[n_points:], "faces", 2, int)
    sizes = rows.values[rows.starts]
    if not ((sizes >= 1) & (sizes < rows.sizes) & (sizes == sizes.round())).all():
        raise InputError("truncated or damaged: a face does not have the corners that it declares")
    # A row is a count, that many corners, and perhaps a colour.
    place = np.arange(len(rows.values)) - np.repeat(rows.starts, rows.sizes)
    corners = rows.values[(place > 0) & (place <= np.repeat(sizes, rows.sizes))]
    cells = Ragged(as_indices(corners, len(points)), sizes.astype(np.int64))
    if sizes.max() == 2:
        return Shape(points, cells.select(sizes == 2).columns(2))
    return Shape(points, triangulate(points, cells.select(sizes > 2))[0] if sizes.max() > 2 else None)


def write_off(path: Path, shape: Shape) -> None:
    cells = np.empty((0, 3), int) if shape.cells is None else shape.cells.numpy()
    header = f"OFF\n{len(shape.points)} {len(cells)} 0\n".encode()
    path.write_bytes(header + format_rows(points_3d(shape)) + format_rows(cells, f"{cells.shape[1]} "))
