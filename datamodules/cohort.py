"""A set of shapes with what is known of each, wherever it came from."""

from __future__ import annotations

import hashlib
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from torch import Tensor

from ..geometry import InputError, Shape
from ..geometry.batch import Atoms
from ..geometry.intake import Intake, form
from ..geometry.measurements import Quantity
from .sampling import sample_all

TaskName = Literal["classify", "regress", "deform", "manifold"]


@dataclass(frozen=True)
class Targets:
    """What is to be learned.

    Attributes:
        task: "deform" has no targets but the shapes themselves.
        names: Of the classes, or of the quantities to regress.
        values: N class numbers, or N×K quantities (K = 0 for "deform"), or N flattened points.
        quantity: For "manifold", what the points are.
    """

    task: TaskName
    names: list[str]
    values: np.ndarray
    quantity: Quantity | None = None

    @classmethod
    def points(cls, quantity: Quantity, points: Tensor) -> Targets:
        names = list(map(str, range(quantity.manifold().free)))
        return cls("manifold", names, points.flatten(1).numpy(), quantity)

    @classmethod
    def none(cls, count: int) -> Targets:
        return cls("deform", [], np.empty((count, 0)))

    @classmethod
    def classes(cls, labels: Sequence[str]) -> Targets:
        # An accent can be stored in two ways that look alike. The first spelling stands for both.
        spellings: dict[str, str] = {}
        labels = [spellings.setdefault(unicodedata.normalize("NFC", label), label) for label in labels]
        names, values = np.unique(labels, return_inverse=True)
        return cls("classify", names.tolist(), values)


@dataclass(frozen=True)
class Cohort:
    """Shapes that are ready to train on.

    Attributes:
        names: One for each shape.
        shape: From a shape's number to the shape. Only the atoms need stay in memory.
        atoms: Of a large folder, they stay in the cache, and `select` loads those that it is asked for.
        keys: A hash of each shape's content.
        groups: Shapes of one group (one subject, say) never lie on both sides of a split. "" is no group.
        splits: "train", "val" or "test" for each shape, if they are given.
        notes: What the user should be told of how the data was read.
    """

    names: list[str]
    shape: Callable[[int], Shape]
    keys: list[str]
    intake: Intake
    atoms: Atoms
    targets: Targets
    groups: list[str] | None = None
    splits: list[str] | None = None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        shapes: Sequence[Shape],
        targets: Targets,
        groups: Sequence[object] | None = None,
        splits: Sequence[str] | None = None,
        names: Sequence[str] | None = None,
    ) -> Cohort:
        """From shapes in memory."""
        names = [f"shape {k}" for k in range(len(shapes))] if names is None else list(names)
        if not shapes or any(
            len(v) != len(shapes) for v in (targets.values, groups, splits, names) if v is not None
        ):
            raise InputError(
                f"labels, groups and splits must each have one entry for each of {len(shapes)} shapes"
            )
        intake = Intake.commonest(map(form, shapes))
        atoms = sample_all(intake, names, shapes.__getitem__, {})
        return cls(
            names,
            lambda k: intake.conform(shapes[k]),
            list(map(_key, shapes)),
            intake,
            atoms,
            targets,
            None if groups is None else list(map(str, groups)),
            None if splits is None else list(splits),
        )


def _key(shape: Shape) -> str:
    parts = (
        part.detach().cpu().numpy() for part in (shape.points, shape.cells, shape.weights) if part is not None
    )
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()
