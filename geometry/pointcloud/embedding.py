"""Graph embedding: nodes placed on a cloud so that their geodesic distances match given ones.

The stress has a minimum for every near symmetry of the manifold, and descent finds only the closest. So a
few far-apart nodes are first tried everywhere on a net of landmarks, and the best tries compete.
"""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.sparse.csgraph import csgraph_from_dense, shortest_path

from ..errors import InputError
from ..progress import with_progress
from .arcs import Arcs
from .fits import squares
from .patches import Places, lift, locate, on_points, tangents, walk, within

MOST_UNKNOWNS = 4000
_LANDMARKS, _SCOUTS, _RIVALS = 256, 20, 8


def checked(given: np.ndarray, dimension: int) -> np.ndarray:
    """Symmetric, with NaN where neither half has a distance."""
    if given.ndim != 2 or given.shape[0] != given.shape[1] or len(given) < 2:
        raise InputError(f"the distances must be a square matrix of at least 2 nodes, not {given.shape}")
    if len(given) * dimension > MOST_UNKNOWNS:
        raise InputError(f"at most {MOST_UNKNOWNS // dimension} nodes can be placed, not {len(given)}")
    if (given < 0).any():
        raise InputError(f"the distance between nodes {_pair(given < 0)} is negative")
    top = given.max(where=np.isfinite(given), initial=0)
    if not top:
        raise InputError("no two nodes have a finite distance above 0")
    if (np.diag(given) > 1e-3 * top).any():
        raise InputError("a node's distance from itself must be 0: are these similarities?")
    given = np.where(np.isnan(given), given.T, given)
    if (uneven := ~np.isclose(given, given.T, 0.1, 0.01 * top, equal_nan=True)).any():
        raise InputError(
            f"the distance between nodes {_pair(uneven)} differs by direction; leave unknown ones empty (NaN)"
        )
    given = (given + given.T) / 2
    np.fill_diagonal(given, 0)
    return given


def _pair(faults: np.ndarray) -> str:
    return "{} and {} (counting from 0)".format(*np.argwhere(faults)[0])


