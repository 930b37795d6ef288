"""Every classifier on every set, with the test shapes as given, remeshed, and turned as well.

    python benchmarks/leaderboard.py [--sets mpeg7 ...] [--methods svarm ...] [--seeds 0 1 2]

Each finished cell is kept under runs/benchmarks/leaderboard, so the table can be made in pieces. With no
seeds (`--seeds` alone) it only prints what there is.
"""

import argparse
import json
import logging
import time
import warnings

import numpy as np
import torch
from common import WORK, data_set, remeshed, turned
from point_networks import DGCNN, PointNet
from pytorch_lightning import Trainer, seed_everything

from shapezoo.datamodules.splits import tuning_folds
from shapezoo.geometry.batch import Atoms
from shapezoo.geometry.files import atomic_path
from shapezoo.models import SVarM, VarifoldPairs, VariGrad
from shapezoo.models.baselines import Examples, classical
from shapezoo.scripts.outcome import wilson
from shapezoo.scripts.training import set_length

SETS = ["shrec11", "mpeg7", "spines", "grapevine", "cells", "coca", "passiflora"]
MODULES = {module.network.name: module for module in (VarifoldPairs, SVarM, VariGrad, PointNet, DGCNN)}
METHODS = [*MODULES, "classical"]
CELLS = WORK / "leaderboard"


def test_shapes(data):
    rng = np.random.default_rng(0)
    given = [data.cohort.shape(row) for row in data.parts["test"]]
    changed = [remeshed(shape, rng) for shape in given]
    return {"given": given, "remeshed": changed, "turned": [turned(shape, rng) for shape in changed]}


def network_cell(method, data, tests, seed):
    seed_everything(seed, verbose=False)
    start, module = time.perf_counter(), MODULES[method]()
    quiet = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    trainer = Trainer(accelerator="cpu", check_val_every_n_epoch=0, num_sanity_val_steps=0, **quiet)
    set_length(trainer, module, data)
    trainer.fit(module, data)
    trainer.validate(module, data, verbose=False)
    model = module.export()
    facts = {"seconds": time.perf_counter() - start, "parameters": sum(p.numel() for p in model.parameters())}
    return facts | {name: model.predict(shapes) for name, shapes in tests.items()}


def classical_cell(data, tests):
    cohort, start = data.cohort, time.perf_counter()
    extra, count = [shape for shapes in tests.values() for shape in shapes], len(cohort.names)
    atoms = Atoms.stack([cohort.intake.sample(shape) for shape in extra])
    examples = Examples(
        lambda row: cohort.shape(row) if row < count else extra[row - count],
        Atoms(*map(torch.cat, zip(cohort.atoms.select(slice(None)), atoms, strict=True))),
        cohort.targets.values,
    )
    folds = tuning_folds(cohort, data.parts, data.seed)
    best = classical(examples, cohort.intake.kind, folds, data.parts["train"], count + np.arange(len(extra)))
    labels = np.array(cohort.targets.names)[best.predictions].reshape(len(tests), -1).tolist()
    return {"seconds": time.perf_counter() - start, "choice": best.name} | dict(
        zip(tests, labels, strict=True)
    )


def fill(sets, methods, seeds):
    for name in sets:
        paths = {
            (m, s): CELLS / f"{name}.{m}.{s}.json" for m in methods for s in seeds if m in MODULES or s == 0
        }
        if missing := {cell: path for cell, path in paths.items() if not path.exists()}:
            data = data_set(name)
            tests, targets = test_shapes(data), data.cohort.targets
            truth = [targets.names[k] for k in targets.values[data.parts["test"]]]
        for (method, seed), path in missing.items():
            cell = (
                network_cell(method, data, tests, seed) if method in MODULES else classical_cell(data, tests)
            )
            with atomic_path(path) as temporary:
                temporary.write_text(json.dumps(cell | {"truth": truth}))
            print(row(name, method), flush=True)


def row(name, method):
    cells = [json.loads(path.read_text()) for path in sorted(CELLS.glob(f"{name}.{method}.*.json"))]
    if not cells:
        return None

    def agreement(first, second):
        return float(np.mean([np.equal(cell[first], cell[second]) for cell in cells]))

    def interval(condition):
        share = agreement(condition, "truth")
        low, high = wilson(share, len(cells[0]["truth"]))
        return f"{100 * share:.1f} ({100 * low:.0f}–{100 * high:.0f})"

    title = method + (f", {len(cells)} seeds" if len(cells) > 1 else "")
    columns = [
        f"{name} ({len(cells[0]['truth'])})",
        cells[0].get("choice", title),
        interval("given"),
        f"{100 * agreement('remeshed', 'truth'):.1f}",
        interval("turned"),
        f"{100 - 100 * agreement('given', 'remeshed'):.1f}",
        f"{cells[0]['parameters'] / 1000:.0f}k" if "parameters" in cells[0] else "",
        f"{np.mean([cell['seconds'] for cell in cells]):.0f}",
    ]
    return f"| {' | '.join(columns)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    parser.add_argument("--seeds", nargs="*", type=int, default=[0])
    options = parser.parse_args()
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", module="pytorch_lightning")
    fill(options.sets, options.methods, options.seeds)
    titles = [
        "Set (test shapes)",
        "Method",
        "As given",
        "Remeshed",
        "Turned too",
        "Changed",
        "Parameters",
        "Seconds",
    ]
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")
    print(*filter(None, (row(name, method) for name in options.sets for method in METHODS)), sep="\n")


if __name__ == "__main__":
    main()
