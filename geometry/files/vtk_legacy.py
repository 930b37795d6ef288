"""Legacy .vtk files, text or binary, of any version.

VTK's own reader returns a cloud of uninitialised memory for text that is cut short, and crashes the process
on a wrong count. meshio's cannot read POLYDATA.
"""

import re
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from ..errors import InputError
from ..shape import Shape
from .elements import Fields, Ragged, as_declared
from .numerals import parse_numbers
from .vtk_cells import POLYDATA_TYPES, Piece, from_offsets, polydata_cells, to_shape

_INTEGERS = {"char": 1, "short": 2, "int": 4, "long": 8, "long_long": 8}
_TYPES = {"float": "f4", "double": "f8", "signed_char": "i1", "vtkidtype": "i4", "bit": "u1"}
_TYPES |= {name: f"i{size}" for name, size in _INTEGERS.items()}
_TYPES |= {f"unsigned_{name}": f"u{size}" for name, size in _INTEGERS.items()}
_TYPES |= {f"vtktype{np.dtype(code).name}": code for code in _TYPES.values()}
_SECTIONS = dict(zip(("vertices", "lines", "polygons", "triangle_strips"), POLYDATA_TYPES, strict=True))
_COMPONENTS = {"vectors": 3, "normals": 3, "tensors": 9, "tensors6": 6}
_COMPONENTS |= dict.fromkeys(("global_ids", "pedigree_ids", "edge_flags"), 1)
_LINE = re.compile(rb"\s*([^\n]*)\n?")


