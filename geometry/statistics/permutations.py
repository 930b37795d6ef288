"""Permutations under which the data is exchangeable if a covariate has no effect."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError


def shuffles(
    covariate: ArrayLike, subjects: Sequence[object] | None, count: int, seed: int = 0
) -> np.ndarray:
    """count×N row numbers: `covariate[row]` is the covariate, permuted at random.

    A covariate that varies within subjects is permuted within each of them. One that belongs to the subject
    is permuted between whole subjects. A blank subject stands for one that was seen once.
    """
    values = np.asarray(covariate)
    rows, rng = np.arange(len(values)), np.random.default_rng(seed)
    if count < 1:
        raise InputError(f"a test needs at least one permutation, not {count}")
    if subjects is None:
        return rng.permuted(np.tile(rows, (count, 1)), axis=1)
    if len(subjects) != len(rows):
        raise InputError(f"there are {len(subjects)} subjects for {len(rows)} observations")
    names = [f"={name}" if name else str(row) for row, name in enumerate(np.asarray(subjects).astype(str))]
    _, first, subject = np.unique(names, return_index=True, return_inverse=True)
    if np.array_equal(values, values[first][subject]):
        return rng.permuted(np.tile(first, (count, 1)), axis=1)[:, subject]
    return np.argsort(subject + rng.random((count, len(rows))), axis=1)[:, np.argsort(subject.argsort())]
