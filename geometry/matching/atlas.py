"""An atlas under any metric: the Fréchet mean of a cohort, with the geodesic from it to each shape."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..errors import InputError
from ..files.faults import PathLike
from ..shape import Shape, as_float
from ..statistics import Space, TangentPCA, tangent_pca
from ..statistics.linear import fit_linear
from . import storage
from .result import Registration

R = TypeVar("R", bound=Registration)


class Trend(NamedTuple):
    """A geodesic through the mean, fitted to shapes at given times. Call it with a time for a shape.

    Attributes:
        velocity: The tangent vector for each unit of time.
        centre: The time at which it passes the mean.
        r2: The share of the shapes' variance that it explains, under the metric.
    """

    atlas: BaseAtlas[Any]
    velocity: Tensor
    centre: float
    r2: float

    def __call__(self, time: float) -> Shape:
        return self.atlas.shape(self.atlas.vectors.mean(0) + (time - self.centre) * self.velocity)


@dataclass(frozen=True, eq=False)
class BaseAtlas(Generic[R]):
    """A template, and its registration to each of N shapes.

    Attributes:
        matches: By name, the geodesics from the template.
        failures: By name, why a shape was left out.
        settings: Those that the matches were made with.
    """

    STORED_AS: ClassVar[str]
    MATCH: ClassVar[Any]  # the class of the matches
    SHARED: ClassVar[tuple[str, ...]] = ()  # the tensors that are the same in all of them

    matches: dict[str, R]
    failures: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)

    @property
    def space(self) -> Space:
        """`space.log(mean, shape)` brings a new shape into the atlas."""
        raise NotImplementedError

    @property
    def metric(self) -> str:
        """In words."""
        raise NotImplementedError

    @property
    def mean(self) -> Any:
        """The template, as a point of `space`."""
        return self.template

    def shape(self, vector: Tensor) -> Shape:
        """The template, shot along a tangent vector."""
        return self.space.exp(self.mean, vector.to(self.vectors))

    @property
    def names(self) -> list[str]:
        return list(self.matches)

    @property
    def template(self) -> Shape:
        return self._first.source

    @property
    def _first(self) -> R:
        return next(iter(self.matches.values()))

    @cached_property
    def vectors(self) -> Tensor:
        """The N shapes as tangent vectors at the mean."""
        return torch.stack([match.vector for match in self.matches.values()])

    @cached_property
    def points(self) -> Tensor:
        """N×V×D: the template's vertices on each shape, with the shapes' poses taken out."""
        return torch.stack([match.moved().points for match in self.matches.values()])

    @cached_property
    def pca(self) -> TangentPCA:
        return tangent_pca(self.space, self.mean, self.vectors)

    @property
    def offset(self) -> float:
        """How far the template is from the exact mean: the mean tangent vector over the typical one."""
        centre, inner = self.vectors.mean(0), self.space.inner
        spread = float(inner(self.mean, self.vectors, self.vectors).mean())
        return (max(float(inner(self.mean, centre, centre)), 0) / spread) ** 0.5 if spread > 0 else 0.0

    def mode(self, number: int, deviations: float) -> Shape:
        """The shape so many standard deviations along a principal component, counted from 0."""
        return self.shape(deviations * self.pca.variances[number].sqrt() * self.pca.components[number])

    def distances(self) -> Tensor:
        """N×N, between the tangent vectors. To first order they are the geodesic distances."""
        scores = self.pca.scores.double()
        return torch.cdist(scores, scores, compute_mode="donot_use_mm_for_euclid_dist").to(self.vectors.dtype)

    def regress(self, times: Tensor | ArrayLike) -> Trend:
        """Geodesic regression, by least squares in the tangent space. `times` follows `names`."""
        values = as_float(times).double().numpy(force=True)
        if values.shape != (len(self.matches),):
            raise InputError(
                f"expected a time for each of the {len(self.matches)} shapes, not {values.shape}"
            )
        velocity = fit_linear(values, self.vectors.numpy()).effects[0]
        r2 = fit_linear(values, self.pca.scores.numpy()).r2
        return Trend(self, torch.from_numpy(velocity).to(self.vectors), float(np.mean(values)), r2)

    def save(self, path: PathLike) -> None:
        """Write one safetensors file."""
        parts, values = zip(*(match.parts() for match in self.matches.values()), strict=True)
        tensors = {
            key: first if key in self.SHARED else torch.stack([part[key] for part in parts])
            for key, first in parts[0].items()
        }
        plain = {"matches": dict(zip(self.names, values, strict=True)), "failures": self.failures}
        storage.save(path, self.STORED_AS, self.template, tensors, plain | {"settings": self.settings})

    @classmethod
    def load(cls, path: PathLike) -> Self:
        def build(shape: Shape, tensors: storage.Tensors, values: dict[str, Any]) -> Any:
            matches = {}
            for k, (name, plain) in enumerate(values["matches"].items()):
                own = {key: part if key in cls.SHARED else part[k] for key, part in tensors.items()}
                matches[name] = cls.MATCH.of(shape, own, plain)
            return cls(matches, values["failures"], values["settings"])

        return storage.load(path, cls.STORED_AS, build)
