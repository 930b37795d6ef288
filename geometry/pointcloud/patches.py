"""Places between a cloud's points, on the quadric of the nearest one."""

import math
from copy import copy
from typing import NamedTuple

import numpy as np

from .cloud import Cloud
from .fits import bell, derivatives, gather, in_blocks, orthonormal, quadrics, size, squares
from .neighbours import as_matrix, nearest

_MOST_STEPS = 1000


class Places(NamedTuple):
    """M rows of the cloud, and M×d offsets in their tangent frames."""

    rows: np.ndarray
    offsets: np.ndarray


def smoothed(cloud: Cloud) -> Cloud:
    """With quadrics wide enough that noise does not wrinkle them, which would lengthen every path."""
    count = round(cloud.count * min(8 * cloud.noise / float(np.median(cloud.spacing)), 4))
    if count <= cloud.count or 20 * count > len(cloud.points):
        return cloud
    charts, cloud = quadrics(cloud.points, cloud.points, cloud.around(count), cloud.rough), copy(cloud)
    cloud.charts = charts
    return cloud


def locate(cloud: Cloud, points: np.ndarray) -> Places:
    near = nearest(cloud.tree, points, 4)[1]
    away = points[:, None] - cloud.points[near]
    flat = np.einsum("mkai,mki->mka", cloud.charts.frames[near], away)
    # Height counts for more, since the nearest point may be on another sheet.
    best = np.arange(len(near)), (9 * squares(away) - 8 * squares(flat)).argmin(1)
    return Places(near[best], flat[best])


def surrounding(cloud: Cloud, places: Places) -> Places:
    """The M places, and then the same twice more, from the next nearest points on their sheet."""
    where = lift(cloud, places) + (cloud.points - cloud.charts.centres)[places.rows]
    near = cloud.neighbours[places.rows, 1 : 4 * cloud.dimension + 1]
    near = np.where(near < 0, places.rows[:, None], near)
    rows = np.take_along_axis(near, squares(gather(cloud.points, where, near)).argsort(1)[:, :2], 1).T
    offsets = np.einsum("kmai,kmi->kma", cloud.charts.frames[rows], where - cloud.points[rows])
    return Places(np.append(places.rows, rows), np.vstack([places.offsets, *offsets]))


def on_points(cloud: Cloud, rows: np.ndarray) -> Places:
    return Places(rows, np.zeros((len(rows), cloud.dimension)))


def within(vectors: np.ndarray, reach: np.ndarray | float) -> np.ndarray:
    """Shortened to at most `reach`."""
    return vectors * np.minimum(1, reach / (np.sqrt(squares(vectors)) + 1e-300))[..., None]


def lift(cloud: Cloud, places: Places) -> np.ndarray:
    """M×D coordinates."""
    (rows, t), charts = places, cloud.charts
    slopes = charts.frames[rows] + np.einsum("ma,mabi->mbi", t, charts.curvature[rows]) / 2
    return charts.centres[rows] + np.einsum("mb,mbi->mi", t, slopes)


def tangents(cloud: Cloud, places: Places) -> np.ndarray:
    """M×d×D orthonormal frames."""
    rows, charts = places.rows, cloud.charts
    t = within(places.offsets, 2 * cloud.spacing[rows])
    return orthonormal(charts.frames[rows] + np.einsum("ma,mabi->mbi", t, charts.curvature[rows]))


def carried(cloud: Cloud, field: np.ndarray, places: Places) -> np.ndarray:
    """A field that is known at the cloud's points, by its Taylor series of second order about them."""
    near, d, (rows, t) = cloud.neighbours, cloud.dimension, places

    def work(block: slice) -> tuple[np.ndarray, ...]:
        offsets = gather(cloud.points, cloud.points[block], near[block])
        weights = bell(offsets, near[block], 5) * ((near[block] >= 0).sum(1, keepdims=True) > size(d, 2) + 1)
        return derivatives(cloud.charts.frames[block] @ offsets.swapaxes(1, 2), weights, 2)[1:]

    slope, bend = in_blocks(work, len(near), near.shape[1] * size(d, 2))
    flat = field.reshape(len(field), -1)
    values = flat[rows]
    for a in range(d):
        values += t[:, [a]] * (as_matrix(near, slope[:, a]) @ flat)[rows]
        for b in range(d):
            values += t[:, [a]] * t[:, [b]] / 2 * (as_matrix(near, bend[:, a, b]) @ flat)[rows]
    return values.reshape(len(rows), *field.shape[1:])


def bend(cloud: Cloud, places: Places, u: np.ndarray, v: np.ndarray) -> np.ndarray:
    """The second fundamental form of M×D vectors."""
    frames, here = cloud.charts.frames[places.rows], tangents(cloud, places)
    u, v = np.einsum("mai,mi->ma", frames, u), np.einsum("mai,mi->ma", frames, v)
    second = np.einsum("ma,mb,mabi->mi", u, v, cloud.charts.curvature[places.rows])
    return second - _along(here, second)


def _along(frames: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("ma,mai->mi", np.einsum("mai,mi->ma", frames, vectors), frames)


def walk(cloud: Cloud, points: np.ndarray, velocities: np.ndarray) -> np.ndarray:
    """The ends of geodesics, in parabolas of about two spacings. Past a boundary they go straight on.

    A short walk is one parabola, with no jump from quadric to quadric to spoil a second difference.
    """
    places, speeds = locate(cloud, points), np.sqrt(squares(velocities))
    count = min(max(math.ceil((speeds / cloud.spacing[places.rows]).max(initial=0) / 2), 1), _MOST_STEPS)
    step, speeds, inside = velocities / count, speeds[:, None] / count, np.ones((len(points), 1), bool)
    for left in reversed(range(count)):
        turn = bend(cloud, places, step, step) * inside
        points = points + step + turn / 2
        if left:
            places = locate(cloud, points)
            inside = (squares(places.offsets) < (2.5 * cloud.spacing[places.rows]) ** 2)[:, None]
            points = np.where(inside, lift(cloud, places), points)
            along = _along(tangents(cloud, places), step + turn)
            step = np.where(inside, along * speeds / (np.sqrt(squares(along))[:, None] + 1e-300), step)
    return points
