"""Gaussian kernel sums: the primitive under varifold metrics, VariGrad features and MMD."""

import math
from collections.abc import Sequence
from functools import reduce

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..errors import InputError
from ..shape import as_float
from .autograd import Plan, reduced, reductions
from .backends import Backend, choose
from .distance import Distance
from .problem import Sizes
from .ragged import LARGE, runs

Array = Tensor | ArrayLike


def gauss_sum(
    x: Array,
    y: Array,
    b: Array,
    sigma: float | Tensor,
    *,
    x_sizes: Sequence[int] | Tensor | None = None,
    y_sizes: Sequence[int] | Tensor | None = None,
    backend: Backend = "auto",
) -> Tensor:
    """Σ_j exp(−|x_i − y_j|² / sigma²) · b_j for each i, in linear memory and differentiable to any order.

    Args:
        x: N×D points, or B×N×D for a batch of equal sizes.
        y: M×D points, or B×M×D.
        b: M×E weights, or M; with a leading B likewise.
        sigma: The width of the kernel. A tensor may require a gradient.
        x_sizes: For a ragged batch, the number of rows of `x` in each item. Items do not interact.
        y_sizes: The same for `y` and `b`.
        backend: "numba", "triton", "keops" or "dense"; "auto" takes the fastest for the device. On the
            CPU it sums large float32 inputs in linear time, to about 1e-6 of the largest sums.

    Returns:
        N×E sums (N if `b` is a vector), in the inputs' dtype. Half precision is summed in float32.
    """
    x, y, b = as_float(x), as_float(y), as_float(b)
    dtype = common_dtype(x, y, b)
    if x.ndim == y.ndim == 3 and x_sizes is None and y_sizes is None and b.shape[:2] == y.shape[:2]:
        x_sizes, y_sizes = [x.shape[1]] * len(x), [y.shape[1]] * len(y)
        flat_x, flat_y, flat_b = (tensor.flatten(0, 1) for tensor in (x, y, b))
        sums = gauss_sum(flat_x, flat_y, flat_b, sigma, x_sizes=x_sizes, y_sizes=y_sizes, backend=backend)
        return sums.unflatten(0, x.shape[:2])
    working = torch.promote_types(dtype, torch.float32)
    columns = b[:, None] if b.ndim == 1 else b
    if not x.dtype == y.dtype == b.dtype == working:
        x, y, columns = x.to(working), y.to(working), columns.to(working)
    if isinstance(sigma, Tensor) and (sigma.requires_grad or not sigma.is_cpu):
        # Scaling rounds the points, so they first move to where that costs least.
        origin, sigma = y.detach()[:1].sum(0), sigma.to(x).reshape(())
        x, y, sigma = (x - origin) / sigma, (y - origin) / sigma, 1.0
    plan = _plan(x, y, columns, float(sigma), x_sizes, y_sizes, backend)
    sums = reduced(x, y, None, columns, plan, True)[0].to(dtype)
    return sums[:, 0] if b.ndim == 1 else sums


def gauss_distance(
    x: Tensor,
    a: Tensor,
    y: Tensor,
    b: Tensor,
    sigma: float,
    *,
    power: int = 1,
    x_sizes: Sequence[int] | Tensor | None = None,
    y_sizes: Sequence[int] | Tensor | None = None,
    backend: Backend = "auto",
    scale: float = 1.0,
) -> Tensor:
    """‖μ − ν‖² for each item of a batch, under ⟨μ,ν⟩ = Σ_ij exp(−|x_i − y_j|² / sigma²) · (a_i·b_j)^power.

    The tensors are as for `gauss_sum` and share one dtype, `a` is N×E, and `power` is 1 or 2. Value and
    gradient take fewer passes than the same formula on `gauss_sum` would.

    Returns:
        B squared distances times the positive `scale`, in float64 and never negative.
    """
    plan = _plan(x, y, b, sigma, x_sizes, y_sizes, backend, a, power)
    if (y.requires_grad or b.requires_grad) and not (x.requires_grad or a.requires_grad):
        x, a, y, b, plan = y, b, x, a, plan.transposed
    eager = torch.is_grad_enabled() and (x.requires_grad or a.requires_grad)
    if plan.backend != "linear" or len(plan.x_sizes) == 1:
        return Distance.apply(x, a, y, b, plan, power, eager, scale)
    _, _, x_runs, y_runs = zip(*runs(plan.x_sizes, plan.y_sizes), strict=True)
    rows, columns = list(map(sum, x_runs)), list(map(sum, y_runs))
    parts = zip(x.split(rows), a.split(rows), y.split(columns), b.split(columns), strict=True)
    values = []
    for tensors, xs, ys in zip(parts, x_runs, y_runs, strict=True):
        run = Plan(plan.sigma, xs, ys, "linear" if len(xs) == 1 else "numba")
        values.append(Distance.apply(*tensors, run, power, eager, scale))
    return torch.cat(values)


