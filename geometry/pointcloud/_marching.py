"""The compiled loops of `arcs.Arcs`. Vectors are in the tangent frame of the point that holds them."""

import heapq
import math

import numba
import numpy as np

from ..compiled import compiled

_inline = numba.njit(_nrt=False, forceinline=True, error_model="numpy")  # type: ignore[call-overload]

SAME_FRONT = math.cos(math.radians(20))  # rays that differ more have come by different ways


@_inline
def _dot(u: np.ndarray, i: int, v: np.ndarray, j: int, size: int) -> float:
    total = 0.0
    for a in range(size):
        total += u[i, a] * v[j, a]
    return total


@_inline
def _normalise(u: np.ndarray, i: int, size: int) -> float:
    length = math.sqrt(_dot(u, i, u, i, size))
    factor = 1 / length if length else 0.0
    for a in range(size):
        u[i, a] *= factor
    return length


@_inline
def _orthogonalise(matrix: np.ndarray, work: np.ndarray, d: int) -> None:
    """By the Newton–Schulz iteration."""
    for _ in range(40):
        fault = 0.0
        for a in range(d):
            for b in range(d):
                work[a, b], work[d + b, a] = 1.5 * (a == b) - _dot(matrix, a, matrix, b, d) / 2, matrix[a, b]
            fault += abs(work[a, a] - 1)
        for a in range(d):
            for b in range(d):
                matrix[a, b] = _dot(work, a, work, d + b, d)
        if fault < 1e-5:
            return


@compiled
def measure(
    rows: np.ndarray,
    points: np.ndarray,
    frames: np.ndarray,
    starts: np.ndarray,
    others: np.ndarray,
    noise: float,
    lengths: np.ndarray,
    steps: np.ndarray,
    turns: np.ndarray,
) -> None:
    """Fill in the last three, which start as zeros, for the arc from each neighbour to each of the rows."""
    d, size = frames.shape[1:]
    work, flat, gram = np.empty((3, size)), np.empty((3, d)), np.empty((2 * d, d))
    for j in rows:
        for e in range(starts[j], starts[j + 1]):
            c = others[e]
            for i in range(size):
                work[0, i], work[1, i], work[2, i] = points[j, i] - points[c, i], 0.0, 0.0
            for a in range(d):
                flat[0, a], flat[1, a] = _dot(frames[j], a, work, 0, size), _dot(frames[c], a, work, 0, size)
                for i in range(size):
                    here, there = flat[0, a] * frames[j, a, i], flat[1, a] * frames[c, a, i]
                    work[1, i] += here + there
                    work[2, i] += here - there
            # The arc is that of the circle which touches both tangent spaces. What the chord rises above
            # their mean is an S-bend, unless noise explains it.
            half = math.atan2(_normalise(work, 2, size), _normalise(work, 1, size))
            run = _dot(work, 0, work, 1, size) ** 2
            rise = max(_dot(work, 0, work, 0, size) - run - 12 * noise**2, 0.0)
            lengths[e] = math.sqrt(run + 1.2 * rise) * (half / math.sin(half) if half else 1.0)
            for a in range(d):
                flat[2, a] = flat[1, a]
            fold = float(d)
            for a in range(d):
                for b in range(d):
                    turns[e, a, b] = _dot(frames[j], a, frames[c], b, size)
                    flat[1, b] -= turns[e, a, b] * flat[0, a]
                    fold -= turns[e, a, b] ** 2
            # Across a crease one frame has no shadow on the other, and the chord must say how they match.
            pull = min(fold, 1.0) ** 8 / (
                math.sqrt(_dot(flat, 0, flat, 0, d) * _dot(flat, 2, flat, 2, d)) + 1e-300
            )
            for a in range(d):
                for b in range(d):
                    turns[e, a, b] = (turns[e, a, b] + pull * flat[0, a] * flat[2, b]) / (
                        1 + min(fold, 1.0) ** 8
                    )
            _orthogonalise(turns[e], gram, d)
            # The chord's shadow leans towards the flatter direction. Its height, seen from the other end,
            # tells by how much.
            for a in range(d):
                flat[0, a] += _dot(turns[e], a, flat, 1, d) / 3
            if not _normalise(flat, 0, d):
                flat[0, 0] = 1.0
            for a in range(d):
                steps[e, a] = lengths[e] * flat[0, a]


@_inline
def _bracket(aside: np.ndarray, costs: np.ndarray, shares: np.ndarray, count: int, d: int) -> float:
    """Shares of a few neighbours whose mean lies on the ray, by Gilbert's steps.

    Row `count` of `aside` is that mean's offset, and starts as the nearest neighbour's.

    Returns:
        How far the ray passes outside all of them.
    """
    for _ in range(2 * d - 3):
        miss, best, other = _dot(aside, count, aside, count, d), math.inf, -1
        for k in range(count):
            against = _dot(aside, k, aside, count, d)
            if against < 0 and costs[k] < math.inf:
                cost = costs[k] * _dot(aside, k, aside, k, d) / against**2
                if cost < best:
                    best, other = cost, k
        if other < 0:
            return math.sqrt(miss)
        against = _dot(aside, other, aside, count, d)
        share = (miss - against) / (miss - 2 * against + _dot(aside, other, aside, other, d))
        for k in range(count):
            shares[k] *= 1 - share
        shares[other] += share
        for a in range(d):
            aside[count, a] += share * (aside[other, a] - aside[count, a])
    return 0.0


