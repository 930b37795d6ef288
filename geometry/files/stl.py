"""STL, a soup of triangles whose equal corners are welded."""

from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from ..errors import InputError
from ..shape import Shape
from .elements import format_rows, points_3d
from .numerals import parse_corners

_RECORD = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_HEADER_BYTES = 84
_FACET = b"facet normal %.7f %.7f %.7f\nouter loop\n%b%b%bendloop\nendfacet\n"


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
    firsts = _first_equal(corners + 0.0)  # −0 becomes 0, so that equal corners have equal bits.
    is_new = firsts == np.arange(len(firsts))
    return Shape(corners[is_new] + 0.0, (is_new.cumsum() - 1)[firsts].reshape(-1, 3))


def _first_equal(corners: np.ndarray) -> np.ndarray:
    """For each row, the first that equals it. A hash table is several times quicker than sorting rows."""
    words, rng = corners.view(np.uint32).T.copy(), Random(0)
    firsts, left = np.empty(len(corners), np.int64), np.arange(len(corners))
    while len(left):  # The first in each slot and its equals are settled. The others get a new hash.
        bits = len(left).bit_length()
        hashes: Any = sum(np.multiply(word, rng.getrandbits(64), dtype=np.uint64) for word in words)
        slots = (hashes >> np.uint64(64 - bits)).view(np.int64)
        table = np.full(2**bits, len(left))
        np.minimum.at(table, slots, np.arange(len(left)))
        firsts[left] = left[leaders := table[slots]]
        differ = (words != words.take(leaders, 1)).any(0)
        left, words = left[differ], words.compress(differ, 1)
    return firsts


def _parse_text(text: bytes) -> np.ndarray:
    corners = parse_corners(text, b"vertex", "vertices")
    if text.find(b"endsolid", text.rfind(b"endfacet") + 1) < 0 or len(corners) != 3 * text.count(b"endfacet"):
        raise InputError(
            "truncated or damaged: it needs three vertices to a facet, and 'endsolid' at the end"
        )
    return corners


def write_stl(path: Path, shape: Shape) -> None:
    """Write binary STL, or text where the binary form's single precision would round the points."""
    assert shape.cells is not None
    points, cells = points_3d(shape, float), shape.cells.numpy()
    corners = points[cells]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(np.finfo(float).tiny)
    if shape.points.float().to(shape.points).equal(shape.points):
        records = np.zeros(len(corners), _RECORD)
        records["normal"], records["corners"] = normals, corners
        path.write_bytes(b"shapezoo".ljust(80) + len(records).to_bytes(4, "little") + records.tobytes())
    else:
        vertices = np.array(format_rows(points, "vertex ").splitlines(keepends=True), object)
        facets = np.concatenate([normals, vertices[cells]], 1).ravel().tolist()
        path.write_bytes(b"solid shapezoo\n%bendsolid shapezoo\n" % (_FACET * len(cells) % tuple(facets)))
