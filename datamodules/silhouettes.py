"""Generated closed curves of many sorts, for networks that have to work on outlines of anything.

A curve here is an array of complex numbers.
"""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter, gaussian_filter1d

_POINTS, _PIXELS = 400, 96
_ANGLES = np.linspace(0, 2 * np.pi, _POINTS, endpoint=False)
_AXIS = np.linspace(-1.5, 1.5, _PIXELS, dtype=np.float32)
_GRID = _AXIS + 1j * _AXIS[:, None]


def families(rng: Generator) -> Iterator[list[np.ndarray]]:
    """Without end, one to four N×2 outlines that are deformations of one another, slight or strong."""
    sorts = [
        _blob,
        _polygon,
        _star,
        _rosette,
        _island,
        *[_stroke, _blocks, _sign, _shard] * 2,
        *[_creature] * 4,
    ]
    while True:
        z = _even(sorts[rng.integers(len(sorts))](rng))
        if rng.random() < 0.4:
            z = _even(_bent(rng, z, 0.25 * rng.random()))
        spread = _between(rng, 0.01, 0.25)
        relatives = [z, *(_even(_marked(rng, _bent(rng, z, spread))) for _ in range(rng.integers(4)))]
        tracer = rng.integers(2**32)  # relatives are traced in one manner, as those of a data set are
        traced = (_traced(np.random.default_rng(tracer), rng, each) for each in relatives)
        yield [np.stack([each.real, each.imag], 1) for each in traced]


