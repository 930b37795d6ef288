"""Geometry stays out of mixed precision: three digits do not survive a difference of positions."""

from collections.abc import Callable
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
