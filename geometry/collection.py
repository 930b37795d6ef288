"""A cohort of shapes, in files or in memory, on which work is shared out, resumed, and fails by name."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .cases import Arrays, iter_cases, map_cases
from .errors import BadFiles, InputError
from .files import TableKind, is_coordinate_table, read_shape
from .files.faults import PathLike
from .intake import Form, Intake, form, odd_tables
from .measure import sample
from .ranks import world_size
from .shape import Shape
from .topology import signature, welded

Item = Shape | PathLike
_VERSION = 5  # raise it when a change to the readers or to registration makes cached results stale
_WORKER_SECONDS = 10  # of work that repay starting a process
_MOST_WORKERS = 8  # each holds its own torch


class Collection:
    """Shapes of one kind, which is that of most of them.

    Args:
        items: Shapes or their files. Results for files are cached, so a job that was killed resumes.
        kind: What a coordinate table holds. By default, what most of them look like.
        label: The values to take from a mask.

    Attributes:
        items: By name: a file's path below the folder that holds them all, or a shape's number.
        failures: By name, why a shape has dropped out.
        notes: What jobs have found that a reader of their results should know.
    """

    def __init__(
        self, items: Iterable[Item], kind: TableKind | None = None, label: list[int] | None = None
    ) -> None:
        self.items = _named(list(items))
        self.failures: dict[str, str] = {}
        self.notes: list[str] = []
        self._read: Callable[[Item], Shape] = partial(_read, kind=kind, label=label)
        self._reading: list[object] = [_VERSION, kind, label]
        survey = self.map(_survey, "Reading", "survey")
        self._forms = {
            name: Form(*(arrays[key].item() for key in Form._fields)) for name, arrays in survey.items()
        }
        self._survey = survey
        self.intake = Intake.commonest(self._forms.values(), kind, label)
        tables = [n for n in survey if isinstance(i := self.items[n], Path) and is_coordinate_table(i)]
        self.notes += odd_tables({name: self._forms[name].table for name in tables}, self.intake.table)
        self._read = partial(_conformed, intake=self.intake)
        self._reading = [_VERSION, self.intake.table, label, self.intake.kind, self.intake.dim]

    @property
    def names(self) -> list[str]:
        """Of the shapes that have not failed."""
        return [name for name in self.items if name not in self.failures]

    def shape(self, name: str) -> Shape:
        return self._read(self.items[name])

    def shapes(self) -> dict[str, Shape]:
        """All that can be read, at once."""
        return self._kept(iter_cases(self.shape, self.names))

    def sizes(self) -> dict[str, float]:
        """Each shape's radius over the median one."""
        radii = np.array([self._survey[name]["sizes"][0] for name in self.names])
        return dict(zip(self.names, (radii / np.median(radii)).tolist(), strict=True))

    def typical(self) -> list[str]:
        """The names, from the most typical in size and proportions. The commonest topology comes first."""
        names = [name for name in self.names if self._forms[name].kind == self.intake.kind] or self.names
        sizes, topologies = (np.stack([self._survey[n][key] for n in names]) for key in ("sizes", "topology"))
        _, which, counts = np.unique(topologies, axis=0, return_inverse=True, return_counts=True)
        gaps = np.linalg.norm(sizes - np.median(sizes, 0), axis=1) / np.median(sizes[:, 0])
        return [names[k] for k in np.lexsort([gaps.round(5), -counts[which.ravel()]])]

    def map(
        self,
        function: Callable[..., Arrays],
        description: str,
        settings: object,
        arguments: Mapping[str, Sequence[Any]] | None = None,
        seconds: float = 0.0,
    ) -> dict[str, Arrays]:
        """`function(shape, *arguments[name])` by name. An `InputError` puts its shape among `failures`.

        Args:
            function: From a shape to named arrays.
            description: The title of the progress bar.
            settings: All that a result depends on besides the shape, as for `map_cases`.
            arguments: For each of the shapes to work on. By default nothing, for all of them.
            seconds: About what one shape takes. Long jobs get a process for each of torch's threads, which
                keeps them busier than small sums can. Under `torch.distributed` the ranks share the files.
        """
        arguments = dict.fromkeys(self.names, ()) if arguments is None else arguments
        names, settings = list(arguments), [self._reading, settings]
        jobs = {name: partial(_apply, function, self._read, arguments[name]) for name in names}
        if world_size() > 1 and not isinstance(self.items[names[0]], Shape):
            by_path: dict[Any, str] = {str(self.items[name]): name for name in names}
            found = map_cases(
                lambda path: jobs[by_path[path]](path),
                by_path,
                settings=settings,
                description=description,
                shard=True,
            )
            return self._kept(
                (name, found.values[path] if path in found.values else InputError(found.failures[path]))
                for path, name in by_path.items()
            )
        from joblib import Parallel, delayed, parallel_config

        workers = min(torch.get_num_threads(), _MOST_WORKERS, int(seconds * len(names) / _WORKER_SECONDS))
        with parallel_config(
            "loky", inner_max_num_threads=max(1, torch.get_num_threads() // max(workers, 1))
        ):
            outcomes = Parallel(max(workers, 1), return_as="generator", batch_size=1, max_nbytes=None)(
                delayed(_cached)(jobs[name], self.items[name], settings) for name in names
            )
            return self._kept(iter_cases(lambda _: next(outcomes), names, description=description))

    def _kept(self, outcomes: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        kept = {}
        for name, outcome in outcomes:
            if isinstance(outcome, InputError):
                self.failures[name] = str(outcome).removeprefix(f"{self.items[name]}: ")
            else:
                kept[name] = outcome
        if not kept:
            raise BadFiles(self.failures)
        return kept


def _named(items: list[Item]) -> dict[str, Item]:
    if not items:
        raise InputError("there are no shapes")
    paths = [item for item in items if isinstance(item, str | os.PathLike)]
    if len(paths) < len(items):
        shapes = (read_shape(i) if isinstance(i, str | os.PathLike) else i for i in items)
        return {str(k): shape if isinstance(shape, Shape) else Shape(shape) for k, shape in enumerate(shapes)}
    full = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100 (links are not to be followed)
    root = os.path.commonpath([path.parent for path in full])
    return {path.relative_to(root).as_posix(): path for path in full}


def _read(item: Item, kind: TableKind | None, label: list[int] | None) -> Shape:
    if isinstance(item, Shape):
        return item.with_points(item.points.detach()).to("cpu")
    return read_shape(item, kind=kind, label=label)


def _conformed(item: Item, intake: Intake) -> Shape:
    shape = _read(item, intake.table, intake.label)
    conformed = intake.conform(shape)
    if shape.kind == "domain":
        return conformed
    return Shape(conformed.points, shape.cells, shape.weights, shape.point_fields, shape.cell_fields)


def _apply(
    function: Callable[..., Arrays], read: Callable[[Item], Shape], arguments: Any, item: Item
) -> Arrays:
    return function(read(item), *arguments)


def _cached(job: Callable[[Any], Arrays], item: Any, settings: object) -> Arrays | InputError:
    ((_, outcome),) = iter_cases(job, [item], settings=None if isinstance(item, Shape) else settings)
    return outcome


def _survey(shape: Shape) -> Arrays:
    atoms, surface = sample(shape, 512), shape.boundary() if shape.kind == "domain" else shape
    spreads = np.sqrt(np.linalg.eigvalsh(np.atleast_2d(np.cov(atoms.points.T))).clip(0))[::-1]
    sizes = atoms.radius * np.r_[1, np.pad(spreads, (0, 2))[:3]]
    topology = (0, 0) if shape.cells is None else signature(welded(surface))
    arrays = {key: np.array(value) for key, value in form(shape)._asdict().items()}
    return arrays | {"sizes": sizes, "topology": np.array(topology)}
