"""Files that claim more than they hold, or unpack to gigabytes, are refused before the memory is spent."""

import argparse
import base64
import gzip
import io
import struct
import tracemalloc
import zipfile
import zlib

import nibabel
import numpy as np
import pytest
from PIL import Image

from shapezoo.geometry import InputError, read_shape, read_table
from shapezoo.geometry.files.faults import MAX_BYTES, MAX_TABLE_BYTES, MAX_TABLE_LINES
from shapezoo.geometry.measurements.specimens import holds_specimens, read_specimens
from shapezoo.scripts.cloud_io import read_cloud

BILLION, BLOCK = 10**9, bytes(2**22)
ZEROS = gzip.compress(BLOCK) * 2**10  # 4 GiB, as members that follow one another
PLY = f"ply\nformat {{}} 1.0\nelement vertex {BILLION}\nproperty float x\nproperty float y\nend_header\n1 2\n"
VTK = "# vtk DataFile Version 3.0\n\n{}\nDATASET POLYDATA\nPOINTS {} float\n0 0 0\n"
VTP = (
    '<VTKFile type="PolyData" {}><PolyData><Piece NumberOfPoints="1000000000"><Points><DataArray '
    'type="Float32" NumberOfComponents="3" format="{}">{}</DataArray></Points></Piece></PolyData></VTKFile>'
)
NRRD = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: {0} {0} {0}\nencoding: {1}\n\n"


def nifti(side, offset=352):
    header = nibabel.Nifti1Header()
    header.set_data_shape([side] * 3)
    header.set_data_dtype("u1")
    header["vox_offset"] = offset
    return header.binaryblock + bytes(4)


def packed_vtp(blocks, declared):
    part = zlib.compress(BLOCK)
    sizes = np.array([blocks, declared, 0] + [len(part)] * blocks, "<u4")
    data = base64.b64encode(sizes.tobytes() + part * blocks).decode()
    return VTP.format('compressor="vtkZLibDataCompressor"', "binary", data)


def png(side):
    Image.new("1", (1, 1)).save(buffer := io.BytesIO(), "png")
    data = buffer.getvalue()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


def npy(rows):
    header = {"descr": "<f8", "fortran_order": False, "shape": (rows, 3)}
    np.lib.format.write_array_header_1_0(buffer := io.BytesIO(), header)
    return buffer.getvalue() + bytes(48)


def archive(declared):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("a.tps", BLOCK)
        file.getinfo("a.tps").file_size = declared
    return buffer.getvalue()


CLAIMS = {
    "text.ply": (PLY.format("ascii"), "declares 1,000,000,000"),
    "binary.ply": (PLY.format("binary_little_endian"), "declares 1,000,000,000"),
    "a.off": (f"OFF\n{BILLION} {BILLION} 0\n0 0 0\n", "declares 1,000,000,000"),
    "a.stl": (bytes(80) + struct.pack("<I", BILLION) + bytes(50), "1,000,000,000 faces"),
    "a.obj": (f"v 0 0 0\nf 1 1 {BILLION}\n", "out of range"),
    "text.vtk": (VTK.format("ASCII", BILLION), "declares 1000000000"),
    "binary.vtk": (VTK.format("BINARY", BILLION), "declares 1000000000"),
    "cells.vtk": (VTK.format("ASCII", 1) + f"POLYGONS {BILLION} {4 * BILLION}\n3 0 0 0\n", "declares"),
    "text.vtp": (VTP.format("", "ascii", "0 0 0"), "declares 1,000,000,000"),
    "packed.vtp": (packed_vtp(2**9, len(BLOCK)), "too large"),
    "lying.vtp": (packed_vtp(2**9, 12), "does not unpack to the size"),
    "a.nii": (nifti(2000), "too large.*Crop"),
    "a.nii.gz": (gzip.compress(nifti(1600)) + ZEROS, "too large"),
    "far.nii.gz": (gzip.compress(nifti(4, offset=2**32 - 2**10)) + ZEROS, "too large"),
    "a.nrrd": (NRRD.format(1600, "gzip").encode() + ZEROS, "too large"),
    "lying.nrrd": (NRRD.format(4, "gzip").encode() + ZEROS, "unpacks to more"),
    "raw.nrrd": (NRRD.format(1000, "raw") + "abc", "truncated"),
    "large.png": (png(12_000), "too large"),
    "huge.png": (png(100_000), "too large"),
    "long.csv": ("\n" * (MAX_TABLE_LINES + 1), "too large"),
    "wide.csv": ("12," * 10**6, "too large.*in a line"),
    "a.npy": (npy(BILLION), "truncated"),
    "zip.npy": (archive(BILLION), "not a NumPy array"),
    "a.tps": (f"LM={BILLION}\n1 2\n", "announces 1000000000"),
    "a.json": ("[" * 100_000, "not Slicer's"),
    "a.fcsv": ("x" * 200_000, "field larger"),
    "a.zip": (archive(4 * BILLION), "too large"),
    "lying.zip": (archive(10), "damaged"),
}


def read(path):
    if path.suffix == ".npy":
        return read_cloud(argparse.Namespace(cloud=path, columns=None))
    return read_specimens([path]) if holds_specimens(path) else read_shape(path)


@pytest.mark.parametrize("name", CLAIMS)
def test_a_claim_costs_no_memory(save, name):
    content, cause = CLAIMS[name]
    path = save(name, content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read(path)
    tracemalloc.start()  # only now, so that imports do not count
    try:
        with pytest.raises(InputError):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "limit", "reader"),
    [
        ("a.ply", MAX_BYTES, read),
        ("a.xyz", MAX_TABLE_BYTES, read),
        ("a.tps", MAX_TABLE_BYTES, read),
        ("a.csv", MAX_TABLE_BYTES, read_table),
    ],
)
def test_a_file_past_the_limit_is_not_opened(tmp_path, name, limit, reader):
    with (tmp_path / name).open("wb") as file:
        file.truncate(limit + 1)
    with pytest.raises(InputError, match=f"too large.*limit is {limit:,}"):
        reader(tmp_path / name)
