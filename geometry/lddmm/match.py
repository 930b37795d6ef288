"""The result of a registration."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from torch import Tensor

from ..files.faults import PathLike
from ..shape import Shape
from . import storage
from .flow import Flow, Map, Movable

Status = Literal["converged", "folded", "misfit", "unfinished"]
TOLERANCE = 0.01  # of the mean distance to the target, as a share of its diameter

ADVICE = {
    "converged": "",
    "folded": "The map folds space, or turns cells inside out. Raise `sigma` or `stiffness`.",
    "misfit": (
        "The source could not be laid on the target. Check that they are the same kind of object, and whole, "
        "and that the source has cells enough to bend. Lower `sigma` for finer detail, or raise it for a "
        "large change of size or posture."
    ),
    "unfinished": "The fit was still improving. Raise `iterations`.",
    "mirrored": "The target fits the source's mirror image far better: is it from the other side? "
    'With align="mirror" it is reflected.',
}
_OF_FLOW = ("sigma", "steps", "integrator")
_OWN = ("status", "error", "min_jacobian", "mirrored", "iterations")


@dataclass(frozen=True, eq=False)
class Match(Map):
    """A map from the source's space to the target's: a flow, and then x ↦ x @ rotation + shift.

    Attributes:
        source: The shape that was moved.
        flow: The geodesic, in the source's frame.
        rotation: D×D, in float64. It is a reflection only where `align="mirror"` allowed one.
        shift: D, in float64.
        status: "converged", or what went wrong: "folded", "misfit" or "unfinished".
        error: The mean distance between `warped` and the target, both ways, over the target's diameter.
        min_jacobian: The least ratio of volumes, on the source and on a grid through the space around it.
        mirrored: Whether the target is far closer to the source's mirror image.
        iterations: Of the optimiser, over all levels of detail.
    """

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
    def converged(self) -> bool:
        return self.status == "converged"

    @property
    def advice(self) -> str:
        """What to change, or nothing if all is well."""
        unreflected = self.mirrored and self.rotation.det() > 0
        return " ".join([ADVICE[self.status], ADVICE["mirrored"] if unreflected else ""]).strip()

    @property
    def warped(self) -> Shape:
        """The source, lying on the target."""
        return self.deform(self.source)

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

    def jacobian(self, points: Tensor, time: float = 1.0) -> Tensor:
        """N×D×D derivatives of `deform`."""
        jacobian = self.flow.jacobian(points, time)
        return self.rotation.T.to(jacobian) @ jacobian

    def save(self, path: PathLike) -> None:
        """Write one safetensors file."""
        storage.save(path, "registration", self.source, *self.parts())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        return storage.load(path, "registration", cls.of)

    def parts(self) -> tuple[storage.Tensors, dict[str, Any]]:
        """All but the source, as tensors and plain values."""
        tensors = {name: getattr(self, name) for name in ("control", "momenta", "rotation", "shift")}
        values = {name: getattr(self.flow, name) for name in _OF_FLOW}
        return tensors, values | {name: getattr(self, name) for name in _OWN}

    @classmethod
    def of(cls, source: Shape, tensors: storage.Tensors, values: dict[str, Any]) -> Self:
        """From its `parts`."""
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

    def __repr__(self) -> str:
        figures = (
            f"distance={self.distance:.4g}, error={self.error:.2%}, min_jacobian={self.min_jacobian:.2g}"
        )
        return f"Match({self.status}, {figures}{', mirrored' * self.mirrored})"
