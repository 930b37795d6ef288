"""Shapes, masks and tables, as people save them."""

from .atomic import atomic_path
from .formats import (
    check_format,
    is_coordinate_table,
    is_mask,
    is_shape_file,
    is_stray,
    read_shape,
    write_shape,
)
from .images import outline_from_image
from .outlines import TableKind, from_points, guess_kind
from .tables import Table, read_table, write_table
from .volumes import surface_from_mask

__all__ = [
    "Table",
    "TableKind",
    "atomic_path",
    "check_format",
    "from_points",
    "guess_kind",
    "is_coordinate_table",
    "is_mask",
    "is_shape_file",
    "is_stray",
    "outline_from_image",
    "read_shape",
    "read_table",
    "surface_from_mask",
    "write_shape",
    "write_table",
]
