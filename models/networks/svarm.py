"""Varifold features (Charon, "Machine learning and geometric data analysis", 2025).

    μ ↦ (μ(ω_1), …, μ(ω_K)),      μ(ω) = Σ_i m_i ω(x_i, u_i)

for trainable test functions ω. An integral does not depend on how the shape is sampled.
"""

from typing import Any

import torch
from torch import Tensor, nn

from ...geometry.frames import binet_channels, turned
from ...geometry.intake import Intake
from .base import View
from .poses import FramedEncoder


class SVarMNetwork(FramedEncoder):
    """The arguments are described in `models.SVarM`."""

    name = "svarm"

    def __init__(self, intake: Intake, outputs: int, **args: Any) -> None:
        super().__init__(intake, outputs, **args)
        width, directions = args["width"], 1 if intake.kind == "cloud" else intake.dim
        first = nn.Linear(2 * intake.dim + directions * (directions + 3) // 2 + 3, width)
        nn.init.normal_(first.weight, std=first.in_features**-0.5)
        nn.init.normal_(first.bias, std=0.5)
        self.omega = nn.Sequential(
            first,
            nn.ReLU(True),
            nn.Linear(width, width),
            nn.ReLU(True),
            nn.Linear(width, args["features"]),
            nn.ReLU(True),
        )
        self.add_head(args["features"], args["head"], args["dropout"], args["size"])

    @classmethod
    def check_dimension(cls, intake: Intake, args: dict[str, Any]) -> None:
        if args["pose"] not in ("auto", "given"):  # clouds may have any dimension, but then no frames
            super().check_dimension(intake, args)

    def features(self, view: View) -> Tensor:
        with torch.autocast(view.points.device.type, enabled=False):
            inputs = _inputs(turned(view.points, view.extra), turned(view.directions, view.extra))
        values = self.omega(inputs).unflatten(0, view.extra.shape[:2])
        return (view.weights[:, None, None] @ values)[:, :, 0]


def _inputs(x: Tensor, u: Tensor) -> Tensor:
    """Functions of an atom that u → −u leaves alone, each about centred and of the order of 1."""
    radius, along = x.norm(dim=2, keepdim=True), (x * u).sum(2, keepdim=True)
    shifted = torch.cat(
        [x.abs(), binet_channels(u) + 0.3, radius - 0.5, along.abs(), along.abs() / (radius + 1e-3)], 2
    )
    return torch.cat([1.5 * x, 2 * along * u, 3 * shifted - 1.5], 2)
