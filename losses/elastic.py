"""The Sobolev metric between curves or surfaces in correspondence."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from ..geometry import InputError, Shape
from ..geometry.elastic.sobolev.metric import checked_weights, default_weights, shares
from ..geometry.kernels.ragged import item_totals
from ..geometry.varifold import ShapeBatch
from .pairs import PairLoss, Reduction


class SobolevLoss(PairLoss):
    """∫ a₀|v|² + a₁|dv|² + a₂|Δv|² of the displacement v = a − b, for pairs with the same cells.

    For close shapes it is the squared distance of `geometry.elastic.Sobolev`. Cells are taken as they are:
    seams are not welded, and a junction has no Δv, like a rim.

    Args:
        weights: a₀, a₁ and a₂. By default they come from the shapes' typical size (see `PairLoss.fit`), and
            a shift by h then costs h².
        at: Where the metric is taken. On the "target" b, the loss is convex in a, which may be degenerate.
            "path" averages over the straight path by Simpson's rule: it is symmetric, closer to the squared
            distance, and resists a collapse of cells.
        reduction: "mean" or "sum" over a batch, or "none" for one value a pair.
    """

    def __init__(
        self,
        weights: Sequence[float] | None = None,
        at: Literal["target", "path"] = "target",
        *,
        reduction: Reduction = "mean",
    ) -> None:
        super().__init__(reduction, weights=None if weights is None else checked_weights(weights))
        if at not in ("target", "path"):
            raise InputError(f"at must be target or path, not {at!r}")
        self.at = at

    def prepare(self, shape: Shape) -> Shape:
        if shape.cells is None:
            raise InputError("the Sobolev metric needs cells: give curves or surfaces as Shapes")
        return super().prepare(shape)

    def default_scale(self, name: str, shapes: list[Shape]) -> Any:
        return default_weights(shapes)

    def distances(self, a: ShapeBatch, b: ShapeBatch, dtype: torch.dtype) -> Tensor:
        assert a.cells is not None and b.cells is not None
        # Values are looked at on the CPU only, since a look at a GPU's tensor would stall it.
        if (a.counts, a.sizes) != (b.counts, b.sizes) or (a.cells.is_cpu and not a.cells.equal(b.cells)):
            raise InputError("the meshes do not correspond: each pair needs the same points and cells")
        x, y = a.points.to(dtype), b.points.to(dtype)
        v, rule = x - y, [(y, 1.0)] if self.at == "target" else [(y, 1 / 6), ((x + y) / 2, 2 / 3), (x, 1 / 6)]
        parts = [
            share * shares(points, b.cells, v, v, self.scales["weights"], b.sizes) for points, share in rule
        ]
        values = item_totals(torch.stack(parts, 1), b.counts)
        if values.is_cpu and values.isnan().any() and v.isfinite().all():
            raise InputError(
                f"a shape of pair {values.isnan().byte().argmax()} has collapsed to zero length or area"
            )
        return values
