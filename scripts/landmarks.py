"""The landmarks of `shapezoo register`, in the frames of their shapes."""

from pathlib import Path

import numpy as np

from ..geometry import InputError, Shape, read_shape
from ..geometry.measure import standard_cells
from ..geometry.measurements.specimens import holds_specimens, read_specimens
from ..geometry.proximity import distances_to


def read_landmarks(paths: list[Path], shapes: list[Shape]) -> tuple[list[np.ndarray], list[str]]:
    """Those that were placed on both shapes, and what was done to them."""
    specimens = iter(_specimens([path for path in paths if holds_specimens(path)], shapes[0].dim))
    found = [
        next(specimens)
        if holds_specimens(path)
        else read_shape(path, kind="cloud", dim=shapes[0].dim).points.double().numpy()
        for path in paths
    ]
    if len(found[0]) != len(found[1]):
        raise InputError(f"{paths[0]} has {len(found[0])} landmarks, and {paths[1]} has {len(found[1])}")
    placed = np.isfinite(np.hstack(found)).all(1)
    if not placed.any():
        raise InputError(f"no landmark is placed in both {paths[0]} and {paths[1]}")
    missing = ", ".join(map(str, np.flatnonzero(~placed) + 1))
    notes = [f"Left out, as not placed on both shapes: landmarks {missing}."] if missing else []
    found = [points[placed] for points in found]
    for path, shape, points in zip(paths, shapes, found, strict=True):
        # Slicer says in which frame its landmarks are, but a mesh does not, and masks are read in RAS.
        turn = np.array([-1, -1, 1])[: shape.dim]
        gap, turned = (np.median(distances_to(shape, x)) for x in (points, points * turn))
        if path.suffix.lower() in (".fcsv", ".json") and turned < gap / 2:
            points[:], gap = points * turn, turned
            notes.append(f"The landmarks of {path} were turned between LPS and RAS, to lie on their shape.")
        if gap > standard_cells(shape).radius:
            raise InputError(
                f"{path}: its landmarks lie {gap:.3g} from their shape. Are they in its unit and frame, "
                "and the source's given first?"
            )
    return found, notes


def _specimens(paths: list[Path], dim: int) -> list[np.ndarray]:
    """Read together, so that labels in another order are sorted."""
    if not paths:
        return []
    found = read_specimens(paths)
    places = found.sheet.places
    if len(places) != len(paths):
        raise InputError(f"each file of landmarks must hold one specimen, and there are {len(places)} in all")
    for row, fault in found.faults.items():
        raise InputError(f"{places[row]}: {fault}")
    own = len({name[0] for name in found.coordinates})  # x1, y1, z1, x2, …
    points = found.sheet.numbers(found.coordinates).reshape(len(paths), -1, own)
    if np.nan_to_num(points[..., dim:]).any() or own < dim:
        raise InputError(f"{paths[0]}: the landmarks are {own}D, and the shapes {dim}D")
    return list(points[..., :dim])
