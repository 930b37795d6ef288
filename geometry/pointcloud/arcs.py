"""Geodesics as straightened chains of arcs between neighbours.

Oostema and Franchetti join neighbours by arcs of fitted spheres, take the shortest chain, and straighten
it. Here each pair has its own circle, which touches the quadrics at both ends and so serves on a saddle too.
The chains are straightened as they grow: a point keeps the direction in which its geodesic arrives, and the
next takes its own from the neighbours on either side of it.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch

from ..progress import with_progress
from . import _marching
from .cloud import Cloud
from .fits import squares
from .patches import Places, bend, lift, on_points, surrounding


class Front(NamedTuple):
    """What reaches each of N points from one source.

    Attributes:
        distance: Infinite where nothing does.
        heading: N×d, the distance's gradient.
        radius: The length since the geodesic last bent round a boundary.
        parent: The neighbour that it last passed.
        rank: The order of arrival.
    """

    distance: np.ndarray
    heading: np.ndarray
    radius: np.ndarray
    parent: np.ndarray
    rank: np.ndarray

    def at(self, places: Places) -> tuple[np.ndarray, np.ndarray]:
        """The distance and heading between the points."""
        radius = self.radius[places.rows]
        rays = radius[:, None] * self.heading[places.rows] + places.offsets
        spans = np.sqrt(squares(rays))
        return (self.distance[places.rows] + (spans - radius)).clip(0), rays / (spans[:, None] + 1e-300)


class Arcs:
    """For each of the E steps to a point from a neighbour, in the order of `cloud.graph`:

    Attributes:
        lengths: E lengths along the manifold.
        steps: E×d, the step as a tangent vector at its end.
        turns: E×d×d, the parallel transport along it.
    """

    def __init__(self, cloud: Cloud) -> None:
        self.cloud, graph, d = cloud, cloud.graph, cloud.dimension
        self.starts, self.others = graph.indptr.astype(np.int64), graph.indices.astype(np.int32)
        self.lengths, self.steps, self.turns = (np.zeros((graph.nnz, *[d] * k)) for k in range(3))
        points, frames = np.ascontiguousarray(cloud.points), np.ascontiguousarray(cloud.charts.frames)
        given = points, frames, self.starts, self.others, cloud.noise, self.lengths, self.steps, self.turns
        shares = np.array_split(np.arange(len(points)), torch.get_num_threads())
        with ThreadPoolExecutor(len(shares)) as pool:
            list(pool.map(lambda rows: _marching.measure(rows, *given), shares))
        self.lead = np.where(cloud.charts.misfit > 0.02 * cloud.spacing, cloud.spacing / 2, np.inf)
        # Gauss's equation, averaged over the planes. Where the points do not resolve it, it is held in check.
        form = cloud.charts.curvature
        scalar = squares(np.einsum("naai->ni", form)) - squares(form).sum((1, 2))
        self.sectional = (scalar / max(d * (d - 1), 1)).clip(-(cloud.spacing**-2), cloud.spacing**-2)

    def front(self, row: int, offset: np.ndarray, wanted: np.ndarray | slice = slice(None)) -> Front:
        """From a place, at least as far as the rows that are `wanted`."""
        n, d = len(self.cloud.points), self.cloud.dimension
        front = Front(np.full(n, np.inf), np.zeros((n, d)), np.zeros(n), np.full(n, -1), np.full(n, n))
        marks = np.zeros(n, bool)
        marks[wanted] = True
        floor = np.sqrt(squares(self.cloud.points - self.cloud.points[row]))
        floor -= 1.5 * np.linalg.norm(offset) + 4 * self.cloud.noise
        arcs = self.starts, self.others, self.lengths, self.steps, self.turns
        local = self.sectional, self.cloud.spacing, self.lead, self.cloud.noise
        _marching.march(*arcs, *local, int(row), np.ascontiguousarray(offset), marks, floor, *front)
        return front

    def rays(
        self, sources: Places, targets: Places, pairs: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each source, `Front.at` the targets, or at least at those that its row of `pairs` marks."""

        def work(k: int) -> tuple[np.ndarray, np.ndarray]:
            wanted = targets.rows if pairs is None else targets.rows[pairs[k]]
            return self.front(sources.rows[k], sources.offsets[k], wanted).at(targets)

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            yield from pool.map(work, range(len(sources.rows)))

    def between(self, sources: Places, targets: Places, around: bool = False) -> np.ndarray:
        """S×T distances.

        Where two fronts meet, a target's own point may be reached by the later one. With `around`, the
        other points round it are asked too.
        """
        distances = np.empty((len(sources.rows), len(targets.rows)))
        targets = surrounding(self.cloud, targets) if around else targets
        doubt = 0.02 * np.sqrt(squares(targets.offsets)).reshape(-1, distances.shape[1])
        doubt[0] = 0
        for k, ray in zip(
            with_progress(range(len(distances)), "Distances"), self.rays(sources, targets), strict=True
        ):
            distances[k] = (ray[0].reshape(doubt.shape) + doubt).min(0)
        return distances

    def headings(self, front: Front, places: Places) -> np.ndarray:
        """As from `Front.at`, corrected by how differently from a plane's the neighbours' rays spread."""
        counts = np.diff(self.starts)[places.rows]
        firsts, owner = counts.cumsum() - counts, np.repeat(np.arange(len(counts)), counts)
        arcs = self.starts[places.rows][owner] + np.arange(len(owner)) - firsts[owner]
        steps, own = self.steps[arcs], front.heading[places.rows]
        foretold = front.at(Places(places.rows[owner], -steps))[1]
        misses = np.einsum("kab,kb->ka", self.turns[arcs], front.heading[self.others[arcs]]) - foretold
        aside = _aside(steps, own[owner]) * (squares(misses) < 2 - 2 * _marching.SAME_FRONT)[:, None]
        sums = [np.bincount(owner, w, len(counts)) for w in (-(misses * aside).sum(1), squares(aside))]
        found = front.at(places)[1] + (sums[0] / (sums[1] + 1e-300))[:, None] * _aside(places.offsets, own)
        return found / (np.sqrt(squares(found))[:, None] + 1e-300)

    def path(self, between: Places, points: np.ndarray) -> np.ndarray:
        """From one place to another, in steps of under a spacing. The ends are put at these two `points`."""
        if (points[0] == points[1]).all():
            return points[:1]
        cloud, (start, (row, offset)) = self.cloud, zip(*between, strict=True)
        front, trail = self.front(*start, between.rows[1:]), [(row, offset)]
        while front.rank[row]:
            row, offset = self._behind(front, row, offset)
            trail += [(row, offset)] if front.rank[row] else []
        places = Places(*map(np.array, zip(start, *trail[::-1], strict=True)))
        knots = lift(cloud, places)
        knots[[0, -1]] = points
        chords, ends = np.diff(knots, axis=0), (places.rows[1:], places.rows[:-1])
        sag = sum(bend(cloud, on_points(cloud, rows), chords, chords) for rows in ends) / 4
        t = np.arange(3)[:, None, None] / 3
        inner = (knots[:-1] + t * chords - t * (1 - t) * sag).swapaxes(0, 1)
        return np.vstack([inner.reshape(-1, knots.shape[1]), knots[-1:]])

    def _behind(self, front: Front, row: int, offset: np.ndarray) -> tuple[int, np.ndarray]:
        """Follow the ray through a place back to where it passes closest to an earlier point."""
        parent = front.parent[row]
        arcs = slice(self.starts[row], self.starts[row + 1])
        near, turns, steps = self.others[arcs], self.turns[arcs], self.steps[arcs] + offset
        heading = front.at(Places(np.array([row]), offset[None]))[1][0]
        along = steps @ heading
        aside = steps - along[:, None] * heading
        rays = front.radius[near, None] * np.einsum("kab,kb->ka", turns, front.heading[near]) + steps
        same = (rays @ heading > _marching.SAME_FRONT * np.sqrt(squares(rays))) | (near == parent)
        fit = same & (along > 0) & (front.rank[near] < front.rank[row]) & (front.rank[near] > 0)
        fit &= squares(aside) < (1.5 * self.cloud.spacing[near]) ** 2
        if not (front.rank[parent] and fit.any()):
            return parent, 0 * offset
        best = np.flatnonzero(fit)[(squares(aside[fit]) / along[fit]).argmin()]
        return near[best], aside[best] @ turns[best]


def _aside(vectors: np.ndarray, headings: np.ndarray) -> np.ndarray:
    return vectors - (vectors * headings).sum(1, keepdims=True) * headings
