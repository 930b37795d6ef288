"""`shapezoo predict` on many meshes of 5,000 faces: seconds from the shell, and peak memory.

python benchmarks/predict_speed.py
"""

import os
import subprocess
import sys
import time

import numpy as np
from common import WORK, folder, turned

from shapezoo.geometry import read_shape, write_shape
from shapezoo.geometry.remesh import remesh

COMMAND = [sys.executable, "-m", "shapezoo.scripts"]


def timed(*words):
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen([*COMMAND, *words]).pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1000


def main():
    rng, root = np.random.default_rng(0), WORK / "predict"
    meshes = [remesh(read_shape(path), 2502) for path in sorted(folder("shrec11").glob("*.ply"))[:10]]
    paths = [root / "meshes" / f"{k}.ply" for k in range(1000)]
    for k, path in enumerate(paths):
        write_shape(path, turned(meshes[k % 10], rng))
    print(
        "| Model | 1 mesh, s | 1,000 meshes, s | Peak at 100, MB | Peak at 1,000, MB |\n|---|---|---|---|---|"
    )
    for recipe in ("varifold-pairs", "svarm", "varigrad"):
        # The weights do not change the time, so one epoch will do.
        fit = ["fit", f"--config={recipe}", f"--data.root={folder('shrec11')}", "--trainer.max_epochs=1"]
        subprocess.run([*COMMAND, *fit, f"--out={root / recipe}"], check=True, capture_output=True)
        one, some, many = (
            timed("predict", root / recipe, *paths[:n], "--out", root / "p.csv") for n in (1, 100, 1000)
        )
        print(f"| {recipe} | {one[0]:.1f} | {many[0]:.1f} | {some[1]:.0f} | {many[1]:.0f} |", flush=True)


if __name__ == "__main__":
    main()
