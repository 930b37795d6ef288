"""A public data set as a cohort to train on."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..geometry import InputError
from ..geometry.progress import with_progress
from .cohort import Cohort, Targets, TaskName
from .folder import read_folder
from .listing import Listing
from .sets import PublicSet, credit, load_set

OUTLINES = ("cells", "coca", "passiflora")


def outlines(count: int = 12_000) -> tuple[dict[str, Any], list[str], list[str]]:
    """Those sets and so many generated families: the curves by name, their groups, and notes."""
    from .silhouettes import families

    curves, groups = dict[str, Any](), list[str]()
    for name in OUTLINES:
        found = load_set(name)
        curves |= {f"{name} {k}": shape for k, shape in enumerate(found.shapes)}
        groups += [f"{name} {group}" for group in found.groups or range(len(found.shapes))]
    made = families(np.random.default_rng(0))
    for k, family in zip(with_progress(range(count), "Generating curves"), made, strict=False):
        curves |= {f"generated {k}.{j}": points for j, points in enumerate(family)}
        groups += [f"generated {k}"] * len(family)
    return curves, groups, list(map(credit, OUTLINES))


def check_source(root: object, name: str | None, group: str | None, what: str) -> None:
    """The data is a folder of `what`, or a public set."""
    if (root is None) == (name is None):
        raise InputError(f"give either --data.root, a folder of {what}, or --data.name, a public set")
    if name is not None and group is not None:
        raise InputError("--data.group is for a folder: a public set has its own groups")


def load_public(name: str, columns: list[str], task: TaskName | None, label: list[int] | None) -> Cohort:
    found = load_set(name)
    targets = _targets(name, found, columns, task)
    if found.paths:
        cohort = read_folder(found.paths[0].parent, Listing(list(found.paths), targets), None, label)
    else:
        names = [f"{name} {k}" for k in range(len(found.shapes))]
        cohort = Cohort.of(found.shapes, targets, found.groups, names=names)
    return replace(cohort, notes=[credit(name)])


def _targets(name: str, found: PublicSet, columns: list[str], task: TaskName | None) -> Targets:
    if task == "deform" or (task is None and not found.columns):
        return Targets.none(len(found.shapes or found.paths))
    columns = list(found.columns)[:1] or columns if columns == ["label"] else columns
    if not set(columns) <= set(found.columns):
        raise InputError(
            f"{name} has no {', '.join(columns)}; it has {', '.join(found.columns) or 'no labels'}"
        )
    values = np.stack([found.columns[column] for column in columns], 1)
    targets = (
        Targets("regress", columns, values)
        if values.dtype.kind == "f"
        else Targets.classes(values[:, 0].tolist())
    )
    if task not in (None, targets.task) or (targets.task == "classify" and len(columns) > 1):
        raise InputError(f"cannot {task or 'learn'} {', '.join(columns)} of {name}")
    return targets
