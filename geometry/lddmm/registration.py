"""Registration: the momenta that minimise data terms + λ·pᵀKp, from coarse detail to fine.

The work is done on the source centred and scaled to radius 1, so no setting depends on the unit.
"""

import math
from dataclasses import replace
from functools import cache
from typing import Any, Literal, NamedTuple, get_args

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..errors import InputError
from ..files.faults import check_limit
from ..shape import Shape, as_float
from ..varifold import ShapeBatch, check_alike
from .checks import least_jacobian, misfit, turns_cells_over
from .data import Marks, Term, landmark_term, squared_norm, varifold_term
from .flow import Flow
from .lbfgs import Minimum, minimise
from .match import TOLERANCE, Match, Status
from .rigid import best_pose
from .scales import control_points, data_width
from .shooting import Integrator, shoot

Array = Tensor | ArrayLike
Data = Literal["varifold", "cloud", "landmarks"]
Align = bool | Literal["shift", "mirror"]

INTEGRATOR: Integrator = "ralston"
_MOST_STEPS = 48
_MOST_CONTROL = 8_000  # the preconditioner is a dense matrix
import os

DEBUG = os.environ.get("DBG")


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
    return Registrar(source, landmarks=on_source, **settings)(target, landmarks=on_target, momenta=momenta)


