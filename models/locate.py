"""The task of predicting a point of a manifold, from a shape or from a point of another one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..geometry import InputError
from ..geometry.manifolds import Manifold, Product
from ..geometry.measurements import Quantity
from .tasks import Task


@dataclass(frozen=True)
class Locate(Task):
    """A network's outputs are the manifold's free coordinates, in units of `spread` from `centre`.

    Attributes:
        quantity: The manifold, and how its points stand in a table.
        variances: Of the training values, for each factor of the manifold. They are the unit of the loss.
    """

    quantity: Quantity
    centre: list[float]
    spread: list[float]
    variances: list[float]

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
        spread, variances = [], []
        for part, points in quantity.split(values):
            manifold = part.manifold()
            variances.append(float(manifold.squared_distance(manifold.mean(points), points).mean()))
            if variances[-1] < 1e-28:
                raise InputError(f"there is nothing to learn: all the training values of {part} are the same")
            spread += [float(manifold.to_free(points).var(0).mean().sqrt())] * manifold.free
        manifold = quantity.manifold()
        return cls(
            quantity,
            manifold.to_free(values.reshape(-1, *manifold.shape)).mean(0).tolist(),
            spread,
            variances,
        )

    @property
    def variance(self) -> float:
        return sum(self.variances)

    @cached_property
    def manifold(self) -> Manifold:
        """To train on. The factors of a product count alike, whatever their units."""
        if not self.quantity.parts:
            return self.quantity.manifold().with_order(1)
        weights = [self.variance / len(self.variances) / variance for variance in self.variances]
        return Product(*(part.manifold() for part in self.quantity.parts), weights=weights).with_order(1)

    @property
    def names(self) -> list[str]:
        return list(map(str, range(self.manifold.free)))

    def __str__(self) -> str:
        return f"predict {self.quantity}"

    def encoded(self, targets: Tensor) -> Tensor:
        return targets.reshape(-1, *self.manifold.shape)

    def points(self, outputs: Tensor) -> Tensor:
        """In float64, which small differences between points need."""
        centre, spread = outputs.new_tensor([self.centre, self.spread], dtype=torch.float64)
        return self.manifold.from_free(centre + spread * outputs)

    def outputs(self, points: Tensor) -> Tensor:
        """Those that give the N training values."""
        return (self.manifold.to_free(points) - points.new_tensor(self.centre)) / points.new_tensor(
            self.spread
        )

    def losses(self, network: Any, outputs: Tensor, view: Any, targets: Tensor) -> Tensor:
        return self.manifold.squared_distance(targets, self.points(outputs)) / self.variance

    def predictions(self, network: Any, outputs: Tensor, atoms: Any) -> list[np.ndarray]:
        return list(self.points(outputs).numpy())

    def truth(self, target: np.ndarray, shape: Any) -> np.ndarray:
        return self.manifold.project(torch.from_numpy(target).reshape(self.manifold.shape)).numpy()

    def errors(self, predictions: Sequence[np.ndarray], truths: Sequence[np.ndarray]) -> np.ndarray:
        return self.quantity.manifold().distance(np.array(truths), np.array(predictions)).numpy()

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
