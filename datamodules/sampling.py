"""The atoms of a cohort: in memory if they are few, and otherwise streamed from the cache."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..geometry import BadFiles, InputError, Shape
from ..geometry.batch import Atoms
from ..geometry.cases import Arrays, attempt, map_cases, shared
from ..geometry.intake import Intake
from ..geometry.measure import Sample

MOST_BYTES = 2**26  # of atoms in memory
_VERSION = 1  # raise it when a change to `Intake.sample` makes cached atoms stale


def sample_all(
    intake: Intake,
    names: list[str],
    shape: Callable[[int], Shape],
    faults: dict[str, str],
    reading: object = None,
) -> Atoms:
    """The atoms of all the shapes, or one error that names each bad one beside the earlier `faults`.

    If the names are those of files, `reading` holds the settings that they were read with.
    """
    if reading is not None and len(names) * intake.atoms * (2 * intake.dim + 1) * 4 > MOST_BYTES:
        rows = {name: row for row, name in enumerate(names)}
        results = map_cases(
            lambda name: intake.sample(shape(rows[name]))._asdict(),
            names,
            settings=["atoms", _VERSION, reading, asdict(intake)],
            description="Sampling",
            shard=True,
        )
        _refuse(faults | results.failures)
        return StoredAtoms.of(results.values)
    samples: list[Any] = list(
        shared(lambda row: attempt(lambda k: intake.sample(shape(k)), row), range(len(names)), "Sampling")
    )
    _refuse(faults | {n: str(s) for n, s in zip(names, samples, strict=True) if isinstance(s, InputError)})
    return Atoms.stack(samples)


def _refuse(faults: dict[str, str]) -> None:
    if faults:
        raise BadFiles(dict(sorted(faults.items())))


class StoredAtoms(Atoms):
    """Only the centres, radii and masses are in memory. The other parts have a shape, and no values."""

    values: Mapping[str, Arrays]
    names: list[str]

    @classmethod
    def of(cls, values: Mapping[str, Arrays]) -> "StoredAtoms":
        names = list(values)
        first = Atoms.stack([Sample(**values[names[0]])])  # type: ignore[arg-type]
        hollow = (part.to("meta").expand(len(names), *part.shape[1:]) for part in first[:3])
        rows = np.array([np.r_[a["radius"], a["mass"], a["centre"]] for a in values.values()])
        atoms = cls(*hollow, *(torch.tensor(part) for part in (rows[:, 2:], rows[:, 0], rows[:, 1])))
        atoms.values, atoms.names = values, names
        return atoms

    def select(self, rows: Tensor | slice) -> Atoms:
        names = self.names[rows] if isinstance(rows, slice) else [self.names[k] for k in rows.tolist()]
        return Atoms.stack([Sample(**self.values[name]) for name in names])  # type: ignore[arg-type]

    def subset(self, rows: Tensor) -> "StoredAtoms":
        atoms = StoredAtoms(*(part[rows] for part in self))
        atoms.values, atoms.names = self.values, [self.names[k] for k in rows.tolist()]
        return atoms
