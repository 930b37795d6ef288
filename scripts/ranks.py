"""Joining the other processes of a job."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from .loopback import keep_ranks_on_loopback


@contextmanager
def ranks() -> Iterator[bool]:
    """Join the other ranks if torchrun started this one, and say whether it is the one that writes."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        yield True
        return
    from datetime import timedelta

    import torch.distributed as dist

    if os.environ["WORLD_SIZE"] == os.environ["LOCAL_WORLD_SIZE"]:
        keep_ranks_on_loopback()
    dist.init_process_group("gloo", timeout=timedelta(days=1))  # one rank's share may be far slower
    try:
        yield dist.get_rank() == 0
    finally:
        dist.destroy_process_group()
