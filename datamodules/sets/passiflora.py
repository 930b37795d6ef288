"""Outlines of passion-flower leaves, from their Fourier coefficients."""

import numpy as np

from ...geometry import Shape, read_table
from . import PublicSet, fetch


def load() -> PublicSet:
    table = read_table(fetch("passiflora") / "0.harmonics_info.txt")
    species, plants = np.array(table.text("species")), np.array(table.text("plant"))
    known = ~np.isin(species, ["", "NA"])
    a, b, c, d = (
        np.stack([table.numbers(f"{letter}{k}") for k in range(1, 21)], 1)[known] for letter in "ABCD"
    )
    angles = np.outer(np.arange(1, 21), np.linspace(0, 2 * np.pi, 200, endpoint=False))
    x, y = a @ np.cos(angles) + b @ np.sin(angles), c @ np.cos(angles) + d @ np.sin(angles)
    shapes = [Shape.polyline(points, closed=True) for points in np.stack([x, y], 2)]
    return PublicSet(shapes, columns={"species": species[known]}, groups=plants[known].tolist())
