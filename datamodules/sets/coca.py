"""Outlines of coca leaves, with their type and measures."""

import numpy as np

from ...geometry import read_table
from ...geometry.files import from_points
from . import PublicSet, fetch


def load() -> PublicSet:
    folder = fetch("coca")
    table = read_table(folder / "WILDSPECIES_metadata.csv")
    shapes = [from_points(points, "closed") for points in np.load(folder / "WILDSPECIES_procrustes.npy")]
    measured = {name: table.numbers(name) for name in ("width", "length", "area", "solidity", "asymmetry")}
    return PublicSet(shapes, columns={"type": table.text("type"), **measured})
