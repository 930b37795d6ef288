"""Which code runs a reduction."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Literal, get_args

import torch

from ..errors import InputError
from .problem import Problem, Reduced

Backend = Literal["auto", "numba", "keops", "dense"]

_CHANNELS = 32  # of b in one pass: compiled backends unroll their loops over them
_MOST_DIMENSIONS = 256  # likewise; beyond this, compiling takes longer than it saves


def choose(backend: Backend, device: torch.device, dim: int) -> str:
    """The name of the backend that serves `backend` for points of `dim` coordinates on `device`."""
    if backend not in get_args(Backend):
        raise InputError(f"backend must be one of {', '.join(get_args(Backend))}, not {backend!r}")
    if backend == "numba" and device.type != "cpu":
        raise InputError(f"the numba backend runs on the CPU, and these tensors are on {device}")
    if backend != "auto":
        return backend
    return "numba" if device.type == "cpu" and dim <= _MOST_DIMENSIONS else "dense"


def reduce(problem: Problem, backend: str) -> Reduced:
    """Run a problem of any size and memory layout on the backend of that name."""
    x, y, a, b = (None if tensor is None else tensor.detach().contiguous() for tensor in problem[:4])
    assert x is not None and y is not None and b is not None
    if not (x.numel() and b.numel()):
        return (
            x.new_zeros(len(x), b.shape[1]) if problem.with_sums else None,
            torch.zeros_like(x) if problem.with_moments else None,
        )
    if b.shape[1] > _CHANNELS and problem.power == 1 and backend != "dense":
        parts = [
            reduce(problem._replace(a=None if a is None else a[:, channels], b=b[:, channels]), backend)
            for channels in (slice(k, k + _CHANNELS) for k in range(0, b.shape[1], _CHANNELS))
        ]
        sums, moments = ([part for part in column if part is not None] for column in zip(*parts, strict=True))
        return torch.cat(sums, 1) if sums else None, torch.stack(moments).sum(0) if moments else None
    return _backend(backend)(Problem(x, y, a, b, *problem[4:]))


@cache
def _backend(name: str) -> Callable[[Problem], Reduced]:
    return import_module(f"._{name}", __package__).reduce