class _Stream:
    """Lines of keywords, each followed by the array that it describes."""

    def __init__(self, data: bytes) -> None:
        header = re.match(rb"(?i).*# vtk.*\n.*\n\s*(ascii|binary)\s+dataset\s+(\w+)", data)
        if not header:
            raise InputError("truncated or not VTK: it has no complete header")
        if header[2].lower() not in (b"polydata", b"unstructured_grid"):
            raise InputError(f"it holds {header[2].decode()}, not POLYDATA or an UNSTRUCTURED_GRID")
        self.data, self.at, self.binary = data, header.end(), header[1].lower() == b"binary"

    def words(self) -> list[str]:
        """The next line that is not blank, or nothing at the end."""
        line = _LINE.match(self.data, self.at)
        assert line
        self.at = line.end()
        return line[1].decode(errors="replace").split()

    def follows(self, keyword: bytes) -> bool:
        return bool(re.compile(rb"(?i)\s*" + keyword).match(self.data, self.at))

    def count(self, word: str | int) -> int:
        """A count, which cannot exceed the bits of the file."""
        if not re.fullmatch("[0-9]{1,18}", str(word)) or int(word) > 8 * len(self.data):
            raise InputError(
                f"truncated or damaged: it declares {word!s:.20} items in {len(self.data):,} bytes"
            )
        return int(word)

    def take(self, size: int) -> bytes:
        self.at += size
        if self.at > len(self.data):
            raise InputError("truncated: it ends within an array")
        return self.data[self.at - size : self.at]

    def array(self, rows: str | int, width: str | int, kind: str) -> np.ndarray:
        """N numbers, or N×K."""
        rows, width, kind = self.count(rows), self.count(width), kind.lower()
        if kind not in _TYPES:
            raise InputError(f"damaged: unknown type of number {kind[:20]!r}")
        size, dtype = self.count(rows * width), np.dtype(">" + _TYPES[kind])
        if not self.binary:
            words = self.data[self.at :].split(None, size)
            if len(words) < size:
                raise InputError("truncated: it ends within an array")
            text = self.take(len(self.data) - self.at - len(b"".join(words[size:])))
            values = as_declared(parse_numbers(text, "values"), _TYPES[kind])
        elif kind == "bit":
            values = np.unpackbits(np.frombuffer(self.take(-(-size // 8)), "u1"), count=size)
        else:
            values = np.frombuffer(self.take(size * dtype.itemsize), dtype)
        self._skip_metadata(width)
        return values if width == 1 else values.reshape(rows, width)

    def skip_strings(self, count: int) -> None:
        """No tensor holds text."""
        for _ in range(self.count(count)):
            if self.binary:  # The top two bits say how many bytes give the length.
                first = self.take(1)[0]
                self.take(int.from_bytes(bytes([first & 63]) + self.take((8 >> (first >> 6)) - 1)))
            else:
                self.take(max(self.data.find(b"\n", self.at) - self.at, 0) + 1)
        self._skip_metadata(1)

    def _skip_metadata(self, width: int) -> None:
        if self.follows(b"metadata"):
            # A blank line ends it, but so does it stand for a component without a name.
            form = rb"(?i)\s*metadata\r?\n(component_names\r?\n(.*\n){%d})?(.*\S.*\n)*" % width
            block = re.compile(form).match(self.data, self.at)
            if not block:
                raise InputError("truncated: it ends within its metadata")
            self.at = block.end()

    def cells(self, count: str, size: str) -> Ragged:
        if self.follows(b"offsets"):  # since version 5
            offsets = self.array(count, 1, ["", *self.words()][-1])
            return from_offsets(offsets[1:], self.array(size, 1, ["", *self.words()][-1]))
        # Before it, each cell is its size and then its points.
        values, n_cells = self.array(size, 1, "int"), self.count(count)
        stride = len(values) // max(n_cells, 1)
        if stride and stride * n_cells == len(values) and (values[::stride] == stride - 1).all():
            starts = list(range(0, len(values) + 1, stride))
        else:
            starts, listed = [0], values.tolist()
            while starts[-1] < len(listed) and 0 <= listed[starts[-1]] < len(listed):
                starts.append(starts[-1] + 1 + int(listed[starts[-1]]))
        if len(starts) != n_cells + 1 or starts[-1] != len(values):
            raise InputError("damaged: the sizes of its cells do not add up")
        return Ragged(np.delete(values, starts[:-1]), np.diff(starts) - 1)


def read_legacy(path: Path) -> Shape:
    return to_shape(legacy_pieces(path))


def legacy_pieces(path: Path) -> list[Piece]:
    stream = _Stream(path.read_bytes())
    points, types, cells = np.empty((0, 3)), np.empty(0, int), None
    sections: dict[str, Ragged] = {}
    fields: dict[str, Fields] = {"dataset": {}, "point_data": {}, "cell_data": {}}
    owner, rows = "dataset", "0"
    while words := stream.words():
        match [words[0].lower(), *words[1:]]:
            case ["points", count, kind]:
                points = stream.array(count, 3, kind)
            case [section, count, size] if section in _SECTIONS:
                sections[_SECTIONS[section]] = stream.cells(count, size)
            case ["cells", count, size]:
                cells = stream.cells(count, size)
            case ["cell_types", count]:
                types = stream.array(count, 1, "int")
            case ["point_data" | "cell_data" as section, count]:
                owner, rows = section, count
            case attribute:
                fields[owner] |= _attribute(stream, attribute, rows)
    if cells is None:
        types, cells = polydata_cells(sections)
    return [Piece(points, types, cells, fields["point_data"], fields["cell_data"])]


def _attribute(stream: _Stream, words: list[str], rows: str) -> Fields:
    colour = "unsigned_char" if stream.binary else "float"
    match words:
        case ["scalars", name, kind, *width]:
            if stream.follows(b"lookup_table"):
                stream.words()
            return {unquote(name): stream.array(rows, width[0] if width else 1, kind)}
        case ["pedigree_ids", _, "string"]:
            stream.skip_strings(stream.count(rows))
            return {}
        case [keyword, name, kind] if keyword in _COMPONENTS:
            return {unquote(name): stream.array(rows, _COMPONENTS[keyword], kind)}
        case ["texture_coordinates", name, size, kind]:
            return {unquote(name): stream.array(rows, size, kind)}
        case ["color_scalars", name, size]:
            return {unquote(name): stream.array(rows, size, colour)}
        case ["lookup_table", _, size]:
            stream.array(size, 4, colour)
            return {}
        case ["field", _, count]:
            return {name: array for _ in range(stream.count(count)) for name, array in _field(stream).items()}
    raise InputError(f"truncated or damaged: unexpected line {' '.join(words)[:40]!r}")


def _field(stream: _Stream) -> Fields:
    match stream.words():
        case ["NULL_ARRAY"]:
            return {}
        case [_, width, rows, "string" | "utf8_string"]:
            stream.skip_strings(stream.count(width) * stream.count(rows))
            return {}
        case [name, width, rows, kind]:
            return {unquote(name): stream.array(rows, width, kind)}
    raise InputError("truncated or damaged: a FIELD does not have the arrays that it declares")
