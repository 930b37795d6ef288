"""Shapes with known measures, for every part of the tests."""

import math

import numpy as np
import torch
from scipy.spatial import ConvexHull

from shapezoo.geometry import Shape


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
