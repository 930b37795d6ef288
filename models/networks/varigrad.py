"""VariGrad (Charon, "Machine learning and geometric data analysis", 2025).

The gradient of the squared varifold distance to a fixed template, in the template's vertices, is a vector
field of fixed size however the shape is sampled. Graph convolutions on the template read it.
"""

from typing import Any

import torch
from torch import Tensor, nn

from ...geometry.frames import turned
from ...geometry.intake import Intake
from ...geometry.templates import Template, modes, shells
from ...geometry.varigrad import pullback, sample_varifold, varigrad
from .base import Training, View
from .poses import FramedEncoder


class SAGE(nn.Module):
    """A linear map of each vertex plus one of its neighbours' mean (Hamilton et al. 2017).

    It is PyG's `SAGEConv`, with the same tensors. Importing that takes longer than a whole prediction.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.lin_l, self.lin_r = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        for layer in (self.lin_l, self.lin_r):  # drawn twice, as in PyG, so that a seed gives the same model
            layer.reset_parameters()

    def forward(self, hidden: Tensor, edges: Tensor) -> Tensor:
        """V×B×W features, and 2×E directed edges."""
        sums = torch.zeros_like(hidden).index_add_(0, edges[1], hidden.index_select(0, edges[0]))
        counts = hidden.new_zeros(len(hidden)).index_add_(0, edges[1], hidden.new_ones(edges.shape[1]))
        return self.lin_l(sums / counts.clamp(min=1)[:, None, None]) + self.lin_r(hidden)


class TemplateReader(nn.Module):
    """VariGrad fields at several widths, graph convolutions, and the result's smoothest components.

    Its buffers take their sizes from the template, so they are empty until `calibrate` or loading.
    """

    points: Tensor
    cells: Tensor
    edges: Tensor
    jacobian: Tensor
    modes: Tensor
    mean: Tensor
    deviation: Tensor

    def __init__(self, dim: int, args: dict[str, Any]) -> None:
        super().__init__()
        self.sigmas, self.n_modes, width = args["sigmas"], args["modes"], args["width"]
        for name in ("points", "cells", "edges", "jacobian", "modes", "mean", "deviation"):
            self.register_buffer(
                name, torch.empty(0, dtype=torch.long if name in ("cells", "edges") else None)
            )
        self.first = nn.Linear(dim * (len(self.sigmas) + 1), width)
        # Vertices come first in memory, so that a message is one contiguous row for the whole batch.
        self.convolutions = nn.ModuleList(SAGE(width) for _ in range(args["layers"]))
        self.final = nn.Linear(width, args["channels"])

    def set_template(self, template: Template) -> None:
        self.points, self.cells = template.points, template.cells
        self.edges = torch.cat([template.edges, template.edges.flip(1)]).T.contiguous()
        self.jacobian, self.modes = pullback(self.points, self.cells), modes(template, self.n_modes)

    def calibrate(self, view: View) -> None:
        fields = self.fields(view)
        self.mean = fields.mean(1, keepdim=True)
        deviation = (fields - self.mean).square().mean((1, 3), keepdim=True).sqrt()
        # Vertices that no shape comes near must not have their noise blown up.
        self.deviation = (deviation + 0.3 * deviation.mean(0)).clamp(min=1e-12)

    def fields(self, view: View) -> Tensor:
        """V×(B·F)×S×D."""
        with torch.autocast(view.points.device.type, enabled=False):
            weights = view.weights.repeat_interleave(view.extra.shape[1], 0)
            shapes = sample_varifold(
                turned(view.points, view.extra), turned(view.directions, view.extra), weights
            )
            return varigrad(self.points, self.cells, self.jacobian, shapes, self.sigmas)

    def forward(self, view: View) -> Tensor:
        """B×F×(modes·channels)."""
        fields = ((self.fields(view) - self.mean) / self.deviation).flatten(2)
        places = 2 * self.points[:, None].expand(-1, fields.shape[1], -1)
        hidden = self.first(torch.cat([fields, places], 2)).relu()
        for convolution in self.convolutions:
            hidden = hidden + convolution(hidden, self.edges).relu()
        pooled = torch.tensordot(self.modes, self.final(hidden).float(), ([0], [0])) / len(self.modes)
        return pooled.transpose(0, 1).flatten(1).unflatten(0, view.extra.shape[:2])


class VariGradNetwork(FramedEncoder):
    """The arguments are described in `models.VariGrad`."""

    name = "varigrad"

    def __init__(self, intake: Intake, outputs: int, **args: Any) -> None:
        super().__init__(intake, outputs, **args)
        self.reader = TemplateReader(intake.dim, args)
        self.add_head(args["modes"] * args["channels"], args["head"], args["dropout"], args["size"])

    def calibrate(self, training: Training) -> None:
        """The template is nested shells, stretched to the second moments of the training shapes."""
        super().calibrate(training)
        view = self.view(training.atoms.select(training.some(256)))
        points = turned(view.points, view.extra).flatten(0, 1)
        values, axes = torch.linalg.eigh(points.T @ points * (self.intake.dim / len(points)))
        stretch = axes * values.clamp(min=0.05).sqrt() @ axes.T
        template = shells(self.intake.kind, self.intake.dim, self.args["vertices"])
        self.reader.set_template(template._replace(points=template.points @ stretch))
        self.reader.calibrate(view)

    def features(self, view: View) -> Tensor:
        return self.reader(view)
