"""A curve, graph or surface with a given number of vertices, evenly spaced, and the same topology."""

import heapq
import math

import numpy as np

from .progress import working
from .shape import Shape
from .topology import edges, welded

_MOST_CELLS = 40_000  # collapsed one by one; a larger surface is first decimated by VTK


@working("Remeshing")
def remesh(shape: Shape, vertices: int) -> Shape:
    """Split the cells until all are small, then collapse the shortest edges. Fields are dropped."""
    shape = welded(shape)
    assert shape.cells is not None
    points, cells = shape.points.double().numpy(), shape.cells.numpy()
    if cells.shape[1] == 3 and len(cells) > _MOST_CELLS:
        import pyvista

        mesh = pyvista.PolyData.from_regular_faces(points, cells)
        mesh = mesh.decimate_pro(1 - _MOST_CELLS / len(cells), preserve_topology=True)
        points, cells = np.array(mesh.points), np.array(mesh.regular_faces)
    while len(points) < 2 * vertices or (
        len(cells) * 4 <= _MOST_CELLS and _is_coarse(points, cells, vertices)
    ):
        points, cells = subdivide(points, cells)
    return welded(Shape(*_collapse(points, cells, vertices)))


def _is_coarse(points: np.ndarray, cells: np.ndarray, vertices: int) -> bool:
    """Whether some edge is longer than those of an even mesh with that many vertices."""
    sides = points[cells] - points[np.roll(cells, 1, 1)]
    lengths = np.linalg.norm(sides, axis=2)
    if cells.shape[1] == 2:
        return lengths.max() > lengths[:, 0].sum() / vertices
    return lengths.max() ** 2 > np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1).sum() / vertices


def subdivide(points: np.ndarray, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Halve every edge. The shape and its orientation stay as they are."""
    pairs, count = edges(cells), len(points)
    ends = np.sort(np.stack([cells, np.roll(cells, -1, 1)]), 0)
    middles = count + np.searchsorted(pairs[:, 0] * count + pairs[:, 1], ends[0] * count + ends[1])
    pattern = [[0, 2], [2, 1]] if cells.shape[1] == 2 else [[0, 3, 5], [1, 4, 3], [2, 5, 4], [3, 4, 5]]
    return np.vstack([points, points[pairs].mean(1)]), np.hstack([cells, middles])[:, pattern].reshape(
        -1, cells.shape[1]
    )


def _collapse(points: np.ndarray, cells: np.ndarray, vertices: int) -> tuple[np.ndarray, np.ndarray]:
    places, rows = points.tolist(), cells.tolist()
    stars: list[set[int]] = [set() for _ in places]
    for number, cell in enumerate(rows):
        for vertex in cell:
            stars[vertex].add(number)

    def ring(v: int) -> set[int]:
        return {u for number in stars[v] for u in rows[number]} - {v}

    def fixity(v: int) -> int:
        """Above 0 for the ends and junctions of a graph, and on the rim of a surface."""
        return len(stars[v]) != 2 if cells.shape[1] == 2 else len(ring(v)) != len(stars[v])

    heap = [(math.dist(places[u], places[v]), u, v) for u, v in edges(cells).tolist()]
    heapq.heapify(heap)
    left = len(places)
    while heap and left > vertices:
        length, u, v = heapq.heappop(heap)
        shared = stars[u] & stars[v]
        if not shared or length != math.dist(places[u], places[v]):
            continue
        # The link condition: only then does the collapse keep the topology.
        opposite = {w for number in shared for w in rows[number]} - {u, v}
        fixed = fixity(u), fixity(v)
        on_rim = cells.shape[1] == 3 and len(shared) == 1
        if ring(u) & ring(v) != opposite or (all(fixed) and not on_rim):
            continue
        if opposite and any(len(stars[w]) <= (1 if fixity(w) else 3) for w in opposite):
            continue
        share = 0.5 if fixed[0] == fixed[1] else fixed[1]
        places[u] = [a + share * (b - a) for a, b in zip(places[u], places[v], strict=True)]
        for number in shared:
            for w in rows[number]:
                stars[w].discard(number)
        for number in stars[v]:
            rows[number] = [u if w == v else w for w in rows[number]]
        stars[u], stars[v], left = stars[u] | stars[v], set(), left - 1
        for w in ring(u):
            heapq.heappush(heap, (math.dist(places[u], places[w]), u, w))
    return np.array(places), np.array([rows[number] for number in sorted(set().union(*stars))])
