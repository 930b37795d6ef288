"""The KeOps backend. KeOps waits for the device after each reduction, and needs a C++ compiler."""

import atexit
import io
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import lru_cache
from importlib import invalidate_caches, metadata
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor

from .problem import Problem, Reduced, Sizes
from .ragged import bounds

_reductions: dict[tuple[Any, ...], Any] = {}
_running = threading.Lock()  # KeOps keeps a call's arguments on objects that all threads share


def reduce(problem: Problem) -> Reduced:
    x, y, a, b, sigma, x_sizes, y_sizes, power, with_sums, with_moments, _ = problem
    arguments = [x, y, b, x.new_full((1,), -(sigma**-2))]
    if a is not None and (power == 2 or with_moments):
        arguments.append(a)
    # On the CPU ranges cost nothing, and a second form of each formula would cost seconds of compiling.
    ranges = _ranges(x_sizes, y_sizes, x.device) if len(x_sizes) > 1 or x.is_cpu else None
    options = {"ranges": ranges, "backend": "GPU_1D" if x.is_cuda else "CPU"}
    layout = (x.shape[1], b.shape[1], power, with_sums, with_moments, x.device)
    key = (*layout, x.dtype, ranges is None)
    if x.is_cuda and torch.cuda.current_stream(x.device) != torch.cuda.default_stream(x.device):
        torch.cuda.current_stream(x.device).synchronize()  # KeOps launches on the default stream
    with _running, torch.cuda.device_of(x):
        if key in _reductions:
            out = _reductions[key](*arguments, **options)
        else:
            with compiling():
                reduction = _reduction(*layout)
                out = reduction(*arguments, **options)
            _reductions[key] = reduction
    if with_sums and with_moments:
        return out[:, : b.shape[1]].clone(), out[:, b.shape[1] :].clone()
    return (out, None) if with_sums else (None, out)


def _reduction(
    dim: int, channels: int, power: int, with_sums: bool, with_moments: bool, device: torch.device
) -> Any:
    import pykeops
    from pykeops.torch import Genred

    if device.type == "cuda" and not pykeops.config.gpu_available:
        raise RuntimeError("KeOps does not find the CUDA toolkit (libnvrtc and its headers)")
    aliases = [f"x=Vi({dim})", f"y=Vj({dim})", f"b=Vj({channels})", "factor=Pm(1)"]
    if power == 2 or with_moments:
        aliases.append(f"a=Vi({channels})")
    weight = "Exp(factor*SqDist(x,y))" + "*(a|b)" * (power - 1)
    parts = ["b"] * with_sums + ["(a|b)*(x-y)"] * with_moments
    terms = f"Concat({','.join(parts)})" if len(parts) == 2 else parts[0]
    return Genred(
        f"({weight})*({terms})",
        aliases,
        axis=1,
        dtype_acc="float64",
        # With ranges on the CPU, KeOps' blocked sum is a single block in the working precision.
        sum_scheme="block_sum" if device.type == "cuda" else "direct_sum",
        enable_chunks=False,
    )


@lru_cache(maxsize=16)
def _ranges(x_sizes: Sizes, y_sizes: Sizes, device: torch.device) -> tuple[Tensor, ...]:
    """Block-diagonal: the rows of each item meet the one range of columns that is theirs."""
    rows, columns = (bounds(sizes, device).unfold(0, 2, 1).contiguous() for sizes in (x_sizes, y_sizes))
    slices = torch.arange(1, len(x_sizes) + 1, device=device)
    return rows, slices, columns, columns, slices, rows


@contextmanager
def compiling() -> Iterator[None]:
    """Import KeOps or compile a formula quietly, and as the only process in KeOps' cache."""
    default = Path.home() / ".cache" / f"keops{metadata.version('keopscore')}"
    folder = Path(os.environ.get("KEOPS_CACHE_FOLDER", default))
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "shapezoo.lock"), redirect_stdout(io.StringIO()) as printed:
        invalidate_caches()  # another process may have built the module while this one waited
        try:
            yield
        except (ImportError, OSError) as error:
            # KeOps only prints what went wrong, and then fails to load what it did not build.
            cause = re.search(r"No C\+\+ compiler|.*(error: |: not found).*", printed.getvalue())
            raise RuntimeError(cause[0] if cause else str(error)) from error
        finally:
            _drop_indexes()


def _drop_indexes() -> None:
    """At exit KeOps rewrites its indexes in place, and a process that starts just then reads half a file.

    They only save parsing the formulas again: compiled code is found by its file name.
    """
    for module, name in (
        ("keopscore.get_keops_dll", "get_keops_dll"),
        ("pykeops.common.keops_io.LoadKeOps_cpp", "LoadKeOps_cpp"),
        ("pykeops.common.keops_io.LoadKeOps_nvrtc", "LoadKeOps_nvrtc"),
    ):
        if index := getattr(sys.modules.get(module), name, None):
            atexit.unregister(index.save_cache)
