"""VTK's many kinds of cell as segments, triangles or tetrahedra."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..shape import Shape
from .elements import Fields, Ragged, as_indices, with_fields
from .polygons import triangulate

_STRIP, _PIXEL, _TETRAHEDRON = 6, 8, 10
POLYDATA_TYPES = {"Verts": 2, "Lines": 4, "Polys": 7, "Strips": _STRIP}  # in the order of the cell fields
# By VTK's number for a linear cell: its dimension, and its number of points where that is fixed.
_DIMENSIONS = {0: 0, 1: 0, 2: 0, 3: 1, 4: 1} | dict.fromkeys(range(5, 10), 2)
_DIMENSIONS |= dict.fromkeys(range(10, 17), 3)
_SIZES = {3: 2, 5: 3, 8: 4, 9: 4, 10: 4, 11: 8, 12: 8, 13: 6, 14: 5, 15: 10, 16: 12}


class Piece(NamedTuple):
    """A data set as a file has it, not yet checked."""

    points: np.ndarray
    types: np.ndarray
    cells: Ragged
    on_points: Fields
    on_cells: Fields


def of_dimension(piece: Piece, dimension: int) -> Piece:
    """The piece with only its cells of one dimension."""
    keep = np.isin(piece.types, [kind for kind, each in _DIMENSIONS.items() if each == dimension])
    on_cells = {name: values[keep] for name, values in piece.on_cells.items()}
    return Piece(piece.points, piece.types[keep], piece.cells.select(keep), piece.on_points, on_cells)


def from_offsets(ends: np.ndarray, indices: np.ndarray) -> Ragged:
    sizes = np.diff(ends, prepend=0)
    if not ((ends >= 0) & (ends <= len(indices)) & (sizes >= 0)).all() or sizes.astype(int).sum() != len(
        indices
    ):
        raise InputError("damaged: the offsets of its cells do not match their points")
    return Ragged(indices, sizes.astype(int))


def polydata_cells(sections: Mapping[str, Ragged]) -> tuple[np.ndarray, Ragged]:
    """The types and cells of the sections of POLYDATA, as an unstructured grid has them."""
    parts = [sections.get(name, Ragged(np.empty(0, int), np.empty(0, int))) for name in POLYDATA_TYPES]
    return np.repeat(list(POLYDATA_TYPES.values()), [len(part.sizes) for part in parts]), Ragged.join(parts)


def to_shape(pieces: Sequence[Piece]) -> Shape:
    """Join the pieces of a file, and keep the cells of the highest dimension, with their fields."""
    pieces = [piece for piece in pieces if piece.points.size]
    if not pieces:
        raise InputError("the shape is empty: it has no points")
    parts, start = [], 0
    for points, types, cells, on_points, on_cells in pieces:
        if points.shape[1:] != (3,) or len(types) != len(cells.sizes):
            raise InputError("truncated or damaged: each point needs three coordinates, and each cell a type")
        for fields, rows in ((on_points, len(points)), (on_cells, len(types))):
            for name, values in fields.items():
                if len(values) != rows:
                    raise InputError(
                        f"truncated or damaged: field {name!r} has {len(values)} rows, not {rows}"
                    )
        parts.append(Ragged(as_indices(cells.values, len(points)) + start, cells.sizes))
        start += len(points)
    points = np.concatenate([piece.points for piece in pieces])
    simplices, parents = _simplices(points, np.concatenate([p.types for p in pieces]), Ragged.join(parts))
    on_cells = {} if simplices is None else _common([piece.on_cells for piece in pieces])
    on_cells = {name: values[parents] for name, values in on_cells.items()}
    return with_fields(points, simplices, _common([piece.on_points for piece in pieces]), on_cells)


def _common(fields: list[Fields]) -> Fields:
    if len({frozenset((name, values.shape[1:]) for name, values in each.items()) for each in fields}) > 1:
        raise InputError("damaged: its pieces do not have the same fields")
    return {name: np.concatenate([each[name] for each in fields]) for name in fields[0]}


def _simplices(points: np.ndarray, types: np.ndarray, cells: Ragged) -> tuple[np.ndarray | None, np.ndarray]:
    """The cells of the highest dimension as simplices (None for a cloud), and the parent of each."""
    present = np.unique(types).tolist()
    for kind in present:
        if kind not in _DIMENSIONS:
            raise InputError(f"cells of VTK type {kind} are curved, polyhedral or unknown: tetrahedralize it")
        if kind in _SIZES and (cells.sizes[types == kind] != _SIZES[kind]).any():
            raise InputError(f"damaged: a cell of VTK type {kind} does not have {_SIZES[kind]} points")
    dimension = max((_DIMENSIONS[kind] for kind in present), default=0)
    present = [kind for kind in present if _DIMENSIONS[kind] == dimension]
    if dimension == 0:
        return None, np.empty(0, int)
    if dimension == 3 and present != [_TETRAHEDRON]:
        return _tetrahedra(points, types, cells, np.isin(types, present))
    pieces, parents = [], []
    for kind in present:
        piece, rows = _split(kind, cells.select(types == kind), points)
        pieces.append(piece)
        parents.append(np.flatnonzero(types == kind)[rows])
    order = np.concatenate(parents).argsort(kind="stable")
    return np.concatenate(pieces)[order], np.concatenate(parents)[order]


def _split(kind: int, cells: Ragged, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if kind == _TETRAHEDRON:
        return cells.windows(4)
    if _DIMENSIONS[kind] == 1:
        return cells.windows(2)
    if kind == _STRIP:
        triangles, rows = cells.windows(3)
        odd = (np.arange(len(rows)) - np.searchsorted(rows, rows)) % 2 == 1
        return np.where(odd[:, None], triangles[:, [1, 0, 2]], triangles), rows
    if kind == _PIXEL:
        cells = Ragged(cells.columns(4)[:, [0, 1, 3, 2]].ravel(), cells.sizes)
    return triangulate(points, cells)


def _tetrahedra(
    points: np.ndarray, types: np.ndarray, cells: Ragged, solid: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """VTK's filter cuts the face between two cells the same way in both, which no fixed table does."""
    from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
    from vtkmodules.vtkCommonDataModel import vtkUnstructuredGrid
    from vtkmodules.vtkFiltersGeneral import vtkDataSetTriangleFilter

    grid: Any = vtkUnstructuredGrid()
    grid.SetPoints(vtk_points(Shape(points).points.numpy()))
    grid.SetCells(numpy_to_vtk(types[solid].astype("u1"), deep=True), vtk_cell_array(cells.select(solid)))
    grid.GetCellData().SetScalars(numpy_to_vtk(np.flatnonzero(solid), deep=True))
    cutter = vtkDataSetTriangleFilter()
    cutter.SetInputData(grid)
    with complaints("its cells are damaged"):
        cutter.Update()
    cut = cutter.GetOutput()
    tetrahedra = vtk_to_numpy(cut.GetCells().GetConnectivityArray()).reshape(-1, 4)
    return tetrahedra, vtk_to_numpy(cut.GetCellData().GetScalars())


