"""Varifold features that are blind to pose and size.

Each atom a gets features f(a) = g(∫ ω(a, b) dμ(b)), where the trainable test functions ω see only what a
rigid motion leaves of the pair. The shape's features are ∫ f dμ. The inner integral is a linear layer on
the histograms of `geometry.pairs`.
"""

from typing import Any

import torch
from torch import Tensor, nn

from ...geometry import InputError, Shape
from ...geometry.batch import Atoms
from ...geometry.intake import Intake
from ...geometry.measure import Sample
from ...geometry.pairs import ANGLES, DISTANCES, TWISTS, histograms, with_normals
from ...geometry.quadrature import fewer, quadrature
from ...geometry.topology import is_closed, outward
from .base import Encoder, Training, View, gentle_unless_classifying


class PairsNetwork(Encoder):
    """The arguments are described in `models.VarifoldPairs`."""

    name = "varifold-pairs"
    mean: Tensor
    deviation: Tensor

    def __init__(self, intake: Intake, outputs: int, **args: Any) -> None:
        super().__init__(intake, outputs, **args)
        if intake.kind == "cloud" and args["handed"]:
            raise InputError(
                "handed needs cells: the distances within a cloud cannot tell it from its mirror image"
            )
        if args["closed"] and (intake.kind, intake.dim) not in (("curve", 2), ("surface", 3)):
            raise InputError("closed is for plane curves and surfaces: nothing else has an inside")
        bins, width = DISTANCES * (1 + args["handed"]) * ANGLES**2 * TWISTS, args["width"]
        self.register_buffer("mean", torch.zeros(bins))
        self.register_buffer("deviation", torch.ones(bins))
        self.atom = nn.Sequential(
            nn.Linear(bins, width),
            nn.GELU(),
            nn.Linear(width, width),
            nn.GELU(),
            nn.Linear(width, args["features"]),
            nn.ReLU(),
        )
        self.add_head(args["features"], args["head"], args["dropout"], args["size"])

    @classmethod
    def settle(cls, training: Training, args: dict[str, Any]) -> dict[str, Any]:
        args = gentle_unless_classifying(training, args, distortion=0.04, dropout=0.1)
        if args["closed"] != "auto":
            return args
        closed = [is_closed(training.shape(row)) for row in training.some(50).tolist()]
        return args | {"closed": sum(closed) >= 0.9 * len(closed)}

    def calibrate(self, training: Training) -> None:
        super().calibrate(training)
        values = self.view(training.atoms.select(training.some(512))).extra
        deviation, self.mean = torch.std_mean(values.flatten(0, 1), 0, correction=0)
        self.deviation = deviation + deviation.mean() / 2 + 1e-6

    def sample(self, shape: Shape) -> Sample:
        shape = outward(shape) if self.args["closed"] else shape
        return quadrature(shape, *((384, 4096) if self.intake.kind == "curve" else (512, 2048)))

    def view(self, atoms: Atoms) -> View:
        if self.training:
            atoms = atoms.thinned(self.args["atoms"]).warped(
                self.intake.kind, self.args["distortion"], self.args["distortion"]
            )
        atoms = with_normals(atoms, self.intake.kind)
        if self.training:
            anchors = atoms.thinned(self.args["anchors"])
        else:
            anchors = atoms if self.intake.kind == "curve" else fewer(atoms, 1536, 512)
        counts = histograms(anchors, atoms, self.args["handed"])
        if not self.args["closed"]:
            # With no outside, a partner counts both ways round, and so does the anchor.
            counts = (counts + counts.flip(5, 6)) / 2
            counts = torch.cat([counts, counts.flip(4, 6)], 1)
            anchors = anchors.taken(torch.arange(anchors.weights.shape[1]).repeat(len(counts), 2))
        return View.of(anchors, counts.flatten(2).add_(1e-4).sqrt_())

    def features(self, view: View) -> Tensor:
        return view.weights[:, None] @ self.atom((view.extra - self.mean) / self.deviation)
