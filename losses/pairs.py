"""What every loss between shapes shares: batches, reduction, and a scale that is fixed once."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ..geometry import InputError, Shape
from ..geometry.shape import as_float
from ..geometry.varifold import ShapeBatch, check_alike

Shapes = Shape | Sequence[Shape] | ShapeBatch | Tensor | ArrayLike
Reduction = Literal["mean", "sum", "none"]


class PairLoss(nn.Module):
    """A loss between two shapes, or between two batches of shapes, pair by pair.

    A batch is a sequence of `Shape`s of any sizes or a `ShapeBatch`, and one shape stands for as many as the
    other side has. An N×D array is a point cloud, and a B×N×D array is a batch of them. A domain counts as
    its boundary.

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

    def distances(self, a: ShapeBatch, b: ShapeBatch, dtype: torch.dtype) -> Tensor:
        raise NotImplementedError

    def fit(self, shapes: Shapes) -> Self:
        """Take the scales that are still open from these shapes: a training set, say."""
        for name, value in self.scales.items():
            if value is None:
                self.scales[name] = self.default_scale(name, self._prepared(shapes))
        return self

    def forward(self, a: Shapes, b: Shapes) -> Tensor:
        left, right = self._batch(a), self._batch(b)
        left_is_one, right_is_one = _is_one(a), _is_one(b)
        if left_is_one != right_is_one:
            left = ShapeBatch(left.templates * len(right)) if left_is_one else left
            right = ShapeBatch(right.templates * len(left)) if right_is_one else right
        if len(left) != len(right):
            raise InputError(f"the batches differ in length: {len(left)} shapes against {len(right)}")
        check_alike(left.templates[0], right.templates[0])
        if None in self.scales.values():
            if torch.distributed.is_available() and torch.distributed.is_initialized():
                raise InputError(
                    "each rank would find its own scales: give them, or call fit(training_shapes)"
                )
            self.fit([*left, *right])

        dtype = torch.promote_types(torch.promote_types(left.points.dtype, right.points.dtype), torch.float32)
        values = self.distances(left, right, dtype)
        if self.reduction != "none" or (left_is_one and right_is_one):
            values = values.mean() if self.reduction == "mean" and len(left) > 1 else values.sum()
        return values.to(dtype)

    def _batch(self, shapes: Shapes) -> ShapeBatch:
        if isinstance(shapes, ShapeBatch) and not shapes.weighted:
            first = shapes.templates[0]
            if self.prepare(first) is first:  # and so are the others, which are of its kind
                return shapes
        return ShapeBatch(self._prepared(shapes))

    def _prepared(self, shapes: Any) -> list[Shape]:
        items = [shapes] if _is_one(shapes) else shapes
        batch = [self.prepare(item if isinstance(item, Shape) else Shape(item)) for item in items]
        if not batch:
            raise InputError("the batch is empty")
        return batch

    def get_extra_state(self) -> dict[str, Any]:
        return dict(self.scales)

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.scales = dict(state)


def widths(sigma: float | Sequence[float] | Tensor | None) -> tuple[float, ...] | None:
    """One width or several, as plain numbers."""
    return None if sigma is None else tuple(as_float(sigma).flatten().tolist())


def _is_one(shapes: Shapes) -> bool:
    """Whether this is just one shape, outside any batch."""
    return isinstance(shapes, Shape) or getattr(shapes, "ndim", None) == 2
