"""Matrices of distances over a cohort, for the registry in `metrics`."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..geometry import Shape
from ..geometry.cases import Arrays
from ..geometry.collection import Collection
from ..geometry.lddmm import Registrar, build_atlas
from ..geometry.manifolds import Kendall
from ..geometry.matching.resolution import at_resolution
from ..geometry.matching.storage import fingerprint
from ..geometry.measure import sample, typical_radius
from ..geometry.proximity import surface_distance
from ..losses import MMDLoss, SinkhornLoss, VarifoldLoss
from .atlas_outputs import doubts, mirror_note

Matrix = tuple[list[str], Tensor]
Row = Callable[[Shape, list[Shape]], Tensor]


def tangent(cohort: Collection, **settings: Any) -> Matrix:
    atlas = build_atlas(cohort, **settings)
    cohort.notes += doubts(atlas)
    return atlas.names, atlas.distances()


def varifold(cohort: Collection, **settings: Any) -> Matrix:
    shapes = _aligned(cohort, settings)
    sigma = settings.get("sigma") or typical_radius(list(shapes.values())) / 2
    spacing = max(sigma, typical_radius(list(shapes.values())) / 20) / 4
    shapes = {name: at_resolution(shape, spacing).to(torch.float32) for name, shape in shapes.items()}
    return _pairs(
        cohort, shapes, partial(_root, VarifoldLoss(sigma, reduction="none"), 1), ["varifold", sigma]
    )


def surface(cohort: Collection, **settings: Any) -> Matrix:
    return _pairs(cohort, _aligned(cohort, settings), _gaps, "surface", seconds=0.03)


def mmd(cohort: Collection, **settings: Any) -> Matrix:
    clouds = _clouds(cohort, settings, 1024)
    sigma = settings.get("sigma") or typical_radius(list(clouds.values())) / 2
    return _pairs(cohort, clouds, partial(_root, MMDLoss(sigma, reduction="none"), 1), ["mmd", sigma])


def sinkhorn(cohort: Collection, **settings: Any) -> Matrix:
    clouds = _clouds(cohort, settings, 512)
    blur = settings.get("sigma") or typical_radius(list(clouds.values())) / 20
    row = partial(_root, SinkhornLoss(blur, reduction="none"), 2)
    return _pairs(cohort, clouds, row, ["sinkhorn", blur], seconds=0.03)


def procrustes(cohort: Collection, **settings: Any) -> Matrix:
    points = {name: shape.points.double() for name, shape in cohort.shapes().items()}
    count = Counter(map(len, points.values())).most_common(1)[0][0]
    for name, own in points.items():
        if len(own) != count:
            cohort.failures[name] = f"it has {len(own)} points, and most have {count}"
    space = Kendall(count, cohort.intake.dim)
    stack = space.project(torch.stack([points[name] for name in cohort.names]))
    images = torch.cat([-stack[..., :1], stack[..., 1:]], -1)
    reference = stack[cohort.names.index(cohort.typical()[0])]
    mirrored = space.distance(reference, images) + 0.01 < 0.6 * space.distance(reference, stack)
    cohort.notes += mirror_note(
        list(compress(cohort.names, mirrored)), len(stack), settings.get("align") == "mirror"
    )
    if settings.get("align") == "mirror":
        stack = torch.where(mirrored[:, None, None], images, stack)
    upper = torch.stack([space.distance(x, stack) for x in stack]).triu(1)
    return cohort.names, upper + upper.T


def nearest_in(names: list[str], matrix: Tensor, count: int) -> tuple[list[str], Tensor, Tensor]:
    """The names, and the N×K numbers and distances of the nearest others. A blank counts as infinite."""
    others = matrix.nan_to_num(torch.inf).fill_diagonal_(torch.inf)
    gaps, nearest = others.topk(min(count, len(names) - 1), largest=False)
    return names, nearest, gaps


def _aligned(cohort: Collection, settings: dict[str, Any]) -> dict[str, Shape]:
    """All in the pose of the most typical, centred, so that no place costs digits."""
    reference = cohort.shape(cohort.typical()[0])
    kept = {name: value for name, value in settings.items() if name in ("data", "patches", "align")}
    key = ["aligned", kept, fingerprint(reference, kept.get("patches"))]
    work = partial(_pose, Registrar(reference, **kept), sample(reference, 1).centre)
    found = cohort.map(work, "Aligning", key, seconds=0.1)
    cohort.notes += mirror_note(
        [name for name in found if found[name]["mirrored"]], len(found), settings.get("align") == "mirror"
    )
    return {name: Shape(a["points"], a.get("cells"), a.get("weights")) for name, a in found.items()}


def _pose(registrar: Registrar, origin: np.ndarray, shape: Shape) -> Arrays:
    shape, mirrored = shape.to(torch.float64), False
    if registrar.align is not False:
        shape, mirrored = registrar.posed(shape)
    parts = {"cells": shape.cells, "weights": shape.weights}
    kept = {name: part.numpy() for name, part in parts.items() if part is not None}
    return kept | {"points": shape.points.numpy() - origin, "mirrored": np.array(mirrored)}


def _clouds(cohort: Collection, settings: dict[str, Any], count: int) -> dict[str, Shape]:
    """Even samples, since a mesh's own vertices would make the distance depend on the meshing."""
    clouds = _aligned(cohort, settings)
    for name, shape in clouds.items():
        if shape.cells is not None or shape.n_atoms > count:
            atoms = sample(shape, count)
            clouds[name] = Shape(atoms.points * atoms.radius + atoms.centre).to(torch.float32)
    return clouds


def _root(loss: torch.nn.Module, factor: float, shape: Shape, others: list[Shape]) -> Tensor:
    return (factor * loss([shape] * len(others), others)).sqrt()


def _gaps(shape: Shape, others: list[Shape]) -> Tensor:
    return torch.tensor([surface_distance(shape, other) for other in others], dtype=torch.float64)


def _pairs(
    cohort: Collection, shapes: dict[str, Shape], row: Row, key: object, seconds: float = 0.001
) -> Matrix:
    """Each shape against those after it. A row is a case, and so is cached and shared between workers."""
    items = list(shapes.values())
    # Equal files share an entry of the cache, and the first of them has the longest row.
    prints = list(map(fingerprint, items))
    tasks = {name: [items[prints.index(own) :]] for name, own in zip(shapes, prints, strict=True)}
    rows = cohort.map(
        partial(_row, row), "Comparing", ["pairs", key, prints], tasks, seconds * len(items) / 2
    )
    upper = torch.zeros(len(items), len(items), dtype=torch.float64)
    for k, name in enumerate(shapes):
        if name in rows:
            upper[k, k:] = torch.from_numpy(rows[name]["row"][k - len(items) :])
    kept = [k for k, name in enumerate(shapes) if name in rows]
    return list(rows), (upper + upper.T)[kept][:, kept].fill_diagonal_(0)


def _row(row: Row, _: Shape, shapes: list[Shape]) -> Arrays:
    return {"row": row(shapes[0], shapes).double().numpy()}
