"""A manifold that is known only by points on it."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from torch import Tensor

from ..errors import InputError
from ..progress import working
from ..shape import Shape, as_float
from .eigen import Modes, normalised
from .even import even_cloud
from .fits import orthonormal
from .forms import OPERATORS, SCALAR, Operator, fibres
from .geodesics import Geodesics
from .neighbours import distinct, local_pca, nearest
from .patches import carried, tangents
from .piece import Piece, split
from .spectrum import Method, Spectrum, check_choice, check_request, lowest_modes
from .stencils import Stencils, strong_form


class SampledManifold(Geodesics):
    """Calculus on a bare point cloud, of any dimension in any space.

    Results have a row for each of the given points, repeats included, and keep their dtype, device and
    units. The work is done in float64 on the CPU, when it is first needed, and carries no gradient.

    Args:
        points: N×D coordinates, or a shape, whose cells are ignored.
        dimension: The manifold's own. Estimated unless given. It also says whether lines that run side by
            side are curves or the scan of a surface.
        neighbours: How many nearest points are searched for a point's neighbours.

    Attributes:
        cloud: The local geometry of the distinct points. Where those lie in clumps, on scan lines or in a
            thick layer, it is of an even sample, from which results are interpolated.
        index: For each given point, the row of `cloud` that stands for it.
        first: For each distinct point, the first given one that lies there.
    """

    @working("Fitting the manifold")
    def __init__(
        self, points: Shape | Tensor | ArrayLike, dimension: int | None = None, neighbours: int | None = None
    ) -> None:
        self.points = (points if isinstance(points, Shape) else Shape(points)).points.detach()
        array = Shape(self.points.cpu().double()).points.numpy()
        if dimension is not None and dimension not in range(1, array.shape[1] + 1):
            raise InputError(f"the dimension must be from 1 to {array.shape[1]}, not {dimension}")
        self.first, self._repeats = distinct(array)
        if len(self.first) < 9:
            raise InputError(f"too few points: {len(self.first)} distinct ones, where even a curve needs 9")
        self._given = array[self.first]
        dimension, neighbours = dimension and int(dimension), neighbours and int(neighbours)
        self.cloud, sample = even_cloud(self._given, dimension, neighbours)
        self._mix, self._resampled = sample.mix, sample.points is not self._given
        self.index = self._repeats
        if self._resampled:
            self.index = nearest(sample.tree, self._given, 1)[1][self._repeats, 0]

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
        weights = self._joined(lambda piece: piece.weights)
        counts = np.bincount(self.index, minlength=len(weights))
        if not counts.all():  # Points that were added between scan lines pass theirs on.
            used = np.flatnonzero(counts)
            heirs = used[KDTree(self.cloud.points[used]).query(self.cloud.points)[1]]
            weights = np.bincount(heirs, weights, len(weights))
        return self._per_point(weights / counts.clip(1))

    def tangents(self, order: int | None = None) -> Tensor:
        """N×d×D orthonormal frames, with no common orientation.

        Args:
            order: 1 for local PCA, 2 to correct it for curvature. By default, as high as the data bear.
        """
        cloud = self.cloud
        if order not in (None, 1, 2):
            raise InputError(f"the order must be 1, 2 or None, not {order!r}")
        if order == 1:
            return self._frames(local_pca(cloud.points, cloud.neighbours, cloud.dimension)[0])
        frames = cloud.charts.frames.copy()
        for piece in self._pieces if order is None else ():
            frames[piece.rows] = piece.stencils.frames
        return self._frames(frames)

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

    @working("Solving for modes")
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
        total = len(self.cloud.points)
        check_request(total, self.dimension, count, operator, method, kernel, width)
        values, fields, how = lowest_modes(self._pieces, total, count, operator, method, kernel, width)
        fields = self._interpolated(fields)
        if self._resampled:
            fields = normalised(Modes(values, fields, how), self.weights.cpu().numpy()).fields
        modes = self._like(fields[:, 0] if operator == SCALAR else fields.swapaxes(1, 2))
        return Spectrum(torch.from_numpy(values).to(self.points), modes, how)

    @cached_property
    def _pieces(self) -> list[Piece]:
        pieces = split(self.cloud, np.arange(len(self.cloud.points)))
        if 2 * sum(len(piece.rows) for piece in pieces) < len(self.cloud.points):
            raise InputError(
                f"the cloud falls into {self.cloud.pieces.max() + 1} pieces, mostly with too few points "
                f"for a manifold of dimension {self.dimension}: check the dimension, or give more neighbours"
            )
        return pieces

    def _joined(self, work: Callable[[Piece], np.ndarray]) -> np.ndarray:
        """The pieces' results in one array, which is zero on specks of too few points."""
        parts = [work(piece) for piece in self._pieces]
        whole = np.zeros((len(self.cloud.points), *parts[0].shape[1:]))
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
        sums = np.zeros((len(self.first), array[0].size))
        np.add.at(sums, self._repeats, array.reshape(count, -1))
        means = (self._mix @ (sums / np.bincount(self._repeats)[:, None])).reshape(-1, *array.shape[1:])
        results = self._joined(lambda piece: work(piece.stencils, means[piece.rows]))
        return self._like(self._interpolated(results))

    def _interpolated(self, field: np.ndarray) -> np.ndarray:
        """A smooth field on `cloud`, at the given points."""
        if not self._resampled:
            return field[self.index]
        return carried(self._smooth, field, self._at(np.arange(len(self.index))))

    def _frames(self, frames: np.ndarray) -> Tensor:
        """Frames on `cloud`, turned into the tangent spaces at the given points."""
        if not self._resampled:
            return self._per_point(frames)
        there = tangents(self._smooth, self._at(np.arange(len(self.index))))
        here = self._smooth.charts.frames[self.index]
        frames = frames[self.index]
        return self._like(orthonormal(frames + frames @ here.swapaxes(1, 2) @ (there - here)))

    def _per_point(self, values: np.ndarray) -> Tensor:
        """Rows of `cloud` as rows of the given points."""
        return self._like(values[self.index])
