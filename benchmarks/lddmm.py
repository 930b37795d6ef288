"""Registration, the atlas of the hippocampi, and regression and motion transfer on a heartbeat.

python benchmarks/lddmm.py [register] [others] [atlas] [heartbeat]
"""

import json
import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import torch

from shapezoo.geometry import Shape, read_shape
from shapezoo.geometry.lddmm import Atlas, build_atlas, register, transfer_motion
from shapezoo.geometry.proximity import surface_distance


def gap(a, b):
    """The symmetric mean point-to-surface distance, over the greatest distance between two vertices of b."""
    from scipy.spatial import ConvexHull

    return surface_distance(a, b, 8192) / float(torch.pdist(b.points[ConvexHull(b.points).vertices]).max())


def timed(source, target, repeats=3):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        match = register(source, target)
        seconds.append(time.perf_counter() - start)
    return match, seconds


def _in_this_process(root, faces):
    source, target = (read_shape(f"{root}/{side}_{faces}.ply") for side in ("source", "target"))
    match, seconds = timed(source, target, 4)
    # ru_maxrss would include what the parent held when it forked.
    peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))  # noqa: SIM115, PTH123
    low, high = source.points.aminmax(dim=0)
    space = low - 2 * match.sigma + torch.rand(500_000, 3) * (high - low + 4 * match.sigma)
    return {
        "faces": source.n_atoms,
        "seconds": float(np.median(seconds[1:])),
        "first_seconds": seconds[0],
        "megabytes": int(peak.split()[1]) / 1024,
        "error": gap(match.warped, target),
        "min_jacobian": float(match.jacobian(torch.cat([source.points, space])).det().min()),
        "status": match.status,
        "control_points": len(match.control),
    }