def embed(arcs: Arcs, given: np.ndarray) -> tuple[Places, np.ndarray]:
    """The nodes' places and the distances between those, for a `checked` matrix."""
    cloud, full = arcs.cloud, given
    if np.isnan(given).any():
        chains = shortest_path(csgraph_from_dense(given, null_value=np.inf))
        if (apart := np.isinf(chains) & ~np.isinf(given).any(1)).any():
            raise InputError(f"no chain of known distances joins nodes {_pair(apart)}")
        full = np.where(np.isnan(given), chains, given)
    marks = _far_apart(lambda k: squares(cloud.points - cloud.points[k]), min(_LANDMARKS, len(cloud.points)))
    net = on_points(cloud, marks)
    table, headings = map(np.array, zip(*with_progress(arcs.rays(net, net), "Landmarks"), strict=True))
    # Stands for the distance between pieces.
    far = 2 * max(m.max(where=np.isfinite(m), initial=0) for m in (table, full))
    table, full, given = (np.minimum(m, far) for m in ((table + table.T) / 2, full, given))
    scouts = _far_apart(full.__getitem__, min(_SCOUTS, len(full)))
    among = full[np.ix_(scouts, scouts)]
    rivals = _on_net(arcs, marks, table, headings, among, _tries(table, among), far)
    # Chains of edges are too rough to tell near symmetries apart, so there the whole graph must decide.
    if not np.isnan(given[np.ix_(scouts, scouts)]).any():
        fits = [_descend(arcs, rival, among, far, range(5)) for rival in rivals[: _RIVALS // 2]]
        rivals = [min(fits, key=lambda fit: fit[2])[0]]

    def joined(rival: Places) -> Places:
        """Every node starts at the point whose distances from the scouts suit it best."""
        fields = np.minimum(arcs.between(rival, on_points(cloud, np.arange(len(cloud.points)))), far)
        sizes = squares(fields.T)
        places = on_points(cloud, np.array([(sizes - 2 * row @ fields).argmin() for row in full[:, scouts]]))
        places.rows[scouts], places.offsets[scouts] = rival
        return places

    starts = [joined(rival) for rival in with_progress(rivals, "Starts")]
    if len(starts) > 1:
        fits = [_descend(arcs, start, given, far, range(8)) for start in with_progress(starts, "Trials")]
        starts = [min(fits, key=lambda fit: fit[2])[0]]
    places, found, _ = _descend(arcs, starts[0], given, far, with_progress(range(30), "Placing nodes"))
    return places, np.where(found < far, found, np.inf)


def _far_apart(distances: Callable[[int], np.ndarray], count: int) -> np.ndarray:
    gaps, chosen = distances(0).copy(), list[int]()
    for _ in range(count):
        chosen.append(int(gaps.argmax()))
        gaps = np.minimum(gaps if len(chosen) > 1 else np.inf, distances(chosen[-1]))
        gaps[chosen[-1]] = -1
    return np.array(chosen)


def _tries(table: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Tries × nodes landmarks: a beam search for each place of the first node."""
    count, scale = len(table), table.max()
    table, given = (table / scale).astype("f4"), (given / scale).astype("f4")
    beams, costs = np.arange(count)[:, None, None], np.zeros((count, 1), "f4")
    each = np.arange(count)[:, None]
    for node in range(1, len(given)):
        grown = costs[..., None] + sum(((table - given[k, node]) ** 2)[beams[..., k]] for k in range(node))
        width = min(32 if node < 4 else 8 if node < 6 else 2, count - 1)
        kept = grown.reshape(count, -1).argpartition(width)[:, :width]
        costs = grown.reshape(count, -1)[each, kept]
        beams = np.concatenate([beams[each, kept // count], kept[..., None] % count], 2)
    return beams[each[:, 0], costs.argmin(1)]


def _on_net(
    arcs: Arcs,
    marks: np.ndarray,
    table: np.ndarray,
    headings: np.ndarray,
    given: np.ndarray,
    tries: np.ndarray,
    far: float,
) -> list[Places]:
    """Improve all tries at once, with distances to first order about the landmarks. The best that differ."""
    cloud = arcs.cloud
    points, frames = cloud.points[marks], cloud.charts.frames[marks]
    near = table.argsort(1)[:, : 6 * cloud.dimension]
    logs = -np.take_along_axis(table[..., None] * headings.swapaxes(0, 1), near[..., None], 1)
    logs[np.take_along_axis(table, near, 1) >= far] = far
    mesh = np.median(np.sort(table, 1)[:, 1])
    offsets = np.zeros((*tries.shape, cloud.dimension))
    for _ in range(12):
        pairs = tries[:, :, None], tries[:, None]
        slopes = headings[pairs]
        gains = np.einsum("habi,hbi->hab", slopes, offsets)
        misses = (table[pairs] + gains + gains.swapaxes(1, 2) - given) * (pairs[0] != pairs[1])
        offsets = within(offsets + within(_moves(misses, slopes, 0.01), mesh), 2 * mesh)
        where = points[tries] + np.einsum("hna,hnai->hni", offsets, frames[tries])
        tries = near[tries, squares(logs[tries] - offsets[:, :, None]).argmin(2)]
        offsets = np.einsum("hnai,hni->hna", frames[tries], where - points[tries])
    misses -= given * (tries[:, :, None] == tries[:, None]) * (given > 2 * mesh)
    chosen: list[int] = []
    for k in (misses**2).sum((1, 2)).argsort():
        if len(chosen) < _RIVALS and all(table[tries[k], tries[j]].mean() > 2 * mesh for j in chosen):
            chosen.append(k)
    return [_moved(arcs, on_points(cloud, marks[tries[k]]), offsets[k]) for k in chosen]


def _moves(misses: np.ndarray, headings: np.ndarray, damping: float) -> np.ndarray:
    """A Levenberg–Marquardt step. `headings[…, a, b]` is the gradient at b of the distance from a."""
    *batch, n, _, d = headings.shape
    system = np.einsum("...bai,...abj->...aibj", headings, headings).reshape(*batch, n, d, n, d)
    own = np.einsum("...bai,...baj->...aij", headings, headings)
    ridge = damping * (np.einsum("...ii->...", own) + 1e-3)[..., None, None] * np.eye(d)
    np.einsum("...aiaj->...aij", system)[:] = own + ridge
    pull = np.einsum("...ba,...bai->...ai", misses, headings).reshape(*batch, n * d, 1)
    return -np.linalg.solve(system.reshape(*batch, n * d, n * d), pull).reshape(*batch, n, d)


def _moved(arcs: Arcs, places: Places, moves: np.ndarray) -> Places:
    """It stops at a boundary."""
    cloud = arcs.cloud
    velocities = np.einsum("na,nai->ni", moves, tangents(cloud, places))
    rows, offsets = locate(cloud, walk(cloud, lift(cloud, places), velocities))
    return Places(rows, within(offsets, 1.5 * cloud.spacing[rows]))


def _descend(
    arcs: Arcs, places: Places, given: np.ndarray, far: float, steps: Iterable[int]
) -> tuple[Places, np.ndarray, float]:
    """With true geodesics. Returns the places, the distances of the known pairs, and the stress."""
    known = ~np.isnan(given) & ~np.eye(len(given), dtype=bool)
    least, damping, trial = np.inf, 1e-4, places
    for _ in steps:
        distances, slopes = map(np.array, zip(*arcs.rays(trial, trial, known), strict=True))
        distances = np.minimum((distances + distances.T) / 2, far) * known
        errors = np.where(known, distances - given, 0)
        stress, before = float((errors**2).sum()), least
        if stress < least:
            places, found, least, misses, headings = (
                trial,
                distances,
                stress,
                errors,
                slopes * known[..., None],
            )
        damping = damping / 5 if stress < before else max(damping * 30, 0.01)
        moves = within(_moves(misses, headings, damping), far / 20)
        if 0.99 * before < stress < 1.01 * before or squares(moves).max() < (1e-4 * far) ** 2:
            break
        trial = _moved(arcs, places, moves)
    return places, found, least
