"""Registration over a cohort: its atlas, and the distances between all its pairs."""

import json
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..cases import Arrays
from ..collection import Collection, Item
from ..errors import BadFiles, InputError
from ..matching.result import TOLERANCE
from ..matching.storage import digest, fingerprint
from ..measure import standard_cells
from ..remesh import remesh
from ..shape import Shape
from ..statistics import frechet_mean
from .atlas import Atlas
from .data import MOST_RATIO
from .match import Match
from .registration import Registrar
from .resolution import at_resolution
from .space import LDDMM, Anchored

_PILOT = 24  # shapes that bring the template near the mean before all are registered
_USABLE = 3 * TOLERANCE  # a worse fit says nothing of the shape
_VERTICES = {"surface": 1200, "curve": 400, "cloud": 4000}


def build_atlas(
    shapes: Collection | Iterable[Item],
    template: Shape | None = None,
    *,
    vertices: int | None = None,
    rounds: int = 5,
    **settings: Any,
) -> Atlas:
    """Find the mean of a cohort, and register it to each shape. One that fails is left out, by name.

    Args:
        shapes: Shapes or their files. Work on files is cached, and shared by the ranks under torchrun.
        template: The shape to start from, whose mesh the mean keeps. By default the most typical one.
        vertices: Remesh the template evenly to so many. By default only a typical shape is remeshed, if it
            has more than 1,200 (a curve: 400), or cells too large to bend.
        rounds: The most times that the template moves. With 0 the given one stays as it is.
        settings: Those of `Registrar`, as plain values.
    """
    cohort = _cohort(shapes, settings)
    order = cohort.typical()
    start = _template(cohort.shape(order[0]), settings) if template is None else template
    if vertices is not None:
        if start.kind not in ("curve", "surface") or not _is_free(settings) or vertices < 4:
            raise InputError(
                "only a curve or a surface without landmarks or patches is remeshed, to 4 or more"
            )
        start = remesh(cohort.shape(order[0]) if template is None else template, vertices).to(
            start.points.dtype
        )
    registrar = _registrar(cohort, start, settings)
    settings.pop("sigma", None)
    point, names = Anchored(start, registrar.control), cohort.names
    space = _CohortSpace(cohort, registrar.sigma, settings)
    large = len(names) > 2 * _PILOT
    if rounds and large:
        # The far end of the order holds any misfits, and a pilot has no need of them.
        chosen = [order[k] for k in np.linspace(0, 0.9 * len(order), _PILOT).astype(int)]
        point = frechet_mean(space, chosen, point, iterations=min(rounds, 3), tolerance=0.2).point
    frechet_mean(space, names, point, iterations=rounds, tolerance=0.1 if large else 0.05)
    return Atlas(space.matches, dict(cohort.failures), settings)


def pair_distances(shapes: Collection | Iterable[Item], **settings: Any) -> tuple[list[str], Tensor]:
    """The names of the shapes that can be read, and the lengths of the geodesics between them.

    Every pair is registered both ways, under one kernel, and the two lengths are averaged. Where both fail
    the distance is NaN. The arguments are as for `build_atlas`.
    """
    cohort = _cohort(shapes, settings)
    read = cohort.shapes()
    settings["sigma"] = _registrar(cohort, read[cohort.typical()[0]], settings).sigma
    key = ["pairs", settings, [fingerprint(shape, settings.get("patches")) for shape in read.values()]]
    work = partial(_row, list(read.values()), settings)
    rows = cohort.map(work, "Registering each to all", key, seconds=_seconds(cohort) * len(read))
    for flag, what in (
        ("loose", "have not converged, and are too short"),
        ("mirrored", "meet a mirror image"),
    ):
        if count := sum(int(row[flag]) for row in rows.values()):
            cohort.notes.append(f"{count} of {len(read) * (len(read) - 1)} registrations {what}.")
    kept = [k for k, name in enumerate(read) if name in rows]
    lengths = torch.from_numpy(np.stack([row["lengths"] for row in rows.values()])[:, kept])
    return list(rows), torch.stack([lengths, lengths.T]).nanmean(0).fill_diagonal_(0)


