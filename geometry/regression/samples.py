"""What every fit does with its data."""

import math

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..errors import InputError
from ..manifolds import Manifold
from ..shape import as_float

Array = Tensor | ArrayLike


def paired(domain: Manifold, x: Array, target: Manifold, y: Array) -> tuple[Tensor, Tensor]:
    """Checked inputs and values, in float64 on the CPU: these solvers are small, and sequential."""
    checked = []
    for name, manifold, points in (("the inputs", domain, x), ("the values", target, y)):
        try:
            checked.append(manifold.checked(as_float(points).detach().to("cpu", torch.float64, copy=True)))
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    if len(checked[0]) != len(checked[1]):
        raise InputError(f"there are {len(checked[0])} inputs for {len(checked[1])} values")
    return checked[0], checked[1]


def r_squared(manifold: Manifold, y: Tensor, mean: Tensor, squares: Tensor) -> float:
    """1 − the mean squared residual over the Fréchet variance. It is NaN if the values do not vary."""
    variance = float(manifold.squared_distance(mean, y).mean())
    return 1 - float(squares.mean()) / variance if variance > 1e-28 else math.nan
