"""Which columns are near which rows: a binary tree of bounding boxes over points in Z-order.

A box is 2×D, its lowest corner and then its highest. Points may have more coordinates than it has.
"""

import numba
import numpy as np

REACH = 4.0  # sigmas, beyond which the kernel is below float32's rounding
_FAR = np.finfo(np.float32).max
_LEAF = 16  # columns under one box

_compile = numba.njit(cache=True, nogil=True, error_model="numpy")
_inline = numba.njit(_nrt=False, forceinline=True, fastmath={"nnan", "nsz", "contract"}, error_model="numpy")  # type: ignore[call-overload]


@_inline
def enclose(points: np.ndarray, start: int, stop: int, box: np.ndarray) -> None:
    for d in range(box.shape[1]):
        low, high = _FAR, -_FAR
        for i in range(start, stop):
            low, high = min(low, points[np.uint64(i), d]), max(high, points[np.uint64(i), d])
        box[0, d], box[1, d] = low, high


@_compile
def widen(box: np.ndarray, points: np.ndarray) -> bool:
    """Make the box hold the points too, and tell whether they are all finite."""
    zero = np.float32(0)
    for d in range(box.shape[1]):
        low, high = np.float32(box[0, d]), np.float32(box[1, d])
        for i in range(len(points)):
            value = points[np.uint64(i), d]
            low, high, zero = min(low, value), max(high, value), zero + (value - value)
        box[0, d], box[1, d] = low, high
    return zero == 0


@_compile
def z_keys(points: np.ndarray, dim: int, cell: float) -> np.ndarray:
    """Places on the Z-curve of the first three coordinates. It wraps around, so outliers cost no bits."""
    keys = np.zeros(len(points), np.int64)
    for i in range(len(points)):
        for d in range(min(dim, 3)):
            bits = np.int64(np.floor(min(max(points[i, d] / cell, -1e18), 1e18))) & 0x1FFFFF
            bits = (bits | bits << 32) & 0x1F00000000FFFF
            bits = (bits | bits << 16) & 0x1F0000FF0000FF
            bits = (bits | bits << 8) & 0x100F00F00F00F00F
            bits = (bits | bits << 4) & 0x10C30C30C30C30C3
            keys[i] |= ((bits | bits << 2) & 0x1249249249249249) << d
    return keys


@_inline
def leaves(columns: int) -> int:
    count = 1
    while count * _LEAF < columns:
        count *= 2
    return count


@_compile
def tree(points: np.ndarray, dim: int) -> np.ndarray:
    """Node 1 is the root, the children of k are 2k and 2k + 1, and the second half are the leaves."""
    count = leaves(len(points))
    boxes = np.empty((2 * count, 2, dim), np.float32)
    for leaf in range(count):
        enclose(points, leaf * _LEAF, min((leaf + 1) * _LEAF, len(points)), boxes[count + leaf])
    for node in range(count - 1, 0, -1):
        for d in range(dim):
            boxes[node, 0, d] = min(boxes[2 * node, 0, d], boxes[2 * node + 1, 0, d])
            boxes[node, 1, d] = max(boxes[2 * node, 1, d], boxes[2 * node + 1, 1, d])
    return boxes


@_inline
def _squared_gap(low: np.float32, high: np.float32, box: np.ndarray, d: int) -> np.float32:
    gap = max(max(low - box[1, d], box[0, d] - high), np.float32(0))
    return gap * gap


@_inline
def collect(
    node: int,
    boxes: np.ndarray,
    box: np.ndarray,
    squared_reach: float,
    y: np.ndarray,
    b: np.ndarray,
    y_near: np.ndarray,
    b_near: np.ndarray,
) -> tuple[int, int]:
    """Walk on from `node`, copying the columns within reach of `box` for as long as there is room.

    Returns the node to go on from, which is 0 at the end, and the number of columns copied.
    """
    count, first_leaf = 0, len(boxes) // 2
    while node and count + _LEAF <= len(y_near):
        squared, at = np.float32(0), np.uint64(node)
        for d in range(box.shape[1]):
            squared += _squared_gap(boxes[at, 0, d], boxes[at, 1, d], box, d)
        if squared < squared_reach:
            if node < first_leaf:
                node *= 2
                continue
            start = (node - first_leaf) * _LEAF
            for column in range(start, min(start + _LEAF, len(y))):
                j, at, squared = np.uint64(column), np.uint64(count), np.float32(0)
                for d in range(box.shape[1]):
                    squared += _squared_gap(y[j, d], y[j, d], box, d)
                for k in range(y_near.shape[1]):
                    y_near[at, k] = y[j, k]
                for k in range(b_near.shape[1]):
                    b_near[at, k] = b[j, k]
                count += int(squared < squared_reach)  # a branch here would be mispredicted
        while node & 1:
            node >>= 1
        node += node > 0
    return node, count


@_compile
def near_share(x: np.ndarray, y: np.ndarray, dim: int, reach: float) -> float:
    """About what share of all pairs are within reach, from rows and columns spread evenly."""
    rows, columns, near = min(len(x), 48), min(len(y), 200 + len(y) // 100), 0
    for column in range(columns):
        j = int(column * 0.6180339887 % 1 * len(y))
        for row in range(rows):
            i, squared = (2 * row + 1) * len(x) // (2 * rows), 0.0
            for d in range(dim):
                squared += np.float64(x[i, d] - y[j, d]) ** 2
            near += squared < reach * reach
    return near / max(rows * columns, 1)
