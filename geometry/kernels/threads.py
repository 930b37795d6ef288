"""Run compiled code on as many threads as torch uses."""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)

# torch's OpenMP threads spin for milliseconds after each operation. A second pool would have to fight them
# for the cores, so the work goes to those very threads wherever torch's runtime has this entry point.
_openmp_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


def run_task(task: Any, data: Any, most: int) -> None:
    """Call the C function `task(data)` once on each of up to `most` threads. It shares out its own job.

    DataLoader workers set torch to one thread, so no pool is touched after their fork.
    """
    threads = torch.get_num_threads()
    if min(threads, most) <= 1:
        task(data)
    elif _openmp_parallel is None:
        with ThreadPoolExecutor(min(threads, most)) as pool:
            list(pool.map(task, [data] * min(threads, most)))
    else:  # always the whole team: OpenMP ends the threads that a smaller one leaves out
        _openmp_parallel(task, data, threads, 0)


def on_threads(work: Callable[[], None], most: int) -> None:
    """`run_task` for a Python function that releases the GIL."""
    errors: list[BaseException] = []

    def task(_: object) -> None:
        try:
            work()
        except BaseException as error:  # Ctrl-C too: ctypes would print it and carry on
            errors.append(error)

    run_task(Task(task), None, most)
    if errors:
        raise errors[0]
