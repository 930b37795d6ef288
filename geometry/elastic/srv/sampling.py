"""The polygon that stands for a curve. It does not depend on the start or direction of the drawing."""

import math
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ._lattice import compiled
from .curves import Polyline, is_flat

RESOLUTION = 120  # edges; a multiple of the commonest symmetries
_HARMONICS = 32
_SETTLED = 0.97  # of its length that a curve without noise keeps when it is averaged
_MOST_PASSES = 50
_BACKWARDS = 0.25  # of an outline's area that a loop may enclose the other way round
# A corner bends by so many radians, and within so many edges its sides curve by only this share of that.
_CORNER, _SIDE, _STRAIGHT = 0.3, 3, 0.15


class Polygon(NamedTuple):
    """A curve as the solver samples it.

    Attributes:
        points: (n + 1)×D, centred, of length 1. If `closed`, the last is the first again.
        places: Where each lies on the given curve, as a share of its length. They fall if the polygon runs
            against it, and on a closed curve they pass 0 or 1.
        oriented: Whether it is a plane outline with an inside. It then runs anticlockwise.
        centre, length: `centre + length * points` is in the curve's own frame.
    """

    points: np.ndarray
    places: np.ndarray
    closed: bool
    oriented: bool
    centre: np.ndarray
    length: float


def resample(line: Polyline, resolution: int = RESOLUTION, directed: bool = False) -> Polygon:
    """Points at even steps along the curve, of which the nearest moves to each corner.

    With `directed` they keep its direction.
    """
    unit = np.abs(line.points - line.points[0]).max()
    points = np.ascontiguousarray((line.points - line.points[0]) / unit)
    given = arcs = arc_lengths(points)
    if len(points) > 2 * resolution:
        points = _quiet(points, line.closed, resolution)
        arcs = arc_lengths(points)
    start = _start(points, arcs) if line.closed else 0.0
    samples, places = _samples(points, arcs, given, start, line.closed, resolution)
    polygon = as_polygon(Polyline(samples, line.closed), places, directed)
    return polygon._replace(centre=line.points[0] + unit * polygon.centre, length=unit * polygon.length)


def as_polygon(line: Polyline, places: np.ndarray, directed: bool) -> Polygon:
    """On its own vertices."""
    centre, length = line.points[int(line.closed) :].mean(0), arc_lengths(line.points)[-1]
    if not length:
        raise InputError("the curve has zero length at this resolution: all its samples fall on one point")
    points = np.ascontiguousarray((line.points - centre) / length)
    sense = _sense(points) if line.closed and is_flat(points) else 0
    # Without an inside, any rule will do that a reversal upsets.
    lean = sense or np.square(points).sum(1) @ np.sin(np.linspace(0, 2 * np.pi, len(points)))
    way = -1 if lean < 0 and not directed else 1
    return Polygon(points[::way].copy(), places[::way], line.closed, bool(sense), centre, length)


@compiled
def arc_lengths(points: np.ndarray) -> np.ndarray:
    out = np.zeros(len(points))
    for i in range(1, len(points)):
        square = 0.0
        for d in range(points.shape[1]):
            square += (points[i, d] - points[i - 1, d]) ** 2
        out[i] = out[i - 1] + math.sqrt(square)
    return out


def _quiet(points: np.ndarray, closed: bool, resolution: int) -> np.ndarray:
    """Average over about half an edge for as long as that takes off length, which noise and pixels add."""
    for _ in range(_MOST_PASSES):
        arcs = arc_lengths(points)
        steps, length = np.diff(arcs)[:, None], arcs[-1]
        integrals = np.cumsum(np.r_[0 * points[:1], steps * (points[1:] + points[:-1]) / 2], 0)
        radius = np.linalg.norm(points - integrals[-1] / length, axis=1).max()
        reach = min(2 * np.pi * radius, length) / (4 * resolution)
        reach = np.full(len(arcs), reach) if closed else np.minimum(reach, np.minimum(arcs, length - arcs))
        laps, ends = np.divmod(np.stack([arcs - reach, arcs + reach]), length)
        k = np.searchsorted(arcs, ends, "right").clip(1, len(steps)) - 1
        rest = (ends - arcs[k])[..., None]
        middles = points[k] + rest / 2 * (points[k + 1] - points[k]) / np.maximum(steps[k], 1e-300)
        sums = laps[..., None] * integrals[-1] + integrals[k] + rest * middles
        wide = reach[:, None] > 1e-6 * length / resolution
        smooth = np.divide(sums[1] - sums[0], 2 * reach[:, None], out=points.copy(), where=wide)
        if arc_lengths(smooth)[-1] > _SETTLED * length:
            break
        points = smooth
    return points


@compiled
def _point_at(points: np.ndarray, arcs: np.ndarray, arc: float, out: np.ndarray) -> tuple[int, float]:
    """Write the point, and return its edge and its share of that. Beyond an end it is the end."""
    k = min(max(int(np.searchsorted(arcs, arc, "right")), 1), len(arcs) - 1) - 1
    share = min(max((arc - arcs[k]) / (arcs[k + 1] - arcs[k] + 1e-300), 0.0), 1.0)
    for d in range(len(out)):
        out[d] = points[k, d] + share * (points[k + 1, d] - points[k, d])
    return k, share


