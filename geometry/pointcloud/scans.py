"""Whether lines are curves or the scan of something wider, and an even sample of the latter."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..errors import InputError
from .fits import gather, squares
from .lines import ACROSS, share_on_lines, thin, trace
from .neighbours import nearest
from .ridges import centred
from .sample import Sample

_NAMES = {1: ("lines", "curves", "a surface"), 2: ("sheets", "surfaces", "a solid")}


class _Layout(NamedTuple):
    """How thinned lines lie to one another.

    Attributes:
        beside: The share of the points that have a parallel line next to them.
        between: And on both sides, which for n lines is (n − 2) / n.
        foreign: The share whose next line is not a turn of their own.
        bend: The usual angle by which a line turns over the length of a gap.
        lines: Their number, the long ones counting for most.
        length: Of the usual line, in points, of which there are about 1.5 to a gap.
    """

    beside: float
    between: float
    foreign: float
    bend: float
    lines: float
    length: float


def from_scan(sample: Sample, d: int, dimension: int | None) -> Sample | None:
    """None unless the points lie on lines of dimension d that scan something of more."""
    if (dimension or sample.points.shape[1]) <= d or len(sample.points) < 50:
        return None
    sample, thick = centred(sample) if d == 1 else (sample, False)
    if (share := share_on_lines(sample, d)) < 0.02:
        return None
    lines, labels = trace(sample, d)
    if not lines.gaps.any():
        return None
    rows, gaps = thin(sample.points, lines, 0.5)
    if not (lined := (gaps > 0) & lines.frames[rows].any((1, 2))).any():
        return None
    layout = _layout(sample.points[rows], lined, lines.frames[rows], labels[rows])
    if share < 0.5:  # The other points show what the lines are part of.
        return sample.only(rows) if layout.beside > 0.3 else None
    if not (dimension or _is_scan(layout, d, sample.dimension > d, thick)):
        return None
    coarse = layout.bend > 0.5 or len(rows) < 200 or layout.beside < 0.3
    if coarse and (lofted := _lofted(sample, thin(sample.points, lines, d / 6)[0], labels)):
        return lofted
    if layout.beside > 0.3:
        return sample.only(rows)
    if share > 0.9:
        raise InputError(
            f"the points lie on {_NAMES[d][1]} that do not run side by side, so they do not fill "
            f"{dimension} dimensions: give the dimension {d}"
        )
    return None


def _is_scan(layout: _Layout, d: int, dense: bool, thick: bool) -> bool:
    """`dense` says that the lines are only a few spacings apart, and `thick` only a few times their noise."""
    if dense and layout.between > 0.42:
        return True
    if layout.foreign < 0.5:  # a coil
        if layout.between < 0.42 or layout.bend > 0.25 or d > 1:
            return False
    elif layout.length < 4 or layout.between < (0.15 if layout.lines >= 6 and d == 1 else 0.42):
        return False
    elif thick or (layout.between > 0.63 and layout.bend < 0.7 and layout.length >= 7 and d == 1):
        return True
    lines, apart, whole = _NAMES[d]
    raise InputError(
        f"the points lie on {lines} that run side by side, which may be {apart} of their own or a scan of "
        f"{whole}: give the dimension, {d} for {apart} or {d + 1} for {whole}"
    )


def _layout(points: np.ndarray, lined: np.ndarray, frames: np.ndarray, labels: np.ndarray) -> _Layout:
    rows, d = np.flatnonzero(lined), frames.shape[1]
    lengths, near = (x[:, 1:] for x in nearest(KDTree(points), points[rows], 32 * d))
    steps, each = gather(points, points[rows], near) / lengths[..., None], np.arange(len(rows))
    across = squares(steps @ frames[rows].swapaxes(1, 2)) < ACROSS
    one = across.argmax(1)
    opposite = across & (np.einsum("nki,ni->nk", steps, steps[each, one]) < -0.3)
    other, ahead = opposite.argmax(1), (~across).argmax(1)

    def turn(k: np.ndarray) -> np.ndarray:
        overlap = squares(frames[near[each, k]] @ frames[rows].swapaxes(1, 2)).sum(1)
        return np.where(lined[near[each, k]], np.arcsin(np.sqrt((d - overlap).clip(0, 1))), np.pi / 2)

    beside, sizes = across[each, one] & (turn(one) < 0.8), np.bincount(labels[rows])
    return _Layout(
        beside.mean(),
        (beside & opposite[each, other] & (turn(other) < 0.8)).mean(),
        (across[each, one] & (labels[near[each, one]] != labels[rows])).mean(),
        np.median(turn(ahead) * lengths[each, one] / lengths[each, ahead]),
        float(len(rows) ** 2 / (sizes @ sizes)),
        float(np.median(sizes[labels[rows]])),
    )


def _lofted(sample: Sample, rows: np.ndarray, labels: np.ndarray) -> Sample | None:
    """With points on straight rungs from line to line, where thinning would leave too few for their shape."""
    points, pairs = sample.points, []
    large = np.bincount(labels) > 8
    if not 1 < large.sum() <= 200:
        return None
    labels = np.where(large[labels], labels, -1)  # What is on no line, such as a pole, needs rungs too.
    for label in np.unique(labels):
        mine, others = np.flatnonzero(labels == label), rows[labels[rows] != label]
        ends = mine[KDTree(points[mine]).query(points[others])[1]]
        halves = (points[ends] - points[others]) / 2
        clear = sample.tree.query(points[others] + halves)[0] ** 2 > 0.9 * squares(halves)
        pairs.append(np.stack([others, ends, clear]))
    starts, ends, clear = np.hstack(pairs)
    # The inside of a globe is clear too, but there the start's next line is closer to the far end.
    lengths = np.sqrt(squares(points[ends] - points[starts]))
    order = np.lexsort((lengths, starts))
    closest = ends[order[np.searchsorted(starts[order], starts)]]
    direct = (clear > 0) & ((closest == ends) | (squares(points[closest] - points[ends]) > lengths**2))
    starts, ends = starts[direct], ends[direct]
    spacing = np.median(nearest(KDTree(points[rows]), points[rows], 3)[0][:, 1:])
    # Each line fills its half of a gap.
    halves = (lengths[direct] / (2 * spacing)).astype(int)
    if len(np.unique(starts)) < 0.8 * len(rows) or halves.sum() > 200_000:
        return None
    rung = np.repeat(np.arange(len(halves)), halves)
    shares = (1 + np.arange(len(rung)) - (halves.cumsum() - halves)[rung]) / (2 * halves[rung] + 1)
    new = len(rows) + np.arange(len(rung))
    return sample.mixed(
        np.r_[: len(rows), new, new],
        np.r_[rows, starts[rung], ends[rung]],
        np.r_[np.ones(len(rows)), 1 - shares, shares],
    )
