"""Progress on the first rank's standard error, once a job has proved slow.

A terminal gets bars, which go when the job ends. A log or a pipe gets lines, at ever longer intervals. A
thread writes both, so they also appear during one long call.
"""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from operator import length_hint
from typing import Any, TypeVar

from .ranks import rank

V = TypeVar("V")

_BAR_AFTER, _LINE_AFTER, _LONGEST_SILENCE = 1.0, 4.0, 600.0  # seconds


@dataclass(eq=False)
class Step:
    """A job in progress. `done` counts up to `total`, if that is known."""

    description: str
    total: int | None
    watched: bool
    done: int = 0
    start: float = field(default_factory=time.monotonic)

    def seconds(self) -> float:
        return time.monotonic() - self.start

    def __str__(self) -> str:
        return self.description + (f" {self.done}/{self.total}" if self.total else "")


_steps: list[Step] = []  # the outermost first


@contextmanager
def working(description: str, total: int | None = None) -> Iterator[Step]:
    """Show that a block, or a function that it decorates, is at work. Steps may lie within each other."""
    step = Step(description, total, watched=not (rank() or any(outer.watched for outer in _steps)))
    on_terminal, over = bool(sys.stderr and sys.stderr.isatty()), threading.Event()
    watcher = threading.Thread(target=_bars if on_terminal else _lines, args=(step, over), daemon=True)
    _steps.append(step)
    try:
        if step.watched:
            watcher.start()
        yield step
        if step.watched and total and not on_terminal and step.seconds() > _LINE_AFTER:
            _line([step], step)
    finally:
        _steps.remove(step)
        over.set()
        with suppress(RuntimeError):  # there is no watcher, or it has collected an abandoned loop itself
            watcher.join()


def with_progress(items: Iterable[V], description: str) -> Iterator[V]:
    """The items, counted as a step."""
    with working(description, length_hint(items) or None) as step:
        for item in items:
            yield item
            step.done += 1


def _lasting() -> list[Step]:
    return [step for step in list(_steps) if step.seconds() > _BAR_AFTER]


def _line(steps: list[Step], outer: Step) -> None:
    with suppress(OSError, ValueError):  # a closed log must not end the job
        sys.stderr.write(f"[{timedelta(seconds=round(outer.seconds()))}] {', '.join(map(str, steps))}\n")
        sys.stderr.flush()


def _lines(outer: Step, over: threading.Event) -> None:
    while not over.wait(min(max(outer.seconds(), _LINE_AFTER), _LONGEST_SILENCE)):
        _line(_lasting() or [outer], outer)


def _bars(outer: Step, over: threading.Event) -> None:
    if over.wait(_BAR_AFTER):
        return
    from rich import progress
    from rich.console import Console

    # Standard output may be carrying results, and must not be drawn into the bars' stream.
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    ) as bars:
        tasks: dict[Step, Any] = {}
        while not over.is_set():
            for step in tasks.keys() - set(steps := _lasting()):
                bars.remove_task(tasks.pop(step))
            for step in steps:
                if step not in tasks:
                    tasks[step] = bars.add_task(str(step), total=step.total, completed=step.done)
                    bars.tasks[-1].start_time = step.start
                bars.update(tasks[step], description=str(step), completed=step.done)
            bars.refresh()
            over.wait(0.1)
