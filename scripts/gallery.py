"""One page that shows every pretrained model at work, on inputs that are made here."""

from collections import defaultdict
from collections.abc import Callable
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from ..datamodules.problems import PROBLEMS
from ..datamodules.silhouettes import families
from ..geometry import Shape, outline_from_image, surface_from_mask
from ..geometry.progress import with_progress
from ..geometry.simplices import arrays
from ..models import list_pretrained, load_pretrained
from ..models.catalogue import about
from .drawing import BLUE, ORANGE, draw, grid, styled
from .page import Section, write_page

Models = dict[str, Any]  # by architecture
_SEED = 12345  # none of the training sets'
_TURN = np.linspace(-np.pi, np.pi, 200, endpoint=False)


def _classified(models: Models, shapes: list[Shape]) -> Figure:
    titles = []
    for model in models.values():
        for result in model.run(map(model.sample, shapes)):
            doubt = "\nflagged as unfamiliar" * bool(result.warning)
            titles.append(f"{result.prediction} ({result.output.softmax(0).max():.0%}){doubt}")
    figure, panels = grid(titles)
    for axes, shape in zip(panels, shapes * len(models), strict=True):
        draw(axes, shape)
    return figure


def _outline(z: np.ndarray) -> Shape:
    return Shape.polyline(np.c_[z.real, z.imag], closed=True)


def _digits(models: Models) -> Figure:
    """Six of scikit-learn's digits, turned a little. It was trained on most of that set."""
    from scipy.ndimage import rotate, zoom
    from sklearn.datasets import load_digits

    images = (rotate(zoom(np.pad(image, 1), 4), 6) for image in load_digits().images[[0, 3, 4, 6, 7, 8]])
    return _classified(models, [outline_from_image(image, level=6.0) for image in images])


def _passiflora(models: Models) -> Figure:
    """Made-up leaves, whose species is the one that they look most like."""
    leaves = []
    for lobes, width, web in (
        ({0: 1}, 0.75, 0.3),
        ({0: 1, 1.1: 0.8}, 0.35, 0.35),
        ({0: 1, 1.0: 0.9}, 0.22, 0.2),
        ({0: 0.3, 1.0: 1}, 0.4, 0.25),
        ({0: 0.9, 0.6: 1}, 0.4, 0.45),
        ({0: 1, 0.9: 0.9, 1.8: 0.7}, 0.22, 0.25),
    ):
        reach = [(size - web) * np.exp(-(((abs(_TURN) - at) / width) ** 2)) for at, size in lobes.items()]
        leaves.append(_outline((web * (1 + 0.3 * np.cos(_TURN)) + sum(reach)) * 1j * np.exp(1j * _TURN)))
    return _classified(models, leaves)


def _coca(models: Models) -> Figure:
    """Made-up leaves, from narrow and pointed to broad and blunt."""
    leaves = []
    for width, pointed in zip(np.linspace(0.3, 0.55, 6), np.linspace(0.9, 0, 6), strict=True):
        z = width * np.sin(_TURN) * abs(np.sin(_TURN)) ** pointed + 1j * np.cos(_TURN)
        leaves.append(_outline(0.1 * z / z.std()))  # the training leaves' size
    return _classified(models, leaves)


def _cells(models: Models) -> Figure:
    """Made-up cells, from round to ragged, traced along their pixels."""
    from skimage.measure import find_contours

    rng, radii = np.random.default_rng(_SEED), np.hypot(*np.mgrid[-100:100, -100:100])
    cells = []
    for size, roughness in zip((22, 34, 26, 32, 24, 30), np.geomspace(1.5, 13, 6), strict=True):
        noise = gaussian_filter(rng.normal(size=radii.shape), 4)
        border = max(find_contours(radii + roughness * noise / noise.std() < size), key=len)
        cells.append(Shape.polyline(border[:-1].round(), closed=True))
    return _classified(models, cells)


def _hippocampus(models: Models) -> Figure:
    """Two made-up masks, and each model's template fitted to them."""
    x, y, z = np.mgrid[-16:17, -26:27, -16:17]
    shapes = []
    for bend, head in ((0.008, 1.0), (0.016, 1.2)):
        girth = 0.75 + 0.4 * head * np.exp(-(((y - 11) / 9) ** 2))
        across = ((x - bend * y**2 + 2) / 7.5) ** 2 + ((z + 0.3 * y) / 4.6) ** 2
        shapes.append(surface_from_mask(across / girth**2 + (y / 20) ** 4 < 1, np.eye(4)))
    figure, panels = grid(["the mask's surface", *models] * len(shapes))
    places = iter(panels)
    for shape in shapes:
        draw(next(places), shape)
        for model in models.values():
            draw(next(places), model.predict([shape])[0], ORANGE, like=shape, mesh=True)
    return figure


