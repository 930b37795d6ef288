import io
import sys
import threading
import time

import numba
import pytest

from shapezoo.geometry import compiled, progress
from shapezoo.geometry.progress import with_progress, working


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(progress, "_BAR_AFTER", 0)
    monkeypatch.setattr(progress, "_LINE_AFTER", 0.01)


def wait_for(text, stream):
    for _ in range(3000):
        if text in stream.getvalue():
            return
        time.sleep(0.01)
    pytest.fail(f"{text!r} is not in {stream.getvalue()!r}")


@pytest.mark.parametrize("kind", [io.StringIO, Terminal])
def test_it_shows_during_one_long_call(kind, impatient, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream := kind())
    for _ in with_progress([1], "Cases [b]"):
        with working("Solving"):
            wait_for("Cases [b] 0/1", stream)
            wait_for("Solving", stream)
    assert sys.stderr is stream
    assert ("\x1b" in stream.getvalue()) == stream.isatty()


def test_a_log_gets_few_lines(impatient, capsys):
    start = time.monotonic()
    for _ in with_progress(range(100), "Outer"):
        for _ in with_progress(range(2), "Inner"):
            time.sleep(0.002)
    lines = capsys.readouterr().err.splitlines()
    assert lines[-1].endswith("] Outer 100/100")
    assert 0.01 * 2 ** (len(lines) - 2) <= time.monotonic() - start  # each waits twice as long


def test_a_quick_job_is_silent_and_an_ended_one_leaves_no_thread(capsys):
    threads = set(threading.enumerate())
    next(with_progress(range(3), "Abandoned"))
    with pytest.raises(ZeroDivisionError), working("Failing"):
        print(1 / 0)
    assert set(threading.enumerate()) <= threads
    assert not capsys.readouterr().err


def test_compiling_our_own_loops_is_announced_once(monkeypatch, capsys):
    monkeypatch.setattr(compiled._Notice, "given", False)
    for module, notices in ((__name__, 0), (progress.__name__, 1), (compiled.__name__, 0)):
        function = lambda x: x + 1  # noqa: E731
        function.__module__ = module
        assert numba.njit(function)(1) == 2
        assert capsys.readouterr().err.count("Compiling") == notices
