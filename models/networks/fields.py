"""What the neural operators share: the reference mesh, and the codes of a case on it."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...geometry.pullback import Domain, FieldIntake, Pulled, Reference
from ..gaussian_process import GaussianProcess, Response, find_response
from ..trained import BaseNetwork
from .codes import Components, Scores, principal

_MESH = ("points", "cells", "facets", "labels")


class Codes(NamedTuple):
    """B×K numbers for the shape, the input fields, and the parameters with any pose that matters."""

    shape: Tensor
    inputs: Tensor
    parameters: Tensor

    @property
    def groups(self) -> list[Tensor]:
        return [self.shape, *self.parameters.T[..., None]]


def joined(pieces: Iterable[Sequence[Tensor]]) -> list[Tensor]:
    """From tensors with a row for each case of a piece, to the same for all the cases."""
    return list(map(torch.cat, zip(*pieces, strict=True)))


def floored(norms: Tensor, usual: Tensor | None = None) -> Tensor:
    """A case that is all but zero, beside the `usual` norms or the others, must not outweigh them."""
    return norms.clamp(min=0.1 * (norms if usual is None else usual).mean() + 1e-12)


class FieldNetwork(BaseNetwork):
    """From cases on the reference to their targets there. `calibrate` comes before any use.

    The sizes of its layers depend on the data. So `args` gains them in `calibrate`, and a subclass makes its
    layers in `grow`, which is called then, or at once if they are given.

    Args:
        shape_modes: The most principal components of the shapes.
        input_modes: The same for the input fields.
        found: What `calibrate` has found in the data.
    """

    family = "fields"
    intake_type = FieldIntake

    weights: Tensor

    def __init__(
        self,
        intake: FieldIntake,
        outputs: int,
        shape_modes: int,
        input_modes: int,
        found: dict[str, Any] | None = None,
        **args: Any,
    ) -> None:
        super().__init__(
            intake, outputs, shape_modes=shape_modes, input_modes=input_modes, found=found, **args
        )
        for name, dtype in zip(_MESH, (torch.float64, *[torch.int32] * 3), strict=True):
            self.register_buffer(name, torch.empty(0, dtype=dtype))
        self.register_buffer("weights", torch.empty(0))
        self.shapes, self.inputs = Components(), Components()
        self.input_scores, self.target_scores, self.parameter_scores, self.pose_scores = (
            Scores() for _ in range(4)
        )
        if found:
            self.grow()

    @property
    def found(self) -> dict[str, Any]:
        return self.args["found"]

    @cached_property
    def reference(self) -> Reference:
        points, *numbers = (self.get_buffer(name).numpy(force=True) for name in _MESH)
        reference = Reference(
            Domain(points, *(n.astype(int) for n in numbers)), self.found["turns"], self.found["shared"]
        )
        if reference.shared and len(self.shapes.sizes):
            mean, modes = self.shapes.centre, self.shapes.fields() * self.shapes.sizes[:, None]
            mean, modes = (
                part.double().numpy(force=True) * reference.domain.radius for part in (mean, modes)
            )
            reference.family = mean.reshape(points.shape), modes.reshape(-1, *points.shape)
        return reference

    def __getstate__(self) -> dict[str, Any]:
        """What is derived from the buffers is made again: a factorisation cannot be copied."""
        return {
            name: value
            for name, value in super().__getstate__().items()
            if name not in ("reference", "_derived")
        }

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        """A move to another device leaves derived tensors behind."""
        vars(self).pop("_derived", None)
        return super()._apply(*args, **kwargs)

    def calibrate(self, reference: Reference, train: Pulled, response: Response | None = None) -> None:
        """Take the reference, all scales and all bases from the training cases."""
        domain, intake = reference.domain, self.intake
        for name in _MESH:
            setattr(self, name, torch.tensor(getattr(domain, name), dtype=self.get_buffer(name).dtype))
        # Half by volume, and half by points: a mesh is fine where its maker cares for the field.
        self.weights = (
            torch.from_numpy(domain.weights / domain.weights.sum() + 1 / len(domain.points)).float() / 2
        )
        found = self.args["found"] = {
            "turns": reference.turns,
            "shared": reference.shared,
            "radius": domain.radius,
            "posed": False,
        }
        self.shapes.fit(train.points / domain.radius, self.weights, self.args["shape_modes"])
        self.parameter_scores.fit(train.parameters)
        self.pose_scores.fit(train.pose, [domain.dim, domain.dim**2])

        def scale(centred: bool) -> tuple[Codes, Tensor]:
            self.input_scores.fit(
                train.inputs, [each.width * len(each.arrays) for each in intake.inputs], centred
            )
            self.target_scores.fit(
                train.targets, [part.stop - part.start for _, part in intake.channels()], centred
            )
            self.inputs.fit(self.input_scores(train.inputs), self.weights, self.args["input_modes"], centred)
            rows = self.weighted(train).flatten(1)
            return self.codes(train), rows @ principal(rows, 48)[0].T

        if response is None:
            codes, values = scale(centred=False)
            response = find_response(codes.groups, codes.inputs, values) if intake.inputs else "nonlinear"
        codes, values = scale(centred=response != "linear")
        if train.pose.std(0, correction=0)[: domain.dim].max() > 1e-3 * domain.radius or reference.turns:
            poses: tuple[list[Tensor], ...] = (
                [],
                list(self.pose_scores(train.pose).split([domain.dim, domain.dim**2], 1)),
            )
            without, given = (
                GaussianProcess(codes.groups + pose, codes.inputs, values, response).error for pose in poses
            )
            found["posed"] = given < 0.8 * without
        found |= {"response": response, "codes": [code.shape[1] for code in self.codes(train.select([0]))]}
        self.adapt(reference, train)
        self.grow()

    def codes(self, pulled: Pulled) -> Codes:
        parameters = self.parameter_scores(pulled.parameters)
        return Codes(
            self.shapes(pulled.points / self.found["radius"]) / self.shapes.sizes.norm(),
            self.inputs(self.input_scores(pulled.inputs)) / self.inputs.sizes.norm(),
            torch.cat([parameters, self.pose_scores(pulled.pose)], 1) if self.found["posed"] else parameters,
        )

    def weighted(self, pulled: Pulled) -> Tensor:
        """The B×T×N×C standard scores of the targets, scaled so that their plain norm is the L2 norm."""
        return self.target_scores(pulled.targets).transpose(1, 2) * self.weights.sqrt()[:, None]

    def norms(self, pulled: Pulled) -> Tensor:
        """What each case's error is relative to."""
        values = pulled.targets / self.target_scores.unit
        return (values.square().sum((2, 3)) @ self.weights.double()).sqrt().float()

    def solve(self, pulled: Pulled) -> Tensor:
        """B×N×T×C targets, in their own units."""
        return self.target_scores.undone(self(self.features(pulled)))

    def probe(self) -> Pulled:
        """The mean shape, with ordinary inputs and parameters."""
        points = self.get_buffer("points")
        inputs = (self.inputs.centre + self.inputs.sizes @ self.inputs.fields().abs()).view(
            len(points), len(self.input_scores.mean)
        )
        parts = (
            (self.shapes.centre * self.found["radius"]).view(points.shape),
            self.weights.new_zeros(self.found.get("momenta", 0)),
        )
        return Pulled(
            *parts,
            self.input_scores.undone(inputs),
            points[:0],
            self.pose_scores.mean,
            self.parameter_scores.mean,
        ).select(np.newaxis)

    def adapt(self, reference: Reference, train: Pulled) -> None:
        """Fit the subclass's own buffers, and add to `found` what `grow` needs."""
        raise NotImplementedError

    def grow(self) -> None:
        raise NotImplementedError

    def features(self, pulled: Pulled) -> list[Tensor]:
        """What `forward` takes, with a row for each case. They do not change in training."""
        raise NotImplementedError

    def goals(self, pulled: Pulled) -> list[Tensor]:
        """What `errors` compares with, with a row for each case."""
        raise NotImplementedError

    def errors(self, features: list[Tensor], goals: list[Tensor]) -> Tensor:
        """The L2 error of each case in standard scores, or an estimate of it."""
        raise NotImplementedError
