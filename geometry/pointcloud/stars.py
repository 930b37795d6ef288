"""Each point's Delaunay simplices in its own tangent space, and from them the boundary and the volumes."""

from functools import partial
from math import factorial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ._loops import clip_cells
from .cloud import Cloud
from .fits import gather, in_blocks, squares

MOST_DIMENSIONS = 4  # beyond which a star has thousands of simplices
_CORNERS = {1: 2, 2: 16, 3: 64, 4: 320}  # more than a cell has on average
_HOLE = 22  # an empty ball with room for so many points is no accident of sampling
_RARE = 8.4  # and on a randomly sampled surface, those with room for more cover 1% of it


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
    points, count, d = _denoised(cloud), len(cloud.points), cloud.dimension
    # On a grid every cell has ties. Small weights break each of them the same way for all its points.
    gaps = squares(gather(points, points, cloud.neighbours)) + np.where(cloud.neighbours < 0, np.inf, 0)
    powers = 0.05 * np.random.default_rng(0).random(count) * np.nan_to_num(gaps[:, 1:].min(1), posinf=0)
    cells = partial(_cells, points, cloud.charts.frames, powers)
    simplices, radii = cells(np.arange(count), cloud.neighbours)
    # A point beyond the neighbours could cut a large cell, so those are made again from more.
    unsure = np.unique(simplices[radii > 0.5, 0])
    simplices = simplices[~np.isin(simplices[:, 0], unsure)]
    room = np.zeros(len(simplices))  # how many points the empty ball round a simplex would hold
    if len(unsure):
        near = cloud.around(3 * cloud.count, unsure)
        more, radii = cells(unsure, near)
        twins = (gaps < (0.02 * cloud.spacing[:, None]) ** 2).sum(1)  # A clump counts as one point.
        held = ((near >= 0) / twins[near]).sum(1).clip(_HOLE)[np.searchsorted(unsure, more[:, 0])]
        simplices, room = np.vstack([simplices, more]), np.append(room, held * radii**d)
    open_ = (room > _HOLE) | (simplices < 0).any(1)
    # At a crease a cell is open only because the tangent space leaves the manifold.
    flat = np.ones(count, bool)
    flat[unsure] = ~cloud.creased(unsure)
    boundary = rims(cloud, flat & (np.bincount(simplices[open_, 0], minlength=count) > 0))
    simplices, room = np.sort(simplices[~open_]), room[~open_]
    order = np.lexsort(simplices.T)
    starts = np.flatnonzero(np.diff(simplices[order], axis=0, prepend=-1).any(1))
    simplices = simplices[order[starts]]
    edges = points[simplices[:, 1:]] - points[simplices[:, :1]]
    volumes = np.sqrt(np.linalg.det(edges @ edges.swapaxes(1, 2)).clip(0))
    solid = volumes > 1e-6 * np.sqrt(squares(edges)).prod(1)
    votes = np.diff(starts, append=len(order))
    if d == 2 and boundary.any() and len(starts):
        # A scan with some holes has smaller ones too. Unless wide gaps are the rule, as between scan
        # lines, those that are rare under random sampling count for little.
        trusted = np.add.reduceat(expit(2 * (_RARE - room[order])).clip(0.02), starts)
        votes = trusted if trusted @ volumes > 0.85 * votes @ volumes else votes
    return Stars(simplices[solid], (volumes * votes)[solid] / factorial(d + 1), edges[solid], boundary)


def rims(cloud: Cloud, flags: np.ndarray) -> np.ndarray:
    """The flagged points that have others beside them, as those of a rim do."""
    company = (flags[cloud.neighbours] & (cloud.neighbours >= 0)).sum(1)
    return flags & (company >= min(2 * cloud.dimension - 1, 4))


def _denoised(cloud: Cloud) -> np.ndarray:
    """A misfit far above the cloud's noise is a feature, which its quadric would only blunt."""
    share = (1.5 * cloud.noise / np.maximum(cloud.charts.misfit, 1.5 * cloud.noise + 1e-300)) ** 2
    return cloud.points + share[:, None] * (cloud.charts.centres - cloud.points)


def _cells(
    points: np.ndarray, frames: np.ndarray, powers: np.ndarray, rows: np.ndarray, near: np.ndarray
) -> list[np.ndarray]:
    """The simplices, each led by its owner, and their circumradii over the owner's farthest neighbour."""
    d = frames.shape[1]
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
        return np.column_stack([own[owners], corners]), np.sqrt(radii)

    return in_blocks(work, len(rows), near.shape[1] * points.shape[1])
