"""The two steps that no array operation can take: clipping Voronoi cells, and greedy thinning."""

import numpy as np

from ..compiled import compiled


@compiled
def clip_cells(
    normals: np.ndarray, levels: np.ndarray, start: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The corners of each polytope {t: normals[b, k] · t ≤ levels[b, k]}, within the simplex `start`.

    Returns:
        For each corner its polytope, the d planes that meet there (negative for those of `start`), and
        its squared distance from the origin.
    """
    count, planes, d = normals.shape
    owners, meeting, reach = (
        np.empty(count * most, np.int32),
        np.empty((count * most, d), np.int32),
        np.empty(count * most),
    )
    room = 8 * most
    corners, labels, excess = np.empty((room, d)), np.empty((room, d), np.int32), np.empty(room)
    filled = 0
    for b in range(count):
        alive = d + 1
        for v in range(alive):
            for a in range(d):
                corners[v, a], labels[v, a] = start[v, a], -1 - (v + a + 1) % (d + 1)
        for k in range(planes):
            cut = False
            for v in range(alive):
                excess[v] = -levels[b, k]
                for a in range(d):
                    excess[v] += corners[v, a] * normals[b, k, a]
                cut |= excess[v] > 0
            if not cut:
                continue
            total = alive
            for v in range(alive):
                if excess[v] <= 0:
                    continue
                for w in range(alive):
                    if excess[w] > 0 or total == room:
                        continue
                    # Two corners span an edge if they share all their planes but one.
                    odd, place = 0, 0
                    for a in range(d):
                        shared = False
                        for c in range(d):
                            shared |= labels[v, a] == labels[w, c]
                        if not shared:
                            odd, place = odd + 1, a
                            if odd > 1:
                                break
                    if odd == 1:
                        share = excess[v] / (excess[v] - excess[w])
                        for a in range(d):
                            corners[total, a] = corners[v, a] + share * (corners[w, a] - corners[v, a])
                            labels[total, a] = labels[v, a]
                        labels[total, place], excess[total] = k, 0.0
                        total += 1
            alive = 0
            for v in range(total):
                if excess[v] <= 0:
                    for a in range(d):
                        corners[alive, a], labels[alive, a] = corners[v, a], labels[v, a]
                    alive += 1
        for v in range(min(alive, len(owners) - filled)):
            owners[filled], reach[filled] = b, 0.0
            for a in range(d):
                meeting[filled, a] = labels[v, a]
                reach[filled] += corners[v, a] ** 2
            filled += 1
    return owners[:filled], meeting[:filled], reach[:filled]


@compiled
def independent(near: np.ndarray, order: np.ndarray, kept: np.ndarray) -> None:
    """Visit the points in order. One that is still kept removes its neighbours that are yet to come."""
    seen = np.zeros(len(near), np.bool_)
    for i in order:
        seen[i] = True
        if kept[i]:
            for j in near[i]:
                if j >= 0 and not seen[j]:
                    kept[j] = False
