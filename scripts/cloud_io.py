"""What the commands on point clouds share: reading a cloud of any dimension, and colouring it."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # so that --help need not wait for torch
    import numpy as np

    from ..geometry import Shape
    from ..geometry.pointcloud import SampledManifold


def add_cloud_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "cloud", type=Path, help="a table of coordinates, a mesh (its points), or an N×D .npy"
    )
    parser.add_argument("--out", type=Path, required=True, help="a folder for the results")
    parser.add_argument(
        "--columns", nargs="+", metavar="NAME", help="a table's coordinates, if not x, y and z; or `all`"
    )
    parser.add_argument("--dimension", type=int, help="the manifold's own (default: estimated)")
    parser.add_argument("--neighbours", type=int, help="how many to search (default: by the noise)")


def read_cloud(options: argparse.Namespace) -> tuple["Shape", "SampledManifold"]:
    """The points in the file's order, and their manifold."""
    import numpy as np
    import torch

    from ..geometry import InputError, Shape, read_shape
    from ..geometry.files.faults import decoding, naming, reading
    from ..geometry.pointcloud import SampledManifold

    path = options.cloud
    if path.suffix.lower() == ".npy":
        with reading(path) as file:
            with decoding("a NumPy array of numbers"):
                array = np.lib.format.open_memmap(file, "r")  # It sets no memory aside on a header's word.
            if array.dtype.kind not in "iuf":
                raise InputError(f"not a NumPy array of numbers, but of {array.dtype}")
            if options.columns not in (None, ["all"]):
                raise InputError("an array has no named columns: leave out --columns")
            shape = Shape(array)
    elif options.columns:
        points = _columns(path, options.columns)
        with naming(path):
            shape = Shape(points)
    else:
        shape = read_shape(path, kind="cloud")
    with naming(path):
        return shape, SampledManifold(shape.to(torch.float64), options.dimension, options.neighbours)


def _columns(path: Path, names: list[str]) -> "np.ndarray":
    import numpy as np

    from ..geometry import InputError, read_table
    from ..geometry.files.grid import is_number

    names = [name for typed in names for name in typed.split(",") if name]
    table = read_table(path, expect=names)
    if names == ["all"]:
        names = [name for name in table.columns if name]  # pandas and R leave the row numbers unnamed
        # Only pandas' own header, 0, 1, 2, is taken for names and not for a point.
        if all(map(is_number, names)) and names != [str(k) for k in range(len(names))]:
            raise InputError(
                f"{path}: --columns needs a header that names them, and the first row is numbers"
            )
    points = np.stack([table.numbers(name) for name in names], 1)
    if not np.isfinite(points).all():
        raise InputError(
            f"{path}: line {table.lines[np.isfinite(points).all(1).argmin()]}: a coordinate is missing"
        )
    if len(points) > 2 and (counting := (np.diff(points, axis=0) == 1).all(0)).any() and len(names) > 1:
        raise InputError(
            f"{path}: column {names[counting.argmax()]!r} numbers the rows: name the others in --columns"
        )
    return points


def principal_view(points: "np.ndarray") -> "np.ndarray":
    """N×3: along the three longest axes of the cloud."""
    import numpy as np

    centred = points - points.mean(0)
    axes = np.linalg.svd(centred[:: 1 + len(points) // 5000], full_matrices=False)[2][:3]
    return np.pad(centred @ axes.T, [(0, 0), (0, 3 - len(axes))])


def _colours(values: "np.ndarray") -> "np.ndarray":
    """N×3 in [0, 1]. Values of both signs are white at 0, and those that are not finite are grey."""
    import matplotlib
    import numpy as np

    finite = np.isfinite(values)
    top = np.abs(values[finite]).max(initial=1e-300)
    signed = (values[finite] < 0).any()
    scale = matplotlib.colormaps["RdBu_r" if signed else "viridis"].with_extremes(bad="0.6")
    return scale(np.where(finite, (values / top + signed) / (1 + signed), np.nan))[:, :3]


def coloured(shape: "Shape", values: "np.ndarray") -> "Shape":
    """For a PLY file, with `red`, `green` and `blue` from the values. Beyond 3D it is the principal view."""
    from ..geometry import Shape

    colours = dict(
        zip(("red", "green", "blue"), (255 * _colours(values).T).round().astype("u1"), strict=True)
    )
    points = shape.points if shape.dim in (2, 3) else principal_view(shape.points.double().numpy())
    return Shape(points, None if shape.kind == "domain" else shape.cells, point_fields=colours)


def paint(axes: Any, view: "np.ndarray", values: "np.ndarray") -> None:
    """Draw the points of a `principal_view` in their colours, the nearest last."""
    import numpy as np

    rows = np.random.default_rng(0).permutation(len(view))[:12_000]
    rows = rows[view[rows, 2].argsort()]
    area = (72 * axes.figure.get_figheight() * axes.get_position().height) ** 2
    size = np.clip(11 * area / len(rows), 1, 30)
    axes.scatter(*view[rows, :2].T, s=size, c=_colours(values)[rows], linewidths=0)
    axes.set_aspect("equal", "datalim")
