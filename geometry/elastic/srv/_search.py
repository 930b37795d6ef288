"""The best rotation, start and warp of a pair: many guesses on coarse polygons, and the best few refined."""

import math

import numpy as np

from ._lattice import LANES, best_paths, compiled
from ._warps import edges_at, procrustes, pull, relax, turn
from .sampling import arc_lengths

_COARSEST, _STARTS = 64, 24  # the most edges on which all the guesses are tried, and their number
_KEPT, _FINEST = 0.8, 512  # of a coil's length that those edges must keep, and the most that it gets for that
_PASSES, _MARGIN = 3, 5  # at each finer level, and the edges by which a pass may move a warp
_SLIDES = np.array([1, -1, 2, -2]) / 80  # of the length
_CLOSE = 0.002  # about what the lattice takes off an inner product, so a runner-up so near may yet win
_MOST_ROUNDS = 60  # of polishing
_SETTLED = 3e-4  # the share of the squared distance that such a round must save
_EQUAL = 1 - 1e-14  # nearer to 1 than its own rounding, the arccosine would make 1e-8 of nothing


@compiled
def variants(points: np.ndarray, count: int, ways: np.ndarray) -> np.ndarray:
    """A polygon's edges for each (reversed, mirrored) of `ways`, four times round so that no index wraps."""
    edges = edges_at(points, count)
    out = np.empty((len(ways), 4 * count, points.shape[1]))
    for k in range(len(ways)):
        for j in range(count):
            for d in range(points.shape[1]):
                value = -edges[count - 1 - j, d] if ways[k, 0] else edges[j, d]
                for lap in range(4):
                    out[k, lap * count + j, d] = -value if ways[k, 1] and d == 0 else value
    return out


