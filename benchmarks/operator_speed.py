"""Milliseconds for a new case on one core: the solver, the network alone, and all that `predict` does.

python benchmarks/operator_speed.py [PROBLEM ...]      after operator_accuracy.py
"""

import sys
import time
from itertools import islice

import numba
import numpy as np
import torch
from operator_accuracy import run_folder, source
from threadpoolctl import threadpool_limits

from shapezoo.datamodules.problems import PROBLEMS
from shapezoo.geometry.files.meshes import Mesh
from shapezoo.geometry.pullback import Pulled, Transfer
from shapezoo.models import load_pretrained

BATCH = 64


def milliseconds(function, items):
    """The median, which leaves out what a first call compiles."""
    times = []
    for item in items:
        start = time.perf_counter()
        function(item)
        times.append(time.perf_counter() - start)
    return 1000 * np.median(times)


def measure(problem):
    model = load_pretrained(run_folder(problem, "operator"))
    intake, reference = model.network.intake, model.network.reference
    drafts = list(islice(PROBLEMS[problem].drafts(np.random.default_rng(1), source(problem)), 7))
    given = [(draft.mesh, {name: draft.columns[name] for name in intake.parameters}) for draft in drafts]
    cases = [intake.case(Mesh.of(draft.mesh), solved=False) for draft in drafts]
    placed = [(case, reference.place(case.domain)) for case in cases]
    numbers = np.array([list(values.values()) for _, values in given])
    pulled = Pulled.stack([Transfer(intake, reference, *pair).pulled() for pair in placed], numbers)

    def unregistered(pair):
        transfer = Transfer(intake, reference, *pair)
        model.on_mesh(transfer, model.on_reference(Pulled.stack([transfer.pulled()], numbers[:1]))[0])

    times = {
        "solver": milliseconds(lambda draft: draft.solve(), drafts),
        "network, in batches": milliseconds(model.on_reference, [pulled.select(np.arange(BATCH) % 7)] * 20)
        / BATCH,
        "network, one case": milliseconds(model.on_reference, [pulled.select([k % 7]) for k in range(60)]),
        "with interpolation": milliseconds(unregistered, placed),
        "with registration and checks": milliseconds(lambda pair: model.solve(*pair), given),
    }
    print(
        problem, *(f"{name} {ms:.3g} ({times['solver'] / ms:.3g}×)" for name, ms in times.items()), sep=" | "
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    numba.set_num_threads(1)
    with threadpool_limits(1):
        for name in sys.argv[1:] or PROBLEMS:
            measure(name)
