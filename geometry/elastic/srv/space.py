"""Curves under the square-root velocity metric, as a space for means and principal components."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...errors import InputError
from ...matching.misfit import diameter
from ...proximity import surface_distance
from ...shape import Shape
from ..match import ElasticMatch, ElasticSpace
from ._warps import pull
from .alignment import Correspondence, along, correspond_as_given, steps_on
from .curves import Curve, Polyline, is_flat, trace, walk
from .sampling import Polygon, arc_lengths, as_polygon
from .settings import Settings, alike
from .velocities import geodesic, integrated, length_of, middle_of, on_sphere, tangent, velocity_of

_STEPS, _PROBES = 11, 64  # of a stored path, and the most points of a curve at which the fit is measured
_FAR, _FAR_CLOSER = 0.2, 0.5  # a distance that asks for a cause, and the share of it that a mirror leaves


class SRV(ElasticSpace):
    """A point is a polygon of `resolution` edges, and a tangent vector changes their square-root velocity.

    Any other curve is taken as its `anchor`, on which its vertices ride in `match` and `carry`. The arguments
    are those of `Settings`.
    """

    NAME, DEFINED_BY, SECONDS = "srv", "resolution", 0.01

    def __init__(self, **settings: Any) -> None:
        self._settings = Settings(**settings)

    @property
    def settings(self) -> dict[str, Any]:
        return asdict(self._settings)

    def anchor(self, shape: Curve) -> Shape:
        """In the curve's own frame. An outline runs anticlockwise, and any other curve as it was drawn."""
        polygon = self._settings.polygon(trace(shape, self._settings.closed))
        way = _anchored_way(polygon)
        points = torch.from_numpy(polygon.centre + polygon.length * polygon.points[::way])
        given = shape if isinstance(shape, Shape) else Shape(shape)
        return _shape(points.to(given.points), polygon.closed)

    def inner(self, x: Shape, u: Tensor, v: Tensor) -> Tensor:
        return (u * v).sum((-1, -2))

    def exp(self, x: Shape, v: Tensor) -> Shape:
        """Along the great circle, and then the shortest way back to the closed curves. Keeps the length."""
        x, points, closed = self._point(x)
        end = integrated(on_sphere("exp", velocity_of(points), self._vector(x, v)), points, closed)
        return x.with_points(end[: len(x.points)].to(x.points))

    def carry(self, x: Shape, v: Tensor) -> Shape:
        """`exp` on the curve's own vertices. That gives an anchor, since a mean needs samples that stay."""
        point, start, closed = self._point(x)
        x, steps = self._riders(x, point)
        moves = along((self._point(self.exp(point, v))[1] - start).numpy(), steps, closed)
        return x.with_points(x.points + torch.from_numpy(moves).to(x.points))

    def transport(self, x: Shape, v: Tensor, w: Tensor) -> Tensor:
        x, points, closed = self._point(x)
        moved = on_sphere("transport", velocity_of(points), self._vector(x, v), self._vector(x, w))
        kept = tangent(velocity_of(self._point(self.exp(x, v))[1]), moved, closed)
        before, after = (part.norm(dim=(-1, -2), keepdim=True) for part in (moved, kept))
        return (kept * before / after.clamp(min=1e-300)).to(w)

    def log(self, x: Shape, y: Shape | Sequence[Shape]) -> Tensor:
        """Minus the gradient of half the squared distance. It leaves out detail within an edge of x."""
        x, points, closed = self._point(x)
        single = isinstance(y, Shape) or getattr(y, "ndim", 0) == 2
        targets: Any = [y] if single else y
        own = self._own(points, closed)
        found = [self._met(own, self._line(own, target))[1] for target in targets]
        vectors = tangent(velocity_of(points), torch.stack([_log(own, each) for each in found]), closed)
        return (vectors[0] if single else vectors).to(x.points)

    def match(self, x: Shape, target: Shape, start: Tensor | None = None) -> ElasticMatch:
        """The search is global, and needs no `start`. The path ends with each vertex on the target."""
        point, points, closed = self._point(x)
        own = self._own(points, closed)
        line = self._line(own, target)
        other, found = self._met(own, line)
        met = along(other.points, found.on_second(found.warp), closed)[:: _way(own)]
        end, rotation = (
            torch.from_numpy(other.centre + other.length * met),
            torch.from_numpy(found.rotation.T),
        )
        if not (scale := float(length_of(end) / length_of(points))):
            raise InputError("the curves have nothing in common: no part of one runs as a part of the other")
        shift = (middle_of(end) - scale * middle_of(points) @ rotation)[0]
        x, steps = self._riders(x, point)
        frames = geodesic(points, end @ rotation.T, _STEPS, closed).numpy()
        path = torch.from_numpy(np.stack([along(frame, steps, closed) for frame in frames]))
        # A vertex between two samples lies a little off the polygon, at either end of the path.
        places = np.interp(steps, np.arange(len(points)), found.on_second(found.warp)[:: _way(own)])
        last = torch.from_numpy(other.centre + other.length * along(other.points, places, closed))
        offsets = x.points.detach().cpu() - path[0], (last - shift) @ rotation.T / scale - path[-1]
        path += torch.lerp(*offsets, torch.linspace(0, 1, _STEPS, dtype=path.dtype)[:, None, None])
        velocity = tangent(velocity_of(points), _log(own, found), closed)
        whole = _shape(torch.from_numpy(line.points), closed)
        gap = surface_distance(x.to("cpu").with_points(last), whole, _PROBES)
        mirrored = bool(rotation.det() < 0)
        if not self._settings.mirror and found.distance > _FAR:
            image = correspond_as_given(own, other, replace(self._settings, mirror=True))
            mirrored = image.distance < _FAR_CLOSER * found.distance
        return ElasticMatch(
            space=self,
            source=x,
            velocity=velocity.to(x.points),
            path=path.to(x.points),
            distance=found.distance,
            rotation=rotation.contiguous(),
            shift=shift,
            scale=scale,
            error=gap / diameter(whole),
            mirrored=mirrored,
        )

    def _met(self, own: Polygon, line: Polyline) -> tuple[Polygon, Correspondence]:
        """A target with the edges of a point may stay on its own vertices, as the source does."""
        others = [self._settings.polygon(line)]
        if len(line.points) == len(own.points):
            arcs = arc_lengths(line.points)
            others.append(as_polygon(line, arcs / arcs[-1], self._settings.directed))
        found = ((other, correspond_as_given(own, other, self._settings)) for other in others)
        return min(found, key=lambda each: each[1].distance)

    def _point(self, x: Curve) -> tuple[Shape, Tensor, bool]:
        """The point, its n + 1 vertices in float64, and whether it is closed."""
        n = self._settings.resolution
        if isinstance(x, Shape) and x.cells is None and x.dim > 3 and len(x.points) == n + 1:
            return x, x.points.detach().cpu().double(), torch.equal(x.points[0], x.points[-1])
        if isinstance(x, Shape) and x.kind == "curve" and x.n_atoms == n and x.cells is not None:
            points, closed = x.points.detach().cpu().double(), len(x.points) == n
            order = torch.arange(n + 1) % len(points)
            joined = torch.equal(x.cells.cpu(), order.unfold(0, 2, 1)) and len(points) <= n + 1
            if joined and self._settings.closed in (None, closed) and length_of(points) > 0:
                return x, points[order], closed
        return self._point(self.anchor(x))

    def _riders(self, x: Curve, point: Shape) -> tuple[Shape, np.ndarray]:
        """The shape whose numbering a result keeps, and its vertices' places on the point, in edges."""
        from scipy.spatial import KDTree

        if x is point or not isinstance(x, Shape) or x.kind != "curve":
            return point, np.arange(float(len(point.points)))
        line, points = trace(x, self._settings.closed), x.points.detach().cpu().double().numpy()
        polygon, arcs = self._settings.polygon(line), arc_lengths(line.points)
        own, (walked, order) = arcs[KDTree(line.points).query(points)[1]], walk(x)
        if walked is x:  # where it touches itself, the nearest point may be that of the other passage
            own[order] = arc_lengths(points[order])
        steps = steps_on(polygon.places[:: _anchored_way(polygon)], own / arcs[-1], line.closed)
        return x, steps % self._settings.resolution if line.closed else steps

    def _vector(self, x: Shape, v: Tensor) -> Tensor:
        if v.shape[-2:] != (size := (self._settings.resolution, x.dim)):
            raise InputError(f"a tangent vector has a row for each edge: {size}, not {tuple(v.shape)}")
        return v.detach().cpu().double()

    def _own(self, points: Tensor, closed: bool) -> Polygon:
        # From the first point, or a constant z would not come out as exactly 0.
        line, places = Polyline((points - points[0]).numpy(), closed), np.linspace(0, 1, len(points))
        return as_polygon(line, places, self._settings.directed)

    def _line(self, own: Polygon, target: Curve) -> Polyline:
        line = trace(target, self._settings.closed)
        alike({"the source": Polyline(own.points, own.closed), "the target": line})
        if is_flat(line.points):
            line = line._replace(points=np.pad(line.points[:, :2], [(0, 0), (0, own.points.shape[1] - 2)]))
        return line


def _shape(points: Tensor, closed: bool) -> Shape:
    """From n + 1 vertices. Beyond 3D a shape has no cells, and a closed one repeats its first point."""
    return Shape(points) if points.shape[1] > 3 else Shape.polyline(points[: len(points) - closed], closed)


def _anchored_way(polygon: Polygon) -> int:
    return -1 if polygon.places[-1] < polygon.places[0] and not polygon.oriented else 1


def _way(own: Polygon) -> int:
    """−1 if the solver takes a point's vertices backwards."""
    return round(own.places[-1] - own.places[0])


def _log(own: Polygon, found: Correspondence) -> Tensor:
    pulled = np.empty_like(found.ours)
    cosine = pull(found.ours, found.theirs, found.warp, pulled, (0,) * pulled.shape[1])
    vector = (pulled - cosine * found.ours) / np.sinc(found.distance / np.pi) * bool(found.distance)
    return torch.from_numpy(_way(own) * vector[:: _way(own)])