@compiled
def _improve(
    u: np.ndarray,
    v: np.ndarray,
    guesses: tuple,
    first: int,
    anchor: int,
    margin: int,
    rotate: bool,
    axes: tuple,
) -> None:
    """For `LANES` guesses: the best warp within `margin` that stays put at `anchor`, then its rotation."""
    which, rotations, warps, scores = guesses
    n, dim = len(u), len(axes)
    ours, theirs = np.zeros((n + 1, dim, LANES), np.float32), np.zeros((n + 1, dim, LANES), np.float32)
    turned, pulled, paths = np.empty((LANES, n, dim)), np.empty((n, dim)), np.empty((LANES, n + 1))
    low, high, starts = np.full(n + 1, n), np.full(n + 1, 0), np.empty(LANES, np.int64)
    for lane in range(LANES):
        g = first + lane
        turn(u, rotations[g], turned[lane], axes)
        starts[lane] = start = int(warps[g, anchor] + 0.5)
        within = start % n
        for i in range(n + 1):
            lap = n if anchor + i >= n else 0
            j = int(warps[g, anchor + i - lap] + 0.5) + lap - start
            low[min(i + 1, n)] = min(low[min(i + 1, n)], max(j - margin, 0))
            high[max(i - 1, 0)] = max(high[max(i - 1, 0)], min(j + margin, n))
            for d in range(dim if i < n else 0):
                ours[i + 1, d, lane] = turned[lane, anchor + i - lap, d]
                theirs[i + 1, d, lane] = v[which[g], within + i, d]
    low[0], high[n] = 0, n
    found = best_paths(ours, theirs, low, high, paths, axes)
    for lane in range(LANES):
        g, start = first + lane, starts[lane]
        start += n - int((start + paths[lane, n - anchor] - n) // n) * n  # a warp begins on the second lap
        for i in range(n + 1):
            warps[g, i] = start + (
                paths[lane, i - anchor] if i >= anchor else paths[lane, i - anchor + n] - n
            )
        scores[g] = found[lane]
        if rotate:
            scores[g] -= pull(turned[lane], v[which[g]], warps[g], pulled, axes)
            scores[g] += procrustes(u, pulled, rotations[g], axes)


@compiled
def _leaders(guesses: tuple, count: int) -> np.ndarray:
    """The best `count`. Those that repeat a better one come last."""
    which, rotations, warps, scores = guesses
    keys, out, n = scores.copy(), np.empty(count, np.int64), warps.shape[1] - 1
    for k in range(count):
        best = out[k] = keys.argmax()
        keys[best] = -np.inf
        for g in range(len(keys)):
            if which[g] == which[best] and keys[g] > -1:
                gap, shift = 0.0, round((warps[g, 0] - warps[best, 0]) / n) * n
                for i in range(n):
                    gap += abs(warps[g, i] - warps[best, i] - shift)
                twist = 0.0
                for p in range(rotations.shape[1]):
                    for q in range(rotations.shape[1]):
                        twist += (rotations[g, p, q] - rotations[best, p, q]) ** 2
                if gap < 0.015 * n * n and twist < 0.05:
                    keys[g] -= 3
    return out


@compiled
def _guesses(u: np.ndarray, v: np.ndarray, count: int, closed: bool, rotate: bool, axes: tuple) -> tuple:
    """Even warps from the best start in each of `count` stretches. Open curves take their rotations alone.

    Against a straight curve all those rotations are one, so open curves get more from short pieces.

    Returns:
        For each guess its row of `v`, its rotation, its warp and its score.
    """
    n, dim, each = len(u), len(axes), count + LANES * (rotate and not closed)
    total = len(v) * each
    which, warps, rotations = np.empty(total, np.int64), np.empty((total, n + 1)), np.zeros((total, dim, dim))
    for g in range(total):
        which[g], k, best = g // each, g % each, -1.0
        start = k * n // count if k < count else int((k - count + 1) * 0.382 % 1 * n)
        for other in range(start, (k + 1) * n // count if rotate and k < count else 0):
            score = procrustes(u, v[which[g], other:], rotations[g], axes)
            if score > best:
                best, start = score, other
        for i in range(n + 1):
            warps[g, i] = n + start * closed + i
        for d in range(dim):
            rotations[g, d, d] = 1
        if rotate:
            procrustes(u if k < count else u[start : start + 2], v[which[g], start:], rotations[g], axes)
    return which, rotations, warps, np.zeros(total)


@compiled
def _chosen(guesses: tuple, chosen: np.ndarray, count: int) -> tuple:
    """The chosen guesses alone, on `count` edges."""
    which, rotations, warps, scores = guesses
    n, out = warps.shape[1] - 1, np.empty((len(chosen), count + 1))
    for k, g in enumerate(chosen):
        for i in range(count + 1):
            place = i * n / count
            row = min(int(place), n - 1)
            out[k, i] = (warps[g, row] + (place - row) * (warps[g, row + 1] - warps[g, row])) * count / n
    return which[chosen], rotations[chosen], out, scores[chosen]


@compiled
def _vary(u: np.ndarray, v: np.ndarray, guesses: tuple, closed: bool, axes: tuple) -> None:
    """Replace the last guesses by the first, slid along. Taking warp and rotation in turns cannot do that."""
    which, rotations, warps, _ = guesses
    turned, pulled = np.empty_like(u), np.empty_like(u)
    turn(u, rotations[0], turned, axes)
    for k, shift in enumerate(_SLIDES):
        g = len(which) - 1 - k
        which[g] = which[0]
        for i in range(len(u) + 1):
            warps[g, i] = warps[0, i] + shift * len(u)
        pull(turned, v[which[0]], warps[g], pulled, axes)
        procrustes(u, pulled, rotations[g], axes)
        for i in range(0 if closed else len(u) + 1):
            warps[g, i] = warps[0, i]


@compiled
def _polish(
    u: np.ndarray,
    v: np.ndarray,
    rotation: np.ndarray,
    warp: np.ndarray,
    closed: bool,
    rotate: bool,
    axes: tuple,
) -> float:
    """Off the lattice, until the distance has settled. Returns the inner product."""
    turned, pulled, score = np.empty_like(u), np.empty_like(u), -1.0
    for _ in range(_MOST_ROUNDS):
        turn(u, rotation, turned, axes)
        before, score = score, pull(turned, v, warp, pulled, axes)
        if score - before <= _SETTLED * (1 - score) or score > _EQUAL:
            return score
        if rotate:
            procrustes(u, pulled, rotation, axes)
            turn(u, rotation, turned, axes)
        for _ in range(3):
            relax(turned, v, warp, closed, axes)
    turn(u, rotation, turned, axes)
    return pull(turned, v, warp, pulled, axes)


@compiled
def _kept(points: np.ndarray, level: int) -> float:
    """About the share of a polygon's length that is left at the next coarser level."""
    coarse = points[:: 2 << level].copy()
    return arc_lengths(coarse)[-1] * (len(points) - 1) / ((len(coarse) - 1) * (2 << level))


@compiled
def solve(
    a: np.ndarray, b: np.ndarray, ways: np.ndarray, closed: bool, rotate: bool, effort: int, axes: tuple
) -> tuple[float, int, np.ndarray, np.ndarray]:
    """The distance between polygons of n + 1 points, the row of `ways`, the rotation and the warp.

    `effort` multiplies the guesses, passes and margins. It is 1 except where the search itself is judged.
    """
    if np.array_equal(a, b):  # on a line or a circle, guesses that tie with this one in float32 would win
        return 0.0, 0, np.eye(len(axes)), np.arange(len(a)) + (len(a) - 1.0)
    level, outline = 0, closed and len(axes) == 2
    while len(a) - 1 > (_COARSEST * effort) << level:
        if not outline and len(a) - 1 <= _FINEST << level and min(_kept(a, level), _kept(b, level)) < _KEPT:
            break
        level += 1
    n = ((len(a) - 2) >> level) + 1
    u, v = edges_at(a, n), variants(b, n, ways)
    guesses = _guesses(u, v, _STARTS * effort, closed, rotate, axes)
    anchor, margin = 0 * n, n // 3 if closed else n  # for a literal 0 numba would compile a second copy
    for first in range(0, len(guesses[0]), LANES):
        _improve(u, v, guesses, first, anchor, margin, rotate, axes)
    for finer in range(max(level, 1) - 1, -1, -1):
        n = ((len(a) - 2) >> finer) + 1
        u, v = edges_at(a, n), variants(b, n, ways)
        for k in range(_PASSES * effort):
            if k < 2:
                guesses = _chosen(guesses, _leaders(guesses, LANES * effort), n)
            if k == 1 and rotate:
                _vary(u, v, guesses, closed, axes)
            anchor = int((k + 1 + _PASSES * finer) * 0.382 % 1 * n) * closed  # never where it was lately
            for first in range(0, len(guesses[0]), LANES):
                _improve(u, v, guesses, first, anchor, _MARGIN * effort, rotate, axes)
    which, rotations, warps, scores = guesses
    best, winner, leaders = -1.0, 0, _leaders(guesses, 2 * effort)
    for g in leaders:
        if scores[g] >= scores[leaders[0]] - _CLOSE * effort:
            score = _polish(u, v[which[g]], rotations[g], warps[g], closed, rotate, axes)
            if score > best:
                best, winner = score, g
    return 0.0 if best > _EQUAL else math.acos(best), which[winner], rotations[winner], warps[winner]
