"""The work of `shapezoo register`, and the folder that it writes."""

import argparse
import sys
from pathlib import Path

import numpy as np
from torch import Tensor

from ..geometry import InputError, Shape, read_shape
from ..geometry.atoms import atoms
from ..geometry.files import check_format, is_coordinate_table
from ..geometry.intake import form
from ..geometry.lddmm import Match
from ..geometry.lddmm.checks import turns_cells_over
from ..geometry.matching.result import Registration
from ..geometry.proximity import distances_to
from . import matching, metrics
from .landmarks import read_landmarks
from .page import Colours, Section, scene, write_page
from .paths import output_paths
from .results import ResultFolder

_ERROR = "The error is the mean gap that is left, over the target's diameter."
_JACOBIAN = " A positive least Jacobian means that space is not folded."


def register_files(command: str, options: argparse.Namespace) -> None:
    source, target = _pair(options)
    options.carry = list(dict.fromkeys(options.carry))
    landmarks, notes = read_landmarks(options.landmarks, [source, target]) if options.landmarks else ([], [])
    carried = [read_shape(path, label=options.label, dim=source.dim) for path in options.carry]
    solid = any(shape.kind == "domain" and shape.dim == 3 for shape in (source, target, *carried))
    suffix = options.format or ("vtu" if solid else "vtp")
    for shape in (source, target, *carried):
        check_format(suffix, shape)
    path = [f"path/{k:03}.{suffix}" for k in range(options.frames)]
    moved = (
        [p.as_posix() for p in output_paths(options.carry, Path("carried"), suffix).values()]
        if carried
        else []
    )
    warped, aligned = f"warped.{suffix}", f"aligned_target.{suffix}"
    names = [warped, aligned, *path, *moved, "match.safetensors", "summary.csv", "report.html"]
    inputs = [options.source, options.target, *(options.landmarks or ()), *options.carry]
    folder = ResultFolder(command, options, names, inputs)

    settings = matching.settings(options) | ({"landmarks": tuple(landmarks)} if landmarks else {})
    try:
        match = metrics.function(options.metric, "register", settings)(source, target)
    except InputError as error:
        raise InputError(matching.as_flags(str(error))) from None
    times = np.linspace(0, options.until, options.frames).tolist()
    frames = {f"{time:.6g}": match.posed(match.moved(time)) for time in times}
    start, end = match.posed(match.source), match.warped
    gaps = distances_to(target, end.points.double().numpy())
    row = {"source": options.source, "target": options.target} | match.summary()
    if isinstance(match, Match):
        row["sigma"] = match.sigma
        field, measure, ratios = "jacobian", "volumes", match.flow.jacobian(source.points).det()
    else:
        field, measure = "stretch", "lengths" if source.kind == "curve" else "areas"
        ratios = _stretch(start, end)
    advice = matching.as_flags(match.advice)
    notes += [advice] if advice else []
    torn = [str(p) for p, s in zip(options.carry, carried, strict=True) if turns_cells_over(match.flow, s)]
    notes += [f"Cells of {name} are turned inside out: mesh it finer, or raise --sigma." for name in torn]
    with folder:
        match.save(folder.path("match.safetensors"))
        fields = {"displacement": end.points - start.points, field: ratios, "gap": gaps}
        folder.shape(warped, upright(match, end), **fields)
        folder.shape(aligned, upright(match, match.aligned(target)))
        for name, shape in zip(path, frames.values(), strict=True):
            folder.shape(name, upright(match, shape), displacement=shape.points - start.points)
        for name, shape in zip(moved, carried, strict=True):
            folder.shape(name, upright(match, match.deform(shape)))
        folder.table("summary.csv", [row | {"advice": advice}])
        shown = dict(list(frames.items())[:: 1 + (len(frames) - 1) // 21])
        colours = Colours(f"log₂ of the ratio of {measure}", ratios.clamp(min=1e-6).log2().numpy())
        meaning = f"The distance is {metrics.METRICS[options.metric].summary}. {_ERROR}"
        sections = [
            Section("", meaning + _JACOBIAN * (field == "jacobian"), [{k: row[k] for k in list(row)[2:]}]),
            Section(
                "The deformation",
                "The source, in blue, moves onto the target.",
                scene=scene(shown, ghost=target),
            ),
            Section("Where it grows and shrinks", scene=scene({"": end}, colours)),
        ]
        if source.kind != "domain":
            sections.append(
                Section("What is left", scene=scene({"": end}, Colours("distance to the target", gaps)))
            )
        title = f"{options.source.name} → {options.target.name}"
        write_page(folder.path("report.html"), title, sections, notes)
    print(match)
    if not match.converged:
        raise InputError(f"the registration did not converge ({match.status})")
    if torn:
        raise InputError(f"the map turns over cells of {', '.join(torn)}")


def upright(match: Registration, shape: Shape) -> Shape:
    """With its faces outwards and its volumes positive again, if the match has reflected it."""
    if match.rotation.det() > 0 or shape.cells is None or shape.kind == "curve":
        return shape
    cells = shape.cells[:, [1, 0, *range(2, shape.cells.shape[1])]]
    return Shape(shape.points, cells, shape.weights, shape.point_fields, shape.cell_fields)


def _stretch(start: Shape, end: Shape) -> Tensor:
    """At each vertex, the ratio of the lengths or areas of the cells around it."""
    assert start.cells is not None
    cells, around = start.cells, []
    for points in (start.points.double(), end.points.double()):
        sizes = atoms(points[cells])[1].norm(dim=1).repeat_interleave(cells.shape[1])
        around.append(cells.flatten().bincount(sizes, len(points)))
    return (around[1] / around[0]).nan_to_num(1.0, 1.0)


def _pair(options: argparse.Namespace) -> list[Shape]:
    """A table that is to match a curve or a cloud is read as one. Two flat shapes are 2D."""
    kind = matching.table_kind(options)
    paths = options.source, options.target
    shapes = [read_shape(path, kind=kind, label=options.label) for path in paths]
    if kind is None and any(map(is_coordinate_table, paths)):
        model = form(shapes[is_coordinate_table(paths[0]) and not is_coordinate_table(paths[1])])
        kind = model.table if model.kind == "curve" else "cloud"
        print(f"Coordinate tables are read as `{kind}` (--kind overrides it).", file=sys.stderr)
    flat = all(shape.dim == 2 or not shape.points[:, 2].any() for shape in shapes)
    if flat or kind != options.kind:
        shapes = [read_shape(path, kind=kind, label=options.label, dim=2 if flat else None) for path in paths]
    return shapes
