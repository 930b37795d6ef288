"""Which point of one curve meets which of another, and the geodesic between them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from ...precision import full_precision
from ._search import _polish, solve
from ._warps import edges_at
from .curves import Curve, Polyline, is_flat
from .distances import like, rank
from .sampling import Polygon, arc_lengths, resample
from .settings import Settings
from .velocities import geodesic, length_of, middle_of

_UNEVEN = 3  # the ratio of two edges that the steepest move of the lattice makes up for


@dataclass(frozen=True, eq=False)
class Alignment:
    """Two curves in correspondence. Between two rows both run straight, and one of them may wait.

    Attributes:
        distance: The angle between the square-root velocities of `source` and `aligned`.
        rotation: D×D. `b @ rotation` is turned as `a` is.
        warp: K×2 places that meet, on `a` and on `b`, as shares of the length from each one's first point.
            The first column rises from 0 to 1. The second falls if `reversed`, and is to be read modulo 1
            if `closed`.
        source, target: K×D, the sampled curves at those places, each in its own frame.
        closed: If so, the last row of each is the first again.
    """

    distance: float
    rotation: Tensor
    warp: Tensor
    source: Tensor
    target: Tensor
    closed: bool

    @property
    def start(self) -> float:
        """The place on `b` that meets the first point of `a`."""
        return float(self.warp[0, 1])

    @property
    def reversed(self) -> bool:
        """Whether `b` was drawn in the other direction."""
        return bool(self.warp[-1, 1] < self.warp[0, 1])

    @property
    def mirrored(self) -> bool:
        return bool(self.rotation.det() < 0)

    @property
    @full_precision
    def aligned(self) -> Tensor:
        """`target`, turned, and with the centre and length of `source`."""
        turned = (self.target - middle_of(self.target)) @ self.rotation
        return middle_of(self.source) + turned * (length_of(self.source) / length_of(turned))

    def geodesic(self, steps: int = 7) -> Tensor:
        """`steps`×K×D, at even times from `source` to `aligned`. Closed curves stay closed."""
        return geodesic(self.source, self.aligned, steps, self.closed)


def srv_align(a: Curve, b: Curve, **settings: Any) -> Alignment:
    """The rotation, start and warp that attain `srv_distance`, which has the same arguments."""
    chosen = Settings(**settings)
    polygons = chosen.pair(a, b)
    order = slice(None, None, -1 if rank(polygons[1]) < rank(polygons[0]) else 1)
    first, second = polygons[order]
    found = correspond(first, second, chosen)
    knots = _knots(found)[:, order]
    knots = _from_first_point(knots, polygons[0])
    places = np.stack([along(p.places, k, p.closed) for p, k in zip(polygons, knots.T, strict=True)], 1)
    places -= [places[0, 0].round(), np.floor(places[0, 1] + 1e-12) * first.closed]
    places[[0, -1], 0] = 0, 1
    points = [
        p.centre + p.length * along(p.points, k, p.closed) for p, k in zip(polygons, knots.T, strict=True)
    ]
    for curve in points if first.closed else ():
        curve[-1] = curve[0]
    rotation = found.rotation if first is polygons[0] else found.rotation.T
    turn, warp, source, target = (like(part, a, b) for part in (rotation, places, *points))
    return Alignment(found.distance, turn, warp, source, target, first.closed)


class Correspondence(NamedTuple):
    """The solver's answer for two polygons of n edges.

    Attributes:
        rotation: Of the second, with any reflection.
        warp: For each vertex of the first, a rising place on the second, counted in edges from the start
            that it has once it is turned `backwards`.
        ours, theirs: The square-root velocities. The second is turned, in that direction, and goes round
            several times.
    """

    distance: float
    rotation: np.ndarray
    backwards: bool
    warp: np.ndarray
    ours: np.ndarray
    theirs: np.ndarray

    def on_second(self, places: np.ndarray) -> np.ndarray:
        """From places of the `warp` to the second polygon's own numbering."""
        n = len(self.ours)
        return 2 * n - places if self.backwards else places - n


