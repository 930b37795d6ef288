"""Train the packaged models from their recipes, and write their cards and the outputs that the tests pin.

python benchmarks/pretrain.py [NAME ...]
"""

import json
import subprocess
import sys

from common import ROOT, WORK

from shapezoo.datamodules.public import MANIFEST
from shapezoo.models import list_recipes, load_pretrained, save_model
from shapezoo.models.catalogue import PRETRAINED
from shapezoo.scripts.outcome import shown

sys.path.append(str(ROOT / "tests"))
from helpers import pinned_outputs

# For each data set: what its models do, and what a user has to know before trusting one.
SETS = {
    "digits": (
        "the digit, from its outline",
        "The outlines are grey-level contours of 8×8 images, upright and with y up, in quarters of a "
        "pixel. Writers are not recorded, so the same ones may be on both sides of the split.",
    ),
    "coca": (
        "8 types of coca and its wild relatives, from a leaf's outline",
        "The outlines are aligned and scaled by Procrustes analysis, and the model takes their size into "
        "account. Plants are not recorded, so leaves of one plant may be on both sides of the split.",
    ),
    "cells": (
        "3 treatments of osteosarcoma cells, from a cell's outline",
        "The outlines follow the pixels of one laboratory's images of two mouse cell lines. Their roughness "
        "counts, so smoothed outlines or another resolution will mislead the model.",
    ),
    "passiflora": (
        "40 species of Passiflora, from a leaf's outline",
        "The outlines are smooth, being rebuilt from 20 Fourier harmonics, and are scaled to one size. They "
        "include juvenile leaves, which look alike across species. The split is by plant.",
    ),
    "hippocampus": (
        "a 400-vertex template fitted to a hippocampus",
        "The surfaces come from 1 mm masks of the head and body together. The error is in millimetres. The "
        "template is a sphere, so cavities and islands are left out, and correspondence has not been checked "
        "against anatomical landmarks. It is not for clinical use.",
    ),
}

CARD = """# {name}

{summary}. It takes {intake.dim}D {intake.kind}s, and has {parameters:,} parameters.

```
shapezoo predict {name} FILES{out}
shapezoo fit --config {name}    # trains it again
```

| On {shapes} test shapes | {metrics} |
|---|{rules}
{rows}

**Data.** {credit}.

**Licence.** Of the data, which the weights derive from: {licence}.

**Limits.** {limits}
"""


def package(name):
    out, data = WORK / "pretrained" / name, name.partition(".")[2]
    subprocess.run(
        [sys.executable, "-m", "shapezoo.scripts", "fit", "--config", name, "--out", out], check=True
    )
    model, results = load_pretrained(out), json.loads((out / "run.json").read_text())["results"]
    (summary, limits), headline, scores = SETS[data], model.task.headline, model.about["scores"]
    result = f"test {headline.replace('_', ' ')} {shown(headline, scores[headline])}"
    credits = {key: MANIFEST[data][key] for key in ("credit", "licence")}
    model.about |= {"summary": summary, "result": result, **credits}
    save_model(model, PRETRAINED / name)
    card = CARD.format(
        name=name,
        summary=f"Predicts {summary}",
        intake=model.network.intake,
        parameters=results["parameters"],
        out=" --out FOLDER" * model.task.makes_shapes,
        shapes=model.about["shapes"],
        metrics=" | ".join(metric.replace("_", " ") for metric in scores),
        rules="---|" * len(scores),
        rows="\n".join(
            f"| {method} | {' | '.join(shown(*item) for item in row.items())} |"
            for method, row in results["scores"].items()
        ),
        limits=limits,
        **credits,
    )
    (PRETRAINED / name / "README.md").write_text(card, "utf-8")
    pins = ROOT / "tests" / "models" / "pinned" / f"{name}.json"
    pins.parent.mkdir(exist_ok=True)
    pins.write_text(json.dumps(pinned_outputs(model)) + "\n")


if __name__ == "__main__":
    for name in sys.argv[1:] or [name for name in list_recipes() if "." in name]:
        package(name)
