"""Passing values between the ranks of `torch.distributed`. Without a process group there is one rank.

Every rank must make the same calls in the same order, so nothing that one rank does alone may call these.
"""

from datetime import timedelta
from functools import lru_cache
from typing import Any, TypeVar

import torch.distributed as dist

from .errors import InputError

V = TypeVar("V")


def rank() -> int:
    return dist.get_rank() if world_size() > 1 else 0


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def gathered(value: V) -> list[V]:
    """The value of each rank, in their order."""
    values: list[Any] = [value] * world_size()
    if len(values) > 1:
        dist.all_gather_object(values, value, _patient(dist.group.WORLD))
    return values


def from_first(value: V) -> V:
    """The first rank's value. The others wait for it."""
    values = [value]
    if world_size() > 1:
        dist.broadcast_object_list(values, 0, _patient(dist.group.WORLD))
    return values[0] if rank() else value


def agree(value: object, what: str) -> None:
    """Stop all the ranks, unless they have equal values. Otherwise they would mix up two jobs."""
    first, *others = gathered(value)
    if odd := [number for number, other in enumerate(others, 1) if other != first]:
        raise InputError(f"the ranks of a job share its work, but ranks 0 and {odd[0]} have different {what}")


@lru_cache(1)
def _patient(world: Any) -> Any:
    """One rank's share may take hours longer than another's, which a training step's group would not wait
    for. A rank that dies closes its sockets, and that ends the wait at once."""
    return dist.new_group(backend="gloo", timeout=timedelta(days=1))