class _CohortSpace(LDDMM):
    """Its points to take logarithms of are the names of a cohort's shapes. Those that fail drop out."""

    def __init__(self, cohort: Collection, sigma: float, settings: dict[str, Any]) -> None:
        super().__init__(sigma, **settings)
        self.cohort, self.round = cohort, 0
        self.matches: dict[str, Match] = {}
        self._unreadable = dict(cohort.failures)
        self._starts: dict[str, Tensor] = {}

    def exp(self, x: Anchored, v: Tensor) -> Anchored:
        self._starts = {name: match.momenta - v for name, match in self.matches.items()}
        return super().exp(x, v)

    def log(self, x: Anchored, y: Any) -> Tensor:
        self.round += 1
        self.cohort.failures = dict(self._unreadable)  # the rest get another try from the better template
        work = partial(_register, self.registrar(x).prepared())
        place = fingerprint(x.shape, self.settings.get("patches")), digest({"control": x.control})
        starts = {name: [self._starts.get(name)] for name in y}
        key = ["atlas", self.sigma, self.settings, place]
        found = self.cohort.map(work, f"Registering, round {self.round}", key, starts, _seconds(self.cohort))
        self.matches = {name: _unpacked(x, arrays) for name, arrays in found.items()}
        for name, match in list(self.matches.items()):
            if cause := _fault(match):
                self.cohort.failures[name] = cause
                del self.matches[name]
        if not self.matches:
            raise BadFiles(self.cohort.failures)
        return torch.stack([match.momenta for match in self.matches.values()])


def _register(registrar: Registrar, shape: Shape, start: Tensor | None) -> Arrays:
    tensors, values = registrar(shape, momenta=start).parts()
    del tensors["control"]
    return {name: part.numpy() for name, part in tensors.items()} | {"values": np.array(json.dumps(values))}


def _unpacked(x: Anchored, arrays: Arrays) -> Match:
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items() if name != "values"}
    return Match.of(x.shape, tensors | {"control": x.control}, json.loads(str(arrays["values"])))


def _fault(match: Match) -> str:
    if match.status == "folded":
        return match.advice
    return (
        ""
        if match.error < _USABLE
        else f"the fit is off by {match.error:.1%} of its size. {match.ADVICE['misfit']}"
    )


def _row(targets: list[Shape], settings: dict[str, Any], source: Shape) -> Arrays:
    registrar, lengths, usable = Registrar(source, **settings), np.full(len(targets), np.nan), []
    own = fingerprint(source, settings.get("patches"))
    for k, target in enumerate(targets):
        if fingerprint(target, settings.get("patches")) == own:
            lengths[k] = 0
            continue
        with suppress(InputError):
            if not _fault(match := registrar(target)):
                lengths[k] = match.distance
                usable.append(match)
    loose, mirrored = sum(not m.converged for m in usable), sum(m.mirrored for m in usable)
    return {"lengths": lengths, "loose": np.array(loose), "mirrored": np.array(mirrored)}


def _cohort(shapes: Collection | Iterable[Item], settings: dict[str, Any]) -> Collection:
    if refused := {"landmarks", "control", "targets"} & settings.keys():
        raise InputError(f"a cohort takes no {', '.join(sorted(refused))}")
    settings |= {name: float(v) for name, v in settings.items() if isinstance(v, np.floating | Tensor)}
    kind: Any = "cloud" if settings.get("data") == "landmarks" else None
    return shapes if isinstance(shapes, Collection) else Collection(shapes, kind)


def _registrar(cohort: Collection, source: Shape, settings: dict[str, Any]) -> Registrar:
    """With a kernel that suits nine in ten of the shapes."""
    order = cohort.typical()
    radius = standard_cells(source).radius
    for name in order[int(0.9 * (len(order) - 1)) :: -1]:
        with suppress(InputError):  # a shape that is refused is reported in its turn, and has no say here
            far = cohort.shape(name)
            if 1 / MOST_RATIO < standard_cells(far).radius / radius < MOST_RATIO:
                return Registrar(source, targets=[far], **settings)
    return Registrar(source, **settings)


def _is_free(settings: dict[str, Any]) -> bool:
    """Whether the template's own vertices and cells mean nothing."""
    return settings.get("data") != "landmarks" and settings.get("patches") is None


def _template(shape: Shape, settings: dict[str, Any]) -> Shape:
    """Without the fields of one individual, and with about as many vertices as the kernel can use."""
    if not _is_free(settings):
        return shape
    bare, most, cells = Shape(shape.points, shape.cells), _VERTICES[shape.kind], standard_cells(shape)
    if shape.cells is None:
        thin = at_resolution(shape.to(torch.float64), cells.radius / 16) if len(shape.points) > most else None
        return Shape(shape.points, weights=shape.weights) if thin is None else thin.to(shape.points.dtype)
    longest = np.linalg.norm(cells.corners - np.roll(cells.corners, 1, 1), axis=2).max(1)
    coarse = np.average(longest, weights=cells.masses) > (0.3 if shape.kind == "surface" else 0.1)
    return remesh(bare, most).to(shape.points.dtype) if coarse or len(shape.points) > most else bare


def _seconds(cohort: Collection) -> float:
    return 0.25 * (cohort.intake.dim - 1) ** 1.5
