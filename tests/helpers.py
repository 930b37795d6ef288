"""Shapes with known measures, for every part of the tests."""

import math

import numpy as np
import torch
from scipy.spatial import ConvexHull

from shapezoo.geometry import Shape, write_shape


def circle(n=200, radius=1.0, lobes=0, depth=0.3, phase=0.0):
    angles = torch.arange(n, dtype=torch.float64) * (2 * math.pi / n)
    radii = radius * (1 + depth * torch.cos(lobes * angles + phase) if lobes else 1)
    return Shape.polyline(torch.stack([radii * angles.cos(), radii * angles.sin()], 1), closed=True)


def sphere(n=300, axes=(1.0, 1.0, 1.0)):
    heights, angles = 1 - (2 * np.arange(n) + 1) / n, np.arange(n) * math.pi * (3 - 5**0.5)
    rings = np.sqrt(1 - heights**2)
    points = np.stack([rings * np.cos(angles), rings * np.sin(angles), heights], 1)
    cells = ConvexHull(points).simplices
    inward = np.linalg.det(points[cells]) < 0
    cells[inward] = cells[inward, ::-1]
    return Shape(points * np.asarray(axes), cells)


def flipped(shape, share=1.0):
    """With a share of the cells turned over."""
    flip = torch.rand(len(shape.cells), 1) < share
    return Shape(shape.points, torch.where(flip, shape.cells.flip(1), shape.cells))


def renumbered(shape):
    order = torch.randperm(len(shape.points))
    return Shape(shape.points[order], order.argsort()[shape.cells][torch.randperm(len(shape.cells))])


def rotation(dim):
    from scipy.stats import special_ortho_group

    return torch.from_numpy(special_ortho_group.rvs(dim, random_state=int(torch.randint(2**31, ()))))


def moved(shape, scale=1.0):
    """Turned and shifted at random."""
    points = shape.points.double() @ rotation(shape.dim) * scale + torch.randn(shape.dim)
    return shape.with_points(points.to(shape.points.dtype))


def example(kind, label):
    """A random shape of one of two or three classes that are easy to tell apart."""
    noise = 1 + 0.1 * torch.rand(()).item()
    count = int(torch.randint(50, 90, ()))
    if kind == "surface":
        return sphere(count, [(1, 1, noise), (1, 1, 2.5 * noise), (2.5, 2.5 * noise, 1)][label])
    curve = circle(count, lobes=2 + label, depth=0.3 * noise)
    if kind == "cloud":
        return Shape(curve.points)
    if kind == "space curve":
        return Shape(torch.cat([curve.points, curve.points[:, :1] ** 2], 1), curve.cells)
    if kind == "graph":
        spokes = torch.tensor([[count, 0], [count // 2, count], [count, count // 4]])
        return Shape(torch.cat([curve.points, torch.zeros(1, 2)]), torch.cat([curve.cells, spokes]))
    return curve


def write_folder(root, kind="curve", suffix=".csv", count=24, classes=("oak", "NA", "007")):
    """Shape files and a labels.csv, which also has the column `length`."""
    rows = ["file,label,length"]
    for k in range(count):
        shape, scale = example(kind, k % len(classes)), 1 + k / count
        write_shape(root / f"s{k:02}{suffix}", shape.with_points(shape.points * scale))
        rows.append(f"s{k:02}{suffix},{classes[k % len(classes)]},{1000 + 50 * scale:.3f}")
    (root / "labels.csv").write_text("\n".join(rows) + "\n")
    return root


def lumpy(kind, count):
    """A closed curve or surface with no symmetry."""
    shape = sphere(count, (1, 1.5, 2)) if kind == "surface" else circle(count, lobes=3)
    return shape.with_points(shape.points + 0.3 * (2 * shape.points.roll(1, 1) + 1).sin()).to(torch.float32)


def pinned_outputs(model):
    """Up to 40 of the network's outputs on one fixed input."""
    if model.network.family == "shapes":
        output = next(model.run([model.sample(lumpy(model.network.intake.kind, 200))])).output
    else:
        output = model.probe()
    return [round(value, 5) for value in output.flatten()[:40].tolist()]
