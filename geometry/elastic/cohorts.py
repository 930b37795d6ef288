"""An elastic metric over a cohort: its atlas, and the distances between all its pairs."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from torch import Tensor

from ..collection import Collection, Item
from ..matching.atlas import BaseAtlas
from ..matching.cohorts import Job, Matcher, as_cohort, first_template, mean_matches, pair_lengths
from ..shape import Shape
from .match import ElasticMatch, ElasticSpace


class ElasticAtlas(BaseAtlas[ElasticMatch]):
    """`elastic_atlas` makes one. Its template is the Karcher mean."""

    STORED_AS, MATCH = "elastic atlas", ElasticMatch

    @property
    def space(self) -> ElasticSpace:
        return self._first.space

    @property
    def metric(self) -> str:
        numbers = ", ".join(f"{number:.3g}" for number in np.ravel(self.settings[self.space.DEFINED_BY]))
        return f"{type(self.space).__name__} with {self.space.DEFINED_BY} {numbers}"


def elastic_atlas(
    space: ElasticSpace,
    shapes: Collection | Iterable[Item],
    template: Shape | None = None,
    *,
    vertices: int | None = None,
    rounds: int = 5,
) -> ElasticAtlas:
    """The mean of a cohort in `SRV()` or `Sobolev()`. The other arguments are as for `lddmm.build_atlas`."""
    cohort = as_cohort(shapes, {})
    start = first_template(cohort, template, vertices, space.settings)
    space = space.fitted(start)

    def matcher(x: Shape) -> Matcher:
        return Matcher(partial(space.match, x), x, {})

    matches = mean_matches(_job(space, cohort), space, matcher, space.anchor(start), rounds, space.OFFSET)
    return ElasticAtlas(matches, dict(cohort.failures), space.settings)


def elastic_distances(space: ElasticSpace, shapes: Collection | Iterable[Item]) -> tuple[list[str], Tensor]:
    """The names of the shapes, and the mean length of each pair's two geodesics: NaN where both fail."""
    cohort = as_cohort(shapes, {})
    space = space.fitted(cohort.shape(cohort.typical()[0]))
    return pair_lengths(_job(space, cohort), partial(_registrar, space))


def _registrar(space: ElasticSpace, source: Shape) -> Callable[[Shape], ElasticMatch]:
    return partial(space.match, space.anchor(source))


def _job(space: ElasticSpace, cohort: Collection) -> Job:
    seconds = space.SECONDS * (1 + (cohort.intake.kind == "surface"))
    return Job(cohort, ElasticMatch, space.settings | {"metric": space.NAME}, seconds)
