"""The Lightning data module for shapes with labels, quantities or neither."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from copy import copy
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader, DistributedSampler

from ..geometry import InputError, Shape
from ..geometry.files import TableKind
from .cohort import Cohort, Targets, TaskName
from .folder import read_folder
from .listing import list_folder
from .public import load_public
from .splits import folds, split


class ShapeData(LightningDataModule):
    """A folder of shapes or a public set, split into training, validation and test parts.

    A batch is `(atoms, targets, rows)`, where `rows` numbers its shapes in the cohort.

    Args:
        root: A folder of shape files with a labels.csv, or with one subfolder for each class.
        name: A public set instead: digits, cells, coca, passiflora, hippocampus or ventricles.
        target: The column to learn, or several to regress.
        task: What to do with it. By default, measurements are regressed and all else is classified.
        kind: What the coordinate tables hold. By default, what most of them look like.
        label: The value or values to take from masks. By default, all but the background.
        val_share: The share of the training shapes that is held out to choose the best weights.
        test_share: The share of all shapes that is held out for testing, unless the data has its own split.
        batch_size: Shapes in a step, for each process.
        num_workers: DataLoader workers. The atoms are in memory, so 0 is usually fastest.
        seed: Of the split and of the order of the batches.
    """

    def __init__(
        self,
        root: str | Path | None = None,
        name: str | None = None,
        target: str | list[str] = "label",
        task: TaskName | None = None,
        kind: TableKind | None = None,
        label: int | list[int] | None = None,
        val_share: float = 0.1,
        test_share: float = 0.2,
        batch_size: int = 32,
        num_workers: int = 0,
        seed: int = 0,
    ) -> None:
        super().__init__()
        if batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {batch_size}")
        self.root, self.name, self.task, self.kind = root, name, task, kind
        self.target = [target] if isinstance(target, str) else list(target)
        self.label = [label] if isinstance(label, int) else label
        self.val_share, self.test_share, self.seed = val_share, test_share, seed
        self.batch_size, self.num_workers = batch_size, num_workers
        self._epoch = 0

    @classmethod
    def from_shapes(
        cls,
        shapes: Sequence[Shape],
        labels: ArrayLike | None = None,
        groups: Sequence[object] | None = None,
        splits: Sequence[str] | None = None,
        **options: Any,
    ) -> ShapeData:
        """From shapes in memory. Floating-point labels are regressed, and others are classes."""
        data, values = cls(**options), np.asarray(labels)
        if labels is None or data.task == "deform":
            targets = Targets.none(len(shapes))
        elif data.task == "regress" or (data.task is None and values.dtype.kind == "f"):
            values = values.astype(float).reshape(len(values), -1)
            if not np.isfinite(values).all():
                raise InputError("labels must be finite")
            names = data.target if len(data.target) == values.shape[1] else map(str, range(values.shape[1]))
            targets = Targets("regress", list(names), values)
        else:
            targets = Targets.classes(values.astype(str).tolist())
        data.cohort = Cohort.of(shapes, targets, groups, splits)
        return data

    @cached_property
    def cohort(self) -> Cohort:
        """The shapes, read and checked at first use."""
        if (self.root is None) == (self.name is None):
            raise InputError("give either --data.root, a folder of shapes, or --data.name, a public set")
        if self.name is not None:
            return load_public(self.name, self.target, self.task, self.label)
        root = Path(str(self.root)).expanduser()
        return read_folder(root, list_folder(root, self.target, self.task), self.kind, self.label)

    @cached_property
    def parts(self) -> dict[str, np.ndarray]:
        """The rows of the cohort that are for "train", "val" and "test"."""
        return split(self.cohort, self.val_share, self.test_share, self.seed)

    def folds(self, count: int) -> list[ShapeData]:
        """The same shapes, split in turn for a cross-validation that keeps groups whole."""
        copies = []
        for parts in folds(self.cohort, count, self.val_share, self.seed):
            copies.append(copy(self))
            copies[-1].parts = parts
        return copies

    def judge_with(self, names: list[str], seen: dict[str, str], groups: dict[str, str]) -> None:
        """Make this data, whatever has changed in it, fit to judge a model by.

        Args:
            names: The model's classes or quantities.
            seen: By key, the part that each shape had in the model's fit. Only shapes that had none, or
                were for testing, are tested.
            groups: The same by group. It counts if the data has any of those shapes, and so is one study.
        """
        cohort, targets = self.cohort, self.cohort.targets
        if targets.task == "classify":
            if unknown := sorted(set(targets.names) - set(names)):
                raise InputError(f"the model does not know the labels {', '.join(map(repr, unknown))}")
            numbers = np.array(list(map(names.index, targets.names)))
            self.cohort = replace(cohort, targets=Targets("classify", names, numbers[targets.values]))
        elif len(targets.names) != len(names):
            raise InputError(
                f"the model predicts {', '.join(names)}, and the data has {', '.join(targets.names)}"
            )
        groups = groups if seen.keys() & cohort.keys else {}
        by_group = (groups.get(group, "test") for group in cohort.groups or [""] * len(cohort.keys))
        was = np.array(list(map(seen.get, cohort.keys, by_group)))
        test = np.flatnonzero((was == "test") & (np.array(cohort.splits or "test") == "test"))
        self.parts = {"val": np.flatnonzero(was == "val") if "val" in was else test, "test": test}

    def fingerprint(self) -> str:
        """A hash of all that a fit learns from. It does not depend on where the files lie."""
        cohort, parts = self.cohort, {name: rows.tolist() for name, rows in self.parts.items()}
        facts = [
            cohort.keys,
            cohort.targets.names,
            cohort.targets.values.tolist(),
            parts,
            asdict(cohort.intake),
        ]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()

    def state_dict(self) -> dict[str, Any]:
        progress: Any = self.trainer and self.trainer.fit_loop.epoch_progress.current
        return {"fingerprint": self.fingerprint(), "epoch": progress.processed if progress else 0}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._epoch = state["epoch"]

    def train_dataloader(self) -> DataLoader:
        return self._loader("train")

    def val_dataloader(self) -> DataLoader:
        return self._loader("val")

    def test_dataloader(self) -> DataLoader:
        return self._loader("test")

    def _loader(self, part: str) -> DataLoader:
        rows: Any = self.parts[part]
        if not len(rows):
            raise InputError(f"the data has no {part} shapes")
        ranks, rank = (self.trainer.world_size, self.trainer.global_rank) if self.trainer else (1, 0)
        # Even for one process: its order follows from the seed and the epoch alone, as resuming needs.
        sampler: Any = DistributedSampler(rows, ranks, rank, shuffle=part == "train", seed=self.seed)
        sampler.set_epoch(self._epoch)  # workers start on their batches before Lightning sets it
        collate = _Collate(self.cohort)
        return DataLoader(
            rows, self.batch_size, sampler=sampler, collate_fn=collate, num_workers=self.num_workers
        )


class _Collate:
    """Holds tensors only, so that it can be sent to workers."""

    def __init__(self, cohort: Cohort) -> None:
        self.atoms, self.targets = cohort.atoms, torch.from_numpy(cohort.targets.values)

    def __call__(self, numbers: list[int]) -> Any:
        rows = torch.from_numpy(np.array(numbers))
        return self.atoms.select(rows), self.targets[rows], rows
