"""Classical shape descriptors: fixed formulas with nothing to train."""

from collections.abc import Callable

import numpy as np
import torch

from ..geometry import Shape
from ..geometry.batch import Atoms
from ..geometry.frames import embeddings
from ..geometry.pairs import histograms, with_normals

_HARMONICS = 20


def sizes(atoms: Atoms) -> np.ndarray:
    return atoms.radius.log()[:, None].numpy()


def descriptors(atoms: Atoms, shape: Callable[[int], Shape], kind: str) -> dict[str, np.ndarray]:
    """By name, N×K descriptors of all sorts that apply. Each ends with the size and the length or area."""
    count = len(atoms.radius)
    found: dict[str, np.ndarray] = {}
    if atoms.points.shape[2] in (2, 3):
        batches = [atoms.select(rows) for rows in torch.arange(count).split(64)]
        found["pair histogram"] = np.vstack([_pair_histogram(with_normals(batch, kind)) for batch in batches])
        found["varifold on a grid"] = np.vstack(
            [embeddings(batch.thinned(512, False), "given")[:, 0] for batch in batches]
        )
    if all(_is_outline(shape(row)) for row in range(count)):
        series = (
            np.array([_fourier_series(shape(row)) for row in range(count)]) / atoms.radius[:, None].numpy()
        )
        found["Fourier magnitudes"] = np.abs(series)
        found["Fourier coefficients"] = np.hstack([series.real, series.imag])
    measures = np.hstack([sizes(atoms), atoms.mass.log()[:, None]])
    return {name: np.hstack([values, measures]) for name, values in found.items()} or {
        "size and mass": measures
    }


def _pair_histogram(atoms: Atoms) -> np.ndarray:
    anchors, partners = (atoms.thinned(count, at_random=False) for count in (128, 512))
    return histograms(anchors, partners, handed=False).mean(1).flatten(1).sqrt().numpy()


def _is_outline(shape: Shape) -> bool:
    """One closed plane curve whose points are in order."""
    if shape.cells is None or shape.dim != 2:
        return False
    return torch.equal(shape.cells, Shape.polyline(shape.points, closed=True).cells)  # type: ignore[arg-type]


def _fourier_series(shape: Shape) -> np.ndarray:
    """Of the outline by arc length, anticlockwise, without the constant term."""
    points = shape.points.double().numpy() @ [1, 1j]
    points = np.append(points, points[0]) - points.mean()
    points = points if (points[:-1].conj() * points[1:]).imag.sum() > 0 else points[::-1]
    lengths = np.r_[0, np.abs(np.diff(points)).cumsum()]
    series = np.fft.fft(np.interp(np.arange(256) / 256 * lengths[-1], lengths, points)) / 256
    return np.r_[series[1 : _HARMONICS + 1], series[-_HARMONICS:]]
