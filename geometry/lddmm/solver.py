"""The momenta that minimise the data terms + λ·pᵀKp, found from coarse detail to fine.

Lengths are in radii of the source, so nothing here depends on the unit.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from ..matching.data import Marks, Term, landmark_term, squared_norm, varifold_term
from ..matching.lbfgs import minimise
from .flow import Flow
from .shooting import gram, shoot

_MOST_STEPS = 48


class Solution(NamedTuple):
    flow: Flow
    settled: bool
    iterations: int


class _Level(NamedTuple):
    """What one level of detail needs of the source."""

    width: float  # of the data term
    norm: float
    penalty: Tensor  # λK
    inverse_hessian: Tensor


class Solver:
    """All that the targets of one source share. `finest` is the width of the last data term."""

    def __init__(
        self, source: Marks, control: Tensor, sigma: float, finest: float, stiffness: float, iterations: int
    ) -> None:
        self.source, self.iterations = source, iterations
        self.dtype = torch.float32 if source.patches else torch.float64
        self.rest = Flow(control.to(self.dtype), torch.zeros_like(control, dtype=self.dtype), sigma, steps=2)
        doublings = range(max(0, math.floor(-math.log2(finest))), -1, -1)
        self.levels = [self._level(control, finest * 2**k, stiffness) for k in doublings]

    def points(self, width: float) -> list[Tensor]:
        """Those that the data terms of this width follow: of the patches, and the landmarks."""
        patches = [self.source.seen_at(width).points] if self.source.patches else []
        return [points.to(self.dtype) for points in (*patches, self.source.landmarks) if len(points)]

    def _level(self, control: Tensor, width: float, stiffness: float) -> _Level:
        """For small deformations x moves by K(x, q)·p, which makes every data term about quadratic in p."""
        source, kernel = self.source, gram(control, control, self.rest.sigma)
        # Times the kernel's mean, pᵀKp is about a mean squared displacement, whatever sigma is.
        weight = 0.2 * stiffness * width**2 * float(kernel.mean())
        hessian = weight * (kernel + 0.1 * torch.eye(len(control), dtype=kernel.dtype))
        for k, points in enumerate(self.points(width)):
            share = 0.45 if source.patches and not k else 1.0  # a curve or a surface holds only across itself
            for rows in points.double().split(2048):
                reach = gram(rows, control, self.rest.sigma)
                hessian.addmm_(reach.T, reach, alpha=share / len(points))
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(2 * hessian))
        norm = squared_norm(source.seen_at(width), width) if source.patches else 1.0
        return _Level(width, norm, (weight * kernel).to(self.dtype), inverse.to(self.dtype))

    def _terms(self, target: Marks, level: _Level) -> list[Term]:
        terms = []
        if target.patches:
            a, b = (marks.seen_at(level.width) for marks in (self.source, target))
            terms.append(varifold_term(a, b, level.width, level.norm))
        if len(target.landmarks):
            terms.append(landmark_term(*(marks.landmarks.to(self.dtype) for marks in (self.source, target))))
        return terms

    def _cost(self, flow: Flow, target: Marks, level: _Level) -> float:
        return sum(float(cost(flow.deform(points))) for points, cost in self._terms(target, level))

    def solve(self, target: Marks, start: Tensor | None) -> Solution:
        levels, flow, iterations = self.levels, None, 0
        if start is not None:
            flow = replace(self.rest, momenta=start.to(self.dtype))
            flow = _with_enough_steps(flow, flow.control, levels[-1].width)
            middle = levels[len(levels) // 2]
            flow = flow if self._cost(flow, target, middle) <= self._cost(self.rest, target, middle) else None
        flow = flow or self._stretched(target)
        # A close start has nothing to learn from coarse detail.
        while len(levels) > 1 and self._cost(flow, target, levels[1]) < 0.1 * levels[1].width ** 2:
            levels = levels[1:]
        # With too few steps the optimiser learns to use the integrator's error, and the map may fold.
        *coarse, finest = levels
        for level in coarse:
            flow, _, count = self._descend(flow, self._terms(target, level), level, 0.15)
            flow = _with_enough_steps(flow, torch.cat(self.points(level.width)), level.width / 2)
            iterations += count
        terms, points = self._terms(target, finest), torch.cat(self.points(finest.width))
        while True:
            flow, settled, count = self._descend(flow, terms, finest, 0.02)
            iterations += count
            if _with_enough_steps(flow, points, 2 * finest.width).steps == flow.steps:
                return Solution(flow, settled, iterations)
            flow = _with_enough_steps(flow, points, finest.width)

    def _stretched(self, target: Marks) -> Flow:
        """A start that gives the source the target's first two moments, if they are far apart."""
        control = self.rest.control
        goal = self.source.stretched(control, target)
        far = target.patches and (goal - control).norm(dim=1).max() > 0.4
        return self.reaching(goal) if far else self.rest

    def reaching(self, goal: Tensor) -> Flow:
        """A flow that takes the control points roughly to `goal`."""
        control, sigma = self.rest.control, self.rest.sigma
        reach = float((goal - control).norm(dim=1).max())
        flow = replace(self.rest, steps=min(_MOST_STEPS, 2 + math.ceil(reach / sigma)))
        return self._descend(flow, [landmark_term(control, goal)], self.levels[:2][-1], 0.3).flow

    def _descend(self, flow: Flow, terms: list[Term], level: _Level, tolerance: float) -> Solution:
        points, sizes = torch.cat([term.points for term in terms]), [len(term.points) for term in terms]

        def objective(p: Tensor) -> Tensor:
            *_, moved = shoot(flow.control, p, flow.sigma, points, steps=flow.steps)
            costs = (term.cost(x) for term, x in zip(terms, moved.split(sizes), strict=True))
            return sum(costs, (p * (level.penalty @ p)).sum())

        floor = (1e-3 * level.width) ** 2
        found = minimise(objective, flow.momenta, level.inverse_hessian.mm, self.iterations, tolerance, floor)
        return Solution(replace(flow, momenta=found.x), found.settled, len(found.values) - 1)


def _with_enough_steps(flow: Flow, points: Tensor, width: float) -> Flow:
    """Up to twice as many, for the integrator to be off by less than a tenth of a data term's width."""
    errors = flow.deform(points) - replace(flow, steps=2 * flow.steps).deform(points)
    excess = float(errors.norm(dim=1).max().nan_to_num(math.inf)) / (0.1 * width)
    return replace(flow, steps=min(_MOST_STEPS, math.ceil(flow.steps * min(max(excess, 1) ** 0.5, 2))))