def _dipole(models: Models) -> Figure:
    """Arrows show the field along the ground, and colours its upward part."""
    lat, lon = np.radians(np.mgrid[-80:81:4, -180:181:4])
    up = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], 2)
    east = np.stack([-np.sin(lon), np.cos(lon), 0 * lon], 2)
    figure = Figure(figsize=(9, 2.6), layout="constrained")
    for axes, model in zip(figure.subplots(1, len(models), squeeze=False)[0], models.values(), strict=True):
        field = model.predict(up.reshape(-1, 3)).numpy().reshape(up.shape)
        parts = [(field * axis).sum(2) for axis in (east, np.cross(up, east), up)]
        axes.contourf(*np.degrees([lon, lat]), parts[2], np.linspace(-1, 1, 21), cmap="coolwarm")
        axes.quiver(
            *(part[2::4, 2::3] for part in (*np.degrees([lon, lat]), *parts[:2])), width=0.002, scale=50
        )
        axes.set(xlabel="longitude", ylabel="latitude")
    return figure


def _solved(models: Models, problem: str, count: int, fields: list[str]) -> Figure:
    drafts = PROBLEMS[problem].drafts(np.random.default_rng(_SEED), None)
    shown = []
    for _, draft in zip(range(count), drafts, strict=False):
        truth = draft.solve()
        solved = {name: model.solve(draft.mesh).point_fields for name, model in models.items()}
        for field in fields:
            exact = np.asarray(truth[field])
            shown.append((f"finite elements\n{field}", draft.mesh, exact, exact))
            for name, guess in solved.items():
                error = np.linalg.norm(guess[field] - exact) / np.linalg.norm(exact)
                shown.append((f"{name}\n{error:.2%} off", draft.mesh, guess[field], exact))
    figure, panels = grid([title for title, *_ in shown])
    for axes, (_, mesh, values, exact) in zip(panels, shown, strict=True):
        (points, cells), levels = arrays(mesh), np.linspace(exact.min(), exact.max(), 14)
        axes.tricontourf(*points.T, cells, values, levels, extend="both")
        axes.set_aspect("equal")
    return figure


def _laplace(models: Models) -> Figure:
    """Two new domains, with new boundary values."""
    return _solved(models, "laplace", 2, ["u"])


def _reaction(models: Models) -> Figure:
    """A new domain on a mesh of its own, at three times."""
    return _solved(models, "reaction", 1, ["u_0.2", "u_1.0", "u_2.0"])


def _outlines(models: Models) -> Figure:
    """The first of 200 made-up silhouettes, and the five that the network finds nearest to it."""
    drawn = chain.from_iterable(families(np.random.default_rng(_SEED)))
    query, *others = (Shape.polyline(points, closed=True) for points in islice(drawn, 200))
    titles, shapes = [], []
    for model in models.values():
        distances, nearest = model.distances(query, others)[0].topk(5, largest=False)
        near = [others[k] for k in nearest]
        titles += ["the query", *(f"{distance:.2f} rad away" for distance in distances)]
        shapes += [query, *near]
    figure, panels = grid(titles)
    for axes, shape in zip(panels, shapes, strict=True):
        draw(axes, shape, ORANGE if shape is query else BLUE)
    return figure


# By the data set in a model's name. Each docstring is the picture's caption.
EXHIBITS: dict[str, Callable[[Models], Figure]] = {
    "digits": _digits,
    "passiflora": _passiflora,
    "coca": _coca,
    "cells": _cells,
    "outlines": _outlines,
    "hippocampus": _hippocampus,
    "dipole": _dipole,
    "laplace": _laplace,
    "reaction": _reaction,
}


def sections() -> list[Section]:
    """Call it inside `drawing.styled`. A model whose data set has no exhibit is an error."""
    names = defaultdict(list)
    for name in list_pretrained():
        names[name.partition(".")[2]].append(name)
    found = []
    for data in with_progress(sorted(names, key=list(EXHIBITS).index), "Pretrained models"):
        figure = EXHIBITS[data]({name.partition(".")[0]: load_pretrained(name) for name in names[data]})
        text = f"Predicts {about(names[data][0])['summary'].replace('`', '')}. {EXHIBITS[data].__doc__}"
        found.append(Section(", ".join(names[data]), text, figure=figure))
    return found


def write_gallery(path: Path) -> None:
    with styled():
        write_page(path, "The pretrained models at work", sections())
