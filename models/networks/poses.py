"""Whether a training set's poses carry information, and views of shapes that follow from it."""

from typing import Any

import torch
from torch import Tensor

from ...geometry.batch import Atoms
from ...geometry.frames import Pose, embeddings, frames
from .base import Encoder, Training, View, gentle_unless_classifying


def distances(atoms: Atoms, pose: Pose) -> Tensor:
    """N×N approximate varifold distances, each between the two shapes' closest frames."""
    coordinates = embeddings(atoms.thinned(256, at_random=False), pose)
    return torch.stack([torch.cdist(coordinates[:, 0], frame) for frame in coordinates.unbind(1)]).amin(0)


def choose_pose(training: Training) -> Pose:
    """Ignore rotations and reflections, unless nearest neighbours predict clearly better with them."""
    if training.intake.dim not in (2, 3):
        return "given"
    rows = training.some(1000)
    atoms, targets = training.atoms.select(rows), training.targets[rows]

    def errors(pose: Pose) -> Tensor:
        nearest = distances(atoms, pose).fill_diagonal_(torch.inf).argmin(1)
        if targets.is_floating_point():
            return (
                ((targets[nearest] - targets) / targets.std(0, correction=0).clamp(min=1e-30)).abs().mean(1)
            )
        return (targets[nearest] != targets).double()

    best: Pose = "mirror"
    least = errors(best)
    for pose in ("rigid", "given"):
        candidate = errors(pose)
        gains = least - candidate
        if gains.mean() > 2 * gains.std(correction=0) / len(gains) ** 0.5:
            best, least = pose, candidate
    return best


class FramedEncoder(Encoder):
    """An encoder that looks at coordinates. It trains in one frame at random, and predicts in all."""

    @classmethod
    def settle(cls, training: Training, args: dict[str, Any]) -> dict[str, Any]:
        args = gentle_unless_classifying(training, args, distortion=0.05, dropout=0.1)
        return args | {"pose": choose_pose(training)} if args["pose"] == "auto" else args

    def view(self, atoms: Atoms) -> View:
        if not self.training:
            return View.of(atoms, frames(atoms, self.args["pose"]))
        atoms = atoms.thinned(self.args["atoms"]).warped(self.intake.kind, self.args["distortion"])
        choices = frames(atoms, self.args["pose"], jitter=0.03)
        size, count = choices.shape[:2]
        return View.of(atoms, choices[torch.arange(size), torch.randint(count, (size,)), None])
