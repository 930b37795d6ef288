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
    options = parser.parse_intermixed_args(argv)
    from .distance_outputs import measure_distances

    measure_distances(command, options)


def count(text: str) -> int | str:
    return text if text == "auto" else int(text)
