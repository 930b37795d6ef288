"""`srv-net.outlines` beside the exact solver, on data sets that it never saw.

python benchmarks/srv_net.py [accuracy] [speed] [shortlist]
"""

import sys
import time

import numpy as np
import torch
from common import folder

from shapezoo.geometry import InputError, read_table
from shapezoo.geometry.cases import attempt
from shapezoo.geometry.elastic import srv_distances
from shapezoo.geometry.elastic.loops import vertices
from shapezoo.geometry.folders import shape_files
from shapezoo.models import load_pretrained
from shapezoo.models.curves import candidates
from shapezoo.scripts.families.curves import unwarped

MODEL = load_pretrained("srv-net.outlines")
ROWS = 60  # of each set, that are solved against all its other curves


def read(name):
    """By file name, the points of all that can be read, with the first again at the end."""
    shapes = {path.name: attempt(MODEL.network.intake.read, path) for path in shape_files(folder(name))}
    return {
        file: np.r_[shape.points, shape.points[:1]]
        for file, shape in shapes.items()
        if not isinstance(shape, InputError)
    }


def timed(function, *args, **kwargs):
    start = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - start


def accuracy():
    print("| Set | Method | Correlation | Near pairs | RMS error | Recall of 1, 5, 28 |")
    for name in ("mpeg7", "airfoils"):
        curves = list(read(name).values())
        rows = np.random.default_rng(0).choice(len(curves), ROWS, replace=False)
        apart = np.arange(len(curves)) != rows[:, None]
        exact = srv_distances([curves[row] for row in rows], curves, closed=True)
        methods = {
            "srv-net": MODEL.distances(curves)[rows],
            "no warping": unwarped(vertices(MODEL.polygons(curves)))[rows],
        }
        truth = exact.numpy()[apart].reshape(ROWS, -1)
        for method, matrix in methods.items():
            guess = matrix.numpy()[apart].reshape(ROWS, -1)
            if method != "srv-net":  # on the very pairs that judge it, which favours it
                guess = np.polyval(np.polyfit(guess.ravel(), truth.ravel(), 1), guess)
            scores = " | ".join(f"{value:.3f}" for value in MODEL.task.metrics(guess, truth).values())
            ranked = np.take_along_axis(truth, guess.argsort(1), 1)
            recalls = [np.mean(ranked[:, :n].min(1) == truth.min(1)) for n in (1, 5, candidates(1))]
            print(
                f"| {name} ({len(curves)}) | {method} | {scores} | {', '.join(f'{r:.0%}' for r in recalls)} |"
            )


def speed():
    """The solver's time is scaled up from a random sample of the pairs. Preparing the curves is not."""
    curves, rng = list(read("mpeg7").values()), np.random.default_rng(0)
    a, b = ([curves[k] for k in rng.permutation(len(curves))[:1000]] for _ in range(2))
    pairs = rng.integers(1000, size=(20_000, 2))
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    srv_distances(a[:4], closed=True)
    for title, others, count in (("symmetric", None, 1000 * 999 // 2), ("two sets", b, 1000 * 1000)):
        network = np.median([timed(MODEL.distances, a, others)[1] for _ in range(5)])
        fixed = timed(srv_distances, a, others, pairs[:1], closed=True)[1]
        each = (timed(srv_distances, a, others, pairs, closed=True)[1] - fixed) / len(pairs)
        solver = fixed + count * each
        print(
            f"1,000 × 1,000, {title}: srv-net {network:.2f} s, the solver {solver:.0f} s "
            f"({each * 1e3:.3f} ms a pair, {fixed:.2f} s to prepare): {solver / network:.0f}×"
        )


def shortlist():
    curves, table = read("mpeg7"), read_table(folder("mpeg7") / "labels.csv")
    labels = np.array(list(map(dict(zip(table.text("file"), table.text("label"), strict=True)).get, curves)))
    MODEL.neighbours(list(curves.values())[:4])
    for options in ({"exact": False}, {}, {"mirror": True}):
        found, seconds = timed(MODEL.neighbours, curves.values(), **options)
        right = np.mean(labels[found.indices[:, 0]] == labels)
        print(f"mpeg7, leave one out, {options}: {right:.1%} of {len(labels)} in {seconds:.1f} s")


if __name__ == "__main__":
    print(f"{torch.get_num_threads()} threads")
    for job in sys.argv[1:] or ["accuracy", "speed", "shortlist"]:
        {"accuracy": accuracy, "speed": speed, "shortlist": shortlist}[job]()
