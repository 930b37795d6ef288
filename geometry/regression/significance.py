"""Whether a polynomial trend is more than chance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..manifolds import Manifold
from ..progress import with_progress
from ..statistics.permutations import shuffles, subject_numbers
from .descent import descend
from .polynomial import posed
from .samples import Array
from .starts import starts, steps_for

_NUMBERS = 2**19  # in the values of one batch of permutations


class PermutationTest(NamedTuple):
    """The p, the observed R², and the R² of each fit to shuffled times."""

    p_value: float
    r2: float
    null: Tensor


def permutation_test(
    manifold: Manifold,
    t: Array,
    y: Array,
    order: int = 1,
    subjects: Sequence[object] | None = None,
    permutations: int = 999,
    seed: int = 0,
) -> PermutationTest:
    """Test that y does not depend on t, by fitting a polynomial again to shuffled times.

    The observed and the shuffled data are fitted in just the same way, which is rougher and faster than
    `fit_polynomial`'s. So the test is exact even where that way ends a little short.

    Args:
        subjects: One for each value. Times are shuffled within each subject that has several, and
            between the other subjects as wholes. Subjects that each drift in a way of their own would pass
            that test, so the signs of their trends are flipped too, and the greater p counts.
    """
    problems, _, _ = posed(manifold, t, y, order)
    which, values = problems.which[0], problems.values
    rows = np.concatenate([np.arange(len(which))[None], shuffles(which, subjects, permutations, seed)])
    manifold, costs = problems.manifold, []
    mean = manifold.mean(values)
    for some in with_progress(torch.from_numpy(rows).split(max(_NUMBERS // values.numel(), 1)), "Permuting"):
        batch = problems._replace(which=which[some])
        state, *others = starts(batch, order, mean)
        for other in others:
            first, second = (batch.costs(each, steps_for(batch, each)) for each in (state, other))
            state = torch.where(manifold.scalar(second < first), other, state)
        costs.append(descend(batch, state, steps_for(batch, state), 1e-4, 20)[1])
    r2 = 1 - 2 * torch.cat(costs) / manifold.squared_distance(mean, values).sum()
    p_value = float((~(r2 < r2[0] - 1e-9)).double().mean())
    if subjects is not None:
        offsets = manifold.coordinates(mean, manifold.frame(mean), manifold.log(mean, values))
        p_value = max(p_value, _flipped(problems.times[which], offsets, order, subjects, permutations, seed))
    return PermutationTest(p_value, float(r2[0]), r2[1:])


def _flipped(
    times: Tensor, offsets: Tensor, order: int, subjects: Sequence[object], count: int, seed: int
) -> float:
    """The p of changing the signs of whole subjects' trends, or 0 unless several subjects have a trend."""
    member = torch.from_numpy(subject_numbers(subjects))
    powers = times[:, None] ** torch.arange(1, order + 1)
    sums = powers.new_zeros(int(member.max()) + 1, order).index_add(0, member, powers)
    within = powers - (sums / member.bincount()[:, None])[member]
    varies = member.bincount(within.abs().sum(1)) > 1e-9
    if varies.sum() < 2 or 2 * varies.sum() < len(varies):
        return 0.0
    left, values, _ = torch.linalg.svd(within, full_matrices=False)
    products = (left[:, values > 1e-9 * values[0], None] * offsets[:, None]).flatten(1)
    trends = products.new_zeros(len(varies), products.shape[1]).index_add(0, member, products)
    signs = torch.from_numpy(np.random.default_rng([seed, 1]).choice([-1.0, 1.0], (count, len(trends))))
    return (1 + int(((signs @ trends).norm(dim=1) >= trends.sum(0).norm() * (1 - 1e-9)).sum())) / (1 + count)
