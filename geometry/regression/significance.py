"""Whether a polynomial trend is more than chance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..manifolds import Manifold
from ..statistics import shuffles
from .descent import descend
from .polynomial import posed
from .samples import Array
from .starts import starts, steps_for

_NUMBERS = 2**19  # in the values of one batch of permutations


class PermutationTest(NamedTuple):
    """The share of all fits, the observed one included, with an R² at least as high as `r2`."""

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
            between the other subjects as wholes.
    """
    problems, _, _ = posed(manifold, t, y, order)
    which, values = problems.which[0], problems.values
    rows = np.concatenate([np.arange(len(which))[None], shuffles(which, subjects, permutations, seed)])
    manifold, costs = problems.manifold, []
    mean = manifold.mean(values)
    for some in torch.from_numpy(rows).split(max(_NUMBERS // values.numel(), 1)):
        batch = problems._replace(which=which[some])
        state, *others = starts(batch, order, mean)
        for other in others:
            first, second = (batch.costs(each, steps_for(batch, each)) for each in (state, other))
            state = torch.where(manifold.scalar(second < first), other, state)
        costs.append(descend(batch, state, steps_for(batch, state), 1e-4, 20)[1])
    r2 = 1 - 2 * torch.cat(costs) / manifold.squared_distance(mean, values).sum()
    return PermutationTest(float((~(r2 < r2[0] - 1e-9)).double().mean()), float(r2[0]), r2[1:])
