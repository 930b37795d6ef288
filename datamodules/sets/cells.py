"""Outlines of cells, with their treatment and line."""

import numpy as np

from ...geometry.files import from_points
from . import PublicSet, fetch


def load() -> PublicSet:
    folder = fetch("cells")
    blocks = (folder / "cells.txt").read_text("ascii").strip().split("\n\n")
    shapes = [from_points(np.array(block.split(), float).reshape(-1, 2), "closed") for block in blocks]
    columns = {
        name: (folder / f"{name}s.txt").read_text("ascii").split() for name in ("treatment", "cell_line")
    }
    return PublicSet(shapes, columns=columns)
