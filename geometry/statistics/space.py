"""What the statistics ask of a space."""

from typing import Any, Protocol

from torch import Tensor


class Space(Protocol):
    """A point may be any object. Tangent vectors are tensors, and several of them are stacked in front."""

    def exp(self, x: Any, v: Tensor, /) -> Any:
        """The end of the geodesic from x with velocity v."""

    def log(self, x: Any, y: Any, /) -> Tensor:
        """The velocities that lead from x to each of the points y."""

    def inner(self, x: Any, u: Tensor, v: Tensor, /) -> Tensor:
        """The metric at x."""

    def transport(self, x: Any, v: Tensor, w: Tensor, /) -> Tensor:
        """Carry w in parallel along t ↦ exp(x, tv), from t = 0 to 1."""
