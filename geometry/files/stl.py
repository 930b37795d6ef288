"""STL, a soup of triangles whose equal corners are welded."""

import re
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..shape import Shape
from .elements import parse_rows, points_3d

_RECORD = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_HEADER_BYTES = 84
_FACET = "facet normal %r %r %r\nouter loop\n" + "vertex %r %r %r\n" * 3 + "endloop\nendfacet\n"


def read_stl(path: Path) -> Shape:
    data = path.read_bytes()
    count = int.from_bytes(data[80:_HEADER_BYTES], "little")
    # Binary files may start with "solid" too, so the length decides. Some exporters pad the end.
    if 0 <= len(data) - _HEADER_BYTES - count * _RECORD.itemsize < _RECORD.itemsize:
        corners = np.frombuffer(data, _RECORD, count, _HEADER_BYTES)["corners"].reshape(-1, 3)
    elif b"\0" not in data and b"solid" in data[:80].lower():
        corners = _parse_text(data.lower().replace(b"\r", b"\n"))
    else:
        raise InputError(
            f"truncated or not STL: {len(data):,} bytes do not hold the {count:,} faces declared"
        )
    corners = corners + 0.0  # −0 becomes 0, so that equal corners have equal bytes.
    keys = corners.view(f"V{3 * corners.itemsize}").ravel()
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    order = firsts.argsort()
    return Shape(corners[firsts[order]], order.argsort()[inverse].reshape(-1, 3))


def _parse_text(text: bytes) -> np.ndarray:
    lines = re.findall(rb"\n[ \t]*vertex[ \t](.*)", text)
    if b"endsolid" not in text.rpartition(b"endfacet")[2] or len(lines) != 3 * text.count(b"endfacet"):
        raise InputError(
            "truncated or damaged: it needs three vertices to a facet, and 'endsolid' at the end"
        )
    return parse_rows(lines, "vertices", 3).columns(3)


def write_stl(path: Path, shape: Shape) -> None:
    """Write binary STL, or text where the binary form's single precision would round the points."""
    assert shape.cells is not None
    corners = points_3d(shape, float)[shape.cells.numpy()]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(np.finfo(float).tiny)
    if shape.points.float().to(shape.points).equal(shape.points):
        records = np.zeros(len(corners), _RECORD)
        records["normal"], records["corners"] = normals, corners
        path.write_bytes(b"shapezoo".ljust(80) + len(records).to_bytes(4, "little") + records.tobytes())
    else:
        numbers = np.concatenate([normals[:, None], corners], 1).ravel().tolist()
        path.write_text(f"solid shapezoo\n{_FACET * len(corners) % tuple(numbers)}endsolid shapezoo\n")
