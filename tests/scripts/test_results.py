"""A full disk or Ctrl-C leaves the earlier results as they were, and users' text stays text."""

import argparse
import json
import os
import re
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from helpers import circle, sphere

from shapezoo.geometry import InputError, write_shape
from shapezoo.geometry.files import check_format, write_table
from shapezoo.scripts import drawing, page
from shapezoo.scripts.results import ResultFolder

NAMES = ["a.csv", "deep/b.csv", "c.csv", "report.html"]


@contextmanager
def disk_of(size):
    """No file grows past this size."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(root):
    return {
        path.relative_to(root).as_posix(): path.read_bytes() for path in root.rglob("*") if path.is_file()
    }


def write(root, names, content):
    with ResultFolder("job", argparse.Namespace(out=root), NAMES, []) as folder:
        for name in names:
            folder.file(name, content)


@pytest.mark.parametrize("suffix", ["ply", "obj", "off", "stl", "vtk", "vtp", "vtu", "csv"])
def test_a_disk_that_fills_at_the_last_byte(tmp_path, suffix):
    def save():
        write_table(path, [{"a": 1}] * 9) if suffix == "csv" else write_shape(path, sphere(20))

    path = tmp_path / f"a.{suffix}"
    save()
    size = path.stat().st_size
    path.write_text("earlier")
    with pytest.raises(InputError, match=rf"a\.{suffix}: .*too large"), disk_of(size - 1):
        save()
    assert contents(tmp_path) == {path.name: b"earlier"}


def test_ctrl_c_at_any_step_of_a_rerun(tmp_path, monkeypatch):
    write(tmp_path, ["a.csv", "c.csv", "report.html"], b"old")
    (tmp_path / "mine.txt").write_text("mine")
    before, rename, steps = contents(tmp_path), Path.rename, []

    def interrupted(source, target):
        rename(source, target)
        shown = {content for name, content in contents(tmp_path).items() if name in NAMES}
        assert len(shown) < 2  # which is what a kill would leave
        steps.append(target)
        if len(steps) == last:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", interrupted)
    for last in range(1, 9):
        steps.clear()
        with pytest.raises(KeyboardInterrupt):
            write(tmp_path, ["a.csv", "deep/b.csv", "report.html"], b"new")
        assert contents(tmp_path) == before, last
    write(tmp_path, ["a.csv", "deep/b.csv", "report.html"], b"new")
    after = contents(tmp_path)
    assert json.loads(after.pop("shapezoo.json"))["files"] == ["a.csv", "deep/b.csv", "report.html"]
    assert after == {"a.csv": b"new", "deep/b.csv": b"new", "report.html": b"new", "mine.txt": b"mine"}


@pytest.mark.parametrize("command", ["regress", "spectrum", "geodesic"])
def test_a_rerun_on_a_full_disk(shapezoo, tmp_path, monkeypatch, command):
    """The picture comes after other files, and is the one that does not fit."""
    angles = np.linspace(0, 6, 240)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda _, file, **__: file.write(bytes(2**22)))
    source, out = tmp_path / "a.csv", tmp_path / "out"
    words = [
        command,
        source,
        "--out",
        out,
        *{"regress": ["--permutations=0"], "spectrum": ["--modes=2"]}.get(command, []),
    ]
    write_table(source, ({"t": t, "x": np.cos(t), "y": np.sin(t)} for t in angles))
    shapezoo(*words)
    before = contents(out)
    write_table(source, ({"t": t, "x": np.cos(t), "y": np.sin(t)} for t in angles / 2))
    with disk_of(2**22 - 1):
        printed = shapezoo(*words, code=1)
    assert re.search(rf"{re.escape(str(out))}.\w+\.png: cannot be written", printed)
    assert contents(out) == before


def test_what_cannot_be_written_is_refused_before_the_work(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="not a folder"):
        ResultFolder("job", argparse.Namespace(out=tmp_path / "file" / "out"), NAMES, [])
    with pytest.raises(InputError, match="stl cannot hold segments"):
        check_format("STL", circle())


def test_text_stays_text_in_a_page(tmp_path):
    text = '</script><b>"$\\x$' + os.fsdecode(b"\xe9")  # the last as in a name unzipped from Windows
    with drawing.styled():
        figure, _ = drawing.grid([text[:-1]])
        scene = page.scene(dict.fromkeys([text, "b"], circle(9)), page.Colours(text, np.ones(9)))
        page.write_page(tmp_path / "a.html", text, [page.Section(text, text, [{text: text}], figure, scene)])
    body = (tmp_path / "a.html").read_text("utf-8").partition("<h1>")[2]
    assert "<b>" not in body and "u003cb" not in body and "&quot;" not in body
    assert body.count("</script>") == 1
    assert body.count("&lt;/script&gt;&lt;b&gt;&#34;$\\x$") == 6
