"""Reports that need no other file, with shapes that turn and deformations that play."""

import base64
import html
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go
import torch
from matplotlib.figure import Figure
from plotly.offline import get_plotlyjs
from scipy.spatial import KDTree

from ..geometry import Shape
from ..geometry.matching.resolution import at_resolution
from ..geometry.measure import sample
from .drawing import BLUE, ORANGE, png, short
from .markup import write_html

_MOST_CELLS = 20_000  # that are drawn
_LAMP = {"x": -1e4, "y": 2e4, "z": 1e5}  # it turns with the camera


class Section(NamedTuple):
    heading: str
    text: str = ""
    rows: Sequence[Mapping[str, object]] = ()
    figure: Figure | bytes | None = None  # or its PNG, if that is at hand
    scene: str = ""


class Colours(NamedTuple):
    """A number for each point. Those of both signs get a scale that is white at 0."""

    title: str
    values: np.ndarray


def write_page(path: Path, title: str, sections: Sequence[Section], warnings: Sequence[str] = ()) -> None:
    """Call it inside `drawing.styled`. The warnings also go to standard error."""
    write_html(
        path,
        "page.html",
        title=title,
        sections=sections,
        warnings=warnings,
        script=any(section.scene for section in sections) and get_plotlyjs(),
        encoded=lambda figure: base64.b64encode(
            figure if isinstance(figure, bytes) else png(figure)
        ).decode(),
    )
    for warning in warnings:
        print(warning, file=sys.stderr)


def scene(
    frames: Mapping[str, Shape], colours: Colours | None = None, ghost: Shape | None = None, first: int = 0
) -> str:
    """One mesh in several positions, by caption, from number `first`; and a still `ghost` in orange."""
    shapes = list(frames.values())
    outline, rows = _lighter(shapes[first])
    stack = np.stack([shape.points.double().numpy()[rows] for shape in shapes])
    others = [] if ghost is None else [_lighter(ghost)[0]]
    everything = np.vstack([*stack, *(shape.points.numpy() for shape in others)])
    low, high = everything.min(0), everything.max(0)
    origin, reach = (low + high) / 2, 0.53 * np.maximum(high - low, 0.05 * (high - low).max())
    colours = colours and colours._replace(values=colours.values[rows])
    moving = _traces(outline, stack[first] - origin, BLUE, colours)
    still = [t for s in others for t in _traces(s, s.points.numpy() - origin, ORANGE, None, opacity=0.3)]
    axes = {f"{x}axis": {"visible": False, "range": [-r, r]} for x, r in zip("xyz", reach, strict=False)}
    layout: dict[str, Any] = {
        "height": 480,
        "margin": dict.fromkeys("lrtb", 5),
        "showlegend": False,
        "template": "none",
    }
    if outline.dim == 2:
        layout |= axes | {"yaxis": axes["yaxis"] | {"scaleanchor": "x"}}
    else:
        ratio = dict(zip("xyz", 1.75 * reach / np.linalg.norm(reach), strict=True))
        layout["scene"] = axes | {"aspectmode": "manual", "aspectratio": ratio, "camera": _camera(outline)}
    figure = go.Figure([*moving, *still], layout)
    if len(frames) > 1:
        keys = ("type", "x", "y", "z")
        places = [
            [{k: t[k] for k in keys if k in t} for t in _traces(outline, x - origin, BLUE, colours)]
            for x in stack
        ]
        figure.frames = [{"name": str(k), "data": data} for k, data in enumerate(places)]
        figure.update_layout(_controls(list(frames), first))
    return figure.to_html(
        include_plotlyjs=False, full_html=False, auto_play=False, config={"displayModeBar": False}
    )


def _lighter(shape: Shape) -> tuple[Shape, np.ndarray]:
    """What is drawn of a shape, and for each of its points the nearest of the shape's own."""
    shape = (shape.boundary() if shape.kind == "domain" else shape).to(torch.float64)
    if shape.n_atoms <= _MOST_CELLS:
        return shape, np.arange(len(shape.points))
    atoms = sample(shape, 1)
    spacing = {
        "surface": (3 * atoms.mass / _MOST_CELLS) ** 0.5,
        "curve": atoms.mass / _MOST_CELLS,
        "cloud": 0.04,
    }
    coarse = at_resolution(shape, spacing[shape.kind] * atoms.radius)
    return coarse, KDTree(shape.points.numpy()).query(coarse.points.numpy())[1]


