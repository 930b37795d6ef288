"""Permutations under which the data is exchangeable if a covariate has no effect."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError


def subject_numbers(subjects: Sequence[object]) -> np.ndarray:
    """From 0, for each row. A blank subject stands for one that was seen once."""
    texts = (str(name) for name in np.asarray(subjects, object))
    names = [str(row) if text in ("", "None", "nan") else f"={text}" for row, text in enumerate(texts)]
    return np.unique(names, return_inverse=True)[1]


def shuffles(
    covariate: ArrayLike, subjects: Sequence[object] | None, count: int, seed: int = 0
) -> np.ndarray:
    """count×N row numbers: `covariate[row]` is the covariate, permuted at random.

    It is permuted within each subject in which it varies, and between all the other subjects, as wholes.
    """
    values = np.asarray(covariate)
    rows, rng = np.arange(len(values)), np.random.default_rng(seed)
    if count < 1:
        raise InputError(f"a test needs at least one permutation, not {count}")
    if subjects is None:
        return rng.permuted(np.tile(rows, (count, 1)), axis=1)
    if len(subjects) != len(rows):
        raise InputError(f"there are {len(subjects)} subjects for {len(rows)} observations")
    _, first, subject = np.unique(subject_numbers(subjects), return_index=True, return_inverse=True)
    differs = (values != values[first][subject]).reshape(len(rows), -1).any(1)
    varies, between = np.bincount(subject, differs) > 0, np.tile(first, (count, 1))
    between[:, ~varies] = rng.permuted(between[:, ~varies], axis=1)
    within = np.argsort(subject + rng.random((count, len(rows))), axis=1)[:, np.argsort(subject.argsort())]
    return np.where(varies[subject], within, between[:, subject])
