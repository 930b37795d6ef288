"""Curves or surfaces as a Riemannian space. A tangent vector is a velocity for each point of the shape."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

from ...errors import InputError
from ...matching.data import Marks
from ...matching.misfit import misfit
from ...matching.result import TOLERANCE, fit_status
from ...matching.settings import Align, allowed_pose, check_settings
from ...measure import typical_radius
from ...precision import full_precision
from ...progress import with_progress
from ...shape import Shape, as_float
from ..match import ElasticMatch, ElasticSpace
from .matching import WIDTHS, Fit
from .mesh import Mesh, check_extent
from .metric import checked_weights, default_weights, shares
from .operator import Metric
from .paths import FRAMES, Path, joining, straightened
from .shooting import shoot
from .smoothing import SCALE, smoothed

_MOST_RATIO = 30  # of a shape's size to that which set the default weights


class Sobolev(ElasticSpace):
    """The metric ∫ a₀|v|² + a₁|dv|² + a₂|Δv|² on curves or on triangle surfaces. Vectors are …×N×D.

    Under data="varifold", every method takes a rough curve as its smoother `anchor`.

    Args:
        weights: a₀, a₁ and a₂. By default they come from the size of the first shape that the space meets,
            and then stay.
        data: "varifold" matches shapes with any meshes. "landmarks" takes each point exactly to that of the
            same number.
        align: True turns and shifts first, "mirror" may reflect too, "shift" only brings the centres
            together, and False does nothing. Size is always kept.
        data_sigma: The width of the finest varifold term, about the size of the least detail that is seen.
        stiffness: A factor on the energy against that term. More gives a shorter path and a looser fit.
        iterations: The most for each level of detail.
    """

    NAME, DEFINED_BY, OFFSET = "sobolev", "weights", 0.12

    def __init__(
        self,
        weights: Sequence[float] | None = None,
        *,
        data: Literal["varifold", "landmarks"] = "varifold",
        align: Align = True,
        data_sigma: float | None = None,
        stiffness: float = 1.0,
        iterations: int = 300,
    ) -> None:
        if data not in ("varifold", "landmarks"):
            raise InputError(f"data must be varifold or landmarks under the Sobolev metric, not {data!r}")
        check_settings(align, data_sigma=data_sigma, stiffness=stiffness, iterations=iterations)
        self.weights = None if weights is None else checked_weights(weights)
        if self.weights and not self.weights[0]:
            raise InputError("the weight a0 must be positive, or a shift would have no length")
        self.data, self.align = data, align
        self.stiffness, self.iterations = float(stiffness), int(iterations)
        self.data_sigma = None if data_sigma is None else float(data_sigma)
        self._radius: float | None = None  # of the shape that set the weights

    @property
    def settings(self) -> dict[str, Any]:
        names = ("data", "align", "data_sigma", "stiffness", "iterations")
        return {"weights": self.weights and list(self.weights)} | {
            name: getattr(self, name) for name in names
        }

    def fitted(self, shape: Shape) -> Self:
        space = type(self)(**self.settings)
        space.anchor(shape)
        return space

    def anchor(self, shape: Shape) -> Shape:
        """With the same mesh and numbering. It is the shape itself, unless that is a rough curve."""
        return self._smooth(shape, self._metric(shape).mesh)

    def _smooth(self, x: Shape, mesh: Mesh) -> Shape:
        if self.data == "landmarks" or x.kind != "curve":
            return x
        points, scale = mesh.at_vertices(x.points), SCALE * typical_radius([mesh.bare(x)])
        if (smooth := smoothed(mesh, points, min(scale, self.data_sigma or scale))) is points:
            return x
        return x.with_points(x.points + mesh.at_points(smooth - points, x.points))

    def _metric(self, x: Shape, name: str = "the shape") -> Metric:
        mesh = Mesh.of(x, name)
        if self.weights is None:
            self.weights = default_weights([self._smooth(x, mesh)])
            self._radius = typical_radius([mesh.bare(x)])
        elif self._radius:
            ratio = typical_radius([mesh.bare(x)]) / self._radius
            if not 1 / _MOST_RATIO < ratio < _MOST_RATIO:
                raise InputError(
                    f"{name} is {ratio:.3g} times the size of the first shape that this space met, which set "
                    "its weights: make a new Sobolev(), or give it weights"
                )
        return Metric(mesh, self.weights)

    def inner(self, x: Shape, u: Tensor, v: Tensor) -> Tensor:
        """Differentiable in u, v and the points of x's anchor, on their device."""
        metric, u, v = self._metric(x), _vectors(x, u), _vectors(x, v)
        x = self._smooth(x, metric.mesh)
        rows, cells = (torch.from_numpy(a).to(x.points.device) for a in (metric.mesh.rows, metric.mesh.cells))
        # tangent_pca meets one vector, repeated without a copy, with many: G is applied to that one alone.
        one = u[tuple(slice(None if stride else 1) for stride in u.stride()[:-2])]
        dtype = torch.float32 if v.is_mps else torch.float64
        points, a, b = (part.to(dtype).index_select(-2, rows) for part in (x.points, one, v))
        if points.is_cpu and not any(part.requires_grad for part in (points, a, b)):
            values = (torch.from_numpy(metric.momenta(points.numpy(), a.numpy())) * b).sum((-2, -1))
        else:
            a, b = torch.broadcast_tensors(a, b)
            values = shares(points, cells, a, b, metric.weights).sum(-1)
        return values.expand(np.broadcast_shapes(u.shape, v.shape)[:-2]).to(v.dtype).contiguous()

    def exp(self, x: Shape, v: Tensor) -> Shape:
        return self._shoot(x, v, x.points.new_zeros(0, *x.points.shape))[0]

    def transport(self, x: Shape, v: Tensor, w: Tensor) -> Tensor:
        w = _vectors(x, w)
        return self._shoot(x, v, w.reshape(-1, *x.points.shape))[1].view(w.shape)

    def _shoot(self, x: Shape, v: Tensor, w: Tensor) -> tuple[Shape, Tensor]:
        metric, v = self._metric(x), _vectors(x, v)
        if v.ndim != 2:
            raise InputError(f"a geodesic has one velocity, not {tuple(v.shape[:-2])}")
        x = self._smooth(x, metric.mesh)
        move, carried = shoot(metric, *map(metric.mesh.at_vertices, (x.points, v, w)))
        end = x.with_points(x.points.detach() + metric.mesh.at_points(move, x.points))
        return end, metric.mesh.at_points(carried, w)

    def distance(self, x: Shape, y: Shape | Sequence[Shape]) -> Tensor:
        """By registration. One that fails is an `InputError`."""
        v = self.log(x, y)
        return self.inner(x, v, v).sqrt()

    @full_precision
    @torch.inference_mode(False)
    def match(self, x: Shape, target: Shape, start: Tensor | None = None) -> ElasticMatch:
        metric = self._metric(x, "the source")
        mesh, exact = metric.mesh, self.data == "landmarks"
        other = _target_mesh(x, mesh, target, exact)
        anchor, smooth = self._smooth(x, mesh), self._smooth(target, other)
        rough, target = smooth is not target, other.bare(target)
        source, seen = (
            Marks.of(shape, self.data, None, None) for shape in (mesh.bare(anchor), other.bare(smooth))
        )
        width = self.data_sigma or WIDTHS[x.kind] * seen.radius
        if not exact and not (least := 0.01 if x.kind == "surface" else 0.001) <= width / seen.radius <= 10:
            limits = f"{least * seen.radius:.3g} and {10 * seen.radius:.3g}"
            raise InputError(f"data_sigma must lie between {limits} for this target")
        source, seen = (marks.at_detail(width / 4) for marks in (source, seen))
        rotation, centre, mirrored = allowed_pose(source, seen, self.align)

        def facing(marks: Marks) -> Marks:
            return marks.mapped(
                lambda y: (y * marks.radius + (marks.centre - centre)) @ rotation.T / source.radius
            )

        points = mesh.at_vertices(anchor.points)
        if exact:
            end = ((target.points - centre) @ rotation.T + source.centre).numpy()
            path, settled, iterations = straightened(joining(metric, points, end), self.iterations)
            error = 0.0
        else:
            fit = Fit(source, facing(seen), self.stiffness, self.iterations)
            guess = None if start is None else mesh.at_vertices(_vectors(x, start))
            rest = Path(metric, points, 0 * points[None])
            path, settled, iterations = fit.solve(rest, guess, width / source.radius)
            goal = facing(Marks.of(target, self.data, None, None)) if rough else fit.goal
            if not (error := misfit(fit.seen(path), goal)) < TOLERANCE:
                _check_topology(mesh, other)

        like = x.points.detach().to(torch.promote_types(x.points.dtype, torch.float32))
        # What the smoothing took away fades in step with the path, which so begins at the source itself.
        moves = path.displacements() + FRAMES[:, None, None] * (points - mesh.at_vertices(x.points))
        return ElasticMatch(
            self,
            x,
            mesh.at_points(path.velocity(), like),
            like + mesh.at_points(moves, like),
            path.energy()[0] ** 0.5,
            rotation,
            centre - source.centre @ rotation,
            status="folded" if path.folds() else fit_status(settled, error),
            error=error,
            mirrored=mirrored,
            iterations=iterations,
        )

    def transfer_motion(self, frames: Sequence[Shape], other: Shape) -> list[Shape]:
        """Make another shape move as the frames do, by parallel transport from the first frame to it.

        Args:
            frames: One object at several times, in one frame of reference.
            other: A shape like the first frame, in any pose.

        Returns:
            For each frame, `other` with its own mesh and pose. The first is `other` itself.
        """
        if not frames:
            raise InputError("a motion needs at least one frame")
        if not (link := self.match(other, frames[0])).converged:
            raise InputError(f"the shape cannot be registered to the first frame: {link.advice}")
        unaligned, there = self.fitted(other), link.moved()
        unaligned.align = False
        # What the link has left of the way to the first frame is no part of the motion.
        rest, *motions = (
            unaligned.log(there, link.aligned(frame)) for frame in with_progress(frames, "Frames")
        )
        if not motions:
            return [other]
        back = -self.transport(other, link.velocity, link.velocity)
        carried = self.transport(there, back, torch.stack(motions) - rest)
        return [other, *(self.exp(other, motion) for motion in with_progress(carried, "Shooting"))]


