"""Templates: fixed shapes against which others are measured."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .shape import Kind, Shape
from .topology import edges


class Template(NamedTuple):
    points: Tensor  # V×D
    cells: Tensor  # M×2 or M×3; for a cloud V×1, the points themselves
    edges: Tensor  # E×2, which join all of it


def from_shape(shape: Shape) -> Template:
    """A cloud is joined to its nearest neighbours."""
    points = shape.points.float()
    if shape.cells is not None:
        return Template(points, shape.cells, torch.from_numpy(edges(shape.cells.numpy())))
    nearest = torch.cdist(points, points).topk(min(7, len(points)), largest=False).indices
    own = torch.arange(len(points))[:, None]
    pairs = torch.stack([own.expand_as(nearest), nearest], 2).flatten(0, 1)
    return Template(points, own, torch.from_numpy(edges(pairs.numpy())))


def shells(kind: Kind, dim: int, vertices: int) -> Template:
    """Nested circles or spheres round the unit one, so that every part of a shape lies near some cell."""
    from scipy.spatial import ConvexHull

    radii = [0.4, 0.8, 1.2, 1.6] if dim == 2 else [0.5, 1.0, 1.5]
    count = max(vertices // len(radii), 4)
    if dim == 2:
        angles = np.arange(count) * 2 * np.pi / count
        points = np.stack([np.cos(angles), np.sin(angles)], 1)
    else:  # Fibonacci's spiral
        heights, angles = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * np.pi * (3 - 5**0.5)
        points = np.c_[np.sqrt(1 - heights**2)[:, None] * np.c_[np.cos(angles), np.sin(angles)], heights]
    hull = ConvexHull(points).simplices.astype(np.int64)
    own = np.arange(count)[:, None]
    cells = {"cloud": own, "curve": edges(hull), "surface": hull}[kind]
    starts = count * np.arange(len(radii))
    links = [edges(hull) + start for start in starts] + [
        np.c_[own, own + count] + start for start in starts[:-1]
    ]
    return Template(
        torch.from_numpy(np.vstack([radius * points for radius in radii])).float(),
        torch.from_numpy(np.vstack([cells + start for start in starts])),
        torch.from_numpy(np.vstack(links)),
    )


def modes(template: Template, count: int) -> Tensor:
    """V×`count` smoothest functions on the vertices: eigenvectors of the graph Laplacian, of mean square 1.

    Columns past the V-th are 0.
    """
    size = len(template.points)
    adjacency = torch.zeros(size, size, dtype=torch.float64)
    adjacency[tuple(template.edges.T)] = 1
    adjacency = adjacency + adjacency.T
    vectors = torch.linalg.eigh(adjacency.sum(1).diag() - adjacency).eigenvectors[:, :count]
    return torch.nn.functional.pad(vectors.float() * size**0.5, (0, max(count - size, 0)))
