"""One reader and one writer for every format, chosen by the suffix."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from ..errors import InputError
from ..shape import Shape
from .coordinates import read_points, write_points
from .faults import PathLike, naming, reading, writing
from .images import read_image
from .obj import read_obj, read_off, write_obj, write_off
from .outlines import TableKind, from_points, guess_kind
from .ply import read_ply, write_ply
from .stl import read_stl, write_stl
from .volumes import Label, read_nifti, read_nrrd
from .vtk_legacy import read_legacy
from .vtk_writer import write_vtk
from .vtk_xml import read_xml

_CELL_NAMES = {1: "a point cloud", 2: "segments", 3: "triangles", 4: "tetrahedra"}


class _Writer(NamedTuple):
    write: Callable[[Path, Shape], None]
    widths: tuple[int, ...]  # the cells that the format holds, by their number of points


_TABLES = (".csv", ".tsv", ".txt", ".dat", ".xy", ".xyz")
_MESHES = {".ply": read_ply, ".obj": read_obj, ".off": read_off, ".stl": read_stl}
_MESHES |= {".vtk": read_legacy, ".vtp": read_xml, ".vtu": read_xml}
_MASKS = {".nii": read_nifti, ".nii.gz": read_nifti, ".nrrd": read_nrrd}
_MASKS |= dict.fromkeys((".png", ".tif", ".tiff", ".bmp", ".jpg", ".jpeg"), read_image)
_READ = (*_MESHES, *_TABLES, *_MASKS)
_STRAYS = {
    "thumbs.db",
    "desktop.ini",
    "icon\r",
    "__macosx",
    "@eadir",
    "$recycle.bin",
    "system volume information",
}
_WRITERS = {
    ".ply": _Writer(write_ply, (1, 2, 3)),
    ".obj": _Writer(write_obj, (1, 2, 3)),
    ".off": _Writer(write_off, (1, 2, 3)),
    ".stl": _Writer(write_stl, (3,)),
    ".vtk": _Writer(write_vtk, (1, 2, 3, 4)),
    ".vtp": _Writer(write_vtk, (1, 2, 3)),
    ".vtu": _Writer(write_vtk, (1, 2, 3, 4)),
} | dict.fromkeys(_TABLES, _Writer(write_points, (1, 2)))


def _suffix(path: PathLike) -> str:
    return ".nii.gz" if Path(path).name.lower().endswith(".nii.gz") else Path(path).suffix.lower()


def without_format(name: str) -> str:
    """A shape file's name without its suffix, which may be .nii.gz. Any other name stays whole."""
    return name[: -len(suffix)] if (suffix := _suffix(name)) in _READ else name


def is_stray(path: PathLike) -> bool:
    """Whether a file or folder is hidden, or one that an operating system or an office program leaves."""
    name = Path(path).name
    return (name.startswith((".", "~$")) and name != "..") or name.lower() in _STRAYS


def is_coordinate_table(path: PathLike) -> bool:
    """Whether the name is that of a table, to which `kind` applies."""
    return not is_stray(path) and _suffix(path) in _TABLES


def is_mask(path: PathLike) -> bool:
    """Whether the name is that of a volume or an image, to which `label` applies."""
    return not is_stray(path) and _suffix(path) in _MASKS


def is_shape_file(path: PathLike) -> bool:
    """Whether `read_shape` knows the suffix, and the file is not a hidden or system one. It is not opened."""
    return not is_stray(path) and _suffix(path) in _READ


def read_shape(
    path: PathLike, *, kind: TableKind | None = None, label: Label = None, dim: int | None = None
) -> Shape:
    """Read a mesh, a coordinate table or a mask. Vertices keep their order, and polygons become triangles.

    Args:
        path: The file, whose suffix gives the format.
        kind: What a coordinate table holds: "closed", "open" or "cloud". By default it is guessed.
        label: The value or values to take from a mask. By default, all but the background.
        dim: 2 drops z from a shape that is flat in z; 3 gives a 2D shape z = 0.

    Raises:
        InputError: As "<path>: <cause>", for any fault in the file.
    """
    suffix = _suffix(path)
    with reading(path) as file:
        if suffix in _TABLES:
            points = torch.from_numpy(np.ascontiguousarray(read_points(file)))
            shape = from_points(points, kind or guess_kind(points))
        elif suffix in _MESHES:
            shape = _MESHES[suffix](file)
        elif suffix in _MASKS:
            shape = _MASKS[suffix](file, label)
        else:
            raise InputError(f"unknown format; these can be read: {' '.join(_READ)}")
        return shape if dim in (None, shape.dim) else _in_dimension(shape, dim)


def _in_dimension(shape: Shape, dim: int | None) -> Shape:
    if dim == 3:
        points = torch.nn.functional.pad(shape.points, (0, 1))
    elif dim == 2:
        low, high = shape.points.aminmax(dim=0)
        if high[2] - low[2] > 1e-6 * (high - low).max():
            raise InputError(f"expected a 2D shape, but z runs from {low[2]:g} to {high[2]:g}")
        points = shape.points[:, :2].contiguous()
    else:
        raise InputError(f"dim must be 2 or 3, not {dim!r}")
    return Shape(points, shape.cells, shape.weights, shape.point_fields, shape.cell_fields)


def check_format(suffix: str, shape: Shape) -> None:
    """Refuse a format, such as "stl" or ".stl", that cannot hold the shape. Nothing is written."""
    suffix = "." + suffix.lower().removeprefix(".")
    width = 1 if shape.cells is None else shape.cells.shape[1]
    if suffix not in _WRITERS:
        raise InputError(f"unknown format; these can be written: {' '.join(_WRITERS)}")
    if width not in _WRITERS[suffix].widths:
        able = " ".join(other for other, writer in _WRITERS.items() if width in writer.widths)
        raise InputError(f"{suffix} cannot hold {_CELL_NAMES[width]}; these can: {able}")
    if shape.dim not in (2, 3):
        raise InputError(f"files hold 2D or 3D points, not {shape.dim}D")


def write_shape(path: PathLike, shape: Shape) -> None:
    """Write a shape atomically, in the format of the suffix. PLY and the VTK formats keep fields and weights.

    Raises:
        InputError: If the format would lose the shape's cells, or the file cannot be written.
    """
    suffix = _suffix(path)
    with naming(path):
        check_format(suffix, shape)
        dtype = torch.promote_types(shape.points.dtype, torch.float32)
        shape = shape.with_points(shape.points.detach()).to("cpu", dtype)
    with writing(path) as temporary, naming(path):
        _WRITERS[suffix].write(temporary, shape)
