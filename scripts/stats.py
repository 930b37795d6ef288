"""`shapezoo stats`: whether and where shape depends on a covariate."""

import argparse
from pathlib import Path


def run(command: str, argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        f"shapezoo {command}",
        description="Regress an atlas's shapes on a covariate, or compare groups, with a permutation test.",
    )
    add = parser.add_argument
    add("atlas", type=Path, help="the folder that `shapezoo atlas` wrote")
    add("table", type=Path, help="a table with a row for each shape")
    add("--out", type=Path, required=True, help="a folder for the results")
    add("--test", metavar="COLUMN", help="the covariate to test (default: the only one)")
    add(
        "--adjust", nargs="+", default=[], metavar="COLUMN", help="covariates whose effect is taken out first"
    )
    add(
        "--subject",
        metavar="COLUMN",
        help="marks shapes of one individual (default: one named so; '' for none)",
    )
    add("--key", default="file", metavar="COLUMN", help="holds the shapes' file names (default: found)")
    add("--numeric", nargs="+", default=[], metavar="COLUMN", help="read these as quantities")
    add("--categorical", nargs="+", default=[], metavar="COLUMN", help="read these as groups")
    add("--permutations", type=int, default=9999, help="(default: 9999)")
    add("--alpha", type=float, default=0.05, help="the family-wise error of the map (default: 0.05)")
    add("--seed", type=int, default=0)
    options = parser.parse_intermixed_args(argv)
    if not (1 <= options.permutations <= 100_000 and 0 < options.alpha < 1 and options.seed >= 0):
        parser.error(
            "--permutations must be from 1 to 100000, --alpha between 0 and 1, and --seed not negative"
        )
    from .stats_outputs import analyse

    analyse(command, options)
