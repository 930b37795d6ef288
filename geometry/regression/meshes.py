"""A spline's domain, cut into cells: each has K nodes, and the first of them is its anchor.

Within a cell the map is a combination of the nodes' logarithms from the anchor. Those are linear in the
inputs for a totally geodesic map, which therefore has no energy on any mesh.
"""

import math
from functools import reduce
from itertools import combinations_with_replacement
from typing import Protocol

import numpy as np
import torch
from scipy.interpolate import BSpline
from scipy.spatial import ConvexHull, KDTree
from torch import Tensor

from ..manifolds import Sphere


class Mesh(Protocol):
    """Attributes:
    nodes: Where they lie in the domain, numbered so that those of a cell are close in number.
    cells: C×K.
    bending: C×R×K. The squares of these combinations sum to ∫|∇dφ|².
    """

    nodes: Tensor
    cells: Tensor
    bending: Tensor

    def locate(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The cell of each of N points, and the N×K shares of its nodes there."""


class _Axis:
    """B-splines on one axis, which go on linearly beyond its ends. A cubic's knots may be uneven."""

    def __init__(self, breaks: np.ndarray, degree: int) -> None:
        self.breaks, self.degree = breaks, degree
        outward = np.arange(1, degree + 1)
        before, after = (breaks[1] - breaks[0]) * outward[::-1], (breaks[-1] - breaks[-2]) * outward
        knots = np.r_[breaks[0] - before, breaks, breaks[-1] + after]
        self.nodes = np.convolve(knots[1:-1], np.ones(degree) / degree, "valid")  # Greville's abscissae
        self._local = np.r_[1, 0, 2 : degree + 1]
        self.cells = np.arange(len(breaks) - 1)[:, None] + self._local
        # No two of a cell's B-splines are alike in number modulo degree + 1, so that many sums give all.
        self._sums = BSpline(knots, np.eye(degree + 1)[np.arange(len(self.nodes)) % (degree + 1)], degree)

    def locate(self, x: np.ndarray, derivative: int = 0) -> tuple[np.ndarray, np.ndarray]:
        inside = x.clip(self.breaks[0], np.nextafter(self.breaks[-1], -np.inf))
        cell = self.breaks.searchsorted(inside, "right") - 1
        values = self._sums(inside, derivative)
        if not derivative:
            values += (x - inside)[..., None] * self._sums(inside, 1)
        return cell, np.take_along_axis(values, self.cells[cell] % (self.degree + 1), -1)

    def at_gauss_points(self, derivative: int) -> np.ndarray:
        """C×G×K, times the roots of the quadrature weights."""
        points, weights = np.polynomial.legendre.leggauss(self.degree - 1)
        half = np.diff(self.breaks)[:, None] / 2
        values = self.locate(self.breaks[:-1, None] + half * (1 + points), derivative)[1]
        return values * np.sqrt(half * weights)[..., None]


class Lattice:
    """A box of tensor-product B-splines: cubic on a line, and quadratic in two or three dimensions."""

    def __init__(self, breaks: list[np.ndarray]) -> None:
        # The longest axis goes first, which makes the band of the equations narrowest.
        self._order = sorted(range(len(breaks)), key=lambda k: -len(breaks[k]))
        self._axes = axes = [_Axis(breaks[k], 3 if len(breaks) == 1 else 2) for k in self._order]
        grid = np.stack(np.meshgrid(*(axis.nodes for axis in axes), indexing="ij"), -1).reshape(-1, len(axes))
        self.nodes = torch.from_numpy(grid[:, np.argsort(self._order)])
        cells = np.zeros((1, 1), int)
        for axis in axes:
            cells = np.kron(cells * len(axis.nodes), np.ones_like(axis.cells)) + np.tile(
                axis.cells, cells.shape
            )
        entries = [
            reduce(np.kron, (axis.at_gauss_points(pair.count(k)) for k, axis in enumerate(axes)))
            * math.sqrt(len(set(pair)))
            for pair in combinations_with_replacement(range(len(axes)), 2)
        ]
        if (
            len(axes) == 3
        ):  # how the mixed entries vary across a cell; without it each corner could flap freely
            twist = reduce(np.kron, (axis.at_gauss_points(1) for axis in axes))
            entries.append(twist * math.hypot(*(axis.breaks[1] - axis.breaks[0] for axis in axes)) / 6**0.5)
        self.cells, self.bending = torch.from_numpy(cells), torch.from_numpy(np.concatenate(entries, 1))

    def locate(self, x: Tensor) -> tuple[Tensor, Tensor]:
        cell, shares = np.zeros(len(x), int), np.ones((len(x), 1))
        for k, axis in zip(self._order, self._axes, strict=True):
            own, values = axis.locate(x[:, k].numpy())
            cell, shares = (
                cell * len(axis.cells) + own,
                (shares[:, :, None] * values[:, None]).reshape(len(x), -1),
            )
        return torch.from_numpy(cell), torch.from_numpy(shares)


class Globe:
    """Nearly regular triangles on the unit sphere. A cell is a node with its whole ring."""

    def __init__(self, points: np.ndarray, faces: np.ndarray) -> None:
        rings: list[set[int]] = [set() for _ in points]
        for face in faces.tolist():
            for node in face:
                rings[node].update(face)
        inner = np.bincount(faces.ravel(), minlength=len(points)) == np.array(list(map(len, rings))) - 1
        cells = [[k, *sorted(rings[k] - {k}), k][:7] for k in np.flatnonzero(inner)]  # a ring may have five
        self.nodes, self.cells = torch.from_numpy(points), torch.tensor(cells)
        self._faces, self._cell = faces[inner[faces].all(1)], inner.cumsum() - 1
        self._centres = KDTree(points[self._faces].mean(1))

        u, v = self._charted(self.cells[:, :1], self.nodes[self.cells]).unbind(2)
        size = u.abs().max()
        u, v = u / size, v / size
        taylor = torch.stack([u * u / 2, v * v / 2, u * v / 2**0.5, u, v], 2)
        a, b, c = points[faces].transpose(1, 0, 2)
        volumes = np.abs((a * np.cross(b - a, c - a)).sum(1))
        angles = 2 * np.arctan2(volumes, 1 + (a * b + b * c + c * a).sum(1))  # the spherical areas
        areas = torch.from_numpy(np.bincount(faces.ravel(), angles.repeat(3) / 3)[inner])
        self.bending = torch.linalg.pinv(taylor)[:, :3] * areas.sqrt()[:, None, None] / size**2

    def _charted(self, anchors: Tensor, points: Tensor) -> Tensor:
        sphere, at = Sphere(2), self.nodes[anchors]
        return sphere.coordinates(at, sphere.frame(at), sphere.log(at, points))

    def locate(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Barycentric shares in the normal coordinates of a corner."""
        near = torch.from_numpy(self._faces[self._centres.query(x.numpy(), 4)[1]])
        sides = self._charted(near[..., :1], self.nodes[near[..., 1:]])
        shares = torch.linalg.solve(sides.mT, self._charted(near[..., :1], x[:, None, None]).mT)[..., 0]
        shares = torch.cat([1 - shares.sum(2, keepdim=True), shares], 2)
        best = torch.arange(len(x)), shares.amin(2).argmax(1)
        corners, shares = near[best], shares[best]
        cell = torch.from_numpy(self._cell)[corners[:, 0]]
        is_corner = self.cells[cell][:, :, None] == corners[:, None]
        return cell, (is_corner * shares[:, None] / is_corner.sum(1, keepdim=True)).sum(2)


def cap(centre: Tensor, radius: float, cell: float) -> tuple[np.ndarray, np.ndarray]:
    """The points and faces of a hexagonal lattice round a centre, whose inner faces cover the radius."""
    sphere, reach = Sphere(2), radius / cell + 2.2
    steps = np.arange(-math.ceil(1.2 * reach), math.ceil(1.2 * reach) + 1)
    i, j = np.meshgrid(steps, steps, indexing="ij")
    plane, k = np.stack([i * 3**0.5 / 2, j + i / 2], 2).reshape(-1, 2), np.arange(i.size).reshape(i.shape)
    faces = np.stack([k[:-1, :-1], k[1:, :-1], k[:-1, 1:], k[1:, :-1], k[:-1, 1:], k[1:, 1:]], 2).reshape(
        -1, 3
    )
    used, faces = np.unique(faces[(np.hypot(*plane.T) <= reach)[faces].all(1)], return_inverse=True)
    return sphere.exp(
        centre, torch.from_numpy(cell * plane[used]) @ sphere.frame(centre)
    ).numpy(), faces.reshape(-1, 3)


def icosphere(cuts: int) -> tuple[np.ndarray, np.ndarray]:
    """The points, from south to north, and the faces of an icosahedron with each edge cut into `cuts`."""
    golden = (1 + 5**0.5) / 2
    corners = np.array([np.roll([0, a, b * golden], k) for a in (1, -1) for b in (1, -1) for k in range(3)])
    shares = np.array([(i, j, cuts - i - j) for i in range(cuts + 1) for j in range(cuts + 1 - i)])
    exact = np.unique((shares @ np.eye(12, dtype=int)[ConvexHull(corners).simplices]).reshape(-1, 12), axis=0)
    points = exact @ corners
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    points = points[points[:, 2].argsort(kind="stable")]
    return points, ConvexHull(points).simplices
