"""The tables, the coloured cloud and the report of `shapezoo spectrum`."""

import argparse
import sys

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..geometry.files.faults import naming, writing
from ..geometry.pointcloud import SampledManifold
from .cloud_io import coloured, paint, principal_view, read_cloud
from .drawing import BLUE, grid, png, styled
from .page import Section, write_page
from .results import ResultFolder

_FILES = ("eigenvalues.csv", "modes.csv", "modes.ply", "spectrum.png", "modes.png", "report.html")


def write_spectrum(command: str, options: argparse.Namespace) -> None:
    results = ResultFolder(command, options, _FILES, [options.cloud])
    shape, manifold = read_cloud(options)
    print(
        f"{len(manifold.first):,} distinct points, on a manifold of dimension {manifold.dimension}.",
        file=sys.stderr,
    )
    with naming(options.cloud):
        spectrum = manifold.spectrum(
            options.modes, options.operator, options.method, options.kernel, options.width
        )
    values, modes, weights = spectrum.values.numpy(), spectrum.modes.numpy(), manifold.weights.numpy()
    pieces, points = manifold.pieces.numpy(), manifold.points.numpy()
    axes = list("xyz"[: shape.dim]) if shape.dim <= 3 else [f"x{k + 1}" for k in range(shape.dim)]
    parts = [""] if modes.ndim == 2 else [f"_{axis}" for axis in axes]
    names = [f"mode_{k}{part}" for k in range(len(values)) for part in parts]
    shades = modes if modes.ndim == 2 else np.linalg.norm(modes, axis=2)
    # A function's first modes are the constants on each piece.
    shown = min(len(np.unique(pieces[weights > 0])) * (modes.ndim == 2), len(values) - 1)
    rows = [{"mode": k, "eigenvalue": value} for k, value in enumerate(values.tolist())]
    with results, styled():
        results.table("eigenvalues.csv", rows)
        with writing(results.path("modes.csv")) as temporary:
            np.savetxt(
                temporary,
                np.column_stack([points, pieces, weights, modes.reshape(len(points), -1)]),
                ["%.15g"] * shape.dim + ["%.8g"] * (2 + len(names)),
                ",",
                header=",".join([*axes, "piece", "weight", *names]),
                comments="",
            )
        fields = modes if shape.dim in (2, 3) else shades
        arrays = {f"mode_{k}": fields[:, k].astype("f4") for k in range(len(values))}
        results.shape("modes.ply", coloured(shape, shades[:, shown]), **arrays)
        figures = {
            "spectrum.png": png(_staircase(values)),
            "modes.png": png(_gallery(points, values, modes, shades)),
        }
        for name, figure in figures.items():
            results.file(name, figure)
        facts = {
            "points": len(points),
            "dimension": f"{manifold.dimension} in {shape.dim}",
            "pieces": int(pieces.max()) + 1,
            "points on a rim": int(manifold.boundary.sum()),
            {1: "length", 2: "area"}.get(manifold.dimension, "volume"): float(weights.sum()),
            "noise": manifold.noise,
        }
        sections = [
            Section("", f"The operator is {options.operator}, estimated by {spectrum.method}.", [facts]),
            Section("Modes", figure=figures["modes.png"]),
            Section("Eigenvalues", figure=figures["spectrum.png"]),
            Section("", rows=rows),
        ]
        write_page(
            results.path("report.html"), f"The spectrum of {options.cloud.name}", sections, _notes(manifold)
        )


def _notes(manifold: SampledManifold) -> list[str]:
    repeats, pieces = len(manifold.index) - len(manifold.first), manifold.pieces.numpy()
    solid = np.unique(pieces[manifold.weights.numpy() > 0])
    specks = np.flatnonzero(~np.isin(pieces, solid))
    notes = []
    if repeats:
        notes.append(f"Repeated points count once: {repeats:,} rows.")
    if len(solid) > 1:
        notes.append(f"The cloud is in {len(solid)} pieces, and each mode lives on one of them.")
    if len(specks):
        notes.append(
            f"{len(specks):,} points, from point {specks[0]} on, lie in specks too small to be a manifold. "
            "Every mode is zero there."
        )
    return notes


def _staircase(values: np.ndarray) -> Figure:
    figure = Figure(figsize=(6, 3), layout="constrained")
    axes = figure.add_subplot(xlabel="mode", ylabel="eigenvalue (1 / length²)")
    axes.plot(values, "o", color=BLUE, markersize=4)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _gallery(points: np.ndarray, values: np.ndarray, modes: np.ndarray, shades: np.ndarray) -> Figure:
    """The first twelve. A vector field is coloured by its length, with arrows on the near side."""
    figure, panels = grid(
        [f"{k}: {round(v / values[-1], 9) * values[-1] if v else 0:.4g}" for k, v in enumerate(values[:12])],
        4,
    )
    view = principal_view(points)
    turn = np.linalg.lstsq(points - points.mean(0), view)[0]
    some = np.random.default_rng(0).permutation(np.flatnonzero(view[:, 2] >= -1e-6 * view.max()))[:120]
    for k, axes in enumerate(panels):
        paint(axes, view, shades[:, k])
        if modes.ndim == 3:
            arrows = modes[some, k] @ turn[:, :2] / shades[:, k].max()
            axes.quiver(*view[some, :2].T, *arrows.T, scale=16, width=0.005, pivot="mid", color="black")
    return figure
