"""Derivatives of any order. Each is one of the backends' two reductions again, so no N×M matrix is kept."""

from __future__ import annotations

from collections.abc import Iterator
from hashlib import sha256
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .backends import reduce
from .problem import Problem, Sizes
from .ragged import item_means, item_totals, per_row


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
        self, x: Tensor, y: Tensor, a: Tensor | None, b: Tensor, sums: bool, moments: bool, power: int = 1
    ) -> tuple[Any, Any]:
        problem = Problem(x, y, a, b, self.sigma, self.x_sizes, self.y_sizes, power, sums, moments)
        return reduce(problem, self.backend)


def _outer(a: Tensor, b: Tensor) -> Tensor:
    return (a[:, :, None] * b[:, None, :]).flatten(1)


class Reduce(torch.autograd.Function):
    """The sums and, if `a` is given, the moments of a `Problem` of power 1."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor, a: Tensor | None, b: Tensor, plan: Plan, sums: bool) -> Any:
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(x, y, a, b)
        ctx.plan = plan
        return plan.run(x, y, a, b, sums, a is not None)

    @staticmethod
    def backward(ctx: Any, of_sums: Tensor | None, of_moments: Tensor | None) -> Any:
        x, y, a, b = ctx.saved_tensors
        need_x, need_y, need_a, need_b = ctx.needs_input_grad[:4]
        parts = []
        if of_sums is not None:
            dx, _ = _product_gradients(x, y, of_sums, b, ctx.plan, need_x, False)
            dy, db = _product_gradients(y, x, b, of_sums, ctx.plan.transposed, need_y, need_b)
            parts.append((dx, dy, None, db))
        if of_moments is not None:
            parts.append(_moment_gradients(x, y, a, b, of_moments, ctx.plan, need_x, need_y, need_a, need_b))
        terms: Iterator[list[Any]] = ([part[k] for part in parts if part[k] is not None] for k in range(4))
        return *(sum(term[1:], term[0]) if term else None for term in terms), None, None


def _product_gradients(
    x: Tensor, y: Tensor, a: Tensor, b: Tensor, plan: Plan, need_x: bool, need_a: bool
) -> tuple[Any, Any]:
    """Of Σ_ij k_ij a_i·b_j, in x and in a."""
    if not (need_x or need_a):
        return None, None
    sums, moments = Reduce.apply(x, y, a if need_x else None, b, plan, need_a)
    return plan.slope * moments if need_x else None, sums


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


class Distance(torch.autograd.Function):
    """⟨μ,μ⟩ − 2⟨μ,ν⟩ + ⟨ν,ν⟩ for each item, where ⟨μ,ν⟩ = Σ_ij k_ij (a_i·b_j)^power.

    The passes that give the value give the gradient in x and a too, at little more cost. The three terms
    go through the same arithmetic, so equal measures are at distance 0 exactly.
    """

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, a: Tensor, y: Tensor, b: Tensor, plan: Plan, power: int, eager: bool
    ) -> Any:
        own, own_moments = plan.own.run(x, x, a, a, True, eager, power)
        cross, cross_moments = plan.run(x, y, a, b, True, eager, power)
        own -= cross
        ctx.save_for_backward(x, a, y, b, own, own_moments - cross_moments if eager else None)
        ctx.plan, ctx.power = plan, power
        value = item_totals((own - cross) * a, plan.x_sizes) + _squared_norms(
            y, b, plan.transposed.own, power
        )
        # Rounding can take the value below zero long before it spoils the gradient, which is left as it is.
        return value.clamp_(min=0)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        x, a, y, b, sums, moments = ctx.saved_tensors
        need_x, need_a, need_y, need_b = ctx.needs_input_grad[:4]
        grad = grad.to(x.dtype).unsqueeze(1)

        def side(x: Tensor, a: Tensor, y: Tensor, b: Tensor, plan: Plan, sums: Any, moments: Any) -> Any:
            if moments is None or torch.is_grad_enabled():
                own = reductions(x, x, a, a, plan.own, ctx.power)
                sums, moments = map(torch.sub, own, reductions(x, y, a, b, plan, ctx.power))
            weight = per_row(grad, plan.x_sizes)
            return moments.mul(weight).mul_(2 * plan.slope), sums.mul(weight).mul_(2 * ctx.power)

        left = side(x, a, y, b, ctx.plan, sums, moments) if need_x or need_a else (None, None)
        right = side(y, b, x, a, ctx.plan.transposed, None, None) if need_y or need_b else (None, None)
        return *left, *right, None, None, None


def reductions(x: Tensor, y: Tensor, a: Tensor, b: Tensor, plan: Plan, power: int) -> tuple[Tensor, Tensor]:
    """The sums and moments of either power. Their derivatives go through (a·b)² = (a⊗a)·(b⊗b)."""
    if not (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (x, y, a, b))):
        return plan.run(x, y, a, b, True, True, power)
    if power == 1:
        return Reduce.apply(x, y, a, b, plan, True)
    sums, moments = Reduce.apply(x, y, _outer(a, a), _outer(b, b), plan, True)
    return (sums.unflatten(1, (a.shape[1], -1)) * a[:, None]).sum(2), moments


_recent_norms: dict[tuple[Plan, int, torch.dtype, torch.Size, bytes], Tensor] = {}


def _squared_norms(y: Tensor, b: Tensor, plan: Plan, power: int) -> Tensor:
    """⟨ν,ν⟩ for each item. A fit meets one target again and again, so the CPU remembers it by content."""

    def compute() -> Tensor:
        return item_totals(plan.run(y, y, b, b, True, False, power)[0] * b, plan.x_sizes)

    if not (y.is_cpu and type(y) is Tensor):
        return compute()
    digest = sha256(y.detach().contiguous().numpy().data)
    digest.update(b.detach().contiguous().numpy().data)
    key = (plan, power, y.dtype, y.shape, digest.digest())
    norms = _recent_norms.get(key)
    if norms is None:
        if len(_recent_norms) >= 64:
            _recent_norms.clear()
        norms = _recent_norms[key] = compute()
    return norms
