"""The targets of a case, by a Gaussian process between principal components."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from ..gaussian_process import GaussianProcess, Response
from .codes import principal
from .fields import Codes


class Kriging(nn.Module):
    """It keeps the codes of the training cases, and is tuned on them by leave-one-out.

    Attributes:
        stretch: A factor on each of the shape's components. Fine detail may matter more than its size says.
    """

    shape: Tensor
    inputs: Tensor
    parameters_: Tensor
    stretch: Tensor
    values: Tensor
    logs: Tensor
    mean: Tensor
    modes: Tensor

    def __init__(self, response: Response = "nonlinear") -> None:
        super().__init__()
        self.response = response
        for name in ("shape", "inputs", "parameters_", "stretch", "values", "mean", "modes"):
            self.register_buffer(name, torch.empty(0))
        self.register_buffer("logs", torch.empty(0, dtype=torch.float64))

    def fit(self, codes: Codes, rows: Tensor) -> None:
        """`rows` is B×K, in the norm that is to be small."""
        self.shape, self.inputs, self.parameters_ = (code.contiguous().clone() for code in codes)
        self.mean = rows.mean(0) * (self.response != "linear")
        self.modes = principal(rows - self.mean, 256, 1e-5)[0]
        self.values = (rows - self.mean) @ self.modes.T
        sizes = codes.shape.square().mean(0).sqrt().clamp(min=1e-30)
        tried = {sizes**-power: self._process(sizes**-power) for power in (0, 0.5, 0.75)}
        self.stretch = min(tried, key=lambda stretch: tried[stretch].error)
        self.logs = tried[self.stretch].logs

    def _process(self, stretch: Tensor, logs: Tensor | None = None) -> GaussianProcess:
        groups = Codes(self.shape * stretch, self.inputs, self.parameters_).groups
        return GaussianProcess(groups, self.inputs, self.values, self.response, thorough=True, logs=logs)

    @cached_property
    def _tuned(self) -> GaussianProcess:
        return self._process(self.stretch, self.logs)

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        vars(self).pop("_tuned", None)
        return super()._apply(*args, **kwargs)

    def forward(self, codes: Codes) -> Tensor:
        groups = codes._replace(shape=codes.shape * self.stretch).groups
        return self.mean + self._tuned(groups, codes.inputs).float() @ self.modes
