"""Solving with a sparse, symmetric, positive definite matrix."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

_BAND = 1_500_000  # entries. Up to here LAPACK factorises five times faster than SuperLU, and solves as fast


def factorised(matrix: Any) -> Callable[[np.ndarray], np.ndarray]:
    """The function that solves for a vector, or for each column of an array."""
    from scipy.linalg import LinAlgError, cho_solve_banded, cholesky_banded
    from scipy.sparse.csgraph import reverse_cuthill_mckee
    from scipy.sparse.linalg import splu

    matrix = matrix.tocsr()
    if 0 < matrix.nnz < _BAND:
        order = reverse_cuthill_mckee(matrix, symmetric_mode=True)
        ranks = np.argsort(order)
        rows, columns = ranks.repeat(np.diff(matrix.indptr)), ranks[matrix.indices]
        if (width := (below := rows - columns).max() + 1) * len(order) < _BAND:
            band, lower = np.zeros((width, len(order)), order="F"), below >= 0
            band[below[lower], columns[lower]] = matrix.data[lower]
            with suppress(LinAlgError):  # rounding can make a pivot negative, which LU does not mind
                factor = cholesky_banded(band, overwrite_ab=True, lower=True, check_finite=False), True
                return lambda values: cho_solve_banded(factor, values[order], check_finite=False)[ranks]
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}).solve
