"""`shapezoo geodesic`: distances and paths along a point cloud, and graphs placed on it."""

import argparse
from pathlib import Path

from .cloud_io import add_cloud_options


def run(command: str, argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        f"shapezoo {command}",
        description="Measure along the manifold that a cloud samples. A POINT is a number, which counts the "
        "file's points from 0, or coordinates such as 1.5,0,2, which stand for the nearest point.",
        epilog="Write --source=-1,0,2 if the first coordinate is negative.",
    )
    add_cloud_options(parser)
    several = {"nargs": "+", "action": "extend", "metavar": "POINT"}
    for flag, text in (
        ("--source", "give the distance from each of these to every point (default: 0)"),
        ("--to", "give the paths from each source to each of these"),
        ("--matrix", "give the distances among these, or among `all`"),
    ):
        parser.add_argument(flag, help=text, **several)  # type: ignore[arg-type]
    parser.add_argument(
        "--embed",
        type=Path,
        metavar="TABLE",
        help="place a graph's nodes on the cloud: a square table of their distances, or the columns "
        "from, to and distance",
    )
    options = parser.parse_args(argv)
    from .geodesic_outputs import measure_geodesics

    measure_geodesics(command, options)
