"""The Lightning data module for shapes with labels, quantities or neither."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike

from ..geometry import InputError, Shape
from ..geometry.files import TableKind
from ..geometry.manifolds import Manifold
from ..geometry.measurements.naming import quantity_for
from .base import CaseData, as_list
from .cohort import Cohort, Targets, TaskName
from .folder import read_folder
from .listing import list_folder
from .public import check_source, load_public


class ShapeData(CaseData):
    """A folder of shapes or a public set, split into training, validation and test parts.

    A batch is `(atoms, targets, rows)`, where `rows` numbers its shapes in the cohort.

    Args:
        root: A folder of shape files with a labels.csv, or with one subfolder for each class.
        name: A public set instead: digits, cells, coca, passiflora, hippocampus or ventricles.
        target: The column to learn, or several to regress.
        task: What to do with it. By default, measurements are regressed and all else is classified. With
            "manifold" the columns are one direction, rotation, tensor or set of landmarks.
        kind: What the coordinate tables hold. By default, what most of them look like.
        label: The value or values to take from masks. By default, all but the background.
        val_share: The share of the training shapes that is held out to choose the best weights.
        test_share: The share of all shapes that is held out for testing, unless the data has its own split.
        batch_size: Shapes in a step, for each process.
        num_workers: DataLoader workers. The atoms are in memory, so 0 is usually fastest.
        seed: Of the split and of the order of the batches.
        manifold: For that task, what the columns are, where their names do not settle it.
        angles: Their unit, likewise.
        order: Of their components, likewise.
        group: The column that names each shape's subject or plant, if that is not `group`.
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
        manifold: str | None = None,
        angles: Literal["degrees", "radians"] | None = None,
        order: str | None = None,
        group: str | None = None,
    ) -> None:
        super().__init__(val_share, test_share, batch_size, num_workers, seed)
        self.root, self.name, self.task, self.kind = root, name, task, kind
        self.conventions, self.group = (manifold, angles, order), group
        self.target = as_list(target)
        self.label = [label] if isinstance(label, int) else label

    @classmethod
    def from_shapes(
        cls,
        shapes: Sequence[Shape],
        labels: ArrayLike | None = None,
        groups: Sequence[object] | None = None,
        splits: Sequence[str] | None = None,
        space: Manifold | None = None,
        **options: Any,
    ) -> ShapeData:
        """From shapes in memory. Floating-point labels are regressed, and others are classes, unless they
        are points of a `space`."""
        data, values = cls(**options), np.asarray(labels)
        if labels is None or data.task == "deform":
            targets = Targets.none(len(shapes))
        elif space is not None:
            targets = Targets.points(quantity_for(space, "prediction"), space.checked(values.astype(float)))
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
        check_source(self.root, self.name, self.group, "shapes")
        if self.name is not None:
            return load_public(self.name, self.target, self.task, self.label)
        root = Path(str(self.root)).expanduser()
        return read_folder(
            root,
            list_folder(root, self.target, self.task, self.conventions, self.group),
            self.kind,
            self.label,
        )

    def judge_with(self, names: list[str], seen: dict[str, str], groups: dict[str, str]) -> None:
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
        super().judge_with(names, seen, groups)

    def facts(self) -> list[Any]:
        return [self.cohort.targets.names, self.cohort.targets.values.tolist(), asdict(self.cohort.intake)]

    def collate(self) -> _Collate:
        return _Collate(self.cohort)


class _Collate:
    """Holds tensors only, so that it can be sent to workers."""

    def __init__(self, cohort: Cohort) -> None:
        self.atoms, self.targets = cohort.atoms, torch.from_numpy(cohort.targets.values)

    def __call__(self, numbers: list[int]) -> Any:
        rows = torch.from_numpy(np.array(numbers))
        return self.atoms.select(rows), self.targets[rows], rows
