"""`shapezoo distance`: the distances between shapes, and their clusters."""

import argparse
from pathlib import Path

from . import matching, metrics


def run(command: str, argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        f"shapezoo {command}",
        description="Compute the distance between every two shapes. The same command resumes a run that was "
        "cut short. Under torchrun the ranks share the shapes.",
    )
    parser.add_argument("shapes", type=Path, nargs="+", help="shape files, or folders of them")
    matching.add_options(parser, metrics.summaries("distances"))
    parser.add_argument("--clusters", type=count, metavar="K", help="a number of clusters, or auto")
    parser.add_argument(
        "--neighbours",
        type=int,
        metavar="K",
        help="list each shape's K nearest, and write no matrix. For srv a network shortlists them",
    )
    options = matching.parse(parser, argv)
    if options.neighbours is not None and options.clusters is not None:
        parser.error("--clusters needs the whole matrix, which --neighbours leaves out")
    from .distance_outputs import find_neighbours, measure_distances

    (measure_distances if options.neighbours is None else find_neighbours)(command, options)


def count(text: str) -> int | str:
    return text if text == "auto" else int(text)