@compiled
def _cosine(at: np.ndarray, a: np.ndarray, b: np.ndarray) -> float:
    """Of the angle between the ways to a and to b. It is −1 if either has no length."""
    aa = ab = bb = 0.0
    for d in range(len(at)):
        u, v = a[d] - at[d], b[d] - at[d]
        aa, ab, bb = aa + u * u, ab + u * v, bb + v * v
    return ab / math.sqrt(aa * bb) if aa * bb else -1.0


@compiled
def _samples(
    points: np.ndarray, arcs: np.ndarray, given: np.ndarray, start: float, closed: bool, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The points, and their places on the curve as it was `given`, by its arc lengths."""
    n, length, steps = len(points) - 1, arcs[-1], np.arange(count + 1.0)
    samples, places = np.empty((count + 1, points.shape[1])), np.empty(count + 1)
    for i in range(1 - closed, n):
        neighbours = points[i - 1 if i else n - 1], points[i + 1]
        bend, curving = 2 + 2 * _cosine(points[i], *neighbours), 0.0  # both are squared angles
        if bend > _CORNER**2:
            for side in range(2):
                arc = arcs[i] + (2 * side - 1) * _SIDE * length / count
                _point_at(points, arcs, arc % length if closed else arc, samples[0])
                curving += 2 - 2 * _cosine(points[i], neighbours[side], samples[0])
            step = (arcs[i] / length - start) % 1 * count
            nearest = round(step)
            if curving < _STRAIGHT**2 * bend and (closed or 0 < nearest < count):
                steps[nearest % count] = step - nearest + nearest % count
    for j in range(count + 1):
        place = start + steps[j] / count
        lap = math.floor(place) * closed
        k, share = _point_at(points, arcs, (place - lap) * length, samples[j])
        places[j] = lap + (given[k] + share * (given[k + 1] - given[k])) / given[n]
    if closed:
        for d in range(points.shape[1]):
            samples[count, d] = samples[0, d]
        places[count] = places[0] + 1
    return samples, places


@compiled
def _start(points: np.ndarray, arcs: np.ndarray) -> float:
    """Where the lowest strong harmonic of the squared radius peaks, as a share of the length.

    On a polygon the second derivative of that radius is a constant with a spike at each vertex.
    """
    n, dim = len(points) - 1, points.shape[1]
    centre, before = np.zeros(dim), np.zeros(dim)
    for i in range(n):
        step = arcs[i + 1] - arcs[i]
        if step > 0:
            for d in range(dim):
                centre[d] += step / arcs[n] * (points[i, d] + points[i + 1, d]) / 2
                before[d] = (points[i + 1, d] - points[i, d]) / step
    harmonics = np.zeros(_HARMONICS + 1, np.complex128)
    for i in range(n):
        step = arcs[i + 1] - arcs[i]
        if step > 0:
            spike, angle = 0j, -2 * math.pi * arcs[i] / arcs[n]
            for d in range(dim):
                after = (points[i + 1, d] - points[i, d]) / step
                spike -= (points[i, d] - centre[d]) * (after - before[d])
                before[d] = after
            for m in range(1, _HARMONICS + 1):
                spike *= complex(math.cos(angle), math.sin(angle))
                harmonics[m] += spike * (1 / m**2)
    strongest, m = max([abs(h) for h in harmonics]), 1
    if strongest < 1e-9 * arcs[n]:  # a circle
        return 0.0
    while abs(harmonics[m]) < 0.2 * strongest:
        m += 1
    best, start = -np.inf, 0.0
    for peak in range(m):
        angle, square = (2 * math.pi * peak - math.atan2(harmonics[m].imag, harmonics[m].real)) / m, 0.0
        for k, harmonic in enumerate(harmonics):
            square += harmonic.real * math.cos(k * angle) - harmonic.imag * math.sin(k * angle)
        if square > best:
            best, start = square, angle / (2 * math.pi) % 1
    return start


@compiled
def _sense(points: np.ndarray) -> int:
    """1 for an outline that runs anticlockwise, −1 for clockwise, and 0 if it is flat or like an 8."""

    def side(i: int, j: int) -> float:
        x, y = points[i, 0], points[i, 1]
        return (points[i + 1, 0] - x) * (points[j, 1] - y) - (points[i + 1, 1] - y) * (points[j, 0] - x)

    n = len(points) - 1
    swept = np.zeros(n + 1)  # twice the area, as seen from the origin
    for i in range(n):
        swept[i + 1] = swept[i] + points[i, 0] * points[i + 1, 1] - points[i, 1] * points[i + 1, 0]
    if abs(swept[n]) < 1e-9:
        return 0
    for i in range(n):
        for j in range(i - 1):
            if side(i, j) * side(i, j + 1) < -1e-24 and side(j, i) * side(j, i + 1) < -1e-24:
                # Up to the crossing, each of the two edges sweeps its share of what it sweeps in all.
                loop = swept[i] + (swept[i + 1] - swept[i]) * side(j, i) / (side(j, i) - side(j, i + 1))
                loop -= swept[j] + (swept[j + 1] - swept[j]) * side(i, j) / (side(i, j) - side(i, j + 1))
                if not -_BACKWARDS < loop / swept[n] < 1 + _BACKWARDS:
                    return 0
    return 1 if swept[n] > 0 else -1
