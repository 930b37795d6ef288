"""`shapezoo atlas`: the mean shape of a cohort, its match to each shape, and its modes."""

import argparse
from pathlib import Path

from . import matching, metrics


def run(command: str, argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        f"shapezoo {command}",
        description="Make the mean shape of a cohort, and match it to each shape. The same command resumes "
        "a run that was cut short. Under torchrun the ranks share the shapes.",
    )
    add = parser.add_argument
    add("shapes", type=Path, nargs="+", help="shape files, or folders of them")
    matching.add_options(parser, metrics.summaries("atlas"))
    add(
        "--template",
        type=Path,
        help="the shape to start from, whose mesh is kept (default: the most typical)",
    )
    add("--vertices", type=int, help="remesh the template to so many")
    add(
        "--rounds",
        type=int,
        default=5,
        help="the most times that the template moves; 0 keeps it (default: 5)",
    )
    add("--format", choices=matching.FORMATS, help="of the shapes that are written (default: vtp, or vtu)")
    options = matching.parse(parser, argv)
    if options.rounds < 0:
        parser.error("--rounds cannot be negative")
    from .atlas_outputs import make_atlas

    make_atlas(command, options)
