"""Every command and public function at a usual size and at ten times that: seconds, and peak memory.

A function that is the whole work of a command, such as `register`, is timed through that command.

python benchmarks/everything.py [WORD …]     only the rows whose names hold one of the words

A command's figures are those of its whole process. A function's are those of a warm call, and its memory is
what it adds. No result comes from a cache. It needs Linux, and numba's loops compiled by an earlier run.
"""

import ctypes
import os
import re
import sys
import time
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import fresh as f
import numpy as np
import torch
from common import timed

from shapezoo import geometry, losses
from shapezoo.geometry import elastic, lddmm, manifolds, pde, regression, statistics
from shapezoo.geometry.pde.meshing import square
from shapezoo.geometry.pointcloud import SampledManifold
from shapezoo.geometry.proximity import surface_distance
from shapezoo.geometry.remesh import remesh
from shapezoo.geometry.statistics import clusters, linear
from shapezoo.models import load_pretrained

STEPS = "--trainer.max_steps=10 --trainer.accelerator=cpu"
SPHERE, TURNS, KENDALL = manifolds.Sphere(2), manifolds.Rotations(3), manifolds.Kendall(8, 3)


def with_atlas(n):
    folder, atlas = f.shape_folder(n), f.new_path()
    timed("atlas", folder, "--rounds=0", "--out", atlas)
    return f"stats {atlas} {folder / 'labels.csv'}"


def pair(n, make=f.pebble):
    return make(n), make(n)


def files(*shapes):
    return " ".join(map(str, map(f.shape_file, shapes)))


def pebbles(n):
    return f.shape_folder(n, f.pebble, ".ply")


# By name: the usual size, what it counts, and from a size to the command's words.
COMMANDS = {
    "split": (200, "outlines", lambda n: f"split {f.sheet_file(n)}"),
    "predict": (100, "outlines", lambda n: f"predict varifold-pairs.cells {f.shape_folder(n)}"),
    "predict, operator": (10, "cases", lambda n: f"predict operator.laplace {f.case_folder(n)}"),
    "fit": (30, "meshes", lambda n: f"fit --config=varifold-pairs --data.root={pebbles(n)} {STEPS}"),
    "fit, operator": (
        15,
        "cases",
        lambda n: (
            f"fit --config=operator --data.root={f.case_folder(n)} --data.inputs=[g] "
            f"--data.targets=[u] {STEPS}"
        ),
    ),
    "fit, eells": (100, "rows", lambda n: f"fit --config=eells --data.root={f.track_file(n)} {STEPS}"),
    "regress": (200, "rotations", lambda n: f"regress {f.track_file(n)} --order=3 --permutations=0"),
    "regress, tensors": (64, "tensors", lambda n: f"regress {f.tensor_file(n)}"),
    "register": (2500, "vertices", lambda n: f"register {files(*pair(n))}"),
    "atlas": (3, "outlines", lambda n: f"atlas {f.shape_folder(n)}"),
    "stats": (4, "outlines", with_atlas),
    "distance": (15, "outlines", lambda n: f"distance {f.shape_folder(n)} --metric=srv --clusters=auto"),
    "spectrum": (3000, "points", lambda n: f"spectrum {files(f.scan(n))}"),
    "geodesic": (10_000, "points", lambda n: f"geodesic {files(f.scan(n))} --to 1 2"),
}


def on_square(n):
    mesh = square(round(n**0.5))
    return mesh, mesh.points[:, 0].sin()


def on_sphere(n):
    return SPHERE.project(f.noise(n, 3) + 2)


def along(n):
    t, turns = f.track(n)
    return TURNS, t, turns.as_matrix()


def with_gradient(loss, n):
    a, b = (shape.to(torch.float32) for shape in pair(n))
    return lambda: loss(a.with_points(a.points.requires_grad_()), b).backward()


def energy(name, n):
    net = torch.nn.Sequential(torch.nn.Linear(3, 64), torch.nn.Tanh(), torch.nn.Linear(64, 3)).double()
    x = on_sphere(n)
    return lambda: getattr(losses, name)(lambda x: SPHERE.project(net(x)), x, SPHERE, SPHERE).sum().backward()


def on_cloud(method, *args):
    return lambda n: partial(lambda cloud: getattr(SampledManifold(cloud), method)(*args), f.scan(n))


def round_trip(space, n):
    x, y = (space.from_free(f.noise(n, space.free)) for _ in "xy")
    return lambda: space.transport(x, v := space.log(x, y), v) + space.exp(x, v)


def call(function, make):
    """`make` gives the arguments for a size."""
    return lambda n: partial(function, *make(n))


def predicting(name, make):
    return lambda n: partial(load_pretrained(name).predict, make(n))


def outlines(n):
    return f.many(f.outline, n)


def surfaces(n):
    return f.many(f.pebble, n)


def reading(make):
    return call(geometry.read_shape, lambda n: [make(n)])


