"""The result of a registration."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

from torch import Tensor

from ..matching import storage
from ..matching.result import UNFINISHED, Registration, Status
from ..precision import full_precision
from ..shape import Shape
from .flow import Flow, Map, Movable

_OF_FLOW = ("sigma", "steps", "integrator")
_OWN = ("status", "error", "min_jacobian", "mirrored", "iterations")


@dataclass(frozen=True, eq=False, repr=False)
class Match(Registration, Map):
    """A map from the source's space to the target's: a flow, and then x ↦ x @ rotation + shift.

    Attributes:
        flow: The geodesic, in the source's frame.
        min_jacobian: The least ratio of volumes, on the source and on a grid through the space around it.
    """

    STORED_AS = "registration"
    ADVICE: ClassVar = {
        "folded": "The map folds space, or turns cells inside out. Raise `sigma` or `stiffness`.",
        "misfit": "The source could not be laid on the target. Check that they are the same kind of object, "
        "and whole, and that the source has cells enough to bend. Lower `sigma` for finer detail, or raise "
        "it for a large change of size or posture.",
        "unfinished": UNFINISHED,
    }

    source: Shape
    flow: Flow
    rotation: Tensor
    shift: Tensor
    status: Status
    error: float
    min_jacobian: float
    mirrored: bool
    iterations: int

    @property
    def vector(self) -> Tensor:
        return self.momenta

    @property
    def control(self) -> Tensor:
        return self.flow.control

    @property
    def momenta(self) -> Tensor:
        return self.flow.momenta

    @property
    def sigma(self) -> float:
        return self.flow.sigma

    @property
    def distance(self) -> float:
        """The length of the geodesic, in the shapes' units. It depends on `sigma`."""
        return float(self.flow.length)

    def aligned(self, what: Movable) -> Movable:
        """The target, or anything else in its space, brought into the source's frame without deforming it."""
        return self.inverse(what, 0.0)

    @full_precision
    def jacobian(self, points: Tensor, time: float = 1.0) -> Tensor:
        """N×D×D derivatives of `deform`."""
        jacobian = self.flow.jacobian(points, time)
        return self.rotation.T.to(jacobian) @ jacobian

    def moved(self, time: float = 1.0) -> Shape:
        return self.flow.deform(self.source, time)

    def posed(self, shape: Shape) -> Shape:
        return self.deform(shape, 0.0)

    def summary(self) -> dict[str, Any]:
        names = ("status", "distance", "error", "min_jacobian", "mirrored")
        return {name: getattr(self, name) for name in names}

    def parts(self) -> tuple[storage.Tensors, dict[str, Any]]:
        tensors = {name: getattr(self, name) for name in ("control", "momenta", "rotation", "shift")}
        values = {name: getattr(self.flow, name) for name in _OF_FLOW}
        return tensors, values | {name: getattr(self, name) for name in _OWN}

    @classmethod
    def of(cls, source: Shape, tensors: storage.Tensors, values: dict[str, Any]) -> Self:
        flow = Flow(tensors["control"], tensors["momenta"], *(values[name] for name in _OF_FLOW))
        return cls(source, flow, tensors["rotation"], tensors["shift"], *(values[name] for name in _OWN))

    def _forward(self, points: Tensor, time: float) -> Tensor:
        moved = self.flow.deform(points, time)
        return (moved.double() @ self.rotation.to(moved.device) + self.shift.to(moved.device)).to(
            points.dtype
        )

    def _backward(self, points: Tensor, time: float) -> Tensor:
        unturned = (points.double() - self.shift.to(points.device)) @ self.rotation.T.to(points.device)
        return self.flow.inverse(unturned.to(points.dtype), time)
