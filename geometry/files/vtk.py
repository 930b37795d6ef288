"""Legacy VTK, VTP and VTU files, through VTK's own readers and writers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..shape import Shape
from .elements import Fields, points_3d, stored_fields, with_fields
from .faults import MAX_ELEMENTS, check_limit
from .vtk_cells import simplices

_SIMPLEX_TYPES = {1: 1, 2: 3, 3: 5, 4: 10}  # VTK's number for a vertex, line, triangle and tetrahedron
_MAX_COMPRESSION = 1100  # zlib's best


@contextmanager
def _complaints(fault: str) -> Iterator[None]:
    """Raise what VTK would print. On a truncated file it only warns, and returns whatever was in memory."""
    from vtkmodules.vtkCommonCore import vtkLogger, vtkObject, vtkOutputWindow, vtkStringOutputWindow

    window, before = vtkStringOutputWindow(), vtkOutputWindow.GetInstance()
    verbosity, display = vtkLogger.GetCurrentVerbosityCutoff(), vtkObject.GetGlobalWarningDisplay()
    vtkOutputWindow.SetInstance(window)
    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
    vtkObject.SetGlobalWarningDisplay(1)
    try:
        yield
    finally:
        vtkOutputWindow.SetInstance(before)
        vtkLogger.SetStderrVerbosity(verbosity)
        vtkObject.SetGlobalWarningDisplay(display)
    if output := window.GetOutput():  # bytes, if it quotes some that are not text
        text = output.decode("latin-1") if isinstance(output, bytes) else output
        message = re.sub(r"^.*\n(\w+ \(0x\w+\): )?", "", text.strip()).partition("\n")[0]
        raise InputError(f"{fault} (VTK says {message.strip()[:100]!r})")


def read_vtk(path: Path) -> Shape:
    from vtkmodules.util.numpy_support import vtk_to_numpy

    data = path.read_bytes()
    reader = _xml_reader(data) if b"<VTKFile" in data[:4096] else _legacy_reader(data)
    reader.SetFileName(str(path))
    with _complaints("truncated or damaged"):
        reader.Update()
    mesh = reader.GetOutput()
    if not mesh.GetNumberOfPoints():
        raise InputError("the shape is empty: it has no points")
    points = vtk_to_numpy(mesh.GetPoints().GetData())
    on_points = _fields(mesh.GetPointData(), len(points))
    on_cells = _fields(mesh.GetCellData(), mesh.GetNumberOfCells())
    with _complaints("its cells are damaged"):
        cells, parents = simplices(mesh, points)
    on_cells = {} if cells is None else {name: values[parents] for name, values in on_cells.items()}
    return with_fields(points, cells, on_points, on_cells)


def _legacy_reader(data: bytes) -> Any:
    from vtkmodules.vtkIOLegacy import vtkPolyDataReader, vtkUnstructuredGridReader

    dataset = re.search(rb"\n\s*dataset\s+(polydata|unstructured_grid)\s", data[:4096].lower())
    if not dataset:
        raise InputError("truncated, or not a VTK file of POLYDATA or an UNSTRUCTURED_GRID")
    # VTK sets memory aside for whatever a header claims, and aborts the process if it cannot.
    sections = rb"POINTS|VERTICES|LINES|POLYGONS|TRIANGLE_STRIPS|CELLS|CELL_TYPES|POINT_DATA|CELL_DATA"
    for name, *counts in re.findall(rb"\n *(" + sections + rb") +(\d{1,30})(?: +(\d{1,30}))?", data.upper()):
        if (count := max(int(count or 0) for count in counts)) > len(data):
            raise InputError(f"truncated: it declares {count:,} of {name.decode()} in {len(data):,} bytes")
    reader = vtkPolyDataReader() if dataset[1] == b"polydata" else vtkUnstructuredGridReader()
    for attribute in ("Scalars", "Vectors", "Normals", "Tensors", "ColorScalars", "TCoords", "Fields"):
        getattr(reader, f"ReadAll{attribute}On")()
    return reader


def _xml_reader(data: bytes) -> Any:
    from vtkmodules.vtkIOXML import vtkXMLPolyDataReader, vtkXMLUnstructuredGridReader

    dataset = re.search(rb"<VTKFile[^>]*\stype\s*=\s*[\"'](PolyData|UnstructuredGrid)[\"']", data[:4096])
    if not dataset:
        raise InputError("truncated, or not a VTK file of PolyData or an UnstructuredGrid")
    if b"</VTKFile>" not in data[-4096:]:
        raise InputError("truncated: it does not end with </VTKFile>")
    for name, digits in re.findall(rb"NumberOf(\w+)\s*=\s*[\"']\s*(\d{1,30})", data):
        limit = min(MAX_ELEMENTS, _MAX_COMPRESSION * len(data))
        check_limit(int(digits), limit, f"{name.decode().lower()} declared in {len(data):,} bytes")
    return vtkXMLPolyDataReader() if dataset[1] == b"PolyData" else vtkXMLUnstructuredGridReader()


def _fields(attributes: Any, rows: int) -> Fields:
    from vtkmodules.util.numpy_support import vtk_to_numpy

    fields = {}
    for i in range(attributes.GetNumberOfArrays()):
        array = attributes.GetArray(i)  # None for text, which no tensor holds
        if array is not None and array.GetName() and not array.IsA("vtkBitArray"):
            name = array.GetName()
            name = name.decode("latin-1") if isinstance(name, bytes) else name
            if array.GetNumberOfTuples() != rows:
                raise InputError(f"damaged: field {name!r} has {array.GetNumberOfTuples()} rows, not {rows}")
            fields[name] = vtk_to_numpy(array)
    return fields


def write_vtk(path: Path, shape: Shape) -> None:
    from vtkmodules.vtkIOLegacy import vtkPolyDataWriter, vtkUnstructuredGridWriter
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter, vtkXMLUnstructuredGridWriter

    suffix = path.suffix.lower()
    unstructured = suffix == ".vtu" or (shape.kind == "domain" and shape.dim == 3)
    writer: Any
    if suffix == ".vtk":
        writer = vtkUnstructuredGridWriter() if unstructured else vtkPolyDataWriter()
        writer.SetFileTypeToBinary()
        writer.SetFileVersion(42)  # Much of the software that wants legacy files cannot read version 5.
    else:
        writer = vtkXMLUnstructuredGridWriter() if unstructured else vtkXMLPolyDataWriter()
        writer.SetDataModeToBinary()
    writer.SetInputData(_dataset(shape, unstructured))
    writer.SetFileName(str(path))
    with _complaints("cannot be written"):
        written = writer.Write()
    if not written or writer.GetErrorCode():
        raise InputError("cannot be written: is the disk full?")


def _dataset(shape: Shape, unstructured: bool) -> Any:
    from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
    from vtkmodules.vtkCommonCore import vtkPoints
    from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData, vtkUnstructuredGrid

    # Viewers draw nothing of a cloud without a vertex cell on each point.
    indices = np.arange(len(shape.points))[:, None] if shape.cells is None else shape.cells.numpy()
    width = indices.shape[1]
    points, cells = vtkPoints(), vtkCellArray()
    points.SetData(numpy_to_vtk(points_3d(shape), deep=True))
    offsets = np.arange(0, indices.size + 1, width)
    cells.SetData(*(numpy_to_vtkIdTypeArray(array, deep=True) for array in (offsets, indices.ravel())))
    mesh: Any = vtkUnstructuredGrid() if unstructured else vtkPolyData()
    mesh.SetPoints(points)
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
