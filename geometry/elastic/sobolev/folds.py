"""Whether a path has left the space of immersed shapes."""

import numpy as np
import torch

from ...atoms import atoms
from ...topology import _neighbours

SLIVER = 0.02  # of the mean size. A smaller cell has no direction to speak of
_COLLAPSED = 0.01  # of a cell's share of the whole at the start


def folds(path: np.ndarray, cells: np.ndarray) -> bool:
    """Along T×V×D points, does a cell collapse, flip, or double back on its neighbours?"""
    vectors = atoms(torch.from_numpy(path.take(cells, 1)))[1].numpy()
    sizes = np.sqrt(_dots(vectors, vectors))
    sizes /= sizes.mean(1, keepdims=True) + 1e-300
    (pairs, clash, _), curve = _neighbours(cells), cells.shape[1] == 2
    signs, solid = 1 - 2 * clash[:, None], sizes[0] > SLIVER
    collapsed = (sizes < _COLLAPSED * sizes[0]).any(0)
    flipped = (_dots(vectors[1:], vectors[:-1]) < 0).any(0)
    before, after = (_agreement(frame, pairs, signs, curve) for frame in vectors[[0, -1]])
    # A pixel's corner is a right angle, so no bound may lie there.
    pleated = (before > (-0.3 if curve else 0)) & (after < -0.9)
    if ((collapsed | flipped | pleated) & solid).any():
        return True
    if path.shape[2] == 3:
        return False
    # A polygon can make a loop by swinging one side through the next, which no smooth plane curve can.
    sides = vectors[..., 0] + 1j * vectors[..., 1]
    angles = np.angle(sides[:, pairs[:, 0]] * sides[:, pairs[:, 1]].conj() * signs[:, 0])
    hairpins = (np.abs(np.diff(angles, axis=0)) > np.pi).any(0)
    return bool((hairpins & solid[pairs].all(1) & (np.abs(angles[0]) < 0.6 * np.pi)).any())


def _agreement(vectors: np.ndarray, pairs: np.ndarray, signs: np.ndarray, curve: bool) -> np.ndarray:
    """The cosine between each cell's direction and the sum of its neighbours'.

    On a curve it is their mean cosine: at the blunt tip of a limb, the two cancel in the sum.
    """
    sizes, own, other = np.sqrt(_dots(vectors, vectors)), pairs.ravel(), pairs[:, ::-1]
    around = np.stack([np.bincount(own, (axis[other] * signs).ravel(), len(sizes)) for axis in vectors.T], 1)
    total = np.bincount(own, sizes[other].ravel(), len(sizes)) if curve else np.sqrt(_dots(around, around))
    return _dots(vectors, around) / (sizes * total + 1e-300)


def _dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...d,...d", a, b)
