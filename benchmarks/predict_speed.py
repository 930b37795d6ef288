"""`shapezoo predict` from the shell: each pretrained model on one file, and 1,000 meshes of 5,000 faces.

python benchmarks/predict_speed.py [one | many]
"""

import subprocess
import sys
from contextlib import chdir
from tempfile import TemporaryDirectory

import fresh
import numpy as np
from common import COMMAND, WORK, folder, timed, turned

from shapezoo.geometry import read_shape, write_shape
from shapezoo.geometry.remesh import remesh
from shapezoo.models import list_pretrained


def one():
    """It needs numba's loops compiled by an earlier run."""
    print("| Pretrained model | File | s | Peak, MB |\n|---|---|---|---|")
    with TemporaryDirectory() as place, chdir(place):
        leaf, other = (fresh.shape_file(fresh.outline(), ".csv") for _ in range(2))
        files = {
            "hippocampus": ("a mask", fresh.mask_file(40**3)),
            "dipole": ("100 rows", fresh.table_file("latitude,longitude", 20 * fresh.noise(100, 2))),
            "outlines": ("two outlines", leaf, other),
            **{
                p: ("a VTU", fresh.shape_file(fresh.cases(1, p)[0].mesh, ".vtu"))
                for p in ("laplace", "reaction")
            },
        }
        for name in list_pretrained():
            what, *paths = files.get(name.partition(".")[2], ("an outline", leaf))
            seconds, peak = timed("predict", name, *paths, "--out", fresh.new_path())
            print(f"| {name} | {what} | {seconds:.1f} | {peak:.0f} |", flush=True)


def many():
    rng, root = np.random.default_rng(0), WORK / "predict"
    meshes = [remesh(read_shape(path), 2502) for path in sorted(folder("shrec11").glob("*.ply"))[:10]]
    paths = [root / "meshes" / f"{k}.ply" for k in range(1000)]
    for k, path in enumerate(paths):
        write_shape(path, turned(meshes[k % 10], rng))
    print("| Model | 1,000 meshes, s | Peak at 100, MB | Peak at 1,000, MB |\n|---|---|---|---|")
    for recipe in ("varifold-pairs", "svarm", "varigrad"):
        # The weights do not change the time, so one epoch will do.
        fit = ["fit", f"--config={recipe}", f"--data.root={folder('shrec11')}", "--trainer.max_epochs=1"]
        subprocess.run([*COMMAND, *fit, f"--out={root / recipe}"], check=True, capture_output=True)
        some, most = (
            timed("predict", root / recipe, *paths[:n], "--out", root / "p.csv") for n in (100, 1000)
        )
        print(f"| {recipe} | {most[0]:.1f} | {some[1]:.0f} | {most[1]:.0f} |", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["one", "many"]:
        {"one": one, "many": many}[name]()
