"""What `register`, `atlas` and `distance` share: their options and their cohort."""

import argparse
import math
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .metrics import METRICS

if TYPE_CHECKING:
    from ..geometry.collection import Collection

FORMATS = ["vtp", "vtu", "vtk", "ply", "obj", "off", "stl", "csv"]
_ODD_SIZE = 4  # A slip of one decimal place passes it even in a shape of twice the usual size.
_ALIGN = {"rigid": True, "mirror": "mirror", "shift": "shift", "none": False}
_SETTINGS = (
    "data",
    "patches",
    "sigma",
    "data_sigma",
    "stiffness",
    "iterations",
    "weights",
    "resolution",
    "directed",
)
_OPTIONAL = (*_SETTINGS, "landmarks", "carry", "vertices")


def add_options(parser: argparse.ArgumentParser, metrics: dict[str, str]) -> None:
    """`metrics` has the summary of each that the command can use. The first is the default."""
    parser.add_argument("--out", type=Path, required=True, help="a folder for the results")
    listed = "; ".join(f"{name}: {summary}" for name, summary in metrics.items())
    parser.add_argument(
        "--metric", choices=metrics, default=next(iter(metrics)), help=f"{listed} (default: %(default)s)"
    )
    add = parser.add_argument_group("reading").add_argument
    add(
        "--kind", choices=["closed", "open", "cloud"], help="what a coordinate table holds (default: guessed)"
    )
    add(
        "--label",
        type=int,
        nargs="+",
        help="the values to take from a mask (default: all but the background)",
    )
    add = parser.add_argument_group("registration").add_argument
    add(
        "--align",
        choices=_ALIGN,
        default="rigid",
        help="the motion that comes first (default: rigid)",
    )
    add(
        "--data",
        choices=["varifold", "cloud", "landmarks"],
        help="compare cells (default), points, or points by number",
    )
    add("--patches", metavar="FIELD", help="a cell field whose labels are matched to their like")
    add("--sigma", type=positive, help="the kernel's width, in the shapes' unit (default: from their radius)")
    add("--data-sigma", type=positive, help="the finest detail that is compared, in the shapes' unit")
    add("--stiffness", type=positive, help="more gives a smoother map and a looser fit (default: 1)")
    add("--iterations", type=int, help="the most for each level of detail (default: 300)")
    add(
        "--weights", type=float, nargs=3, metavar=("A0", "A1", "A2"), help="sobolev: (default: from the size)"
    )
    add("--resolution", type=int, help="srv: the edges that a curve is sampled with")
    add(
        "--directed",
        action="store_true",
        default=None,
        help="srv: keep the direction of drawing, as for tracks",
    )


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ValueError(text)
    return float(text)


def parse(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    """An option that the metric would ignore is refused."""
    options = parser.parse_intermixed_args(argv)
    for name in _OPTIONAL:
        if getattr(options, name, None) not in (None, []) and name not in METRICS[options.metric].options:
            users = [metric for metric, entry in METRICS.items() if name in entry.options]
            parser.error(f"{as_flags(f'`{name}`')} is not for {options.metric}, but for {', '.join(users)}")
    return options


def settings(options: argparse.Namespace) -> dict[str, Any]:
    """Those of the metric."""
    given = {name: getattr(options, name) for name in _SETTINGS if getattr(options, name) is not None}
    return given | {"align": _ALIGN[options.align]}


def as_flags(advice: str) -> str:
    for name in _OPTIONAL:
        advice = advice.replace(f"`{name}`", f"--{name.replace('_', '-')}")
    advice = advice.replace("closed=True or closed=False", "--kind closed or --kind open")
    return re.sub(r'\b(data|align)="(\w+)"', r"--\1 \2", advice)


def cohort_paths(options: argparse.Namespace) -> list[Path]:
    from ..geometry import InputError
    from .paths import input_paths

    out = options.out.resolve()
    if any(source.resolve() == out for source in options.shapes):
        raise InputError(f"the results would mix with the shapes in {options.out}: give another --out")
    paths = input_paths(options.shapes, None)
    if len(paths) < 2:
        raise InputError(f"a cohort needs at least two shapes, and {paths[0]} is the only one")
    return paths


def table_kind(options: argparse.Namespace) -> Any:
    """What coordinate tables hold, or None if that is to be guessed."""
    points = options.data in ("landmarks", "cloud") and not METRICS[options.metric].needs_cells
    return options.kind or ("cloud" if points else None)


def read_cohort(paths: list[Path], options: argparse.Namespace) -> "Collection":
    from ..geometry.collection import Collection
    from ..geometry.files import is_coordinate_table
    from ..geometry.measurements.sheet import some

    kind = table_kind(options)
    cohort = Collection(paths, kind, options.label)
    if kind is None and any(map(is_coordinate_table, paths)) and os.environ.get("RANK", "0") == "0":
        print(
            f"Coordinate tables are read as `{cohort.intake.table}` (--kind overrides it).", file=sys.stderr
        )
    odd = [f"{name} ({r:.2g}×)" for name, r in cohort.sizes().items() if not 1 / _ODD_SIZE < r < _ODD_SIZE]
    if odd and METRICS[options.metric].keeps_size:
        cohort.notes.append(
            f"Size counts, and these are far from the usual one. Are they in another unit? {some(odd)}."
        )
    return cohort
