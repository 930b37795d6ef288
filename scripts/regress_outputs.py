"""The folder that `shapezoo regress` writes."""

import json
import sys
from collections import defaultdict
from dataclasses import asdict
from statistics import median

import torch

from ..geometry.measurements import Measurements
from ..geometry.measurements.sheet import some
from .drawing import png, styled
from .manifold_plots import shape_figure, track_figures
from .regress_tables import Fit, Row, Tables
from .results import ResultFolder

_TABLES = ("fit", "curve", "predictions", "derivatives", "summary", "procrustes", "scores")
_FIGURES = ("fit", "derivatives", "residuals", "tensors", "shapes")
FILES = [*(f"{name}.csv" for name in _TABLES), *(f"{name}.png" for name in _FIGURES), "summary.json"]


def note(data: Measurements, text: str) -> None:
    data.notes.append(text)
    print(text, file=sys.stderr)


def write_results(folder: ResultFolder, data: Measurements, by: str | None, fits: list[Fit]) -> None:
    maker, summary, figures = Tables(data, by), Row(), Row()
    tables: dict[str, list[Row]] = defaultdict(list)
    with styled():
        if data.inputs:
            for fit in fits:
                for name, rows in maker.of_fit(fit).items():
                    tables[name] += rows
            summary["fits"] = tables["summary"]
            figures |= track_figures(data.inputs, data.values, [fit.track for fit in fits])
        if data.values.kind == "landmarks":
            tables |= maker.of_shapes()
            summary["variance_shares"] = (maker.pca.variances / maker.pca.variances.sum()).tolist()
            figures["Shapes"] = shape_figure(data.values, data.y, data.names)
            _name_odd_shapes(data, maker.pca.mean)
        pictures = {f"{title.lower()}.png": png(figure) for title, figure in figures.items()}
    files = [*(f"{name}.csv" for name in tables), *pictures, "summary.json"]
    summary |= {"observations": len(data.y), "notes": data.notes, "files": files}
    summary |= {"values": asdict(data.values), "inputs": data.inputs and asdict(data.inputs)}
    with folder:
        for name, content in {"summary.json": json.dumps(summary, indent=1).encode(), **pictures}.items():
            folder.file(name, content)
        for name, rows in tables.items():
            folder.table(f"{name}.csv", rows)
    if shares := summary.get("variance_shares"):
        print("Shape variance:", ", ".join(f"PC{k} {share:.1%}" for k, share in enumerate(shares[:4], 1)))
    if fits:
        print(_headline(fits))
    print(f"Wrote {', '.join(files)} to {folder.root}")


def _name_odd_shapes(data: Measurements, mean: torch.Tensor) -> None:
    manifold, mirror = data.values.manifold(), torch.tensor([-1.0, 1, 1])[: data.y.shape[2]]
    distances = manifold.distance(mean, data.y)
    flipped = 2 * manifold.distance(mean, data.y * mirror) + 1e-6 < distances
    remote = (distances > 7 * distances.median() + 1e-6) & ~flipped
    for odd, text in (
        (flipped, "Mirror images of the mean shape, which count as other shapes"),
        (remote, "Far from all the other shapes, perhaps by a mistyped landmark"),
    ):
        if odd.any():
            note(data, f"{text}: {some([data.names[row] for row in odd.nonzero()], 30)}.")


def _headline(fits: list[Fit]) -> str:
    facts = fits[0].facts
    model = "Spline" if facts["model"] == "spline" else f"Polynomial of order {facts['order']}"
    scores = [fit.facts["r2"] for fit in fits if fit.facts["r2"] is not None]
    if not scores:
        return "The values do not vary, so there is no R²."
    if len(fits) > 1:
        spread = f"{median(scores):.4f}, from {min(scores):.4f} to {max(scores):.4f}"
        return f"{model} through each of {len(fits)} tracks: median R² {spread}"
    test = f", p = {facts['p']:.3g} ({facts['permutations']} permutations)" if "p" in facts else ""
    return f"{model} through {len(fits[0].rows):,} observations: R² = {scores[0]:.4f}{test}"
