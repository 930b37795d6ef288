"""From the given points to a `Cloud` at the scale at which they are a manifold.

Up close, near-repeats look like points, scan lines like curves and thick noise like a solid, and a
neighbourhood of a few dozen points sees nothing else. A cloud with none of them is left as it is.
"""

import numpy as np

from .cloud import Cloud
from .jitter import flattened, without_clumps, without_spray
from .sample import Sample
from .scans import from_scan


def even_cloud(points: np.ndarray, dimension: int | None, neighbours: int | None) -> tuple[Cloud, Sample]:
    """For distinct points. The cloud's points are those of the sample."""
    sample = without_clumps(Sample(points), tight=True)
    if scan := from_scan(sample, 1, dimension):
        sample, dimension = flattened(scan, dimension or _beyond_lines(scan))
    else:
        layer, dimension = flattened(sample, dimension)
        scan = None if layer is sample else from_scan(layer, 1, dimension)  # Noise may have hidden the lines.
        sample = scan or without_clumps(layer, tight=False)
    sample = without_spray(sample, dimension or sample.dimension)
    cloud = Cloud(sample.tree, dimension or sample.dimension, neighbours)
    sliced = cloud.dimension == 3 or (not dimension and _is_stack(cloud))
    if sliced and (scan := from_scan(sample, 2, dimension)):
        return Cloud(scan.tree, 3, neighbours), scan
    return cloud, sample


def _is_stack(cloud: Cloud) -> bool:
    """Whether it has enough sheets to be the slices of a solid."""
    if cloud.dimension != 2 or cloud.points.shape[1] == 2:
        return False
    return (np.bincount(cloud.pieces) > cloud.count).sum() >= 4


def _beyond_lines(scan: Sample) -> int:
    """So few points to a line can feel the curvature, which raises the estimate."""
    return 2 if scan.dimension < 3 or Cloud(scan.tree, 2).resolved else scan.dimension
