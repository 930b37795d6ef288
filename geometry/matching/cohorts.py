"""Registration over a cohort under any metric: its mean, and the distances between all its pairs."""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..cases import Arrays
from ..collection import Collection, Item
from ..errors import BadFiles, InputError
from ..measure import standard_cells
from ..remesh import remesh
from ..shape import Shape
from ..statistics import Space, frechet_mean
from .resolution import at_resolution
from .result import TOLERANCE, Registration
from .storage import Tensors, digest, fingerprint

_PILOT = 24  # shapes that bring the template near the mean before all are registered
_USABLE = 3 * TOLERANCE  # a worse fit says nothing of the shape
_VERTICES = {"surface": 1200, "curve": 400, "cloud": 4000}


class Matcher(NamedTuple):
    """Registers from one point of a space, in any process.

    Attributes:
        match: From a target and a guess of the tangent vector, or None, to the result.
        source: The shape of the point.
        shared: The tensors that all the results have in common.
    """

    match: Callable[[Shape, Tensor | None], Registration]
    source: Shape
    shared: Tensors


class Job(NamedTuple):
    """How a cohort is registered.

    Attributes:
        result: The class of the results.
        settings: All that they depend on besides the shapes, for the key of the cache.
        seconds: About what one registration takes.
    """

    cohort: Collection
    result: type[Registration]
    settings: dict[str, Any]
    seconds: float

    def place(self, shape: Shape) -> str:
        return fingerprint(shape, self.settings.get("patches"))


def as_cohort(shapes: Collection | Iterable[Item], settings: dict[str, Any], kind: Any = None) -> Collection:
    """Also makes the settings plain, in place."""
    if refused := {"landmarks", "control", "targets"} & settings.keys():
        raise InputError(f"a cohort takes no {', '.join(sorted(refused))}")
    settings |= {name: float(v) for name, v in settings.items() if isinstance(v, np.floating | Tensor)}
    return shapes if isinstance(shapes, Collection) else Collection(shapes, kind)


def first_template(
    cohort: Collection, template: Shape | None, vertices: int | None, settings: dict[str, Any]
) -> Shape:
    """The given shape or the most typical one, with as many vertices as asked for or as are of use."""
    start = cohort.shape(cohort.typical()[0]) if template is None else template
    free = settings.get("data") != "landmarks" and settings.get("patches") is None
    if vertices is None:
        return _general(start) if free and template is None else start
    if start.kind not in ("curve", "surface") or not free or vertices < 4:
        raise InputError("only a curve or a surface without landmarks or patches is remeshed, to 4 or more")
    return remesh(start, vertices).to(start.points.dtype)


def mean_matches(
    job: Job,
    space: Space,
    matcher: Callable[[Any], Matcher],
    start: Any,
    rounds: int,
    tolerance: float = 0.05,
) -> dict[str, Any]:
    """Move a point to the cohort's mean, and return the matches from there. Shapes that fail drop out."""
    order, names, by_name = job.cohort.typical(), job.cohort.names, _ByName(job, space, matcher)
    large = len(names) > 2 * _PILOT
    if rounds and large:
        # The far end of the order holds any misfits, and a pilot has no need of them.
        chosen = [order[k] for k in np.linspace(0, 0.9 * len(order), _PILOT).astype(int)]
        start = frechet_mean(by_name, chosen, start, iterations=min(rounds, 3), tolerance=0.2).point
    frechet_mean(by_name, names, start, iterations=rounds, tolerance=max(tolerance, 0.1 * large))
    return by_name.matches


def pair_lengths(
    job: Job, registrar: Callable[[Shape], Callable[[Shape], Registration]]
) -> tuple[list[str], Tensor]:
    """The names of the readable shapes, and the mean of each pair's two lengths: NaN where both fail."""
    cohort, read = job.cohort, job.cohort.shapes()
    key = ["pairs", job.result.STORED_AS, job.settings, [job.place(shape) for shape in read.values()]]
    work = partial(_row, list(read.values()), registrar, job.settings.get("patches"))
    rows = cohort.map(work, "Registering each to all", key, seconds=job.seconds * len(read))
    for flag, what in (
        ("loose", "have not converged, and are too short"),
        ("mirrored", "meet a mirror image"),
    ):
        if count := sum(int(row[flag]) for row in rows.values()):
            cohort.notes.append(f"{count} of {len(read) * (len(read) - 1)} registrations {what}.")
    kept = [k for k, name in enumerate(read) if name in rows]
    lengths = torch.from_numpy(np.stack([row["lengths"] for row in rows.values()])[:, kept])
    return list(rows), torch.stack([lengths, lengths.T]).nanmean(0).fill_diagonal_(0)


