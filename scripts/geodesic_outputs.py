"""The work of `shapezoo geodesic`: its tables, coloured clouds and plot."""

import argparse
import warnings
from itertools import product
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from ..geometry import InputError
from ..geometry.files.faults import naming
from ..geometry.files.graphs import read_distances
from ..geometry.pointcloud import SampledManifold
from ..geometry.pointcloud.embedding import MOST_UNKNOWNS
from ..geometry.progress import with_progress
from .cloud_io import coloured, paint, principal_view, read_cloud
from .drawing import ORANGE, png, styled
from .page import Section, write_page
from .results import ResultFolder

_MOST_IN_MATRIX = 5000
_MOST_SHOWN = 20


def measure_geodesics(command: str, options: argparse.Namespace) -> None:
    shape, cloud = read_cloud(options)
    default = ["0"] if options.to or not (options.matrix or options.embed) else []
    sources, ends = _rows(cloud, options.source or default), _rows(cloud, options.to or [])
    among = (
        list(range(len(cloud.points))) if options.matrix == ["all"] else _rows(cloud, options.matrix or [])
    )
    if len(among) > _MOST_IN_MATRIX:
        raise InputError(f"--matrix takes at most {_MOST_IN_MATRIX} points, not {len(among)}: name some")
    graph = options.embed and read_distances(options.embed, MOST_UNKNOWNS // cloud.dim)
    names = ["report.html", "geodesic.png", *(f"from_{source}.ply" for source in sources)]
    optional = {"distances.csv": sources, "paths.csv": ends, "matrix.csv": among, "nodes.csv": graph}
    names += [name for name, asked in optional.items() if asked]
    folder = ResultFolder(command, options, names, filter(None, [options.cloud, options.embed]))

    notes, sections, marked = [], [], cloud.points[among].numpy()
    if graph:
        with warnings.catch_warnings(record=True, action="always") as caught, naming(options.embed):
            marked = cloud.embed(graph[1]).numpy()
        notes += [f"Warning: {warning.message}" for warning in caught or []]
    matrix = cloud.distance_matrix(among).numpy() if among else np.empty((0, 0))
    fields = cloud.distances(sources).numpy() if sources else np.empty((0, len(cloud.points)))
    if pieces := int(cloud.pieces.max()):
        notes.append(
            f"The cloud is in {pieces + 1} pieces. Between them, distances are inf and there is no path."
        )
    joined = [(a, b) for a, b in product(sources, ends) if np.isfinite(fields[sources.index(a), b])]
    paths = {pair: cloud.path(*pair).numpy() for pair in with_progress(joined, "Paths")}

    with folder, styled():
        if sources:
            columns = {f"from_{source}": field for source, field in zip(sources, fields, strict=True)}
            folder.table(
                "distances.csv", _table({"point": range(len(cloud.points))}, shape.points.numpy(), columns)
            )
            for name, field in columns.items():
                folder.shape(f"{name}.ply", coloured(shape, field), distance=field)
        if paths:
            folder.table("paths.csv", (row for pair, path in paths.items() for row in _path_rows(pair, path)))
        if ends:
            lengths = [
                {"from": a, "to": b, "distance": f"{fields[sources.index(a), b]:.6g}"}
                for a, b in product(sources, ends)
            ]
            sections.append(Section("Paths", "Their points are in paths.csv.", lengths[:_MOST_SHOWN]))
            print(*("{from} to {to}: {distance}".format_map(row) for row in lengths), sep="\n")
        if among:
            rows = zip(among, matrix, strict=True)
            keys = list(map(str, among))
            folder.table(
                "matrix.csv", ({"point": k} | dict(zip(keys, row.tolist(), strict=True)) for k, row in rows)
            )
        if graph:
            misfit = _misfits(graph[1], cloud.distance_matrix(marked).numpy())
            folder.table("nodes.csv", _table({"node": graph[0]}, marked, {"misfit": misfit}))
            text = f"Half of the {len(marked)} nodes miss their distances by under {np.median(misfit):.3g}"
            sections.append(Section("Graph", f"{text} (root mean square). See nodes.csv."))
        figure = png(_figure(cloud.points.numpy(), sources, fields, list(paths.values()), marked))
        folder.file("geodesic.png", figure)
        text = f"{len(cloud.points):,} points on a manifold of dimension {cloud.dim}, from both sides."
        sections.insert(0, Section("The cloud", text, figure=figure))
        write_page(folder.path("report.html"), f"Geodesics on {options.cloud.name}", sections, notes)


def _rows(cloud: SampledManifold, typed: list[str]) -> list[int]:
    """Without repeats."""
    count, size = cloud.points.shape

    def row(text: str) -> int:
        if text.isdecimal():
            if int(text) >= count:
                raise InputError(f"there is no point {text}: they are numbered from 0 to {count - 1}")
            return int(text)
        try:
            place = cloud.checked([[float(part) for part in text.split(",")]])
        except ValueError:
            raise InputError(
                f"{text!r} is neither a point's number nor the {size} coordinates of a place on the cloud"
            ) from None
        return int((cloud.points - place).norm(dim=1).argmin())

    return list(dict.fromkeys(map(row, typed)))


def _table(before: dict[str, Any], points: np.ndarray, after: dict[str, Any]) -> Any:
    size = points.shape[1]
    axes = "xyz"[:size] if size <= 3 else [f"x{k + 1}" for k in range(size)]
    columns = before | dict(zip(axes, points.T, strict=True)) | after
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _path_rows(pair: tuple[int, int], path: np.ndarray) -> Any:
    along = np.append(0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum())
    return _table({"from": [pair[0]] * len(path), "to": [pair[1]] * len(path)}, path, {"along": along})


def _misfits(given: np.ndarray, found: np.ndarray) -> np.ndarray:
    given = np.where(np.isnan(given), given.T, given)
    known = np.isfinite(given) & ~np.eye(len(given), dtype=bool)
    misses = np.subtract(found, given, where=known, out=np.zeros_like(found))
    return np.sqrt((misses**2).sum(1) / known.sum(1).clip(1))


def _figure(
    points: np.ndarray, sources: list[int], fields: np.ndarray, paths: list[np.ndarray], marked: np.ndarray
) -> Figure:
    """The distance from the nearest source. Lines and marks are drawn through the cloud."""
    parts = [points, marked, *paths]
    view, marks, *lines = np.split(principal_view(np.vstack(parts)), np.cumsum([len(p) for p in parts[:-1]]))
    values = fields.min(0, initial=np.inf)
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    panels = figure.subplots(1, 2)
    for axes, side, title in zip(panels, (1, -1), ("Front", "Back"), strict=True):
        turn = np.array([side, 1, side])
        paint(axes, view * turn, values)
        for line in lines:
            axes.plot(*(line * turn)[:, :2].T, color=ORANGE, linewidth=0.6, linestyle=":")
            axes.plot(*np.where(side * line[:, 2:] >= 0, line * turn, np.nan)[:, :2].T, color=ORANGE)
        for spots, marker, size in (marks[:: 1 + len(marks) // 500], "o", 14), (view[sources], "*", 130):
            faces = np.where(side * spots[:, 2] >= 0, ORANGE, "none")
            axes.scatter(
                *(spots * turn)[:, :2].T, size, faces, marker=marker, edgecolors="k", linewidths=0.5, zorder=3
            )
        axes.set_title(title)
        axes.set_axis_off()
    if sources:
        scale = ScalarMappable(Normalize(0, values[np.isfinite(values)].max()), "viridis")
        figure.colorbar(scale, ax=panels, shrink=0.7, label="distance from the nearest source")
    return figure
