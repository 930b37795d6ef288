"""LDDMM over a cohort: its atlas, and the distances between all its pairs."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from torch import Tensor

from ..collection import Collection, Item
from ..errors import InputError
from ..matching.cohorts import Job, Matcher, as_cohort, first_template, mean_matches, pair_lengths
from ..matching.data import MOST_RATIO
from ..measure import standard_cells
from ..shape import Shape
from .atlas import Atlas
from .match import Match
from .registration import Registrar
from .space import LDDMM, Anchored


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
    start = first_template(cohort, template, vertices, settings)
    registrar = _registrar(cohort, start, settings)
    settings.pop("sigma", None)
    space, job = LDDMM(registrar.sigma, **settings), _job(cohort, settings | {"sigma": registrar.sigma})

    def matcher(x: Anchored) -> Matcher:
        return Matcher(partial(_match, space.registrar(x).prepared()), x.shape, {"control": x.control})

    matches = mean_matches(job, space, matcher, Anchored(start, registrar.control), rounds)
    return Atlas(matches, dict(cohort.failures), settings)


def pair_distances(shapes: Collection | Iterable[Item], **settings: Any) -> tuple[list[str], Tensor]:
    """The names of the shapes that can be read, and the lengths of the geodesics between them.

    Every pair is registered both ways, under one kernel, and the two lengths are averaged. Where both fail
    the distance is NaN. The arguments are as for `build_atlas`.
    """
    cohort = _cohort(shapes, settings)
    settings["sigma"] = _registrar(cohort, cohort.shape(cohort.typical()[0]), settings).sigma
    return pair_lengths(_job(cohort, settings), partial(Registrar, **settings))


def _match(registrar: Registrar, target: Shape, start: Tensor | None) -> Match:
    return registrar(target, momenta=start)


def _cohort(shapes: Collection | Iterable[Item], settings: dict[str, Any]) -> Collection:
    return as_cohort(shapes, settings, "cloud" if settings.get("data") == "landmarks" else None)


def _job(cohort: Collection, settings: dict[str, Any]) -> Job:
    return Job(cohort, Match, settings, 0.25 * (cohort.intake.dim - 1) ** 1.5)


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
