"""Small simulations whose fields are known in closed form."""

import numpy as np
import pyvista
from scipy.spatial import Delaunay

from shapezoo.geometry import Shape
from shapezoo.geometry.pde import meshing
from shapezoo.geometry.simplices import arrays


def turn(angle):
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def channel(rng, length=2.0, width=1.0, inlet=0.5):
    """A rectangle on its own mesh. Patch 2 is the lowest `inlet` of its left side, and patch 1 the rest."""
    across, along = rng.integers(7, 10), rng.integers(12, 16)
    x, y = (
        np.linspace(0, length, along),
        np.r_[np.linspace(0, inlet, 4)[:-1], np.linspace(inlet, 1, across - 3)] * width,
    )
    points = np.stack(np.meshgrid(x, y), 2).reshape(-1, 2)
    inner = ((points > 0) & (points < [length, width])).all(1)
    points[inner] += rng.uniform(-0.02, 0.02, (inner.sum(), 2))
    order = rng.permutation(len(points))
    points, inner = points[order], inner[order]
    patch = np.where(inner, 0, 1 + ((points[:, 0] == 0) & (points[:, 1] <= inlet * width)))
    return Shape(points, Delaunay(points).simplices, point_fields={"patch": patch})


def brick(count, sides):
    points, cells = arrays(meshing.square(count))
    layers = np.stack([np.c_[points, np.full(len(points), z)] for z in np.linspace(0, 1, count)])
    return meshing.prisms(layers * sides, cells)


def write_channel(path, rng, angle=0.0, **sizes):
    """With a vector along it and a value on the cells, which both grow with a speed. That is returned."""
    sizes = {"length": rng.uniform(1.8, 2.4), "width": rng.uniform(0.8, 1.2)} | sizes
    mesh, speed = channel(rng, **sizes), rng.uniform(1, 2)
    points, cells = arrays(mesh)
    y = points[:, 1] / sizes["width"]
    grid = pyvista.UnstructuredGrid(
        {pyvista.CellType.TRIANGLE: cells}, np.c_[points @ turn(angle) + rng.normal(size=2), 0 * y]
    )
    grid.point_data["patch"] = mesh.point_fields["patch"].numpy()
    grid.point_data["v"] = np.outer(speed * (1 + y * (1 - y)) / sizes["width"], [*turn(angle)[0], 0])
    grid.cell_data["p"] = 1e5 + speed * (sizes["length"] - points[cells, 0].mean(1))
    grid.field_data["author"] = ["nobody"]
    path.parent.mkdir(exist_ok=True)
    grid.save(path)
    return speed


def write_channels(folder, count, seed=0):
    rng = np.random.default_rng(seed)
    rows = [
        f"{k}.vtu,{write_channel(folder / f'{k}.vtu', rng, rng.uniform(0, 6.28))}\n" for k in range(count)
    ]
    (folder / "parameters.csv").write_text("file,speed\n" + "".join(rows))
    return folder