def vtk_points(points: np.ndarray) -> Any:
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonCore import vtkPoints

    wrapped = vtkPoints()
    wrapped.SetData(numpy_to_vtk(points, deep=True))
    return wrapped


def vtk_cell_array(cells: Ragged) -> Any:
    from vtkmodules.util.numpy_support import numpy_to_vtkIdTypeArray
    from vtkmodules.vtkCommonDataModel import vtkCellArray

    wrapped = vtkCellArray()
    offsets = np.append(cells.starts, len(cells.values))
    wrapped.SetData(
        *(numpy_to_vtkIdTypeArray(a.astype(np.int64), deep=True) for a in (offsets, cells.values))
    )
    return wrapped


@contextmanager
def complaints(fault: str) -> Iterator[None]:
    """Raise what VTK would only print."""
    from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkStringOutputWindow

    window, before = vtkStringOutputWindow(), vtkOutputWindow.GetInstance()
    verbosity = vtkLogger.GetCurrentVerbosityCutoff()
    vtkOutputWindow.SetInstance(window)
    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
    try:
        yield
    finally:
        vtkOutputWindow.SetInstance(before)
        vtkLogger.SetStderrVerbosity(verbosity)
    if output := window.GetOutput():
        message = re.sub(r"^.*\n(\w+ \(0x\w+\): )?", "", output.strip()).partition("\n")[0]
        raise InputError(f"{fault} (VTK says {message.strip()[:100]!r})")
