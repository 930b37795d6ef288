"""The compiled form of `metric.shares` for u = v, summed, with its gradients. Everything is float64."""

import math

import numpy as np

from ..._atom_loops import _add, _dot, _mix, _row, _scaled
from ...compiled import compiled
from .metric import SLACK, Weights


@compiled
def stencil(
    x: np.ndarray, cells: np.ndarray, edges: np.ndarray, sides: np.ndarray, uses: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The points' masses, the edges' weights in L, their squares with the slack, and the cells' volumes."""
    squares, slack = np.empty(len(edges)), 0.0
    for e in range(len(edges)):
        side = _mix(1.0, _row(x, edges[e, 1]), -1.0, _row(x, edges[e, 0]))
        squares[e] = _dot(side, side)
        slack += squares[e] * uses[e]
    squares += slack * SLACK / sides.size

    volumes, masses, conductances = np.empty(len(cells)), np.zeros(len(x)), np.zeros(len(edges))
    for c in range(len(cells)):
        if cells.shape[1] == 2:
            volumes[c] = math.sqrt(squares[sides[c, 0]])
            conductances[sides[c, 0]] += 1 / volumes[c]
        else:
            own = squares[sides[c, 0]], squares[sides[c, 1]], squares[sides[c, 2]]
            cosines = _mix(own[0] + own[1] + own[2], (1.0, 1.0, 1.0), -2.0, own)
            volumes[c] = math.sqrt(_dot(own, cosines)) / 4
            for k, weight in enumerate(_scaled(0.125 / volumes[c], cosines)):
                conductances[sides[c, k]] += weight
        share = volumes[c] / cells.shape[1]
        for k in range(cells.shape[1]):
            masses[cells[c, k]] += share
    return masses, conductances, squares, volumes


@compiled
def squared_norm(
    x: np.ndarray,
    v: np.ndarray,
    cells: np.ndarray,
    edges: np.ndarray,
    sides: np.ndarray,
    uses: np.ndarray,
    interior: np.ndarray,
    weights: Weights,
    by_x: np.ndarray,
    by_v: np.ndarray,
) -> float:
    """|v|² at x. Its gradients are added to `by_x` and `by_v`. The rest are the arrays of a `Mesh`."""
    (a0, a1, a2), curve = weights, cells.shape[1] == 2
    masses, conductances, squares, volumes = stencil(x, cells, edges, sides, uses)

    value, laplacian = 0.0, np.zeros(x.shape)
    for e in range(len(edges)):
        change = _mix(1.0, _row(v, edges[e, 0]), -1.0, _row(v, edges[e, 1]))
        value += a1 * conductances[e] * _dot(change, change)
        _add(laplacian, edges[e, 0], _scaled(conductances[e], change), 1.0)
        _add(laplacian, edges[e, 1], _scaled(conductances[e], change), -1.0)
    by_mass = np.empty(len(x))
    for i in range(len(x)):
        inverse = interior[i] / masses[i]
        for d in range(x.shape[1]):
            laplacian[i, d] *= inverse
        plain, bent = a0 * _dot(_row(v, i), _row(v, i)), a2 * _dot(_row(laplacian, i), _row(laplacian, i))
        value += masses[i] * (plain + bent)
        by_mass[i] = (plain - bent) / cells.shape[1]
        _add(by_v, i, _scaled(2 * a0 * masses[i], _row(v, i)), 1.0)

    by_conductance = np.empty(len(edges))
    for e in range(len(edges)):
        i, j = edges[e, 0], edges[e, 1]
        change = _mix(1.0, _row(v, i), -1.0, _row(v, j))
        bend = _mix(a2, _row(laplacian, i), -a2, _row(laplacian, j))
        by_conductance[e] = _dot(change, _mix(a1, change, 2.0, bend))
        pull = _scaled(2 * conductances[e], _mix(a1, change, 1.0, bend))
        _add(by_v, i, pull, 1.0)
        _add(by_v, j, pull, -1.0)

    by_square = np.zeros(len(edges))
    for c in range(len(cells)):
        by_volume = 0.0
        for k in range(cells.shape[1]):
            by_volume += by_mass[cells[c, k]]
        if curve:
            by_volume -= by_conductance[sides[c, 0]] / volumes[c] ** 2
            by_square[sides[c, 0]] += by_volume / (2 * volumes[c])
        else:
            own = squares[sides[c, 0]], squares[sides[c, 1]], squares[sides[c, 2]]
            pulls = by_conductance[sides[c, 0]], by_conductance[sides[c, 1]], by_conductance[sides[c, 2]]
            eighth = 0.125 / volumes[c]
            halves = _mix(eighth * (own[0] + own[1] + own[2]), (1.0, 1.0, 1.0), -2 * eighth, own)
            by_volume -= 8 * eighth * _dot(pulls, halves)
            for k in range(3):  # the area grows with a squared side by half that side's weight
                direct = eighth * (pulls[0] + pulls[1] + pulls[2] - 2 * pulls[k])
                by_square[sides[c, k]] += direct + by_volume * halves[k] / 2

    by_slack = by_square.sum() * SLACK / sides.size
    for e in range(len(edges)):
        factor = 2 * (by_square[e] + by_slack * uses[e])
        pull = _mix(factor, _row(x, edges[e, 0]), -factor, _row(x, edges[e, 1]))
        _add(by_x, edges[e, 0], pull, 1.0)
        _add(by_x, edges[e, 1], pull, -1.0)
    return value
