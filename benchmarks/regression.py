"""The Eells network beside the same network under other penalties, and beside the classical solvers.

python benchmarks/regression.py [known] [storms] [camera] [tensors]

Each fit is kept in runs/benchmarks/regression, so a second run only prints the tables.
"""

import json
import logging
import math
import sys
import time
import warnings

import numpy as np
import torch
from common import DATA, WORK
from known_maps import PROBLEMS
from pytorch_lightning import Trainer
from scipy.spatial import KDTree

from shapezoo.datamodules import TableData
from shapezoo.geometry.manifolds import SPD, Euclidean, Rotations, Sphere
from shapezoo.geometry.measurements import read_measurements
from shapezoo.geometry.regression import fit_spline
from shapezoo.models import Eells

QUIET = dict.fromkeys(
    ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
)


def trained(module, domain, target, x, y):
    data = TableData.from_arrays(x, y, target, domain, test_share=0)
    Trainer(max_epochs=-1, num_sanity_val_steps=0, accelerator="cpu", **QUIET).fit(module, data)
    return module.export()


def network(kind=Eells, **settings):
    return lambda domain, target, x, y, places: trained(kind(**settings), domain, target, x, y).predict(
        places
    )


class Relaxing(Eells):
    """Weight decay in the energy's place: it falls with each epoch, and cross-validation picks the epoch."""

    @property
    def _start(self):
        return float(self.model.network.reach) / 2

    def weight(self, epoch):
        return 0.0

    def training_step(self, batch, batch_idx):
        squares = sum(parameter.square().sum((1, 2)) for parameter in self.parameters()).mean()
        return super().training_step(batch, batch_idx) + self._length**4 * squares / self.model.task.variance


class Decayed(Eells):
    """No energy. Every member sees all the data, under a weight decay of its own."""

    def on_train_start(self):
        super().on_train_start()
        self._shares.fill_(1)
        self.model.network.direct.data[1:] = self.model.network.direct.data[0]

    def training_step(self, batch, batch_idx):
        squares = sum(parameter.square().sum((1, 2)) for parameter in self.parameters())
        return super().training_step(batch, batch_idx) + (torch.logspace(-8, -1, 8) * squares).mean()


def decayed(domain, target, x, y, places):
    """The predictions under all eight decays. The best is picked with the truth, which no tuning can beat."""
    model = trained(Decayed(weight=0, folds=7), domain, target, x, y)
    with torch.no_grad():
        return model.task.points(model.network(model.network.scaled(places)))


def spline(domain, target, x, y, places):
    return fit_spline(target, x, y, domain=domain)(places)


def geodesic(domain, target, x, y, places):
    """Between the two neighbours on a line; in space, the 6 nearest by inverse squared distance."""
    if domain.dim == 1:
        k = torch.searchsorted(x[:, 0].contiguous(), places[:, 0].contiguous()).clamp(1, len(x) - 1)
        share = target.scalar(((places - x[k - 1]) / (x[k] - x[k - 1]))[:, 0])
        return target.exp(y[k - 1], share * target.log(y[k - 1], y[k]))
    gaps, near = KDTree(x).query(places, 6)
    return torch.stack([target.mean(y[rows], gap**-2.0) for gap, rows in zip(gaps, near, strict=True)])


def coordinatewise(data):
    """A flat spline through the file's numbers, with quaternions' signs and longitudes made continuous."""

    def fit(domain, target, x, y, places):
        quantity = data.values
        numbers = quantity.numbers(y, quantity.numbers(y[:1]))
        smoothed = fit_spline(Euclidean(numbers.shape[1]), x, numbers)(places).numpy()
        return target.project(
            torch.from_numpy(quantity._kind.decode(smoothed, data.sheet.take([0] * len(places)))[0])
        )

    return fit


METHODS = {
    "Eells": network(),
    "harmonic": network(penalty="harmonic"),
    "weight decay": network(Relaxing),
    "best decay": decayed,
    "no penalty": network(weight=0, folds=0),
    "spline": spline,
}


def scored(key, method, domain, target, x, y, places, truth):
    path = WORK / "regression" / f"{key}.json"
    if not path.exists():
        start = time.process_time()
        choices = target.distance(truth, method(domain, target, x, y, places)).reshape(-1, len(truth))
        distances = choices[choices.square().mean(1).argmin()]
        found = {"rms": distances.square().mean().sqrt(), "median": distances.median()}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            json.dumps({k: float(v) for k, v in found.items()} | {"seconds": time.process_time() - start})
        )
    return json.loads(path.read_text())


def row(title, results, factor=1, score="rms"):
    """The mean over the repeats, and the longest fit of the Eells network."""
    means = [factor * np.mean([result[score] for result in repeats]) for repeats in results.values()]
    longest = max(result["seconds"] for result in results["Eells"])
    print(f"| {title} | {' | '.join(f'{mean:.3g}' for mean in means)} | {longest:.0f} |", flush=True)


def known():
    print("| Map |", " | ".join(METHODS), "| Seconds |")
    for title, problem in PROBLEMS.items():
        results = {name: [] for name in METHODS}
        for seed in range(10):
            x, y, places = problem.sample(seed)
            for name, method in METHODS.items():
                arguments = problem.domain, problem.target, x, y, places, problem.truth(places)
                results[name].append(scored(f"{title} {name} {seed}", method, *arguments))
        row(f"{title} ({problem.count})", results)


def held_out(title, data, target, splits, factor):
    methods = METHODS | {"geodesic": geodesic, "coordinate-wise": coordinatewise(data)}
    domain, x, y = Euclidean(data.x.shape[1]), data.x, data.y
    results = {
        name: [
            scored(f"{title} {name} {k}", method, domain, target, x[train], y[train], x[test], y[test])
            for k, (train, test) in enumerate(splits)
        ]
        for name, method in methods.items()
    }
    print("| Data |", " | ".join(methods), "| Seconds |")
    for score in ("rms", "median"):
        row(f"{title}, {score}", results, factor, score)


def thinned(rows, stride):
    train = np.union1d(rows[::stride], rows[-1:])
    return train, np.setdiff1d(rows, train)


def storms():
    """The first 10 storms of at least 40 fixes. Every fourth fix, about one a day, is given. In km."""
    data = read_measurements(DATA / "files" / "atlantic_2000_2015.csv")
    tracks = [np.flatnonzero(np.array(data.groups) == name) for name in dict.fromkeys(data.groups)]
    held_out("storms", data, Sphere(2), [thinned(rows, 4) for rows in tracks if len(rows) >= 40][:10], 6371)


def camera():
    """Every 50th pose is given. In degrees."""
    data = read_measurements(DATA / "files" / "fr2_desk_groundtruth.txt", values=["qx", "qy", "qz", "qw"])
    held_out("camera", data, Rotations(3), [thinned(np.arange(len(data.x)), 50)], 180 / math.pi)


def tensors():
    """A random half of the positive definite tensors is given."""
    data = read_measurements(DATA / "files" / "tensors_ols.csv", inputs=["i", "j", "k"], drop_invalid=True)
    held_out(
        "tensors", data, SPD(3), [np.array_split(np.random.default_rng(0).permutation(len(data.x)), 2)], 1
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    parts = {part.__name__: part for part in (known, storms, camera, tensors)}
    for name in sys.argv[1:] or parts:
        parts[name]()
