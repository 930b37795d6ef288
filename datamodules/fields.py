"""Simulations, each on its own mesh, as a Lightning data module."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from ..geometry import BadFiles, InputError
from ..geometry.cases import Arrays, iter_cases, map_cases
from ..geometry.files.faults import naming
from ..geometry.files.meshes import read_mesh
from ..geometry.pullback import Case, FieldIntake, Placement, Pulled, Reference, Transfer
from ..geometry.ranks import gathered
from .base import CaseData, as_list
from .cohort import Targets
from .parameters import list_cases
from .units import check_units

_VERSION = 1  # of what the caches hold
_LEAST_GEOMETRIES = 10  # to split by
MOST_CASES, _MOST_BYTES = 2048, 2**30  # that are on the reference and in memory at once


@dataclass(frozen=True)
class Simulations:
    """The cases of a folder.

    Attributes:
        parameters: N×P, from the table.
        first: The one case that stays in memory. The others are loaded from `stored` when they are needed.
        most: How many may be in memory at once, on the reference.
    """

    intake: FieldIntake
    paths: list[Path]
    names: list[str]
    keys: list[str]
    parameters: np.ndarray
    groups: list[str] | None
    splits: list[str] | None
    notes: list[str]
    first: Case
    stored: Mapping[Path, Arrays]
    most: int

    @property
    def targets(self) -> Targets:
        return Targets.none(len(self.paths))

    def case(self, row: int) -> Case:
        return Case.from_arrays(self.stored[self.paths[row]], like=self.first)


class FieldData(CaseData):
    """A folder of meshes with fields, or a generated problem. A batch is a tensor of rows of the cohort.

    Args:
        root: A folder of meshes, perhaps with a parameters.csv. For the problem "airfoils", one of outlines.
        name: A generated problem: laplace, reaction, activation or airfoils.
        inputs: The fields that a new case will have, such as boundary values, a source or an initial state.
        targets: The fields to predict. `u` also stands for a time series such as u_0.5, u_1, u_1.5.
        parameters: The table's columns that a new case will have. By default, all that hold numbers.
        table: The table, if it is not found in `root`. Its column `file` names the meshes.
        patches: The field that tags the boundary's patches, or null. "auto" looks for one of a usual name.
        scalars: Fields that have as many components as a vector or a tensor, and yet must not be turned.
        align: Whether cases are only shifted onto the reference. "auto" turns them if their poses differ.
        count: Of a generated problem's cases.
        val_share: The share of the training cases that is held out to choose the best weights.
        test_share: The share of all cases that is held out for testing, unless the data has its own split.
        batch_size: Cases in a step, for each process. By default 32, or 8 of time series.
        seed: Of the split, of the order of the batches, and of a generated problem.
        group: The table's column that names each case's subject or design, if that is not `group`.
    """

    def __init__(
        self,
        root: str | Path | None = None,
        name: str | None = None,
        inputs: str | list[str] | None = None,
        targets: str | list[str] | None = None,
        parameters: str | list[str] | None = None,
        table: str | None = None,
        patches: str | None = "auto",
        scalars: str | list[str] | None = None,
        align: Literal["auto", "shift", "rigid"] = "auto",
        count: int | None = None,
        val_share: float = 0.1,
        test_share: float = 0.2,
        batch_size: int | None = None,
        seed: int = 0,
        group: str | None = None,
    ) -> None:
        super().__init__(val_share, test_share, 32 if batch_size is None else batch_size, 0, seed)
        self._any_batch = batch_size is None
        self._pulled: dict[str, dict[int, Mapping[Path, Arrays]]] = {}
        self.root, self.name, self.table, self.count = root, name, table, count
        self.inputs, self.targets, self.parameters, self.scalars = (
            None if names is None else as_list(names) for names in (inputs, targets, parameters, scalars)
        )
        self.patches, self.align, self.group = patches, align, group
        self.intake: FieldIntake | None = None  # a model's, when the data is to be read as that model's was

    @cached_property
    def cohort(self) -> Simulations:
        """The cases, read and checked at first use."""
        root = Path(self.root).expanduser() if self.root else None
        inputs, targets, columns = self.inputs, self.targets, self.parameters
        if self.name is not None:
            from .problems import PROBLEMS, generate

            root, problem = generate(self.name, self.count, self.seed, root), PROBLEMS[self.name]
            inputs, targets = problem.inputs if inputs is None else inputs, targets or problem.targets
            columns = problem.parameters if columns is None else columns
        if root is None:
            raise InputError("give --data.root, a folder of meshes, or --data.name, a generated problem")
        table = Path(self.table).expanduser() if self.table else None
        listing = list_cases(
            root, table, self.intake.parameters if self.intake else columns, targets or [], self.group
        )
        if listing.targets is None:
            raise BadFiles(listing.faults)
        intake = self.intake or self._decide(
            listing.paths, inputs or [], targets or [], listing.targets.names
        )

        def read(path: Path) -> Arrays:
            mesh = read_mesh(path)
            with naming(path):
                return intake.case(mesh, solved=True).arrays()

        results = map_cases(read, listing.paths, settings=["case", _VERSION, asdict(intake)], shard=True)
        if faults := listing.faults | results.failures:
            raise BadFiles(faults)
        values, groups, notes = listing.targets.values, listing.groups, listing.notes
        keys = [
            _digest(results.keys[path].encode() + row.tobytes())
            for path, row in zip(listing.paths, values, strict=True)
        ]
        shapes, size, peaks = [], 0, []
        for case in map(Case.from_arrays, results.values.values()):
            shapes.append(_digest(case.domain.points.tobytes()))
            size += sum(array.nbytes for array in (case.domain.points, *case.fields.values()))
            peaks.append({name: np.abs(field).max() for name, field in case.fields.items()})
        most = min(max(_MOST_BYTES * len(shapes) // size, 64), MOST_CASES)
        if intake.times and self._any_batch:
            self.batch_size = 8
        if groups is None and listing.splits is None and _LEAST_GEOMETRIES <= len(set(shapes)) < len(shapes):
            groups, notes = shapes, [*notes, "Cases on the same mesh stay on one side of the split."]
        names = [
            path.relative_to(root).as_posix() if path.is_relative_to(root) else str(path)
            for path in listing.paths
        ]
        magnitudes = {name: np.array([each[name] for each in peaks]) for name in peaks[0]}
        magnitudes |= dict(zip(listing.targets.names, np.abs(values.T), strict=True))
        notes += check_units(names, magnitudes, [each.name for each in intake.targets])
        return Simulations(
            intake,
            listing.paths,
            names,
            keys,
            values,
            groups,
            listing.splits,
            notes,
            Case.from_arrays(results.values[listing.paths[0]]),
            results.values,
            most,
        )

    def _decide(
        self, paths: list[Path], inputs: list[str], targets: list[str], columns: list[str]
    ) -> FieldIntake:
        """As most of a few files have it, so that an odd one is the one that is blamed."""

        def decide(path: Path) -> str:
            mesh = read_mesh(path)
            with naming(path):
                if not targets:
                    found = ", ".join([*mesh.shape.point_fields, *mesh.shape.cell_fields]) or "no fields"
                    raise InputError(f"it has {found}. Say which to predict, as in --data.targets '[u]'")
                return json.dumps(
                    asdict(FieldIntake.of(mesh, inputs, targets, columns, self.patches, self.scalars or []))
                )

        found = [outcome for _, outcome in iter_cases(decide, paths[:: 1 + len(paths) // 8])]
        if not (votes := Counter(each for each in found if isinstance(each, str))):
            raise InputError(str(found[0]))
        return FieldIntake(**json.loads(votes.most_common(1)[0][0]))

    def facts(self) -> list[Any]:
        return [self.align, asdict(self.cohort.intake)]

    def collate(self) -> Callable[[list[int]], Any]:
        return torch.tensor

    def reference(self) -> Reference:
        """From the training part, and from nothing else."""
        return Reference.choose(
            lambda row: self.cohort.case(row).domain, self.parts["train"].tolist(), self.align
        )

    def few(self, part: str) -> list[int]:
        """A part's rows, or as many of them as may be in memory at once, evenly spread."""
        rows = self.parts[part]
        return rows[
            np.linspace(0, len(rows) - 1, min(len(rows), self.cohort.most)).round().astype(int)
        ].tolist()

    def pieces(self, rows: Sequence[int]) -> Iterator[list[int]]:
        """The rows, in lots that leave room in memory for all that is worked out from them."""
        size = self.cohort.most // 4
        return (list(rows[start : start + size]) for start in range(0, len(rows), size))

    def transfers(
        self, reference: Reference, rows: Sequence[int], shard: bool = False
    ) -> Callable[[int], Transfer]:
        """The reference laid on these cases, by row. Registrations are cached, and all failures are named.

        With `shard`, all the ranks must make the call, and they share the work. One may use the result alone.
        """
        cohort = self.cohort

        def register(row: int) -> Arrays:
            with naming(cohort.paths[row]):
                return reference.place(cohort.case(row).domain)._asdict()

        placements = self._map(
            register, reference, rows, ["placement", cohort.intake.patches], "Registering", shard
        )
        return lambda row: Transfer(
            cohort.intake, reference, cohort.case(row), Placement(**placements[cohort.paths[row]])
        )

    def puller(
        self, reference: Reference, rows: Sequence[int], shard: bool = False
    ) -> Callable[[Sequence[int]], Pulled]:
        """From any of these rows to their cases on the reference, with their targets. See `transfers`."""
        cohort = self.cohort
        known = self._pulled.setdefault(_digest(reference.domain.points.tobytes()) + str(reference.turns), {})
        # Where a mesh of another numbering lands depends on the reference's family, which comes later.
        settled = set(self.parts.get("train", [])) if reference.shared else known
        missing = [row for row in rows if row not in known or row not in settled]
        missing = sorted(set().union(*gathered(missing))) if shard else missing
        transfers = self.transfers(reference, missing, shard)
        settings = ["pulled back", asdict(cohort.intake)]
        found = self._map(
            lambda row: transfers(row).pulled(), reference, missing, settings, "Pulling back", shard
        )
        known |= dict.fromkeys(missing, found)
        return lambda rows: Pulled.stack(
            [known[row][cohort.paths[row]] for row in rows], cohort.parameters[list(rows)]
        )

    def pulled(self, reference: Reference, rows: Sequence[int]) -> Pulled:
        """All at once. They are filled in one by one, since stacking would hold them twice."""
        load = self.puller(reference, rows)
        whole = Pulled(*(part.new_empty(len(rows), *part.shape[1:]) for part in load(rows[:1])))
        for k, row in enumerate(rows):
            for parts, part in zip(whole, load([row]), strict=True):
                parts[k] = part[0]
        return whole

    def _map(
        self,
        job: Callable[[int], Arrays],
        reference: Reference,
        rows: Sequence[int],
        settings: list[Any],
        description: str,
        shard: bool,
    ) -> Mapping[Path, Arrays]:
        """Even what is quickly made goes through the cache, so that it need not stay in memory."""
        numbers = {self.cohort.paths[row]: row for row in rows}
        results = map_cases(
            lambda path: job(numbers[path]),
            numbers,
            settings=[*settings, _VERSION, reference.key],
            description=description,
            shard=shard,
        )
        results.check()
        return results.values


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
