"""The linear model for many responses, with a permutation test and maps corrected for multiple tests.

Nuisance covariates are handled as by Smith's method in Winkler et al., "Permutation inference for the
general linear model", 2014: what is permuted is the part of the tested covariate that they do not explain.

Permuting assumes that rows are interchangeable, which is false where a small group varies more than a large
one, or where each subject drifts in its own way. Changing the signs of whole subjects does not assume it
(Hemerik, Goeman and Finos, 2020), but is only approximate. So both are done, and the greater p is given.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..progress import working
from .permutations import shuffles, subject_numbers

_CHUNK = 2**23  # numbers held at a time


class LinearFit(NamedTuple):
    """Least squares of responses on K tested covariates.

    Attributes:
        effects: K×…: the change of the responses for a unit of each covariate.
        r2: The share that they explain of the variance that the nuisance leaves.
        f: The pseudo-F statistic, on sums of squares over all the responses.
        freedom: Its two degrees of freedom.
        within: Whether the effects are those within subjects.
    """

    effects: np.ndarray
    r2: float
    f: float
    freedom: tuple[int, int]
    within: bool


class LinearTest(NamedTuple):
    """A `fit` and its permutation test. The arrays have an entry for each site, such as a vertex.

    Attributes:
        p: Of all the responses together. It is never below 1 / (permutations + 1).
        f: Each site's own statistic.
        p_uncorrected: Each site's own p.
        p_corrected: Against the greatest statistic of any site, which bounds the family-wise error.
    """

    fit: LinearFit
    p: float
    f: np.ndarray
    p_uncorrected: np.ndarray
    p_corrected: np.ndarray


def indicators(groups: Sequence[object]) -> tuple[list[str], np.ndarray]:
    """The G groups' names in order, and N×(G − 1) covariates whose effects are differences from the first."""
    names, numbers = np.unique(np.asarray(groups).astype(str), return_inverse=True)
    return names.tolist(), np.eye(len(names))[numbers, 1:]


def fit_linear(
    covariates: ArrayLike,
    responses: ArrayLike,
    nuisance: ArrayLike | None = None,
    subjects: Sequence[object] | None = None,
) -> LinearFit:
    """Regress N×… responses on N or N×K covariates, beside a constant and the `nuisance` covariates.

    The responses' norm must be the metric's, as with the scores of `tangent_pca`. Rows of one subject are
    not independent. If the covariates vary within at least half of the subjects, each subject gets a constant
    of its own; otherwise each counts once, by its mean.
    """
    return _Design(covariates, responses, nuisance, subjects).fit()


def held_out_scores(
    covariates: ArrayLike,
    responses: ArrayLike,
    nuisance: ArrayLike | None = None,
    subjects: Sequence[object] | None = None,
) -> np.ndarray:
    """Where each of N×E responses lies along the main direction of an effect fitted without its subject.

    With more numbers than rows, scores along the direction fitted to them all follow any covariate, even
    a random one. A score is NaN if too few rows are left for a fit.
    """
    x, y = np.asarray(covariates), np.asarray(responses)
    others = np.zeros((len(y), 0)) if nuisance is None else np.asarray(nuisance)
    owners = np.arange(len(y)) if subjects is None else subject_numbers(subjects)
    folds, scores = owners % 32, np.full(len(y), np.nan)
    whole = fit_linear(x, y, others, subjects).effects
    contrast = np.linalg.svd(whole, full_matrices=False)[0][:, 0]  # of the groups, if there are several
    for kept in folds != np.unique(folds)[:, None]:
        with suppress(InputError):
            left = None if subjects is None else list(compress(subjects, kept))
            direction = contrast @ fit_linear(x[kept], y[kept], others[kept], left).effects
            scores[~kept] = (y[~kept] - y[kept].mean(0)) @ direction / (np.linalg.norm(direction) or 1)
    return scores * (np.sign(contrast[-1]) or 1)


