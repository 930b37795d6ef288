"""Models of shapes."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from ...geometry import Shape, write_shape
from ...geometry.measure import sample
from ...models.model import Model
from .. import predict_shapes

UNIT = "shape"


def data_class() -> Any:
    from ...datamodules import ShapeData

    return ShapeData


def notes(module: Any, data: Any) -> list[str]:
    from ...datamodules.splits import repeats
    from ...geometry.measurements.sheet import some

    intake, task, args = data.cohort.intake, module.model.task, module.model.network.args
    train, val, test = (len(data.parts[part]) for part in ("train", "val", "test"))
    copies = len(repeats(data.cohort))
    targets, untested = data.cohort.targets, []
    if test and targets.task == "classify":
        missing = np.setdiff1d(targets.values, targets.values[data.parts["test"]])
        untested = [f"{targets.names[k]} ({np.sum(targets.values == k)})" for k in missing]
    poses = {
        "given": "Shapes are taken as they lie",
        "rigid": "Rotations are ignored",
        "mirror": "Rotations and reflections are ignored",
    }
    return [
        *data.cohort.notes,
        *[f"Left out: {copies} copies of held-out shapes."] * (copies > 0),
        f"{intake.dim}D {intake.kind}s: {train} to train on, {val} to validate and {test} to test.",
        f"Task: {task}.",
        *[f"No test shape is of these classes, so the scores say nothing of them: {some(untested)}."]
        * bool(untested),
        *([f"{poses[args['pose']]} (--model.pose overrides it)."] if "pose" in args else []),
    ]


def baselines(model: Model, data: Any, rows: np.ndarray) -> dict[str, Any]:
    from ...datamodules.splits import tuning_folds
    from ...models.baselines import Examples, baselines

    cohort = data.cohort
    examples = Examples(cohort.shape, cohort.atoms, cohort.targets.values)
    return baselines(model, examples, tuning_folds(cohort, data.parts, data.seed), data.parts["train"], rows)


def figures(outcome: Any) -> dict[str, Any]:
    from ..plots import BY_TASK

    return BY_TASK[outcome.model.task.name](outcome)


def media(outcome: Any, folder: Path) -> dict[str, Any]:
    """The confusion matrix as a chart, and a few shapes that turn."""
    import wandb

    media: dict[str, Any] = {}
    if classes := getattr(outcome.model.task, "classes", None):
        truths, guesses = [
            list(map(classes.index, labels)) for labels in (outcome.truths, outcome.predictions)
        ]
        media["confusion_matrix"] = wandb.plot.confusion_matrix(None, truths, guesses, classes)
    shown = {
        "shapes": list(map(outcome.shape, range(min(4, len(outcome.rows))))),
        "reconstructions": outcome.predictions[:4] * outcome.model.task.makes_shapes,
    }
    for name, shapes in shown.items():
        if shapes:
            media[name] = [
                wandb.Object3D(_solid(s, Path(folder, f"{name}{k}.obj"))) for k, s in enumerate(shapes)
            ]
    return media


def _solid(shape: Shape, path: Path) -> Any:
    """wandb shows OBJ surfaces and N×3 arrays, and no lines."""
    if shape.kind == "surface" and shape.n_atoms <= 50_000:
        write_shape(path, shape)
        return str(path)
    return np.pad(sample(shape, 2048).points, [(0, 0), (0, 1)])[:, :3]


def adopt(data: Any, model: Model) -> None:
    intake = model.network.intake
    data.task, data.kind, data.label = model.task.name, data.kind or intake.table, data.label or intake.label


def predict(model: Model, options: Namespace) -> None:
    predict_shapes.predict(
        model, options.files, options.out, options.embeddings, options.colour, options.format or "ply"
    )
