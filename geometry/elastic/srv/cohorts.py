"""The distances between all the curves of a cohort."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...cases import Arrays
from ...collection import Collection, Item
from ...errors import BadFiles, InputError
from ...matching.storage import digest
from ...shape import Shape
from .curves import trace
from .distances import VERSION, Stack, rank
from .sampling import Polygon
from .settings import Settings


def srv_matrix(shapes: Collection | Iterable[Item], **settings: Any) -> tuple[list[str], Tensor]:
    """The names of the curves that can be used, and their N×N distances. Each pair is solved once.

    Args:
        shapes: Curves or their files. Rows of files are cached, and shared by the ranks under torchrun. Give
            a `Collection` to find the rest, with the cause, in its `failures`. Otherwise they raise
            `BadFiles` before any work is done.
        settings: Those of `Settings`.
    """
    chosen = Settings(**settings)
    kind: Any = {None: None, True: "closed", False: "open"}[chosen.closed]
    cohort = shapes if isinstance(shapes, Collection) else Collection(shapes, kind)
    polygons = sampled(cohort, chosen)
    if cohort.failures and cohort is not shapes:
        raise BadFiles(cohort.failures)
    # The cache knows a file by its content, so a row must not depend on a name or a place in the list.
    ranks = {name: rank(polygon) for name, polygon in polygons.items()}
    distinct = dict(sorted({key: name for name, key in ranks.items()}.items()))
    stack = Stack([polygons[name] for name in distinct.values()], chosen)
    key = ["srv", VERSION, asdict(chosen), digest({"points": torch.from_numpy(stack.points)})]
    arguments = {name: [k] for k, name in enumerate(distinct.values())}
    rows = cohort.map(partial(_row, stack), "Matching each to all", key, arguments)
    matrix = np.zeros((len(distinct), len(distinct)))
    for name, row in rows.items():
        (k,) = arguments[name]
        matrix[k, _partners(k, len(matrix))] = matrix[_partners(k, len(matrix)), k] = row["distances"]
    for name in polygons:
        if distinct[ranks[name]] not in rows:  # it was changed or removed in the meantime
            cohort.failures[name] = cohort.failures[distinct[ranks[name]]]
    index = [arguments[distinct[ranks[name]]][0] for name in cohort.names]
    return cohort.names, torch.from_numpy(matrix[np.ix_(index, index)])


def sampled(cohort: Collection, settings: Settings) -> dict[str, Polygon]:
    """By name. Curves that cannot be used, or are open where most are closed, join the `failures`."""
    polygons = {}
    for name, shape in cohort.shapes().items():
        try:
            polygons[name] = settings.polygon(trace(shape, settings.closed))
        except InputError as error:
            cohort.failures[name] = str(error)
    if not polygons:
        raise BadFiles(cohort.failures)
    ((closed, _),) = Counter(polygon.closed for polygon in polygons.values()).most_common(1)
    own, others = ("an open", "closed") if closed else ("a closed", "open")
    for name in [name for name, polygon in polygons.items() if polygon.closed != closed]:
        cohort.failures[name] = f"{own} curve, where the others are {others}"
        del polygons[name]
    return polygons


def _partners(k: int, count: int) -> np.ndarray:
    """The half of the others that follow k round a ring, so that all rows are equally long."""
    return (k + 1 + np.arange((count - (2 * k >= count)) // 2)) % count


def _row(stack: Stack, _: Shape, k: int) -> Arrays:
    partners = _partners(k, len(stack.points))
    return {"distances": stack.distances(np.stack([np.full_like(partners, k), partners], 1), progress=False)}
