"""VTK's many kinds of cell as segments, triangles or tetrahedra."""

from typing import Any

import numpy as np

from ..errors import InputError
from .elements import Ragged, as_indices
from .polygons import triangulate

_VERTICES, _POLYLINE, _STRIP, _POLYGON, _PIXEL, _TETRAHEDRON, _POLYHEDRON = 2, 4, 6, 7, 8, 10, 42
# By VTK's number for a linear cell: its dimension, and its number of points where that is fixed.
_DIMENSIONS = {0: 0, 1: 0, 2: 0, 3: 1, 4: 1} | dict.fromkeys(range(5, 10), 2)
_DIMENSIONS |= dict.fromkeys([*range(10, 17), _POLYHEDRON], 3)
_SIZES = {3: 2, 5: 3, 8: 4, 9: 4, 10: 4, 11: 8, 12: 8, 13: 6, 14: 5, 15: 10, 16: 12}


def simplices(mesh: Any, points: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
    """The cells of the highest dimension as simplices (None for a cloud), and the parent of each."""
    types, cells = _all_cells(mesh, len(points))
    present = np.unique(types).tolist()
    for kind in present:
        if kind not in _DIMENSIONS:
            raise InputError(f"cells of VTK type {kind} are not supported: save the mesh with linear cells")
        if kind in _SIZES and (cells.sizes[types == kind] != _SIZES[kind]).any():
            raise InputError(f"damaged: a cell of VTK type {kind} does not have {_SIZES[kind]} points")
    dimension = max((_DIMENSIONS[kind] for kind in present), default=0)
    present = [kind for kind in present if _DIMENSIONS[kind] == dimension]
    if dimension == 0:
        return None, np.empty(0, int)
    if dimension == 3 and present != [_TETRAHEDRON]:
        return _tetrahedra(mesh, points)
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


def _ragged(cell_array: Any, count: int) -> Ragged:
    """VTK checks none of this, and its filters crash on it."""
    from vtkmodules.util.numpy_support import vtk_to_numpy

    if cell_array is None or not cell_array.GetNumberOfCells():
        return Ragged(np.empty(0, int), np.empty(0, int))
    offsets = vtk_to_numpy(cell_array.GetOffsetsArray()).astype(np.int64)
    indices = vtk_to_numpy(cell_array.GetConnectivityArray())
    sizes = np.diff(offsets)
    if offsets[0] != 0 or offsets[-1] != len(indices) or (sizes < 0).any():
        raise InputError("damaged: the offsets of its cells do not match their points")
    return Ragged(as_indices(indices, count), sizes)


def _all_cells(mesh: Any, count: int) -> tuple[np.ndarray, Ragged]:
    """Each cell's type and points, in the order of the cell fields."""
    from vtkmodules.util.numpy_support import vtk_to_numpy

    if mesh.IsA("vtkPolyData"):
        parts = [
            _ragged(get(), count) for get in (mesh.GetVerts, mesh.GetLines, mesh.GetPolys, mesh.GetStrips)
        ]
        types = np.repeat([_VERTICES, _POLYLINE, _POLYGON, _STRIP], [len(part.sizes) for part in parts])
        return types, Ragged(*map(np.concatenate, zip(*parts, strict=True)))
    cells = _ragged(mesh.GetCells(), count)
    types = vtk_to_numpy(mesh.GetCellTypes()) if len(cells.sizes) else np.empty(0, int)
    if len(types) != len(cells.sizes):
        raise InputError("truncated or damaged: not every cell has a type")
    if _POLYHEDRON in types:
        _ragged(mesh.GetPolyhedronFaceLocations(), len(_ragged(mesh.GetPolyhedronFaces(), count).sizes))
    return types, cells


def _tetrahedra(mesh: Any, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """VTK's filter cuts the face between two cells the same way in both, which no fixed table does."""
    from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
    from vtkmodules.vtkFiltersGeneral import vtkDataSetTriangleFilter

    if not np.isfinite(points).all():
        raise InputError("a point is not finite")
    bare = mesh.NewInstance()
    bare.CopyStructure(mesh)
    bare.GetCellData().SetScalars(numpy_to_vtk(np.arange(mesh.GetNumberOfCells()), deep=True))
    cutter = vtkDataSetTriangleFilter()
    cutter.TetrahedraOnlyOn()
    cutter.SetInputData(bare)
    cutter.Update()
    cut = cutter.GetOutput()
    return _ragged(cut.GetCells(), len(points)).columns(4), vtk_to_numpy(
        cut.GetCellData().GetScalars()
    ).copy()
