"""Which point of one plane boundary answers to each point of another. Points are complex numbers here.

Ends of patches and corners are pinned to their like. Between pins, the points slide until the sides are
stretched and turned as little as can be, which also lays a rounded nose on a nose.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from .domain import Domain

_MOST_CORNERS = 48


class _Mark(NamedTuple):
    point: int
    turn: float
    patches: tuple[int, int] | None  # on its two sides, if they differ

    @property
    def loss(self) -> float:
        """Of leaving it without a partner."""
        return np.inf if self.patches else abs(self.turn)


class _Loop:
    def __init__(self, numbers: np.ndarray, z: np.ndarray, labels: np.ndarray) -> None:
        self.numbers, self.z, self.labels = numbers, z, labels
        self.sides = np.roll(z, -1) - z
        self.lengths = np.abs(self.sides)
        self.length = self.lengths.sum()
        self.shares = (self.lengths.cumsum() - self.lengths) / self.length
        self.centre = self.lengths @ (z + self.sides / 2) / self.length
        self.outer = (z.conj() * self.sides).imag.sum() > 0

    def at(self, shares: np.ndarray) -> np.ndarray:
        return np.interp(shares, self.shares, self.z, period=1)

    def labels_at(self, shares: np.ndarray) -> np.ndarray:
        return self.labels[np.searchsorted(self.shares, shares % 1, "right") - 1]

    @cached_property
    def marks(self) -> list[_Mark]:
        turns, before = np.angle(self.sides / np.roll(self.sides, 1)), np.roll(self.labels, 1)
        sizes = np.abs(turns)
        sharp = (sizes > 1.1) | (
            (sizes > 0.4) & (sizes > 3 * np.minimum(np.roll(sizes, 1), np.roll(sizes, -1)))
        )
        sharp[np.argsort(-sizes * sharp)[_MOST_CORNERS:]] = False
        return [
            _Mark(k, turns[k], (before[k], self.labels[k]) if before[k] != self.labels[k] else None)
            for k in np.flatnonzero(sharp | (before != self.labels)).tolist()
        ]


def _loops(domain: Domain) -> list[_Loop]:
    following = dict(zip(domain.facets[:, 0].tolist(), range(len(domain.facets)), strict=True))
    if len(following) != len(domain.facets) or set(following) != set(domain.facets[:, 1].tolist()):
        raise InputError("its boundary touches itself, or some of its cells overlap")
    loops, ends = [], domain.facets[:, 1].tolist()
    while following:
        rows = [following.pop(next(iter(following)))]
        while ends[rows[-1]] in following:
            rows.append(following.pop(ends[rows[-1]]))
        numbers = domain.facets[rows, 0]
        loops.append(_Loop(numbers, domain.points[numbers] @ [1, 1j], domain.labels[rows]))
    return loops


def match_outlines(source: Domain, target: Domain) -> np.ndarray:
    """The source's points, with those of its boundary moved onto the target's boundary."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching  # scipy.optimize is slow to import

    ours, theirs, points = _loops(source), _loops(target), source.points.copy()
    unlike = np.array([[a.outer != b.outer or set(a.labels) != set(b.labels) for b in theirs] for a in ours])
    costs = np.array(
        [[abs(a.centre - b.centre) ** 2 + ((a.length - b.length) / 6) ** 2 for b in theirs] for a in ours]
    )
    edges = csr_array(1 + costs / source.radius**2 + 1e6 * unlike)  # none may be 0
    for row, column in zip(*min_weight_full_bipartite_matching(edges), strict=True):
        if unlike[row, column]:
            raise InputError("its patches lie on other loops of the boundary than the reference's")
        a, b = ours[row], theirs[column]
        z = b.at(_relaxed(a, b, *_pinned(a, b)))
        points[a.numbers] = np.c_[z.real, z.imag]
    return points


