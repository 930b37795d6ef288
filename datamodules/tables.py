"""The Lightning data module for measurements on a manifold."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..geometry import InputError, read_shape
from ..geometry.files.faults import naming
from ..geometry.manifolds import Euclidean, Manifold, Sphere
from ..geometry.measurements import Quantity, as_data_flags, read_measurements
from ..geometry.measurements.naming import quantity_for
from ..geometry.pointcloud import SampledManifold
from ..geometry.regression.samples import paired
from ..geometry.shape import as_float
from .base import CaseData
from .cohort import Targets
from .labels import split_name
from .splits import interleaved, split


@dataclass(frozen=True)
class Observations:
    """N points x of a domain with their values y on a manifold, in float64."""

    names: list[str]
    x: Tensor
    y: Tensor
    inputs: Quantity
    values: Quantity
    groups: list[str] | None = None
    splits: list[str] | None = None
    notes: list[str] = field(default_factory=list)

    @cached_property
    def keys(self) -> list[str]:
        rows = torch.cat([self.x, self.y.flatten(1)], 1).numpy()
        return [hashlib.sha256(row.tobytes()).hexdigest() for row in rows]

    @property
    def targets(self) -> Targets:
        return Targets.none(len(self.x))


class TableData(CaseData):
    """A table or landmark files, as `shapezoo regress` reads them.

    The training rows are cross-validated, so they are the validation part too, unless the table has its own.

    Args:
        root: A table, a TPS file, or a folder of Slicer's landmark files.
        name: A generated set instead: dipole.
        inputs: The columns of the time or the place, where the headers do not settle them.
        values: The columns to learn, likewise.
        manifold: What the values are, likewise.
        angles: The unit of angles, likewise.
        order: Of unlabelled components, such as wxyz or xx,yy,zz,xy,xz,yz.
        dates: The order of day and month in dates such as 01/02/2024.
        subject: The column that names what was measured repeatedly. A subject stays on one side of any split.
        covariates: A table with more columns, joined by the columns that both have.
        drop_invalid: Leave out rows with missing values or off the manifold, and list them.
        test_share: The share of the rows that is held out for testing, unless the table has a split column.
        batch_size: The most rows in a step, for each process.
        steps: In an epoch.
        seed: Of the split.
        surface: A point cloud or a mesh on which the inputs lie. The map is smoothed along it. The inputs are
            the columns x, y and z, unless they are named.
    """

    def __init__(
        self,
        root: str | Path | None = None,
        name: str | None = None,
        inputs: str | list[str] | None = None,
        values: str | list[str] | None = None,
        manifold: str | None = None,
        angles: Literal["degrees", "radians"] | None = None,
        order: str | None = None,
        dates: Literal["dmy", "mdy"] | None = None,
        subject: str | None = None,
        covariates: str | None = None,
        drop_invalid: bool = False,
        test_share: float = 0.2,
        batch_size: int = 512,
        steps: int = 40,
        seed: int = 0,
        surface: str | None = None,
    ) -> None:
        super().__init__(0.2, test_share, batch_size, 0, seed)
        if steps < 1:
            raise InputError(f"steps must be at least 1, not {steps}")
        self.root, self.name, self.steps, self.surface = root, name, steps, surface
        self.stored: tuple[Quantity, Quantity] | None = None  # a model's inputs and values, to judge it by
        self._reading: Any = inputs, values, manifold, angles, order, subject, covariates, drop_invalid, dates

    @classmethod
    def from_arrays(
        cls,
        x: Tensor | ArrayLike,
        y: Tensor | ArrayLike,
        target: Manifold,
        domain: Manifold | None = None,
        groups: Sequence[object] | None = None,
        **options: Any,
    ) -> TableData:
        """From N inputs and N points of `target`. The inputs are plain numbers, unless `domain` is
        `Sphere(2)` or a `SampledManifold`."""
        x = as_float(x)
        domain = domain or Euclidean(x.shape[1] if x.ndim == 2 else 1)
        if not isinstance(domain, Euclidean | Sphere | SampledManifold):
            raise InputError(
                f"the domain is flat, a sphere or a cloud, not {domain}; `EnergyLoss` takes any other"
            )
        x, y = paired(domain, x, target, y)
        if groups is not None and len(groups) != len(x):
            raise InputError(f"there are {len(groups)} groups for {len(x)} values")
        data, names = cls(**options), [f"row {k}" for k in range(len(x))]
        if isinstance(domain, SampledManifold):
            data.cloud, domain = domain, Euclidean(x.shape[1])
        quantities = quantity_for(domain, "input"), quantity_for(target, "value")
        data.cohort = Observations(
            names, x, y, *quantities, None if groups is None else list(map(str, groups))
        )
        return data

    @cached_property
    def cloud(self) -> SampledManifold | None:
        """The surface. A trained model is judged without it."""
        if self.surface is None or self.stored:
            return None
        shape = read_shape(Path(self.surface).expanduser(), kind="cloud")
        with naming(self.surface):
            return SampledManifold(shape.to(torch.float64))

    @cached_property
    def cohort(self) -> Observations:
        if (self.root is None) == (self.name is None):
            raise InputError("give either --data.root, a table, or --data.name, a generated set")
        if self.name is not None:
            if self.surface is not None:
                raise InputError("--data.surface needs a table of places on it, as --data.root")
            return _generated(self.name)
        if "rank:" in str(self._reading[0]):
            raise InputError(
                "ranks change from table to table, so a model cannot use them: add a column of visits"
            )
        columns = self._reading[0]
        if self.cloud is not None:
            columns = columns or list("xyz"[: self.cloud.shape[0]])
        elif self.surface is not None and self.stored:
            columns = columns or list(self.stored[0].columns)
        try:
            found = read_measurements(Path(self.root).expanduser(), columns, *self._reading[1:])
        except InputError as error:
            raise InputError(as_data_flags(str(error))) from None
        assert found.inputs is not None
        splits = None
        if found.splits and any(found.splits):
            splits = []
            for name, text in zip(found.names, found.splits, strict=True):
                with naming(f"{self.root}: {name}"):
                    splits.append(split_name(text))
        notes = list(map(as_data_flags, found.notes))
        inputs, values = self.stored or (found.inputs, found.values)
        x, y = (inputs.read(found.sheet), values.read(found.sheet)) if self.stored else (found.x, found.y)
        if self.cloud is not None:
            self._check_places(self.cloud, x, inputs, found.names)
        return Observations(found.names, x, y, inputs, values, found.groups, splits, notes)

    def _check_places(self, cloud: SampledManifold, x: Tensor, inputs: Quantity, names: list[str]) -> None:
        if not inputs.is_flat or x.shape[1:] != cloud.shape:
            raise InputError(f"places on {self.surface} have {cloud.shape[0]} coordinates, not {inputs}")
        if off := (~cloud.holds(x, cloud.project(x))).nonzero()[:, 0].tolist():
            raise InputError(
                f"{self.root}: {len(off)} of {len(x)} rows do not lie on {self.surface}, the first at "
                f"{names[off[0]]}. Do the two files share their units and axes?"
            )

    @cached_property
    def parts(self) -> dict[str, np.ndarray]:
        parts = split(self.cohort, self.val_share, self.test_share, self.seed)
        return parts if "val" in (self.cohort.splits or []) else _pooled(parts)

    def folds(self, count: int) -> list[Self]:
        copies = super().folds(count)
        for data in copies:
            data.parts = _pooled(data.parts)
        return copies

    @property
    def cross_validates(self) -> bool:
        return self.parts["val"] is self.parts.get("train")

    def left_out_by(self, folds: int) -> Tensor:
        """For each row, the fold from 1 that leaves it out, or 0 if it is not cross-validated."""
        numbers = np.zeros(len(self.cohort.x), int)
        if folds and self.cross_validates:
            rows = self.parts["train"]
            numbers[rows] = 1 + interleaved(self.cohort, rows, self.cohort.x[rows, 0].numpy(), folds)
        return torch.from_numpy(numbers)

    def facts(self) -> list[Any]:
        clouds = [] if self.cloud is None else [self.cloud.cloud]
        surface = [[hashlib.sha256(c.points.tobytes()).hexdigest(), c.dimension, c.count] for c in clouds]
        return [self.cohort.groups, *surface, [asdict(self.cohort.inputs), asdict(self.cohort.values)]]

    def collate(self) -> Any:
        return lambda rows: torch.from_numpy(np.array(rows))

    def batches(self, ranks: int) -> int:
        return self.steps

    def train_dataloader(self) -> Any:
        """It only counts the steps, for each process alike: the rows are few enough to stay on the device."""
        return range(self.steps)


def _pooled(parts: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    rows = np.union1d(parts["train"], parts["val"])
    return {"val": rows, "train": rows, "test": parts["test"]}


def _generated(name: str) -> Observations:
    """The direction of a tilted, off-centre dipole's field at 500 places, with noise of 0.05 rad."""
    if name != "dipole":
        raise InputError(f"no set of measurements is named {name!r}; there is dipole")
    sphere, rng = Sphere(2), np.random.default_rng(0)
    x, noise = torch.from_numpy(rng.normal(size=(2, 500, 3)))
    x = sphere.project(x)
    moment, away = x.new_tensor([-0.05, 0.16, -0.98]), sphere.project(x - x.new_tensor([-0.06, 0.05, 0.03]))
    y = sphere.project(3 * (away @ moment)[:, None] * away - moment)
    y = sphere.exp(y, sphere.tangent(y, 0.05 * noise))
    places = Quantity("places", ("latitude", "longitude"), ("latitude", "longitude"), "degrees")
    return Observations([f"row {k}" for k in range(len(x))], x, y, places, quantity_for(sphere, "field"))