class _Level(NamedTuple):
    """What one level of detail needs of the source."""

    patches: ShapeBatch | None
    norm: float
    weight: float  # λ
    inverse_hessian: Tensor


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
    """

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
    ) -> None:
        if data not in get_args(Data):
            raise InputError(f"data must be one of {', '.join(get_args(Data))}, not {data!r}")
        if align not in (True, False, "shift", "mirror"):
            raise InputError(f'align must be True, False, "shift" or "mirror", not {align!r}')
        positive = {
            "sigma": sigma,
            "data_sigma": data_sigma,
            "stiffness": stiffness,
            "iterations": iterations,
        }
        for name, value in positive.items():
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{name} must be positive and finite, not {value}")
        self.source = _shape(source)
        self.data, self.patches, self.align = data, patches, align
        self.stiffness, self.iterations = stiffness, iterations
        self._marks = marks = self._see(self.source, landmarks)
        self._width = None if sigma is None else sigma / marks.radius
        if control is None:
            self._control, self._width = control_points(marks, self._width)
        else:
            self._control = self._points(control, "control points").sub(marks.centre) / marks.radius
            self._width = self._width or control_points(marks, None)[1]
        check_limit(len(self._control), _MOST_CONTROL, "control points (raise `sigma`)")
        finest = data_width(marks, self._width) if data_sigma is None else data_sigma / marks.radius
        if finest < 1e-3:
            raise InputError(f"data_sigma must be at least a thousandth of the radius, {marks.radius:.3g}")
        self._widths = [finest * 2**k for k in range(max(0, math.floor(-math.log2(finest))), -1, -1)]
        self._dtype = torch.float32 if marks.patches else torch.float64
        self._kernel = self._gram(self._control)
        self._level = cache(self._prepare)
        self.sigma = self._width * marks.radius if sigma is None else float(sigma)
        self.control = (self._control * marks.radius + marks.centre).to(self.source.points)

    def __call__(
        self, target: Shape | Array, *, landmarks: Array | None = None, momenta: Array | None = None
    ) -> Match:
        """`landmarks` are the target's, and `momenta` a warm start."""
        source, seen = self._marks, self._see(_shape(target), landmarks)
        if source.patches:
            check_alike(source.whole, seen.whole)
        seen.check_matches(source)
        rotation, centre, mirrored = self._pose(seen)
        goal = seen.mapped(lambda x: (x * seen.radius + (seen.centre - centre)) @ rotation.T / source.radius)
        start = 0 * self._control if momenta is None else self._points(momenta, "momenta") / source.radius
        if start.shape != self._control.shape:
            raise InputError(f"there are {len(start)} momenta for {len(self._control)} control points")
        flow = Flow(self._control.to(self._dtype), start.to(self._dtype), self._width, 2, INTEGRATOR)
        flow, settled, iterations = self._fit(flow, goal)
        least = least_jacobian(
            flow, source.seen_at(self._widths[-1]).points if source.patches else source.landmarks
        )
        error = misfit(source.mapped(lambda x: flow.deform(x.to(self._dtype)).double()), goal)
        flow = replace(
            flow,
            control=self.control,
            momenta=(flow.momenta.double() * source.radius).to(self.control),
            sigma=self.sigma,
        )
        status: Status = "converged"
        if not least > 0 or turns_cells_over(flow, self.source):
            status = "folded"
        elif not settled or not error < TOLERANCE:
            status = "misfit" if settled else "unfinished"
        shift = centre - source.centre @ rotation
        return Match(self.source, flow, rotation, shift, status, error, least, mirrored, iterations)

    def _see(self, shape: Shape, landmarks: Array | None) -> Marks:
        if not 2 <= shape.dim <= 3:
            raise InputError(f"shapes are registered in 2D or 3D, not {shape.dim}D")
        if shape.dim != self.source.dim:
            raise InputError(f"the target is {shape.dim}D, and the source {self.source.dim}D")
        return Marks.of(shape, self.data, self.patches, None if landmarks is None else as_float(landmarks))

    def _points(self, values: Array, name: str) -> Tensor:
        points = as_float(values).detach().cpu().double()
        if (
            points.ndim != 2
            or points.shape[1] != self.source.dim
            or not (len(points) and points.isfinite().all())
        ):
            raise InputError(f"{name} must be C×{self.source.dim} and finite, not {tuple(points.shape)}")
        return points

    def _pose(self, target: Marks) -> tuple[Tensor, Tensor, bool]:
        """The rotation, where the source's centre goes, and whether the target is mirrored."""
        if self.align in (False, "shift"):
            return torch.eye(self.source.dim).double(), (target if self.align else self._marks).centre, False
        rotation, reflection = best_pose(self._marks, target)
        reflect = self.align == "mirror" and reflection is not None
        return reflection if reflect else rotation, target.centre, reflection is not None

    def _gram(self, points: Tensor) -> Tensor:
        return torch.cdist(points, self._control).div_(self._width).square_().neg_().clamp_(min=-40).exp_()

    def _prepare(self, width: float) -> _Level:
        """For small deformations x moves by K(x, q)·p, which makes every data term about quadratic in p."""
        marks, count = self._marks, len(self._control)
        patches = marks.seen_at(width) if marks.patches else None
        # Over the kernel's mean, pᵀKp is about a mean squared displacement, whatever sigma and the dimension.
        weight = 0.2 * self.stiffness * width**2 * float(self._kernel.mean())
        hessian = weight * (self._kernel + 0.1 * torch.eye(count))
        # The data holds a point of a curve or a surface only across it.
        for points, share in ((patches and patches.points.double(), 0.45), (marks.landmarks, 1.0)):
            for rows in () if points is None else points.split(2048):
                reach = self._gram(rows)
                hessian.addmm_(reach.T, reach, alpha=share / max(len(points), 1))
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(2 * hessian)).to(self._dtype)
        return _Level(patches, 1.0 if patches is None else squared_norm(patches, width), weight, inverse)

    def _terms(self, target: Marks, width: float) -> list[Term]:
        level, terms = self._level(width), []
        if level.patches is not None:
            terms.append(varifold_term(level.patches, target.seen_at(width), width, level.norm))
        if len(target.landmarks):
            terms.append(landmark_term(*(m.landmarks.to(self._dtype) for m in (self._marks, target))))
        return terms

    def _fit(self, flow: Flow, target: Marks) -> tuple[Flow, bool, int]:
        widths, iterations = self._widths, 0
        if not flow.momenta.any():
            flow = self._stretched(flow, target)
        if flow.momenta.any():
            flow = replace(flow, steps=_steps_needed(flow, flow.control, widths[-1]))
        while len(widths) > 1:  # a close start has nothing to learn from coarse detail
            if sum(cost(flow.deform(x)) for x, cost in self._terms(target, widths[1])) > 0.1 * widths[1] ** 2:
                break
            widths = widths[1:]
        for width, finer in zip(widths, [*widths[1:], widths[-1]], strict=True):
            terms = self._terms(target, width)
            points = torch.cat([term.points for term in terms])
            while True:
                found = self._descend(
                    flow, terms, self._level(width), 0.02 if width == finer else 0.15, width
                )
                flow, iterations = replace(flow, momenta=found.x), iterations + len(found.values) - 1
                # With too few steps the optimiser learns to use the integrator's error, and the map may fold.
                steps = flow.steps
                if DEBUG:
                    print(
                        f"   w={width:.3f} n={len(points)} steps={steps} it={len(found.values)} E={found.values[0]:.2e}->{found.values[-1]:.2e}"
                    )
                if width == finer and _steps_needed(flow, points, 2 * width) == steps:
                    break
                flow = replace(flow, steps=_steps_needed(flow, points, finer))
                if width != finer:
                    break
        return flow, found.settled, iterations

    def _stretched(self, flow: Flow, target: Marks) -> Flow:
        """A start that gives the source the target's first two moments, where they are far apart.

        Without overlap, a varifold gains most by shrinking to nothing.
        """
        (here, narrow), (there, wide) = self._marks.moments, target.moments
        slack = 0.05 * torch.eye(len(here))  # a flat shape has no thickness to stretch
        goal = (self._control - here) @ torch.linalg.solve(narrow + slack, wide + slack) + there
        reach = float((goal - self._control).norm(dim=1).max())
        if reach < 0.4:
            return flow
        flow = replace(flow, steps=min(_MOST_STEPS, 2 + math.ceil(reach / self._width)))
        term, width = (
            landmark_term(flow.control, goal.to(self._dtype)),
            self._widths[min(1, len(self._widths) - 1)],
        )
        return replace(flow, momenta=self._descend(flow, [term], self._level(width), 0.3, width).x)

    def _descend(
        self, flow: Flow, terms: list[Term], level: _Level, tolerance: float, width: float
    ) -> Minimum:
        points, sizes = torch.cat([term.points for term in terms]), [len(term.points) for term in terms]
        kernel = (level.weight * self._kernel).to(self._dtype)

        def objective(p: Tensor) -> Tensor:
            moved = shoot(flow.control, p, flow.sigma, points, steps=flow.steps, integrator=flow.integrator)[
                2
            ]
            costs = (term.cost(x) for term, x in zip(terms, moved.split(sizes), strict=True))
            return sum(costs, (p * (kernel @ p)).sum())

        floor = (1e-3 * width) ** 2
        return minimise(objective, flow.momenta, level.inverse_hessian.mm, self.iterations, tolerance, floor)


def _steps_needed(flow: Flow, points: Tensor, width: float) -> int:
    """For the integrator to be off by less than a tenth of the data term's width."""
    steps, moved = flow.steps, flow.deform(points)
    truth = replace(flow, steps=2 * steps).deform(points)
    excess = float((moved - truth).norm(dim=1).max().nan_to_num(math.inf)) / (0.1 * width)
    return min(_MOST_STEPS, math.ceil(steps * min(max(excess, 1) ** 0.5, 2)))


def _shape(shape: Shape | Array) -> Shape:
    return shape if isinstance(shape, Shape) else Shape(shape)
