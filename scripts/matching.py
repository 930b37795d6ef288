"""What `register`, `atlas` and `distance` share: their options and their cohort."""

import argparse
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..geometry.collection import Collection

FORMATS = ["vtp", "vtu", "vtk", "ply", "obj", "off", "stl"]
_ALIGN = {"rigid": True, "mirror": "mirror", "shift": "shift", "none": False}
_SETTINGS = ("data", "patches", "sigma", "data_sigma", "stiffness", "iterations")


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
        help="the motion that comes first; size is always kept (default: rigid)",
    )
    add(
        "--data",
        choices=["varifold", "cloud", "landmarks"],
        help="compare cells (default), points, or points by number",
    )
    add("--patches", metavar="FIELD", help="a cell field whose labels are matched to their like")
    add("--sigma", type=float, help="the kernel's width, in the shapes' unit (default: from their radius)")
    add("--data-sigma", type=float, help="the finest detail that is compared, in the shapes' unit")
    add("--stiffness", type=float, help="more gives a smoother map and a looser fit (default: 1)")
    add("--iterations", type=int, help="the most for each level of detail (default: 300)")


def settings(options: argparse.Namespace) -> dict[str, Any]:
    """Those of `Registrar`."""
    given = {name: getattr(options, name) for name in _SETTINGS if getattr(options, name) is not None}
    return given | {"align": _ALIGN[options.align]}


def as_flags(advice: str) -> str:
    for name in _SETTINGS:
        advice = advice.replace(f"`{name}`", f"--{name.replace('_', '-')}")
    return advice.replace('data="cloud"', "--data cloud").replace('align="mirror"', "--align mirror")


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
    return options.kind or ("cloud" if options.data in ("landmarks", "cloud") else None)


def read_cohort(paths: list[Path], options: argparse.Namespace) -> "Collection":
    from ..geometry.collection import Collection
    from ..geometry.files import is_coordinate_table

    kind = table_kind(options)
    cohort = Collection(paths, kind, options.label)
    if kind is None and any(map(is_coordinate_table, paths)) and os.environ.get("RANK", "0") == "0":
        print(
            f"Coordinate tables are read as `{cohort.intake.table}` (--kind overrides it).", file=sys.stderr
        )
    return cohort
