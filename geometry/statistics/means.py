"""The Fréchet mean: the point with the least mean squared distance to the data."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..progress import working
from .space import Space


class Mean(NamedTuple):
    """The mean `point`, the logarithms of the data there, and their mean squared norm."""

    point: Any
    vectors: Tensor
    variance: float
    converged: bool


@working("Averaging")
def frechet_mean(
    space: Space,
    points: Any,
    start: Any,
    weights: Tensor | None = None,
    iterations: int = 100,
    tolerance: float | None = None,
) -> Mean:
    """Gradient descent from `start`. Each iteration takes the logarithms of all the points once.

    Args:
        weights: One for each point.
        tolerance: Of the mean logarithm's norm, as a share of the data's spread. By default near rounding.
    """
    point, rate, previous = start, 1.0, None
    for iteration in range(iterations + 1):
        vectors = space.log(point, points)
        shares = vectors.new_ones(len(vectors)) if weights is None else weights.to(vectors)
        shares = shares / shares.sum()
        descent = torch.tensordot(shares, vectors, 1)
        square = float(space.inner(point, descent, descent).detach())
        variance = float((shares @ space.inner(point, vectors, vectors)).detach())
        rounding = (8 * torch.finfo(vectors.dtype).eps) ** 2
        converged = square <= (rounding * (1 + variance) if tolerance is None else tolerance**2 * variance)
        converged &= tolerance is not None or iteration > 0 or not square  # a flat space may have a tiny unit
        if converged or iteration == iterations:
            break
        if previous is not None:
            # A unit step overshoots where the curvature is negative, and crawls where it is positive.
            left = float(
                (space.inner(point, descent, previous) / space.inner(point, previous, previous)).detach()
            )
            rate = min(rate / max(1 - left, 0.5), 2.0)
        previous = space.transport(point, rate * descent, descent)
        point = space.exp(point, rate * descent)
    return Mean(point, vectors, variance, converged)