def correspond(a: Polygon, b: Polygon, settings: Settings) -> Correspondence:
    n, dim = len(a.points) - 1, a.points.shape[1]
    used = 2 if is_flat(a.points) and is_flat(b.points) else dim
    ways = settings.ways(a.oriented and b.oriented)
    first, second = (np.ascontiguousarray(polygon.points[:, :used]) for polygon in (a, b))
    distance, way, turn, warp = solve(first, second, ways, a.closed, settings.rotate, 1, (0,) * used)
    backwards, mirrored = ways[way]
    rotation = np.eye(dim)
    rotation[:used, :used] = turn
    rotation[0] *= -1 if mirrored else 1
    theirs = np.tile(edges_at(b.points[:: -1 if backwards else 1] @ rotation, n), (4, 1))
    return Correspondence(distance, rotation, bool(backwards), warp, edges_at(a.points, n), theirs)


def correspond_as_given(a: Polygon, b: Polygon, settings: Settings) -> Correspondence:
    """For an `a` on its own vertices. The search wants even edges, so an even copy of it gives a guess."""
    found, arcs, n = correspond(a, b, settings), arc_lengths(a.points), len(a.points) - 1
    if np.diff(arcs).max() <= _UNEVEN * np.diff(arcs).min():
        return found
    even = resample(Polyline(a.points, a.closed), n, directed=True)._replace(oriented=a.oriented)
    guess, steps = correspond(even, b, settings), steps_on(even.places, arcs / arcs[-1], a.closed)
    warp = along(guess.warp, steps, a.closed)
    warp -= (warp[0] // n - 1) * n * a.closed  # a warp begins on the second lap
    dim = a.points.shape[1]
    cosine = _polish(found.ours, guess.theirs, np.eye(dim), warp, a.closed, False, (0,) * dim)
    guided = guess._replace(distance=float(np.arccos(min(cosine, 1))), warp=warp, ours=found.ours)
    return guided if guided.distance < found.distance else found


def steps_on(places: np.ndarray, shares: np.ndarray, closed: bool) -> np.ndarray:
    """Where shares of a curve's length lie among a polygon's `places`, in edges. It undoes `along`."""
    n, sign = len(places) - 1, np.sign(places[-1] - places[0])
    shares, places = sign * (shares - places[0]), sign * (places - places[0])
    laps = np.floor(shares) * closed
    return np.interp(shares - laps, places, np.arange(n + 1)) + laps * n


def along(values: np.ndarray, places: np.ndarray, closed: bool) -> np.ndarray:
    """Interpolate between a polygon's vertices. Each lap of a closed one adds the change over a lap."""
    n = len(values) - 1
    laps, rest = np.divmod(places, n) if closed else (0 * places, places)
    columns = [np.interp(rest, np.arange(n + 1), c) + laps * (c[-1] - c[0]) for c in np.atleast_2d(values.T)]
    return np.stack(columns, 1).reshape(-1, *values.shape[1:])


def _knots(found: Correspondence) -> np.ndarray:
    """K×2 places, counted in edges, with one wherever either polygon has a vertex."""
    warp, n = found.warp, len(found.ours)
    # Each edge begins with a step in which the second curve waits. It is taken if nothing else gains.
    ends = np.r_[warp[:-1], warp[1:], np.arange(np.floor(warp[0]) + 1, warp[-1])]
    rows = np.r_[np.arange(n), np.arange(n), np.searchsorted(warp, ends[2 * n :]) - 1]
    order = np.lexsort([ends, rows])
    ends, rows = ends[order], rows[order]
    widths = np.diff(ends, prepend=warp[0])
    products = (found.ours[rows] * found.theirs[(ends - widths / 2).astype(int)]).sum(1)
    gains = products.clip(0) ** 2 * widths
    gains[np.searchsorted(rows, np.arange(n))] = np.bincount(rows, gains) == 0
    shares = gains / np.bincount(rows, gains)[rows]
    knots = np.stack([np.r_[0, shares.cumsum()].clip(max=n), found.on_second(np.r_[warp[0], ends])], 1)
    return knots[np.r_[True, np.maximum(shares, widths) > 1e-12]]


def _from_first_point(knots: np.ndarray, polygon: Polygon) -> np.ndarray:
    """The same correspondence, in the direction of the first curve as it was given, and from its start."""
    places = along(polygon.places, knots[:, 0], polygon.closed)
    if places[-1] < places[0]:
        knots, places = knots[::-1], places[::-1]
    start = np.ceil(places[0] - 1e-12)
    if not polygon.closed or start < places[0] + 1e-12:
        return knots
    k, lap = np.searchsorted(places, start), (knots[-1] - knots[0]).round()
    cut = knots[k - 1] + (knots[k] - knots[k - 1]) * (start - places[k - 1]) / (places[k] - places[k - 1])
    return np.vstack([cut, knots[k:], knots[1:k] + lap, cut + lap])
