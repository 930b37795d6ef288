"""Polynomial regression on a manifold."""

from dataclasses import dataclass
from typing import Literal, get_args

import torch
from torch import Tensor

from ..errors import InputError
from ..manifolds import Euclidean, Manifold
from ..progress import working
from ..shape import as_float
from .descent import Problems, descend
from .rolling import Rolling
from .samples import Array, paired, r_squared
from .starts import starts, steps_for

Loss = Literal["squared", "huber", "tukey"]

_MOST_ORDER, _MOST_STEPS, _FARTHEST = 12, 1024, 100
_ENOUGH = 2048  # values, to choose among the starts


@dataclass(frozen=True)
class Polynomial:
    """A fitted curve. Call it with any array of times.

    Attributes:
        r2: 1 − the mean squared distance to the curve over the Fréchet variance.
        residuals: The distance of each value from the curve.
        weights: Of each value in the end, between 0 and 1. A robust loss lowers those of outliers.
        converged: Whether the fit is a minimum, on a grid that is fine enough.
        state: The curve and its derivatives at the time `centre`, with `scale` as the unit of time.
    """

    manifold: Manifold
    state: Tensor
    centre: float
    scale: float
    steps: int
    r2: float
    residuals: Tensor
    weights: Tensor
    converged: bool

    @property
    def order(self) -> int:
        return len(self.state) - 1

    def __call__(self, t: Array) -> Tensor:
        return self.derivatives(t)[0]

    def derivatives(self, t: Array) -> Tensor:
        """Stacked in front: the position, then the covariant velocity, acceleration, jerk and so on."""
        t = as_float(t)
        times = (t.detach().to(self.state).flatten() - self.centre) / self.scale
        if not (len(times) and times.abs().max() <= _FARTHEST):
            raise InputError(f"times must be finite, and within {_FARTHEST // 2} times the span of the data")
        states = Rolling(self.manifold, self.state[:, None], times, self.steps).states[:, 0]
        points = self.manifold.project(states[0])
        units = self.manifold.scalar(self.scale ** torch.arange(1, len(states)).to(times)[:, None])
        stacked = torch.cat([points[None], self.manifold.tangent(points, states[1:]) / units])
        return stacked.reshape(len(states), *t.shape, *self.manifold.shape).to(self.residuals)


@working("Fitting a polynomial")
def fit_polynomial(
    manifold: Manifold, t: Array, y: Array, order: int = 1, loss: Loss = "squared"
) -> Polynomial:
    """The Riemannian polynomial closest to N values y at N times t. Order 1 is geodesic regression.

    Args:
        loss: "huber" bounds the pull of a value beyond 2 median distances from the curve. "tukey" goes on
            from there, and ignores values beyond 7.
    """
    if loss not in get_args(Loss):
        raise InputError(f"the loss must be one of {', '.join(get_args(Loss))}, not {loss!r}")
    problems, centre, scale = posed(manifold, t, y, order)
    mean = problems.manifold.mean(problems.values)
    state, steps = _best_start(problems, order, mean)
    state, steps, converged = _refined(problems, state, steps)

    def distances() -> Tensor:
        return problems.residuals(Rolling(problems.manifold, state, problems.times, steps))[1][0].sqrt()

    for stage in get_args(Loss)[1 : get_args(Loss).index(loss) + 1]:
        for _ in range(50):  # iteratively reweighted least squares
            found = distances()
            if stage == "huber":  # the median of those that the curve's own freedom cannot bring to zero
                typical = found.sort().values[min((len(found) + order + 1) // 2, len(found) - 1)]
            ratios = found / (typical + 1e-12 * found.max() + 1e-300)
            weights = (
                (2 / ratios).clamp(max=1) if stage == "huber" else (1 - (ratios / 7) ** 2).clamp(min=0) ** 2
            )
            if (weights - problems.weights).abs().max() < 1e-3:
                break
            problems = problems._replace(weights=weights)
            state, steps, converged = _refined(problems, state, steps)
    residuals, like = distances(), as_float(y)
    r2 = r_squared(problems.manifold, problems.values, mean, residuals.square())
    return Polynomial(
        problems.manifold,
        state[:, 0],
        centre,
        scale,
        steps,
        r2,
        residuals.to(like),
        problems.weights.to(like),
        converged,
    )


def posed(manifold: Manifold, t: Array, y: Array, order: int) -> tuple[Problems, float, float]:
    """The one problem of this data, with the middle of its times and half their span."""
    t, y = paired(Euclidean(1), t, manifold, y)
    times, which = t[:, 0].unique(return_inverse=True)
    if not 1 <= order <= _MOST_ORDER:
        raise InputError(
            f"the order must be from 1 to {_MOST_ORDER}, not {order}; order 0 is `manifold.mean`"
        )
    if len(times) <= order:
        raise InputError(f"order {order} needs {order + 1} different times, and there are {len(times)}")
    centre, scale = float(times[-1] + times[0]) / 2, float(times[-1] - times[0]) / 2
    return (
        Problems(manifold.with_order(0), (times - centre) / scale, which[None], y, y.new_ones(len(y))),
        centre,
        scale,
    )


def _best_start(problems: Problems, order: int, mean: Tensor) -> tuple[Tensor, int]:
    state = torch.cat(starts(problems, order, mean), 1)
    if state.shape[1] == 1:
        return state, 2
    rows = problems.which[0].argsort(stable=True)[:: max(len(problems.values) // _ENOUGH, 1)]
    used, which = problems.which[0, rows].unique(return_inverse=True)
    times, values, weights = problems.times[used], problems.values[rows], problems.weights[rows]
    each = Problems(problems.manifold, times, which.expand(state.shape[1], -1), values, weights)
    steps = steps_for(problems, state)
    state, cost, _ = descend(each, state, steps, 1e-3)
    return state[:, cost.nan_to_num(torch.inf).argmin(), None], steps


def _refined(problems: Problems, state: Tensor, steps: int) -> tuple[Tensor, int, bool]:
    """Descend on a grid so fine that halving it moves no curve by a millionth of its length."""
    manifold, ends, settled = problems.manifold, problems.times[[0, -1]], None
    while True:
        coarse, fine = (
            manifold.project(Rolling(manifold, state, ends, n).states[0]) for n in (steps, 2 * steps)
        )
        error = manifold.distance(coarse, fine).nan_to_num(torch.inf).amax(1)
        excess = float((error / (1e-6 * manifold.norm(state[0], state[1:]).sum(0) + 1e-13)).max())
        if settled is not None and (excess <= 1 or steps == _MOST_STEPS):
            return state, steps, excess <= 1 and bool(settled.all())
        if not excess <= 1:
            steps = min(int(steps * min(1.2 * excess**0.25, 4)) + 1, _MOST_STEPS)
        state, _, settled = descend(problems, state, steps)
