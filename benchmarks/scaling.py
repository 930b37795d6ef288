"""How training scales with processes and with the size of the data.

python benchmarks/scaling.py processes [RECIPE …]
python benchmarks/scaling.py memory [RECIPE …]

Every figure is of a whole command in fresh processes of one thread each. It needs Linux.
"""

import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
from common import WORK
from scipy.spatial import ConvexHull

from shapezoo.geometry import Shape, write_shape
from shapezoo.geometry.files import write_table
from shapezoo.geometry.pde import meshing

DATA = WORK / "scaling"
HOME = DATA / " ".join(sys.argv[1:2])
FIELDS = ("operator", "dimon")
# ru_maxrss would include what the parent held when it forked.
COMMAND = """
import atexit, re, sys
from shapezoo.scripts.main import main
atexit.register(lambda: print("peak", re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
sys.exit(main())
"""


def bumpy_ball(rng, label, points):
    waves = rng.normal(size=(3, 4)) * (1 + label)
    return points * (1 + 0.08 * np.sin(points @ waves).sum(1, keepdims=True))


def meshes(count):
    """Closed surfaces of 996 faces, in three classes of roughness."""
    root, rng = DATA / f"meshes-{count}", np.random.default_rng(0)
    if not (root / "labels.csv").exists():
        points = rng.normal(size=(500, 3))
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        cells = ConvexHull(points).simplices
        cells = np.where(np.linalg.det(points[cells])[:, None] > 0, cells, cells[:, ::-1])
        for k in range(count):
            write_shape(root / f"{k:05}.ply", Shape(bumpy_ball(rng, k % 3, points), cells))
        write_table(
            root / "labels.csv", ({"file": f"{k:05}.ply", "label": "abc"[k % 3]} for k in range(count))
        )
    return [f"--data.root={root}"], root


def cases(count):
    """Sheared squares of 1,089 points, each with an input field and a smooth function of it."""
    root, rng, mesh = DATA / f"cases-{count}", np.random.default_rng(0), meshing.square(33)
    for k in range(0 if (root / f"{count - 1:05}.vtu").exists() else count):
        points = mesh.points.numpy() @ (np.eye(2) + 0.1 * rng.normal(size=(2, 2)))
        g = np.cos(mesh.points.numpy() @ [[1, 3, 0, 2], [0, 1, 3, 2]]) @ rng.normal(size=4)
        write_shape(
            root / f"{k:05}.vtu", Shape(points, mesh.cells, None, {"g": g, "u": g * (1 + points[:, 0])})
        )
    return [f"--data.root={root}", "--data.inputs=g", "--data.targets=u"], root


def shapezoo(*words, ranks=1):
    """The wall clock in seconds, and the peak resident memory in MB."""
    script = HOME / "command.py"
    script.write_text(COMMAND)
    torchrun = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}", "--local-addr=127.0.0.1"]
    launcher = [*torchrun, "--master-addr=127.0.0.1", "--master-port=29533"] if ranks > 1 else []
    env = os.environ | {"OMP_NUM_THREADS": "1", "SHAPEZOO_CACHE": str(HOME / "cache")}
    start = time.perf_counter()
    printed = subprocess.check_output(
        [sys.executable, *launcher, script, *map(str, words)], env=env, text=True
    )
    return time.perf_counter() - start, int(printed.rpartition("peak")[2]) / 1024


def fit(recipe, data, *flags, ranks=1):
    shutil.rmtree(out := HOME / "run", ignore_errors=True)
    quiet = "--trainer.accelerator=cpu", "--trainer.enable_progress_bar=false"
    flags += ("--model.pose=given",) * (recipe in ("svarm", "varigrad"))
    return shapezoo("fit", f"--config={recipe}", *data, *quiet, *flags, f"--out={out}", ranks=ranks)


def processes(recipes):
    """The same 1,500 steps on batches of 64, and then predictions for 1,000 files."""
    print("| Recipe | Processes | Steps, s | Whole fit, s | Predicting, s |\n|---|---|---|---|---|")
    for recipe in recipes or ["svarm"]:
        data, root = (cases if recipe in FIELDS else meshes)(1000)
        for ranks in (1, 2):
            shutil.rmtree(HOME / "cache", ignore_errors=True)
            flags = f"--data.batch_size={64 // ranks}", "--trainer.max_steps=1500"
            whole = fit(recipe, data, *flags, "--trainer.check_val_every_n_epoch=100", ranks=ranks)[0]
            steps = json.loads((HOME / "run" / "run.json").read_text())["results"]["seconds"]
            predicting = shapezoo("predict", HOME / "run", root, "--out", HOME / "new", ranks=ranks)[0]
            print(f"| `{recipe}` | {ranks} | {steps:.1f} | {whole:.1f} | {predicting:.1f} |", flush=True)


def memory(recipes):
    """One epoch from an empty cache, with the baselines, the report and wandb, and then all the files."""
    print("| Recipe | Files | `fit`, MB | `predict`, MB |\n|---|---|---|---|")
    for recipe in recipes or ["svarm", "operator"]:
        for count in (1000, 10_000):
            data, root = (cases if recipe in FIELDS else meshes)(count)
            shutil.rmtree(HOME / "cache", ignore_errors=True)
            fitting = fit(recipe, data, "--trainer.max_epochs=1")[1]
            predicting = shapezoo("predict", HOME / "run", root, "--out", HOME / "new")[1]
            print(f"| `{recipe}` | {count:,} | {fitting:.0f} | {predicting:.0f} |", flush=True)


if __name__ == "__main__":
    HOME.mkdir(parents=True, exist_ok=True)
    {"processes": processes, "memory": memory}[sys.argv[1]](sys.argv[2:])
