"""The wheel holds everything, and works outside the checkout. `benchmarks/install.py` is the full check."""

import os
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from shapezoo.geometry import _homeless

ROOT = Path(__file__).parents[1]
install = runpy.run_path(str(ROOT / "benchmarks" / "install.py"))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return install["build_wheel"](tmp_path_factory.mktemp("wheel"), "--no-build-isolation", "--no-index")


def test_the_wheel_holds_every_file_under_one_name(wheel):
    files = (path for folder in install["FOLDERS"] for path in (ROOT / folder).rglob("*") if path.is_file())
    wanted = {
        f"shapezoo/{path.relative_to(ROOT).as_posix()}" for path in files if "__pycache__" not in path.parts
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == wanted


def test_it_predicts_beside_the_users_own_modules_with_no_home_and_no_compiler(wheel, tmp_path):
    site, work = tmp_path / "site", tmp_path / "work"
    install["pip"](
        sys.executable, "install", "--no-deps", "--no-index", "--no-compile", "--target", site, wheel
    )
    install["furnish"](work)
    for folder in [path for path in site.glob("shapezoo/**") if path.is_dir()]:
        (folder / "__pycache__").touch()  # a file in its place stops root from writing too
    (tmp_path / "home").touch()
    environment = {"PATH": "", "HOME": tmp_path / "home", "TMPDIR": tmp_path, "OMP_NUM_THREADS": "1"}
    # Without the .pth files, so that an editable install cannot stand in for the wheel.
    environment["PYTHONPATH"] = os.pathsep.join([str(site), *(p for p in sys.path if "site-packages" in p)])
    words = [
        sys.executable,
        "-S",
        "-m",
        "shapezoo.scripts",
        "predict",
        "varifold-pairs.passiflora",
        "leaves/3",
    ]
    done = subprocess.run(words, cwd=work, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(done.stdout.splitlines()) == 11
    assert any(tmp_path.glob("shapezoo-*/numba/*/*.nbi"))


def test_a_cache_that_others_can_write_to_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    usual = _homeless._private_folder()
    assert _homeless._private_folder() == usual
    usual.chmod(0o777)
    assert _homeless._private_folder() != usual
