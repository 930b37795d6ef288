"""A mesh with its boundary and the labels of its patches."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..errors import InputError
from ..files.meshes import Mesh
from ..shape import Shape
from ..simplices import arrays, cell_means, point_volumes, volumes
from ..topology import components, edges

# What meshers and converters call the tags of a boundary.
_TAGS = ("patch", "patches", "patch_id", "boundary", "boundary_id", "boundary_tag", "tag", "tags", "marker")
_TAGS_OF_CELLS = ("gmsh:physical", "cellentityids", "medit:ref", "cell_tags", "su2:tag", "modelfaceid")


@dataclass(frozen=True, eq=False)
class Domain:
    """Triangles in 2D, tetrahedra, or a surface. Every point is used.

    Attributes:
        facets: The boundary, turned outwards. A surface is its own.
        labels: Of each facet's patch.
    """

    points: np.ndarray
    cells: np.ndarray
    facets: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, mesh: Mesh, patches: str | None) -> tuple[Self, np.ndarray, np.ndarray]:
        """Also the file's number of each of its points, and its own nearest to each of the file's."""
        points, cells = arrays(mesh.shape)
        if (
            points.shape[1] == 3
            and cells.shape[1] == 3
            and np.ptp(points[:, 2]) <= 1e-6 * np.ptp(points, axis=0).max()
        ):
            points = points[:, :2]
        kept, numbers = _used(points, cells)
        points, cells = points[kept], numbers[cells]
        if not np.abs(volumes(points, cells)).sum() > 0:
            raise InputError("its cells have no volume")
        shape = Shape(points, cells)
        facets = arrays(shape.boundary())[1] if shape.kind == "domain" else cells
        domain = cls(points, cells, facets, np.zeros(len(facets), int))
        if patches is None:
            return domain, kept, numbers
        if shape.kind == "surface":
            raise InputError(
                f"its patches {patches!r} can be matched only on solids, and on domains in the xy plane. "
                "--data.patches null does without them"
            )
        if mesh.rim is not None and patches in mesh.rim.cell_fields:
            labels = domain._from_cells(
                numbers[arrays(mesh.rim)[1]], _whole(mesh.rim.cell_fields[patches].numpy(), patches)
            )
        elif patches in mesh.shape.point_fields:
            labels = domain._from_points(
                _whole(mesh.shape.point_fields[patches].numpy(force=True)[kept][facets], patches)
            )
        else:
            raise InputError(
                f"it has no field {patches!r} on its points or boundary cells, to tell its patches by"
            )
        return replace(domain, labels=labels), kept, numbers

    def _from_cells(self, cells: np.ndarray, tags: np.ndarray) -> np.ndarray:
        """A facet is in a patch that has all its points, however the two were cut into triangles."""
        labels = np.full(len(self.facets), -1)
        names, counts = np.unique(tags, return_counts=True)
        for tag in names[np.argsort(-counts, kind="stable")]:
            labels[np.isin(self.facets, cells[tags == tag]).all(1)] = tag
        return labels

    def _from_points(self, tags: np.ndarray) -> np.ndarray:
        """Where patches meet, a point has one tag. So trust the flattest corner, or else the larger patch."""
        around = cell_means(self.facets, len(self.points)).T @ self.normals
        around /= np.linalg.norm(around, axis=1, keepdims=True) + 1e-300
        _, kinds, counts = np.unique(tags, return_inverse=True, return_counts=True)
        ranks = counts.argsort(kind="stable").argsort() / len(counts)
        trust = (
            np.einsum("fkd,fd->fk", around[self.facets], self.normals)
            + 0.04 * ranks[kinds.reshape(tags.shape)]
        )
        return tags[np.arange(len(tags)), trust.argmax(1)]

    @property
    def dim(self) -> int:
        return self.points.shape[1]

    @property
    def solid(self) -> bool:
        return self.cells.shape[1] > self.dim

    @cached_property
    def normals(self) -> np.ndarray:
        sides = self.points[self.facets[:, 1:]] - self.points[self.facets[:, :1]]
        normals = sides[:, 0, ::-1] * [1, -1] if self.dim == 2 else np.cross(sides[:, 0], sides[:, 1])
        return normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300)

    @cached_property
    def rim(self) -> np.ndarray:
        """The points of the facets."""
        return np.unique(self.facets)

    @cached_property
    def weights(self) -> np.ndarray:
        return point_volumes(self.points, self.cells)

    @cached_property
    def centre(self) -> np.ndarray:
        return self.weights @ self.points / self.weights.sum()

    @cached_property
    def radius(self) -> float:
        return float(np.sqrt(self.weights @ np.square(self.points - self.centre).sum(1) / self.weights.sum()))

    def patch(self, label: int) -> np.ndarray:
        """The points of the facets that have this label."""
        return np.unique(self.facets[self.labels == label])

    def moved(self, points: np.ndarray) -> Self:
        return replace(self, points=points)

    def skin(self) -> Shape:
        return Shape(self.points, self.facets, cell_fields={"patch": self.labels})

    def topology(self) -> str:
        """In words that are equal just when the pieces, the holes and the patches are."""
        pairs = edges(self.facets)
        boundaries = len(np.unique(components(pairs, len(self.points))[self.rim]))
        pieces = _pieces(self.cells, len(self.points))
        form = "2D" if self.dim == 2 else "a solid" if self.solid else "a surface"
        words = [f"{form} in {_count(pieces, 'piece')}"]
        characteristic = len(self.rim) - len(pairs) + len(self.facets)
        if self.solid:
            words.append(_count(boundaries - pieces, "hole" if self.dim == 2 else "void"))
        if self.dim == 3:
            words.append(
                _count(boundaries - characteristic // 2, "tunnel")
                if self.solid
                else f"Euler characteristic {characteristic}"
            )
        if self.labels.any():
            words.append(f"the patches {', '.join(map(str, np.unique(self.labels)))}")
        return f"{words[0]}, with {' and '.join(words[1:])}"


def find_patches(mesh: Mesh) -> str | None:
    """The field that tags the boundary, if there is one of a usual name."""
    for names, usual in (
        (mesh.rim.cell_fields if mesh.rim else {}, _TAGS + _TAGS_OF_CELLS),
        (mesh.shape.point_fields, _TAGS),
    ):
        for tag in usual:
            for name, values in names.items():
                if name.lower() == tag and values.ndim == 1 and (values.nan_to_num() % 1 == 0).all():
                    return name
    return None


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * int(number != 1)}"


def _whole(tags: np.ndarray, name: str) -> np.ndarray:
    if tags.ndim > 2 or not (tags % 1 == 0).all() or len(np.unique(tags)) > 256:
        raise InputError(f"the patches {name!r} must be whole numbers, and at most 256 different ones")
    return tags.astype(int)


def _pieces(cells: np.ndarray, count: int) -> int:
    pairs = np.c_[cells[:, :1].repeat(cells.shape[1] - 1), cells[:, 1:].ravel()]
    return len(np.unique(components(pairs, count)[cells[:, 0]]))


def _used(points: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points at one place are joined only if the mesh is in pieces: otherwise they are a crack's two lips."""
    kept = np.flatnonzero(np.bincount(cells.ravel()))
    if _pieces(cells, len(points)) > 1:
        kept = np.sort(kept[np.unique(points[kept], axis=0, return_index=True)[1]])
    numbers, others = np.zeros(len(points), int), np.setdiff1d(np.arange(len(points)), kept)
    numbers[kept] = np.arange(len(kept))
    if len(others):
        from scipy.spatial import KDTree

        numbers[others] = KDTree(points[kept]).query(points[others])[1]
    return kept, numbers
