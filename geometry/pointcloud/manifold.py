"""A manifold that is known only by points on it."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..errors import InputError
from ..shape import Shape, as_float
from .cloud import Cloud
from .forms import OPERATORS, SCALAR, Operator, fibres
from .geodesics import Geodesics
from .neighbours import distinct, local_pca
from .piece import Piece, split
from .spectrum import Method, Spectrum, check_choice, check_request, lowest_modes
from .stencils import Stencils, strong_form


class SampledManifold(Geodesics):
    """Calculus on a bare point cloud, of any dimension in any space.

    Results have a row for each of the given points, repeats included, and keep their dtype, device and
    units. The work is done in float64 on the CPU, when it is first needed, and carries no gradient.

    Args:
        points: N×D coordinates, or a shape, whose cells are ignored.
        dimension: The manifold's own. Estimated unless given.
        neighbours: How many nearest points are searched for a point's neighbours.

    Attributes:
        cloud: The local geometry of the distinct points.
        index: For each given point, its row in `cloud`.
        first: For each row of `cloud`, the first given point that lies there.
    """

    def __init__(
        self, points: Shape | Tensor | ArrayLike, dimension: int | None = None, neighbours: int | None = None
    ) -> None:
        self.points = (points if isinstance(points, Shape) else Shape(points)).points.detach()
        array = Shape(self.points.cpu().double()).points.numpy()
        if dimension is not None and dimension not in range(1, array.shape[1] + 1):
            raise InputError(f"the dimension must be from 1 to {array.shape[1]}, not {dimension}")
        self.first, self.index = distinct(array)
        if len(self.first) < 9:
            raise InputError(f"too few points: {len(self.first)} distinct ones, where even a curve needs 9")
        self.cloud = Cloud(array[self.first], dimension and int(dimension), neighbours and int(neighbours))

    @property
    def dimension(self) -> int:
        return self.cloud.dimension

    @property
    def noise(self) -> float:
        """The typical distance of a point from the manifold."""
        return self.cloud.noise

    @property
    def pieces(self) -> Tensor:
        """The number of each point's connected piece, from 0."""
        return torch.from_numpy(self.cloud.pieces[self.index]).to(self.points.device, torch.long)

    @property
    def boundary(self) -> Tensor:
        """Whether each point lies on a rim: beside a gap with room for more than about 20 points."""
        return self._per_point(self._joined(lambda piece: piece.boundary)).bool()

    @property
    def weights(self) -> Tensor:
        """The length, area or volume that each point stands for. Repeats share theirs."""
        return self._per_point(self._joined(lambda piece: piece.weights) / np.bincount(self.index))

    def tangents(self, order: int | None = None) -> Tensor:
        """N×d×D orthonormal frames, with no common orientation.

        Args:
            order: 1 for local PCA, 2 to correct it for curvature. By default, as high as the data bear.
        """
        cloud = self.cloud
        if order not in (None, 1, 2):
            raise InputError(f"the order must be 1, 2 or None, not {order!r}")
        if order == 1:
            return self._per_point(local_pca(cloud.points, cloud.neighbours, cloud.dimension)[0])
        frames = cloud.charts.frames.copy()
        for piece in self._pieces if order is None else ():
            frames[piece.rows] = piece.stencils.frames
        return self._per_point(frames)

    def gradient(self, values: Tensor | ArrayLike) -> Tensor:
        """Of N×… values: N×…×D tangent vectors."""

        def work(stencils: Stencils, field: np.ndarray) -> np.ndarray:
            return np.einsum("na...,nai->n...i", stencils.derive(field), stencils.frames)

        return self._applied(work, values, vectors=False)

    def divergence(self, vectors: Tensor | ArrayLike) -> Tensor:
        """Of the tangent part of N×…×D vectors: N×… values."""

        def work(stencils: Stencils, field: np.ndarray) -> np.ndarray:
            frames = stencils.frames
            field = np.einsum("n...a,nai->n...i", np.einsum("n...i,nai->n...a", field, frames), frames)
            return np.einsum("na...i,nai->n...", stencils.derive(field), frames)

        return self._applied(work, vectors, vectors=True)

    def laplacian(self, field: Tensor | ArrayLike, operator: Operator = "laplace_beltrami") -> Tensor:
        """−div grad of N×… values, or a vector Laplacian of N×…×D vectors, at each point by itself."""
        check_choice("operator", operator, OPERATORS)

        def work(stencils: Stencils, values: np.ndarray) -> np.ndarray:
            basis = fibres(stencils.frames, operator)
            parts = basis @ values.reshape(len(values), -1, basis.shape[2]).swapaxes(1, 2)
            result = strong_form(stencils, operator) @ parts.reshape(-1, parts.shape[2])
            return (result.reshape(parts.shape).swapaxes(1, 2) @ basis).reshape(values.shape)

        return self._applied(work, field, vectors=operator != SCALAR)

    def spectrum(
        self,
        count: int = 30,
        operator: Operator = "laplace_beltrami",
        method: Method = "local",
        kernel: str = "gaussian",
        width: float | None = None,
    ) -> Spectrum:
        """The lowest eigenvalues and their modes, with natural conditions on any boundary.

        Args:
            count: How many.
            operator: "laplace_beltrami" on functions. On tangent fields, "bochner" is −div ∇u, "hodge" is
                dδ + δd, and "lichnerowicz" is −div(∇u + ∇uᵀ).
            method: "local" is sparse, and adapts its order to the data. "rbf" and "symmetric_rbf" are
                dense. "diffusion_maps" is the baseline.
            kernel: Of the RBF methods: "gaussian", "inverse_quadratic" or "matern".
            width: Of the kernel, in the points' units. By default it follows their spacing.
        """
        check_choice("operator", operator, OPERATORS)
        check_request(len(self.first), self.dimension, count, operator, method, kernel, width)
        values, fields, how = lowest_modes(
            self._pieces, len(self.first), count, operator, method, kernel, width
        )
        modes = self._per_point(fields[:, 0] if operator == SCALAR else fields.swapaxes(1, 2))
        return Spectrum(torch.from_numpy(values).to(self.points), modes, how)

    @cached_property
    def _pieces(self) -> list[Piece]:
        pieces = split(self.cloud, np.arange(len(self.first)))
        if 2 * sum(len(piece.rows) for piece in pieces) < len(self.first):
            raise InputError(
                f"the cloud falls into {self.cloud.pieces.max() + 1} pieces, mostly with too few points "
                f"for a manifold of dimension {self.dimension}: check the dimension, or give more neighbours"
            )
        return pieces

    def _joined(self, work: Callable[[Piece], np.ndarray]) -> np.ndarray:
        """The pieces' results in one array, which is zero on specks of too few points."""
        parts = [work(piece) for piece in self._pieces]
        whole = np.zeros((len(self.first), *parts[0].shape[1:]))
        whole[np.concatenate([piece.rows for piece in self._pieces])] = np.concatenate(parts)
        return whole

    def _applied(
        self, work: Callable[[Stencils, np.ndarray], np.ndarray], field: Tensor | ArrayLike, vectors: bool
    ) -> Tensor:
        array, (count, dim) = as_float(field).detach().cpu().double().numpy(), self.points.shape
        if array.shape[:1] != (count,) or (vectors and array.shape[1:][-1:] != (dim,)):
            wanted = f"vectors of {dim} coordinates" if vectors else "values"
            raise InputError(f"expected {wanted} at each of {count} points, not an array of {array.shape}")
        if not np.isfinite(array).all():
            raise InputError(f"the field is not finite at point {np.argwhere(~np.isfinite(array))[0, 0]}")
        # Repeated points count by their mean.
        sums = np.zeros((len(self.first), *array.shape[1:]))
        np.add.at(sums, self.index, array)
        means = (sums.T / np.bincount(self.index)).T
        return self._per_point(self._joined(lambda piece: work(piece.stencils, means[piece.rows])))

    def _per_point(self, values: np.ndarray) -> Tensor:
        """Rows of `cloud` as rows of the given points."""
        return torch.from_numpy(values[self.index]).to(self.points)
