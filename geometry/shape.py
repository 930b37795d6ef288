"""Points joined by cells: the one container for clouds, curves, graphs, surfaces and domains."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from .errors import InputError

Kind = Literal["cloud", "curve", "surface", "domain"]

# The faces of a positively oriented triangle and tetrahedron, each turned outwards.
_FACETS = {3: [[0, 1], [1, 2], [2, 0]], 4: [[0, 2, 1], [0, 1, 3], [1, 2, 3], [0, 3, 2]]}


def as_tensor(values: Tensor | ArrayLike) -> Tensor:
    """Return a tensor as it is, and copy anything else, whatever its strides or byte order."""
    if isinstance(values, Tensor):
        return values
    try:
        array = np.asarray(values)
        return torch.from_numpy(np.array(array, dtype=array.dtype.newbyteorder("="), order="C"))
    except (ValueError, TypeError) as error:
        raise InputError(f"expected an array of numbers with rows of one length: {error}") from None


def as_float(values: Tensor | ArrayLike) -> Tensor:
    """Like `as_tensor`, with integers as float64."""
    tensor = as_tensor(values)
    return tensor if tensor.is_floating_point() else tensor.double()


class Shape:
    """A point cloud, a curve or graph, a surface, or a domain.

    Args:
        points: N×D coordinates.
        cells: M×2 segments, M×3 triangles or M×4 tetrahedra as rows of `points`; None for a cloud.
        weights: A factor on the mass of each cell, or of each point of a cloud.
        point_fields: Named arrays with a row per point.
        cell_fields: Named arrays with a row per cell.

    Raises:
        InputError: If the shape is empty, not finite, or a cell names a point that it does not have.
            Values are checked on the CPU only, since a look at a GPU's tensor would stall it.
    """

    def __init__(
        self,
        points: Tensor | ArrayLike,
        cells: Tensor | ArrayLike | None = None,
        weights: Tensor | ArrayLike | None = None,
        point_fields: Mapping[str, Tensor | ArrayLike] | None = None,
        cell_fields: Mapping[str, Tensor | ArrayLike] | None = None,
    ) -> None:
        self.points = as_float(points)
        device = self.points.device
        self.cells = None if cells is None else _checked_cells(as_tensor(cells), self.points).to(device)
        self.weights = None if weights is None else as_float(weights).to(self.points)
        self.point_fields = {name: as_tensor(v).to(device) for name, v in (point_fields or {}).items()}
        self.cell_fields = {name: as_tensor(v).to(device) for name, v in (cell_fields or {}).items()}
        self._check()

    def _check(self) -> None:
        if self.points.numel() == 0:
            raise InputError("the shape is empty: it has no points")
        if self.points.ndim != 2:
            raise InputError(f"points must be N×D, not {tuple(self.points.shape)}")
        if self.cells is not None and not 2 <= self.dim <= 3:
            raise InputError(f"a shape with cells must be in 2D or 3D, not {self.dim}D")
        if self.cells is not None and self.cells.shape[1] > self.dim + 1:
            raise InputError("cells of four points are tetrahedra, which need 3D points")
        if self.points.is_cpu and not self.points.isfinite().all():
            row = int(self.points.isfinite().all(1).byte().argmin())
            raise InputError(f"point {row} (counting from 0) is not finite: {self.points[row].tolist()}")
        if self.weights is not None:
            if self.weights.shape != (self.n_atoms,):
                raise InputError(f"expected {self.n_atoms} weights, not {tuple(self.weights.shape)}")
            if self.weights.is_cpu and not (self.weights.isfinite() & (self.weights >= 0)).all():
                raise InputError("weights must be finite and not negative")
        n_cells = 0 if self.cells is None else len(self.cells)
        for fields, rows in ((self.point_fields, len(self.points)), (self.cell_fields, n_cells)):
            for name, values in fields.items():
                if values.shape[:1] != (rows,):
                    raise InputError(f"field {name!r} needs {rows} rows, not {tuple(values.shape)}")

    @classmethod
    def polyline(cls, points: Tensor | ArrayLike, closed: bool = False) -> Shape:
        """Join points in their order, and the last to the first if `closed`."""
        points = as_float(points)
        starts = torch.arange(max(len(points) - (not closed), 0))
        return cls(points, torch.stack([starts, (starts + 1) % max(len(points), 1)], 1))

    @property
    def dim(self) -> int:
        """The dimension of the space around the shape."""
        return self.points.shape[1]

    @property
    def n_atoms(self) -> int:
        """The number of cells, or of points for a cloud."""
        return (self.points if self.cells is None else self.cells).shape[0]

    @property
    def kind(self) -> Kind:
        """Graphs count as curves. Triangles in 2D and tetrahedra are a domain."""
        if self.cells is None:
            return "cloud"
        width = self.cells.shape[1]
        return "curve" if width == 2 else "domain" if width > self.dim else "surface"

    def factors(self) -> Tensor:
        """The weights, or what stands for none: 1 for each cell, and 1/N for each point of a cloud."""
        if self.weights is not None:
            return self.weights
        return self.points.new_full((self.n_atoms,), 1 / self.n_atoms if self.cells is None else 1)

    def signal(self, name: str) -> Tensor:
        """A field with one row for each atom. A point field is averaged over each cell."""
        if name in self.cell_fields:
            return as_float(self.cell_fields[name]).reshape(self.n_atoms, -1)
        if name not in self.point_fields:
            fields = ", ".join([*self.point_fields, *self.cell_fields]) or "none"
            raise InputError(f"{self} has no field {name!r}; it has {fields}")
        values = as_float(self.point_fields[name]).reshape(len(self.points), -1)
        return values if self.cells is None else values[self.cells].mean(1)

    def with_points(self, points: Tensor | ArrayLike) -> Shape:
        """The same cells, weights and fields on moved points. Gradients flow to `points`."""
        moved = copy(self)
        moved.points = as_float(points)
        if moved.points.shape != self.points.shape:
            raise InputError(f"expected {tuple(self.points.shape)} points, not {tuple(moved.points.shape)}")
        return moved if moved.points.device == self.points.device else moved.to(moved.points.device)

    def to(self, *args: Any, **kwargs: Any) -> Shape:
        """Move to a device or cast the points, with the arguments of `Tensor.to`."""
        points = self.points.to(*args, **kwargs)
        return Shape(points, self.cells, self.weights, self.point_fields, self.cell_fields)

    def boundary(self) -> Shape:
        """The rim of a surface, or the outward boundary of a domain, on the same numbered points."""
        if self.cells is None or self.cells.shape[1] == 2:
            raise InputError(f"a {self.kind} has no boundary made of cells")
        cells = self.cells
        if self.kind == "domain":
            corners = self.points.detach()[cells]
            inverted = torch.linalg.det(corners[:, 1:] - corners[:, :1]) < 0
            cells = torch.where(inverted[:, None], cells[:, [1, 0, *range(2, cells.shape[1])]], cells)
        facets = cells[:, _FACETS[cells.shape[1]]].flatten(0, 1)
        # Number the distinct facets one column at a time: sorting integers is far quicker than sorting rows.
        key = torch.zeros_like(facets[:, 0])
        for column in facets.sort(1).values.T:
            key = (key * len(self.points) + column).unique(return_inverse=True)[1]
        alone = key.bincount()[key] == 1
        if not alone.any():
            raise InputError(f"the {self.kind} is closed: it has no boundary")
        return Shape(self.points, facets[alone], point_fields=self.point_fields)

    def __repr__(self) -> str:
        cells = "" if self.cells is None else f", {len(self.cells)} cells"
        return f"Shape({self.dim}D {self.kind}, {len(self.points)} points{cells})"


def _checked_cells(cells: Tensor, points: Tensor) -> Tensor:
    if cells.numel() == 0:
        raise InputError("the shape is empty: it has no cells")
    if cells.ndim != 2 or not 2 <= cells.shape[1] <= 4:
        raise InputError(f"cells must be M×2, M×3 or M×4, not {tuple(cells.shape)}")
    if cells.is_floating_point() or cells.dtype == torch.bool:
        raise InputError(f"cells must be integers, not {cells.dtype}")
    cells = cells.long()
    if cells.is_cpu:
        for index in map(int, cells.aminmax()):
            if not 0 <= index < len(points):
                raise InputError(
                    f"index out of range: a cell names point {index} (counting from 0) of {len(points)}"
                )
    return cells
