"""Our readers against VTK's writers, in each of their modes."""

import itertools

import numpy as np
import pytest
import pyvista as pv
from pyvista.examples import cells
from vtkmodules.vtkIOLegacy import vtkDataSetWriter, vtkPolyDataWriter, vtkUnstructuredGridWriter
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter, vtkXMLUnstructuredGridWriter

from shapezoo.geometry.files import read_shape


@pytest.fixture
def mixed():
    """A vertex, a polyline, a quad, a triangle and a strip, with every kind of attribute."""
    points = np.array([[x, y, 0.0] for x in range(4) for y in range(2)])
    faces, strips = [4, 0, 2, 3, 1, 3, 2, 4, 3], [4, 5, 4, 7, 6]
    mesh = pv.PolyData(points, verts=[1, 0], lines=[3, 0, 1, 2], faces=faces, strips=strips)
    mesh.point_data["heat flux"] = points[:, 0].astype("f4")
    mesh.point_data.set_vectors(points * 2, "u")
    mesh.point_data["note"] = ["", "a b", "c" * 70, *"defgh"]
    mesh.point_data.active_texture_coordinates = points[:, :2]
    mesh.cell_data["part"] = np.arange(5) * 10
    mesh.field_data["time"] = [0.5]
    mesh.GetPointData().GetArray("u").SetComponentName(1, "up")
    mesh.GetPoints().GetData().GetRange(-1)  # leaves METADATA in the file
    return mesh


def check(shape, mesh):
    assert shape.points.tolist() == mesh.points.tolist()
    assert shape.cells.tolist() == [[0, 2, 3], [0, 3, 1], [2, 4, 3], [5, 4, 7], [7, 4, 6]]
    assert shape.cell_fields["part"].tolist() == [20, 20, 30, 40, 40]
    for name in ("heat flux", "u"):
        assert shape.point_fields[name].tolist() == mesh[name].tolist()


def write(writer, mesh, path):
    writer.SetInputData(mesh)
    writer.SetFileName(str(path))
    assert writer.Write()
    return path


@pytest.mark.parametrize(
    ("version", "mode", "grid"), list(itertools.product([42, 51], [1, 2], [False, True]))
)
def test_legacy(tmp_path, mixed, version, mode, grid):
    writer = vtkUnstructuredGridWriter() if grid else vtkPolyDataWriter()
    writer.SetFileVersion(version)
    writer.SetFileType(mode)
    check(
        read_shape(write(writer, mixed.cast_to_unstructured_grid() if grid else mixed, tmp_path / "a.vtk")),
        mixed,
    )


@pytest.mark.parametrize("mode", ["Ascii", "Binary", "Appended", "Raw"])
@pytest.mark.parametrize("compressor", ["None", "ZLib", "LZMA"])
@pytest.mark.parametrize("grid", [False, True])
def test_xml(tmp_path, mixed, mode, compressor, grid):
    writer = vtkXMLUnstructuredGridWriter() if grid else vtkXMLPolyDataWriter()
    getattr(writer, f"SetDataModeTo{mode.replace('Raw', 'Appended')}")()
    getattr(writer, f"SetCompressorTypeTo{compressor}")()
    writer.SetEncodeAppendedData(mode != "Raw")
    writer.SetBlockSize(64)
    if grid:
        writer.SetHeaderTypeToUInt64()
        writer.SetByteOrderToBigEndian()
    mesh, name = (mixed.cast_to_unstructured_grid(), "a.vtu") if grid else (mixed, "a.vtp")
    check(read_shape(write(writer, mesh, tmp_path / name)), mixed)


def test_pieces_are_joined(save):
    piece = """<Piece NumberOfPoints="2" NumberOfLines="1">
        <Points><DataArray type="Float32" NumberOfComponents="3">0 0 0 1 1 1</DataArray></Points>
        <Lines><DataArray type="Int32" Name="connectivity">1 0</DataArray>
        <DataArray type="Int32" Name="offsets">2</DataArray></Lines></Piece>"""
    path = save("a.vtp", f'<VTKFile type="PolyData"><PolyData>{piece * 2}</PolyData></VTKFile>')
    assert read_shape(path).cells.tolist() == [[1, 0], [3, 2]]


