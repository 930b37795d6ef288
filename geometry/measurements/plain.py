"""Manifolds that need no kind of their own: a row of numbers is a point as it stands."""

import math
from typing import Any

import numpy as np
import torch

from .. import manifolds
from .kinds import Decoded, Numbers
from .sheet import Sheet


def plain_manifolds() -> dict[str, Any]:
    """By its name in lower case, each class of `geometry.manifolds` that has one fixed shape."""
    return {
        name.lower(): cls
        for name, cls in vars(manifolds).items()
        if isinstance(cls, type) and hasattr(cls, "shape")
    }


class Plain(Numbers):
    """The quantity's `unit` names the manifold."""

    def is_valid(self) -> bool:
        known = not self.order and self.quantity.unit in plain_manifolds()
        return known and math.prod(self.manifold().shape) == self.width

    def manifold(self) -> Any:
        return plain_manifolds()[self.quantity.unit]()

    def describe(self) -> str:
        return self.quantity.unit

    def decode(self, numbers: np.ndarray, sheet: Sheet) -> Decoded:
        manifold = self.manifold()
        points = torch.tensor(numbers).view(-1, *manifold.shape)
        projected = manifold.project(points)
        off = np.flatnonzero(~manifold.holds(points, projected).numpy()).tolist()
        return projected.numpy(), dict.fromkeys(off, f"it is no point of the manifold {self.quantity.unit}")

    def encode(self, points: np.ndarray, near: np.ndarray | None) -> np.ndarray:
        return points.reshape(len(points), -1)
