"""Models of the distances between curves."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...geometry import BadFiles, InputError
from ...geometry.cases import attempt, shared
from ...geometry.files import write_table
from ...geometry.ranks import rank
from ...models.curves import CurveModel, apart
from ..paths import input_paths
from ..predictions import refuse_overwriting, table_at

UNIT = "curve"
_LISTED = 5  # neighbours in a row of predictions
_CALIBRATING = 20  # pools


def data_class() -> Any:
    from ...datamodules import CurveData

    return CurveData


def notes(module: Any, data: Any) -> list[str]:
    train, val, test = (len(data.parts[part]) for part in ("train", "val", "test"))
    pairs = sum(len(rows) * (len(rows) - 1) // 2 for rows in data.deal("train"))
    return [
        *data.cohort.notes,
        f"Closed curves: {train} to train on, {val} to validate and {test} to test.",
        f"Task: {module.model.task}, from {pairs:,} pairs. No pair has its curves in two parts.",
    ]


def baselines(model: CurveModel, data: Any, rows: np.ndarray) -> dict[str, list[Any]]:
    """The line is fitted to training pairs."""
    train = data.pools("train")[:_CALIBRATING]
    x = np.concatenate([apart(unwarped(pool.points)).ravel() for pool in train])
    y = np.concatenate([apart(pool.distances).ravel() for pool in train])
    slope, offset = np.linalg.lstsq(np.c_[x, np.ones_like(x)], y)[0]
    found: dict[int, np.ndarray] = {}
    for pool in data.pools("val" if rows[0] in data.parts["val"] else "test"):
        found |= zip(pool.rows.tolist(), apart(unwarped(pool.points)), strict=True)
    return {"no warping (linearly calibrated)": [slope * found[row] + offset for row in rows]}


def unwarped(points: Tensor) -> Tensor:
    """N×N SRV distances with the best rotation and starting vertex, but with both curves by arc length."""
    steps = torch.view_as_complex(points.roll(-1, 1) - points)
    spectra = torch.fft.fft(steps.sgn() * steps.abs().sqrt())
    cosines = [torch.fft.ifft(spectrum * spectra.conj()).abs().amax(1) for spectrum in spectra]
    return torch.stack(cosines).clamp(max=1).acos()


def figures(outcome: Any) -> dict[str, Any]:
    from matplotlib.figure import Figure

    from ..drawing import BLUE, ORANGE, draw, grid

    truths, guesses = np.concatenate(outcome.truths), np.concatenate(outcome.predictions)
    shown = slice(None, None, 1 + len(truths) // 20_000)
    pairs = Figure(figsize=(4.2, 4), layout="constrained")
    axes = pairs.subplots()
    axes.scatter(truths[shown], guesses[shown], s=4, color=BLUE, alpha=0.3, linewidths=0)
    axes.axline((0, 0), slope=1, color=ORANGE, linewidth=1)
    axes.set(xlabel="the solver's distance, radians", ylabel="the network's", aspect="equal")

    cohort, pool = outcome.data.cohort, outcome.data.pools(outcome.part)[0]
    codes = outcome.model.encode(pool.points)
    estimates = outcome.model.compare(codes, codes).fill_diagonal_(torch.inf)
    cells = [
        (j, f"{estimates[i, j]:.2f} ({pool.distances[i, j]:.2f})" if i != j else "")
        for i in range(0, len(estimates), -(-len(estimates) // 4))
        for j in [i, *estimates[i].argsort()[:-1][:_LISTED].tolist()]
    ]
    titles = [f"{cohort.names[pool.rows[j]]}\n{text}" for j, text in cells]
    gallery, panels = grid(titles, min(len(estimates), _LISTED + 1))
    for axes, (j, text) in zip(panels, cells, strict=True):
        draw(axes, cohort.shape(pool.rows[j]), BLUE if text else ORANGE)
    return {
        "Held-out pairs": pairs,
        "Nearest curves by the network, with its distance (the solver's)": gallery,
    }


def media(outcome: Any, folder: Path) -> dict[str, Any]:
    return {}


def adopt(data: Any, model: CurveModel) -> None:
    data.label = data.label or model.network.intake.label


def predict(model: CurveModel, options: Namespace) -> None:
    """Each file's nearest neighbours among the others. A bad file is named at the end, and is left out."""
    out = table_at(options.out)
    if options.embeddings or options.colour or options.format:
        raise InputError("this model compares curves: it has no embeddings, colours or formats")
    paths = input_paths(options.files, out)
    refuse_overwriting(paths, out)
    read = dict(zip(paths, shared(lambda path: attempt(model.polygon, path), paths, "Reading"), strict=True))
    if rank():
        return
    polygons = {path: found for path, found in read.items() if not isinstance(found, InputError)}
    failures = {str(path): str(read[path]).removeprefix(f"{path}: ") for path in read if path not in polygons}
    if len(names := list(polygons)) > 1:
        found = model.neighbours(list(polygons.values()), min(_LISTED, len(names) - 1), exact=False)
        titles = [
            ("prediction", "distance"),
            *((f"neighbour_{k}", f"distance_{k}") for k in range(2, _LISTED + 1)),
        ]
        write_table(
            out,
            (
                {"file": name}
                | {
                    title: cell
                    for pair, j, distance in zip(titles, indices, distances, strict=False)
                    for title, cell in zip(pair, (names[j], round(distance, 4)), strict=True)
                }
                for name, indices, distances in zip(names, *(part.tolist() for part in found), strict=True)
            ),
        )
    if failures:
        raise BadFiles(failures)
    if len(names) < 2:
        raise InputError(
            "this model finds each curve's nearest neighbours among the others: give two or more"
        )
