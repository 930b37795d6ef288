"""What the result of every registration has."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Self

from torch import Tensor

from ..files.faults import PathLike
from ..shape import Shape
from . import storage

Status = Literal["converged", "folded", "misfit", "unfinished"]
TOLERANCE = 0.01  # of the mean distance to the target, as a share of its diameter
UNFINISHED = "The fit was still improving. Raise `iterations`."
_MIRRORED = (
    "The target fits the source's mirror image far better: is it from the other side? "
    'With align="mirror" it is reflected.'
)


def fit_status(settled: bool, error: float) -> Status:
    """Of a fit that has not folded."""
    return "unfinished" if not settled else "converged" if error < TOLERANCE else "misfit"


class Registration:
    """A geodesic from a source, and then the pose that lays its end on a target.

    Attributes:
        source: The shape that was moved.
        rotation: D×D, in float64, to the right of the points. It is a reflection only where `align="mirror"`
            allowed one.
        shift: D, in float64.
        status: "converged", or what went wrong: "folded", "misfit" or "unfinished".
        error: The mean distance between `warped` and the target, both ways, over the target's diameter.
        mirrored: Whether the target is far closer to the source's mirror image.
        iterations: Of the optimiser, over all levels of detail.
    """

    STORED_AS: ClassVar[str]
    ADVICE: ClassVar[Mapping[str, str]]  # for each status but "converged"

    source: Shape
    rotation: Tensor
    shift: Tensor
    status: Status
    error: float
    mirrored: bool
    iterations: int

    @property
    def vector(self) -> Tensor:
        """The tangent vector at the source that leads to the target."""
        raise NotImplementedError

    def moved(self, time: float = 1.0) -> Shape:
        """The source on its way, in its own frame. A `time` outside 0 to 1 extrapolates."""
        raise NotImplementedError

    def posed(self, shape: Shape) -> Shape:
        """A shape of the source's frame, brought into the target's without deforming it."""
        raise NotImplementedError

    def summary(self) -> dict[str, Any]:
        """The figures of the fit, by name."""
        raise NotImplementedError

    def parts(self) -> tuple[storage.Tensors, dict[str, Any]]:
        """All but the source, as tensors and plain values."""
        raise NotImplementedError

    @classmethod
    def of(cls, source: Shape, tensors: storage.Tensors, values: dict[str, Any]) -> Self:
        """From its `parts`."""
        raise NotImplementedError

    @property
    def converged(self) -> bool:
        return self.status == "converged"

    @property
    def advice(self) -> str:
        """What to change, or nothing if all is well."""
        unreflected = self.mirrored and self.rotation.det() > 0
        return " ".join([self.ADVICE.get(self.status, ""), _MIRRORED if unreflected else ""]).strip()

    @property
    def warped(self) -> Shape:
        """The source, lying on the target."""
        return self.posed(self.moved())

    def save(self, path: PathLike) -> None:
        """Write one safetensors file."""
        storage.save(path, self.STORED_AS, self.source, *self.parts())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        return storage.load(path, cls.STORED_AS, cls.of)

    def __repr__(self) -> str:
        figures = self.summary()
        shown = [figures.pop("status"), f"distance={figures.pop('distance'):.4g}"]
        shown += [f"error={figures.pop('error'):.2%}"]
        shown += [f"{name}={value:.2g}" for name, value in figures.items() if name != "mirrored"]
        return f"{type(self).__name__}({', '.join(shown + ['mirrored'] * self.mirrored)})"
