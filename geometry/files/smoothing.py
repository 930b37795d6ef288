"""Take the staircase out of the boundary of a mask, in 2D or 3D."""

import numpy as np

_ROUNDS = 8
# Rings of neighbours over which the volume is held, by dimension: a ring on a curve has just two points.
_REACH = {2: 20, 3: 6}


def smooth_boundary(points: np.ndarray, cells: np.ndarray, volume: float) -> np.ndarray:
    """Smooth closed, outward segments or triangles, in units of voxels, and make them enclose `volume`.

    Blurring the mask would erase whatever is thin, and so would plain or Taubin smoothing of the mesh. Here
    each round gives back along the normals what a neighbourhood has lost on average. Steps average to nothing
    and stay removed, while a thin rod, which shrinks on all sides, is restored.
    """
    from scipy.sparse import csr_array

    # The cells are closed and oriented, so going round each one meets every side in both directions.
    sides = np.stack([cells.ravel(), np.roll(cells, -1, 1).ravel()])
    neighbours = csr_array((1 / np.bincount(sides[0])[sides[0]], tuple(sides)), shape=(len(points),) * 2)
    centre = points.mean(0)
    start = x = points - centre
    for _ in range(_ROUNDS):
        x = (x + neighbours @ x) / 2
        normals = _unit(_volume_gradient(x, cells))
        lost = ((start - x) * normals).sum(1)
        for _ in range(_REACH[x.shape[1]]):
            lost = (lost + 2 * (neighbours @ lost)) / 3
        x = x + lost[:, None] * normals
    for _ in range(5):  # Newton's method for an even offset. The cap keeps a lone voxel from overshooting.
        gradient = _volume_gradient(x, cells)
        enclosed = (gradient * x).sum() / x.shape[1]  # Euler's identity for a homogeneous function
        offset = (volume - enclosed) / np.linalg.norm(gradient, axis=1).sum()
        x = x + np.clip(offset, -0.2, 0.2) * _unit(gradient)
    return x + centre


def _volume_gradient(x: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """At each point, the outward normal times the point's share of the boundary."""
    edges = [x[cells[:, i]] - x[cells[:, 0]] for i in range(1, cells.shape[1])]
    shares = np.cross(*edges) / 6 if len(edges) == 2 else edges[0][:, ::-1] * [0.5, -0.5]
    return np.stack([np.bincount(cells.ravel(), axis.repeat(cells.shape[1]), len(x)) for axis in shares.T], 1)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
