"""`svarm` regressing the rotation of hippocampi, which lie alike in their scans.

python benchmarks/rotations.py

Each subject is turned at random several times, and stays on one side of the split.
"""

import math

import numpy as np
from common import WORK
from scipy.spatial.transform import Rotation

from shapezoo.datamodules import ShapeData
from shapezoo.geometry import write_shape
from shapezoo.geometry.files import write_table
from shapezoo.geometry.remesh import remesh
from shapezoo.models import load_pretrained
from shapezoo.scripts.main import main

SUBJECTS, TURNS = 100, 20


def rows(root):
    cohort, rng = ShapeData(name="hippocampus").cohort, np.random.default_rng(0)
    for subject in range(SUBJECTS):
        shape = remesh(cohort.shape(subject), 150)
        for k, turn in enumerate(Rotation.random(TURNS, random_state=rng)):
            write_shape(
                root / f"{subject}_{k}.ply", shape.with_points(turn.apply(shape.points.double().numpy()))
            )
            quaternion = dict(zip(("qx", "qy", "qz", "qw"), turn.as_quat().tolist(), strict=True))
            yield {"file": f"{subject}_{k}.ply", "group": subject, **quaternion}


if __name__ == "__main__":
    root, out = WORK / "data" / "turned", WORK / "rotations"
    if not (root / "labels.csv").exists():
        write_table(root / "labels.csv", list(rows(root)))
    data = [f"--data.root={root}", "--data.task=manifold", "--data.target=[qw,qx,qy,qz]"]
    main(["fit", "--config=svarm", *data, f"--out={out}", "--wandb.mode=disabled"])
    print(
        {name: f"{math.degrees(value):.1f}°" for name, value in load_pretrained(out).about["scores"].items()}
    )
