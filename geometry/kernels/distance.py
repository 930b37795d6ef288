"""The squared distance between two measures, with its gradient from the same passes."""

from collections.abc import Callable
from functools import cache
from hashlib import sha256
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .autograd import Plan, reductions
from .backends import MOST_CHANNELS
from .problem import Problem
from .ragged import item_totals, per_row


class Distance(torch.autograd.Function):
    """⟨μ,μ⟩ − 2⟨μ,ν⟩ + ⟨ν,ν⟩ for each item, where ⟨μ,ν⟩ = Σ_ij k_ij (a_i·b_j)^power, times `scale`.

    The passes that give the value give the gradient in x and a too, at little more cost. Both measures go
    through the same arithmetic, so equal ones are at distance 0 exactly. A linear plan has one item.
    """

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        a: Tensor,
        y: Tensor,
        b: Tensor,
        plan: Plan,
        power: int,
        eager: bool,
        scale: float,
    ) -> Any:
        found = None
        if plan.backend == "linear":
            plan, found = _of_difference(x, a, y, b, plan, power, eager)
        elif plan.backend == "numba" and len(plan.x_sizes) == 1:
            found = _of_one_pair(x, a, y, b, plan, power, eager)
        value, *sides = found or _of_terms(x, a, y, b, plan, power, eager)
        ctx.save_for_backward(x, a, y, b, *sides)
        ctx.plan, ctx.power, ctx.scale = plan, power, scale
        # Rounding can take the value below zero long before it spoils the gradient, which is left as it is.
        return value.clamp_(min=0).mul_(scale)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        x, a, y, b, *sides = ctx.saved_tensors
        need_x, need_a, need_y, need_b = ctx.needs_input_grad[:4]
        # A plain number spares several tensor operations.
        plain = _is_plain(grad) and len(ctx.plan.x_sizes) == 1 and not torch.is_grad_enabled()
        factor = 2 * ctx.scale * grad.item() if plain else (2 * ctx.scale * grad).to(x.dtype).unsqueeze(1)

        def side(x: Tensor, a: Tensor, y: Tensor, b: Tensor, plan: Plan, known: list[Any]) -> Any:
            sums, pulls = known
            if pulls is None or torch.is_grad_enabled():
                own = reductions(x, x, a, a, plan.own, ctx.power)
                found = list(map(torch.sub, own, reductions(x, y, a, b, plan, ctx.power)))
                if pulls is not None:  # the new terms are for their derivatives; the values cancel more
                    found = [old + (new - new.detach()) for old, new in zip(known, found, strict=True)]
                sums, pulls = found
            weight = per_row(factor, plan.x_sizes)
            return pulls.mul(weight), sums.mul(weight * ctx.power)

        left = side(x, a, y, b, ctx.plan, sides[:2]) if need_x or need_a else (None, None)
        right = side(y, b, x, a, ctx.plan.transposed, sides[2:]) if need_y or need_b else (None, None)
        return *left, *right, None, None, None, None


def _of_terms(x: Tensor, a: Tensor, y: Tensor, b: Tensor, plan: Plan, power: int, eager: bool) -> Any:
    """The value, then the sums and pulls of μ − ν at x and of ν − μ at y, as far as they come with it."""
    own, own_pulls = plan.own.run(x, x, a, a, True, eager, power)
    cross, cross_pulls = plan.run(x, y, a, b, True, eager, power)
    own -= cross
    value = item_totals((own - cross) * a, plan.x_sizes) + _squared_norms(y, b, plan.transposed.own, power)
    return value, own, own_pulls - cross_pulls if eager else None, None, None


