"""An atlas: the Fréchet mean of a cohort, with the geodesic from it to each shape."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..errors import InputError
from ..files.faults import PathLike
from ..matching import storage
from ..shape import Shape, as_float
from ..statistics import TangentPCA, tangent_pca
from ..statistics.linear import fit_linear
from .match import Match
from .space import LDDMM, Anchored


class Trend(NamedTuple):
    """A geodesic through the mean, fitted to shapes at given times. Call it with a time for a shape.

    Attributes:
        velocity: Momenta for each unit of time.
        centre: The time at which it passes the mean.
        r2: The share of the shapes' variance that it explains, under the metric.
    """

    atlas: Atlas
    velocity: Tensor
    centre: float
    r2: float

    def __call__(self, time: float) -> Shape:
        return self.atlas.shape(self.atlas.momenta.mean(0) + (time - self.centre) * self.velocity)


@dataclass(frozen=True, eq=False)
class Atlas:
    """A template, and its registration to each of N shapes. `build_atlas` makes one.

    Attributes:
        matches: By name, the maps from the template, which share their control points and kernel.
        failures: By name, why a shape was left out.
        settings: Those of `Registrar` that the matches were made with.
    """

    matches: dict[str, Match]
    failures: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return list(self.matches)

    @property
    def template(self) -> Shape:
        return self.mean.shape

    @property
    def mean(self) -> Anchored:
        first = next(iter(self.matches.values()))
        return Anchored(first.source, first.control)

    @property
    def space(self) -> LDDMM:
        """`space.log(mean, shape)` brings a new shape into the atlas."""
        return LDDMM(next(iter(self.matches.values())).sigma, **self.settings)

    @cached_property
    def momenta(self) -> Tensor:
        """N×C×D: the shapes as tangent vectors at the mean."""
        return torch.stack([match.momenta for match in self.matches.values()])

    @cached_property
    def points(self) -> Tensor:
        """N×V×D: the template's vertices on each shape, with the shapes' poses taken out."""
        return torch.stack([match.flow.deform(self.template.points) for match in self.matches.values()])

    @cached_property
    def pca(self) -> TangentPCA:
        return tangent_pca(self.space, self.mean, self.momenta)

    @property
    def offset(self) -> float:
        """How far the template is from the exact mean: the mean tangent vector over the typical one."""
        centre, inner = self.momenta.mean(0), self.space.inner
        spread = float(inner(self.mean, self.momenta, self.momenta).mean())
        return (max(float(inner(self.mean, centre, centre)), 0) / spread) ** 0.5 if spread > 0 else 0.0

    def shape(self, momenta: Tensor) -> Shape:
        """The template, shot along a tangent vector."""
        return self.space.flow(self.mean, momenta).deform(self.template)

    def mode(self, number: int, deviations: float) -> Shape:
        """The shape so many standard deviations along a principal component, counted from 0."""
        return self.shape(deviations * self.pca.variances[number].sqrt() * self.pca.components[number])

    def distances(self) -> Tensor:
        """N×N, between the tangent vectors. To first order they are the geodesic distances."""
        scores = self.pca.scores.double()
        return torch.cdist(scores, scores, compute_mode="donot_use_mm_for_euclid_dist").to(self.momenta.dtype)

    def regress(self, times: Tensor | ArrayLike) -> Trend:
        """Geodesic regression, by least squares in the tangent space. `times` follows `names`."""
        values = as_float(times).double().numpy(force=True)
        if values.shape != (len(self.matches),):
            raise InputError(
                f"expected a time for each of the {len(self.matches)} shapes, not {values.shape}"
            )
        velocity = fit_linear(values, self.momenta.numpy()).effects[0]
        r2 = fit_linear(values, self.pca.scores.numpy()).r2
        return Trend(self, torch.from_numpy(velocity).to(self.momenta), float(np.mean(values)), r2)

    def save(self, path: PathLike) -> None:
        parts, values = zip(*(match.parts() for match in self.matches.values()), strict=True)
        tensors = {key: torch.stack([part[key] for part in parts]) for key in parts[0] if key != "control"}
        plain = {"matches": dict(zip(self.names, values, strict=True)), "failures": self.failures}
        tensors["control"] = self.mean.control
        storage.save(path, "atlas", self.template, tensors, plain | {"settings": self.settings})

    @classmethod
    def load(cls, path: PathLike) -> Atlas:
        def build(shape: Shape, tensors: storage.Tensors, values: dict[str, Any]) -> Atlas:
            matches = {}
            for k, (name, plain) in enumerate(values["matches"].items()):
                own = {key: tensors[key][k] for key in ("momenta", "rotation", "shift")}
                matches[name] = Match.of(shape, tensors | own, plain)
            return cls(matches, values["failures"], values["settings"])

        return storage.load(path, "atlas", build)
