"""The style of the figures, and shapes in them."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from ..geometry import Shape
from ..geometry.measure import sample

BLUE, ORANGE = "#2a6f97", "#d9622b"
_STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}


@contextmanager
def styled() -> Iterator[None]:
    """Make and save figures inside it: users' text is then never taken for a formula."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def draw(axes: Any, shape: Shape, colour: str = BLUE, like: Shape | None = None, mesh: bool = False) -> None:
    """3D shapes are seen along the shortest principal axis of `like`, or of their own."""
    points = shape.points.double().numpy()
    if shape.dim > 2:
        reference = sample(like or shape, 256)
        points = (points - reference.centre) @ np.linalg.svd(reference.points, full_matrices=False)[2][:3].T
    if shape.cells is None or shape.n_atoms > 100_000:
        axes.scatter(*points[:: 1 + len(points) // 20_000, :2].T, s=2, color=colour, linewidths=0)
    elif shape.kind == "curve":
        axes.add_collection(
            LineCollection(
                list(points[shape.cells.numpy(), :2]), colors=colour, linewidths=1.2, capstyle="round"
            )
        )
    else:
        corners = points[shape.cells.numpy()]
        corners = corners[corners[..., 2].mean(1).argsort()]
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        light = np.abs(normals @ [0.3, 0.4, 0.87]) / (np.linalg.norm(normals, axis=1) + 1e-300)
        shades = np.outer(0.35 + 0.65 * light, 0.45 + 0.55 * np.array(matplotlib.colors.to_rgb(colour))).clip(
            0, 1
        )
        axes.add_collection(
            PolyCollection(
                corners[..., :2], facecolors=shades, edgecolors=shades * (0.6 if mesh else 1), linewidths=0.25
            )
        )
    axes.autoscale_view()
    axes.set_aspect("equal", "datalim")


def grid(titles: Sequence[str], columns: int = 6) -> tuple[Figure, list[Any]]:
    rows = -(-len(titles) // columns)
    more = max(0, *(title.count("\n") - 1 for title in titles))  # lines beyond the second
    figure = Figure(figsize=(9, (1.75 + 0.15 * more) * rows + 0.1))
    figure.subplots_adjust(0.01, 0.02, 0.99, 1 - (0.24 + 0.06 * more) / rows, 0.08, 0.4 + 0.12 * more)
    panels = [figure.add_subplot(rows, columns, k + 1) for k in range(len(titles))]
    for axes, title in zip(panels, titles, strict=True):
        axes.set_axis_off()
        axes.set_title("\n".join(short(line, 150 // columns) for line in title.splitlines()), fontsize=8)
    return figure, panels


def short(text: str, length: int) -> str:
    text = text.encode(errors="replace").decode()  # a file's name may not be Unicode
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-(length // 2) :]}"
