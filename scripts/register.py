"""`shapezoo register`: deform one shape onto another."""

import argparse
from pathlib import Path

from . import matching, metrics


def run(command: str, argv: list[str]) -> None:
    parser = argparse.ArgumentParser(f"shapezoo {command}", description="Deform one shape onto another.")
    add = parser.add_argument
    add("source", type=Path, help="the shape that moves")
    add("target", type=Path, help="the shape that it should reach")
    matching.add_options(parser, metrics.summaries("register"))
    add(
        "--landmarks",
        type=Path,
        nargs=2,
        metavar=("SOURCE", "TARGET"),
        help="points that must also meet: tables, TPS, or Slicer's FCSV or JSON",
    )
    add(
        "--carry",
        type=Path,
        nargs="+",
        default=[],
        metavar="FILE",
        help="shapes in the source's space to move too",
    )
    add("--frames", type=int, default=11, help="the number of shapes along the path (default: 11)")
    add("--until", type=float, default=1.0, help="where the path ends; past 1 it extrapolates (default: 1)")
    add("--format", choices=matching.FORMATS, help="of the shapes that are written (default: vtp, or vtu)")
    options = matching.parse(parser, argv)
    if not (2 <= options.frames <= 999 and 0 < abs(options.until) <= 10):
        parser.error("--frames must be from 2 to 999, and --until from -10 to 10 and not 0")
    from .register_outputs import register_files

    register_files(command, options)
