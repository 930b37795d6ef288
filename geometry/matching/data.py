"""Data terms. Each is scaled to read as a mean squared distance, so they add up and need no weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..measure import sample, standard_cells
from ..shape import Shape
from ..topology import welded
from ..varifold import ShapeBatch, VarifoldMetric
from .resolution import at_resolution, split

MOST_RATIO = 9  # of two shapes' sizes, past which they are taken to be in different units
_SPACING = 0.75  # between the points of a stand-in, in widths of the kernel that compares them


class Term(NamedTuple):
    """A cost of where the flow takes some points of the source."""

    points: Tensor
    cost: Callable[[Tensor], Tensor]


@dataclass
class Marks:
    """What registration sees of a shape, on the CPU, in float64, and measured from its centre in radii.

    Attributes:
        patches: By label, the curves, surfaces or clouds that are matched as measures.
        landmarks: The L×D points that are matched one to one.
        centre: Where the origin lies in the shape's own coordinates.
        radius: The unit.
    """

    patches: dict[float, Shape]
    landmarks: Tensor
    centre: Tensor
    radius: float
    _coarse: dict[float, ShapeBatch] = field(default_factory=dict)

    @classmethod
    def of(cls, shape: Shape, data: str, patches: str | None, landmarks: Tensor | None) -> Marks:
        shape = shape.with_points(shape.points.detach()).to("cpu", torch.float64)
        marked = [shape.points[:0]] if landmarks is None else [landmarks.detach().cpu().double()]
        if marked[0].ndim != 2 or marked[0].shape[1] != shape.dim or not marked[0].isfinite().all():
            raise InputError(f"landmarks must be L×{shape.dim} and finite, not {tuple(marked[0].shape)}")
        if data == "cloud" and shape.cells is not None:
            shape = Shape(shape.points, point_fields=shape.point_fields)
        if data == "landmarks":
            shape, parts, marked = Shape(shape.points), {}, [shape.points, *marked]
        else:
            parts = _patches(shape, patches)
        *_, centre, radius = standard_cells(shape)
        origin = torch.from_numpy(centre)
        return cls(parts, torch.cat(marked), origin, radius).mapped(lambda x: (x - origin) / radius)

    def mapped(self, function: Callable[[Tensor], Tensor]) -> Marks:
        patches = {label: part.with_points(function(part.points)) for label, part in self.patches.items()}
        return Marks(patches, function(self.landmarks), self.centre, self.radius)

    def at_detail(self, detail: float) -> Marks:
        """At a spacing that no level sees (at most `detail`, in their unit): large surfaces are coarsened to
        it. Curves are cut up to it, or the vertices of two coarse polygons would pull on each other.
        """
        spacing = min(detail / self.radius, 0.03)
        if spacing <= 0.005:
            return self
        patches = {
            label: at_resolution(part, spacing) if part.kind == "surface" and part.n_atoms > 40_000 else part
            for label, part in self.patches.items()
        }
        if self.whole.kind == "curve":
            patches = {label: split(part, spacing) for label, part in patches.items()}
        return Marks(patches, self.landmarks, self.centre, self.radius)

    @cached_property
    def whole(self) -> Shape:
        """The patches as one shape, or without any the landmarks."""
        if not self.patches:
            return Shape(self.landmarks)
        batch = ShapeBatch(self.patches.values())
        return Shape(batch.points, batch.cells, torch.cat([part.factors() for part in batch.templates]))

    @cached_property
    def moments(self) -> tuple[Tensor, Tensor]:
        """The centre of mass, and the symmetric root of the covariance."""
        atoms = sample(self.whole, 1024)
        values, axes = torch.linalg.eigh(torch.from_numpy(atoms.points).double().T.cov())
        return torch.from_numpy(atoms.centre), axes * values.clamp(min=0).sqrt() @ axes.T * atoms.radius

    def stretched(self, points: Tensor, target: Marks) -> Tensor:
        """Under the affine map that gives these marks the target's first two moments.

        It is a start for a fit: without overlap, a varifold gains most by shrinking to nothing.
        """
        (here, narrow), (there, wide) = self.moments, target.moments
        slack = 0.05 * torch.eye(len(here))  # a flat shape has no thickness to stretch
        return ((points - here) @ torch.linalg.solve(narrow + slack, wide + slack) + there).to(points)

    def seen_at(self, width: float) -> ShapeBatch:
        """The patches in float32, with just the detail that a kernel of this width can see."""
        if width not in self._coarse:
            parts = (at_resolution(part, _SPACING * width) for part in self.patches.values())
            self._coarse[width] = ShapeBatch(part.to(torch.float32) for part in parts)
        return self._coarse[width]

    def check_matches(self, source: Marks) -> None:
        if self.whole.kind != source.whole.kind:
            kinds = f"the target is a {self.whole.kind}, and the source a {source.whole.kind}"
            raise InputError(f'{kinds}: data="cloud" compares their points')
        if self.patches.keys() != source.patches.keys():
            labels = (", ".join(f"{label:g}" for label in marks.patches) for marks in (self, source))
            raise InputError("the target has the patches {}, and the source {}".format(*labels))
        if self.landmarks.shape != source.landmarks.shape:
            counts = len(self.landmarks), len(source.landmarks)
            raise InputError("the target has {} landmarks, and the source {}".format(*counts))
        if not 1 / MOST_RATIO < (ratio := self.radius / source.radius) < MOST_RATIO:
            raise InputError(f"the target is {ratio:.3g} times the source's size: are they in the same unit?")


def _patches(shape: Shape, name: str | None) -> dict[float, Shape]:
    """A shape for each label. A domain, or a region of one, counts as its boundary."""
    if name is not None and name not in (shape.point_fields if shape.cells is None else shape.cell_fields):
        raise InputError(f"{shape} has no {'point' if shape.cells is None else 'cell'} field {name!r}")
    labels = torch.zeros(shape.n_atoms) if name is None else shape.signal(name).squeeze(1)
    if labels.ndim != 1 or not labels.isfinite().all() or len(labels.unique()) > 256:
        raise InputError(f"the field {name!r} must hold one label a row, and at most 256 different ones")
    parts = {}
    for label in labels.unique().tolist():
        rows = labels == label
        if shape.cells is None:
            parts[label] = Shape(shape.points[rows], None, shape.factors()[rows] / shape.factors().sum())
        else:
            part = Shape(
                shape.points, shape.cells[rows], None if shape.weights is None else shape.weights[rows]
            )
            parts[label] = welded(part.boundary() if part.kind == "domain" else part)
    return parts


def squared_norm(shapes: ShapeBatch, width: float) -> float:
    """Σ‖μ‖², as the squared distance from shapes without mass."""
    first = shapes.templates[0]
    cells = None if first.cells is None else first.cells[:1]
    nothing = Shape(first.points[: 1 if cells is None else None], cells, np.zeros(1))
    metric = VarifoldMetric((width,))
    return float(metric.squared_distance(shapes, [nothing] * len(shapes), torch.float32).sum())


def varifold_term(source: ShapeBatch, target: ShapeBatch, width: float, norm: float) -> Term:
    """Each patch against its like. A shift by h across the shape costs 2h²/width² of its `norm` ‖μ‖²."""
    metric, scale = VarifoldMetric((width,)), width**2 / (2 * norm)
    return Term(
        source.points, lambda x: metric.squared_distance(source.with_points(x), target, x.dtype).sum() * scale
    )


def landmark_term(source: Tensor, target: Tensor) -> Term:
    return Term(source, lambda x: (x - target).square().sum() / len(x))