@working("Permuting")
def permutation_test(
    covariates: ArrayLike,
    responses: ArrayLike,
    nuisance: ArrayLike | None = None,
    subjects: Sequence[object] | None = None,
    permutations: int = 9999,
    seed: int = 0,
    interchangeable: bool = False,
) -> LinearTest:
    """Test `fit_linear`. Responses are N×E for one site, or N×V×E for V sites with E numbers each.

    If the rows are known to be `interchangeable`, only permutations are used, for a little more power.
    """
    design = _Design(covariates, responses, nuisance, subjects)
    (count, width), y = design.x.shape, design.y
    sites = design.shape[0] if len(design.shape) > 1 else 1
    totals = np.square(y).reshape(count, sites, -1).sum((0, 2))
    scales = np.divide(1, totals, out=np.zeros(sites), where=totals > 0)

    def explained(x: np.ndarray) -> np.ndarray:
        left, values, _ = np.linalg.svd(x - design.basis @ (design.basis.T @ x), full_matrices=False)
        left = left * (values > 1e-8)[:, None]  # a permutation may happen to be a nuisance covariate
        squares = np.square(left.swapaxes(1, 2).reshape(-1, count) @ y)
        return squares.reshape(len(x), width, sites, -1).sum((1, 3))

    seen = explained(design.x[None])[0]
    bar = seen * (1 - 1e-9)  # ties count against the effect

    def p_values(draws: np.ndarray, drawn: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The overall one, then each site's own, then each site's corrected one."""
        overall, alone, greatest = 0, np.zeros(sites), []
        for some in np.array_split(draws, min(len(draws), 1 + len(draws) * width * max(y.shape) // _CHUNK)):
            chance = explained(drawn(some))
            overall += int((chance.sum(1) >= bar.sum()).sum())
            alone += (chance >= bar).sum(0)
            greatest.append((chance * scales).max(1))
        beyond = permutations - np.searchsorted(np.sort(np.concatenate(greatest)), bar * scales)
        return (1 + np.r_[overall, alone, beyond]) / (1 + permutations)

    subjects = None if design.subjects is None else design.subjects.astype(str).tolist()
    p = p_values(shuffles(np.arange(count), subjects, permutations, seed), design.x.__getitem__)
    units = np.arange(count) if design.subjects is None else design.subjects
    if not interchangeable and units.any():  # of a single subject, the question is about that one alone
        signs = np.random.default_rng([seed, 1]).choice([-1, 1], (permutations, units.max() + 1))
        p = np.maximum(p, p_values(signs, lambda some: some[:, units, None] * design.x))
    return LinearTest(design.fit(), float(p[0]), design.statistic(seen * scales), *p[1:].reshape(2, sites))


class _Design:
    """The covariates `x` and responses `y` without the nuisance, whose orthonormal `basis` is kept."""

    def __init__(
        self, x: ArrayLike, y: ArrayLike, nuisance: ArrayLike | None, subjects: Sequence[object] | None
    ) -> None:
        parts = [np.atleast_1d(np.asarray(part, float)) for part in (x, y)]
        count, self.shape = len(parts[1]), parts[1].shape[1:]
        parts.append(np.zeros((count, 0)) if nuisance is None else np.atleast_1d(np.asarray(nuisance, float)))
        if {*map(len, parts), count if subjects is None else len(subjects)} != {count}:
            raise InputError("covariates, responses and subjects must have a row for each observation")
        if not all(np.isfinite(part).all() for part in parts):
            raise InputError("the covariates and the responses must be finite")
        x, y, z = (part.reshape(len(part), part[:1].size) for part in parts)
        self.subjects: np.ndarray | None = None  # each row's, if they are compared with themselves
        constants = np.ones((len(y), 1))
        if subjects is not None:
            _, first, subject = np.unique(subject_numbers(subjects), return_index=True, return_inverse=True)
            constants = np.eye(len(first))[subject]
            varying = np.unique(subject[(x != x[first][subject]).any(1)])
            if 2 * len(varying) < len(first):  # a few who were seen twice must not stand for all
                # From the first row, so that the means of a constant are exactly equal.
                x, y, z = ((constants / constants.sum(0)).T @ (part - part[:1]) for part in (x, y, z))
                constants = np.ones((len(y), 1))
            else:
                self.subjects = subject
        (x, self.units), (z, _) = _standardised(x), _standardised(z)
        left, values, _ = np.linalg.svd(np.hstack([constants / np.linalg.norm(constants, axis=0), z]), False)
        self.basis = left[:, values > 1e-8]
        y = y - y[:1]  # a response that is constant is then exactly 0
        self.x, self.y = (part - self.basis @ (self.basis.T @ part) for part in (x, y))
        self.freedom = x.shape[1], len(x) - x.shape[1] - self.basis.shape[1]
        if self.freedom[1] < 1:
            raise InputError(f"too few observations: {len(x)}, for {len(x) - self.freedom[1]} coefficients")
        if not x.shape[1] or np.linalg.matrix_rank(self.x, 1e-7) < x.shape[1]:
            raise InputError(
                "the tested covariate is constant, or follows from the others or from the subjects"
            )

    def statistic(self, r2: np.ndarray) -> np.ndarray:
        return r2 / np.maximum(1 - r2, 1e-16) * self.freedom[1] / self.freedom[0]

    def fit(self) -> LinearFit:
        effects, total = np.linalg.pinv(self.x) @ self.y, np.square(self.y).sum()
        r2 = np.square(self.x @ effects).sum() / (total or 1)
        effects = (effects / self.units[:, None]).reshape(len(effects), *self.shape)
        return LinearFit(
            effects, float(r2), float(self.statistic(r2)), self.freedom, self.subjects is not None
        )


def _standardised(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centred and of norm 1, so that a rank does not depend on units; and what they were divided by."""
    columns = columns - columns[:1]
    columns = columns - columns.mean(0)
    norms = np.linalg.norm(columns, axis=0)
    return columns / np.where(norms > 0, norms, 1), norms