@compiled
def march(
    starts: np.ndarray,
    others: np.ndarray,
    lengths: np.ndarray,
    steps: np.ndarray,
    turns: np.ndarray,
    sectional: np.ndarray,
    slack: np.ndarray,
    lead: np.ndarray,
    noise: float,
    source: int,
    offset: np.ndarray,
    wanted: np.ndarray,
    floor: np.ndarray,
    distance: np.ndarray,
    heading: np.ndarray,
    radius: np.ndarray,
    parent: np.ndarray,
    rank: np.ndarray,
) -> None:
    """Fill in the last five, which are a `Front`, until every point that is `wanted` has been reached.

    Args:
        sectional: The curvature at each point.
        slack: How far outside the cloud a ray may pass, since its edge is known no better.
        lead: How much sooner than by a single arc it may arrive.
        floor: The distance is at least this.
    """
    n, d, most, left = len(slack), len(offset), 0, 0
    for j in range(n):
        most, left = max(most, starts[j + 1] - starts[j]), left + wanted[j]
    bound, overhang = np.full(n, math.inf), np.zeros(n)
    carried, rays, aside = np.empty((most, d)), np.empty((most, d)), np.empty((most + 1, d))
    known, costs, shares, spans = np.empty(most, np.int64), np.empty(most), np.empty(most), np.empty(most)
    trusted = np.empty(most, np.bool_)
    for a in range(d):
        heading[source, a] = -offset[a]
    distance[source] = radius[source] = _normalise(heading, source, d)
    heap, done = [(0.0, source)], 0
    while heap and left:
        j = heapq.heappop(heap)[1]
        if rank[j] < n:
            continue
        rank[j], done, left = done, done + 1, left - wanted[j]

        # Each neighbour behind the front foretells the ray here, as if its own came from a point in a plane.
        count, first, nearest, direct, least, upper = 0, 0, 0, -1, math.inf, math.inf
        for e in range(starts[j], starts[j + 1]):
            c = others[e]
            if rank[c] < n:
                for a in range(d):
                    part = 0.0
                    for b in range(d):
                        part += turns[e, a, b] * heading[c, b]
                    carried[count, a] = part
                whole = _normalise(carried, count, d) > 0  # or the frames are at right angles
                for a in range(d):
                    carried[count, a] += 0.0 if whole else steps[e, a] / (lengths[e] + 1e-300)
                    rays[count, a] = radius[c] * carried[count, a] + steps[e, a]
                known[count], spans[count] = e, _normalise(rays, count, d)
                guess = distance[c] + 0.75 * (spans[count] - radius[c]) + 0.25 * lengths[e]
                # A front that began at a bend says nothing of what lies beside or behind it.
                trusted[count] = radius[c] > 0.9 * distance[c] or _dot(rays, count, carried, count, d) > 0.7
                if guess < least and trusted[count]:
                    first, least = count, guess
                if distance[c] + lengths[e] < upper:
                    nearest, upper = e, distance[c] + lengths[e]
                if c == source:
                    direct = count
                count += 1

        if direct >= 0:
            distance[j], radius[j], parent[j] = spans[direct], spans[direct], source
            for a in range(d):
                heading[j, a] = rays[direct, a]
        elif count:
            # The earliest of them picks the front. The ray is interpolated between the neighbours it passes.
            main, least = -1, math.inf
            for k in range(count):
                along = _dot(steps, known[k], rays, first, d)
                for a in range(d):
                    aside[k, a] = steps[known[k], a] - along * rays[first, a]
                same = trusted[k] and along > 0 and _dot(rays, k, rays, first, d) > SAME_FRONT
                costs[k], shares[k] = _dot(aside, k, aside, k, d) / along if same else math.inf, 0.0
                if costs[k] < least:
                    main, least = k, costs[k]
            arrival = math.inf
            if main >= 0:
                shares[main], parent[j], arrival = 1.0, others[known[main]], 0.0
                for a in range(d):
                    aside[count, a] = aside[main, a]
                miss = overhang[j] = _bracket(aside, costs, shares, count, d)
                for k in range(count):
                    if shares[k]:
                        for a in range(d):
                            heading[j, a] += shares[k] * spans[k] * rays[k, a]
                _normalise(heading, j, d)
                for k in range(count):
                    if shares[k]:
                        e, c = known[k], others[known[k]]
                        gain, agreement = spans[k] - radius[c], _dot(carried, k, heading, j, d)
                        if agreement > 0.5:  # Napier's analogy holds for a circular front of any radius
                            gain = _dot(steps, e, carried, k, d) + _dot(steps, e, heading, j, d)
                            gain *= 1 + (sectional[j] + sectional[c]) * _dot(aside, k, aside, k, d) / 24
                            gain /= 1 + agreement
                        arrival += shares[k] * (distance[c] + gain)
                        radius[j] += shares[k] * max(radius[c] + gain, 0.0)
                        overhang[j] += shares[k] * 0.9 * overhang[c]
                # A ray that would have come from outside the cloud bends round its edge, and spreads afresh.
                if overhang[j] > slack[j] and miss:
                    along, excess = _dot(steps, known[main], heading, j, d), min(overhang[j] - slack[j], miss)
                    for a in range(d):
                        heading[j, a] = along * heading[j, a] + excess / miss * aside[count, a]
                    radius[j], overhang[j] = _normalise(heading, j, d), slack[j]
                    arrival += radius[j] - along
            # At a crease the frames disagree, and a ray could come in sooner than any path.
            distance[j] = max(arrival, floor[j], upper - lead[j])
            if arrival > upper + 0.02 * slack[j] + noise:  # a single arc does better
                distance[j], radius[j], parent[j] = upper, lengths[nearest], others[nearest]
                for a in range(d):
                    heading[j, a] = steps[nearest, a]
                _normalise(heading, j, d)

        for e in range(starts[j], starts[j + 1]):
            c = others[e]
            if rank[c] == n and distance[j] + lengths[e] < bound[c]:
                bound[c] = distance[j] + lengths[e]
                heapq.heappush(heap, (bound[c], np.int64(c)))  # type: ignore[misc]