def _vectors(x: Shape, values: Tensor) -> Tensor:
    values = as_float(values)
    if values.shape[-2:] != x.points.shape:
        raise InputError(f"a tangent vector of {x} is {len(x.points)}×{x.dim}, not {tuple(values.shape)}")
    if values.is_cpu and not values.sum().isfinite():
        raise InputError("a tangent vector is not finite")
    return values


def _check_topology(source: Mesh, target: Mesh) -> None:
    if (ours := source.topology()) != (theirs := target.topology()):
        raise InputError(f"the source is {ours}, and the target {theirs}: no path joins different topologies")


def _target_mesh(source: Shape, mesh: Mesh, target: Shape, numbered: bool) -> Mesh:
    """Refuses a target that no path reaches. If it is `numbered` like the source, it needs no cells."""
    fault = 'the meshes do not correspond (data="varifold" needs no correspondence)'
    if target.dim != source.dim:
        raise InputError(f"the target is {target.dim}D, and the source {source.dim}D")
    whole = len(mesh.rows) == len(source.points)  # no seam of the source may be open in the target
    if numbered and whole and target.cells is not None and np.array_equal(target.cells.cpu(), mesh.cells):
        check_extent(target, "the target")
        other = mesh
    else:
        other = mesh if numbered and target.cells is None else Mesh.of(target, "the target")
    same = numbered and np.array_equal(*(m.rows[m.edges[0]] for m in (mesh, other)))
    # A varifold does not mind the tiny cavities and handles of a scanned surface, so there the fit decides.
    if not (same if numbered else source.kind == target.kind == "surface"):
        _check_topology(mesh, other)
    if numbered and len(target.points) != len(source.points):
        counts = f"the source has {len(source.points)} points, and the target {len(target.points)}"
        raise InputError(f"{fault}: {counts}")
    if numbered and not same:
        raise InputError(f"{fault}: their cells join different points")
    return other
