"""Legacy VTK, VTP and VTU files, through VTK's own writers."""

import html
from pathlib import Path
from typing import Any

import numpy as np

from ..shape import Shape
from .elements import Ragged, points_3d, stored_fields
from .vtk_cells import complaints, vtk_cell_array, vtk_points

_SIMPLEX_TYPES = {1: 1, 2: 3, 3: 5, 4: 10}  # VTK's number for a vertex, line, triangle and tetrahedron


def write_vtk(path: Path, shape: Shape) -> None:
    unstructured = path.suffix.lower() == ".vtu" or (shape.kind == "domain" and shape.dim == 3)
    write_dataset(path, _dataset(shape, unstructured))


def read_dataset(path: Path) -> Any:
    """To write it again. VTK's reader keeps what ours pass over, such as text, and is safe after them."""
    from vtkmodules.vtkIOLegacy import vtkDataSetReader
    from vtkmodules.vtkIOXML import vtkXMLGenericDataObjectReader

    reader: Any = vtkDataSetReader() if path.suffix.lower() == ".vtk" else vtkXMLGenericDataObjectReader()
    if reader.IsA("vtkDataReader"):
        for kind in ("Scalars", "ColorScalars", "Vectors", "Normals", "Tensors", "TCoords", "Fields"):
            getattr(reader, f"ReadAll{kind}On")()
    reader.SetFileName(str(path))
    reader.Update()
    return reader.GetOutput()


def write_dataset(path: Path, mesh: Any) -> None:
    """The mesh is of no further use: its fields may be renamed."""
    from vtkmodules.vtkIOLegacy import vtkPolyDataWriter, vtkUnstructuredGridWriter
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter, vtkXMLUnstructuredGridWriter

    suffix, unstructured = path.suffix.lower(), mesh.IsA("vtkUnstructuredGrid")
    writer: Any
    if suffix == ".vtk":
        writer = vtkUnstructuredGridWriter() if unstructured else vtkPolyDataWriter()
        writer.SetFileTypeToBinary()
        writer.SetFileVersion(42)  # Much of the software that wants legacy files cannot read version 5.
    else:
        writer = vtkXMLUnstructuredGridWriter() if unstructured else vtkXMLPolyDataWriter()
        writer.SetDataModeToBinary()
        writer.SetCompressionLevel(1)  # VTK's default takes three times as long, for a file 1% smaller.
        # VTK puts a name such as "T<0" into the XML as it stands, and no reader could open that.
        for fields in (mesh.GetPointData(), mesh.GetCellData(), mesh.GetFieldData()):
            for array in map(fields.GetAbstractArray, range(fields.GetNumberOfArrays())):
                array.SetName(array.GetName() and html.escape(array.GetName()))
    writer.SetInputData(mesh)
    writer.WriteToOutputStringOn()  # VTK can overlook a full disk, and Python does not.
    with complaints("cannot be written"):
        writer.Write()
    content = writer.GetOutputStdString() if suffix == ".vtk" else writer.GetOutputString()
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def _dataset(shape: Shape, unstructured: bool) -> Any:
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonDataModel import vtkPolyData, vtkUnstructuredGrid

    # Viewers draw nothing of a cloud without a vertex cell on each point.
    indices = np.arange(len(shape.points))[:, None] if shape.cells is None else shape.cells.numpy()
    width = indices.shape[1]
    cells = vtk_cell_array(Ragged(indices.ravel(), np.full(len(indices), width)))
    mesh: Any = vtkUnstructuredGrid() if unstructured else vtkPolyData()
    mesh.SetPoints(vtk_points(points_3d(shape)))
    if unstructured:
        mesh.SetCells(_SIMPLEX_TYPES[width], cells)
    else:
        (mesh.SetVerts, mesh.SetLines, mesh.SetPolys)[width - 1](cells)
    for attributes, fields in zip(
        (mesh.GetPointData(), mesh.GetCellData()), stored_fields(shape), strict=True
    ):
        for name, values in fields.items():
            array = numpy_to_vtk(values, deep=True)
            array.SetName(name)
            attributes.AddArray(array)
    return mesh
