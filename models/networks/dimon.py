"""DIMON (Yin, Charon, Brody, Lu, Trayanova and Maggioni, 2024):

u(x, t) = Σₖ geometryₖ(shape code) · inputₖ(data) · trunkₖ(reference point, t)
"""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from ...geometry.pullback import Pulled, Reference
from ..gaussian_process import Response
from .codes import Components
from .fields import FieldNetwork

_SAMPLES = 512  # points of the reference in each step


def _tanh_network(*widths: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [nn.Linear(before, after), nn.Tanh()]
    return nn.Sequential(*layers[:-1])


class DimonNetwork(FieldNetwork):
    """The arguments are those of `Dimon`."""

    name = "dimon"

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.momenta = Components()
        self.register_buffer("places", torch.empty(0))

    def calibrate(self, reference: Reference, train: Pulled, response: Response | None = None) -> None:
        super().calibrate(reference, train, "nonlinear")

    def adapt(self, reference: Reference, train: Pulled) -> None:
        points, times = torch.from_numpy(reference.domain.points).float(), torch.tensor(self.intake.times)
        places = (points / reference.domain.radius)[:, None].expand(-1, max(len(times), 1), -1)
        if len(times):
            places = torch.cat(
                [places, ((times - times.mean()) / times.std())[:, None].expand(len(points), -1, 1)], 2
            )
        self.places = places.flatten(0, 1).contiguous()
        count = train.momenta.shape[1] if self.args["code"] == "momenta" else 0
        if count:
            self.momenta.fit(train.momenta[..., None], torch.ones(count), self.args["shape_modes"])
        sizes = [part.shape[1] for part in (*self.features(train.select([0])), places[0])]
        self.found.update(momenta=count, sizes=sizes, channels=train.targets.shape[3])

    def grow(self) -> None:
        width, hidden = self.args["width"], [self.args["width"]] * self.args["depth"]
        shape, data, place = self.found["sizes"]
        self.geometry, self.data = (_tanh_network(size, *hidden, width) for size in (shape, data))
        self.trunk = _tanh_network(place, *hidden, width, width * self.found["channels"])
        with torch.no_grad():  # the product starts near a plain trunk, whose first layer sees detail
            for branch in (self.geometry, self.data):
                branch[-1].get_parameter("bias").add_(1)
            for weight in self.trunk[0].parameters():
                weight.mul_(self.args["sharpness"])

    def features(self, pulled: Pulled) -> list[Tensor]:
        shape, inputs, parameters = self.codes(pulled)
        if len(self.momenta.sizes):
            shape = self.momenta(pulled.momenta) / self.momenta.sizes.norm()
        constant = shape.new_ones(len(shape), 1)
        return [torch.cat([shape, constant], 1), torch.cat([inputs, parameters, constant], 1)]

    def _at(self, features: list[Tensor], places: Tensor) -> Tensor:
        branches = self.geometry(features[0]) * self.data(features[1])
        return branches @ self.trunk(places).view(-1, branches.shape[1]).T / branches.shape[1] ** 0.5

    def forward(self, features: list[Tensor]) -> Tensor:
        values = torch.cat([self._at(features, places) for places in self.places.split(8192)], 1)
        return values.view(len(values), len(self.weights), -1, self.found["channels"])

    def goals(self, pulled: Pulled) -> list[Tensor]:
        return [self.target_scores(pulled.targets).flatten(1, 2)]

    def errors(self, features: list[Tensor], goals: list[Tensor]) -> Tensor:
        frames = len(self.places) // len(self.weights)
        points = self.weights.multinomial(_SAMPLES, replacement=True)
        rows = points * frames + torch.randint_like(points, frames)
        misses = self._at(features, self.places[rows]) - goals[0][:, rows].flatten(1)
        return misses.norm(dim=1) * (frames / _SAMPLES) ** 0.5
