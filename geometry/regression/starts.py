"""First guesses at polynomials, from plain least squares on the data laid out flat."""

import torch
from torch import Tensor

from .descent import Problems, moved

_CONCENTRATED = 0.25  # curvature × spread², below which the tangent space at the mean is a sure start
_GAP = 0.25  # of times that span 2


def starts(problems: Problems, order: int, mean: Tensor) -> list[Tensor]:
    """States from the tangent space at the mean and, if the data is spread wide, from unrolling it."""
    manifold, (design, inverse) = problems.manifold, problems.flat(order)
    logs, fit = manifold.log(mean, problems.values), inverse @ design
    found = [moved(manifold, mean, torch.einsum("bin,n...->ib...", fit, logs))[0]]
    spread, row = manifold.norm(mean, logs).max(0)
    bends = manifold.curvature(mean, manifold.frame(mean), logs[row], logs[row])
    if spread > 1 or manifold.norm(mean, bends).max() > _CONCENTRATED:  # a circle is flat, but it winds
        for coasting in {False, bool(problems.times.diff().max() > 2 * _GAP)}:
            base, frame, coordinates = _unrolled(problems, coasting)
            found.append(
                moved(manifold, base, manifold.vector(frame, (fit @ coordinates).transpose(0, 1)))[0]
            )
    return found


def steps_for(problems: Problems, state: Tensor) -> int:
    """Enough for a rough fit."""
    return 2 + min(int(4 * problems.manifold.norm(state[0], state[1:]).nan_to_num(0, 0).max()), 256)


def _unrolled(problems: Problems, coasting: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Roll the manifold along the data (Jupp and Kent, 1987), which follows any winding.

    It crosses a gap by the shortest way or, if `coasting`, at its mean velocity so far.

    Returns:
        For each problem, a point and a frame near time 0, and the values' B×N×dim places from there.
    """
    manifold, values, before = problems.manifold, problems.values, problems.manifold.before
    times, order = problems.times[problems.which].sort(stable=True)
    point, batch = values[order[:, 0]], torch.arange(len(order))[:, None]
    frame, place = manifold.frame(point), values.new_zeros(len(order), manifold.dim)
    coordinates, middle = values.new_empty(*order.shape, manifold.dim), (point, frame, place)
    bins, first, last = min(order.shape[1], 128), -1.0, -1.0
    for rows, when in zip(order.tensor_split(bins, 1), times.mean(0).tensor_split(bins), strict=True):
        if coasting and when[0] - last > _GAP and last > first:
            ahead = place * (when[0] - last) / (last - first)
            v = manifold.vector(frame, ahead)
            frame = manifold.transport(before(point), before(v), frame)
            point, place = manifold.exp(point, v), place + ahead
        last = float(when.mean())
        logs = manifold.log(before(point), values[rows])
        offsets = manifold.coordinates(before(point), frame[:, None], logs)
        coordinates[batch, rows], v = place[:, None] + offsets, logs.mean(1)
        frame = manifold.transport(before(point), before(v), frame)
        point, place = manifold.exp(point, v), place + offsets.mean(1)
        middle = (point, frame, place) if when[0] <= 0 else middle
    return middle[0], middle[1], coordinates - middle[2][:, None]
