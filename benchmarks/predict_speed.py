"""`shapezoo predict` on many meshes of 5,000 faces: seconds from the shell, and peak memory.

python benchmarks/predict_speed.py
"""

import subprocess
import sys

import numpy as np
from common import WORK, folder, turned

from shapezoo.geometry import read_shape, write_shape
from shapezoo.geometry.remesh import remesh

COMMAND = [sys.executable, "-m", "shapezoo.scripts"]


# A child's peak starts at its parent's size, so a small process stands in between.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)
"""


def timed(*words):
    return list(
        map(float, subprocess.check_output([sys.executable, "-c", MEASURE, *COMMAND, *words]).split())
    )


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
