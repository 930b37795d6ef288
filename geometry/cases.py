"""One function over many files: with progress, a cache, sharding, and every failure kept by name."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Generic, NoReturn, TypeVar

import numpy as np

from . import ranks
from .cache import cache_folder, load_arrays, save_arrays
from .errors import BadFiles, InputError
from .files.faults import reading
from .progress import with_progress

Arrays = dict[str, np.ndarray]
P = TypeVar("P", bound=str | os.PathLike[str])
T = TypeVar("T")
V = TypeVar("V")

_ROUND = 64  # cases that a rank does before the ranks exchange their results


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
    return ((path, attempt(function, path)) for path in with_progress(paths, description))


def shared(function: Callable[[T], V], items: Sequence[T], description: str) -> Iterator[V]:
    """`map`, with the items dealt out to the ranks, in constant memory. Each rank gets all the values.

    Each must make the same call, and go through to its end.
    """
    count = ranks.world_size()
    ranks.agree(len(items), "numbers of cases")
    own = map(function, with_progress(items[ranks.rank() :: count], description))
    for _ in range(0, len(items) if count > 1 else 0, count * _ROUND):
        shards = ranks.gathered(list(islice(own, _ROUND)))
        yield from (shards[k % count][k // count] for k in range(sum(map(len, shards))))
    yield from own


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

    def run(path: P) -> _Case | InputError:
        return attempt(lambda path: job(path).released(), path)

    if shard and ranks.world_size() > 1:
        names = json.dumps([Path(path).name for path in paths])
        ranks.agree(hashlib.sha256(names.encode()).digest(), "files")
    found = shared(run, paths, description) if shard else map(run, with_progress(paths, description))
    outcomes = dict(zip(paths, found, strict=True))
    cases = {path: case for path, case in outcomes.items() if isinstance(case, _Case)}
    failures = {str(p): str(e).removeprefix(f"{p}: ") for p, e in outcomes.items() if p not in cases}
    return Results(_Values(job, cases), failures, {path: case.key for path, case in cases.items()})


@dataclass(frozen=True)
class _Case:
    key: str
    value: Any
    cached: bool
    salt: bytes

    def released(self) -> "_Case":
        """Without the value, if the cache has it."""
        return _Case(self.key, None, True, self.salt) if self.cached else self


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
            return _Case(key, value, True, self.salt)
        value = self.function(path)
        return _Case(key, value, self.store(key, value), self.salt)

    def __getstate__(self) -> dict[str, Any]:
        """A DataLoader's workers may be sent the results. The function cannot go with them."""
        return vars(self) | {"function": _cleared}

    def entry(self, key: str) -> Path | None:
        return self.folder and self.folder.joinpath(key[:2], f"{key}.arrays")

    def load(self, key: str) -> Arrays | None:
        return None if (entry := self.entry(key)) is None else load_arrays(entry)

    def store(self, key: str, value: Arrays) -> bool:
        return (entry := self.entry(key)) is not None and save_arrays(entry, value)


def _cleared(path: object) -> NoReturn:
    raise InputError(f"{path}: its entry has left the cache. Run the command again to resume")


class _Values(Mapping[P, Arrays]):
    def __init__(self, job: _Job[P], cases: dict[P, _Case]) -> None:
        self._job, self._cases = job, cases

    def __getitem__(self, path: P) -> Arrays:
        case = self._cases[path]
        value = self._job.load(case.key) if case.cached else case.value
        if value is not None:
            return value
        again = self._job(path)  # the entry has been cleared since, or lies on another node's disk
        if again.salt == case.salt and again.key != case.key:
            raise InputError(f"{path}: it has changed since it was read, or differs from node to node")
        return again.value

    def __contains__(self, path: object) -> bool:
        return path in self._cases

    def __iter__(self) -> Iterator[P]:
        return iter(self._cases)

    def __len__(self) -> int:
        return len(self._cases)


def attempt(function: Callable[[T], V], path: T) -> V | InputError:
    """The function's value, or the `InputError` that it raises."""
    try:
        return function(path)
    except InputError as error:
        error.__context__ = None  # Frames would keep each failed file's data alive.
        return error.with_traceback(None)