def _traces(
    shape: Shape, points: np.ndarray, colour: str, colours: Colours | None, opacity: float = 1.0
) -> list[dict[str, Any]]:
    def trace(rows: np.ndarray, **more: Any) -> dict[str, Any]:
        kind = "scatter" if shape.dim == 2 else "scatter3d"
        return {
            "type": kind,
            "hoverinfo": "skip",
            **dict(zip("xyz", rows.astype("f4").T, strict=False)),
            **more,
        }

    scale: dict[str, Any] = {}
    if colours:
        top, signed = float(np.abs(colours.values).max()) or 1.0, colours.values.min() < 0
        steps = [[0, BLUE], [0.5, "#f2f2f2"], [1, ORANGE]] if signed else [[0, "#f2f2f2"], [1, ORANGE]]
        bar = {"title": {"text": _plain(colours.title), "side": "right"}, "thickness": 12, "len": 0.7}
        scale = {"colorscale": steps, "cmin": -top * signed, "cmax": top, "colorbar": bar, "showscale": True}
    if shape.cells is not None and shape.kind == "surface":
        paint = {"intensity": colours.values.astype("f4"), **scale} if colours else {"color": colour}
        corners = dict(zip("ijk", shape.cells.numpy().T, strict=True))
        light = {
            "ambient": 0.45,
            "diffuse": 0.55,
            "specular": 0.1,
            "facenormalsepsilon": 0,
            "vertexnormalsepsilon": 0,
        }
        return [
            trace(
                points,
                type="mesh3d",
                opacity=opacity,
                lighting=light,
                lightposition=_LAMP,
                **corners,
                **paint,
            )
        ]
    traces = []
    if shape.cells is not None:  # NaN lifts the pen
        ends = np.pad(points[shape.cells.numpy()], [(0, 0), (0, 1), (0, 0)], constant_values=np.nan)
        traces.append(
            trace(
                ends.reshape(-1, shape.dim),
                mode="lines",
                line={"color": "#999" if colours else colour, "width": shape.dim},
            )
        )
    if shape.cells is None or colours:
        paint = {"color": colours.values.astype("f4"), **scale} if colours else {"color": colour}
        size = float(np.clip(120 / len(points) ** 0.5, 3, 9)) / (shape.dim - 1)
        traces.append(trace(points, mode="markers", marker={"size": size, **paint}))
    return traces


def _plain(text: str) -> str:
    """Plotly reads tags in its text, but would show `&quot;` as it stands."""
    return html.escape(text, quote=False)


def _camera(shape: Shape) -> dict[str, Any]:
    """Along the shortest principal axis, with the longest lying across the page."""
    axes = np.linalg.svd(sample(shape, 256).points, full_matrices=False)[2].astype(float)
    _, up, eye = axes * np.sign(axes @ [0.3, 0.5, 0.8])[:, None]  # so that like shapes are seen alike
    return {
        "up": dict(zip("xyz", up, strict=True)),
        "eye": dict(zip("xyz", 1.3 * eye + 0.25 * up, strict=True)),
    }


def _controls(captions: list[str], first: int) -> dict[str, Any]:
    def show(numbers: Sequence[int], milliseconds: int) -> dict[str, Any]:
        pace = {"mode": "immediate", "frame": {"duration": milliseconds}, "transition": {"duration": 0}}
        return {"method": "animate", "args": [list(map(str, numbers)), pace]}

    count = len(captions)
    steps = [{"label": _plain(short(text, 24)), **show([k], 0)} for k, text in enumerate(captions)]
    play = {"label": "Play", **show(range(count), max(120, 1500 // count))}
    return {
        "sliders": [
            {"steps": steps, "active": first, "x": 0.12, "len": 0.8, "currentvalue": {"visible": False}}
        ],
        "updatemenus": [{"type": "buttons", "buttons": [play], "showactive": False, "x": 0.08, "y": -0.02}],
    }
