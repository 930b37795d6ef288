"""Fields pulled back to the reference, and pushed forward again."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..locate import interpolation
from .fields import Case, Field, FieldIntake
from .reference import Placement, Reference


class Pulled(NamedTuple):
    """B cases on the reference's N points, in its frame.

    Attributes:
        points: B×N×D, where the registration took them.
        momenta: B×M, of the registration. M is 0 where none was needed.
        inputs: B×N×I.
        targets: B×N×T×C.
        pose: B×(D + D²), the centre and the rotation that the alignment took away.
        parameters: B×P.
    """

    points: Tensor
    momenta: Tensor
    inputs: Tensor
    targets: Tensor
    pose: Tensor
    parameters: Tensor

    @classmethod
    def stack(cls, cases: list[dict[str, np.ndarray]], parameters: np.ndarray) -> "Pulled":
        arrays = [np.stack([case[name] for case in cases]) for name in cls._fields[:-1]]
        return cls(*map(torch.from_numpy, [*arrays, np.array(parameters, float)]))

    def select(self, rows: Any) -> "Pulled":
        return Pulled(*(part[rows] for part in self))

    def to(self, device: torch.device) -> "Pulled":
        return Pulled(*(part.to(device) for part in self))


class Transfer:
    """Between a case and the reference that has been placed on it."""

    def __init__(self, intake: FieldIntake, reference: Reference, case: Case, placement: Placement) -> None:
        self.intake, self.reference, self.case, self.placement = intake, reference, case, placement
        self._points = (case.domain.points - placement.centre) @ placement.rotation
        self._same = np.array_equal(self._points, placement.points)

    @cached_property
    def _pull(self) -> tuple[Any, Any]:
        return interpolation(self._points, self.case.domain.cells, self.placement.points)

    @cached_property
    def _push(self) -> Any:
        return interpolation(self.placement.points, self.reference.domain.cells, self._points)[1]

    def _turned(self, each: Field, values: np.ndarray, rotation: np.ndarray) -> np.ndarray:
        return values if each.name in self.intake.scalars else each.turned(values, rotation)

    def _pulled(self, each: Field, smooth: bool) -> np.ndarray:
        given = self.case.on_points(each, smooth)
        values = given if self._same else self._pull[smooth] @ given
        inner = np.delete(given, self.case.domain.rim, 0)
        if not (smooth or self._same) and len(inner) and (inner == inner[0]).all():
            # Boundary values must not seep inwards, by as much as the mesh happens to allow.
            values[np.setdiff1d(np.arange(len(values)), self.reference.domain.rim)] = inner[0]
        return self._turned(each, values, self.placement.rotation)

    def pulled(self) -> dict[str, np.ndarray]:
        """One case of a `Pulled`. It has targets if the case was read with them."""
        points, centre, rotation, momenta = self.placement
        inputs = [self._pulled(each, False) for each in self.intake.inputs]
        size = len(points), len(self.intake.times) or 1, -1
        targets = [
            self._pulled(each, True).reshape(size)
            for each in self.intake.targets
            if each.name in self.case.fields
        ]
        return {
            "points": points.astype(np.float32),
            "momenta": momenta.astype(np.float32),
            "inputs": np.hstack([np.empty((len(points), 0)), *inputs]),
            "targets": np.concatenate([np.empty((*size[:2], 0)), *targets], 2),
            "pose": np.r_[centre, rotation.ravel()],
        }

    def pushed(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """From N×T×C on the reference to each target on the points of the case."""
        fields = {}
        for each, channels in self.intake.channels():
            part = values[..., channels].reshape(len(values), -1).astype(float)
            part = part if self._same else self._push @ part
            fields[each.name] = self._turned(each, part, self.placement.rotation.T)
        return fields
