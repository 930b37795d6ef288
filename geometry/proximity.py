"""How far one shape lies from another."""

import numpy as np

from .measure import sample, standard_cells
from .shape import Shape


def distances_to(shape: Shape, points: np.ndarray) -> np.ndarray:
    """The distance from each point to the shape, taken over all cells that could be the nearest."""
    from scipy.spatial import KDTree

    corners, _, _, centre, radius = standard_cells(shape)
    points, middles = (points - centre) / radius, corners.mean(1)
    tree = KDTree(middles)
    best = _to_cells(points, corners[tree.query(points)[1]])
    reach = np.linalg.norm(corners - middles[:, None], axis=2).max(1)
    for start in range(0, len(points), 256):
        rows = np.arange(start, min(start + 256, len(points)))
        near = tree.query_ball_point(points[rows], best[rows] + reach.max())
        rows, cells = np.repeat(rows, list(map(len, near))), np.concatenate(near).astype(int)
        keep = np.linalg.norm(points[rows] - middles[cells], axis=1) - reach[cells] < best[rows]
        np.minimum.at(best, rows[keep], _to_cells(points[rows[keep]], corners[cells[keep]]))
    return best * radius


def _to_cells(points: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """From each point to its own point, segment or triangle."""
    offsets, sides = points[:, None] - corners, np.roll(corners, -1, 1) - corners
    along = (offsets * sides).sum(2) / np.maximum(np.square(sides).sum(2), 1e-300)
    to_rim = np.linalg.norm(offsets - along.clip(0, 1)[..., None] * sides, axis=2).min(1)
    if corners.shape[1] < 3:
        return to_rim
    normals = np.cross(sides[:, 0], sides[:, 1])
    inside = (np.einsum("ikd,id->ik", np.cross(sides, offsets), normals) > 0).all(1)
    heights = np.abs((offsets[:, 0] * normals).sum(1)) / np.maximum(np.linalg.norm(normals, axis=1), 1e-300)
    return np.where(inside, heights, to_rim)


def surface_distance(a: Shape, b: Shape, samples: int = 512) -> float:
    """The mean distance from a point of one shape to the other shape, averaged over both ways."""
    means = []
    for source, target in ((a, b), (b, a)):
        atoms = sample(source, samples)
        means.append(distances_to(target, atoms.points * np.float64(atoms.radius) + atoms.centre).mean())
    return float(np.mean(means))
