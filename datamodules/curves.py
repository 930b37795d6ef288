"""The Lightning data module for closed plane curves, labelled with the solver's elastic distances."""

from __future__ import annotations

import hashlib
import math
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from ..geometry import BadFiles, InputError, Shape
from ..geometry.cache import cache_folder, load_arrays, save_arrays
from ..geometry.cases import iter_cases, shared
from ..geometry.elastic.loops import SETTINGS, loop, vertices
from ..geometry.elastic.srv import VERSION, Polygon
from ..geometry.elastic.srv.distances import Stack
from ..geometry.files import TableKind
from ..geometry.intake import Intake
from .base import CaseData
from .cohort import Targets
from .folder import read_folder
from .listing import list_folder
from .public import check_source, load_public, outlines

# Curves that stay together. Neighbours in a list tend to be alike, and near pairs are rare otherwise.
_RUN = 4
_LEAST = 3  # curves in a part, for a correlation
_MOST_POOL = 256


@dataclass(frozen=True)
class Curves:
    """The attributes are those of a `Cohort`, with the solver's polygons in place of the atoms."""

    names: list[str]
    polygons: list[Polygon]
    intake: Intake
    groups: list[str] | None = None
    splits: list[str] | None = None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, curves: dict[str, Any], label: list[int] | None = None, **known: Any) -> Curves:
        found: dict[str, Any] = dict(
            iter_cases(lambda name: loop(curves[name]), curves, description="Sampling")
        )
        if faults := {name: str(error) for name, error in found.items() if isinstance(error, InputError)}:
            raise BadFiles(faults)
        intake = Intake("curve", 2, "closed", label, SETTINGS.resolution)
        return cls(list(found), list(found.values()), intake, **known)

    @cached_property
    def keys(self) -> list[str]:
        """Coarse enough to be the same on another processor, and for a copy that is moved or scaled."""
        grids = (np.round(polygon.points * 1000).astype("<i2") for polygon in self.polygons)
        return [hashlib.sha256(grid.tobytes()).hexdigest() for grid in grids]

    @property
    def targets(self) -> Targets:
        return Targets.none(len(self.names))

    def shape(self, row: int) -> Shape:
        return Shape.polyline(self.polygons[row].points[:-1], closed=True)


class Pool(NamedTuple):
    """P curves of one part: their `rows` in the cohort, P×120×2 `points`, and P×P `distances`."""

    rows: Tensor
    points: Tensor
    distances: Tensor


