"""A manifold that is known only by points on it."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..errors import InputError
from ..shape import Shape
from .cloud import Cloud
from .geodesics import Geodesics
from .neighbours import distinct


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
        self.cloud = Cloud(array[self.first], dimension, neighbours)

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

    def _per_point(self, values: np.ndarray) -> Tensor:
        """Rows of `cloud` as rows of the given points."""
        return torch.from_numpy(values[self.index]).to(self.points)