class _ByName:
    """A space whose points to take logarithms of are the names of a cohort's shapes."""

    def __init__(self, job: Job, space: Space, matcher: Callable[[Any], Matcher]) -> None:
        self.job, self.space, self.matcher, self.round = job, space, matcher, 0
        self.matches: dict[str, Registration] = {}
        self._unreadable = dict(job.cohort.failures)
        self._starts: dict[str, Tensor] = {}

    def inner(self, x: Any, u: Tensor, v: Tensor) -> Tensor:
        return self.space.inner(x, u, v)

    def transport(self, x: Any, v: Tensor, w: Tensor) -> Tensor:
        return self.space.transport(x, v, w)

    def exp(self, x: Any, v: Tensor) -> Any:
        self._starts = {name: match.vector - v for name, match in self.matches.items()}
        return self.space.exp(x, v)

    def log(self, x: Any, y: Any) -> Tensor:
        self.round += 1
        job, cohort, matcher = self.job, self.job.cohort, self.matcher(x)
        cohort.failures = dict(self._unreadable)  # the rest get another try from the better template
        key = ["atlas", job.result.STORED_AS, job.settings, job.place(matcher.source), digest(matcher.shared)]
        starts = {name: [self._starts.get(name)] for name in y}
        work, title = partial(_packed, matcher), f"Registering, round {self.round}"
        self.matches = {}
        for name, arrays in cohort.map(work, title, key, starts, job.seconds).items():
            tensors = {part: torch.from_numpy(array) for part, array in arrays.items() if part != "values"}
            match = job.result.of(matcher.source, tensors | matcher.shared, json.loads(str(arrays["values"])))
            if cause := _fault(match):
                cohort.failures[name] = cause
            else:
                self.matches[name] = match
        if not self.matches:
            raise BadFiles(cohort.failures)
        return torch.stack([match.vector for match in self.matches.values()])


def _packed(matcher: Matcher, shape: Shape, start: Tensor | None) -> Arrays:
    tensors, values = matcher.match(shape, start).parts()
    arrays = {name: part.numpy() for name, part in tensors.items() if name not in matcher.shared}
    return arrays | {"values": np.array(json.dumps(values))}


def _fault(match: Registration) -> str:
    if match.status == "folded":
        return match.advice
    if match.converged or match.error < _USABLE:
        return ""
    return f"the fit is off by {match.error:.1%} of its size. {match.ADVICE['misfit']}"


def _row(
    targets: list[Shape],
    registrar: Callable[[Shape], Callable[[Shape], Registration]],
    patches: str | None,
    source: Shape,
) -> Arrays:
    register, lengths, usable = registrar(source), np.full(len(targets), np.nan), []
    own = fingerprint(source, patches)
    for k, target in enumerate(targets):
        if fingerprint(target, patches) == own:
            lengths[k] = 0
            continue
        with suppress(InputError):
            if not _fault(match := register(target)):
                lengths[k] = match.summary()["distance"]
                usable.append(match)
    loose, mirrored = sum(not m.converged for m in usable), sum(m.mirrored for m in usable)
    return {"lengths": lengths, "loose": np.array(loose), "mirrored": np.array(mirrored)}


def _general(shape: Shape) -> Shape:
    """Without the fields of one individual, and with about as many vertices as a registration can use."""
    bare, most, cells = Shape(shape.points, shape.cells), _VERTICES[shape.kind], standard_cells(shape)
    if shape.cells is None:
        thin = at_resolution(shape.to(torch.float64), cells.radius / 16) if len(shape.points) > most else None
        return Shape(shape.points, weights=shape.weights) if thin is None else thin.to(shape.points.dtype)
    longest = np.linalg.norm(cells.corners - np.roll(cells.corners, 1, 1), axis=2).max(1)
    coarse = np.average(longest, weights=cells.masses) > (0.3 if shape.kind == "surface" else 0.1)
    return remesh(bare, most).to(shape.points.dtype) if coarse or len(shape.points) > most else bare
