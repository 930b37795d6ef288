"""The connectivity on which the solvers work, and what it must be like."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from ...atoms import atoms
from ...errors import InputError
from ...shape import Shape
from ...simplices import arrays
from ...topology import components, signature
from .metric import interior, sides


@dataclass(frozen=True)
class Mesh:
    """A curve or surface with its seams sewn up, and without unused points.

    Attributes:
        cells: On the mesh's own numbering of its vertices.
        rows: For each vertex, a point of the shape.
        numbers: For each point of the shape, the vertex that it moves with.
    """

    cells: np.ndarray
    rows: np.ndarray
    numbers: np.ndarray

    @classmethod
    def of(cls, shape: Shape, name: str = "the shape") -> Mesh:
        """Refuses what is not a manifold."""
        from scipy.spatial import KDTree

        check_extent(shape, name)
        points, cells = arrays(shape)
        same = np.arange(len(points))
        mesh, used = cls(_tidy(cells), same.copy(), same.copy()), np.zeros(len(points), bool)
        used[mesh.cells] = True
        # Only the rim is welded: elsewhere a shape may touch itself.
        rim = np.flatnonzero(used & ~mesh.interior)
        _, firsts, places = np.unique(points[rim], axis=0, return_index=True, return_inverse=True)
        if len(firsts) < len(rim) or not used.all():
            same[rim] = rim[firsts][places.ravel()]
            rows, cells = np.unique(_tidy(same[mesh.cells]), return_inverse=True)
            numbers = np.searchsorted(rows, same)
            if (loose := ~np.isin(same, rows)).any():
                numbers[loose] = KDTree(points[rows]).query(points[loose])[1]
            mesh = cls(cells.reshape(-1, mesh.cells.shape[1]), rows, numbers)
        mesh._check_manifold(name)
        return mesh

    def _check_manifold(self, name: str) -> None:
        fault = f"{name} is non-manifold"
        if self.cells.shape[1] == 2:
            if (degrees := np.bincount(self.cells.ravel())).max() > 2:
                place = f"point {self.rows[degrees.argmax()]} (counting from 0)"
                raise InputError(f"{fault}: it branches, with {degrees.max()} segments at {place}")
            return
        edges, numbers, uses = self.edges
        if uses.max() > 2:
            place = "the edge between points {} and {} (counting from 0)".format(
                *self.rows[edges[uses.argmax()]]
            )
            raise InputError(f"{fault}: {uses.max()} triangles meet at {place}")
        # Each corner joins the near ends of its two edges. Round a vertex, they must all hang together.
        pairs = np.stack([np.roll(numbers, 1, 1), np.roll(numbers, -1, 1)], 2)
        ends = 2 * pairs + (edges[pairs, 1] == self.cells[..., None])
        _, firsts = np.unique(components(ends.reshape(-1, 2), edges.size), return_index=True)
        if (fans := np.bincount(edges.ravel()[firsts])).max() > 1:
            place = f"point {self.rows[fans.argmax()]} (counting from 0)"
            raise InputError(f"{fault}: {fans.max()} sheets are pinched together at {place}")

    @cached_property
    def edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The distinct edges, the number of each of the cells' `sides`, and how many cells have each."""
        return _edges(self.cells)

    @cached_property
    def interior(self) -> np.ndarray:
        return interior(torch.from_numpy(self.cells), len(self.rows)).numpy()

    def at_vertices(self, values: torch.Tensor) -> np.ndarray:
        """From …×N×D values on the shape's points."""
        return values.double().numpy(force=True).take(self.rows, -2)

    def bare(self, shape: Shape) -> Shape:
        """The shape on this mesh. It has no weights: the metric has none, and could not match others'."""
        return Shape(self.at_vertices(shape.points), self.cells)

    def at_points(self, values: np.ndarray, like: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(values.take(self.numbers, -2)).to(like)

    def topology(self) -> str:
        """In words, which are the same for two meshes just if one can be laid on the other."""
        pieces, euler = map(int, signature(Shape(np.zeros((len(self.rows), 3)), self.cells)))
        parts = [] if pieces == 1 else [f"{pieces} pieces"]
        if self.cells.shape[1] == 2:
            kind = "a closed curve" if not euler else "an open curve" if euler == pieces else "a curve"
            counts: dict[str, float] = {"end": 2 * euler * (pieces > 1)}
        else:
            edges, _, uses = self.edges
            rims = len(np.unique(components(edges[uses == 1], len(self.rows))[~self.interior]))
            kind = "a surface" if rims else "a closed surface"
            counts = {"rim": rims, "handle": (2 * pieces - euler - rims) / 2}
        parts += [f"{count:g} {what}{'s' * (count != 1)}" for what, count in counts.items() if count]
        return f"{kind} with {' and '.join(parts)}" if parts else kind


def check_extent(shape: Shape, name: str) -> None:
    """Refuses all but a curve with some length, or a surface with some area."""
    if shape.kind not in ("curve", "surface"):
        raise InputError(f"the Sobolev metric is for curves and surfaces, and {name} is a {shape.kind}")
    points, cells = arrays(shape)
    if not atoms(torch.from_numpy(points.take(cells, 0)))[1].any():
        raise InputError(f"{name} has zero {'length' if shape.kind == 'curve' else 'area'}")


def _edges(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    (start, end), count = (ends.numpy() for ends in sides(torch.from_numpy(cells))), cells.max() + 1
    keys = np.minimum(start, end) * count + np.maximum(start, end)
    keys, numbers, uses = np.unique(keys, return_inverse=True, return_counts=True)
    return np.stack(np.divmod(keys, count), 1), numbers.reshape(start.shape), uses


def _tidy(cells: np.ndarray) -> np.ndarray:
    """Each cell once, without those that name a point twice, or the two-sided flaps of decimation."""
    cells = cells[(cells != np.roll(cells, 1, 1)).all(1)]
    corners = np.sort(cells, 1)
    order = np.lexsort(corners.T)
    starts = np.flatnonzero(np.diff(corners[order], axis=0, prepend=-1).any(1))
    if len(starts) == len(cells):
        return cells
    firsts, repeated = order[starts], np.diff(starts, append=len(cells)) > 1
    _, numbers, uses = _edges(cells[firsts])
    flaps = repeated & (uses[numbers].max(1) > 2) & (uses[numbers].min(1) == 1) & (not repeated.all())
    return cells[np.sort(firsts[~flaps])]
