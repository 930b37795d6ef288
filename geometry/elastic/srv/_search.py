"""The best rotation, start and warp of a pair: many guesses on coarse polygons, and the best few refined."""

import math

import numpy as np

from ._lattice import LANES, best_paths, compiled
from ._warps import edges_at, procrustes, pull, relax, turn

_COARSEST = 32  # the most edges on which all the guesses are tried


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
    chosen: np.ndarray,
    anchor: int,
    margin: int,
    rotate: bool,
    axes: tuple,
) -> None:
    """For `LANES` guesses, the best warp within `margin` that agrees at vertex `anchor`, then its rotation."""
    which, rotations, warps, scores = guesses
    n, dim = len(u), len(axes)
    ours, theirs = np.zeros((n + 1, dim, LANES), np.float32), np.zeros((n + 1, dim, LANES), np.float32)
    turned, pulled, paths = np.empty((LANES, n, dim)), np.empty((n, dim)), np.empty((LANES, n + 1))
    low, high, starts = np.full(n + 1, n), np.full(n + 1, 0), np.empty(LANES, np.int64)
    for lane in range(LANES):
        g = chosen[lane]
        turn(u, rotations[g], turned[lane], axes)
        starts[lane] = start = int(warps[g, anchor] + 0.5)
        for i in range(n + 1):
            lap = n if anchor + i >= n else 0
            j = int(warps[g, anchor + i - lap] + 0.5) + lap - start
            low[min(i + 1, n)] = min(low[min(i + 1, n)], max(j - margin, 0))
            high[max(i - 1, 0)] = max(high[max(i - 1, 0)], min(j + margin, n))
            for d in range(dim if i < n else 0):
                ours[i + 1, d, lane] = turned[lane, anchor + i - lap, d]
                theirs[i + 1, d, lane] = v[which[g], start + i, d]
    low[0], high[n] = 0, n
    found = best_paths(ours, theirs, low, high, paths, axes)
    for lane in range(LANES):
        g, start = chosen[lane], starts[lane]
        first = start + paths[lane, n - anchor] - n
        start += n - int(first // n) * n  # a warp begins on the second lap
        for i in range(n + 1):
            warps[g, i] = start + (
                paths[lane, i - anchor] if i >= anchor else paths[lane, i - anchor + n] - n
            )
        scores[g] = found[lane]
        if rotate:
            scores[g] -= pull(turned[lane], v[which[g]], warps[g], pulled, axes)
            scores[g] += procrustes(u, pulled, rotations[g], axes)


@compiled
def _leaders(guesses: tuple, among: np.ndarray, count: int, n: int) -> np.ndarray:
    """The best `count`. Those that repeat a better one come last."""
    which, rotations, warps, scores = guesses
    keys, out = np.full(len(scores), -np.inf), np.empty(count, np.int64)
    for g in among:
        keys[g] = scores[g]
    for k in range(count):
        best = out[k] = keys.argmax()
        keys[best] = -np.inf
        for g in among:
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
    """Even warps from `count` starts, with their rotations. Open curves take the rotations alone."""
    n, total, dim = len(u), len(v) * count, len(axes)
    which, warps, rotations = np.empty(total, np.int64), np.empty((total, n + 1)), np.zeros((total, dim, dim))
    for g in range(total):
        which[g], start = g // count, g % count * n // count
        for i in range(n + 1):
            warps[g, i] = n + start * closed + i
        for d in range(dim):
            rotations[g, d, d] = 1
        if rotate:
            procrustes(u, v[which[g], start:], rotations[g], axes)
    return which, rotations, warps, np.zeros(total)


@compiled
def _finer(guesses: tuple, chosen: np.ndarray, count: int) -> tuple:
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
def solve(
    a: np.ndarray,
    b: np.ndarray,
    ways: np.ndarray,
    closed: bool,
    rotate: bool,
    effort: np.ndarray,
    axes: tuple,
) -> tuple[float, int, np.ndarray, np.ndarray]:
    """The distance between polygons of n + 1 points, the row of `ways`, the rotation and the warp."""
    levels = 0
    while len(a) - 1 > effort[7] << levels:
        levels += 1
    for level in range(levels, -1, -1):
        n = (len(a) - 2 >> level) + 1
        u, v = edges_at(a, n), variants(b, n, ways)
        if level == levels:
            guesses = _guesses(u, v, effort[0], closed, rotate, axes)
            alive, margin, passes = np.arange(len(guesses[0])), n // 3 if closed else n, effort[1]
        else:
            alive = _leaders(
                guesses, alive, min(len(alive), effort[2] if level else effort[8]), guesses[2].shape[1] - 1
            )
            guesses, alive = _finer(guesses, alive, n), np.arange(len(alive))
            margin, passes = effort[9], effort[3] if level else effort[4]
        for k in range(passes):
            anchor = int((0.382 * (k + 3 * (levels - level))) % 1 * n) * closed
            for first in range(0, len(alive), LANES):
                _improve(u, v, guesses, alive[first : first + LANES], anchor, margin, rotate, axes)
    which, rotations, warps, _ = guesses
    turned, pulled, best, winner = np.empty_like(u), np.empty_like(u), -1.0, 0
    for g in _leaders(guesses, alive, effort[5], n):
        turn(u, rotations[g], turned, axes)
        for sweep in range(effort[6]):
            relax(turned, v[which[g]], warps[g], closed, axes)
            if rotate and sweep % 2:
                pull(turned, v[which[g]], warps[g], pulled, axes)
                procrustes(u, pulled, rotations[g], axes)
                turn(u, rotations[g], turned, axes)
        score = pull(turned, v[which[g]], warps[g], pulled, axes)
        if score > best:
            best, winner = score, g
    # Nearer to 1 than its own rounding, the arccosine would make 1e-8 of nothing.
    return 0.0 if best > 1 - 1e-14 else math.acos(best), which[winner], rotations[winner], warps[winner]
