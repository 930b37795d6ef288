"""Clusters and a map, from a matrix of distances under any metric."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..progress import working

_MOST_CLUSTERS = 12  # that are tried when their number is not given


class Clusters(NamedTuple):
    """K clusters of N points.

    Attributes:
        labels: N numbers from 0. The largest cluster comes first.
        medoids: K row numbers: the point of each cluster that is closest to the rest of it.
        silhouettes: For each point, from −1 to 1, how much closer its own cluster is than the next. A mean
            under 0.25 says that the data has no clusters to speak of.
    """

    labels: np.ndarray
    medoids: np.ndarray
    silhouettes: np.ndarray


@working("Clustering")
def cluster(distances: ArrayLike, count: int | None = None) -> Clusters:
    """Ward's hierarchical clustering. By default the number of clusters has the best mean silhouette."""
    from scipy.cluster.hierarchy import cut_tree, linkage
    from scipy.spatial.distance import squareform
    from sklearn.metrics import silhouette_samples

    matrix = _checked(distances)
    if not 2 <= (2 if count is None else count) < len(matrix):
        raise InputError(
            f"{len(matrix)} shapes cannot make {count or 2} clusters: from 2 to one fewer can be asked for"
        )
    counts = list(range(2, min(_MOST_CLUSTERS, max(2, len(matrix) // 2)) + 1)) if count is None else [count]
    cuts = cut_tree(linkage(squareform(matrix), "ward"), counts).T
    scores = [silhouette_samples(matrix, labels, metric="precomputed") for labels in cuts]
    best = int(np.argmax(np.mean(scores, 1)))
    labels = np.argsort(np.argsort(-np.bincount(cuts[best]), kind="stable"))[cuts[best]]
    members = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
    medoids = [rows[np.square(matrix[np.ix_(rows, rows)]).sum(1).argmin()] for rows in members]
    return Clusters(labels, np.array(medoids), scores[best])


@working("Finding principal coordinates")
def principal_coordinates(distances: ArrayLike, count: int = 2) -> np.ndarray:
    """N×`count` points whose distances are nearest to these (classical multidimensional scaling)."""
    squares = np.square(_checked(distances))
    values, vectors = np.linalg.eigh(
        (squares.mean(0) + squares.mean(1)[:, None] - squares - squares.mean()) / 2
    )
    points = (vectors * np.sqrt(values.clip(0)))[:, ::-1][:, :count]
    return np.pad(points, [(0, 0), (0, count - points.shape[1])])


def _checked(distances: ArrayLike) -> np.ndarray:
    matrix = np.asarray(distances, float)
    if matrix.ndim != 2 or matrix.shape != matrix.T.shape or not (np.isfinite(matrix) & (matrix >= 0)).all():
        raise InputError("distances must be a square matrix, finite and not negative")
    if max(np.abs(matrix - matrix.T).max(), matrix.diagonal().max()) > 1e-3 * matrix.max():
        raise InputError("distances must be symmetric, with 0 on the diagonal")
    return (matrix + matrix.T) / 2 * (1 - np.eye(len(matrix)))
