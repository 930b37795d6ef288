"""What every loss between shapes shares: batches, reduction, and a scale that is fixed once."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ..geometry import InputError, Shape
from ..geometry.shape import as_float

Shapes = Shape | Sequence[Shape] | Tensor | ArrayLike
Reduction = Literal["mean", "sum", "none"]


class PairLoss(nn.Module):
    """A loss between two shapes, or between two batches of shapes, pair by pair.

    A batch is a sequence of `Shape`s of any sizes, and one shape stands for as many as the other side has.
    An N×D array is a point cloud, and a B×N×D array is a batch of them. A domain counts as its boundary.

    Attributes:
        scales: The widths in use, by name. One that was left to the data is None until `fit` or the first
            call fixes it. They are part of the `state_dict`.
    """

    def __init__(self, reduction: Reduction, **scales: Any) -> None:
        super().__init__()
        if reduction not in ("mean", "sum", "none"):
            raise InputError(f"reduction must be mean, sum or none, not {reduction!r}")
        self.reduction, self.scales = reduction, scales

    def prepare(self, shape: Shape) -> Shape:
        """What of a shape is compared."""
        return shape.boundary() if shape.kind == "domain" else shape

    def default_scale(self, name: str, shapes: list[Shape]) -> Any:
        raise NotImplementedError

    def distances(self, a: list[Shape], b: list[Shape], dtype: torch.dtype) -> Tensor:
        raise NotImplementedError

    def fit(self, shapes: Shapes) -> Self:
        """Take the scales that are still open from these shapes: a training set, say."""
        for name, value in self.scales.items():
            if value is None:
                self.scales[name] = self.default_scale(name, self._batch(shapes)[0])
        return self

    def forward(self, a: Shapes, b: Shapes) -> Tensor:
        (left, left_is_one), (right, right_is_one) = self._batch(a), self._batch(b)
        left = left * len(right) if left_is_one else left
        right = right * len(left) if right_is_one else right
        if len(left) != len(right):
            raise InputError(f"the batches differ in length: {len(left)} shapes against {len(right)}")
        first, dtype = left[0], left[0].points.dtype
        sort = _sort(first)
        for shape in left + right:
            if _sort(shape) != sort:
                devices = f"on {first.points.device} and {shape.points.device}"
                raise InputError(f"{first} and {shape}, {devices}, differ in kind, dimension or device")
            if shape.points.dtype != dtype:
                dtype = torch.promote_types(dtype, shape.points.dtype)
        if None in self.scales.values():
            if torch.distributed.is_available() and torch.distributed.is_initialized():
                raise InputError(
                    "each rank would find its own scales: give them, or call fit(training_shapes)"
                )
            self.fit(left + right)

        dtype = torch.promote_types(dtype, torch.float32)
        values = self.distances(left, right, dtype)
        if self.reduction != "none" or (left_is_one and right_is_one):
            values = values.mean() if self.reduction == "mean" and len(left) > 1 else values.sum()
        return values.to(dtype)

    def _batch(self, shapes: Any) -> tuple[list[Shape], bool]:
        """The shapes as a list, and whether there was just one, outside any list."""
        is_one = isinstance(shapes, Shape) or getattr(shapes, "ndim", None) == 2
        batch = [
            item if isinstance(item, Shape) else Shape(item) for item in ([shapes] if is_one else shapes)
        ]
        if not batch:
            raise InputError("the batch is empty")
        return list(map(self.prepare, batch)), is_one

    def get_extra_state(self) -> dict[str, Any]:
        return dict(self.scales)

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.scales = dict(state)


def widths(sigma: float | Sequence[float] | Tensor | None) -> tuple[float, ...] | None:
    """One width or several, as plain numbers."""
    return None if sigma is None else tuple(as_float(sigma).flatten().tolist())


def _sort(shape: Shape) -> tuple[Any, ...]:
    return shape.points.shape[1], None if shape.cells is None else shape.cells.shape[1], shape.points.device
