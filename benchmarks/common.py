"""What the benchmarks share: the real data, and changed copies of test shapes."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import torch
from scipy.stats import special_ortho_group

from shapezoo.datamodules import ShapeData
from shapezoo.geometry import Shape
from shapezoo.geometry.remesh import remesh, subdivide

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("SHAPEZOO_TEST_DATA", ROOT.parent / "shared" / "data"))
WORK = ROOT / "runs" / "benchmarks"
if (DATA / "public").is_dir():
    os.environ.setdefault("SHAPEZOO_DATA", str(DATA / "public"))

COMMAND = [sys.executable, "-m", "shapezoo.scripts"]

# A child's peak starts at its parent's size, so a small process stands in between.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)
"""


def timed(*words):
    """The seconds and the peak megabytes of a `shapezoo` command."""
    return list(
        map(float, subprocess.check_output([sys.executable, "-c", _MEASURE, *COMMAND, *words]).split())
    )


def folder(name):
    """One of the zipped folders, unzipped."""
    if not (WORK / "data" / name).exists():
        with zipfile.ZipFile(DATA / "folders" / f"{name}.zip") as archive:
            archive.extractall(WORK / "data")
    return WORK / "data" / name


def data_set(name):
    return ShapeData(folder(name)) if (DATA / "folders" / f"{name}.zip").exists() else ShapeData(name=name)


def turned(shape, rng):
    points = shape.points.double().numpy()
    return shape.with_points(points @ special_ortho_group.rvs(shape.dim, random_state=rng))


def remeshed(shape, rng):
    """Surfaces get a new, even mesh of twice the vertices. Curves and graphs get new points, at random,
    about as dense as before at one side of the shape and three times as dense at the other."""
    if shape.kind == "surface":
        return remesh(shape, 2 * len(shape.points))
    points, cells = subdivide(*subdivide(shape.points.double().numpy(), shape.cells.numpy()))
    heights = points @ rng.normal(size=shape.dim)
    kept = rng.random(len(points)) < 0.25 + 0.5 * (heights - heights.min()) / np.ptp(heights)
    neighbours = [[] for _ in points]
    for u, v in cells.tolist():
        neighbours[u].append(v)
        neighbours[v].append(u)
    for w in np.flatnonzero(~kept):
        if (
            len(set(neighbours[w])) == len(neighbours[w]) == 2
            and neighbours[w][0] not in neighbours[neighbours[w][1]]
        ):
            (u, v), neighbours[w] = neighbours[w], []
            neighbours[u][neighbours[u].index(w)], neighbours[v][neighbours[v].index(w)] = v, u
    if torch.equal(shape.cells, Shape.polyline(shape.points, closed=True).cells):
        # An outline stays a list of points in order, from a new start and in either direction.
        order = [rng.choice([w for w, near in enumerate(neighbours) if near])]
        order.append(rng.choice(neighbours[order[0]]))
        while (following := sum(neighbours[order[-1]]) - order[-2]) != order[0]:
            order.append(following)
        return Shape.polyline(points[order], closed=True)
    return Shape(points, [(u, v) for u, near in enumerate(neighbours) for v in near if u < v])