def _of_one_pair(x: Tensor, a: Tensor, y: Tensor, b: Tensor, plan: Plan, power: int, eager: bool) -> Any:
    """`_of_terms` on the CPU, in NumPy. On small shapes, tensor operations would rival the sums."""
    if not (_is_plain(x) and _is_plain(y) and x.numel() and b.numel() and b.shape[1] <= MOST_CHANNELS):
        return None
    x, a, y, b = x.contiguous(), a.contiguous(), y.contiguous(), b.contiguous()

    def run(x: Tensor, a: Tensor, y: Tensor, b: Tensor, moments: bool, half: bool = False) -> list[Any]:
        problem = Problem(x, y, a, b, plan.sigma, x.shape[:1], y.shape[:1], power, True, moments)
        return [part.numpy() for part in _direct()(problem, half=half) if part is not None]

    def norm(half: bool) -> float:
        def compute() -> float:
            return (run(y, b, y, b, False, half)[0] * b.numpy(force=True)).sum(dtype=np.float64)

        return _remembered(compute, y, b, (plan.sigma, power, half))

    (own, *own_pulls), (cross, *cross_pulls) = run(x, a, x, a, eager), run(x, a, y, b, eager)
    with np.errstate(all="ignore"):
        own -= cross
        rest, last = ((own - cross) * a.numpy(force=True)).sum(dtype=np.float64), norm(half=True)
        # Half of the pairs round differently from all, which shows only if the terms all but cancel.
        value = rest + (last if rest > -0.99 * last else norm(half=False))
        pulls = torch.from_numpy((own_pulls[0] - cross_pulls[0]) * plan.slope) if eager else None
    return torch.from_numpy(np.array([value])), torch.from_numpy(own), pulls, None, None


@cache
def _direct() -> Any:
    return import_module("._numba", __package__).reduce


def _is_plain(tensor: Tensor) -> bool:
    return tensor.is_cpu and type(tensor) is Tensor


def _of_difference(
    x: Tensor, a: Tensor, y: Tensor, b: Tensor, plan: Plan, power: int, eager: bool
) -> tuple[Plan, Any]:
    """The same from one field of μ − ν, if a grid is the cheapest way. If not, the plan for `_of_terms`.

    The grid's error is then a share of the difference, however close the measures are.
    """
    from ._linear import distance_method, solve

    x, a, y, b = (tensor.detach().contiguous() for tensor in (x, a, y, b))
    points, vectors, n = torch.cat([x, y]), torch.cat([a, b]), len(x)
    problems = [
        Problem(points, z, vectors, c, plan.sigma, (len(points),), (len(z),), power, True, eager)
        for z, c in ((x, a), (y, b))
    ]
    method = distance_method(problems)
    if method in ("numba", "near"):
        return plan._replace(backend=method), None
    sums, pulls = solve(problems, method)
    assert sums is not None
    sums[n:].neg_()
    value = item_totals(sums * vectors, (len(points),))
    if pulls is None:
        return plan, (value, None, None, None, None)
    return plan, (value, sums[:n], pulls[:n].mul_(plan.slope), sums[n:], pulls[n:].mul_(-plan.slope))


def _squared_norms(y: Tensor, b: Tensor, plan: Plan, power: int) -> Tensor:
    """⟨ν,ν⟩ for each item."""

    def compute() -> Tensor:
        return item_totals(plan.run(y, y, b, b, True, False, power)[0] * b, plan.x_sizes)

    return _remembered(compute, y, b, (plan, power)) if _is_plain(y) else compute()


_recent_norms: dict[tuple[Any, ...], Any] = {}


def _remembered(compute: Callable[[], Any], y: Tensor, b: Tensor, settings: tuple[Any, ...]) -> Any:
    """A fit meets one target again and again, so the CPU remembers its norm by content."""
    digest = sha256(y.contiguous().numpy(force=True).data)
    digest.update(b.contiguous().numpy(force=True).data)
    key = (settings, y.dtype, y.shape, digest.digest())
    norms = _recent_norms.get(key)
    if norms is None:
        if len(_recent_norms) >= 64:
            _recent_norms.clear()
        norms = _recent_norms[key] = compute()
    return norms