def gauss_gradients(
    x: Tensor,
    a: Tensor,
    y: Tensor,
    b: Tensor,
    sigma: float,
    *,
    power: int = 1,
    x_sizes: Sequence[int] | Tensor | None = None,
    y_sizes: Sequence[int] | Tensor | None = None,
    backend: Backend = "auto",
) -> tuple[Tensor, Tensor]:
    """The gradients in x and in a of the product ⟨μ,ν⟩ of `gauss_distance`, in one pass, differentiable."""
    plan = _plan(x, y, b, sigma, x_sizes, y_sizes, backend, a, power)
    sums, pulls = reductions(x, y, a, b, plan, power)
    return pulls, sums if power == 1 else sums * power


def common_dtype(*tensors: Tensor) -> torch.dtype:
    return reduce(torch.promote_types, (tensor.dtype for tensor in tensors))


def _plan(
    x: Tensor,
    y: Tensor,
    b: Tensor,
    sigma: float,
    x_sizes: Sequence[int] | Tensor | None,
    y_sizes: Sequence[int] | Tensor | None,
    backend: Backend,
    a: Tensor | None = None,
    power: int = 1,
) -> Plan:
    """Check all that the compiled code takes on trust."""
    if not (x.ndim == y.ndim == b.ndim == 2 and x.shape[1] == y.shape[1] > 0 and y.shape[0] == b.shape[0]):
        shapes = ", ".join(str(tuple(tensor.shape)) for tensor in (x, y, b))
        raise InputError(f"x, y and b must be N×D, M×D and M×E, not {shapes}")
    if not x.device == y.device == b.device:
        raise InputError(f"x, y and b must be on one device, not {x.device}, {y.device} and {b.device}")
    if not (x.dtype == y.dtype == b.dtype and x.dtype in (torch.float32, torch.float64)):
        raise InputError(
            f"x, y and b must be all float32 or all float64, not {x.dtype}, {y.dtype}, {b.dtype}"
        )
    if a is not None and (a.shape, a.dtype, a.device) != ((x.shape[0], b.shape[1]), x.dtype, x.device):
        raise InputError(f"a must be {len(x)}×{b.shape[1]}, and like x in dtype and device")
    if power not in (1, 2):
        raise InputError(f"power must be 1 or 2, not {power}")
    if not 0 < sigma < math.inf:
        raise InputError(f"sigma must be positive and finite, not {sigma}")
    x_sizes, y_sizes = _sizes(x_sizes, x.shape[0], "x"), _sizes(y_sizes, y.shape[0], "y")
    if len(x_sizes) != len(y_sizes):
        raise InputError(f"x has {len(x_sizes)} batch items and y has {len(y_sizes)}")
    name = choose(backend, x.device, x.shape[1])
    if (backend, name, x.dtype) == ("auto", "numba", torch.float32) and max(
        x_sizes + y_sizes, default=0
    ) >= LARGE:
        name = "linear"
    return Plan(float(sigma), x_sizes, y_sizes, name)


def _sizes(sizes: Sequence[int] | Tensor | None, rows: int, name: str) -> Sizes:
    if sizes is None:
        return (rows,)
    sizes = tuple(sizes.tolist() if isinstance(sizes, Tensor) else map(int, sizes))
    if sum(sizes) != rows or min(sizes, default=0) < 0:
        raise InputError(f"{name}_sizes must be counts that add up to the {rows} rows of {name}")
    return sizes
