"""What an elastic metric provides, and the result of its registration: a path of the source's own mesh."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from ..errors import InputError
from ..matching import storage
from ..matching.result import UNFINISHED, Registration, Status
from ..shape import Shape

_TENSORS = ("velocity", "path", "rotation", "shift")
_PLAIN = ("distance", "scale", "status", "error", "mirrored", "iterations")
_SPACES: dict[str, type[ElasticSpace]] = {}


class ElasticSpace(ABC):
    """Shapes under an elastic metric, for `geometry.statistics`. A point is a `Shape`."""

    NAME: ClassVar[str]  # of the metric, in files
    DEFINED_BY: ClassVar[str]  # the setting without which its distances cannot be read
    SECONDS: ClassVar[float] = 0.25  # about what a match of two curves takes
    OFFSET: ClassVar[float] = 0.05  # how near its matches can bring a template to the mean, over the spread

    def __init_subclass__(cls) -> None:
        _SPACES.setdefault(cls.NAME, cls)

    @property
    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """Plain values from which the constructor makes this space again."""

    def fitted(self, shape: Shape) -> Self:
        """The space with every default that comes from the data fixed, by a typical shape."""
        return self

    @abstractmethod
    def anchor(self, shape: Shape) -> Shape:
        """The shape as a point of the space: checked, and sampled as the metric needs it."""

    @abstractmethod
    def match(self, x: Shape, target: Shape, start: Tensor | None = None) -> ElasticMatch:
        """The geodesic from a point to a shape with any mesh and pose. `start` is a guess of its velocity."""

    @abstractmethod
    def exp(self, x: Shape, v: Tensor) -> Shape:
        """The end of the geodesic from x with velocity v, with the mesh of its anchor and in its frame."""

    def carry(self, x: Shape, v: Tensor) -> Shape:
        """`exp` with the vertices of x itself, where those are not its anchor's."""
        return self.exp(x, v)

    @abstractmethod
    def inner(self, x: Shape, u: Tensor, v: Tensor) -> Tensor:
        """The metric at x. Vectors may be stacked in front."""

    @abstractmethod
    def transport(self, x: Shape, v: Tensor, w: Tensor) -> Tensor:
        """Carry w in parallel along t ↦ exp(x, tv), from t = 0 to 1."""

    def log(self, x: Shape, y: Shape | Sequence[Shape]) -> Tensor:
        """By registration. One that fails is an `InputError`."""
        if not isinstance(y, Shape):
            return torch.stack([self.log(x, shape) for shape in y])
        if not (match := self.match(x, y)).converged:
            raise InputError(f"a shape cannot be registered: {match.advice}")
        return match.velocity


@dataclass(frozen=True, eq=False, repr=False)
class ElasticMatch(Registration):
    """A path of the source's vertices, and then x ↦ scale · x @ rotation + shift.

    Attributes:
        space: The metric, with all its defaults fixed.
        velocity: With which the geodesic leaves the source.
        path: T×V×D, at even times from the source to the target's shape, in the source's frame.
        distance: The length of the geodesic.
        scale: 1, unless the metric is blind to size.
    """

    STORED_AS = "elastic registration"
    ADVICE: ClassVar = {
        "folded": "Cells collapse or turn over on the way. Raise `stiffness`. Where points are matched by "
        "number, check that the shapes are not mirror images, or numbered the other way round.",
        "misfit": "The source could not be laid on the target. Check that they are the same kind of object, "
        "and whole, and that the source has cells enough to bend.",
        "unfinished": UNFINISHED,
    }

    space: ElasticSpace
    source: Shape
    velocity: Tensor
    path: Tensor
    distance: float
    rotation: Tensor
    shift: Tensor
    scale: float = 1.0
    status: Status = "converged"
    error: float = 0.0
    mirrored: bool = False
    iterations: int = 0

    @property
    def vector(self) -> Tensor:
        return self.velocity

    def moved(self, time: float = 1.0) -> Shape:
        if not 0 <= time <= 1:
            return self.space.carry(self.source, time * self.velocity)
        place = time * (len(self.path) - 1)
        before = min(int(place), len(self.path) - 2)
        return self.source.with_points(self.path[before].lerp(self.path[before + 1], place - before))

    def posed(self, shape: Shape) -> Shape:
        points = self.scale * shape.points.cpu().double() @ self.rotation + self.shift
        return shape.with_points(points.to(shape.points))

    def aligned(self, shape: Shape) -> Shape:
        """The target, brought into the source's frame without deforming it."""
        points = (shape.points.cpu().double() - self.shift) @ self.rotation.T / self.scale
        return shape.with_points(points.to(shape.points))

    def summary(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("status", "distance", "error", "mirrored")}

    def parts(self) -> tuple[storage.Tensors, dict[str, Any]]:
        values = {name: getattr(self, name) for name in _PLAIN}
        tensors = {name: getattr(self, name) for name in _TENSORS}
        return tensors, values | {"metric": self.space.NAME, "settings": self.space.settings}

    @classmethod
    def of(cls, source: Shape, tensors: storage.Tensors, values: dict[str, Any]) -> Self:
        parts = {name: values[name] for name in _PLAIN}
        parts |= {name: tensors[name] for name in _TENSORS}
        return cls(_SPACES[values["metric"]](**values["settings"]), source, **parts)
