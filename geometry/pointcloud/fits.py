"""Principal axes and polynomial least squares in many small neighbourhoods at once."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import combinations_with_replacement
from math import comb
from typing import NamedTuple

import numpy as np
import torch


class Charts(NamedTuple):
    """Near point i the manifold is t ↦ centres[i] + t @ frames[i] + ½ Σ t_a t_b curvature[i, a, b].

    Attributes:
        centres: N×D, the points moved onto the fitted manifold.
        frames: N×d×D orthonormal tangents.
        curvature: N×d×d×D, the second fundamental form.
        misfit: N standard deviations of the neighbours about the fit.
    """

    centres: np.ndarray
    frames: np.ndarray
    curvature: np.ndarray
    misfit: np.ndarray


def in_blocks(work: Callable[[slice], tuple[np.ndarray, ...]], count: int, width: int) -> list[np.ndarray]:
    """Join the results of `work` on blocks of rows, of `width` numbers each, that fit the cache."""
    step = max(1, 200_000 // width)
    if count <= step:  # Starting a thread takes as long as such a block.
        return list(work(slice(0, count)))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        parts = list(pool.map(work, [slice(k, k + step) for k in range(0, count, step)]))
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def squares(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", vectors, vectors)


def principal_axes(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Of B×K×D rows: the B×count×D leading axes, and the share of the squares that they leave."""
    wide = rows.shape[2] > rows.shape[1]
    across = rows.swapaxes(1, 2)
    values, vectors = np.linalg.eigh(rows @ across if wide else across @ rows)
    axes = np.linalg.qr(across @ vectors[..., -count:])[0] if wide else vectors[..., -count:]
    return axes.swapaxes(1, 2).copy(), values[:, :-count].sum(1).clip(0) / (values.sum(1) + 1e-300)


def orthonormal(frames: np.ndarray) -> np.ndarray:
    """Gram–Schmidt on the rows of each B×d×D frame."""
    frames = frames.copy()
    for a in range(frames.shape[1]):
        for b in range(a):
            frames[:, a] -= np.einsum("bi,bi->b", frames[:, a], frames[:, b])[:, None] * frames[:, b]
        frames[:, a] /= np.sqrt(squares(frames[:, a]))[:, None] + 1e-300
    return frames


def size(dimension: int, degree: int) -> int:
    return comb(dimension + degree, degree)


@cache
def _terms(dimension: int, degree: int) -> dict[tuple[int, ...], int]:
    terms = (t for k in range(degree + 1) for t in combinations_with_replacement(range(dimension), k))
    return {term: k for k, term in enumerate(terms)}


def monomials(coordinates: np.ndarray, degree: int, factor: np.ndarray | float = 1.0) -> np.ndarray:
    """B×P×K values at B×d×K coordinates, by rising degree, each times `factor`."""
    terms = _terms(coordinates.shape[1], degree)
    values = np.empty((len(terms), len(coordinates), coordinates.shape[2]))
    axes = np.ascontiguousarray(coordinates.swapaxes(0, 1))
    values[0] = factor
    for term, k in list(terms.items())[1:]:
        np.multiply(values[terms[term[:-1]]], axes[term[-1]], out=values[k])
    return values.swapaxes(0, 1)


def derivatives(coordinates: np.ndarray, weights: np.ndarray, degree: int) -> tuple[np.ndarray, ...]:
    """Stencils for the value, gradient and Hessian at the origin of a weighted polynomial fit.

    Args:
        coordinates: B×d×K.
        weights: B×K, zero for a neighbour that is missing.
        degree: At least 2.

    Returns:
        B×K, B×d×K and B×d×d×K factors on the values at the neighbours.
    """
    d = coordinates.shape[1]
    scale = np.sqrt((coordinates**2).sum(1).max(1, where=weights > 0, initial=1e-200))[:, None, None]
    root = np.sqrt(weights)
    basis = monomials(coordinates / scale, degree, root)
    gram = basis @ basis.swapaxes(1, 2)
    diagonal = np.einsum("bii->bi", gram)
    # Terms that the points leave open, as a grid's few rows do, come out as zero, the highest first.
    orders = np.array([len(term) for term in _terms(d, degree)])
    diagonal += 1e-16 * 40.0**orders * weights[:, 1:].sum(1, keepdims=True) + 1e-300
    rows = np.linalg.solve(gram, np.eye(gram.shape[1], size(d, 2))[None]).swapaxes(1, 2) @ basis
    rows *= root[:, None]
    second = [[_terms(d, 2)[min(a, b), max(a, b)] for b in range(d)] for a in range(d)]
    hessian = rows[:, second] * ((1 + np.eye(d))[..., None] / scale[..., None] ** 2)
    return rows[:, 0], rows[:, 1 : d + 1] / scale, hessian


