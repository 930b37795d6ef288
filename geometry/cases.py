"""One function over many files: with progress, a cache, sharding, and every failure kept by name."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from operator import length_hint
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
import torch.distributed as dist

from .cache import cache_folder
from .errors import BadFiles, InputError
from .files.atomic import atomic_path
from .files.faults import reading

Arrays = dict[str, np.ndarray]
P = TypeVar("P", bound=str | os.PathLike[str])
V = TypeVar("V")

_PATIENCE = 1.0  # seconds before progress is shown


@dataclass(frozen=True)
class Results(Generic[P]):
    """What became of each case. Paths are as they were given, and in that order.

    Attributes:
        values: The arrays of each case that succeeded. Cached ones are loaded at each access.
        failures: The cause for each case that did not.
        keys: For each of `values`, the hash of the file's content and the settings.
    """

    values: Mapping[P, Arrays]
    failures: dict[str, str]
    keys: dict[P, str]

    def check(self) -> None:
        """Raise `BadFiles`, naming every failure, if there was any."""
        if self.failures:
            raise BadFiles(self.failures)


def iter_cases(
    function: Callable[[P], V], paths: Iterable[P], *, settings: object = None, description: str = "Reading"
) -> Iterator[tuple[P, V | InputError]]:
    """Yield each path with its value or the `InputError` that it raised, in order and in constant memory.

    The arguments are those of `map_cases`. Without `settings` a value may be any object.
    """
    if settings is not None:
        job = _Job(function, settings)
        return iter_cases(lambda path: job(path).value, paths, description=description)
    return ((path, _attempt(function, path)) for path in with_progress(paths, description))


def map_cases(
    function: Callable[[P], Arrays],
    paths: Iterable[P],
    *,
    settings: object = None,
    description: str = "Reading",
    shard: bool = False,
) -> Results[P]:
    """Apply a function to every file. An `InputError` fails its case only; any other error stops all.

    Args:
        function: From a path to named arrays.
        paths: The files.
        settings: All that the result depends on besides the file's content, as JSON-able values, with a name
            and a version for the job. If given, results are cached in `SHAPEZOO_CACHE`.
        description: The title of the progress bar.
        shard: Split the cases between the ranks of `torch.distributed`. Each must make the same call, and
            gets all the results.
    """
    paths = list(dict.fromkeys(paths))
    job = _Job(function, settings)
    rank, ranks = (dist.get_rank(), dist.get_world_size()) if shard and _distributed() else (0, 1)
    outcomes: dict[P, _Case | InputError] = dict(
        iter_cases(lambda path: job(path).released(), paths[rank::ranks], description=description)
    )
    if ranks > 1:
        shards: list[Any] = [None] * ranks
        dist.all_gather_object(shards, outcomes)
        outcomes = {path: shards[i % ranks][path] for i, path in enumerate(paths)}
    cases = {path: case for path, case in outcomes.items() if isinstance(case, _Case)}
    failures = {str(p): str(e).removeprefix(f"{p}: ") for p, e in outcomes.items() if p not in cases}
    return Results(_Values(job, cases), failures, {path: case.key for path, case in cases.items()})


@dataclass(frozen=True)
class _Case:
    key: str
    value: Any
    cached: bool

    def released(self) -> "_Case":
        """Without the value, if the cache has it."""
        return _Case(self.key, None, True) if self.cached else self


class _Job(Generic[P]):
    """A function behind its cache."""

    def __init__(self, function: Callable[[P], Any], settings: object) -> None:
        self.function = function
        self.salt = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).digest()
        self.folder = None if settings is None else cache_folder() / "cases"

    def __call__(self, path: P) -> _Case:
        with reading(path) as file, file.open("rb") as stream:
            key = hashlib.file_digest(stream, lambda: hashlib.sha256(self.salt)).hexdigest()
        if (value := self.load(key)) is not None:
            return _Case(key, value, cached=True)
        value = self.function(path)
        return _Case(key, value, self.store(key, value))

    def entry(self, key: str) -> Path | None:
        return self.folder and self.folder / key[:2] / f"{key}.npz"

    def load(self, key: str) -> Arrays | None:
        if (entry := self.entry(key)) is None:
            return None
        try:
            with entry.open("rb") as stream, np.load(stream, allow_pickle=False) as archive:
                return dict(archive)
        except Exception:  # Absent, or damaged in any of the ways that the archive's checksums reveal.
            return None

    def store(self, key: str, value: Arrays) -> bool:
        if (entry := self.entry(key)) is None:
            return False
        arrays: dict[str, Any] = {name: np.asarray(array) for name, array in value.items()}
        if any(array.dtype.hasobject for array in arrays.values()):
            raise TypeError("a cached result must be plain arrays, not Python objects")
        try:
            with atomic_path(entry) as temporary:
                np.savez(temporary, **arrays)
        except OSError:  # A full or read-only cache costs memory, not the job.
            return False
        return True


class _Values(Mapping[P, Arrays]):
    def __init__(self, job: _Job[P], cases: dict[P, _Case]) -> None:
        self._job, self._cases = job, cases

    def __getitem__(self, path: P) -> Arrays:
        case = self._cases[path]
        value = self._job.load(case.key) if case.cached else case.value
        # The entry may have been cleared since, or lie on another node's disk.
        return self._job(path).value if value is None else value

    def __contains__(self, path: object) -> bool:
        return path in self._cases

    def __iter__(self) -> Iterator[P]:
        return iter(self._cases)

    def __len__(self) -> int:
        return len(self._cases)


def _attempt(function: Callable[[P], V], path: P) -> V | InputError:
    try:
        return function(path)
    except InputError as error:
        error.__context__ = None  # Frames would keep each failed file's data alive.
        return error.with_traceback(None)


def _distributed() -> bool:
    return dist.is_available() and dist.is_initialized()


def with_progress(items: Iterable[V], description: str) -> Iterator[V]:
    """Show a bar on the first rank's standard error, once the job has proved slow."""
    total = length_hint(items) or None
    silent = _distributed() and dist.get_rank() > 0
    due = time.monotonic() + _PATIENCE
    bar = None
    with ExitStack() as stack:
        for done, item in enumerate(items):
            if bar is None and not silent and time.monotonic() > due:
                from rich.console import Console
                from rich.markup import escape
                from rich.progress import MofNCompleteColumn, Progress

                # Standard output may be carrying results, and must not be drawn into the bar's stream.
                columns = (*Progress.get_default_columns(), MofNCompleteColumn())
                bar = stack.enter_context(
                    Progress(*columns, console=Console(stderr=True), redirect_stdout=False)
                )
                task = bar.add_task(escape(description), total=total, completed=done)
            yield item
            if bar is not None:
                bar.advance(task)
