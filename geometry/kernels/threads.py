"""Run compiled code on as many threads as torch uses."""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch

_Task = ctypes.CFUNCTYPE(None, ctypes.c_void_p)

# torch's OpenMP threads spin for milliseconds after each operation. A second pool would have to fight them
# for the cores, so the work goes to those very threads wherever torch's runtime has this entry point.
_openmp_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


def on_threads(work: Callable[[], None], most: int) -> None:
    """Call `work` once on each of up to `most` threads. It must release the GIL and share out its own job.

    DataLoader workers set torch to one thread, so no pool is touched after their fork.
    """
    threads = torch.get_num_threads()
    if min(threads, most) <= 1:
        work()
    elif _openmp_parallel is None:
        with ThreadPoolExecutor(min(threads, most)) as pool:
            for future in [pool.submit(work) for _ in range(min(threads, most))]:
                future.result()
    else:
        errors: list[BaseException] = []

        def task(_: object) -> None:
            try:
                work()
            except BaseException as error:  # Ctrl-C too: ctypes would print it and carry on
                errors.append(error)

        # Always the whole team: OpenMP ends the threads that a smaller one leaves out.
        _openmp_parallel(_Task(task), None, threads, 0)
        if errors:
            raise errors[0]
