"""A trained map between manifolds, as users hold it."""

import os

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..geometry import read_table
from ..geometry.precision import in_float32
from ..geometry.shape import as_float
from .locate import Locate
from .networks.eells import EellsNetwork
from .trained import Trained

Inputs = Tensor | ArrayLike | str | os.PathLike[str]


class MapModel(Trained):
    """Its methods take N points of the domain, or a table with the input columns of the training table."""

    network: EellsNetwork
    task: Locate

    @in_float32()
    def forward(self, x: Tensor) -> Tensor:
        """N points of the target, in float64 and differentiable in x."""
        return self.task.points(self.network(self.network.scaled(x), slice(1))[0])

    def points(self, inputs: Inputs) -> Tensor:
        if isinstance(inputs, str | os.PathLike):
            quantity = self.network.intake.inputs
            return quantity.read(read_table(inputs, expect=quantity.columns))
        return self.network.domain.checked(as_float(inputs).detach().cpu().double())

    @torch.no_grad()
    def predict(self, inputs: Inputs) -> Tensor:
        device = self.network.low.device
        return torch.cat([self(part.to(device)).cpu() for part in self.points(inputs).split(4096)])

    def warnings(self, inputs: Inputs) -> list[str]:
        """For each point, whether it lies outside the range of the training inputs, or "" if not."""
        x, low, high = self.points(inputs), self.network.low.cpu(), self.network.high.cpu()
        margin = 0.05 * (high - low)
        outside = ((x < low - margin) | (x > high + margin)).any(1)
        return ["it lies outside the range of the training inputs" * flag for flag in outside.tolist()]

    def probe(self) -> Tensor:
        shares = torch.linspace(0.1, 0.8, 4 * len(self.network.low)).view(4, -1).to(self.network.low)
        return self.predict(self.network.domain.project(self.network.low.lerp(self.network.high, shares)))
