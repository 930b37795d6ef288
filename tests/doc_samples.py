"""Tiny files under the names that the docs use. Each maker writes the path that it is given."""

from functools import partial

import nibabel
import numpy as np
import torch
from helpers import circle, lumpy, sphere, write_folder
from scipy.spatial.transform import Rotation

from shapezoo.geometry import Shape, write_shape
from shapezoo.geometry.files import write_table
from shapezoo.geometry.pde import meshing, solve_laplace

SUBJECTS = 8
TIMES = np.linspace(0, 1, 24)


def table(**columns):
    def write(path):
        write_table(
            path, (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        )

    return write


def noisy(values, size=0.01):
    return values + np.random.default_rng(0).normal(0, size, np.shape(values))


def shape(made):
    return lambda path: write_shape(path, made)


def mask(path, k=0):
    x, y, z = np.mgrid[-5:6, -8:9, -4:5]
    inside = ((x - 0.04 * y**2 + 1) / 3.2) ** 2 + (y / (6 + 0.2 * k)) ** 2 + (z / 2.6) ** 2 < 1
    nibabel.save(nibabel.Nifti1Image((inside * (1 + (y > 0))).astype("uint8"), np.eye(4)), path)


def masks(path):
    path.mkdir()
    for k in range(SUBJECTS):
        mask(path / f"s{k}.nii.gz", k)


def bones(path):
    turns = Rotation.from_rotvec(np.outer(TIMES[:12], [0.2, 0.5, 1]))
    bone, files = lumpy("surface", 60), [f"b{k}.ply" for k in range(len(turns))]
    for file, turn in zip(files, turns, strict=True):
        write_shape(path / file, bone.with_points(torch.from_numpy(turn.apply(bone.points.numpy()))))
    quaternions = dict(zip(["qx", "qy", "qz", "qw"], turns.as_quat().T, strict=True))
    table(file=files, label=["left", "right"] * 6, **quaternions)(path / "labels.csv")


def cases(path, count=14):
    square, rng = meshing.square(6), np.random.default_rng(count)
    x, y = square.points.numpy().T
    for k in range(count):
        g = np.c_[x, y * y] @ rng.normal(size=2) * (x * y * (1 - x) * (1 - y) == 0)
        mesh = Shape(np.c_[x * rng.uniform(1, 1.3), y], square.cells)
        fields = {"g": g, "u": solve_laplace(mesh, g)}
        write_shape(path / f"c{k}.vtu", Shape(mesh.points, mesh.cells, point_fields=fields))


def landmarks(age):
    """Five of them, in 3D, that grow unevenly."""
    young = np.array([[0, 0, 0], [3, 0, 0], [4, 2, 1], [1, 3, 0], [0, 1, 2]])
    return (
        10 * young * (1 + age * np.array([1, 0.5, 0.2]))
        + 5
        + np.random.default_rng(int(99 * age)).random((5, 3))
    )


def rats(path):
    rows = [
        {"rat": k % 3, "age": 7 + k // 3, "landmark": n + 1, "x": x, "y": y}
        for k, age in enumerate(TIMES[:18])
        for n, (x, y, _) in enumerate(landmarks(age))
    ]
    write_table(path, rows)


def skulls(path):
    path.mkdir()
    for k, age in enumerate(TIMES[:SUBJECTS]):
        rows = [f"{n},{x},{y},{z},0,0,0,1,1,1,0,p{n},," for n, (x, y, z) in enumerate(landmarks(age))]
        (path / f"s{k}.fcsv").write_text("\n".join(["# CoordinateSystem = LPS", *rows]))


def trilobites(path):
    lines = []
    for k, age in enumerate(TIMES[:SUBJECTS]):
        lines += ["LM=5", *(f"{x} {y}" for x, y, _ in landmarks(age)), f"ID=t{k}"]
    path.write_text("\n".join(lines))


def poses(path):
    turns = Rotation.from_rotvec(noisy(np.outer(TIMES, [0.2, 0.5, 1]))).as_quat()
    np.savetxt(path, np.c_[TIMES, turns], header="timestamp qx qy qz qw")


def tensors(path):
    i, j, k = np.mgrid[:8, :2, :2].reshape(3, -1)
    parts = {
        "Dxx": 2 + 0.1 * i,
        "Dyy": 1 + 0.1 * j,
        "Dzz": 1 + 0.1 * k,
        "Dxy": 0 * i,
        "Dxz": 0 * i,
        "Dyz": 0 * i,
    }
    table(i=i, j=j, k=k, **{name: noisy(part) for name, part in parts.items()})(path)


def scan(path):
    """With enough points for the numbers in the docs, and passing through the coordinates that they name."""
    write_shape(path, Shape(0.272 * sphere(1300).points))


def fibres(path):
    x, y, z = 0.272 * (ways := sphere(300).points[135:165].numpy().T)
    table(x=x, y=y, z=z, vx=ways[1], vy=ways[2], vz=ways[0])(path)


def graph(path):
    np.savetxt(path, 0.2 * (1 - np.eye(3)), delimiter=",")


_FILES = [f"s{k}" for k in range(SUBJECTS)]
_TRACK = {"time": TIMES, "lat": noisy(20 + 30 * TIMES**2, 0.5), "lon": noisy(80 * TIMES, 0.5)}
_RING = circle(300).points.numpy().T

# A name with a pattern stands for the folder before it. Text is a command whose --out is the sample.
SAMPLES = {
    "ages.csv": table(specimen=_FILES, age=range(2, 2 + SUBJECTS)),
    "atlas": "shapezoo atlas masks/ --out atlas/",
    "bones": bones,
    "case.nii.gz": mask,
    "cases": cases,
    "features.csv": table(a=_RING[0], b=_RING[1], c=_RING[0] ** 2, d=_RING[0] * _RING[1]),
    "fibres.csv": fibres,
    "graph.csv": graph,
    "hippocampi": masks,
    "labels.csv": table(file=_FILES, age=range(SUBJECTS)),
    "leaf.csv": shape(lumpy("curve", 40)),
    "leaves": partial(write_folder, count=15),
    "masks": masks,
    "new": partial(write_folder, count=3),
    "new/*.vtu": partial(cases, count=2),
    "outlines": partial(write_folder, count=30),
    "poles.csv": table(**_TRACK),
    "poses.txt": poses,
    "rats.csv": rats,
    "runs/leaves": "shapezoo fit --config varifold-pairs --data.root leaves/ --out runs/leaves",
    "scan.ply": scan,
    "scan.xyz": shape(Shape(sphere(600).points)),
    "skulls": skulls,
    "source.ply": shape(sphere(80, (1, 1.5, 2))),
    "storms.csv": table(id=["Ana"] * 12 + ["Bob"] * 12, **_TRACK),
    "subjects.csv": table(
        file=_FILES, age=[31, 45, 38, 52, 67, 59, 74, 81], sex="FMMFFMFM", diagnosis=["well", "ill"] * 4
    ),
    "target.ply": shape(sphere(90, (1, 1.6, 2.2))),
    "tensors.csv": tensors,
    "times.csv": table(time=[0.25, 0.5]),
    "trilobites.tps": trilobites,
}

# What a snippet may take for granted.
VARIABLES = {
    "source_shapes": [circle(20), circle(30)],
    "target_shapes": [circle(25, 1.2), circle(25, 0.8)],
    "displacements": 0.1,
}
