"""Both neural operators and two baselines on the four problems, by their mean error on the test cases.

python benchmarks/operator_accuracy.py [PROBLEM[:MODEL] ...]
"""

import json
import sys

import numpy as np
from common import WORK, folder

from shapezoo.datamodules import FieldData
from shapezoo.datamodules.problems import PROBLEMS
from shapezoo.geometry.simplices import point_volumes
from shapezoo.models import list_recipes, load_pretrained
from shapezoo.models.fields import relative_error
from shapezoo.scripts.families.fields import baselines
from shapezoo.scripts.main import main

# The operator keeps its defaults. DIMON's changes were chosen on the validation cases, and its
# steps so that it has more processor time than the operator.
TUNED = {
    "reaction": ["--model.weight_decay=0.1", "--model.steps=2200"],
    "activation": ["--trainer.max_steps=12000"],
    "airfoils": ["--model.sharpness=10", "--model.lr=8e-3", "--trainer.max_steps=11000"],
}


def source(problem):
    return folder("airfoils") if problem == "airfoils" else None


def run_folder(problem, model):
    """Trained, unless it has been. The packaged models are these same runs."""
    name = f"{model}.{problem}"
    out = WORK / ("pretrained" if name in list_recipes() else "operators") / name
    if not (out / "report.html").exists():
        words = (
            [f"--config={name}"]
            if name in list_recipes()
            else [f"--config={model}", f"--data.name={problem}"]
        )
        words += [f"--data.root={source(problem)}"] * (problem == "airfoils")
        assert (
            main(
                [
                    "fit",
                    *words,
                    *TUNED.get(problem, []) * (model == "dimon"),
                    "--wandb.mode=disabled",
                    f"--out={out}",
                ]
            )
            == 0
        )
    return out


def surface_pressure(models):
    """By length along the wall, which is patch 2."""
    data = FieldData(source("airfoils"), "airfoils")
    rows, reference = data.parts["test"].tolist(), models[0].network.reference
    transfers, pulled = list(map(data.transfers(reference, rows), rows)), data.pulled(reference, rows)
    methods = {m.network.name: list(map(m.on_mesh, transfers, m.on_reference(pulled))) for m in models}
    methods["floor: the truth there and back"] = list(
        map(models[0].on_mesh, transfers, pulled.targets.numpy())
    )
    for name, guesses in (methods | baselines(models[0], data, data.parts["test"])).items():
        errors = []
        for guess, case in zip(guesses, map(data.cohort.case, rows), strict=True):
            wall = point_volumes(case.domain.points, case.domain.facets[case.domain.labels == 2])
            errors.append(relative_error(guess["pressure"], case.fields["pressure"], wall))
        print(f"airfoils, surface pressure | {name} | {np.mean(errors):.2%}")


if __name__ == "__main__":
    for word in sys.argv[1:] or PROBLEMS:
        problem, _, only = word.partition(":")
        runs = [run_folder(problem, model) for model in ([only] if only else ["operator", "dimon"])]
        models, scores = list(map(load_pretrained, runs)), {}
        for run in reversed(runs):
            scores |= json.loads((run / "run.json").read_text())["results"]["scores"]
        seconds = {model.network.name: f"{model.about.get('cpu_seconds')} s" for model in models}
        for name, row in scores.items():
            error = row.get("error_of_disturbance", row["relative_error"])
            print(f"{problem} | {name} | {error:.2%} | {seconds.get(name, '')}")
        if problem == "airfoils" and not only:
            surface_pressure(models)