def measure_register(faces=13218):
    """`register` with its defaults on the tutorial's pair, in a fresh process.

    `first_seconds` includes loading the compiled kernels. The Jacobian is taken at every vertex and at half a
    million random points around them.
    """
    from common import folder

    command = [sys.executable, __file__, "child", str(folder("hippocampus_pair")), str(faces)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def tutorial_pair():
    for faces in (1320, 3304, 13218):
        print(measure_register(faces), flush=True)


def others():
    """Random pairs from one class of each folder, with the defaults."""
    from common import DATA, folder

    from shapezoo.geometry import read_table
    from shapezoo.geometry.folders import shape_files
    from shapezoo.geometry.remesh import subdivide

    rng = np.random.default_rng(1)
    for name, count in {"airfoils": 20, "mpeg7": 20, "grapevine": 8, "hippocampus": 8, "spines": 8}.items():
        root = DATA / "public" / name if name == "hippocampus" else folder(name)
        files = shape_files(root)
        classes = {path: path.parent for path in files}
        if (root / "labels.csv").exists():
            table = read_table(root / "labels.csv")
            classes = {root / f: c for f, c in zip(table.text("file"), table.text("label"), strict=True)}
        matches, seconds = [], []
        for first in rng.choice(list(classes), count):
            second = rng.choice(
                [path for path in classes if classes[path] == classes[first] and path != first]
            )
            options = {"kind": "closed", "dim": 2 if name in ("airfoils", "mpeg7", "grapevine") else 3}
            match, (took,) = timed(*(read_shape(path, **options) for path in (first, second)), 1)
            matches.append(match)
            seconds.append(took)
        statuses = dict(
            zip(
                *map(np.ndarray.tolist, np.unique([m.status for m in matches], return_counts=True)),
                strict=True,
            )
        )
        error = np.median([match.error for match in matches])
        print(
            f"{name}: median {np.median(seconds):.2f} s, at most {max(seconds):.2f} s; "
            f"median error {error:.2%}; {statuses}",
            flush=True,
        )
    pair = [read_shape(folder("hippocampus_pair") / f"{side}_13218.ply") for side in ("source", "target")]
    for _ in range(3):
        pair = [Shape(*subdivide(shape.points.numpy(), shape.cells.numpy())) for shape in pair]
    match, (took,) = timed(*pair, 1)
    print(f"{pair[0].n_atoms:,} faces: {took:.1f} s; {match}")


def atlas():
    """The command, from the masks to the report, with an empty cache. Then again, as after a kill."""
    from common import DATA, WORK

    out = WORK / "atlas"
    command = [
        sys.executable,
        "-m",
        "shapezoo.scripts",
        "atlas",
        DATA / "public" / "hippocampus",
        "--out",
        out,
    ]
    with tempfile.TemporaryDirectory() as cache:
        for run in ("first", "repeated"):
            start = time.perf_counter()
            subprocess.run(command, env=os.environ | {"SHAPEZOO_CACHE": cache}, check=False)
            print(f"{run} run: {time.perf_counter() - start:.0f} s", flush=True)
    found = Atlas.load(out / "atlas.safetensors")
    matches = list(found.matches.values())
    errors = [match.error for match in matches]
    print(
        f"{len(matches)} shapes, {sum(m.converged for m in matches)} converged, "
        f"{len(found.failures)} left out, {sum(m.mirrored for m in matches)} mirrored; "
        f"error {np.mean(errors):.2%}, at worst {max(errors):.2%}; "
        f"least Jacobian {min(m.min_jacobian for m in matches):.2f}; offset {found.offset:.1%}"
    )


def volume(shape):
    """Of the chamber, with each opening closed by a cone to the centre of mass."""
    corners = (shape.points - shape.points.mean(0))[shape.cells]
    return abs(float(corners.det().sum())) / 6


def heartbeat():
    from common import folder

    frames = [read_shape(path) for path in sorted(folder("heartbeat").glob("*.obj"))]
    volumes = np.array(list(map(volume, frames)))
    systole = range(int(volumes.argmin()) + 1)
    seen, unseen = systole[::2], systole[1:-1:2]
    start = time.perf_counter()
    found = build_atlas([frames[k] for k in seen], align=False)
    trend = found.regress(list(seen))
    took = time.perf_counter() - start
    fitted, mean = (
        [surface_distance(guess(k), frames[k], 2048) for k in unseen]
        for guess in (trend, lambda _: found.template)
    )
    print(
        f"regression on frames {list(seen)}: {took:.1f} s, R² {trend.r2:.2f}; frames {list(unseen)} "
        f"are missed by {np.mean(fitted):.2f} mm, and by {np.mean(mean):.2f} mm with the mean shape"
    )

    # Another heart whose true motion is known: this one, longer, thinner, bent and turned.
    centre = frames[0].points.mean(0)
    axes = torch.linalg.svd(frames[0].points - centre, full_matrices=False)[2]

    def other(shape):
        x, y, z = ((shape.points - centre) @ axes.T * torch.tensor([1.15, 0.85, 0.9])).T
        return shape.with_points(torch.stack([x, y + x**2 / 300, z], 1) * axes.det())

    start = time.perf_counter()
    moved = transfer_motion(frames, other(frames[0]))
    took = time.perf_counter() - start
    truths = list(map(other, frames))
    errors, still = (
        [surface_distance(a, b, 2048) for a, b in zip(guess, truths, strict=True)]
        for guess in (moved, truths[:1] * len(frames))
    )
    fractions = [1 - min(map(volume, shapes)) / volume(shapes[0]) for shapes in (moved, truths)]
    print(
        f"transfer of {len(frames)} frames: {took:.1f} s; off by {np.mean(errors):.2f} mm, and by "
        f"{np.mean(still):.2f} mm without motion; "
        f"ejection fraction {fractions[0]:.1%}, against {fractions[1]:.1%}"
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["child"]:
        print(json.dumps(_in_this_process(*sys.argv[2:])))
    else:
        parts = {"register": tutorial_pair, "others": others, "atlas": atlas, "heartbeat": heartbeat}
        for part in sys.argv[1:] or parts:
            parts[part]()
