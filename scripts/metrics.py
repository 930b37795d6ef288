"""The metrics that `--metric` names. Each function takes `align` and the metric's `options` as keywords."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple


class Metric(NamedTuple):
    """Functions are named as "module:function", below `shapezoo`, so that `--help` imports none of them.

    Attributes:
        summary: Its line of help.
        options: Those that it uses. Any other is refused.
        distances: From a `Collection` to the names that are left and their N×N distances.
        register: From two shapes to a `Registration`, if it has geodesics.
        atlas: From a `Collection` and a template or None to a `BaseAtlas`, likewise.
        neighbours: From a `Collection` and K to the names, and the N×K numbers and distances of the nearest,
            if that costs less than the matrix.
        needs_cells: Even where points are matched by number.
        keeps_size: Whether a shape in another unit is another shape to it.
    """

    summary: str
    options: tuple[str, ...]
    distances: str
    register: str | None = None
    atlas: str | None = None
    neighbours: str | None = None
    needs_cells: bool = False
    keeps_size: bool = True


_POSE, _FIT = ("data", "patches"), ("data_sigma", "stiffness", "iterations")
_LDDMM = (*_POSE, *_FIT, "sigma", "landmarks", "carry", "vertices")
METRICS = {
    "tangent": Metric(
        "LDDMM through an atlas, with one registration a shape", _LDDMM, "scripts.distances:tangent"
    ),
    "lddmm": Metric(
        "the length of the diffeomorphic geodesic",
        _LDDMM,
        "geometry.lddmm:pair_distances",
        "geometry.lddmm:register",
        "geometry.lddmm:build_atlas",
    ),
    "srv": Metric(
        "the square-root velocity angle between curves, in radians and blind to size",
        ("resolution", "directed"),
        "scripts.elastic:srv_matrix",
        "scripts.elastic:srv_register",
        "scripts.elastic:srv_atlas",
        "scripts.neighbours:srv_neighbours",
        keeps_size=False,
    ),
    "srv-net": Metric(
        "a network's estimate of srv, for outlines", (), "scripts.neighbours:srv_net", keeps_size=False
    ),
    "sobolev": Metric(
        "the length of the geodesic under a second-order Sobolev metric",
        ("data", "weights", "vertices", *_FIT),
        "scripts.elastic:sobolev_matrix",
        "scripts.elastic:sobolev_register",
        "scripts.elastic:sobolev_atlas",
        needs_cells=True,
    ),
    "varifold": Metric(
        "the Binet varifold distance, for any topology", (*_POSE, "sigma"), "scripts.distances:varifold"
    ),
    "surface": Metric("the mean distance from one shape to the other", _POSE, "scripts.distances:surface"),
    "mmd": Metric("the maximum mean discrepancy", (*_POSE, "sigma"), "scripts.distances:mmd"),
    "sinkhorn": Metric("about the Wasserstein distance", (*_POSE, "sigma"), "scripts.distances:sinkhorn"),
    "procrustes": Metric(
        "Kendall's angle between points that correspond",
        ("data",),
        "scripts.distances:procrustes",
        keeps_size=False,
    ),
}


def summaries(job: str) -> dict[str, str]:
    """Of the metrics that can do a job: "distances", "register" or "atlas"."""
    return {name: metric.summary for name, metric in METRICS.items() if getattr(metric, job)}


def function(metric: str, job: str, settings: dict[str, Any]) -> Callable[..., Any]:
    module, name = getattr(METRICS[metric], job).split(":")
    return partial(getattr(import_module(f"..{module}", __package__), name), **settings)
