"""Which code runs a reduction."""

import logging
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Literal, get_args

import torch
from torch import Tensor

from ..errors import InputError
from .problem import Problem, Reduced

Backend = Literal["auto", "numba", "triton", "keops", "dense"]

_PREFERRED = {"cpu": ("numba",), "cuda": ("triton", "keops")}  # by "auto", which ends with "dense"
MOST_CHANNELS = 32  # of b in one pass: compiled backends unroll their loops over them
_MOST_DIMENSIONS = {"numba": 256, "keops": 256, "triton": 32}  # likewise; more is slow to compile or spills


@cache
def choose(backend: Backend, device: torch.device, dim: int) -> str:
    """The name of the backend that serves `backend` for points of `dim` coordinates on `device`."""
    if backend not in get_args(Backend):
        raise InputError(f"backend must be one of {', '.join(get_args(Backend))}, not {backend!r}")
    if backend == "auto":
        names = (name for name in _PREFERRED.get(device.type, ()) if dim <= _MOST_DIMENSIONS[name])
        return next((name for name in names if _is_offered(name, device)), "dense")
    if backend == "numba" and device.type != "cpu":
        raise InputError(f"the numba backend runs on the CPU, and these tensors are on {device}")
    if cause := fault(backend, device):
        raise InputError(f"the {backend} backend cannot run on {device}: {cause}")
    return backend


@cache
def fault(name: str, device: torch.device) -> str | None:
    """Why a backend cannot run on a device, if so. Only a real reduction shows that it finds its compiler."""
    if name in ("numba", "dense"):
        return None  # they need nothing of the machine
    x = torch.ones(2, 3, dtype=torch.float32, device=device)
    try:  # the layout of a surface's own term, which most users are about to compile anyway
        _backend(name)(Problem(x, x, x, x, 1.0, (2,), (2,), 2, True, False))
    except Exception as error:
        return (str(error).strip() or repr(error)).splitlines()[-1].strip()
    return None


@cache
def _is_offered(name: str, device: torch.device) -> bool:
    if cause := fault(name, device):
        logging.getLogger(__name__).warning(
            "The %s backend cannot run on %s, so the next one takes over: %s", name, device, cause
        )
    return cause is None


def matmul_dtype(dtype: torch.dtype, device: torch.device) -> torch.dtype:
    """A dtype whose matrix products keep the digits of `dtype`, which float32 does not under TF32 or bf16."""
    if device.type not in ("cpu", "cuda"):
        return dtype
    matmul = getattr(torch.backends.cuda if device.type == "cuda" else torch.backends.mkldnn, "matmul", None)
    if matmul is not None and hasattr(matmul, "fp32_precision"):
        rounded = matmul.fp32_precision in ("tf32", "bf16")
    else:
        rounded = torch.get_float32_matmul_precision() != "highest"
    return torch.float64 if rounded else dtype


def reduce(problem: Problem, backend: str) -> Reduced:
    """Run a problem of any size and memory layout on the backend of that name."""
    x, y, b = _plain(problem.x), _plain(problem.y), _plain(problem.b)
    a = None if problem.a is None else _plain(problem.a)
    if not (x.numel() and b.numel()):
        return problem.filled(0)
    if b.shape[1] > MOST_CHANNELS and problem.power == 1 and backend != "dense":
        parts = [
            reduce(problem._replace(a=None if a is None else a[:, channels], b=b[:, channels]), backend)
            for channels in (slice(k, k + MOST_CHANNELS) for k in range(0, b.shape[1], MOST_CHANNELS))
        ]
        sums, moments = ([part for part in column if part is not None] for column in zip(*parts, strict=True))
        return torch.cat(sums, 1) if sums else None, torch.stack(moments).sum(0) if moments else None
    if backend == "dense" and (dtype := matmul_dtype(x.dtype, x.device)) != x.dtype:
        wide = Problem(
            x.to(dtype), y.to(dtype), None if a is None else a.to(dtype), b.to(dtype), *problem[4:]
        )
        first, second = (None if part is None else part.to(x.dtype) for part in reduce(wide, backend))
        return first, second
    return _backend(backend)(Problem(x, y, a, b, *problem[4:]))


def _plain(tensor: Tensor) -> Tensor:
    return (tensor.detach() if tensor.requires_grad else tensor).contiguous()


@cache
def _backend(name: str) -> Callable[[Problem], Reduced]:
    return import_module(f"._{name}", __package__).reduce
