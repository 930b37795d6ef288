"""The task of predicting a point of a manifold, from a shape or from a point of another one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..geometry import InputError
from ..geometry.manifolds import Manifold
from ..geometry.measurements import Quantity
from .tasks import Task


@dataclass(frozen=True)
class Locate(Task):
    """A network's outputs are the manifold's free coordinates, in units of `spread` from `centre`.

    Attributes:
        quantity: The manifold, and how its points stand in a table.
        variance: The training values' mean squared distance from their mean, which is the unit of the loss.
    """

    quantity: Quantity
    centre: list[float]
    spread: float
    variance: float

    name = "manifold"
    headline = "rms_distance"

    def __post_init__(self) -> None:
        if not isinstance(self.quantity, Quantity):
            object.__setattr__(self, "quantity", Quantity(**self.quantity))

    @classmethod
    def from_targets(cls, targets: Any, values: Tensor) -> "Locate":
        return cls.of(targets.quantity, values)

    @classmethod
    def of(cls, quantity: Quantity, values: Tensor) -> "Locate":
        manifold = quantity.manifold()
        points = values.reshape(-1, *manifold.shape)
        free = manifold.to_free(points)
        variance = float(manifold.squared_distance(manifold.mean(points), points).mean())
        if variance < 1e-28:
            raise InputError("there is nothing to learn: all the training values are the same")
        return cls(quantity, free.mean(0).tolist(), float(free.var(0).mean().sqrt()), variance)

    @cached_property
    def manifold(self) -> Manifold:
        return self.quantity.manifold().with_order(1)

    @property
    def names(self) -> list[str]:
        return list(map(str, range(self.manifold.free)))

    def __str__(self) -> str:
        return f"predict {self.quantity}"

    def encoded(self, targets: Tensor) -> Tensor:
        return targets.reshape(-1, *self.manifold.shape)

    def points(self, outputs: Tensor) -> Tensor:
        """In float64, which small differences between points need."""
        free = self.spread * outputs.double()
        return self.manifold.from_free(free + free.new_tensor(self.centre))

    def outputs(self, points: Tensor) -> Tensor:
        """Those that give the N training values."""
        return (self.manifold.to_free(points) - points.new_tensor(self.centre)) / self.spread

    def losses(self, network: Any, outputs: Tensor, view: Any, targets: Tensor) -> Tensor:
        return self.manifold.squared_distance(targets, self.points(outputs)) / self.variance

    def predictions(self, network: Any, outputs: Tensor, atoms: Any) -> list[np.ndarray]:
        return list(self.points(outputs).numpy())

    def truth(self, target: np.ndarray, shape: Any) -> np.ndarray:
        return self.manifold.project(torch.from_numpy(target).reshape(self.manifold.shape)).numpy()

    def errors(self, predictions: Sequence[np.ndarray], truths: Sequence[np.ndarray]) -> np.ndarray:
        return self.manifold.distance(np.array(truths), np.array(predictions)).numpy()

    def metrics(self, predictions: Sequence[np.ndarray], truths: Sequence[np.ndarray]) -> dict[str, float]:
        errors = self.errors(predictions, truths)
        return {
            self.headline: float(np.sqrt(np.square(errors).mean())),
            "median_distance": float(np.median(errors)),
        }

    def judgement(self, prediction: np.ndarray, truth: np.ndarray) -> dict[str, Any]:
        return {"distance": self.errors([prediction], [truth])[0], **self.columns(prediction, None)}

    def columns(self, prediction: np.ndarray, output: Any) -> dict[str, Any]:
        return self.quantity.cells(torch.from_numpy(prediction)[None])[0]

    def gathered(self, predictions: list[np.ndarray]) -> Tensor:
        return torch.from_numpy(np.array(predictions).reshape(-1, *self.manifold.shape))
