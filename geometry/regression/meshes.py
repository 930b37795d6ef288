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
    """The unit sphere as an icosahedron with each edge cut into `cuts`. A cell is a node with its ring."""

    def __init__(self, cuts: int) -> None:
        points = _icosphere(cuts)
        self._faces = ConvexHull(points).simplices
        self._centres = KDTree(points[self._faces].mean(1))
        self._inverses = np.linalg.inv(points[self._faces])
        rings: list[set[int]] = [set() for _ in points]
        for face in self._faces.tolist():
            for node in face:
                rings[node].update(face)
        cells = [[k, *sorted(ring - {k}), k][:7] for k, ring in enumerate(rings)]  # twelve rings have five
        self.nodes, self.cells = torch.from_numpy(points), torch.tensor(cells)

        sphere, anchors = Sphere(2), self.nodes[:, None]
        u, v = sphere.coordinates(
            anchors, sphere.frame(anchors), sphere.log(anchors, self.nodes[self.cells])
        ).unbind(2)
        taylor = torch.stack([u * u / 2, v * v / 2, u * v / 2**0.5, u, v], 2)
        areas = np.bincount(self._faces.ravel(), np.abs(np.linalg.det(points[self._faces])).repeat(3))
        self.bending = (
            torch.linalg.pinv(taylor)[:, :3]
            * torch.from_numpy(4 * np.pi * areas / areas.sum()).sqrt()[:, None, None]
        )

    def locate(self, x: Tensor) -> tuple[Tensor, Tensor]:
        near = self._centres.query(x.numpy(), 4)[1]
        shares = np.einsum("ni,nfij->nfj", x.numpy(), self._inverses[near])
        rows, best = np.arange(len(x)), shares.min(2).argmax(1)
        corners, shares = self._faces[near[rows, best]], shares[rows, best]
        cell = corners[rows, shares.argmax(1)]
        is_corner = self.cells.numpy()[cell][:, :, None] == corners[:, None]
        ring = (is_corner * shares[:, None] / is_corner.sum(1, keepdims=True)).sum(2)
        return torch.from_numpy(cell), torch.from_numpy(ring / ring.sum(1, keepdims=True))


def _icosphere(cuts: int) -> np.ndarray:
    """Its 10·cuts² + 2 points, from south to north."""
    golden = (1 + 5**0.5) / 2
    corners = np.array([np.roll([0, a, b * golden], k) for a in (1, -1) for b in (1, -1) for k in range(3)])
    shares = np.array([(i, j, cuts - i - j) for i in range(cuts + 1) for j in range(cuts + 1 - i)])
    exact = np.unique((shares @ np.eye(12, dtype=int)[ConvexHull(corners).simplices]).reshape(-1, 12), axis=0)
    points = exact @ corners
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points[points[:, 2].argsort(kind="stable")]
