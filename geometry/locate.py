"""The nearest point of a mesh to each of many points, exactly, and interpolation between meshes."""

from typing import Any

import numpy as np
from numba import njit

from .compiled import compiled
from .simplices import point_gradients, rows_matrix


def locate(points: np.ndarray, cells: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each query, the corners of the nearest cell, and the barycentric weights of its nearest point.

    The cells may be points, segments, triangles or tetrahedra, however graded and stretched.
    """
    points, queries = (np.pad(x.astype(float), ((0, 0), (0, 3 - x.shape[1]))) for x in (points, queries))
    found, weights = _search(*_tree(points[cells]), queries)
    return cells[found], weights


def nearest(points: np.ndarray, cells: np.ndarray, queries: np.ndarray) -> np.ndarray:
    corners, weights = locate(points, cells, queries)
    return np.einsum("nk,nkd->nd", weights, points[corners])


def interpolation(points: np.ndarray, cells: np.ndarray, queries: np.ndarray) -> tuple[Any, Any]:
    """Sparse matrices from values on the points to values at the queries: a linear and a curved one.

    The curved one adds half of each corner's own gradient, which makes it exact for quadratics where those
    are. It suits smooth fields, and would overshoot at a jump. Outside the mesh both take the nearest value.
    """
    corners, weights = locate(points, cells, queries)
    offsets = np.einsum("nk,nkd->nd", weights, points[corners])[:, None] - points[corners]
    curved = linear = rows_matrix(corners, weights, len(points))
    for along, gradient in zip(offsets.transpose(2, 0, 1), point_gradients(points, cells), strict=True):
        curved = curved + rows_matrix(corners, weights * along / 2, len(points)) @ gradient
    return linear, curved


def _tree(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Boxes round the cells, in a binary heap whose leaves are in the order of a k-d tree."""
    from scipy.spatial import KDTree

    order = KDTree(corners.sum(1), 1, compact_nodes=False).indices
    return corners, order, _boxes(corners, order)


@compiled
def _boxes(corners: np.ndarray, order: np.ndarray) -> np.ndarray:
    leaves = 1
    while leaves < len(order):
        leaves *= 2
    boxes = np.full((2 * leaves, 2, 3), np.inf)  # the low corner, and minus the high one
    for k in range(len(order)):
        node = leaves + (k * leaves + len(order) - 1) // len(
            order
        )  # spread evenly, to halve as the tree does
        for corner in corners[order[k]]:
            for axis in range(3):
                boxes[node, 0, axis] = min(boxes[node, 0, axis], corner[axis])
                boxes[node, 1, axis] = min(boxes[node, 1, axis], -corner[axis])
    for node in range(leaves - 1, 0, -1):
        for side in range(2):
            for axis in range(3):
                boxes[node, side, axis] = min(boxes[2 * node, side, axis], boxes[2 * node + 1, side, axis])
    return boxes


@compiled
def _search(corners: np.ndarray, order: np.ndarray, boxes: np.ndarray, queries: np.ndarray) -> tuple:
    leaves, width = len(boxes) // 2, corners.shape[1]
    found, weights = np.zeros(len(queries), np.int64), np.zeros((len(queries), width))
    stack, trial, axes = np.empty(128, np.int64), np.empty(width), np.empty((4, 7))
    for row, query in enumerate(queries):
        best, stack[0], top = np.inf, 1, 1
        while top:
            top -= 1
            node = stack[top]
            if _to_box(boxes, node, query) >= best:
                continue
            if node < leaves:
                first = 2 * node + (_to_box(boxes, 2 * node + 1, query) < _to_box(boxes, 2 * node, query))
                stack[top], stack[top + 1], top = first ^ 1, first, top + 2
                continue
            cell = order[(node - leaves) * len(order) // leaves]
            for face in range(2**width - 1, 0, -1):
                gap = _to_face(corners[cell], face, query, trial, axes)
                if gap < best and trial.min() >= -1e-12:
                    best, found[row], weights[row] = gap, cell, trial
                if face == 2**width - 1 and gap >= best and gap < np.inf:  # no side can be nearer
                    break
    return found, weights


@njit(inline="always")
def _to_box(boxes: np.ndarray, node: int, query: np.ndarray) -> float:
    total = 0.0
    for axis in range(3):
        total += max(boxes[node, 0, axis] - query[axis], boxes[node, 1, axis] + query[axis], 0.0) ** 2
    return total


@compiled
def _to_face(
    corners: np.ndarray, face: int, query: np.ndarray, weights: np.ndarray, axes: np.ndarray
) -> float:
    """The squared distance to the plane of the corners whose bits are set, and the foot's `weights`.

    By Gram and Schmidt. Each row of `axes` holds a direction, and then its own weights on the corners.
    """
    count, first = 0, -1
    for k in range(len(corners) + 1):
        if k < len(corners) and not face >> k & 1:
            continue
        if first < 0:
            first = k
            continue
        for axis in range(7):
            axes[count, axis] = 0.0
        for axis in range(3):
            axes[count, axis] = (corners[k, axis] if k < len(corners) else query[axis]) - corners[first, axis]
        if k < len(corners):
            axes[count, 3 + k] = 1.0
        axes[count, 3 + first] = -1.0
        length = _dot(axes, count, count)
        for earlier in range(count):
            share = _dot(axes, count, earlier) / _dot(axes, earlier, earlier)
            for axis in range(7):
                axes[count, axis] -= share * axes[earlier, axis]
        flat = _dot(axes, count, count) <= 1e-24 * length
        if k == len(corners):
            for corner in range(k):
                weights[corner] = -axes[count, 3 + corner]
            return 0.0 if flat else _dot(axes, count, count)
        if flat:
            break
        count += 1
    return np.inf


@njit(inline="always")
def _dot(axes: np.ndarray, a: int, b: int) -> float:
    return axes[a, 0] * axes[b, 0] + axes[a, 1] * axes[b, 1] + axes[a, 2] * axes[b, 2]
