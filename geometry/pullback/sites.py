"""A few hundred small patches of a mesh, which stand in for its points."""

from typing import Any

import numpy as np

from ..simplices import point_gradients, stiffness
from .domain import Domain


def find_sites(domain: Domain, count: int) -> np.ndarray:
    """Each point's site. Sites are equally many edges across, so they are small where the mesh is fine."""
    from scipy.sparse.csgraph import dijkstra

    graph = stiffness(domain.points, domain.cells, np.ones(len(domain.cells)))
    graph.data[:] = 1 + 0.1 * np.random.default_rng(0).random(graph.nnz)  # breaks the ties
    gaps, sites = np.full(len(domain.points), np.inf), np.zeros(len(domain.points), int)
    for site in range(min(count, len(sites))):
        new = dijkstra(graph, indices=gaps.argmax(), limit=gaps.max())
        sites[new < gaps], gaps = site, np.minimum(gaps, new)
    return sites


def site_means(domain: Domain, sites: np.ndarray) -> tuple[Any, np.ndarray]:
    """The sparse matrix from the points' values to their means and then mean derivatives, and the volumes."""
    from scipy.sparse import csr_array, vstack

    sums = csr_array((domain.weights + 1e-300, (sites, np.arange(len(sites)))))
    means = (sums / sums.sum(1)[:, None]).tocsr()
    gradients = [means @ gradient for gradient in point_gradients(domain.points, domain.cells)]
    return vstack([means, *gradients], "csr"), sums.sum(1)
