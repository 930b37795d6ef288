"""Seeded, stratified splits that keep groups whole."""

import warnings
from collections import defaultdict
from fractions import Fraction
from typing import Protocol

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from ..geometry import InputError
from ..geometry.topology import components
from .cohort import Targets


class Cases(Protocol):
    """What a split needs of a cohort. `Targets.none` leaves it unstratified."""

    @property
    def keys(self) -> list[str]: ...
    @property
    def targets(self) -> Targets: ...
    @property
    def groups(self) -> list[str] | None: ...
    @property
    def splits(self) -> list[str] | None: ...


def split(cohort: Cases, val: float, test: float, seed: int) -> dict[str, np.ndarray]:
    """The numbers of the "train", "val" and "test" shapes.

    A split that came with the data stands, less its `repeats`, and validation is taken from its training
    part if it has none.
    """
    if not (0 < val < 1 and 0 <= test < 1):
        raise InputError(f"the shares to hold out must lie between 0 and 1, not {val} and {test}")
    strata, groups = _strata(cohort.targets), _groups(cohort)
    parts = np.array(cohort.splits or ["train"] * len(groups), "U5")
    _check_groups(cohort)
    parts[repeats(cohort)] = ""

    def hold_out(name: str, share: float) -> None:
        rows = np.flatnonzero(parts == "train")
        held = _held_out(strata[rows], groups[rows], share, seed, cohort.targets.task == "classify")
        parts[rows[held]] = name

    if cohort.splits is None and test:
        hold_out("test", test)
    if "val" not in parts:
        hold_out("val", val)
    if "val" not in parts or "train" not in parts:
        raise InputError(
            f"too few cases to both train and validate: {len(parts)} in {len(set(groups))} groups, of which "
            f"{np.sum(parts == 'test')} are for testing. Some class needs two groups besides those"
        )
    return {name: np.flatnonzero(parts == name) for name in ("train", "val", "test")}


def folds(cohort: Cases, count: int, val: float, seed: int) -> list[dict[str, np.ndarray]]:
    """Splits whose test parts cover the cohort once. A test part that came with the data stays out of all."""
    rows = np.flatnonzero(np.array(cohort.splits or [""] * len(cohort.keys)) != "test")
    strata, groups = _strata(cohort.targets), _groups(cohort)
    if not 2 <= count <= min(len(set(groups[rows])), np.bincount(strata[rows]).max()):
        raise InputError(
            f"cannot make {count} folds of {len(rows)} shapes in {len(set(groups[rows]))} groups"
        )
    splits = []
    for test in _k_fold(strata[rows], groups[rows], count, seed):
        rest = np.delete(rows, test)
        held = _held_out(strata[rest], groups[rest], val, seed, cohort.targets.task == "classify")
        if not (held.any() and len(test)):
            raise InputError(f"too few shapes for {count} folds that each train, validate and test")
        splits.append({"train": rest[~held], "val": rest[held], "test": rows[test]})
    return splits


def tuning_folds(
    cohort: Cases, parts: dict[str, np.ndarray], seed: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Pairs of rows to learn from and to judge on: three folds without the test part, or a large "val"."""
    rows = np.r_[parts["train"], parts["val"]]
    strata, groups = _strata(cohort.targets)[rows], _groups(cohort)[rows]
    if len(parts["val"]) >= 120 or min(len(set(groups)), np.bincount(strata).max()) < 3:
        return [(parts["train"], parts["val"])]
    return [(np.delete(rows, held), rows[held]) for held in _k_fold(strata, groups, 3, seed) if len(held)]


def interleaved(cohort: Cases, rows: np.ndarray, places: np.ndarray, count: int) -> np.ndarray:
    """A fold for each of the rows. Whole groups take turns in the order of their places."""
    group = np.unique(_groups(cohort)[rows], return_inverse=True)[1]
    centres = np.bincount(group, places) / np.bincount(group)
    return centres.argsort(kind="stable").argsort()[group] % count


def _k_fold(strata: np.ndarray, groups: np.ndarray, count: int, seed: int) -> list[np.ndarray]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        k_fold = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
        return [rows for _, rows in k_fold.split(strata, strata, groups)]


def _strata(targets: Targets) -> np.ndarray:
    if targets.task == "classify":
        return targets.values
    count = len(targets.values)
    if targets.task == "deform":
        return np.zeros(count, int)
    return targets.values[:, 0].argsort(kind="stable").argsort() * np.clip(count // 20, 1, 10) // count


def _groups(cohort: Cases) -> np.ndarray:
    """A number for each group. Copies of one file are joined too: they would leak just the same."""
    first: dict[tuple[int, str], int] = {}
    links = np.array(
        [
            (row, first.setdefault((kind, name), row))
            for kind, names in enumerate([cohort.keys, cohort.groups or []])
            for row, name in enumerate(names)
            if name
        ]
    )
    return components(links, len(cohort.keys))


def repeats(cohort: Cases) -> list[int]:
    """The rows of a given split that repeat a shape which is held out further. They take no part."""
    ranks = [("train", "val", "test").index(part) for part in cohort.splits or []]
    furthest = dict(sorted(zip(cohort.keys, ranks, strict=False)))
    return [row for row, rank in enumerate(ranks) if rank < furthest[cohort.keys[row]]]


def _check_groups(cohort: Cases) -> None:
    sides = defaultdict(set)
    for group, part in zip(cohort.groups or [], cohort.splits or [], strict=False):
        sides[group].add(part)
    leaks = [repr(group) for group, parts in sides.items() if group and len(parts) > 1]
    if leaks:
        raise InputError(
            f"these groups lie on two sides of the given split, which would flatter the model: "
            f"{', '.join(leaks)}. Move them, or remove the split or the group column"
        )


def _held_out(
    strata: np.ndarray, groups: np.ndarray, share: float, seed: int, keep_classes: bool
) -> np.ndarray:
    """A mask of about `share` of the rows: some of the folds of a stratified group k-fold."""
    held = np.zeros(len(groups), bool)
    most = min(len(set(groups)), np.bincount(strata).max(initial=0), 50)
    if most < 2:
        return held
    fraction = max(Fraction(share).limit_denominator(int(most)), Fraction(1, int(most)))
    if fraction == 1:
        return held
    # The first folds get the largest groups whatever the seed, so it also says where to start, and folds
    # that a large group has bloated, or left empty, come last.
    found = _k_fold(strata, groups, fraction.denominator, seed)
    found = [found[(k + seed) % len(found)] for k in range(len(found))]
    even = len(groups) / len(found)
    found.sort(key=lambda rows: (not len(rows), max(abs(len(rows) / even - 1), 0.25)))
    held[np.concatenate(found[: fraction.numerator])] = True
    if keep_classes:  # a class that is never trained on cannot be predicted
        for stratum in np.setdiff1d(strata, strata[~held]):
            held[groups == groups[strata == stratum][0]] = False
    return held
