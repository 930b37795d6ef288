"""Which points of a cloud are the same, which lie on one sheet, and how many dimensions they fill."""

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.special import digamma

from .fits import bell, gather, in_blocks, principal_axes, squares


def distinct(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each distinct point, and each row's number among those."""
    whole = np.ascontiguousarray(points + 0.0).view(f"V{8 * points.shape[1]}")[:, 0]
    _, first, index = np.unique(whole, return_index=True, return_inverse=True)
    # Copies that differ by rounding. The bulk sets the scale, so that a stray point cannot.
    extent = np.ptp(np.quantile(points, [0.05, 0.95], axis=0), axis=0).max()
    tree = KDTree(points[first], balanced_tree=False)
    reach = np.median(tree.query(tree.data[:: 1 + tree.n // 400], [min(25, tree.n)])[0])
    pairs = tree.query_pairs(max(2e-7 * extent, 1e-4 * reach), output_type="ndarray")
    links = sparse.coo_array((np.ones(len(pairs)), pairs.T), (len(first),) * 2)
    groups = connected_components(links, directed=False)[1][index]
    first = np.unique(groups, return_index=True)[1]
    return np.unique(first[groups], return_inverse=True)


def nearest(tree: KDTree, points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    workers = torch.get_num_threads() if len(points) * count > 10_000 else 1
    lengths, near = tree.query(points, range(1, min(count, tree.n) + 1), workers=workers)
    return lengths, near.astype(np.int32)


def spread(count: int, most: int) -> np.ndarray:
    """A fixed random choice of rows, enough for a median."""
    return np.random.default_rng(0).choice(count, min(count, most), replace=False)


def estimate_dimension(tree: KDTree, lengths: np.ndarray) -> int:
    """From the growth of the number of neighbours with the radius, in some points' `lengths`.

    Noise raises the estimate at small radii and close sheets at large ones, so the least is taken.
    """
    logs = np.log(lengths[:, 1:])
    # Dense debris, whose farther neighbours lie elsewhere, is not counted.
    spans = logs[:, -1] - logs[:, 3]
    logs = logs[spans < np.median(spans) + 2].mean(0)

    def exponent(a: int, b: int) -> float:
        return (digamma(b) - digamma(a)) / max(logs[b - 1] - logs[a - 1], 1e-9)

    ranks = [(k, 4 * k) for k in (4, 8, 16) if 32 * k <= tree.n] or [(2, min(8, tree.n - 1))]
    growth = min(exponent(*pair) for pair in ranks)
    if growth < 1.5 and len(ranks) > 1:  # Overlapping scans make clumps, which look like a curve up close.
        growth = min(exponent(*pair) for pair in ranks[1:])
    if growth > 3.5:  # In many dimensions even 16 neighbours reach far enough to feel the curvature.
        growth = min(growth, max(3.5, exponent(1, 4)))
    return int(np.clip(growth + 0.55, 1, tree.m))


def local_pca(points: np.ndarray, near: np.ndarray, dimension: int) -> list[np.ndarray]:
    """First-order tangents N×d×D, and the share of each neighbourhood's variance that is off them."""

    def work(rows: slice) -> tuple[np.ndarray, ...]:
        offsets = gather(points, points[rows], near[rows])
        weights = bell(offsets, near[rows], 1.0)
        offsets -= (weights / weights.sum(1, keepdims=True))[:, None] @ offsets
        return principal_axes(offsets * np.sqrt(weights)[..., None], dimension)

    return in_blocks(work, len(near), near.shape[1] * points.shape[1])


def rough_frames(points: np.ndarray, near: np.ndarray, dimension: int) -> np.ndarray:
    """Local PCA, averaged over the neighbours. Those that straddle two sheets are outvoted."""
    frames, off = local_pca(points, near, dimension)
    trust = 1 / (off + np.median(off) + 0.01)

    def work(rows: slice) -> tuple[np.ndarray, ...]:
        votes = frames[near[rows]] * trust[near[rows], None, None]
        return principal_axes(votes.reshape(len(votes), -1, points.shape[1]), dimension)

    return in_blocks(work, len(near), near.shape[1] * frames[0].size)[0]


def on_sheet(
    points: np.ndarray, frames: np.ndarray, origins: np.ndarray, near: np.ndarray, noise: float
) -> np.ndarray:
    """Whether each step from `origins` to `near` runs along the manifold.

    A chord is parallel to the mean of the tangent spaces at its ends, up to the square of the angle
    between them. A step to another sheet is not.
    """

    def work(rows: slice) -> tuple[np.ndarray, ...]:
        offsets = gather(points, points[origins[rows]], near[rows])
        here, there = frames[origins[rows]], frames.take(near[rows], 0)
        along = offsets @ here.swapaxes(1, 2) @ here
        along += np.einsum("bka,bkai->bki", np.einsum("bkai,bki->bka", there, offsets), there)
        off, lengths = squares(offsets - along / 2), squares(offsets)
        kept = off <= np.maximum(0.4**2 * lengths, (5 * noise) ** 2)
        # Close sheets are nearly parallel. Where the tangents differ, it may be a crease that is crossed.
        b, k = np.nonzero(~kept)
        turn = here.shape[1] - squares(here[b] @ there[b, k].swapaxes(1, 2)).sum(1)
        kept[b, k] = off[b, k] <= (0.4**2 + 0.3 * turn.clip(0, 0.6)) * lengths[b, k]
        return (kept,)

    return in_blocks(work, len(near), near.shape[1] * frames[0].size)[0]


def packed(near: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Those that are kept, in their order, and then −1."""
    near = np.where(kept, near, -1)
    gaps = ~kept.all(1)
    near[gaps] = np.take_along_axis(near[gaps], np.argsort(~kept[gaps], axis=1, kind="stable"), 1)
    return near


def as_matrix(near: np.ndarray, values: np.ndarray, columns: int | None = None) -> sparse.csr_array:
    """The sparse matrix with `values` at the neighbours of each row."""
    kept = near >= 0
    starts = np.append(0, kept.sum(1).cumsum()).astype(np.int32)
    return sparse.csr_array((values[kept], near[kept], starts), (len(near), columns or len(near)))
