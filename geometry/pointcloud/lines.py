"""Where a cloud lies on lines, and how far apart those are. The slices of a solid count as lines too."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from .fits import gather, in_blocks, principal_axes, squares
from .neighbours import as_matrix, nearest
from .sample import Sample, apart

ACROSS = 0.5  # the squared cosine to a line, under which a step leaves it
# By the lines' dimension: counts of neighbours, and the share of their variance that may be off a line.
_RANKS = {1: {6: 0.03, 9: 0.05, 16: 0.04, 48: 0.04}, 2: {20: 0.02, 48: 0.03}}
_COUNT = 49


class Lines(NamedTuple):
    """At each of N points.

    Attributes:
        gaps: The distance to the nearest point off its line, as far as is seen, or 0 if it is on none.
        frames: N×d×D tangents.
    """

    gaps: np.ndarray
    frames: np.ndarray


def share_on_lines(sample: Sample, d: int) -> float:
    """Of the points, roughly."""
    lengths, near = (x[:150, :_COUNT] for x in sample.probe)
    return float((_find(sample.points, d, lengths, near).gaps > 0).mean())


def trace(sample: Sample, d: int) -> tuple[Lines, np.ndarray]:
    """At all the points, with the number of the line that each is on."""
    lengths, near = nearest(sample.tree, sample.points, _COUNT)
    lines = _find(sample.points, d, lengths, near)
    # A few points fall in line by chance, and on a noisy line a few fall out of it.
    lines.gaps[:] = np.sort(lines.gaps[near[:, :13]])[:, 9]
    along = (lengths < 0.6 * lines.gaps[:, None]) & (lines.gaps[near] > 0)
    return lines, connected_components(as_matrix(np.where(along, near, -1), along), directed=False)[1]


def thin(points: np.ndarray, lines: Lines, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Rows that are at least `step` times the gap apart along the lines, and the gaps there."""
    rows, (gaps, frames) = np.arange(len(points)), lines
    for again in range(12):
        some = points[rows]
        lengths, near = nearest(KDTree(some), some, _COUNT)
        if again:
            found = _find(some, frames.shape[1], lengths, near)
            gaps = np.maximum(gaps, found.gaps * (gaps > 0))
        # Where lines shrink to a pole or drown in their noise, the gap is that of the lines nearby.
        seen, unseen = np.flatnonzero(gaps), np.flatnonzero(gaps == 0)
        away, closest = nearest(KDTree(some[seen]), some[unseen], 8)
        radii, theirs = gaps.copy(), gaps[seen[closest]]
        radii[unseen] = (theirs * (away < 2 * theirs)).max(1, initial=0)
        if not again:  # The ends of the lines go first, so that a boundary stays where it is.
            ends = _lopsided(some, lengths, near, 0.6 * radii)
        kept = apart(lengths, near, step * radii, ends * (ends > 0.5))
        if len(kept) == len(rows) or not gaps[kept].any():
            break
        rows, gaps, ends = rows[kept], gaps[kept], ends[kept]
    return rows, gaps


def _lopsided(points: np.ndarray, lengths: np.ndarray, near: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """1 where the neighbours within the radius all lie one way, and 0 where they balance."""
    close = lengths < radii[:, None]
    pulls = as_matrix(near, close * 1.0) @ points - close.sum(1, keepdims=True) * points
    return np.sqrt(squares(pulls)) / ((lengths * close).sum(1) + 1e-300) * close[:, 1]


def _find(points: np.ndarray, d: int, lengths: np.ndarray, near: np.ndarray) -> Lines:
    def work(rows: slice) -> tuple[np.ndarray, ...]:
        offsets, spans = gather(points, points[near[rows, 0]], near[rows]), lengths[rows]
        least, inner = np.ones(len(spans)), np.zeros(len(spans))
        frames = np.zeros_like(offsets[:, :d])
        for rank, most in _RANKS[d].items():
            if rank >= near.shape[1]:
                break
            middle = offsets[:, : rank + 1].mean(1, keepdims=True)
            centred = offsets[:, : rank + 1] - middle
            axes, off = principal_axes(centred, d)
            places = centred @ axes.swapaxes(1, 2)
            steps = np.diff(np.sort(places[..., 0]))
            aside = squares(centred) - squares(places)
            better = (off < most) & (off < least)
            better &= steps.max(1) < 0.5 * steps.sum(1)  # Any two clumps are in line.
            better &= (aside.std(1) > 0.5 * aside.mean(1)) | (off < 1e-3)  # A thin tube is hollow.
            least[better], frames[better], inner[better] = off[better], axes[better], spans[better, rank]
        beside = squares(offsets @ frames.swapaxes(1, 2)) < ACROSS * spans**2
        gaps = np.where(beside & (spans > inner[:, None]), spans, spans[:, -1:]).min(1)
        return gaps * (inner > 0), frames

    return Lines(*in_blocks(work, len(near), near.shape[1] * points.shape[1]))
