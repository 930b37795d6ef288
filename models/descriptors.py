"""Classical shape descriptors: fixed formulas with nothing to train."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch

from ..geometry import Shape
from ..geometry.batch import Atoms
from ..geometry.frames import embeddings
from ..geometry.pairs import histograms, with_normals

_HARMONICS = 20
Descriptor = Callable[[np.ndarray], np.ndarray]  # from N rows to N×K values


def sizes(atoms: Atoms) -> Descriptor:
    return atoms.radius.log()[:, None].numpy().__getitem__


def descriptors(atoms: Atoms, shape: Callable[[int], Shape], kind: str) -> dict[str, Descriptor]:
    """By name, descriptors of all sorts that apply. Each ends with the size and the length or area."""
    measures = torch.stack([atoms.radius, atoms.mass], 1).log().numpy()

    def of_atoms(formula: Callable[[Atoms], Any]) -> Descriptor:
        return lambda rows: np.vstack([formula(atoms.select(part)) for part in torch.tensor(rows).split(64)])

    @cache
    def series(row: int) -> np.ndarray:
        return _fourier_series(shape(row)) / float(atoms.radius[row])

    def measured(descriptor: Descriptor) -> Descriptor:
        return lambda rows: np.hstack([descriptor(rows), measures[rows]], dtype=np.float32)

    found: dict[str, Descriptor] = {}
    if atoms.points.shape[2] in (2, 3):
        found["pair histogram"] = of_atoms(lambda batch: _pair_histogram(with_normals(batch, kind)))
        found["varifold on a grid"] = of_atoms(
            lambda batch: embeddings(batch.thinned(512, False), "given")[:, 0]
        )
    if all(_is_outline(shape(row)) for row in range(len(measures))):
        found["Fourier magnitudes"] = lambda rows: np.abs(list(map(series, rows)))
        found["Fourier coefficients"] = lambda rows: np.array(
            [np.r_[s.real, s.imag] for s in map(series, rows)]
        )
    return {name: measured(each) for name, each in found.items()} or {"size and mass": measures.__getitem__}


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
