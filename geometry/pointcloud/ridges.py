"""Noisy lines, drawn in to their middles.

Noise makes a line a tube, or a ribbon if it is along the scanner's beam. Either is long and thin only among
more neighbours than fill its width, and fewer than reach the next line. So many scales are tried.

A neighbourhood's breadth is the variance on its second axis, as a share of that on the first two, over what
chance gives on a surface.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from .fits import gather, in_blocks, over_quadric, principal_axes, squares
from .jitter import on_layer
from .neighbours import nearest, spread
from .sample import Sample

_RANKS = (7, 10, 14, 20, 28, 40)  # counts of neighbours
_WIDE = 128  # neighbours, which reach the lines on either side
_THICK, _BROADEST = 0.25, 0.73  # the breadths at a noise of about an eighth and a fifth of the gap


class _Ridges(NamedTuple):
    """At each of N points, the neighbourhood that is most like a line.

    Attributes:
        cells: A number that is shared by points which may be averaged, since they are close on its scale.
    """

    breadth: np.ndarray
    reach: np.ndarray
    axes: np.ndarray
    cells: np.ndarray


def centred(sample: Sample) -> tuple[Sample, bool]:
    """With the points of any noisy lines on smooth curves, and whether their noise nearly fills the gaps."""
    if not (usual := _usual_count(sample)):
        return sample, False
    points, ridges = sample.points, _ridges(sample, usual)
    typical = np.quantile(ridges.breadth, 0.3)
    sure, thick = ridges.breadth < min(typical + 0.3, 0.9), bool(typical > _THICK)
    if not sure.any() or (thick and not _parallel(points[sure], ridges.axes[sure], usual)):
        return sample, False
    middling = np.median(ridges.reach[sure])
    sure &= (ridges.breadth < _THICK) | (ridges.reach > middling / 2)  # Short, thick lines are mere chance.
    away, closest = (x[:, 0] for x in nearest(KDTree(points[sure]), points, 1))
    reach = ridges.reach[sure][closest]
    lined, scale = away < 0.7 * reach, reach.clip(middling)
    # Where lines shrink to a pole or drown in their noise, cubes on the scale of those nearby are averaged.
    drowned, side = ~lined & (away < 4 * scale), 2 ** np.floor(np.log2(scale[:, None]))
    cubes = np.hstack([side, points // side])[drowned]
    ridges.cells[drowned] = -1 - np.unique(cubes, axis=0, return_inverse=True)[1].ravel()
    first = np.unique(ridges.cells, return_index=True)[1]
    means = sample.averaged(ridges.cells)
    # One line has too few points to tame thick noise, so the lines beside it help.
    if len(rows := np.flatnonzero((drowned | (lined & thick))[first])) and _is_layer(means):
        moved = means.points.copy()
        moved[rows] = on_layer(means, rows, 2, _WIDE)
        means = Sample(moved, means.mix)
    trust = sure / (ridges.breadth + 0.05) ** 3 + 1e-30
    moves = _to_curves(means, ridges.axes[first], reach[first], trust[first])
    return Sample(means.points + moves * lined[first, None], means.mix), thick


def _ridges(sample: Sample, usual: int) -> _Ridges:
    points, total = sample.points, len(sample.points)
    best = _Ridges(np.ones(total), np.zeros(total), 0 * points, np.arange(total))
    for share, tree, ranks in _levels(sample, _RANKS[:4]):
        if share * ranks[0] > 4 * usual:
            break
        cells = np.unique(nearest(tree, points, 1)[1][:, 0], return_inverse=True)[1]
        means = sample.averaged(cells)
        lengths, near = nearest(means.tree, means.points, ranks[-1] + 1)
        for rank in ranks:
            breadth, _, axes = _shapes(means.points, near[:, : rank + 1])
            # A few points fall in line by chance, and on a noisy line a few fall out of it.
            breadth = breadth[near[:, : rank + 1]].mean(1)
            # Beyond the usual scale, a rim could pass for a thick line.
            better = breadth[cells] < best.breadth.clip(max=1 if share * rank <= usual else _THICK)
            found = breadth, lengths[:, rank], axes, share * total + np.arange(len(near))
            for whole, part in zip(best, found, strict=True):
                whole[better] = part[cells[better]]
    return best


def _parallel(points: np.ndarray, axes: np.ndarray, usual: int) -> bool:
    """Whether the axes agree well beyond one neighbourhood. Clumps that line up by chance do not."""
    near = nearest(KDTree(points), points[spread(len(points), 50)], 6 * usual)[1]
    return np.median(principal_axes(axes[near], 1)[1]) < 0.3


def _is_layer(sample: Sample) -> bool:
    """Lines may also fill a solid."""
    around = sample.points[nearest(sample.tree, sample.points[spread(len(sample.points), 50)], _WIDE)[1]]
    return np.median(principal_axes(around - around.mean(1, keepdims=True), 2)[1]) < 0.13


def _levels(sample: Sample, ranks: tuple[int, ...]) -> Iterator[tuple[int, KDTree, tuple[int, ...]]]:
    """Every point, then one in 2, in 4 and so on, each with the ranks that reach farther than before."""
    yield 1, sample.tree, ranks
    shuffled, share = sample.points[spread(len(sample.points), len(sample.points))], 1
    while len(shuffled) >= 200 * (share := 2 * share):
        yield share, KDTree(shuffled[: len(shuffled) // share], balanced_tree=False), ranks[-2:]


def _usual_count(sample: Sample) -> int:
    """Among how many neighbours noisy lines show best, judging by a few points. It is 0 without any."""
    lengths, near = (x[:100, :8] for x in sample.probe)
    offsets = gather(sample.points, sample.points[near[:, 0]], near) / lengths[:, -1, None, None]
    if np.median(squares(over_quadric(offsets, np.ones(near.shape), 1)[1]).mean(1)) < 0.01**2:
        return 0
    least, count = _BROADEST, 0
    for share, tree, ranks in _levels(sample, _RANKS):
        near = sample.probe[1][:100] if share == 1 else nearest(tree, tree.data[:100], ranks[-1] + 1)[1]
        for rank in ranks:
            breadth, kurtosis, _ = _shapes(tree.data, near[:, : rank + 1])
            narrow = breadth.argsort()[: len(near) // 2]
            if (typical := breadth[narrow[3 * len(near) // 10]]) < least:
                # A strip, a rod or a tube is as full at its sides as in its middle, and noise is not.
                least, count = typical, share * rank * (rank < 20 or np.median(kurtosis[narrow]) > 0.78)
    return int(count)


def _shapes(points: np.ndarray, near: np.ndarray) -> list[np.ndarray]:
    """Of each neighbourhood: its breadth, its kurtosis across over that of Gaussian noise, and its axis."""
    n = near.shape[1]

    def work(rows: slice) -> tuple[np.ndarray, ...]:
        offsets = gather(points, points[near[rows]].mean(1), near[rows])
        axes = principal_axes(offsets, 2)[0]
        aside, along = (axes @ offsets.swapaxes(1, 2)).swapaxes(0, 1)
        steps, width = np.diff(np.sort(along)), squares(aside) + 1e-150
        breadth = width / (width + squares(along)) / (0.5 - 0.6 / np.sqrt(n))
        breadth[steps.max(1) > 0.5 * steps.sum(1)] = 1  # Any two clumps are in line.
        return breadth, squares(aside**2) / width**2 * n * (n + 1) / (3 * n - 3), axes[:, 1]

    return in_blocks(work, len(near), n * points.shape[1])


def _to_curves(sample: Sample, axes: np.ndarray, reach: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """The move of each point onto a parabola through the others of its line."""
    points = sample.points

    def mean(weights: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return (weights / weights.sum(1, keepdims=True))[:, None] @ vectors

    def work(rows: slice) -> tuple[np.ndarray, ...]:
        # At the end of a line the nearest points lie along the rim, so the neighbours vote on its course.
        near = nearest(sample.tree, points[rows], 64)[1]
        axis = principal_axes(axes[near] * np.sqrt(trust[near])[..., None], 1)[0]
        unit = mean(trust[near], reach[near, None])
        offsets = gather(points, points[rows], near) / unit
        along = offsets @ axis.swapaxes(1, 2)
        aside = offsets - along * axis
        for step in range(8):  # The window is long and narrow, so that it leaves out the next line.
            weights = np.exp(-squares(along) / 2 - squares(aside) / 0.2) + 1e-12
            weights[:, 0] = 0
            if step < 6:
                aside -= mean(weights, aside)
            else:
                along, aside = over_quadric(offsets, weights, 1)
        return (-aside[:, 0] * unit[:, 0],)

    return in_blocks(work, len(points), 128 * points.shape[1])[0]
