"""How cells hang together."""

import numpy as np

from .errors import InputError
from .shape import Shape


def edges(cells: np.ndarray) -> np.ndarray:
    """The distinct edges of segments or triangles, each with its lower end first."""
    pairs = np.sort(np.stack([cells, np.roll(cells, 1, 1)], 2).reshape(-1, 2), 1)
    pairs = pairs[pairs[:, 0] < pairs[:, 1]]
    return np.stack(np.divmod(np.unique(pairs[:, 0] * (cells.max() + 1) + pairs[:, 1]), cells.max() + 1), 1)


def components(pairs: np.ndarray, count: int) -> np.ndarray:
    """The number of the piece that each of `count` nodes lies in, where `pairs` are joined."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    return connected_components(coo_array((np.ones(len(pairs)), pairs.T), (count, count)), directed=False)[1]


def welded(shape: Shape) -> Shape:
    """A curve or surface with one vertex for each place, in their old order, and none that is unused."""
    assert shape.cells is not None
    points, cells = shape.points.detach().cpu().numpy(), shape.cells.cpu().numpy()
    used = np.flatnonzero(np.bincount(cells.ravel()))
    order = used[np.lexsort(points[used].T)]
    new = np.r_[True, (np.diff(points[order], axis=0) != 0).any(1)]
    firsts, ranks = np.unique(order[new], return_inverse=True)  # the sort is stable, so these came first
    numbers = np.zeros(len(points), int)
    numbers[order] = ranks[np.cumsum(new) - 1]
    cells = numbers[cells]
    kept = (cells != np.roll(cells, 1, 1)).all(1)
    if not kept.any():
        raise InputError("the shape is empty: all its cells have collapsed")
    return Shape(points[firsts], cells[kept], None if shape.weights is None else shape.weights.cpu()[kept])


def signature(shape: Shape) -> tuple[int, int]:
    """The number of pieces and the Euler characteristic of a welded curve or surface."""
    assert shape.cells is not None
    pairs, count = edges(shape.cells.numpy()), len(shape.points)
    return components(pairs, count).max() + 1, count - len(pairs) + (
        shape.n_atoms if shape.kind == "surface" else 0
    )


def _neighbours(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Pairs of cells that alone share a facet, whether their orientations clash, and the share so paired."""
    if cells.shape[1] == 2:
        facets, forward = cells.ravel(), np.tile([True, False], len(cells))
    else:
        start, end = cells.ravel(), np.roll(cells, -1, 1).ravel()
        facets, forward = np.minimum(start, end) * (cells.max() + 1) + np.maximum(start, end), start < end
    order = np.argsort(facets)
    starts = np.flatnonzero(np.diff(facets[order], prepend=-1, append=-1))
    first = starts[:-1][np.diff(starts) == 2]
    pairs = np.stack([order[first], order[first + 1]], 1)
    return pairs // cells.shape[1], forward[pairs[:, 0]] == forward[pairs[:, 1]], pairs.size / cells.size


def _sewn(shape: Shape) -> tuple[Shape, np.ndarray, np.ndarray, float]:
    """The shape with its `_neighbours`. It is welded only if it has gaps: a closed one may touch itself."""
    assert shape.cells is not None
    neighbours = _neighbours(shape.cells.cpu().numpy())
    if neighbours[2] < 1:
        shape = welded(shape)
        assert shape.cells is not None
        neighbours = _neighbours(shape.cells.numpy())
    return shape, *neighbours


def is_closed(shape: Shape) -> bool:
    """Whether it is a plane curve or a surface with an inside: no ends, rims or junctions to speak of."""
    if shape.cells is None or shape.cells.shape[1] != shape.dim:
        return False
    return _sewn(shape)[3] >= (1 if shape.dim == 2 else 0.99)


def outward(shape: Shape) -> Shape:
    """A plane curve or a surface with each piece oriented alike throughout, to a positive volume.

    The result is the same however the cells were oriented. They keep their order.
    """
    shape, pairs, clash, _ = _sewn(shape)
    assert shape.cells is not None
    cells, count = shape.cells.cpu().numpy(), shape.n_atoms
    # Node k is cell k and node count + k is its flip, so each orientable piece makes two components.
    links = np.stack([pairs[:, 0], pairs[:, 1] + count * clash], 1)
    sheets = components(np.vstack([links, (links + count) % (2 * count)]), 2 * count)
    points = shape.points.detach().cpu().double().numpy()
    corners = (points - points.mean(0))[cells]
    if shape.dim == 2:
        volumes = corners[:, 0, 0] * corners[:, 1, 1] - corners[:, 0, 1] * corners[:, 1, 0]
    else:
        volumes = np.einsum("ij,ij->i", corners[:, 0], np.cross(corners[:, 1], corners[:, 2]))
    totals = np.bincount(sheets, np.r_[volumes, -volumes])[sheets[:count]]
    # A one-sided piece has no outside, and there each cell decides for itself.
    inward = np.where(sheets[:count] == sheets[count:], volumes, totals) < 0
    return Shape(shape.points, np.where(inward[:, None], cells[:, ::-1], cells), shape.weights)
