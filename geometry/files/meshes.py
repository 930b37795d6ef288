"""A simulation's file: its tagged boundary cells, and a copy of it with more fields."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..shape import Shape
from .elements import Ragged
from .faults import PathLike, naming, reading, writing
from .formats import read_shape, write_shape
from .vtk_cells import Piece, of_dimension, to_shape
from .vtk_legacy import legacy_pieces
from .vtk_writer import read_dataset, write_dataset
from .vtk_xml import xml_pieces

_PIECES = {".vtk": legacy_pieces, ".vtu": xml_pieces, ".vtp": xml_pieces}
KEEP_FIELDS = (*_PIECES, ".ply")
_PARENT = "shapezoo_parent"


class Mesh(NamedTuple):
    """A file as simplices.

    Attributes:
        shape: Its cells of the highest dimension.
        parents: For each of them, the cell of the file that it was cut from.
        rim: Its cells of one dimension less, which meshers use to tag the boundary.
        cells: All the cells as the file lists them.
    """

    shape: Shape
    parents: np.ndarray
    rim: Shape | None
    cells: Ragged

    @classmethod
    def of(cls, shape: Shape) -> "Mesh":
        if shape.cells is None or shape.cells.shape[1] < 3:
            raise InputError(f"fields need a mesh of areas or volumes, and this is a {shape.kind}")
        count, width = shape.cells.shape
        return cls(
            shape,
            np.arange(count),
            None,
            Ragged(shape.cells.numpy(force=True).ravel(), np.full(count, width)),
        )


def read_mesh(path: PathLike) -> Mesh:
    if (suffix := Path(path).suffix.lower()) not in _PIECES:
        shape = read_shape(path)
        with naming(path):
            return Mesh.of(shape)
    with reading(path) as file:
        pieces = [piece for piece in _PIECES[suffix](file) if piece.points.size]
        cells: list[Ragged] = []
        first = 0
        for piece in pieces:
            before = sum(len(each.sizes) for each in cells)
            piece.on_cells[_PARENT] = before + np.arange(len(piece.types))
            cells.append(Ragged(piece.cells.values.astype(int) + first, piece.cells.sizes))
            first += len(piece.points)
        shape = Mesh.of(to_shape(pieces)).shape
        return Mesh(shape, shape.cell_fields.pop(_PARENT).numpy(), _rim(pieces, shape), Ragged.join(cells))


def _rim(pieces: list[Piece], shape: Shape) -> Shape | None:
    assert shape.cells is not None
    lower = [of_dimension(piece, shape.cells.shape[1] - 2) for piece in pieces]
    if not any(len(piece.types) for piece in lower):
        return None
    rim = to_shape(lower)
    del rim.cell_fields[_PARENT]
    return rim


def write_mesh(
    path: PathLike,
    source: PathLike,
    on_points: Mapping[str, np.ndarray],
    on_cells: Mapping[str, np.ndarray],
    warning: str = "",
) -> None:
    """Copy `source`, which `read_mesh` has read, with its own cells and data and with these fields as well.

    A field of the source that has one of their names is kept as NAME_given. A VTK file keeps a `warning`.
    """
    if Path(source).suffix.lower() not in _PIECES:
        shape = read_shape(source)
        fields = (
            {_spared(name, new, old): values for name, values in old.items()} | dict(new)
            for old, new in ((shape.point_fields, on_points), (shape.cell_fields, on_cells))
        )
        write_shape(path, Shape(shape.points, shape.cells, shape.weights, *fields))
        return
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonCore import vtkStringArray

    mesh = read_dataset(Path(source))
    for old, new in ((mesh.GetPointData(), on_points), (mesh.GetCellData(), on_cells)):
        names = list(map(old.GetArrayName, range(old.GetNumberOfArrays())))
        for name, values in new.items():
            if name in names:
                old.GetAbstractArray(name).SetName(_spared(name, new, names))
            array = numpy_to_vtk(values, deep=True)
            array.SetName(name)
            old.AddArray(array)
    if warning:
        text = vtkStringArray()
        text.SetName("shapezoo_warning")
        text.InsertNextValue(warning.encode("ascii", "replace").decode())
        mesh.GetFieldData().AddArray(text)
    if Path(path).suffix.lower() == ".vtu" and not mesh.IsA("vtkUnstructuredGrid"):
        import pyvista

        mesh = pyvista.wrap(mesh).cast_to_unstructured_grid()
    with writing(path) as temporary, naming(path):
        write_dataset(temporary, mesh)


def _spared(name: str, new: Mapping, old: Mapping | list[str]) -> str:
    if name in new:
        while name in new or name in old:
            name += "_given"
    return name
