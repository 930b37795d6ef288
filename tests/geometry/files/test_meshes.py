import struct
import subprocess
import sys

import numpy as np
import pytest
import pyvista as pv
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from shapezoo.geometry import InputError, Shape
from shapezoo.geometry.files import is_coordinate_table, is_mask, is_shape_file, read_shape, write_shape

HOLDS = {"ply": (1, 2, 3), "obj": (1, 2, 3), "off": (1, 2, 3), "vtp": (1, 2, 3)}
HOLDS |= {"vtk": (1, 2, 3, 4), "vtu": (1, 2, 3, 4)}
TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"


def signed_areas(shape):
    a, b, c = shape.points[shape.cells].unbind(1)
    return torch.linalg.cross(b - a, c - a)[:, 2] / 2


@pytest.mark.parametrize("suffix", HOLDS)
@given(data=st.data())
def test_round_trip_is_exact(save, suffix, data):
    bits, width = data.draw(st.sampled_from([32, 64])), data.draw(st.sampled_from(HOLDS[suffix]))
    numbers = st.floats(width=bits, allow_nan=False, allow_infinity=False)
    points = data.draw(arrays(f"float{bits}", (6, 3), elements=numbers))
    cells = None if width == 1 else data.draw(arrays(int, (4, width), elements=st.integers(0, 5)))
    path = save(f"shape.{suffix}", "")
    write_shape(path, Shape(points, cells))
    back = read_shape(path)
    assert back.points.tolist() == points.tolist()
    assert back.points.itemsize == (8 if suffix in ("obj", "off") else bits // 8)
    assert back.cells is None if cells is None else back.cells.tolist() == cells.tolist()


@pytest.mark.parametrize("suffix", ["ply", "vtk", "vtp", "VTU"])
@pytest.mark.parametrize("cells", [None, [[0, 1], [1, 3]], [[0, 1, 2], [0, 2, 3]]])
def test_fields_and_weights_come_back(tmp_path, suffix, cells):
    on_points = {"heat é": torch.rand(5).double(), "u": torch.rand(5, 3), "id": torch.arange(5) + 2**40}
    on_cells = {"part": torch.tensor([3, -7], dtype=torch.int32)} if cells else {}
    shape = Shape(
        torch.rand(5, 3, requires_grad=True), cells, torch.rand(2 if cells else 5), on_points, on_cells
    )
    write_shape(tmp_path / f"a.{suffix}", shape)
    back = read_shape(tmp_path / f"a.{suffix}")
    assert back.weights.equal(shape.weights)
    for found, written in ((back.point_fields, on_points), (back.cell_fields, on_cells)):
        assert {k: v.tolist() for k, v in found.items()} == {k: v.tolist() for k, v in written.items()}


@pytest.mark.parametrize("suffix", ["ply", "obj", "stl"])
def test_vtk_reads_what_we_write_and_we_what_it_writes(tmp_path, suffix):
    sphere, path = pv.Sphere(theta_resolution=7, phi_resolution=5), tmp_path / f"a.{suffix}"
    corners = sphere.points[sphere.regular_faces]
    write_shape(path, Shape(sphere.points, sphere.regular_faces))
    np.testing.assert_allclose(pv.read(path).points[pv.read(path).regular_faces], corners, atol=1e-7)
    for binary in (True, False):
        sphere.save(path, binary=binary)
        shape = read_shape(path)
        assert len(shape.points) == sphere.n_points
        np.testing.assert_allclose(shape.points[shape.cells], corners, atol=1e-6)


def test_obj_keeps_seams_unused_vertices_and_relative_indices(save):
    text = "\ufeff# a\r\nv 9 9 9\nv 0 0 0 1 0 0\n  v\t1 0 0\nv 0 1 0 # b\nvt 0 0\nvn 0 0 1\nusemtl f\n"
    text += "f -3/1/1 -2//1 \\\r\n -1/2\nv 1 1 0\nl 1 2\nf 3/7 -1 4"
    shape = read_shape(save("a.obj", text))
    assert shape.points[:, 0].tolist() == [9, 0, 1, 0, 1]
    assert shape.cells.tolist() == [[1, 2, 3], [2, 4, 3]]
    assert read_shape(save("a.obj", TRIANGLE + "l 1 2 3\nl -1 1\n")).cells.tolist() == [
        [0, 1],
        [1, 2],
        [2, 0],
    ]


@pytest.mark.parametrize("header", ["COFF\n# note\n4 2 0\n", "OFF4 2 0\n\n"])
def test_off_with_colours(save, header):
    body = "0 0 0 9 9 9 1\n1 0 0 9 9 9 1\n1 1 0 9 9 9 1\n0 1 0 9 9 9 1\n4 0 1 2 3 .5 .5 .5\n3 2 1 0\n"
    assert read_shape(save("a.off", header + body)).cells.tolist() == [[0, 1, 2], [0, 2, 3], [2, 1, 0]]


@pytest.mark.parametrize("form", ["ascii", "binary_big_endian"])
def test_ply_with_mixed_polygons(save, form):
    header = (
        f"ply\r\nformat {form} 1.0\nelement vertex 4\nproperty float x\nproperty float y\nproperty float z\n"
    )
    header += "element face 2\nproperty list uchar int vertex_index\nproperty short part\nend_header\n"
    values = [0, 0, 0, 1, 0, 0, 1, 1, 0, 0, 1, 0, 3, 2, 1, 0, -5, 4, 0, 1, 2, 3, 8]
    body = " ".join(map(str, values)).encode() if form == "ascii" else struct.pack(">12fB3ihB4ih", *values)
    shape = read_shape(save("a.ply", header.encode() + body))
    assert shape.cells.tolist() == [[2, 1, 0], [0, 1, 2], [0, 2, 3]]
    assert shape.cell_fields["part"].tolist() == [-5, 8, 8]


def test_stl_is_welded_in_order_of_appearance_and_keeps_precision(tmp_path):
    points = np.array([[0.1, 0, 0], [5, 5, 5], [0, 1, 0], [0, 0, 1], [-0.0, 0, 1]])
    write_shape(tmp_path / "a.stl", Shape(points, [[1, 3, 0], [4, 2, 0]]))
    shape = read_shape(tmp_path / "a.stl")
    assert shape.points.tolist() == points[[1, 3, 0, 2]].tolist()
    assert shape.cells.tolist() == [[0, 1, 2], [1, 3, 2]]


@given(radii=st.lists(st.integers(1, 9), min_size=4, max_size=24), sign=st.sampled_from([1, -1]))
def test_triangles_tile_a_concave_polygon(save, radii, sign):
    z = radii * np.exp(sign * 2j * np.pi * np.arange(len(radii)) / len(radii))
    text = "".join(f"v {p.real} {p.imag} {p.real / 2}\n" for p in z) + "f "
    areas = sign * signed_areas(read_shape(save("a.obj", text + " ".join(map(str, range(1, len(z) + 1))))))
    assert len(areas) == len(z) - 2
    assert areas.min() > -1e-12
    assert areas.sum() == pytest.approx(abs((z.conj() * np.roll(z, -1)).imag.sum()) / 2)


def test_a_corner_on_a_straight_side_gives_no_flat_triangle(save):
    shape = read_shape(save("a.obj", "v 0 0 0\nv 1 0 0\nv 2 0 0\nv 2 2 0\nv 0 2 0\nf 1 2 3 4 5\n"))
    assert signed_areas(shape).min() > 0
    assert signed_areas(shape).sum() == 4


def test_dim(tmp_path, save, refusal):
    flat = save("flat.obj", TRIANGLE + "f 1 2 3\n")
    assert (read_shape(flat).kind, read_shape(flat, dim=2).kind) == ("surface", "domain")
    assert "z runs from 0 to 1" in refusal(save("a.obj", TRIANGLE + "v 0 0 1\n"), dim=2)
    assert read_shape(save("a.csv", "1,2\n3,4\n"), dim=3).points.tolist() == [[1, 2, 0], [3, 4, 0]]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("a.stl", [[0, 1]]),
        ("a.stl", None),
        ("a.csv", [[0, 1], [0, 2]]),
        ("a.ply", [[0, 1, 2, 3]]),
        ("a.nii", None),
    ],
)
def test_writing_never_loses_cells_or_an_earlier_file(tmp_path, name, cells):
    (tmp_path / name).write_text("earlier")
    with pytest.raises(InputError, match=name):
        write_shape(tmp_path / name, Shape(torch.rand(4, 3), cells))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.ply", "", "empty"),
        ("a.obj", "# nothing\n", "empty"),
        ("a.obj", TRIANGLE + "f 1 2 4\n", "index out of range"),
        ("a.obj", TRIANGLE + "f 0 1 2\n", "index out of range"),
        ("a.obj", TRIANGLE + "f -4 1 2\n", "index out of range"),
        ("a.obj", TRIANGLE + "f 1 2 2.5\n", "not whole"),
        ("a.obj", TRIANGLE + "f 1 2", "truncated"),
        ("a.obj", TRIANGLE + "v nan 0 0\n", "not finite"),
        ("a.obj", TRIANGLE + "cstype bspline\ndeg 2\ncurv 0 1 1 2 3\n", "control points"),
        ("a.obj", "v 1,5 0 0\n", "'1,5'"),
        ("a.off", "OFF\n1000000000 0 0\n0 0 0\n", "1,000,000,000"),
        (
            "a.ply",
            "ply\nformat ascii 1.0\nelement vertex 1000000000\nproperty float x\nend_header\n1",
            "1,000,",
        ),
        ("a.stl", bytes(80) + struct.pack("<I", 10**9) + bytes(50), "1,000,000,000"),
        ("a.vtk", "# vtk\n\nASCII\nDATASET POLYDATA\nPOINTS 1000000000 float\n0 0 0\n", "1000000000"),
        ("a.step", "solid", "unknown format"),
    ],
)
def test_bad_files(save, refusal, name, content, cause):
    assert cause in refusal(save(name, content))


def test_missing_file_and_folder(tmp_path, refusal):
    assert "No such file" in refusal(tmp_path / "a.ply")
    (tmp_path / "a.ply").mkdir()
    assert refusal(tmp_path / "a.ply") == "not a file"


def test_names():
    assert all(map(is_shape_file, ["a.PLY", "b/c.v2.NII.GZ", "a.Csv", "a.jpeg"]))
    assert not any(map(is_shape_file, [".DS_Store", "b/._x.ply", "~$x.csv", "a.gz", "Thumbs.db"]))
    assert [is_mask(name) for name in ("a.nii.gz", "a.PNG", "a.ply")] == [True, True, False]
    assert [is_coordinate_table(name) for name in ("a.xyz", "a.obj")] == [True, False]


def test_reading_meshes_and_tables_needs_no_heavy_library(tmp_path):
    paths = [tmp_path / f"a.{suffix}" for suffix in [*HOLDS, "csv"]]
    for path in paths:
        write_shape(path, Shape(torch.rand(4, 3)))
    code = (
        "import sys; from shapezoo.geometry.files import read_shape; [read_shape(p) for p in sys.argv[1:]];"
        "assert not {'vtkmodules', 'pandas', 'nibabel', 'skimage', 'PIL'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, *paths], check=True)