def _between(rng: Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def _turn(rng: Generator) -> complex:
    return np.exp(2j * np.pi * rng.random())


def _even(z: np.ndarray, count: int = _POINTS) -> np.ndarray:
    """Evenly spaced and centred, with a root-mean-square radius of 1."""
    z = np.r_[z, z[0]]
    along = np.r_[0, np.abs(np.diff(z)).cumsum()]
    z = np.interp(np.arange(count) * along[-1] / count, along, z)
    return (z - z.mean()) / z.std()


def _noise(rng: Generator, modes: int, decay: float) -> np.ndarray:
    """A periodic function of unit variance."""
    spectrum = rng.normal(size=(modes, 2)) @ [1, 1j] / np.arange(1, modes + 1) ** decay
    values = np.fft.irfft(np.r_[0, spectrum], _POINTS)
    return values / values.std()


def _normals(z: np.ndarray, width: float) -> np.ndarray:
    steps = gaussian_filter1d(np.roll(z, -1) - np.roll(z, 1), width, mode="wrap")
    return -1j * np.exp(1j * np.angle(steps))


def _blob(rng: Generator) -> np.ndarray:
    radii = _between(rng, 0.02, 0.5) * _noise(rng, int(rng.integers(3, 30)), rng.uniform(0.5, 2))
    z = np.exp(radii + 1j * _ANGLES)
    return z.real * _between(rng, 1, 3) + 1j * z.imag


def _polygon(rng: Generator) -> np.ndarray:
    count = int(_between(rng, 3, 24))
    angles = (np.arange(count) + rng.random() * rng.random(count)) * 2 * np.pi / count
    z = np.exp(0.6 * rng.random() ** 2 * rng.normal(size=count) + 1j * angles)
    return z.real * _between(rng, 1, 4) ** rng.random() + 1j * z.imag


def _star(rng: Generator) -> np.ndarray:
    """Stars, gears and flowers, some of them twisted."""
    arms = int(_between(rng, 2, 16))
    phase = (_ANGLES * arms / (2 * np.pi)) % 1
    ramp = np.abs(2 * phase - 1) ** _between(rng, 0.3, 3)
    profile = [ramp, np.sin(ramp * np.pi / 2), (8 * (ramp - 0.5)).clip(-0.5, 0.5) + 0.5][rng.integers(3)]
    radii = 1 - rng.uniform(0.1, 0.85) * profile
    return radii * np.exp(1j * (_ANGLES + (rng.random() < 0.25) * rng.normal() * radii))


def _stroke(rng: Generator) -> np.ndarray:
    """A band of varying width about a line that is straight or curls: handles, bottles, worms and hooks."""
    half = _POINTS // 2
    curl = rng.normal() * np.linspace(-2, 2, half) + 0.5 * _noise(rng, 6, 1.5)[:half]
    heading = np.exp(1j * curl * rng.choice([0, 0.2, 1]))
    knots = np.sort(rng.random(rng.integers(2, 12)))
    sides = rng.normal(size=(2, len(knots))) * rng.uniform(0.1, 0.7)
    sides[1] = sides[0] if rng.random() < 0.6 else sides[1]
    along, width = np.linspace(0, 1, half), _between(rng, 0.02, 0.2)
    ends = np.sin(np.pi * along).clip(0) ** rng.choice([0, 0.3, 1])
    left, right = (1j * heading * width * ends * np.exp(np.interp(along, knots, side)) for side in sides)
    spine = heading.cumsum() / half
    return np.r_[spine - right, (spine + left)[::-1]]


def _rod(
    grid: np.ndarray, start: complex, heading: complex, length: float, width: float, end: float
) -> np.ndarray:
    """Negative inside it."""
    local = (grid - complex(start)) * complex(heading).conjugate()
    along = local.real.clip(0, length)
    return np.abs(local - along) - width - along * ((end - width) / length)


def _limb(rng: Generator, grid: np.ndarray, start: complex, heading: complex, width: float) -> np.ndarray:
    """A chain of tapering rods."""
    field, joints = np.full(grid.shape, np.inf, np.float32), int(rng.integers(1, 4))
    for _ in range(joints):
        length, end = rng.uniform(0.3, 1.1) / joints**0.7, max(width * _between(rng, 0.4, 1.4), 0.025)
        field = np.minimum(field, _rod(grid, start, heading, length, width, end))
        start, width, heading = start + length * heading, end, heading * np.exp(0.6j * rng.normal())
    return field


def _creature(rng: Generator) -> np.ndarray:
    """A body with limbs: all round it, mirrored, or mostly on one side as legs are."""
    long, wide, stance = rng.uniform(0.25, 0.9), rng.uniform(0.12, 0.45), rng.integers(3)
    grid = _GRID.real + 1j * np.abs(_GRID.imag) if stance == 0 else _GRID
    field = (np.hypot(grid.real / long, grid.imag / wide) - 1) * wide
    thickness = _between(rng, 0.03, 0.16)
    for _ in range(rng.integers(1, 6 if stance == 0 else 9)):
        heading = 1j * np.exp(0.3j * rng.normal()) if stance == 1 and rng.random() < 0.6 else _turn(rng)
        limb = _limb(rng, grid, rng.uniform(-0.9, 0.9) * long, heading, thickness * _between(rng, 0.6, 1.8))
        field = np.minimum(field, limb)
    return _contour(gaussian_filter(field, rng.uniform(0, 1.2)))


def _rosette(rng: Generator) -> np.ndarray:
    """A disc or a regular polygon, with one limb or cut repeated round it."""
    count = int(rng.integers(1, 9))
    angles = (np.angle(_GRID) * count + np.pi) % (2 * np.pi) - np.pi
    grid = np.abs(_GRID) * np.exp(1j * (np.abs(angles) if rng.random() < 0.6 else angles) / count)
    body = grid.real if count > 2 and rng.random() < 0.5 else np.abs(grid)
    limb = _limb(rng, grid, rng.uniform(0.15, 0.5), np.exp(0.4j * rng.normal()), _between(rng, 0.03, 0.2))
    cut = rng.random() < 0.5
    return _contour(np.maximum(body - 0.75, -limb) if cut else np.minimum(body - rng.uniform(0.3, 0.6), limb))


def _blocks(rng: Generator) -> np.ndarray:
    """Boxes and ellipses, joined or cut away, as in things that people make."""
    grid = _GRID.real + 1j * np.abs(_GRID.imag) if rng.random() < 0.4 else _GRID
    field = np.maximum(np.abs(grid.real) - rng.uniform(0.4, 1.1), np.abs(grid.imag) - rng.uniform(0.12, 0.6))
    for _ in range(rng.integers(1, 8)):
        local = grid - complex(rng.uniform(-1, 1), rng.uniform(-0.6, 0.6))
        x, y = (np.abs(part) / _between(rng, 0.06, 0.6) for part in (local.real, local.imag))
        part = 0.2 * ((np.maximum(x, y) if rng.random() < 0.6 else np.hypot(x, y)) - 1)
        field = np.minimum(field, part) if rng.random() < 0.7 else np.maximum(field, -part)
    return _contour(field)


def _sign(rng: Generator) -> np.ndarray:
    """Strokes of a pen, each from a point of an earlier one."""
    grid = _GRID.real + 1j * np.abs(_GRID.imag) if rng.random() < 0.3 else _GRID
    points, field, width = [0j], np.full(grid.shape, np.inf, np.float32), _between(rng, 0.04, 0.2)
    for _ in range(rng.integers(1, 5)):
        start, heading = points[rng.integers(len(points))], _turn(rng)
        joints, curl = (1, 0) if rng.random() < 0.5 else (int(rng.integers(3, 8)), rng.normal(0, 0.6))
        length = rng.uniform(0.5, 1.3) / joints**0.6
        for _ in range(joints):
            field = np.minimum(field, _rod(grid, start, heading, length, width, width))
            start, heading = start + length * heading, heading * np.exp(1j * curl)
            points.append(start)
    return _contour(field)


def _shard(rng: Generator) -> np.ndarray:
    """Triangles that overlap, which make sharp corners both ways."""
    grid = _GRID.real + 1j * np.abs(_GRID.imag) if rng.random() < 0.5 else _GRID
    field = _rod(grid, -0.8, 1, 1.6, *[_between(rng, 0.03, 0.25)] * 2)
    for _ in range(rng.integers(1, 5)):
        local = (grid - rng.uniform(-0.8, 0.8)) * complex(_turn(rng))
        sides = (np.exp(2j * np.pi * (k + 0.25 * rng.uniform(-1, 1)) / 3).item() for k in range(3))
        field = np.minimum(field, np.max([(local * side).real for side in sides], 0) - rng.uniform(0.1, 0.35))
    return _contour(field)


def _island(rng: Generator) -> np.ndarray:
    field = gaussian_filter(rng.standard_normal(_GRID.shape, np.float32), _between(rng, 2.5, 9))
    return _contour(np.abs(_GRID) ** 2 - 0.7 + rng.uniform(0.15, 0.7) * field / field.std())


def _contour(field: np.ndarray) -> np.ndarray:
    """The longest curve round the negative values, or a circle if there are none."""
    from skimage.measure import find_contours

    loops = find_contours(np.pad(field, 1, constant_values=1), 0)
    return max(loops, key=len) @ [1, 1j] if loops else np.exp(1j * _ANGLES)


def _bent(rng: Generator, z: np.ndarray, amount: float) -> np.ndarray:
    """Stretched, and moved by a few long waves of the plane."""
    z = z + amount * rng.random() * _turn(rng) * z.conj()
    for _ in range(4):
        pitch = _between(rng, 0.7, 3)
        z = z + amount / pitch * _turn(rng) * np.sin(pitch * (z * _turn(rng)).real + 7 * rng.random())
    return z


def _marked(rng: Generator, z: np.ndarray) -> np.ndarray:
    """Half of the curves get a bump or a notch."""
    bump = np.exp(-(((_ANGLES - np.pi) / _between(rng, 0.03, 0.3)) ** 2)) * rng.normal(0, 0.2)
    return z + (rng.random() < 0.5) * np.roll(bump, rng.integers(_POINTS)) * _normals(z, 12)


def _traced(manner: Generator, rng: Generator, z: np.ndarray) -> np.ndarray:
    """As a person or a program might record it: rough, rounded off, in pixels or with few points."""
    z = np.roll(z, rng.integers(_POINTS)) * _turn(rng)
    if manner.random() < 0.3:
        patches = (1 + manner.random() * _noise(rng, 3, 1)).clip(0)
        z = z + _between(manner, 0.003, 0.04) * patches * _noise(rng, 60, manner.random()) * _normals(z, 4)
    if manner.random() < 0.3:
        z = gaussian_filter1d(z, _between(manner, 0.7, 5), mode="wrap")
    if manner.random() < 0.25:
        z = (_even(z, 4 * _POINTS) * _between(manner, 12, 80)).round()
        z = z[z != np.roll(z, 1)]
    return _even(z, int(_between(manner, 50, 200))) if manner.random() < 0.4 else z
