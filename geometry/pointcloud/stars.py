"""Each point's Delaunay simplices in its own tangent space, and from them the boundary and the volumes."""

from math import factorial
from typing import NamedTuple

import numpy as np

from ._loops import clip_cells
from .cloud import Cloud
from .fits import gather, in_blocks, squares

MOST_DIMENSIONS = 4  # beyond which a star has thousands of simplices
_CORNERS = {1: 2, 2: 16, 3: 64, 4: 320}  # more than a cell has on average
_HOLE = 22  # an empty ball with room for so many points is no accident of sampling


class Stars(NamedTuple):
    """The union of the stars. Where they agree it is a triangulation.

    Attributes:
        simplices: S×(d+1) rows of the cloud.
        volumes: S volumes, each times the share of its corners that have it in their star.
        edges: S×d×D, from the first corner to the others.
        boundary: N flags, for the points whose star is open.
    """

    simplices: np.ndarray
    volumes: np.ndarray
    edges: np.ndarray
    boundary: np.ndarray

    def weights(self) -> np.ndarray:
        corners = self.simplices.shape[1]
        return np.bincount(
            self.simplices.ravel(), np.repeat(self.volumes / corners, corners), len(self.boundary)
        )


def find_stars(cloud: Cloud) -> Stars:
    """The tangent space is cut with the Voronoi cell in the whole space, so that stars seldom disagree."""
    points, count, d = cloud.charts.centres, len(cloud.points), cloud.dimension
    # On a grid every cell has ties. Small weights break each of them the same way for all its points.
    gaps = squares(gather(points, points, cloud.neighbours)) + np.where(cloud.neighbours < 0, np.inf, 0)
    powers = 0.05 * np.random.default_rng(0).random(count) * np.nan_to_num(gaps[:, 1:].min(1), posinf=0)
    simplices, radii, reach = _cells(cloud, np.arange(count), cloud.neighbours, powers)
    unsure = np.unique(simplices[radii > 0.5 * reach[simplices[:, 0]], 0])
    boundary, sure = np.zeros(count, bool), ~np.isin(simplices[:, 0], unsure)
    simplices = simplices[sure & (simplices >= 0).all(1)]
    if len(unsure):
        near = cloud.around(3 * cloud.count, unsure)
        more, radii, reach = _cells(cloud, unsure, near, powers)
        limit = np.zeros(count)
        limit[unsure] = reach * (_HOLE / (near >= 0).sum(1).clip(_HOLE)) ** (1 / d)
        open_ = (radii > limit[more[:, 0]]) | (more < 0).any(1)
        boundary[more[open_, 0]] = True
        simplices = np.vstack([simplices, more[~open_]])
    simplices.sort(1)
    simplices = simplices[np.lexsort(simplices.T)]
    starts = np.flatnonzero(np.diff(simplices, axis=0, prepend=-1).any(1))
    votes, simplices = np.diff(starts, append=len(simplices)), simplices[starts]
    edges = points[simplices[:, 1:]] - points[simplices[:, :1]]
    volumes = np.sqrt(np.linalg.det(edges @ edges.swapaxes(1, 2)).clip(0))
    solid = volumes > 1e-6 * np.sqrt(squares(edges)).prod(1)
    return Stars(simplices[solid], (volumes * votes)[solid] / factorial(d + 1), edges[solid], boundary)


def _cells(cloud: Cloud, rows: np.ndarray, near: np.ndarray, powers: np.ndarray) -> list[np.ndarray]:
    """The simplices, each led by its owner; their circumradii; and each row's farthest neighbour."""
    points, frames, d = cloud.charts.centres, cloud.charts.frames, cloud.dimension
    start = 4.0 * d * np.vstack([(d + 1) * np.eye(d) - 1, -np.ones(d)])

    def work(block: slice) -> tuple[np.ndarray, ...]:
        own, others = rows[block], np.ascontiguousarray(near[block, 1:])
        offsets = gather(points, points[own], others)
        lengths = squares(offsets)
        reach = np.sqrt(lengths.max(1)) + 1e-300
        levels = np.where(others < 0, np.inf, lengths + powers[own, None] - powers[others]) / reach[:, None]
        owners, planes, radii = clip_cells(
            2 * offsets @ frames[own].swapaxes(1, 2), levels, start, _CORNERS[d]
        )
        corners = np.where(planes < 0, -1, others[owners[:, None], planes.clip(0)])
        return np.column_stack([own[owners], corners]), np.sqrt(radii) * reach[owners], reach

    return in_blocks(work, len(rows), near.shape[1] * points.shape[1])
