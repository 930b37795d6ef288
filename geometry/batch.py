"""Batches of sampled shapes, and random changes to them that suit training."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .measure import Sample
from .shape import Kind


class Atoms(NamedTuple):
    """B of `measure.Sample`, stacked on the CPU. Shorter ones are padded with atoms of weight 0."""

    points: Tensor  # B×n×D
    directions: Tensor  # B×n×D; B×n×1 for clouds
    weights: Tensor  # B×n
    centre: Tensor  # B×D, in float64 like the two below
    radius: Tensor  # B
    mass: Tensor  # B

    @classmethod
    def stack(cls, samples: Sequence[Sample]) -> Atoms:
        parts = list(zip(*samples, strict=True))
        padded = (
            torch.nn.utils.rnn.pad_sequence(list(map(torch.from_numpy, part)), batch_first=True)
            for part in parts[:3]
        )
        return cls(*padded, *(torch.from_numpy(np.array(part)) for part in parts[3:]))

    def select(self, rows: Tensor | slice) -> Atoms:
        return Atoms(*(part[rows] for part in self))

    def subset(self, rows: Tensor) -> Atoms:
        """Like `select`, but atoms that are not in memory stay where they are."""
        return self.select(rows)

    def mean(self, values: Tensor) -> Tensor:
        """The integral of B×n×K values against each shape's weights."""
        return (self.weights[:, None] @ values)[:, 0]

    def taken(self, picks: Tensor) -> Atoms:
        """The atoms with these B×k numbers, and their weights scaled to add up to 1 again."""
        points, directions = (
            part.gather(1, picks[..., None].expand(-1, -1, part.shape[2]))
            for part in (self.points, self.directions)
        )
        weights = self.weights.gather(1, picks)
        return self._replace(
            points=points, directions=directions, weights=weights / weights.sum(1, keepdim=True)
        )

    def thinned(self, count: int, at_random: bool = True) -> Atoms:
        """One atom from each of `count` runs. Of an even sample, that is an even sample again."""
        size, n = self.weights.shape
        if count >= n:
            return self
        starts = (torch.arange(count) * n // count).expand(size, -1)
        return self.taken(starts + torch.randint(n // count, starts.shape) if at_random else starts)

    def warped(self, kind: Kind, shear: float, bend: float = 0.0) -> Atoms:
        """Each shape under its own random smooth map near the identity, centred and scaled again.

        The map is linear with entries of deviation `shear`, plus a few waves with slopes of about `bend`.
        Its Jacobian carries the directions and the masses along.
        """
        if not (shear or bend):
            return self
        size, _, dim = self.points.shape
        linear = torch.eye(dim) + shear * torch.randn(size, dim, dim)
        points, jacobian = self.points @ linear, linear[:, None]  # rows are the images of the axes
        if bend:
            waves = 1.5 * torch.randn(size, dim, 4)
            heights = bend / 2 * torch.randn(size, 4, dim)
            phases = self.points @ waves + 2 * torch.pi * torch.rand(size, 1, 4)
            points = points + phases.sin() @ heights
            slopes = (waves.mT[..., None] * heights[:, :, None]).flatten(2)
            jacobian = jacobian + (phases.cos() @ slopes).unflatten(2, (dim, dim))
        if kind == "surface":  # normals go with the cofactors
            jacobian = torch.linalg.cross(jacobian.roll(-1, 2), jacobian.roll(-2, 2))
        if kind == "cloud":
            vectors = self.directions
        elif bend:
            vectors = (self.directions[..., None] * jacobian).sum(2)
        else:
            vectors = self.directions @ jacobian[:, 0]
        stretch = vectors.norm(dim=2).clamp(min=1e-6)
        growth = (self.weights * stretch).sum(1)
        moved = self._replace(
            directions=vectors / stretch[..., None], weights=self.weights * stretch / growth[:, None]
        )
        points = points - moved.mean(points)[:, None]
        radius = moved.mean(points.square()).sum(1).sqrt().clamp(min=1e-6)
        mass = self.mass * growth / radius ** ("cloud", "curve", "surface").index(kind)
        return moved._replace(points=points / radius[:, None, None], radius=self.radius * radius, mass=mass)
