"""Derivatives of any order. Each is one of the backends' two reductions again, so no N×M matrix is kept."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .backends import MOST_CHANNELS, reduce
from .problem import Problem, Sizes
from .ragged import item_means, per_row


class Plan(NamedTuple):
    """All that a kernel sum needs besides its tensors."""

    sigma: float
    x_sizes: Sizes
    y_sizes: Sizes
    backend: str

    @property
    def transposed(self) -> Plan:
        return Plan(self.sigma, self.y_sizes, self.x_sizes, self.backend)

    @property
    def own(self) -> Plan:
        """Of x against itself."""
        return Plan(self.sigma, self.x_sizes, self.x_sizes, self.backend)

    @property
    def slope(self) -> float:
        """∂k_ij/∂x_i = slope · k_ij · (x_i − y_j)."""
        return -2 / self.sigma**2

    def run(
        self,
        x: Tensor,
        y: Tensor,
        a: Tensor | None,
        b: Tensor,
        sums: bool,
        moments: bool,
        power: int = 1,
        dual: bool = False,
    ) -> tuple[Any, Any]:
        """The sums, and the moments times the slope."""
        problem = Problem(x, y, a, b, self.sigma, self.x_sizes, self.y_sizes, power, sums, moments, dual)
        first, second = reduce(problem, self.backend)
        return first, None if second is None else second.mul_(self.slope)


def _outer(a: Tensor, b: Tensor) -> Tensor:
    return (a[:, :, None] * b[:, None, :]).flatten(1)


class Reduce(torch.autograd.Function):
    """The gradients of Σ_ij k_ij a_i·b_j in a, which are the sums, and in x if `a` is given."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor, a: Tensor | None, b: Tensor, plan: Plan, sums: bool) -> Any:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(x, y, a, b)
        ctx.plan, ctx.own = plan, x is y and a is b and plan.x_sizes == plan.y_sizes
        return plan.run(x, y, a, b, sums, a is not None)

    @staticmethod
    def backward(ctx: Any, of_sums: Tensor | None, of_pulls: Tensor | None) -> Any:
        x, y, a, b = ctx.saved_tensors
        plan, needs = ctx.plan, ctx.needs_input_grad[:4]
        fused = plan.backend in ("numba", "near", "linear") and 2 * b.shape[1] <= MOST_CHANNELS
        if of_pulls is not None and fused and not torch.is_grad_enabled():
            of_sums = torch.zeros_like(a) if of_sums is None else of_sums
            return *_hessian_product(x, y, a, b, of_pulls, of_sums, plan, ctx.own, *needs), None, None
        parts = []
        if of_sums is not None:
            dx, _ = _product_gradients(x, y, of_sums, b, plan, needs[0], False)
            dy, db = _product_gradients(y, x, b, of_sums, plan.transposed, needs[1], needs[3])
            parts.append((dx, dy, None, db))
        if of_pulls is not None:
            parts.append(_moment_gradients(x, y, a, b, of_pulls * plan.slope, plan, *needs))
        terms: Iterator[list[Any]] = ([part[k] for part in parts if part[k] is not None] for k in range(4))
        return *(sum(term[1:], term[0]) if term else None for term in terms), None, None


def reduced(x: Tensor, y: Tensor, a: Tensor | None, b: Tensor, plan: Plan, sums: bool) -> tuple[Any, Any]:
    """`Reduce`, whose cost a small call is spared where no gradient is wanted."""
    if _is_recorded(x, y, a, b):
        return Reduce.apply(x, y, a, b, plan, sums)
    return plan.run(x, y, a, b, sums, a is not None)


def _is_recorded(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)


def _product_gradients(
    x: Tensor, y: Tensor, a: Tensor, b: Tensor, plan: Plan, need_x: bool, need_a: bool
) -> tuple[Any, Any]:
    """Of Σ_ij k_ij a_i·b_j, in x and in a."""
    if not (need_x or need_a):
        return None, None
    return reduced(x, y, a if need_x else None, b, plan, need_a)[::-1]


def _hessian_product(
    x: Tensor, y: Tensor, a: Tensor, b: Tensor, h: Tensor, g: Tensor, plan: Plan, own: bool, *needs: bool
) -> tuple[Any, Any, Any, Any]:
    """The rates at which the gradients of Σ_ij k_ij a_i·b_j in x, y, a and b change as x, a move by h, g.

    A Hessian is symmetric, so this is the backward pass of `Reduce`. It takes one pass a side, and one in
    all if both sides are one's `own`, as in a geodesic flow.
    """
    need_x, need_y, need_a, need_b = needs
    x, a = torch.cat([x, h], 1), torch.cat([a, g], 1)
    if own:
        y, b, need_y, need_b = x, a, False, False
    else:
        y, b = (torch.cat([still, torch.zeros_like(still)], 1) for still in (y, b))
    da = dx = db = dy = None
    if need_x or need_a:
        da, dx = plan.run(x, y, a, b, True, True, dual=True)
    if need_y or need_b:
        db, dy = plan.transposed.run(y, x, b, a, True, True, dual=True)
    return dx, dy, da if need_a else None, db


def _moment_gradients(
    x: Tensor, y: Tensor, a: Tensor, b: Tensor, h: Tensor, plan: Plan, *needs: bool
) -> tuple[Any, Any, Any, Any]:
    """Of Σ_ij k_ij (a_i·b_j) h_i·(x_i − y_j), in x, y, a and b.

    The last factor is p_i·q_j with p = (h·x, −h) and q = (1, y), so this is a product of wider channels.
    Splitting it cancels, by diameter/sigma once each item is centred; the other differences stay true.
    """
    need_x, need_y, need_a, need_b = needs
    centres = item_means(y.detach(), plan.y_sizes)
    p = torch.cat([(h * (x - per_row(centres, plan.x_sizes))).sum(1, keepdim=True), -h], 1)
    q = torch.cat([torch.ones_like(y[:, :1]), y - per_row(centres, plan.y_sizes)], 1)
    wide_a, wide_b = _outer(p, a), _outer(q, b)
    dx, da = _product_gradients(x, y, wide_a, wide_b, plan, need_x, need_x or need_a)
    dy, db = _product_gradients(y, x, wide_b, wide_a, plan.transposed, need_y, need_y or need_b)
    if da is not None:
        wide = da.unflatten(1, (p.shape[1], -1))
        da = (p[:, :, None] * wide).sum(1)
        dx = dx + h * (wide[:, 0] * a).sum(1, keepdim=True) if need_x else None
    if db is not None:
        wide = db.unflatten(1, (q.shape[1], -1))
        db = (q[:, :, None] * wide).sum(1)
        dy = dy + (wide[:, 1:] * b[:, None]).sum(2) if need_y else None
    return dx, dy, da, db


def reductions(x: Tensor, y: Tensor, a: Tensor, b: Tensor, plan: Plan, power: int) -> tuple[Tensor, Tensor]:
    """`Plan.run` for either power, with derivatives. These go through (a·b)² = (a⊗a)·(b⊗b)."""
    if not _is_recorded(x, y, a, b):
        return plan.run(x, y, a, b, True, True, power)
    if power == 1:
        return Reduce.apply(x, y, a, b, plan, True)
    sums, moments = Reduce.apply(x, y, _outer(a, a), _outer(b, b), plan, True)
    return (sums.unflatten(1, (a.shape[1], -1)) * a[:, None]).sum(2), moments
