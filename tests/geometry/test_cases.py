import subprocess
import sys
import weakref

import numpy as np
import pytest

from shapezoo.geometry import BadFiles, InputError
from shapezoo.geometry.cases import iter_cases, map_cases

SETTINGS = {"name": "number", "version": 1}


class Number:
    """Reads a file's number, and remembers which files it was asked for."""

    def __init__(self):
        self.calls = []

    def __call__(self, path):
        self.calls.append(path.name)
        if not path.read_text().isdigit():
            raise InputError(f"{path}: not a number")
        return {"n": np.array(int(path.read_text()))}


@pytest.fixture
def paths(tmp_path, monkeypatch):
    monkeypatch.setenv("SHAPEZOO_CACHE", str(tmp_path / "cache"))
    for name, text in zip("cab", "123", strict=True):
        (tmp_path / name).write_text(text)
    return [tmp_path / name for name in "cab"]


def numbers(results):
    return [int(value["n"]) for value in results.values.values()]


@pytest.mark.parametrize("settings", [None, SETTINGS])
def test_order_and_failures(paths, tmp_path, settings, capfd):
    paths[1].write_text("x")
    results = map_cases(Number(), [*paths, tmp_path / "gone"], settings=settings)
    assert list(results.values) == list(results.keys) == [paths[0], paths[2]]
    assert numbers(results) == [1, 3]
    assert results.failures == {
        str(paths[1]): "not a number",
        str(tmp_path / "gone"): "No such file or directory",
    }
    with pytest.raises(BadFiles, match="2 files"):
        results.check()
    assert (tmp_path / "cache").exists() == (settings is not None)
    assert capfd.readouterr() == ("", "")


def test_the_cache_follows_content_and_settings_not_names(paths, tmp_path):
    job = Number()
    first = map_cases(job, paths, settings=SETTINGS)
    moved = paths[0].rename(tmp_path / "moved")
    paths[1].write_text("7")
    second = map_cases(job, [moved, *paths[1:]], settings=dict(reversed(SETTINGS.items())))
    assert numbers(second) == [1, 7, 3]
    assert second.keys[moved] == first.keys[paths[0]]
    map_cases(job, paths[2:], settings=SETTINGS | {"version": 2})
    assert job.calls == ["c", "a", "b", "a", "b"]


def test_a_killed_job_resumes(paths):
    job = Number()

    def killed(path):
        if path == paths[2]:
            raise KeyboardInterrupt
        return job(path)

    with pytest.raises(KeyboardInterrupt):
        map_cases(killed, paths, settings=SETTINGS)
    assert numbers(map_cases(job, paths, settings=SETTINGS)) == [1, 2, 3]
    assert job.calls == ["c", "a", "b"]


def test_damaged_entries_are_recomputed(paths, tmp_path):
    results = map_cases(Number(), paths, settings=SETTINGS)
    cut, flipped, lost = (tmp_path / "cache").rglob("*.arrays")
    cut.write_bytes(cut.read_bytes()[:10])
    data = bytearray(flipped.read_bytes())
    data[-8] ^= 8  # within the number itself
    flipped.write_bytes(data)
    lost.unlink()
    assert numbers(results) == [1, 2, 3]


def test_an_unwritable_cache_does_not_stop_the_job(paths, tmp_path):
    (tmp_path / "cache").touch()
    job = Number()
    assert numbers(map_cases(job, paths, settings=SETTINGS)) == [1, 2, 3]
    assert len(job.calls) == 3


def test_cached_values_are_not_held(paths):
    made = []

    def job(path):
        array = np.ones(3)
        made.append(weakref.ref(array))
        return {"n": array}

    results = map_cases(job, paths, settings=SETTINGS)
    assert [reference() for reference in made] == [None] * 3
    assert results.values[paths[0]]["n"].tolist() == [1, 1, 1]


@pytest.mark.parametrize("settings", [None, SETTINGS])
def test_streaming_is_lazy(paths, settings):
    job = Number()
    paths[1].write_text("x")
    stream = iter_cases(job, iter(paths), settings=settings)
    assert next(stream) == (paths[0], {"n": 1})
    assert job.calls == ["c"]
    assert isinstance(next(stream)[1], InputError)


def test_progress_keeps_off_standard_output(paths, monkeypatch, capfd):
    monkeypatch.setattr("shapezoo.geometry.progress._LINE_AFTER", 1e-9)
    for _ in iter_cases(Number(), paths, description="Counting"):
        print("row")
    out, err = capfd.readouterr()
    assert out == "row\n" * 3
    assert "Counting" in err
    assert "3/3" in err


RANK = """
import sys, numpy as np, torch.distributed as dist
from pathlib import Path
from shapezoo.geometry.cases import map_cases
rank, folder = int(sys.argv[1]), Path(sys.argv[2])
dist.init_process_group("gloo", init_method=(folder / "store").as_uri(), rank=rank, world_size=2)
for settings in (None, {"name": "rank"}):
    paths = [folder / name for name in ("c", "a", "b", "gone")]
    results = map_cases(lambda path: {"by": np.array(rank)}, paths, settings=settings, shard=True)
    print([(path.name, int(value["by"])) for path, value in results.values.items()], len(results.failures))
dist.destroy_process_group()
"""


def test_ranks_split_the_cases_and_agree(paths, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    ranks = [
        subprocess.Popen([sys.executable, "-c", RANK, r, tmp_path], stdout=subprocess.PIPE) for r in "01"
    ]
    try:
        for rank in ranks:
            lines = rank.communicate(timeout=120)[0].decode().splitlines()
            assert lines[-2:] == ["[('c', 0), ('a', 1), ('b', 0)] 1"] * 2
    finally:
        for rank in ranks:
            rank.kill()
