"""How far a moved shape lies from its target."""

import torch

from ..measure import sample
from ..proximity import surface_distance
from ..shape import Shape
from .data import Marks
from .resolution import neighbour_gap


def diameter(shape: Shape) -> float:
    """The greatest distance between two points, to about a per cent."""
    atoms = sample(shape, 256)
    return float(torch.pdist(torch.from_numpy(atoms.points)).max()) * atoms.radius


def misfit(moved: Marks, target: Marks) -> float:
    """The mean distance to the target over its diameter, for the worst of the patches and the landmarks."""
    gaps = [float((moved.landmarks - target.landmarks).norm(dim=1).mean())] if len(target.landmarks) else []
    size = diameter(target.whole)
    for a, b in zip(moved.patches.values(), target.patches.values(), strict=True):
        # Two samples of one shape lie as far from each other as their own points do.
        floor = min((neighbour_gap(a) + neighbour_gap(b)) / 2, 0.03 * size)
        gaps.append(max(surface_distance(a, b, max(256 // len(target.patches), 32)) - floor, 0.0))
    return max(gaps) / size
