"""Shapes as measures on positions and directions, and the kernel metrics between them.

Kaltenmark, Charon and Charlier, "A general framework for curve and surface comparison and registration
with oriented varifolds", 2017:

    ⟨μ, ν⟩ = Σ_ij m_i n_j · exp(−|x_i − y_j|² / sigma²) · γ(u_i, v_j)
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self, get_args

import torch
from torch import Tensor

from .atoms import masses, mesh_atoms, roots
from .errors import InputError
from .kernels import Backend, gauss_distance
from .kernels.problem import Sizes
from .kernels.ragged import bounds, per_row
from .shape import Shape

Orientation = Literal["binet", "current", "gaussian"]


class ShapeBatch:
    """Shapes of one kind, laid end to end. Losses take it wherever they take a list of shapes.

    A list is packed anew in every call, and on a GPU that takes longer than the loss of small shapes. A batch
    is packed once, from the points as they are then, and moves by `with_points`.

    Attributes:
        points: The N×D points of all the shapes.
        cells: Their cells as rows of `points`, or None for clouds.
        counts: The number of points of each shape.
        sizes: The number of atoms of each shape.
        templates: The shapes as they were given, for their weights and fields.
        weighted: Whether any of them has weights.
    """

    def __init__(self, shapes: Iterable[Shape]) -> None:
        self.templates = shapes = list(shapes)
        if not shapes:
            raise InputError("the batch is empty")
        points: list[Tensor] = [shape.points for shape in shapes]
        cells: list[Any] = [shape.cells for shape in shapes]
        try:
            self.points = _join(points)
            self.cells = None if all(item is None for item in cells) else _join(cells)
        except (RuntimeError, TypeError):
            for shape in shapes:
                check_alike(shapes[0], shape)
            raise
        self.counts = self.sizes = tuple([item.shape[0] for item in points])
        self.weighted = any(shape.weights is not None for shape in shapes)
        if self.cells is not None:
            self.sizes = tuple([item.shape[0] for item in cells])
            if len(shapes) > 1:
                self.cells += per_row(self._starts(), self.sizes).unsqueeze(1)

    def with_points(self, points: Tensor) -> Self:
        """The same shapes on moved points, N×D like `points`. Gradients flow to them."""
        if (points.shape, points.device) != (self.points.shape, self.points.device):
            raise InputError(
                f"expected {tuple(self.points.shape)} points on {self.points.device}, "
                f"not {tuple(points.shape)} on {points.device}"
            )
        moved = copy(self)
        moved.points = points
        return moved

    def first_points(self) -> Tensor:
        """One point of each shape, B×D and without gradient."""
        points = self.points.detach()
        return points[:1] if len(self.counts) == 1 else points.index_select(0, self._starts())

    def _starts(self) -> Tensor:
        return bounds(self.counts, self.points.device)[:-1]

    def __len__(self) -> int:
        return len(self.templates)

    def __iter__(self) -> Iterator[Shape]:
        return map(Shape.with_points, self.templates, self.points.split(list(self.counts)))


def check_alike(a: Shape, b: Shape) -> None:
    """Refuse shapes that cannot be compared, or be in one batch."""
    if _sort(a) != _sort(b):
        devices = f"on {a.points.device} and {b.points.device}"
        raise InputError(f"{a} and {b}, {devices}, differ in kind, dimension or device")


class Varifold(NamedTuple):
    """A ragged batch of measures, written so that m_i n_j γ(u_i, v_j) = (a_i·b_j)^power times a Gaussian.

    Attributes:
        centres: M×D barycentres.
        vectors: The M×E rows a_i.
        power: 1 or 2.
        sizes: The number of atoms of each shape.
        extras: Further coordinates under Gaussians of width 1: directions and signals, over their widths.
    """

    centres: Tensor
    vectors: Tensor
    power: int
    sizes: Sizes
    extras: tuple[Tensor, ...] = ()

    def coordinates(self, sigma: float) -> Tensor:
        """The points on which one Gaussian of width `sigma` is the product of all the Gaussians."""
        return (
            torch.cat([self.centres, *(e * sigma for e in self.extras)], 1) if self.extras else self.centres
        )


def squared_distance(
    mu: Varifold, nu: Varifold, sigmas: Sequence[float], backend: Backend = "auto", scale: float = 1.0
) -> Tensor:
    """‖μ − ν‖² for each pair of the batch, summed over the widths and times `scale`, in float64."""
    first, *others = (
        gauss_distance(
            mu.coordinates(sigma),
            mu.vectors,
            nu.coordinates(sigma),
            nu.vectors,
            sigma,
            power=mu.power,
            x_sizes=mu.sizes,
            y_sizes=nu.sizes,
            backend=backend,
            scale=scale,
        )
        for sigma in sigmas
    )
    return sum(others, first)


@dataclass(frozen=True)
class VarifoldMetric:
    """The kernel metric between shapes. `losses.VarifoldLoss` describes the settings."""

    sigmas: tuple[float, ...]
    orientation: Orientation = "binet"
    direction_sigma: float = 1.0
    signal: str | None = None
    signal_sigma: float = 1.0
    backend: Backend = "auto"

    def __post_init__(self) -> None:
        if self.orientation not in get_args(Orientation):
            choices = ", ".join(get_args(Orientation))
            raise InputError(f"orientation must be one of {choices}, not {self.orientation!r}")
        widths = (*self.sigmas, self.direction_sigma, self.signal_sigma)
        if not self.sigmas or not all(0 < width < math.inf for width in widths):
            raise InputError(f"every sigma must be positive and finite, not {widths}")

    def squared_distance(
        self, a: ShapeBatch | Sequence[Shape], b: ShapeBatch | Sequence[Shape], dtype: torch.dtype
    ) -> Tensor:
        """Between a[k] and b[k] for each k, worked out in `dtype` and returned in float64.

        The shapes are all curves, all surfaces or all clouds, in one dimension.
        """
        a, b = (shapes if isinstance(shapes, ShapeBatch) else ShapeBatch(shapes) for shapes in (a, b))
        # Measured from a point of the shape and in about sigma, neither place nor unit costs any digits.
        unit = 2.0 ** round(math.log2(max(self.sigmas)))
        origins, weighted = b.first_points().to(dtype), a.weighted or b.weighted
        mu, nu = (self._varifold(batch, origins, unit, weighted) for batch in (a, b))
        scale = 1.0 if a.cells is None else unit ** (2 * a.cells.shape[1] - 2)
        return squared_distance(mu, nu, [sigma / unit for sigma in self.sigmas], self.backend, scale)

    def _varifold(self, batch: ShapeBatch, origins: Tensor, unit: float, weighted: bool) -> Varifold:
        """The shapes' atoms, measured from B×D `origins` (whose dtype they take) in lengths of `unit`."""
        points, cells, sizes = batch.points.to(origins.dtype), batch.cells, batch.sizes
        extras: tuple[Tensor, ...] = ()
        if self.signal is not None:
            values = _join([shape.signal(self.signal) for shape in batch.templates])
            extras = (values.to(points.dtype) / self.signal_sigma,)
        weights = None
        if weighted or cells is None:
            weights = _join([shape.factors() for shape in batch.templates]).to(points)[:, None]
            if cells is None:
                return Varifold((points - per_row(origins, sizes)) / unit, weights, 1, sizes, extras)

        binet = self.orientation == "binet"
        centres, vectors = mesh_atoms(points, cells, sizes, origins, unit, binet and weights is None)
        if self.orientation == "gaussian":
            directions = vectors / masses(vectors)
            extras += (directions / self.direction_sigma,)
            vectors = (vectors * directions).sum(1, keepdim=True)  # the mass, without its floor
        if weights is not None and binet:  # a root of the weights would have no gradient where they are 0
            root = roots(vectors)
            return Varifold(
                centres, (root[:, :, None] * root[:, None]).flatten(1) * weights, 1, sizes, extras
            )
        return Varifold(centres, vectors if weights is None else vectors * weights, 1 + binet, sizes, extras)


def _join(tensors: list[Tensor]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat(tensors)


def _sort(shape: Shape) -> tuple[Any, ...]:
    return shape.points.shape[1], None if shape.cells is None else shape.cells.shape[1], shape.points.device
