"""From a shape or a list of points to the vertices of one curve, in their order."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ...errors import InputError
from ...files import guess_kind
from ...shape import Shape
from ...topology import components, welded

Curve = Shape | Tensor | ArrayLike
_MOST_DIMENSIONS = 64
_JUDGED = (512, 64)  # points by which a list is judged: from close by, a noisy outline looks like a cloud


class Polyline(NamedTuple):
    """N×D `points` in float64, each unlike the one before. If `closed`, the last is the first again."""

    points: np.ndarray
    closed: bool


def trace(curve: Curve, closed: bool | None = None) -> Polyline:
    """Follow a curve's cells, or else the order of its points.

    Args:
        closed: By default the cells say, and a bare list of points is judged as a coordinate table is.
    """
    shape = curve if isinstance(curve, Shape) else Shape(curve)
    shape = shape.boundary() if shape.kind == "domain" else shape
    if shape.kind == "surface":
        raise InputError("the square-root velocity metric is for curves, and this is a surface")
    if not 2 <= shape.dim <= _MOST_DIMENSIONS:
        raise InputError(
            f"a curve is N×D, a point in each row, with D from 2 to {_MOST_DIMENSIONS}: "
            f"not {tuple(shape.points.shape)}"
        )
    points = _coordinates(shape)
    if not (points != points[0]).any():
        raise InputError("the curve has zero length: all its points are the same")
    if shape.cells is None and len(points) <= 3 and shape.dim > 8:
        raise InputError(f"a curve is N×D, a point in each row: transpose this {tuple(points.shape)} array")
    if shape.cells is not None:
        shape, order = walk(shape)
        points = _coordinates(shape)[order]
    points = points[np.concatenate([[True], (points[1:] != points[:-1]).any(1)])]
    if len(points) < 2:
        raise InputError("the curve has zero length: all its cells have collapsed")
    extent = np.abs(points - points[0]).max()
    meets = np.abs(points[-1] - points[0]).max() <= 1e-12 * extent
    if closed is None:
        closed = bool(meets) or (shape.cells is None and _looks_closed((points - points[0]) / extent))
    if closed:
        points = np.concatenate([points[:-1] if meets else points, points[:1]])
    return Polyline(points, closed)


def is_flat(points: np.ndarray) -> bool:
    """Whether they are in the plane, which most formats store with z = 0."""
    return points.shape[1] <= 3 and not points[:, 2:].any()


def _coordinates(shape: Shape) -> np.ndarray:
    return shape.points.detach().to("cpu", torch.float64).numpy()


def _looks_closed(points: np.ndarray) -> bool:
    for most in _JUDGED:
        kept = np.linspace(0, len(points) - 1, min(len(points), most)).round().astype(int)
        if (kind := guess_kind(points[kept])) != "cloud":
            return kind == "closed"
    raise InputError(
        "the points look like a cloud: in their order they trace no curve. If they do, say if it is closed"
    )


def walk(shape: Shape, sewn: bool = False) -> tuple[Shape, np.ndarray]:
    """The shape, welded if it has to be, and its vertices' numbers along the cells.

    They run in the direction of the first cell, and a loop ends where it began.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import depth_first_order

    assert shape.cells is not None
    points, cells = _coordinates(shape), shape.cells.cpu().numpy()
    if (cells[1:, 0] == cells[:-1, 1]).all() and np.bincount(cells.ravel()).max() <= 2:
        return shape, np.concatenate([cells[0, :1], cells[:, 1]])
    if sewn:  # some files list a segment once in each direction
        cells = cells[np.sort(np.unique(np.sort(cells, 1), axis=0, return_index=True)[1])]
    degrees = np.bincount(cells.ravel(), minlength=len(points))
    pieces = len(np.unique(components(cells, len(points))[degrees > 0]))
    if pieces > 1 or degrees.max() > 2:
        if not sewn:  # only now, since a curve may touch itself
            return walk(welded(shape), sewn=True)
        if pieces > 1:
            raise InputError(f"the curve is in {pieces} pieces, and only one can be matched")
        raise InputError(
            f"the curve branches at {points[degrees.argmax()].tolist()}, where {degrees.max()} segments meet"
            ", and the square-root velocity metric takes no graphs"
        )
    ends = np.flatnonzero(degrees == 1)
    graph = coo_array((np.ones(len(cells)), cells.T), (len(points), len(points))).tocsr()
    order = depth_first_order(graph, ends[0] if len(ends) else cells[0, 0], False, False)
    order = order if len(ends) else np.r_[order, order[0]]
    forward = ((order[:-1] == cells[0, 0]) & (order[1:] == cells[0, 1])).any()
    return shape, order if forward else order[::-1]
