"""What counts as the same curve."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from ...errors import InputError
from ...files.faults import naming
from .curves import Curve, Polyline, is_flat, trace
from .sampling import RESOLUTION, Polygon, arc_lengths, resample

_LEAST, _MOST = 8, 4096  # edges
_KEPT, _SMOOTH = 0.8, 0.97  # of a curve's length: by its polygon, and by every other one of its points


@dataclass(frozen=True)
class Settings:
    """The keyword arguments of all the square-root velocity functions.

    Attributes:
        resolution: The edges that a curve is sampled with. Finer detail is not seen.
        closed: By default a shape's cells say, and a list of points is judged as a coordinate table is.
        rotate: Take the best rotation.
        mirror: Count a mirror image as the same shape.
        directed: Match the curves only in the direction in which they were drawn, as for tracks or writing.
    """

    resolution: int = RESOLUTION
    closed: bool | None = None
    rotate: bool = True
    mirror: bool = False
    directed: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.resolution, Integral) or not _LEAST <= self.resolution <= _MOST:
            raise InputError(
                f"resolution must be a whole number from {_LEAST} to {_MOST}, not {self.resolution}"
            )
        object.__setattr__(self, "resolution", int(self.resolution))
        for name in ("rotate", "mirror", "directed", "closed")[: 3 + (self.closed is not None)]:
            if (value := getattr(self, name)) not in (True, False):
                raise InputError(f"{name} must be True or False, not {value!r}")
            object.__setattr__(self, name, bool(value))

    def lines(self, curves: Mapping[str, Curve]) -> list[Polyline]:
        """Trace named curves, which must be `alike`."""
        lines = {}
        for name, curve in curves.items():
            with naming(name):
                lines[name] = trace(curve, self.closed)
        return alike(lines)

    def polygon(self, line: Polyline) -> Polygon:
        polygon = resample(line, self.resolution, self.directed)
        if not polygon.oriented and RESOLUTION <= self.resolution < _MOST:
            _check_windings(line, polygon)
        return polygon

    def polygons(self, curves: Mapping[str, Curve]) -> list[Polygon]:
        polygons = []
        for name, line in zip(curves, self.lines(curves), strict=True):
            with naming(name):
                polygons.append(self.polygon(line))
        return polygons

    def pair(self, a: Curve, b: Curve) -> list[Polygon]:
        return self.polygons({"the first curve": a, "the second curve": b})

    def ways(self, oriented: bool) -> np.ndarray:
        """Each (reversed, mirrored) to try the second curve in. A mirror turns an outline the other way."""
        mirrors = (False, True)[: 1 + self.mirror]
        if self.directed or oriented:
            return np.array([(mirrored and not self.directed, mirrored) for mirrored in mirrors])
        return np.array([(backwards, mirrored) for mirrored in mirrors for backwards in (False, True)])


def _check_windings(line: Polyline, polygon: Polygon) -> None:
    """A long coil would be sampled as some other curve. Noise adds length too, but it is not smooth."""
    points = (line.points - line.points[0]) / polygon.length
    length, count = arc_lengths(points)[-1], len(polygon.points) - 1
    if (
        _KEPT * length > 1
        and len(points) > 2 * count
        and arc_lengths(points[::2].copy())[-1] > _SMOOTH * length
    ):
        raise InputError(
            f"the curve winds too much for {count} edges, which keep only {1 / length:.0%} of its length: "
            "raise `resolution`"
        )


def alike(lines: Mapping[str, Polyline]) -> list[Polyline]:
    """Named curves, if all are open or all closed, in one dimension. With z = 0 throughout, that is 2."""
    kinds = {line.closed: name for name, line in reversed(list(lines.items()))}
    if len(kinds) > 1:
        raise InputError(
            f"an open curve cannot be matched with a closed one: {kinds[False]} is open and {kinds[True]} is "
            "closed. If they are of one kind, give closed=True or closed=False"
        )
    dims = {line.points.shape[1]: name for name, line in reversed(list(lines.items()))}
    if len(dims) == 1:
        return list(lines.values())
    if not all(is_flat(line.points) for line in lines.values()):
        raise InputError("mixed dimensions: " + ", and ".join(f"{n} is in {d}D" for d, n in dims.items()))
    return [line._replace(points=line.points[:, :2]) for line in lines.values()]