# Likewise, from a size to the call.
FUNCTIONS = {
    **{
        f"read_shape, {suffix}": (
            10_000,
            "vertices",
            reading(lambda n, s=suffix: f.shape_file(f.pebble(n), s)),
        )
        for suffix in (".ply", ".obj", ".stl", ".vtp")
    },
    "read_shape, .csv with a title": (
        50_000,
        "rows",
        reading(lambda n: f.table_file("x,y,z", f.scan(n).points, "Scan of 3 May\n")),
    ),
    "read_shape, .nii.gz": (10**6, "voxels", reading(f.mask_file)),
    "write_shape": (10_000, "vertices", call(geometry.write_shape, lambda n: ("out.vtp", f.pebble(n)))),
    "read_table": (10_000, "rows", call(geometry.read_table, lambda n: [f.track_file(n)])),
    "outline_from_image": (
        10**5,
        "pixels",
        call(
            geometry.outline_from_image, lambda n: [np.hypot(*np.ogrid[(slice(-2, 2, n**0.5 * 1j),) * 2]) < 1]
        ),
    ),
    "remesh": (1000, "vertices", call(remesh, lambda n: (f.pebble(2 * n), n))),
    "surface_distance": (5000, "vertices", call(surface_distance, pair)),
    "gauss_sum": (10_000, "points", call(geometry.gauss_sum, lambda n: (*f.noise(3, n, 3).float(), 0.3))),
    "VarifoldLoss": (5000, "vertices", lambda n: with_gradient(losses.VarifoldLoss(), n)),
    "MMDLoss": (5000, "vertices", lambda n: with_gradient(losses.MMDLoss(), n)),
    "SinkhornLoss": (100, "vertices", lambda n: with_gradient(losses.SinkhornLoss(), n)),
    "SobolevLoss": (5000, "vertices", lambda n: with_gradient(losses.SobolevLoss(), n)),
    "eells_energy": (1000, "points", partial(energy, "eells_energy")),
    "biharmonic_energy": (1000, "points", partial(energy, "biharmonic_energy")),
    "lddmm.shoot": (500, "points", call(lddmm.shoot, lambda n: (f.noise(n, 3), f.noise(n, 3) / n, 0.5))),
    "lddmm.transfer_motion": (
        2,
        "frames",
        call(lddmm.transfer_motion, lambda n: (outlines(n), f.outline())),
    ),
    "srv_align": (200, "points", call(elastic.srv_align, lambda n: pair(n, f.outline))),
    "srv_distances": (10, "outlines", call(elastic.srv_distances, lambda n: [outlines(n)])),
    "elastic_atlas, SRV": (
        5,
        "outlines",
        call(elastic.elastic_atlas, lambda n: (elastic.SRV(), outlines(n))),
    ),
    "Sobolev.distance": (300, "vertices", call(elastic.Sobolev().distance, pair)),
    **{
        f"{space}: exp, log, transport": (size, "points", partial(round_trip, space))
        for space, size in ((SPHERE, 10_000), (TURNS, 10_000), (manifolds.SPD(3), 5000), (KENDALL, 200))
    },
    "Manifold.pca": (10_000, "points", call(SPHERE.pca, lambda n: [on_sphere(n)])),
    "fit_polynomial": (1000, "rotations", call(regression.fit_polynomial, lambda n: (*along(n), 3))),
    "fit_spline": (1000, "rotations", call(regression.fit_spline, along)),
    "regression.permutation_test": (12, "rotations", call(regression.permutation_test, along)),
    "linear.permutation_test": (
        50,
        "shapes",
        call(linear.permutation_test, lambda n: (f.noise(n, 1).numpy(), f.noise(n, 500, 3).numpy())),
    ),
    "cluster": (
        200,
        "shapes",
        call(clusters.cluster, lambda n: [torch.cdist(x := f.noise(n, 5), x).numpy()]),
    ),
    "tangent_pca": (
        1000,
        "vectors",
        call(statistics.tangent_pca, lambda n: (SPHERE, on_sphere(1)[0], f.noise(n, 3))),
    ),
    "spectrum, hodge": (1000, "points", on_cloud("spectrum", 30, "hodge")),
    "distance_matrix": (150, "points", on_cloud("distance_matrix")),
    "embed": (1000, "points", on_cloud("embed", 1 - np.eye(3))),
    "solve_laplace": (10_000, "points", call(pde.solve_laplace, on_square)),
    "solve_reaction_diffusion": (
        5000,
        "points",
        call(partial(pde.solve_reaction_diffusion, times=[1]), on_square),
    ),
    "solve_eikonal": (10_000, "points", call(pde.solve_eikonal, on_square)),
    "predict, svarm": (30, "outlines", predicting("svarm.coca", outlines)),
    "predict, varigrad": (30, "outlines", predicting("varigrad.digits", outlines)),
    "predict, autoencoder": (4, "meshes", predicting("varigrad-autoencoder.hippocampus", surfaces)),
    "predict, lddmm-net": (4, "meshes", predicting("lddmm-net.hippocampus", surfaces)),
    "predict, srv-net": (100, "outlines", predicting("srv-net.outlines", outlines)),
    "predict, eells": (10_000, "rows", predicting("eells.dipole", on_sphere)),
    "predict, dimon": (
        10,
        "cases",
        predicting("dimon.laplace", lambda n: [case.mesh for case in f.cases(n)]),
    ),
}


def from_shell(words):
    return timed(*words.split(), "--out", f.new_path())


def from_python(function):
    def megabytes(name):
        return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak
    before, start = megabytes("VmRSS"), time.perf_counter()
    function()
    return time.perf_counter() - start, max(megabytes("VmHWM") - before, 0)


def main():
    for title, rows, measure in (("Command", COMMANDS, from_shell), ("Function", FUNCTIONS, from_python)):
        print(f"\n| {title} | Size | s | ×10, s | MB | ×10, MB |\n|---|---|---|---|---|---|")
        for name, (size, unit, make) in rows.items():
            if sys.argv[1:] and not any(word in f"{title} {name}" for word in sys.argv[1:]):
                continue
            f.rng = np.random.default_rng(list(name.encode()))
            with TemporaryDirectory() as folder, chdir(folder):
                os.environ["SHAPEZOO_CACHE"] = f"{folder}/cache"
                sizes = [size] * (measure is from_python) + [size, 10 * size]
                *_, usual, large = (measure(make(n)) for n in sizes)
            figures = f"{usual[0]:.2f} | {large[0]:.2f} | {usual[1]:.0f} | {large[1]:.0f}"
            print(f"| {name} | {size:,} {unit} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
