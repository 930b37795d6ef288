"""Shapes and their files, kernel sums, varifolds and the classical solvers."""

from . import _homeless  # noqa: F401
from .errors import BadFiles, InputError
from .files import outline_from_image, read_shape, read_table, surface_from_mask, write_shape
from .kernels import gauss_sum
from .shape import Shape

__all__ = [
    "BadFiles",
    "InputError",
    "Shape",
    "gauss_sum",
    "outline_from_image",
    "read_shape",
    "read_table",
    "surface_from_mask",
    "write_shape",
]