@pytest.mark.parametrize(
    "kind", ["Voxel", "Hexahedron", "Wedge", "Pyramid", "PentagonalPrism", "Tetrahedron"]
)
def test_solid_cells_keep_their_volume(tmp_path, kind):
    mesh = getattr(cells, kind)()
    mesh.save(tmp_path / "a.vtu")
    shape = read_shape(tmp_path / "a.vtu")
    corners = shape.points[shape.cells].numpy()
    volumes = np.abs(np.linalg.det(corners[:, 1:] - corners[:, :1])) / 6
    assert volumes.sum() == pytest.approx(abs(mesh.volume), rel=1e-5)


def test_neighbouring_boxes_are_cut_alike(tmp_path):
    mesh = pv.ImageData(dimensions=(4, 3, 3)).cast_to_unstructured_grid()
    mesh.cell_data["centre"] = mesh.cell_centers().points
    mesh.save(tmp_path / "a.vtu")
    shape = read_shape(tmp_path / "a.vtu")
    assert shape.points.tolist() == mesh.points.tolist()
    assert len(shape.boundary().cells) == 2 * 2 * (6 + 6 + 4)
    assert (shape.points[shape.cells].mean(1) - shape.cell_fields["centre"]).abs().max() < 0.5


def test_pixels_do_not_cross_themselves(tmp_path):
    pv.ImageData(dimensions=(2, 2, 1)).cast_to_unstructured_grid().save(tmp_path / "a.vtu")
    assert read_shape(tmp_path / "a.vtu").cells.tolist() == [[0, 1, 3], [0, 3, 2]]


def test_what_is_not_supported_is_named(tmp_path, refusal):
    cells.QuadraticTriangle().save(tmp_path / "a.vtu")
    assert "type 22" in refusal(tmp_path / "a.vtu")
    image = write(vtkDataSetWriter(), pv.ImageData(dimensions=(2, 2, 2)), tmp_path / "a.vtk")
    assert "STRUCTURED_POINTS" in refusal(image)


def test_real_spines_agree_with_vtk(real_folder):
    for path in sorted(real_folder("spines").glob("*.vtk"))[::20]:
        shape, mesh = read_shape(path), pv.read(path)
        assert np.array_equal(shape.points, mesh.points)
        assert np.array_equal(shape.cells, mesh.regular_faces)


@pytest.mark.parametrize(
    ("source", "result"), [("vtk", "vtk"), ("vtu", "vtu"), ("VTP", "vtp"), ("vtk", "vtu")]
)
def test_a_copy_with_more_fields_keeps_the_sources_own(source, result, tmp_path):
    import pyvista

    from shapezoo.geometry.files.meshes import write_mesh

    mesh = pyvista.Plane(i_resolution=2, j_resolution=1)
    mesh.point_data["u"], mesh.cell_data["part"] = np.arange(6.0), ["left", "right"]
    (mesh.cast_to_unstructured_grid() if source == "vtu" else mesh).save(tmp_path / f"in.{source.lower()}")
    path = (tmp_path / f"in.{source.lower()}").rename(tmp_path / f"a.{source}")
    write_mesh(tmp_path / f"b.{result}", path, {"u": np.eye(6)[:, :2]}, {"q": np.array([3.0, 4.0])}, "odd")
    copy = pyvista.read(tmp_path / f"b.{result}")
    assert copy["u"].tolist() == np.eye(6)[:, :2].tolist()
    assert copy["u_given"].tolist() == list(range(6))
    assert (copy["q"].tolist(), copy["part"].tolist()) == ([3, 4], ["left", "right"])
    assert (copy["Normals"] == mesh["Normals"]).all()
    assert copy.field_data["shapezoo_warning"].tolist() == ["odd"]
