"""Geometry stays out of mixed precision: three digits do not survive a difference of positions."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import ParamSpec, TypeVar

import torch

P = ParamSpec("P")
V = TypeVar("V")


def full_precision(function: Callable[P, V]) -> Callable[P, V]:
    """The function with autocast off. Where that is off already, it costs next to nothing."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> V:
        for device in ("cpu", "cuda", "mps"):
            if torch.is_autocast_enabled(device):
                with torch.autocast(device, enabled=False):
                    return call(*args, **kwargs)
        return function(*args, **kwargs)

    return call


@contextmanager
def in_float32() -> Iterator[None]:
    """For the networks, whatever default dtype the program has set. Importing geomstats sets float64."""
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        yield
    finally:
        torch.set_default_dtype(default)
