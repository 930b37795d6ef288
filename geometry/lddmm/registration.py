"""Registration: a rigid alignment, a geodesic, and a check of the result."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, Self, get_args

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..errors import InputError
from ..files.faults import check_limit
from ..matching.data import Marks
from ..matching.misfit import misfit
from ..matching.result import fit_status
from ..matching.settings import Align, allowed_pose, check_settings
from ..precision import full_precision
from ..progress import working
from ..shape import Shape, as_float
from .checks import least_jacobian, turns_cells_over
from .match import Match
from .scales import control_points, data_width, least_width
from .solver import Solution, Solver

Array = Tensor | ArrayLike
Data = Literal["varifold", "cloud", "landmarks"]

_MOST_CONTROL = 4_000  # the preconditioners are dense matrices


def register(
    source: Shape | Array,
    target: Shape | Array,
    *,
    landmarks: tuple[Array, Array] | None = None,
    momenta: Array | None = None,
    **settings: Any,
) -> Match:
    """Find a diffeomorphism that carries the source onto the target. Look at `converged` of the result.

    Args:
        source: A curve, graph, surface, domain or cloud. N×D points are a cloud.
        target: A shape of the same kind and unit, with any numbering.
        landmarks: L×D points of the source, and those of the target that they must reach as well.
        momenta: A warm start, on `control` and in the source's frame.
        settings: Those of `Registrar`.
    """
    on_source, on_target = (None, None) if landmarks is None else landmarks
    registrar = Registrar(source, landmarks=on_source, targets=[_shape(target)], **settings)
    return registrar(target, landmarks=on_target, momenta=momenta)


class Registrar:
    """Registers one source to any number of targets, all on the same control points and kernel.

    Args:
        source: As for `register`.
        data: "varifold" compares cells, blind to their orientation; a domain counts as its boundary. "cloud"
            compares the points as measures. "landmarks" takes each point to that of the same number.
        patches: The name of a cell field (of a cloud: a point field) whose labels are matched to their like.
        landmarks: L×D points of the source that are matched as well, and count as much as all its cells.
        align: True turns and shifts first, "mirror" may reflect too, "shift" only brings the centres
            together, and False does nothing. Size is always kept.
        sigma: The width of the deformation's kernel. By default about a quarter of the source's radius.
        control: C×D control points. By default they cover the source, 0.6 sigma apart.
        data_sigma: The width of the finest data term, about the size of the least detail that is seen.
        stiffness: A factor on λ. More gives a smoother map and a looser fit.
        iterations: The most for each level of detail.
        targets: Some of those to come. If they differ much from the source in size or proportions, the
            default `sigma` widens to suit them.
    """

    @full_precision
    @torch.inference_mode(False)
    @working("Preparing the source")
    def __init__(
        self,
        source: Shape | Array,
        *,
        data: Data = "varifold",
        patches: str | None = None,
        landmarks: Array | None = None,
        align: Align = True,
        sigma: float | None = None,
        control: Array | None = None,
        data_sigma: float | None = None,
        stiffness: float = 1.0,
        iterations: int = 300,
        targets: Sequence[Shape] = (),
    ) -> None:
        if data not in get_args(Data):
            raise InputError(f"data must be one of {', '.join(get_args(Data))}, not {data!r}")
        check_settings(align, sigma=sigma, data_sigma=data_sigma, stiffness=stiffness, iterations=iterations)
        self.source = _shape(source)
        self.data, self.patches, self.align = data, patches, align
        self.stiffness, self.iterations = stiffness, iterations
        self._detail = min((sigma or math.inf) / 8, (data_sigma or math.inf) / 4)
        self._marks = marks = self._see(self.source, landmarks)
        width = least_width(self.source, targets) if sigma is None else sigma / marks.radius
        if not 0.01 <= width <= 100:
            raise InputError(
                f"sigma is {sigma:g}, and the source's radius {marks.radius:.3g}: use the same unit"
            )
        if control is None or sigma is None:
            self._control, width = control_points(marks, width, may_widen=sigma is None)
        if control is not None:
            self._control = (self._points(control, "control points") - marks.centre) / marks.radius
        check_limit(len(self._control), _MOST_CONTROL, "control points (a larger `sigma` needs fewer)")
        finest = data_width(marks, width) if data_sigma is None else data_sigma / marks.radius
        if finest < (least := 0.01 if marks.whole.kind == "surface" else 0.001):
            raise InputError(f"data_sigma must be at least {least * marks.radius:.3g} for this source")
        self.sigma = width * marks.radius if sigma is None else float(sigma)
        self.data_sigma = finest * marks.radius
        dtype = torch.promote_types(self.source.points.dtype, torch.float32)
        self.control = (self._control * marks.radius + marks.centre).to(self.source.points.device, dtype)

    @cached_property
    def _solver(self) -> Solver:
        return self._solver_at(1)

    @cached_property
    def _wide_solver(self) -> Solver:
        return self._solver_at(2)

    @full_precision
    @torch.inference_mode(False)
    def _solver_at(self, scale: float) -> Solver:
        sigma, finest = (scale * width / self._marks.radius for width in (self.sigma, self.data_sigma))
        control = self._control if scale == 1 else control_points(self._marks, sigma, may_widen=False)[0]
        return Solver(self._marks, control, sigma, finest, self.stiffness, self.iterations)

    def prepared(self) -> Self:
        """Do now what the first target would, so that copies in other processes need not."""
        _ = self._solver
        return self

    @full_precision
    @torch.inference_mode(False)
    @working("Registering")
    def __call__(
        self, target: Shape | Array, *, landmarks: Array | None = None, momenta: Array | None = None
    ) -> Match:
        """`landmarks` are the target's. `momenta` is a warm start, dropped if it is worse than none."""
        source, seen, solver = self._marks, self._see(_shape(target), landmarks), self._solver
        rotation, centre, mirrored = allowed_pose(source, seen, self.align)
        goal = seen.mapped(lambda x: (x * seen.radius + (seen.centre - centre)) @ rotation.T / source.radius)
        start = None if momenta is None else self._points(momenta, "momenta") / source.radius
        if start is not None and len(start) != len(self.control):
            raise InputError(f"there are {len(start)} momenta for {len(self.control)} control points")
        shift = centre - source.centre @ rotation

        def judged(solution: Solution) -> Match:
            flow, settled, iterations = solution
            least = least_jacobian(flow, torch.cat(solver.points(solver.levels[-1].width)))
            error = misfit(source.mapped(lambda x: flow.deform(x.to(solver.dtype)).double()), goal)
            found = (flow.momenta.double() * source.radius).to(self.control)
            flow = replace(flow, control=self.control, momenta=found, sigma=self.sigma)
            status = fit_status(settled, error)
            if not least > 0 or turns_cells_over(flow, self.source):
                status = "folded"
            return Match(self.source, flow, rotation, shift, status, error, least, mirrored, iterations)

        match = judged(solver.solve(goal, start))
        if match.status not in ("misfit", "folded") or not source.patches:
            return match
        # A narrow kernel gets caught where a limb must swing far. One twice as wide can show it the way.
        wide = self._wide_solver.solve(goal, None).flow
        second = judged(solver.solve(goal, solver.reaching(wide.deform(solver.rest.control)).momenta))
        return min(match, second, key=lambda match: (match.status == "folded", match.error))

    @full_precision
    @torch.inference_mode(False)
    def posed(self, target: Shape, *, landmarks: Array | None = None) -> tuple[Shape, bool]:
        """The target in the source's frame, by the rigid alignment alone, and whether it is mirrored."""
        rotation, centre, mirrored = allowed_pose(self._marks, self._see(target, landmarks), self.align)
        points = (target.points.cpu().double() - centre) @ rotation.T + self._marks.centre
        return target.with_points(points.to(target.points)), mirrored

    def _see(self, shape: Shape, landmarks: Array | None) -> Marks:
        if not 2 <= shape.dim <= 3:
            raise InputError(f"shapes are registered in 2D or 3D, not {shape.dim}D")
        if shape.dim != self.source.dim:
            raise InputError(f"the target is {shape.dim}D, and the source {self.source.dim}D")
        marked = None if landmarks is None else as_float(landmarks)
        return Marks.of(shape, self.data, self.patches, marked).at_detail(self._detail)

    def _points(self, values: Array, name: str) -> Tensor:
        points = as_float(values).detach().cpu().double()
        if points.shape[1:] != (self.source.dim,) or not (len(points) and points.isfinite().all()):
            raise InputError(f"{name} must be C×{self.source.dim} and finite, not {tuple(points.shape)}")
        return points


def _shape(shape: Shape | Array) -> Shape:
    return shape if isinstance(shape, Shape) else Shape(shape)
