"""Read a user's folder of shapes."""

import hashlib
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..geometry import BadFiles, Shape, read_shape
from ..geometry.cases import Arrays, map_cases
from ..geometry.files import TableKind, from_points, guess_kind, is_coordinate_table
from ..geometry.intake import MEANINGS, Intake, form, odd_tables
from ..geometry.shape import Kind
from .cohort import Cohort
from .listing import Listing
from .sampling import sample_all

_READERS = 4  # raise it when a change to the readers makes cached shapes stale


def read_folder(root: Path, listing: Listing, table: TableKind | None, label: list[int] | None) -> Cohort:
    """Open every listed file, through the cache. One `BadFiles` names all that is wrong with any of them."""
    settings = {"job": "shape", "version": _READERS, "label": label}
    results = map_cases(partial(_read, label=label), listing.paths, settings=settings, shard=True)
    paths, faults, notes = list(results.values), listing.faults | results.failures, list(listing.notes)
    if not paths:
        raise BadFiles(faults)

    names = [str(path.relative_to(root) if path.is_relative_to(root) else path) for path in paths]
    forms, keys, looks = [], [], dict[str, Any]()
    for name, arrays in zip(names, results.values.values(), strict=True):
        forms.append((form(_shape(arrays, "cloud")), "guess" in arrays))
        keys.append(str(arrays["sha256"]))
        looks |= {name: str(arrays["guess"])} if "guess" in arrays else {}
    if looks and table is None:
        table, count = Counter(looks.values()).most_common(1)[0]
        notes.append(
            f"Coordinate tables are read as {MEANINGS[table]}, which {count} of {len(looks)} look like "
            "(--data.kind overrides it)."
        )
        notes += odd_tables(looks, table)
    kind: Kind = "cloud" if table == "cloud" else "curve"
    intake = Intake.commonest(
        [f._replace(kind=kind) if is_table else f for f, is_table in forms], table, label
    )

    def shape(k: int) -> Shape:
        return intake.conform(_shape(results.values[paths[k]], intake.table))

    atoms = sample_all(intake, list(map(str, paths)), shape, faults, settings)
    assert listing.targets is not None  # or there was a fault
    return Cohort(names, shape, keys, intake, atoms, listing.targets, listing.groups, listing.splits, notes)


def _read(path: Path, label: list[int] | None) -> Arrays:
    shape = read_shape(path, kind="cloud", label=label)
    parts = {"points": shape.points, "cells": shape.cells, "weights": shape.weights}
    arrays = {name: part.numpy() for name, part in parts.items() if part is not None}
    arrays["sha256"] = np.array(hashlib.sha256(path.read_bytes()).hexdigest())
    return arrays | ({"guess": np.array(guess_kind(shape.points))} if is_coordinate_table(path) else {})


def _shape(arrays: Arrays, table: TableKind) -> Shape:
    if "guess" in arrays:
        return from_points(arrays["points"], table)
    return Shape(arrays["points"], arrays.get("cells"), arrays.get("weights"))
