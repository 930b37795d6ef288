"""How a fit answers a scheduler's signals: it stops at once, and its last checkpoint stands."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..geometry.ranks import rank


@contextmanager
def stoppable() -> Iterator[None]:
    """Lightning's own handlers exit with status 0, and talk to the other ranks from wherever the signal finds
    them, which can hang. As with them, SIGUSR1 has SLURM requeue the job."""
    handlers = {signal.SIGTERM: _stop} | ({signal.SIGUSR1: _requeue} if "SLURM_JOB_ID" in os.environ else {})
    handlers = handlers if threading.current_thread() is threading.main_thread() else {}
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        yield
    except SystemExit as stop:
        if isinstance(stop.__context__, KeyboardInterrupt):  # Lightning has made it an ordinary failure
            signal.signal(signal.SIGINT, signal.default_int_handler)
            raise KeyboardInterrupt from None
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _stop(number: int, frame: Any) -> None:
    raise SystemExit(128 + number)


def _requeue(number: int, frame: Any) -> None:
    job = os.environ["SLURM_JOB_ID"]
    if array := os.environ.get("SLURM_ARRAY_JOB_ID"):  # one task's own number stands for the whole array
        job = f"{array}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    if rank() == 0:
        subprocess.run(["scontrol", "requeue", job], check=False)
