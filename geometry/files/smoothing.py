"""Take the staircase out of the boundary of a mask, in 2D or 3D."""

from typing import Any

import numpy as np

_ROUNDS = 8
# Rings of neighbours over which the volume is held, by dimension: a ring on a curve has just two points.
_REACH = {2: 20, 3: 6}
_LEEWAY = 0.4  # voxels by which a terrace may move
_MOST_STRETCH = 5  # that is made up for: the work grows with its square


def smooth_boundary(points: np.ndarray, cells: np.ndarray, volume: float, stretch: float = 1) -> np.ndarray:
    """Smooth closed, outward segments or triangles, in units of voxels, and make them enclose `volume`.

    Blurring the mask would erase whatever is thin, and so would plain or Taubin smoothing of the mesh. Here
    each round gives back along the normals what a neighbourhood has lost on average. Steps average to nothing
    and stay removed, while a thin rod, which shrinks on all sides, is restored.

    `stretch` is a voxel's longest side over its shortest. Thick slices leave terraces so many times wider.
    """
    from scipy.sparse import csr_array

    # The cells are closed and oriented, so going round each one meets every side in both directions.
    sides = np.stack([cells.ravel(), np.roll(cells, -1, 1).ravel()])
    neighbours = csr_array((1 / np.bincount(sides[0])[sides[0]], tuple(sides)), shape=(len(points),) * 2)
    centre = points.mean(0)
    start = x = points - centre

    def blurred(values: np.ndarray) -> np.ndarray:
        for _ in range(_REACH[points.shape[1]]):
            values = (values + 2 * (neighbours @ values)) / 3
        return values

    for _ in range(_ROUNDS):
        x = (x + neighbours @ x) / 2
        normals = _unit(_volume_gradient(x, cells))
        x = x + blurred(((start - x) * normals).sum(1))[:, None] * normals
    x = _enclosing(x, cells, volume)
    # With a round factor, the usual stretches would be ties that a header's rounding decides.
    if steps := int(np.pi**2 * (min(stretch, _MOST_STRETCH) ** 2 - 1)):
        flatness = np.square(blurred(normals)).sum(1, keepdims=True)  # 0 on a thin rod, whose normals cancel
        x = _enclosing(_levelled(x, start, flatness, neighbours, steps), cells, volume, flatness)
    return x + centre


def _enclosing(x: np.ndarray, cells: np.ndarray, volume: float, shares: Any = 1) -> np.ndarray:
    """Newton's method for an offset, of which each point takes its share."""
    for _ in range(5):
        gradient = _volume_gradient(x, cells)
        enclosed = (gradient * x).sum() / x.shape[1]  # Euler's identity for a homogeneous function
        moves = shares * _unit(gradient)
        offset = (volume - enclosed) / ((gradient * moves).sum() + 1e-300)
        x = x + np.clip(offset, -0.2, 0.2) * moves  # The cap keeps a lone voxel from overshooting.
    return x


def _levelled(
    x: np.ndarray, start: np.ndarray, shares: np.ndarray, neighbours: Any, steps: int
) -> np.ndarray:
    """Nesterov's descent on the squared Laplacian, with each point kept near its `start` on the mask."""
    low, high = x + shares * (start - x - _LEEWAY).clip(max=0), x + shares * (start - x + _LEEWAY).clip(0)
    ahead = x
    for k in range(steps):
        bend = ahead - neighbours @ ahead
        before, x = x, (ahead - 0.35 * (bend - neighbours @ bend)).clip(low, high)
        ahead = x + k / (k + 3) * (x - before)
    return x


def _volume_gradient(x: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """At each point, the outward normal times the point's share of the boundary."""
    edges = [x[cells[:, i]] - x[cells[:, 0]] for i in range(1, cells.shape[1])]
    shares = np.cross(*edges) / 6 if len(edges) == 2 else edges[0][:, ::-1] * [0.5, -0.5]
    return np.stack([np.bincount(cells.ravel(), axis.repeat(cells.shape[1]), len(x)) for axis in shares.T], 1)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