def gather(points: np.ndarray, origins: np.ndarray, near: np.ndarray) -> np.ndarray:
    """B×K×D offsets to the neighbours, zero for those that are missing."""
    offsets = points.take(near, 0)
    offsets -= origins[:, None]
    offsets[near < 0] = 0
    return offsets


def bell(offsets: np.ndarray, near: np.ndarray, rate: float) -> np.ndarray:
    """Gaussian weights that fall to exp(−rate) at the farthest neighbour."""
    lengths = squares(offsets)
    return np.exp(-rate * lengths / (lengths.max(1, keepdims=True) + 1e-300)) * (near >= 0)


def quadrics(
    points: np.ndarray, origins: np.ndarray, near: np.ndarray, frames: np.ndarray, rounds: int = 2
) -> Charts:
    """Second-order tangents: regress the offsets on quadratics of the rough coordinates, and repeat.

    Linear and quadratic terms are fitted together, so the linear ones are the tangents of what is
    left when the curvature has been subtracted.
    """
    d = frames.shape[1]

    def work(rows: slice) -> tuple[np.ndarray, ...]:
        offsets, frame = gather(points, origins[rows], near[rows]), frames[rows]
        weights = bell(offsets, near[rows], 1.5)
        # With barely more points than terms, a quadric follows their noise.
        enough = ((near[rows] >= 0).sum(1) > size(d, 2) + 1)[:, None, None]
        for _ in range(rounds):
            flat = frame @ offsets.swapaxes(1, 2)
            value, slope, bend = derivatives(flat, weights, 2)
            heights = (offsets - flat.swapaxes(1, 2) @ frame) * enough
            tilt = slope @ heights
            frame = orthonormal(frame + tilt)
        shift, bend = value[:, None] @ heights, bend.reshape(len(flat), d * d, -1) @ heights
        pairs = (flat[:, :, None] * flat[:, None]).reshape(len(flat), d * d, -1)
        left = heights - shift - flat.swapaxes(1, 2) @ tilt - pairs.swapaxes(1, 2) @ bend / 2
        count = (near[rows] >= 0).sum(1)
        misfit = np.sqrt((squares(left) * (near[rows] >= 0)).sum(1) / (count - size(d, 2)).clip(1))
        bend -= bend @ frame.swapaxes(1, 2) @ frame
        return origins[rows] + shift[:, 0], frame, bend.reshape(len(flat), d, d, -1), misfit

    return Charts(*in_blocks(work, len(near), near.shape[1] * (size(d, 2) + points.shape[1])))


def over_quadric(offsets: np.ndarray, weights: np.ndarray, d: int) -> tuple[np.ndarray, np.ndarray]:
    """Of B×K×D offsets of about unit length: B×K×d coordinates on a weighted quadric, and the rest."""
    centred = offsets - (weights / weights.sum(1, keepdims=True))[:, None] @ offsets
    across = principal_axes(centred * np.sqrt(weights)[..., None], d)[0].swapaxes(1, 2)
    flat, heights = offsets @ across, centred - centred @ across @ across.swapaxes(1, 2)
    basis = monomials(flat.swapaxes(1, 2), 2)
    weighted = basis * weights[:, None]
    gram = weighted @ basis.swapaxes(1, 2) + 1e-6 * np.eye(basis.shape[1])
    return flat, heights - basis.swapaxes(1, 2) @ np.linalg.solve(gram, weighted @ heights)
