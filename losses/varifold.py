"""The varifold distance between curves, graphs or surfaces."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from ..geometry import Shape
from ..geometry.kernels import Backend
from ..geometry.measure import typical_radius
from ..geometry.varifold import Orientation, ShapeBatch, VarifoldMetric
from .pairs import PairLoss, Reduction, widths

_metric = lru_cache(maxsize=64)(VarifoldMetric)  # so that its settings are not checked in every call


class VarifoldLoss(PairLoss):
    """The squared varifold distance ‖μ_a − μ_b‖², which needs no correspondence (Kaltenmark et al., 2017).

        ⟨μ_a, μ_b⟩ = Σ_ij m_i n_j · exp(−|x_i − y_j|² / sigma²) · γ(u_i, v_j)

    over cells with barycentre x, length or area m, and unit tangent or normal u.

    Args:
        sigma: The width in the shapes' units, or several whose distances are added. The default is half
            the shapes' typical radius (see `PairLoss.fit`).
        orientation: γ. "binet" is ⟨u,v⟩², blind to orientation; "current" is ⟨u,v⟩; "gaussian" is
            exp(−|u − v|² / direction_sigma²).
        direction_sigma: The width of the "gaussian" orientation.
        signal: The name of a point or cell field f. It adds the factor exp(−|f_i − f_j|² / signal_sigma²).
        signal_sigma: The default is the standard deviation of the signal.
        reduction: "mean" or "sum" over a batch, or "none" for one value a pair.
        backend: Of the kernel sums.
    """

    def __init__(
        self,
        sigma: float | Sequence[float] | Tensor | None = None,
        orientation: Orientation = "binet",
        *,
        direction_sigma: float = 1.0,
        signal: str | None = None,
        signal_sigma: float | None = None,
        reduction: Reduction = "mean",
        backend: Backend = "auto",
    ) -> None:
        super().__init__(reduction, sigma=widths(sigma), signal_sigma=1.0 if signal is None else signal_sigma)
        self.orientation, self.direction_sigma = orientation, direction_sigma
        self.signal, self.backend = signal, backend
        self._metric()  # a bad setting fails here, and not in the first step of training

    def _metric(self) -> VarifoldMetric:
        sigma, signal_sigma = self.scales["sigma"], self.scales["signal_sigma"]
        return _metric(
            (1.0,) if sigma is None else tuple(sigma),
            self.orientation,
            self.direction_sigma,
            self.signal,
            1.0 if signal_sigma is None else signal_sigma,
            self.backend,
        )

    def default_scale(self, name: str, shapes: list[Shape]) -> Any:
        if name == "sigma":
            return (typical_radius(shapes) / 2,)
        values = torch.cat([shape.signal(str(self.signal)).detach() for shape in shapes])
        return float(values.var(0, correction=0).sum().sqrt()) or 1.0

    def distances(self, a: ShapeBatch, b: ShapeBatch, dtype: torch.dtype) -> Tensor:
        return self._metric().squared_distance(a, b, dtype)
