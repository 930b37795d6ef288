"""A smooth network from one manifold to another: waves of many lengths, two hidden layers, and a last map
that lands on the target.

Several members train side by side. The first sees all the data and is the one that predicts. Each of the
others leaves one fold out, and so tells how well the first would do on new data.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from ...geometry import InputError
from ...geometry.manifolds import Euclidean, Manifold
from ...geometry.measurements import Quantity
from ..trained import BaseNetwork

if TYPE_CHECKING:
    from ...geometry.pointcloud import SampledManifold

_SIZES = {"waves": (0, 4096), "width": (1, 4096), "folds": (0, 20)}


@dataclass(frozen=True)
class Columns:
    """Which columns of a table are the inputs, and what they mean."""

    inputs: Quantity

    def __post_init__(self) -> None:
        if not isinstance(self.inputs, Quantity):
            object.__setattr__(self, "inputs", Quantity(**self.inputs))


class EellsNetwork(BaseNetwork):
    """The arguments are described in `models.Eells`. It works on the domain scaled to a size of about 1.

    Attributes:
        low, high: The box round the training inputs, in their own units.
        reach: Its longest side, once scaled.
        gaps: The start, the length and half the shortened length of each vast gap in a single input.
        coarsest: A length over which smoothing surely removes too much.
        finest: The length in which the shortest wave turns by a radian.
    """

    name, family, intake_type = "eells", "maps", Columns
    low: Tensor
    high: Tensor
    unit: Tensor
    reach: Tensor
    coarsest: Tensor
    finest: Tensor
    frequencies: Tensor
    gaps: Tensor

    def __init__(self, intake: Columns, outputs: int, **args: Any) -> None:
        super().__init__(intake, outputs, **args)
        for name, (least, most) in _SIZES.items():
            if not least <= args[name] <= most:
                raise InputError(f"{name} must be from {least} to {most}, not {args[name]}")
        self.domain: Manifold = intake.inputs.manifold()
        size, members, width = math.prod(self.domain.shape), args["folds"] + 1, args["width"]
        for name in ("low", "high", "unit"):
            self.register_buffer(name, torch.ones(size, dtype=torch.float64))
        for name in ("reach", "coarsest", "finest"):
            self.register_buffer(name, torch.ones(()))
        self.register_buffer("frequencies", torch.zeros(size, args["waves"]))
        self.register_buffer("gaps", torch.empty(0, dtype=torch.float64))
        features = 1 + size + 2 * args["waves"]

        def weights(rows: int, columns: int, gain: float) -> nn.Parameter:
            return nn.Parameter((gain * torch.randn(rows, columns)).expand(members, -1, -1).clone())

        self.first = weights(features, width, 0.0)
        self.second = weights(width, width, width**-0.5)
        self.bias = weights(1, width, 0.3)
        self.last = weights(width, outputs, 0.0)
        self.direct = weights(features, outputs, 0.0)

    def calibrate(
        self, x: Tensor, outputs: Tensor, seen: Tensor, cloud: "SampledManifold | None" = None
    ) -> None:
        """Take the scales from the N training inputs, and start each member near the `outputs` of the rows
        that it has `seen`. So it winds round the target as they do. If they lie on a `cloud`, the
        scales are the cloud's."""
        self.low, self.high = (x if cloud is None else torch.cat([x, cloud.points.to(x)])).aminmax(dim=0)
        self.gaps = _vast_gaps(x) if x.shape[1] == 1 and cloud is None else self.gaps
        sides, dim, count = self._bridged(self.high) - self.low, self.domain.dim, self.args["waves"]
        flat = isinstance(self.domain, Euclidean) and cloud is None
        if not (sides.all() if flat else sides.any()):
            raise InputError(
                f"the input {self.intake.inputs.columns[int(sides.argmin()) * flat]} does not vary"
            )
        if flat:  # ranges that are alike are taken to share a unit, as the axes of an image do
            self.unit = sides.max().repeat(dim) if sides.max() <= 4 * sides.min() else sides
        if cloud is not None:
            self.unit, dim = sides.max().repeat(dim), cloud.dim
        sides = sides / self.unit
        reach = float(sides.max())
        volume = float(sides.prod()) if flat else sides.norm() ** dim
        if cloud is not None:
            volume = ((cloud.cloud.spacing / float(self.unit[0])) ** dim).sum()
        spacing = (float(volume) / len(x.unique(dim=0))) ** (1 / dim)
        # Many waves on a line may lie nearly a turn apart. A few must lie closer, to do without a period.
        extent = 2.5 * max(count, 24) ** (1 / dim) + 3 * max(count - 24, 0) * (dim == 1)
        top = min(math.pi / spacing, extent / reach)
        self.reach, self.finest = torch.tensor(reach), torch.tensor(1 / top)
        directions = torch.randn(len(sides), count)
        ranks = (torch.arange(count) + 0.5) / max(count, 1)
        self.frequencies = directions / directions.norm(dim=0) * top * ranks ** (1 / min(dim, 2))

        features = self.features(self.scaled(x)).double()
        turns = self.frequencies.norm(dim=0).repeat(2) * reach
        prior = torch.cat([torch.ones(1 + len(sides)), (1 + turns.square() / 9) ** (-1 - dim / 4)]).double()
        with torch.no_grad():
            self.first[:, : 1 + len(sides)] = (
                torch.randn(1 + len(sides), self.args["width"]) / len(sides) ** 0.5
            )
            fits = [_ridge(features[rows] * prior, outputs[rows]) for rows in seen]
            self.direct[:] = prior[:, None] * torch.stack([weights for weights, _ in fits])
        # A spline with as many degrees of freedom smooths over a sixth of this.
        self.coarsest = torch.tensor(min(2 * (float(volume) / fits[0][1]) ** (1 / dim), reach / 2))

    def _bridged(self, x: Tensor) -> Tensor:
        """The input, slowed smoothly to a halt in the middle of each vast gap."""
        if not len(self.gaps):
            return x
        start, length, half = self.gaps.view(-1, 3).T
        inside = (x - start).clamp(min=0).minimum(length)
        crossed = half * ((inside / half).tanh() + ((inside - length) / half).tanh() + (length / half).tanh())
        return x + (crossed - inside).sum(-1, keepdim=True)

    def scaled(self, x: Tensor) -> Tensor:
        """From the file's float64 numbers to the network's own."""
        if isinstance(self.domain, Euclidean):
            x = (self._bridged(x) - (self.low + self._bridged(self.high)) / 2) / self.unit
        return x.float()

    def features(self, x: Tensor) -> Tensor:
        phases = x @ self.frequencies
        waves = torch.cat([phases.cos(), phases.sin()], 1) * max(self.args["waves"], 1) ** -0.5
        return torch.cat([torch.ones_like(x[:, :1]), 2 * x, 2 * waves], 1)

    def amplitudes(self, length: float) -> Tensor:
        """For each feature, about how much of it is left in a map that is smooth over this length."""
        waves = 1 / (1 + (length * self.frequencies.norm(dim=0)).square())
        return torch.cat([waves.new_ones(1 + len(self.low)), waves, waves])[:, None]

    def forward(self, x: Tensor, members: slice = slice(None)) -> Tensor:
        """Members × N × outputs, at N scaled inputs."""
        both = torch.cat([self.first[members], self.direct[members]], 2)
        hidden, direct = (self.features(x) @ both).split([self.args["width"], self.outputs], 2)
        hidden = torch.baddbmm(self.bias[members], nn.functional.silu(hidden), self.second[members])
        return torch.baddbmm(direct, nn.functional.silu(hidden), self.last[members])


def _vast_gaps(x: Tensor) -> Tensor:
    """Those beside which the waves could not resolve the data."""
    places = x.unique()
    lengths = places.diff()
    kept = max(32, len(places) / 2) * lengths.median() if len(lengths) else 0
    return torch.stack([places[:-1], lengths, 0 * lengths + kept / 2], 1)[lengths > 3 * kept].flatten()


def _ridge(features: Tensor, targets: Tensor) -> tuple[Tensor, float]:
    """Ridge regression by generalised cross-validation: the weights, and their degrees of freedom."""
    squares, vectors = torch.linalg.eigh(features.T @ features)
    squares, projected = squares.clamp(min=0), vectors.T @ features.T @ targets
    strengths = squares[-1] * torch.logspace(-9, 0, 19, dtype=squares.dtype)[:, None]
    explained = ((squares + 2 * strengths) / (squares + strengths) ** 2) @ projected.square().sum(1)
    left = (len(targets) - 1.2 * (squares / (squares + strengths)).sum(1)).clamp(min=1e-3)
    best = strengths[((targets.square().sum() - explained).clamp(min=1e-12) / left**2).argmin()]
    return vectors @ (projected / (squares + best)[:, None]), float((squares / (squares + best)).sum())
