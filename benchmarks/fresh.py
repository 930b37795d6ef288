"""Random inputs of any size, on which nothing was tuned. Each `*_file` or `*_folder` returns its path."""

from itertools import count, islice
from pathlib import Path

import nibabel
import numpy as np
import torch
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from shapezoo.datamodules.problems import PROBLEMS
from shapezoo.geometry import Shape, write_shape
from shapezoo.geometry.files import write_table

rng, _numbers = np.random.default_rng(31415), count()


def noise(*size):
    return torch.from_numpy(rng.normal(size=size))


def directions(n):
    """Evenly spread."""
    height, angle = 1 - (2 * np.arange(n) + 1) / n, np.arange(n) * np.pi * (3 - 5**0.5)
    return np.c_[np.sqrt(1 - height**2)[:, None] * np.c_[np.cos(angle), np.sin(angle)], height]


def _bumpy(ways):
    waves = np.sin(ways @ rng.normal(0, 1.5, (ways.shape[1], 5)) + rng.uniform(0, 7, 5)).sum(1, keepdims=True)
    egg = np.array([1.6, 1.1, 0.8])[: ways.shape[1]] * (1 + 0.2 * ways[:, :1] + 0.2 * ways[:, 1:2] ** 3)
    return ways * egg * (1 + 0.04 * waves)


def pebble(n=500):
    cells = ConvexHull(ways := directions(n)).simplices
    return Shape(_bumpy(ways), np.where(np.linalg.det(ways[cells])[:, None] < 0, cells[:, ::-1], cells))


def outline(n=100):
    angle = np.linspace(0, 2 * np.pi, n, endpoint=False)
    return Shape.polyline(_bumpy(np.c_[np.cos(angle), np.sin(angle)]), closed=True)


def many(make, n):
    return [make() for _ in range(n)]


def scan(n):
    """Points at random on a pebble."""
    return Shape(_bumpy(torch.nn.functional.normalize(noise(n, 3)).numpy()))


def mask(voxels):
    side = round(voxels ** (1 / 3))
    x, y, z = np.ogrid[(slice(-1, 1, side * 1j),) * 3]
    return (1.3 * x**2 + 2 * (y - 0.3 * np.sin(3 * x)) ** 2 + 3 * z**2 < 1).astype("u1")


def track(n):
    """Times, and noisy rotations."""
    t = np.sort(rng.random(n))
    return t, Rotation.from_rotvec(np.c_[np.sin(3 * t), t**2, 2 * t] + rng.normal(0, 0.03, (n, 3)))


def tensors(n):
    """Places on a grid, and noisy diffusion tensors."""
    x = np.indices((round(n ** (1 / 3)),) * 3).reshape(3, -1).T.astype(float)
    roots = np.eye(3) + 0.2 * np.sin(x @ rng.normal(0, 0.3, (3, 9))).reshape(-1, 3, 3)
    roots += rng.normal(0, 0.02, roots.shape)
    return x, roots @ roots.mT


def new_path(suffix=""):
    return Path(f"{next(_numbers)}{suffix}")


def shape_file(shape, suffix=".ply"):
    write_shape(path := new_path(suffix), shape)
    return path


def mask_file(voxels):
    nibabel.save(nibabel.Nifti1Image(mask(voxels), np.eye(4)), path := new_path(".nii.gz"))
    return path


def table_file(names, values, title="", path=None):
    np.savetxt(path := path or new_path(".csv"), values, "%.8g", ",", header=title + names, comments="")
    return path


def track_file(n):
    t, turns = track(n)
    return table_file("time,qx,qy,qz,qw", np.c_[t, turns.as_quat()])


def tensor_file(n):
    x, y = tensors(n)
    return table_file("i,j,k,Dxx,Dxy,Dxz,Dyy,Dyz,Dzz", np.c_[x, y[:, *np.triu_indices(3)]])


def sheet_file(n):
    rows = [np.c_[np.full(100, k), outline().points] for k in range(n)]
    return table_file("specimen,x,y", np.vstack(rows))


def shape_folder(n, make=outline, suffix=".csv"):
    """With a labels.csv of three classes."""
    path = new_path()
    for k in range(n):
        write_shape(path / f"s{k}{suffix}", make())
    write_table(path / "labels.csv", ({"file": f"s{k}{suffix}", "label": "abc"[k % 3]} for k in range(n)))
    return path


def cases(n, problem="laplace"):
    return list(islice(PROBLEMS[problem].drafts(rng, None), n))


def case_folder(n):
    path = new_path()
    for k, (mesh, solve, _) in enumerate(cases(n)):
        write_shape(path / f"c{k}.vtu", Shape(mesh.points, mesh.cells, None, mesh.point_fields | solve()))
    return path
