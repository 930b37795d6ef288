"""`shapezoo regress`: a polynomial or a spline through the measurements in a table or in landmark files."""

import argparse
from collections.abc import Callable
from pathlib import Path


def run(command: str, argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        f"shapezoo {command}",
        description="Fit directions, rotations, tensors or landmark shapes against time or other inputs. "
        "Columns, units and orders are taken from the headers; what those leave open is asked for.",
    )
    parser.add_argument(
        "files",
        nargs="+",
        type=Path,
        help="a table; or TPS, FCSV or Slicer JSON files, or a folder or zip of them",
    )
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="(default: NAME_fit, here)")

    add = parser.add_argument_group("reading").add_argument
    add("--values", nargs="+", metavar="COLUMN", help="what to fit")
    add(
        "--inputs",
        nargs="+",
        metavar="COLUMN",
        help="what it depends on; also log:NAME, rank:NAME, centroid_size",
    )
    add("--manifold", help="of the values: sphere, circle, torus, rotations, spd, landmarks or euclidean")
    add("--angles", metavar="UNIT", help="degrees or radians")
    add("--layout", help="the order of unlabelled components: wxyz, xyzw, xx,yy,zz,xy,xz,yz, rows, xyz, …")
    add("--dates", choices=["dmy", "mdy"], help="how to read 01/02/2024")
    add(
        "--covariates",
        type=Path,
        metavar="TABLE",
        help="more columns, joined by specimen or by shared columns",
    )
    add(
        "--drop-invalid",
        action="store_true",
        help="list and leave out rows that are incomplete or off the manifold",
    )

    group = parser.add_argument_group("fitting")
    model, add = group.add_mutually_exclusive_group(), group.add_argument
    model.add_argument(
        "--order", type=_order, help="of the polynomial (default for one input: 1, a geodesic)"
    )
    model.add_argument(
        "--spline", action="store_true", help="a smoothing spline (default for several inputs)"
    )
    add(
        "--weight",
        type=_at_least(float, 1e-300),
        help="of the spline's energy (default: chosen by validation)",
    )
    add(
        "--loss",
        default="squared",
        choices=["squared", "huber", "tukey"],
        help="the last two resist outliers",
    )
    add("--by", metavar="COLUMN", help="one fit to each track or group")
    add("--subject", metavar="COLUMN", help="what was measured repeatedly, for the permutation test")
    add(
        "--permutations",
        type=_at_least(int, 0),
        metavar="N",
        help="(default: 999 for one polynomial, 0 with --by)",
    )
    add("--seed", type=_at_least(int, 0), default=0, help="of the permutations")
    add("--at", nargs="+", metavar="INPUT", help="inputs at which to evaluate the fit, or a table of them")
    options = parser.parse_intermixed_args(argv)
    if options.weight and options.order is not None:
        parser.error("--weight belongs to a spline, and --order to a polynomial")

    from .regress_fits import regress

    regress(options)


def _at_least(kind: type, least: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= kind(text) < float("inf"):
            raise ValueError
        return kind(text)

    return number


def _order(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(
            "the polynomial's order is a whole number from 1; that of columns is --layout"
        )
    return int(text)
