"""The last step of a registration: a boundary that lies near its target is laid exactly on it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..locate import locate, nearest
from ..pde.fem import extension
from ..simplices import point_volumes, stiffness, volumes
from .domain import Domain

_SHARP, _RATHER_SHARP = 0.9, 0.45  # radians: a crease of the reference, and one that may answer to it


class Stratum(NamedTuple):
    """Corners, creases or facets, with a key for each: only like is matched to like."""

    cells: np.ndarray
    keys: np.ndarray


def strata(domain: Domain, angle: float) -> list[Stratum]:
    """From the corners to the facets. A rim, or a line where patches meet, is a crease however flat."""
    facets, count = domain.facets, len(domain.points)
    labels = np.unique(domain.labels, return_inverse=True)[1]
    joints = (
        facets.reshape(-1, 1)
        if domain.dim == 2
        else np.sort(np.c_[facets.ravel(), np.roll(facets, -1, 1).ravel()], 1)
    )
    names = joints[:, 0] * count + joints[:, -1]
    order = names.argsort(kind="stable")
    starts = np.flatnonzero(np.diff(names[order], prepend=-1, append=-1))
    one, other = order[starts[:-1]] // facets.shape[1], order[starts[1:] - 1] // facets.shape[1]
    cosines = (domain.normals[one] * domain.normals[other]).sum(1)
    sharp = ((cosines if domain.solid else np.abs(cosines)) < np.cos(angle)) | (one == other)
    low, high = np.sort([labels[one], labels[other]], 0)
    kept = sharp | (low != high)
    found = [Stratum(joints[order[starts[:-1]]][kept], (256 * low + high)[kept]), Stratum(facets, labels)]
    if domain.dim == 3:
        corners = np.flatnonzero(np.bincount(found[0].cells.ravel(), minlength=count) > 2)
        found.insert(0, Stratum(corners[:, None], 0 * corners))
    return found


def spreader(domain: Domain, cells: np.ndarray, fixed: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Spreads the moves of the `fixed` points over the cells. Small cells are stiff, lest they turn over."""
    from scipy.sparse import diags_array

    points = domain.points / domain.radius
    sizes = np.abs(volumes(points, cells))
    energy = stiffness(points, cells, (sizes > 1e-12 * sizes.max()) * sizes.mean())
    # What no fixed point reaches stays where it is.
    masses = point_volumes(points, cells)
    return extension(energy + diags_array(1e-6 * masses + (masses == 0)), fixed)


class Snapper:
    """Moves corners to corners, creases to creases and facets to facets, each dragging the next along."""

    def __init__(self, source: Domain) -> None:
        self.source, self.strata = source, strata(source, _SHARP)
        self.spreaders = [
            spreader(source, above.cells, np.unique(below.cells)) if len(below.cells) else None
            for below, above in zip(self.strata, self.strata[1:], strict=False)
        ]

    def __call__(self, points: np.ndarray, target: Domain) -> np.ndarray:
        points, done = points.copy(), np.zeros(len(points), bool)
        for ours, theirs, spread in zip(
            self.strata, strata(target, _RATHER_SHARP), [*self.spreaders, None], strict=True
        ):
            moves = np.zeros_like(points)
            for key in np.intersect1d(ours.keys, theirs.keys):
                rows = np.unique(ours.cells[ours.keys == key])
                rows = rows[~done[rows]]
                gaps = nearest(target.points, theirs.cells[theirs.keys == key], points[rows]) - points[rows]
                near = (np.linalg.norm(gaps, axis=1) < 0.15 * target.radius) | (ours is self.strata[-1])
                moves[rows[near]], done[rows[near]] = gaps[near], True
            points += moves if spread is None else spread(moves)
        return points

    def within(self, points: np.ndarray, target: Domain, mean: np.ndarray, modes: np.ndarray) -> np.ndarray:
        """Of the shapes mean + Σ cₖ·modeₖ, with standard normal cₖ, the likeliest that lies on the target."""
        rim, dim = self.source.rim, target.dim
        marked = np.isin(rim, self.strata[0].cells)
        for slack in target.radius * np.geomspace(0.1, 0.005, 8):
            goal = self(points, target)[rim]
            corners = target.points[locate(target.points, target.facets, goal)[0]]
            sides = corners[:, 1:] - corners[:, :1]
            # A point is free to slide along its facet, unless it is a corner.
            holds = np.eye(dim) - ~marked[:, None, None] * (np.linalg.pinv(sides) @ sides)
            rows = np.einsum("nij,knj->kni", holds, modes[:, rim]).reshape(len(modes), -1)
            normal = rows @ rows.T + slack**2 * np.eye(len(modes))
            points = mean + np.tensordot(np.linalg.solve(normal, rows @ (goal - mean[rim]).ravel()), modes, 1)
        return points