def _pinned(a: _Loop, b: _Loop) -> tuple[np.ndarray, np.ndarray]:
    """For each point of `a` a first place on `b`, as a share of its length, and the pinned points."""
    even = np.arange(256) / 256
    windows = (np.arange(256)[:, None] + np.arange(256)) % 256
    gaps = np.abs((b.at(even) - b.centre)[windows] - (a.at(even) - a.centre)) / a.length
    offset = even[(gaps**2 + 0.01 * (b.labels_at(even)[windows] != a.labels_at(even))).sum(1).argmin()]

    def cost(ours: _Mark, theirs: _Mark) -> float:
        slide = (b.shares[theirs.point] - a.shares[ours.point] - offset + 0.5) % 1 - 0.5
        return (
            np.inf if ours.patches != theirs.patches else (slide / 0.1) ** 2 + (ours.turn - theirs.turn) ** 2
        )

    best: tuple[float, list[tuple[int, int]]] = (sum(mark.loss for mark in a.marks + b.marks), [])
    likeliest = sorted(
        (cost(x, y) - min(x.loss + y.loss, 99), i, j)
        for i, x in enumerate(a.marks)
        for j, y in enumerate(b.marks)
    )
    for _, i, j in likeliest[:4]:
        # Needleman and Wunsch's alignment of the two rounds of marks, from this pair on.
        (first, *ours), (second, *theirs) = a.marks[i:] + a.marks[:i], b.marks[j:] + b.marks[:j]
        row = [(cost(first, second), [(first.point, second.point)])]
        for y in theirs:
            row.append((row[-1][0] + y.loss, row[-1][1]))
        for x in ours:
            above, row = row, [(row[0][0] + x.loss, row[0][1])]
            for k, y in enumerate(theirs):
                paired = above[k][0] + cost(x, y), [*above[k][1], (x.point, y.point)]
                row.append(
                    min(paired, (above[k + 1][0] + x.loss, above[k + 1][1]), (row[k][0] + y.loss, row[k][1]))
                )
        best = min(best, row[-1])
    if best[0] == np.inf:
        raise InputError("its patches follow one another in another order than the reference's")
    if not best[1]:
        return a.shares + offset, np.empty(0, int)
    pins, places = np.array(sorted(best[1])).T
    shares = b.shares[places[0]] + (b.shares[places] - b.shares[places[0]]) % 1
    return a.shares + np.interp(a.shares, a.shares[pins], shares - a.shares[pins], period=1), pins


def _relaxed(a: _Loop, b: _Loop, shares: np.ndarray, pins: np.ndarray) -> np.ndarray:
    """Gauss and Newton's method on ∫ |log(new side / old side)|² + (distance moved / size)² ds."""
    from scipy.sparse import csc_array
    from scipy.sparse.linalg import spsolve

    count, weights = len(shares), a.lengths / a.length
    here, ahead = np.arange(count), (np.arange(count) + 1) % count
    free = np.isin(here, pins, invert=True)
    stay = (weights + np.roll(weights, 1)) / 2 * (2 * np.pi / a.length) ** 2
    scale = b.length / a.length
    for _ in range(30):
        z, spans = b.at(shares), (np.roll(shares, -1) - shares) % 1
        reach = np.minimum(spans, np.roll(spans, 1)) / 2
        speeds = free * (b.at(shares + reach) - b.at(shares - reach)) / (2 * reach)
        sides = np.roll(z, -1) - z
        strains, back, forth = np.log(sides / a.sides / scale), -speeds / sides, np.roll(speeds, -1) / sides
        slope = weights * (back.conj() * strains).real + np.roll(weights * (forth.conj() * strains).real, 1)
        slope += stay * (speeds.conj() * ((z - b.centre) / scale - (a.z - a.centre))).real / scale
        diagonal = (
            weights * abs(back) ** 2 + np.roll(weights * abs(forth) ** 2, 1) + stay * abs(speeds / scale) ** 2
        )
        beside = weights * (back.conj() * forth).real
        entries = (
            np.r_[diagonal + ~free, beside, beside],
            (np.r_[here, here, ahead], np.r_[here, ahead, here]),
        )
        step = -spsolve(csc_array(entries), slope)
        shares = shares + step * min(0.7, 0.5 / max(((step - np.roll(step, -1)) / spans).max(), 1e-9))
        if (np.abs(step) < 0.02 * reach).all():
            break
    return shares
