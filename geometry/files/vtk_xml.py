"""VTP and VTU files: text, base64 or appended, plain or compressed.

VTK's own reader aborts the process on a damaged block size. meshio's cannot read VTP.
"""

import base64
import lzma
import re
import zlib
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from ..errors import InputError
from ..shape import Shape
from .elements import Fields, Ragged, as_declared
from .faults import MAX_BYTES, check_limit, decoding
from .numerals import parse_numbers
from .vtk_cells import POLYDATA_TYPES, Piece, from_offsets, polydata_cells, to_shape

_UNPACKERS: dict[str, Any] = {
    "vtkZLibDataCompressor": zlib.decompressobj,
    "vtkLZMADataCompressor": lzma.LZMADecompressor,
}
_TYPES = {np.dtype(code).name: code for code in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")}


class _Document:
    """The XML, and the arrays within and after it."""

    def __init__(self, data: bytes) -> None:
        if b"</VTKFile>" not in data[-4096:]:
            raise InputError("truncated or not VTK: it does not end with </VTKFile>")
        # Raw appended data is not XML.
        appended = re.search(rb"(<AppendedData[^>]*>)\s*_", data)
        xml = data[: appended.end(1)] + b"</AppendedData></VTKFile>" if appended else data
        self.root = ElementTree.fromstring(xml.lstrip())
        self.order = ">" if self.root.get("byte_order") == "BigEndian" else "<"
        self.size_type = np.dtype(self.order + _TYPES[self.root.get("header_type", "UInt32").lower()])
        self.unpacked = 0
        self.appended: dict[int, bytes] = {}
        if appended:
            tail = data[appended.end() : data.rindex(b"</AppendedData>")]
            offsets = sorted({int(e.attrib["offset"]) for e in self.root.iter() if "offset" in e.attrib})
            for start, end in zip(offsets, [*offsets[1:], len(tail)], strict=False):
                block = tail[start:end]
                self.appended[start] = block if b"raw" in appended[1] else _from_base64(block)

    def array(self, element: Element) -> np.ndarray:
        """N numbers, or N×K."""
        code = _TYPES[element.attrib["type"].lower()]
        text = "".join([element.text or "", *(child.tail or "" for child in element)]).encode()
        match element.get("format", "ascii"):
            case "ascii":
                values = as_declared(parse_numbers(text, "values"), code)
            case "appended":
                block = self.appended[int(element.attrib["offset"])]
                values = np.frombuffer(self._unpack(block), self.order + code)
            case _:
                values = np.frombuffer(self._unpack(_from_base64(text)), self.order + code)
        width = int(element.get("NumberOfComponents") or 1)
        return values if width == 1 else values.reshape(-1, width)

    def _unpack(self, block: bytes) -> bytes:
        step, compressor = self.size_type.itemsize, self.root.get("compressor")
        count = np.frombuffer(block, self.size_type, 1).item()
        if not compressor:
            if step + count > len(block):
                raise InputError(
                    f"truncated: an array declares {count:,} bytes, and has {len(block) - step:,}"
                )
            return block[step : step + count]
        if compressor not in _UNPACKERS:
            raise InputError(f"{compressor} is not supported: save the file with ZLib compression, or none")
        # The number of parts, their size unpacked, that of the last if it differs, and their packed sizes.
        _, full, last, *sizes = np.frombuffer(block, self.size_type, 3 + count).tolist()
        self.unpacked += full * count - (full - last if last and count else 0)
        check_limit(self.unpacked, MAX_BYTES, "bytes once unpacked")
        at, parts = step * (3 + count), []
        for i, size in enumerate(sizes):
            expected = last if last and i == count - 1 else full
            unpacker = _UNPACKERS[compressor]()
            parts.append(unpacker.decompress(block[at : at + size], expected + 1))
            if len(parts[-1]) != expected or not unpacker.eof:
                raise InputError("damaged: an array does not unpack to the size that it declares")
            at += size
        return b"".join(parts)

    def named(self, piece: Element, section: str) -> Fields:
        """A section's arrays of numbers."""
        arrays = piece.iterfind(f"{section}/DataArray[@Name]")
        return {a.attrib["Name"]: self.array(a) for a in arrays if a.get("type") not in ("String", "Bit")}

    def cells(self, piece: Element, section: str) -> tuple[Ragged, Fields]:
        count = int(piece.get(f"NumberOf{section}", 0))
        arrays = self.named(piece, section) if count else {}
        offsets, indices = (
            arrays.get(name, np.empty(0, int)).ravel() for name in ("offsets", "connectivity")
        )
        _check_count(len(offsets), count, section.lower())
        return from_offsets(offsets, indices), arrays

    def piece(self, piece: Element) -> Piece:
        stored = piece.find("Points/DataArray")
        points = np.empty((0, 3)) if stored is None else self.array(stored)
        _check_count(len(points), int(piece.attrib["NumberOfPoints"]), "points")
        if self.root.get("type") == "PolyData":
            types, cells = polydata_cells({name: self.cells(piece, name)[0] for name in POLYDATA_TYPES})
        else:
            cells, arrays = self.cells(piece, "Cells")
            types = arrays.get("types", np.empty(0, int)).ravel()
        return Piece(points, types, cells, self.named(piece, "PointData"), self.named(piece, "CellData"))


def _check_count(found: int, declared: int, what: str) -> None:
    if found != declared:
        raise InputError(f"truncated or damaged: it declares {declared:,} {what}, and has {found:,}")


def _from_base64(text: bytes) -> bytes:
    """A header and its data may be encoded together or apart, with padding between them."""
    return b"".join(base64.b64decode(part + b"==") for part in text.split(b"=") if part)


def read_xml(path: Path) -> Shape:
    return to_shape(xml_pieces(path))


def xml_pieces(path: Path) -> list[Piece]:
    with decoding("a VTK XML file"):
        document = _Document(path.read_bytes())
        if (kind := document.root.get("type")) not in ("PolyData", "UnstructuredGrid"):
            raise InputError(f"it holds {kind}, not PolyData or an UnstructuredGrid")
        return [document.piece(piece) for piece in document.root.iterfind(f"{kind}/Piece")]
