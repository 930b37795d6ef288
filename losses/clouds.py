"""Distances between point clouds."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from functools import cache
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from ..geometry import InputError, Shape
from ..geometry.kernels import Backend
from ..geometry.kernels.backends import matmul_dtype
from ..geometry.measure import typical_radius
from ..geometry.varifold import ShapeBatch
from .pairs import PairLoss, Reduction
from .varifold import VarifoldLoss


def _cloud(shape: Shape) -> Shape:
    """The shape's points as a probability measure: weights are relative, and cells play no part."""
    if shape.cells is not None:
        return Shape(shape.points)
    if shape.weights is None:
        return shape
    if shape.weights.is_cpu and not shape.weights.any():
        raise InputError("a cloud's weights must not all be 0")
    return Shape(shape.points, weights=shape.weights / shape.weights.sum())


@cache
def _samples_loss() -> Any:
    """GeomLoss imports KeOps where it finds it, which prints and, beside a GPU, compiles."""
    from ..geometry.kernels._keops import compiling

    with compiling() if find_spec("pykeops") else nullcontext():
        from geomloss import SamplesLoss
    return SamplesLoss


class MMDLoss(VarifoldLoss):
    """The squared maximum mean discrepancy under the kernel exp(−|x − y|² / sigma²).

    It is the varifold distance without directions, between clouds of total weight 1 in any dimension. A
    shape with cells counts as its points. The arguments are those of `VarifoldLoss`.
    """

    def __init__(
        self,
        sigma: float | Sequence[float] | Tensor | None = None,
        *,
        reduction: Reduction = "mean",
        backend: Backend = "auto",
    ) -> None:
        super().__init__(sigma, reduction=reduction, backend=backend)

    def prepare(self, shape: Shape) -> Shape:
        return _cloud(shape)


class SinkhornLoss(PairLoss):
    """The debiased Sinkhorn divergence (Feydy et al., 2019) for the cost |x − y|² / 2, from GeomLoss.

    As `blur` falls, it tends to half the squared Wasserstein distance between clouds of total weight 1. A
    shape with cells counts as its points. Beyond 5,000 × 5,000 points GeomLoss turns to KeOps.

    Args:
        blur: The smallest length that counts. The default is a twentieth of the clouds' typical radius.
        scaling: The ratio of one blur to the next, from the diameter down. Nearer 1 is slower and more exact.
        reduction: "mean" or "sum" over a batch, or "none" for one value a pair.
    """

    def __init__(
        self, blur: float | None = None, *, scaling: float = 0.8, reduction: Reduction = "mean"
    ) -> None:
        if not (0 < scaling < 1 and (blur is None or 0 < blur < math.inf)):
            raise InputError(f"blur must be positive and scaling between 0 and 1, not {blur} and {scaling}")
        super().__init__(reduction, blur=blur)
        self.scaling = scaling

    def prepare(self, shape: Shape) -> Shape:
        return _cloud(shape)

    def default_scale(self, name: str, shapes: list[Shape]) -> Any:
        return typical_radius(shapes) / 20

    def distances(self, a: ShapeBatch, b: ShapeBatch, dtype: torch.dtype) -> Tensor:
        dtype = matmul_dtype(dtype, a.points.device)
        # GeomLoss switches gradients on when it ends, whatever they were before.
        with torch.autocast(a.points.device.type, enabled=False):
            values = []
            for pair in zip(a, b, strict=True):
                with torch.set_grad_enabled(torch.is_grad_enabled()):
                    values.append(self._divergence(*pair, dtype=dtype))
        return torch.stack(values)

    def _divergence(self, a: Shape, b: Shape, dtype: torch.dtype) -> Tensor:
        # GeomLoss expands |x − y|², which cancels far from the origin.
        blur, origin = self.scales["blur"], b.points.detach().to(dtype).mean(0)
        x, y = ((shape.points.to(dtype) - origin) / blur for shape in (a, b))
        lowest, highest = torch.cat([x, y]).detach().aminmax(dim=0)
        diameter = max(float((highest - lowest).norm()), 2.0)
        backend = "tensorized" if len(x) * len(y) <= 5000**2 else "online"
        solver = _samples_loss()(
            "sinkhorn", blur=1.0, diameter=diameter, scaling=self.scaling, backend=backend
        )
        value = solver(a.factors().to(dtype), x, b.factors().to(dtype), y) * blur**2
        return value - value.detach().clamp(max=0)  # never negative, and the gradient is left as it is
