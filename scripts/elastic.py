"""The elastic metrics, as the registry in `metrics` calls them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ..geometry import Shape, elastic
from ..geometry.collection import Collection
from ..geometry.elastic import SRV, ElasticAtlas, ElasticMatch, ElasticSpace, Sobolev
from ..geometry.matching.settings import Align
from .distances import Matrix


def srv_settings(align: Align = True, **settings: Any) -> dict[str, Any]:
    """The metric cannot see a shift, so it makes one whatever `align` says."""
    return settings | {"rotate": align in (True, "mirror"), "mirror": align == "mirror"}


def srv_matrix(cohort: Collection, **settings: Any) -> Matrix:
    return elastic.srv_matrix(cohort, **srv_settings(**settings))


def sobolev_matrix(cohort: Collection, **settings: Any) -> Matrix:
    return elastic.elastic_distances(Sobolev(**settings), cohort)


def _srv(**settings: Any) -> SRV:
    return SRV(**srv_settings(**settings))


def _register(
    make: Callable[..., ElasticSpace], source: Shape, target: Shape, **settings: Any
) -> ElasticMatch:
    return make(**settings).fitted(source).match(source, target)


def _atlas(
    make: Callable[..., ElasticSpace],
    cohort: Collection,
    template: Shape | None,
    vertices: int | None,
    rounds: int,
    **settings: Any,
) -> ElasticAtlas:
    return elastic.elastic_atlas(make(**settings), cohort, template, vertices=vertices, rounds=rounds)


srv_register, sobolev_register = partial(_register, _srv), partial(_register, Sobolev)
srv_atlas, sobolev_atlas = partial(_atlas, _srv), partial(_atlas, Sobolev)
