"""Public data sets, by name. `public.json` pins each one's files, credit and licence."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from ..geometry import InputError, Shape, outline_from_image, read_table
from ..geometry.cases import with_progress
from ..geometry.files import from_points
from .cohort import Cohort, Targets, TaskName
from .folder import read_folder
from .listing import Listing

MANIFEST: dict[str, Any] = json.loads(files(__package__).joinpath("public.json").read_text("utf-8"))


@dataclass(frozen=True)
class _Set:
    """Shapes or their files, and columns of classes or quantities, of which the first is the default."""

    shapes: Sequence[Shape] = ()
    paths: Sequence[Path] = ()
    columns: Mapping[str, Any] = field(default_factory=dict)
    groups: Sequence[str] | None = None


def fetch(name: str) -> Path:
    """The folder of a set's files in `SHAPEZOO_DATA`. Those that are missing or damaged are downloaded."""
    import pooch

    entry = MANIFEST[name]
    folder = Path(os.environ.get("SHAPEZOO_DATA") or pooch.os_cache("shapezoo") / "data").expanduser() / name
    for file, digest in entry["files"].items():
        try:
            pooch.retrieve(entry["url"] + file, f"sha256:{digest}", file, folder)
        except (OSError, ValueError) as error:
            raise InputError(f"could not fetch {entry['url']}{file} into {folder}: {error}") from None
    return folder


def _digits() -> _Set:
    from scipy.ndimage import zoom
    from sklearn.datasets import load_digits

    digits = load_digits()
    # Eight pixels a side make jagged contours. Interpolation keeps more of what the grey levels say.
    images = (
        zoom(np.pad(image, 1), 4, order=3, grid_mode=True, mode="grid-constant") for image in digits.images
    )
    shapes = [outline_from_image(image, level=6.0) for image in images]
    return _Set(shapes, columns={"digit": digits.target.astype(str)})


def _cells() -> _Set:
    folder = fetch("cells")
    blocks = (folder / "cells.txt").read_text("ascii").strip().split("\n\n")
    shapes = [from_points(np.array(block.split(), float).reshape(-1, 2), "closed") for block in blocks]
    columns = {
        name: (folder / f"{name}s.txt").read_text("ascii").split() for name in ("treatment", "cell_line")
    }
    return _Set(shapes, columns=columns)


def _coca() -> _Set:
    folder = fetch("coca")
    table = read_table(folder / "WILDSPECIES_metadata.csv")
    shapes = [from_points(points, "closed") for points in np.load(folder / "WILDSPECIES_procrustes.npy")]
    measured = {name: table.numbers(name) for name in ("width", "length", "area", "solidity", "asymmetry")}
    return _Set(shapes, columns={"type": table.text("type"), **measured})


def _passiflora() -> _Set:
    table = read_table(fetch("passiflora") / "0.harmonics_info.txt")
    species, plants = np.array(table.text("species")), np.array(table.text("plant"))
    known = ~np.isin(species, ["", "NA"])
    a, b, c, d = (
        np.stack([table.numbers(f"{letter}{k}") for k in range(1, 21)], 1)[known] for letter in "ABCD"
    )
    angles = np.outer(np.arange(1, 21), np.linspace(0, 2 * np.pi, 200, endpoint=False))
    x, y = a @ np.cos(angles) + b @ np.sin(angles), c @ np.cos(angles) + d @ np.sin(angles)
    shapes = [Shape.polyline(points, closed=True) for points in np.stack([x, y], 2)]
    return _Set(shapes, columns={"species": species[known]}, groups=plants[known].tolist())


def _hippocampus() -> _Set:
    folder = fetch("hippocampus")
    return _Set(paths=[folder / name for name in MANIFEST["hippocampus"]["files"]])


def _ventricles() -> _Set:
    """The inner and outer walls at the end of diastole, with the scores of the first modes as quantities."""
    from scipy.io import loadmat

    folder = fetch("ventricles")
    modes = loadmat(folder / "PCA_ED.mat", simplify_cells=True)["PCA_ED"]
    faces = loadmat(folder / "SurfaceFaces.mat", simplify_cells=True)["Face"]
    points = (modes["MEAN"] + modes["SCORE"] @ modes["COEFF"].T).reshape(len(modes["SCORE"]), -1, 3)
    # The grid repeats its seam and its apex.
    _, kept, welded = np.unique(
        modes["MEAN"].reshape(-1, 3).round(4), axis=0, return_index=True, return_inverse=True
    )
    cells = welded.ravel()[np.vstack([faces["Endo"], faces["Epi"]]).astype(int) - 1]
    cells = cells[(cells != np.roll(cells, 1, 1)).all(1)]
    mean = Shape(points[0, kept], cells)
    columns = {f"mode_{k + 1}": scores for k, scores in enumerate(modes["SCORE"].T)}
    return _Set([mean.with_points(each) for each in points[:, kept]], columns=columns)


SETS: dict[str, Callable[[], _Set]] = {
    "digits": _digits,
    "cells": _cells,
    "coca": _coca,
    "passiflora": _passiflora,
    "hippocampus": _hippocampus,
    "ventricles": _ventricles,
}


OUTLINES = ("cells", "coca", "passiflora")


def outlines(count: int = 12_000) -> tuple[dict[str, Any], list[str], list[str]]:
    """Those sets and so many generated families: the curves by name, their groups, and notes."""
    from .silhouettes import families

    curves, groups = dict[str, Any](), list[str]()
    for name in OUTLINES:
        found = SETS[name]()
        curves |= {f"{name} {k}": shape for k, shape in enumerate(found.shapes)}
        groups += [f"{name} {group}" for group in found.groups or range(len(found.shapes))]
    made = families(np.random.default_rng(0))
    for k, family in zip(with_progress(range(count), "Generating curves"), made, strict=False):
        curves |= {f"generated {k}.{j}": points for j, points in enumerate(family)}
        groups += [f"generated {k}"] * len(family)
    return curves, groups, list(map(_credit, OUTLINES))


def _credit(name: str) -> str:
    return f"Data: {MANIFEST[name]['credit']}. Licence: {MANIFEST[name]['licence']}."


def load_public(name: str, columns: list[str], task: TaskName | None, label: list[int] | None) -> Cohort:
    if name not in SETS:
        raise InputError(f"no public set is named {name!r}; there are {', '.join(SETS)}")
    found = SETS[name]()
    targets = _targets(name, found, columns, task)
    if found.paths:
        cohort = read_folder(found.paths[0].parent, Listing(list(found.paths), targets), None, label)
    else:
        names = [f"{name} {k}" for k in range(len(found.shapes))]
        cohort = Cohort.of(found.shapes, targets, found.groups, names=names)
    return replace(cohort, notes=[_credit(name)])


def _targets(name: str, found: _Set, columns: list[str], task: TaskName | None) -> Targets:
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
