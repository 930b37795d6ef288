"""Shapes and their files, kernel sums, varifolds and the classical solvers."""

from .errors import BadFiles, InputError
from .shape import Shape

__all__ = ["BadFiles", "InputError", "Shape"]
