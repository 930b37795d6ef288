"""Install from a wheel and from a git URL, and use each as someone with few rights would.

    python benchmarks/install.py [--python PYTHON] [--work FOLDER] [--only wheel|git]

The environment is new and outside the checkout. The user cannot write to it, has no compiler on the PATH, and
works beside a `models.py` of their own. With the wheel they have no home folder either. Run as root, this
takes the part of `nobody`, who must be able to run PYTHON. The git URL gives the last commit.
"""

import argparse
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = ("geometry", "losses", "datamodules", "models", "scripts")
USER = "nobody" if os.geteuid() == 0 else None
JOBS = (
    "predict varifold-pairs.passiflora leaves/2/0.csv",
    "predict varifold-pairs.passiflora leaves/2/0.csv",  # now from numba's cache
    "demo --trainer.max_epochs=4",
    "fit --config varifold-pairs --data.root leaves --trainer.max_epochs=4 --out runs/leaves",
    "predict runs/leaves leaves --out predictions.csv",
)


def build_wheel(work, *options):
    """From a copy, since setuptools leaves a `build` folder whose stale files get into later wheels."""
    source = work / "source"
    for name in FOLDERS:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    pip(sys.executable, "wheel", "--no-deps", "--wheel-dir", work, *options, source)
    return next(work.glob("shapezoo-*.whl"))


def pip(python, *arguments):
    subprocess.run([python, "-m", "pip", "--quiet", *arguments], check=True)


def furnish(folder):
    """Outlines of two classes, and modules of the user's own with the names of our folders."""
    for lobes in (2, 3):
        (folder / "leaves" / str(lobes)).mkdir(parents=True)
        for k in range(10):
            polar = [(t / 10, 1 + (0.2 + k / 100) * math.cos(lobes * t / 10)) for t in range(63)]
            rows = "".join(f"{r * math.cos(t)},{r * math.sin(t)}\n" for t, r in polar)
            (folder / "leaves" / str(lobes) / f"{k}.csv").write_text(rows)
    for name in FOLDERS:
        (folder / f"{name}.py").write_text("raise SystemExit('a file of the user was imported')\n")


def use(venv, folder, home):
    furnish(folder)
    (folder / "tmp").mkdir()
    for path in (folder, *folder.rglob("*")) if USER else ():
        shutil.chown(path, USER)
    environment = {name: value for name, value in os.environ.items() if name.endswith("_NUM_THREADS")}
    environment |= {"PATH": str(venv / "bin"), "HOME": home, "TMPDIR": folder / "tmp", "PYTHONPATH": folder}
    environment["WANDB_ERROR_REPORTING"] = "false"
    settings = {"cwd": folder, "env": environment, "user": USER, "capture_output": True, "text": True}
    assert subprocess.run([shutil.which("touch"), venv / "lib" / "probe"], **settings).returncode
    for job in JOBS:
        began = time.perf_counter()
        done = subprocess.run(["shapezoo", *job.split()], **settings)
        print(f"{time.perf_counter() - began:6.1f} s  shapezoo {job}\n{done.stderr}", end="", flush=True)
        done.check_returncode()
        assert not any(word in done.stderr.lower() for word in ("warning", "denied", "not a writable"))
    assert len((folder / "predictions.csv").read_text().splitlines()) == 21
    assert (folder / "runs" / "demo" / "gallery.html").exists()
    assert any(folder.rglob("*.nbi")), "numba's cache was not kept"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--python", default=sys.executable, help="makes the environment")
    parser.add_argument("--work", type=Path, help="keeps the environment for the next run")
    parser.add_argument("--only", choices=["wheel", "git"])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        work.chmod(0o755)
        venv = (options.work or work).absolute() / "venv"
        subprocess.run([options.python, "-m", "venv", venv], check=True)
        python = venv / "bin" / "python"
        routes = {"wheel": (build_wheel(work), "/nonexistent"), "git": (f"git+{ROOT.as_uri()}", work / "git")}
        for name in [options.only] if options.only else routes:
            source, home = routes[name]
            print(f"From {source}, with HOME={home}", flush=True)
            pip(python, "uninstall", "--yes", "shapezoo")
            pip(python, "install", "--constraint", ROOT / "constraints.txt", source)
            subprocess.run(["chmod", "-R", "a-w", venv], check=True)
            try:
                use(venv, work / name, home)
            finally:
                subprocess.run(["chmod", "-R", "u+w", venv], check=True)
    print("It works.")


if __name__ == "__main__":
    main()
