"""The task of solving, and a trained neural operator as users hold it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..geometry import InputError, Shape
from ..geometry.files.faults import naming
from ..geometry.files.meshes import Mesh, read_mesh
from ..geometry.precision import in_float32
from ..geometry.pullback import Case, Pulled, Transfer
from .tasks import Task
from .trained import Trained

Source = Shape | str | os.PathLike[str]
Fields = dict[str, np.ndarray]


class Truth(NamedTuple):
    """A case's targets on its own mesh, and the volume that each of their rows stands for."""

    values: Fields
    weights: Fields

    @classmethod
    def of(cls, case: Case, intake: Any) -> "Truth":
        return cls(
            {f.name: case.fields[f.name] for f in intake.targets},
            {f.name: case.weights(f) for f in intake.targets},
        )


def relative_error(values: np.ndarray, truth: np.ndarray, weights: np.ndarray, offset: Any = 0.0) -> float:
    """In L2, over all components and times. If the truth is all `offset`, anything else is 100% off."""
    miss, size = (weights @ np.square(each).sum(1) for each in (values - truth, truth - offset))
    return float(np.sqrt(miss / size)) if size else float(miss > 0)


@dataclass(frozen=True)
class Solve(Task):
    """Predict fields on a mesh. The error is relative, in L2 on the case's own mesh.

    Attributes:
        fields: Their names.
        given: A target, the input that it equals on a patch of the boundary, and that patch's label.
        offsets: By field, the constant that it is measured from, where that is not zero.
    """

    fields: list[str]
    given: list[list[Any]]
    offsets: dict[str, list[float]] = field(default_factory=dict)

    name = "solve"
    headline = "relative_error"
    makes_shapes = True

    def __str__(self) -> str:
        return f"solve for {', '.join(self.fields)}"

    @property
    def names(self) -> list[str]:
        return self.fields

    def judgement(self, prediction: Fields, truth: Truth) -> dict[str, Any]:
        each = {
            f"error_of_{name}": relative_error(
                prediction[name], truth.values[name], truth.weights[name], self.offsets.get(name, 0.0)
            )
            for name in self.fields
        }
        # A field that is 0 throughout gives an error nothing to be relative to.
        telling = [each[f"error_of_{name}"] for name in self.fields if truth.values[name].any()]
        return {self.headline: float(np.mean(telling or [*each.values()])), **(each if len(each) > 1 else {})}

    def errors(self, predictions: Sequence[Fields], truths: Sequence[Truth]) -> np.ndarray:
        return np.array([row[self.headline] for row in map(self.judgement, predictions, truths)])

    def metrics(self, predictions: Sequence[Fields], truths: Sequence[Truth]) -> dict[str, float]:
        rows = list(map(self.judgement, predictions, truths))
        return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def find_offsets(cases: Sequence[Case], intake: Any) -> dict[str, list[float]]:
    """The mean of each target that hardly strays from it, as a temperature in kelvin does. An error relative
    to such a field's distance from zero would look small for any model."""
    offsets = {}
    for each in intake.targets:
        values = np.vstack([case.fields[each.name] for case in cases]).astype(float)
        weights = np.concatenate([case.weights(each) / case.weights(each).sum() for case in cases])
        mean = np.average(values, 0, weights).reshape(-1, each.width).mean(0)
        mean = np.tile(mean, values.shape[1] // each.width)  # one for all times
        spread = np.average(np.square(values - mean).sum(1), 0, weights) ** 0.5
        if np.linalg.norm(mean) > 4 * spread > 1e-6 * np.linalg.norm(mean):
            offsets[each.name] = mean.tolist()
    return offsets


def find_given(cases: Sequence[Case], intake: Any) -> list[list[Any]]:
    """The Dirichlet conditions: where, in all these cases, a target is just an input."""

    def holds(case: Case, target: str, source: str, label: int) -> bool:
        rows, wanted = case.domain.patch(label), case.fields[target]
        values = np.tile(case.fields[source][rows], wanted.shape[1] // case.fields[source].shape[1])
        return bool(np.abs(wanted[rows] - values).max(initial=0) <= 1e-5 * np.ptp(wanted))

    return [
        [target.name, source.name, label]
        for target in intake.targets
        for source in intake.inputs
        if source.width == target.width and len(source.arrays) in (1, len(target.arrays))
        if not (source.on_cells or target.on_cells)
        for label in np.unique(cases[0].domain.labels).tolist()
        if all(holds(case, target.name, source.name, label) for case in cases)
        # Two fields that are merely both zero there say nothing of each other.
        if np.ptp(
            np.vstack([case.fields[source.name][case.domain.patch(label)] for case in cases]), axis=0
        ).any()
    ]


class Solution(NamedTuple):
    """All that a model has to say of one case.

    Attributes:
        point_fields: By the names that they had in training, with a row for each point of the input.
        cell_fields: The same, with a row for each cell of the input, as its file lists them.
        warning: How the case is unlike the training data, or "" if it is not.
        shape: The input as simplices, with the predicted fields among its own.
    """

    point_fields: Fields
    cell_fields: Fields
    warning: str
    shape: Shape


class FieldModel(Trained):
    """A neural operator with its reference mesh. Its methods take meshes as `Shape`s or as paths of files."""

    task: Solve

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.register_buffer("limits", torch.empty(0))

    def predict(
        self, meshes: Source | Sequence[Source], parameters: Mapping[str, Any] | None = None
    ) -> list[Shape]:
        """Each mesh with the predicted fields. `parameters` has by name one number, or one for each mesh."""
        return [solution.shape for solution in self._solutions(meshes, parameters)]

    def warnings(
        self, meshes: Source | Sequence[Source], parameters: Mapping[str, Any] | None = None
    ) -> list[str]:
        """For each mesh, how it is unlike the training data, or "" if it is not."""
        return [solution.warning for solution in self._solutions(meshes, parameters)]

    def _solutions(self, meshes: Any, parameters: Mapping[str, Any] | None) -> list[Solution]:
        meshes = [meshes] if isinstance(meshes, Shape | str | os.PathLike) else list(meshes)
        columns = {name: np.ravel(values) for name, values in (parameters or {}).items()}
        if odd := [name for name, values in columns.items() if len(values) not in (1, len(meshes))]:
            raise InputError(f"the parameter {odd[0]!r} needs one number, or {len(meshes)}")
        return [
            self.solve(mesh, {n: v[k % len(v)] for n, v in columns.items()}) for k, mesh in enumerate(meshes)
        ]

    @in_float32()
    def solve(self, source: Source, parameters: Mapping[str, float] | None = None) -> Solution:
        """Register the reference to one mesh, and predict on its own points or cells."""
        intake, parameters = self.network.intake, parameters or {}
        mesh = Mesh.of(source.to("cpu")) if isinstance(source, Shape) else read_mesh(source)
        with nullcontext() if isinstance(source, Shape) else naming(source):
            numbers = np.array([[parameters.get(name, np.nan) for name in intake.parameters]], float)
            if set(parameters) != set(intake.parameters) or not np.isfinite(numbers).all():
                raise InputError(
                    f"it needs a number for each of {intake.parameters}, and has {dict(parameters)}"
                )
            case = intake.case(mesh, solved=False)
            transfer, pulled, warning = self._placed(case, numbers)
        values = self.on_mesh(transfer, self.on_reference(pulled)[0], cells=False)
        dtype = np.float32 if mesh.shape.points.dtype == torch.float32 else np.float64
        on_points: Fields = {}
        on_cells: Fields = {}
        for each in intake.targets:
            found = values[each.name]
            if each.on_cells:  # the file may have cells of a lower dimension too
                cells = np.add.reduceat(
                    found[case.numbers[mesh.cells.values]],
                    mesh.cells.starts.clip(max=len(mesh.cells.values) - 1),
                )
                cells /= mesh.cells.sizes.clip(1)[:, None]
                cells[mesh.parents] = case.to_cells(found)
            parts = np.split(
                (cells if each.on_cells else found[case.numbers]).astype(dtype), len(each.arrays), 1
            )
            (on_cells if each.on_cells else on_points).update(
                zip(each.arrays, (p[:, 0] if each.width == 1 else p for p in parts), strict=True)
            )
        shape, simplices = mesh.shape, {name: found[mesh.parents] for name, found in on_cells.items()}
        shape = Shape(
            shape.points,
            shape.cells,
            shape.weights,
            shape.point_fields | on_points,
            shape.cell_fields | simplices,
        )
        return Solution(
            on_points,
            on_cells,
            warning,
            shape.to(source.points.device) if isinstance(source, Shape) else shape,
        )

    def _placed(self, case: Case, parameters: np.ndarray) -> tuple[Transfer, Pulled, str]:
        """A case that does not fit as it lies gets a second chance, turned."""
        reference = self.network.reference

        def attempt(turn: bool) -> tuple[Transfer, Pulled, list[str]]:
            transfer = Transfer(self.network.intake, reference, case, reference.place(case.domain, turn))
            pulled = Pulled.stack([transfer.pulled()], parameters).to(self.limits.device)
            return transfer, pulled, self._unlike(pulled)

        plain: Any
        try:
            plain = attempt(False)
        except InputError as error:
            plain = error
        if not reference.turns and (isinstance(plain, InputError) or "its shape" in plain[2]):
            with suppress(InputError):
                transfer, pulled, unlike = attempt(True)
                if "its shape" not in unlike:
                    return transfer, pulled, _sentence([*unlike, "its orientation, so it was turned to fit"])
        if isinstance(plain, InputError):
            raise plain
        return plain[0], plain[1], _sentence(plain[2])

    @torch.no_grad()
    @in_float32()
    def on_reference(self, pulled: Pulled) -> np.ndarray:
        """The network alone: B×N×T×C targets."""
        return self.network.solve(pulled.to(self.limits.device)).numpy(force=True)

    def on_mesh(self, transfer: Transfer, values: np.ndarray, cells: bool = True) -> Fields:
        """From N×T×C values on the reference to the targets of the case, with its exact boundary values."""
        case, fields = transfer.case, transfer.pushed(values)
        for target, source, label in self.task.given:
            rows, given = case.domain.patch(label), case.fields[source]
            fields[target][rows] = np.tile(given[rows], fields[target].shape[1] // given.shape[1])
        return {
            f.name: case.to_cells(fields[f.name]) if f.on_cells and cells else fields[f.name]
            for f in transfer.intake.targets
        }

    def probe(self) -> Tensor:
        return torch.from_numpy(self.on_reference(self.network.probe()))

    def _measures(self, pulled: Pulled) -> Tensor:
        """B×(4 + P): two distances of the shape, two of the inputs, and the parameters' scores."""
        network = self.network
        inputs = network.input_scores(pulled.inputs)
        if network.found["response"] == "linear":  # then their size is no extrapolation
            inputs = inputs / inputs.square().mean((1, 2), keepdim=True).sqrt().clamp(min=1e-30)
        shapes = network.shapes.distances(pulled.points / network.found["radius"])
        return torch.cat([shapes, network.inputs.distances(inputs), network.codes(pulled).parameters], 1)

    def learn_limits(self, cases: Iterable[Pulled]) -> None:
        """The range of these cases, with a margin. Held-out ones show how far new ones lie off the modes."""
        low, high = torch.cat(list(map(self._measures, cases))).aminmax(dim=0)
        margins = 0.05 * (high - low) + 1e-3
        low[:4], margins[:4] = 0, 0.25 * high[:4] + torch.tensor([0, 0.02, 0, 0.03])
        self.limits = torch.stack([low - margins, high + margins])

    def _unlike(self, pulled: Pulled) -> list[str]:
        measures = self._measures(pulled)[0]
        names = (
            ["its shape"] * 2
            + ["its input fields"] * 2
            + [f"its {name}" for name in self.network.intake.parameters]
        )
        names += ["its pose"] * (len(measures) - len(names))
        inside = ((measures >= self.limits[0]) & (measures <= self.limits[1])).tolist()
        return list(dict.fromkeys(name for name, ok in zip(names, inside, strict=True) if not ok))


def _sentence(unlike: list[str]) -> str:
    return f"outside the training range: {', '.join(unlike)}" if unlike else ""