class CurveData(CaseData):
    """Curves split into training, validation and test parts. No pair has its curves in two parts.

    Each part is dealt into pools, and the solver labels all the pairs within a pool. A batch is a `Pool`.

    Args:
        root: A folder of closed plane curves. A labels.csv may give the columns group and split.
        name: A public set instead: cells, coca, passiflora, or outlines (those, and generated curves).
        kind: What the coordinate tables hold. By default, what most of them look like.
        label: The value or values to take from masks. By default, all but the background.
        pairs: About how many training pairs to label. Pools are never smaller than a batch.
        val_share: The share of the training curves that is held out to choose the best weights.
        test_share: The share of all curves that is held out for testing, unless the data has its own split.
        batch_size: Curves in a step, for each process. All their pairs count.
        seed: Of the split, the pools and their order.
        group: The column that names each curve's subject or plant, if that is not `group`.
    """

    def __init__(
        self,
        root: str | Path | None = None,
        name: str | None = None,
        kind: TableKind | None = None,
        label: int | list[int] | None = None,
        pairs: int = 50_000,
        val_share: float = 0.15,
        test_share: float = 0.2,
        batch_size: int = 32,
        seed: int = 0,
        group: str | None = None,
    ) -> None:
        super().__init__(val_share, test_share, batch_size, 0, seed)
        if batch_size < _LEAST or pairs < 1:
            raise InputError(f"batch_size must be at least {_LEAST} and pairs at least 1")
        self.root, self.name, self.kind, self.pairs, self.group = root, name, kind, pairs, group
        self.label = [label] if isinstance(label, int) else label
        self._pools: dict[bytes, list[Pool]] = {}  # by their rows, since folds share it

    @classmethod
    def from_curves(
        cls, curves: Sequence[Any], groups: Sequence[object] | None = None, **options: Any
    ) -> CurveData:
        """From `Shape`s or N×2 arrays in memory."""
        if groups is not None and len(groups) != len(curves):
            raise InputError(f"groups must have one entry for each of {len(curves)} curves")
        data, named = cls(**options), {f"curve {k}": curve for k, curve in enumerate(curves)}
        data.cohort = Curves.of(named, groups=None if groups is None else list(map(str, groups)))
        return data

    @cached_property
    def cohort(self) -> Curves:
        check_source(self.root, self.name, self.group, "curves")
        if self.name == "outlines":
            curves, groups, notes = outlines()
            # Its own split, since a stratified one of so many groups would take a minute.
            lots = (zlib.crc32(group.encode()) % 40 for group in groups)
            splits = [{0: "val", 1: "test", 2: "test"}.get(lot, "train") for lot in lots]
            return Curves.of(curves, groups=groups, splits=splits, notes=notes)
        if self.name is not None:
            found = load_public(self.name, ["label"], "deform", self.label)
        else:
            root = Path(str(self.root)).expanduser()
            found = read_folder(
                root, list_folder(root, ["label"], "deform", group=self.group), self.kind, self.label
            )
        if found.intake.kind != "curve":
            raise InputError(f"srv-net takes closed plane curves, and these are {found.intake.kind}s")
        curves = {name: found.shape(row) for row, name in enumerate(found.names)}
        return Curves.of(curves, self.label, groups=found.groups, splits=found.splits, notes=found.notes)

    def facts(self) -> list[Any]:
        return [VERSION, asdict(self.cohort.intake)]

    def deal(self, part: str) -> list[np.ndarray]:
        """The rows of each pool."""
        rows = self.parts[part]
        if len(rows) < _LEAST:
            raise InputError(
                f"too few curves: the {part} part has {len(rows)}, and needs {_LEAST}. "
                "The exact solver (shapezoo distance --metric srv) suits a small set"
            )
        pairs = self.pairs if part == "train" else self.pairs / 10
        size = max(self.batch_size, min(2 * pairs / len(rows), _MOST_POOL))
        turns = np.random.default_rng(self.seed).permutation(len(rows)).repeat(_RUN)[: len(rows)]
        return np.array_split(rows[turns.argsort(kind="stable")], max(int(len(rows) / size), 1))

    def pools(self, part: str) -> list[Pool]:
        """Labelled at first use, when all ranks must ask for them."""
        key = part.encode() + self.parts[part].tobytes()
        if key not in self._pools:
            dealt = self.deal(part)
            labels = shared(self._labels, dealt, f"Labelling the {part} pairs")
            self._pools[key] = [
                Pool(
                    torch.tensor(rows), vertices([self.cohort.polygons[k] for k in rows]), torch.tensor(found)
                )
                for found, rows in zip(labels, dealt, strict=True)
            ]
        return self._pools[key]

    def _labels(self, rows: np.ndarray) -> np.ndarray:
        polygons = [self.cohort.polygons[row] for row in rows]
        digest = hashlib.sha256(b"".join(polygon.points.tobytes() for polygon in polygons)).hexdigest()
        entry = cache_folder() / f"srv-labels-{VERSION}" / digest[:2] / f"{digest}.arrays"
        if (arrays := load_arrays(entry)) is None:
            upper, pairs = np.zeros((len(rows),) * 2, np.float32), np.triu_indices(len(rows), 1)
            upper[pairs] = Stack(polygons, SETTINGS).distances(np.stack(pairs, 1), progress=False)
            save_arrays(entry, arrays := {"distances": upper + upper.T})
        return arrays["distances"]

    def batches(self, ranks: int) -> int:
        return math.ceil(sum(len(rows) // self.batch_size or 1 for rows in self.deal("train")) / ranks)

    def _loader(self, part: str) -> DataLoader:
        """A step takes only a batch of a pool's curves, so a large pool comes up several times an epoch."""
        training = part == "train"
        visits: Any = [
            pool
            for pool in self.pools(part)
            for _ in range(training * len(pool.rows) // self.batch_size or 1)
        ]
        return DataLoader(visits, None, sampler=self._sampler(visits, 1, part))
