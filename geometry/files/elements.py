"""What the mesh formats share: lists of corners, numbers as text, and fields."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..shape import Shape

Fields = dict[str, np.ndarray]

WEIGHTS = "shapezoo_weights"  # the field that holds `Shape.weights` in a file


class Ragged(NamedTuple):
    """Rows of unequal length, laid end to end."""

    values: np.ndarray
    sizes: np.ndarray

    @classmethod
    def join(cls, parts: Sequence["Ragged"]) -> "Ragged":
        return cls(np.concatenate([p.values for p in parts]), np.concatenate([p.sizes for p in parts]))

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes

    def columns(self, width: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The first `width` values of some rows, which must have that many."""
        if (self.sizes == width).all():
            return self.values.reshape(-1, width)[rows]
        return self.values[self.starts[rows, None] + np.arange(width)]

    def select(self, keep: np.ndarray) -> "Ragged":
        """The rows where `keep` is true."""
        return Ragged(self.values[np.repeat(keep, self.sizes)], self.sizes[keep])

    def windows(self, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Each run of `width` neighbours within a row, and its row. Width 2 cuts polylines into segments."""
        if (self.sizes < width).any():
            raise InputError(f"truncated or damaged: a cell has fewer than {width} points")
        rows = np.repeat(np.arange(len(self.sizes)), self.sizes - width + 1)
        firsts = np.arange(len(rows)) + rows * (width - 1)
        return self.values[firsts[:, None] + np.arange(width)], rows


def as_declared(values: np.ndarray, code: str) -> np.ndarray:
    """Integers that were read from text get their type back, if they fit it."""
    with np.errstate(invalid="ignore"):
        cast = values.astype(code) if code[0] != "f" else values
    return cast if (cast == values).all() else values


def as_indices(values: np.ndarray, count: int) -> np.ndarray:
    """Check numbers from a file before anything looks up one of `count` points with them."""
    if values.size and not (values.min() >= 0 and values.max() < count):
        index = values.max() if values.min() >= 0 else values.min()
        raise InputError(f"index out of range: a cell names point {index:.0f} (counting from 0) of {count}")
    indices = values.astype(np.int64)
    if values.dtype.kind == "f" and (indices != values).any():
        raise InputError("a cell names a point by a number that is not whole")
    return indices


def format_rows(values: np.ndarray, prefix: str = "", separator: str = " ") -> bytes:
    """A line for each row, with the digits that give the same number back."""
    line = prefix + separator.join(["%r"] * values.shape[1]) + "\n"
    return (line * len(values) % tuple(values.ravel().tolist())).encode()


def points_3d(shape: Shape, dtype: type | None = None) -> np.ndarray:
    """The points as mesh formats hold them, with z = 0 in 2D."""
    return np.pad(np.asarray(shape.points.numpy(), dtype), ((0, 0), (0, 3 - shape.dim)))


def stored_fields(shape: Shape) -> tuple[Fields, Fields]:
    """The fields on points and on cells, the weights among them, each N or N×K in a type that files have."""
    on_points, on_cells = dict(shape.point_fields), dict(shape.cell_fields)
    if shape.weights is not None:
        (on_points if shape.cells is None else on_cells)[WEIGHTS] = shape.weights

    def stored(fields: Mapping) -> Fields:
        arrays = {}
        for name, values in fields.items():
            if values.is_complex():
                raise InputError(f"field {name!r} is complex: store its two parts apart")
            values = values.float() if values.is_floating_point() and values.itemsize < 4 else values
            array = (values.flatten(1) if values.ndim > 2 else values).numpy(force=True)
            arrays[name] = np.ascontiguousarray(array, np.uint8 if array.dtype == bool else None)
        return arrays

    return stored(on_points), stored(on_cells)


def with_fields(points: np.ndarray, cells: np.ndarray | None, on_points: Fields, on_cells: Fields) -> Shape:
    """The inverse of `stored_fields`."""
    weights = (on_points if cells is None else on_cells).pop(WEIGHTS, None)
    return Shape(points, cells, weights, on_points, on_cells)
