"""The metrics that `--metric` names. Each function takes the settings of `Registrar` as keywords."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple


class Metric(NamedTuple):
    """Functions are named as "module:function", below `shapezoo`, so that `--help` imports none of them.

    Attributes:
        summary: Its line of help.
        distances: From a `Collection` to the names that are left and their N×N distances.
        register: From two shapes to a `Match`, if it has geodesics.
        atlas: From a `Collection` and a template or None to an `Atlas`, likewise.
    """

    summary: str
    distances: str
    register: str | None = None
    atlas: str | None = None


METRICS = {
    "tangent": Metric("LDDMM through an atlas, with one registration a shape", "scripts.distances:tangent"),
    "lddmm": Metric(
        "the length of the diffeomorphic geodesic",
        "geometry.lddmm:pair_distances",
        "geometry.lddmm:register",
        "geometry.lddmm:build_atlas",
    ),
    "varifold": Metric("the Binet varifold distance, for any topology", "scripts.distances:varifold"),
    "surface": Metric("the mean distance from one shape to the other", "scripts.distances:surface"),
    "mmd": Metric("the maximum mean discrepancy", "scripts.distances:mmd"),
    "sinkhorn": Metric("about the Wasserstein distance", "scripts.distances:sinkhorn"),
    "procrustes": Metric("Kendall's angle between points that correspond", "scripts.distances:procrustes"),
}


def summaries(job: str) -> dict[str, str]:
    """Of the metrics that can do a job: "distances", "register" or "atlas"."""
    return {name: metric.summary for name, metric in METRICS.items() if getattr(metric, job)}


def function(metric: str, job: str, settings: dict[str, Any]) -> Callable[..., Any]:
    module, name = getattr(METRICS[metric], job).split(":")
    return partial(getattr(import_module(f"..{module}", __package__), name), **settings)
