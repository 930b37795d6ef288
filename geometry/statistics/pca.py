"""Principal components of tangent vectors, under the metric."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from .space import Space


class TangentPCA(NamedTuple):
    """K components of N points, in falling order of variance. Those of no variance are left out.

    Attributes:
        mean: The base point.
        scores: N×K, centred.
        variances: Of the scores, with N − 1 degrees of freedom.
        components: K orthonormal tangent vectors. `exp(mean, score * component)` is a point on a mode.
    """

    mean: Any
    scores: Tensor
    variances: Tensor
    components: Tensor


def tangent_pca(space: Space, base: Any, vectors: Tensor) -> TangentPCA:
    """Of N tangent vectors at `base`. The cost is linear in the larger of N and the size of a vector."""
    rows, noise = vectors.flatten(1).double(), torch.finfo(vectors.dtype).eps ** 0.75
    left, values, basis = torch.linalg.svd(rows - rows.mean(0), full_matrices=False)
    rank = int((values > noise * rows.norm()).sum())
    coefficients, basis = left[:, :rank] * values[:rank], basis[:rank]
    spanning = basis.to(vectors).reshape(rank, *vectors.shape[1:])
    if not rank:
        return TangentPCA(base, coefficients.to(vectors), values[:0].to(vectors), spanning)
    gram = torch.stack([space.inner(base, row.expand_as(spanning), spanning) for row in spanning]).double()
    squares, axes = torch.linalg.eigh(gram)
    left, values, _ = torch.linalg.svd(
        coefficients @ (axes * squares.clamp(min=0).sqrt()), full_matrices=False
    )
    kept = values > noise * values[0]
    left, values = left[:, kept], values[kept]
    left = left * left.gather(0, left.abs().argmax(0, keepdim=True)).sign()  # the largest score is positive
    components = ((left / values).T @ coefficients @ basis).reshape(-1, *vectors.shape[1:])
    parts = left * values, values.square() / (len(rows) - 1), components
    return TangentPCA(base, *(part.to(vectors) for part in parts))
