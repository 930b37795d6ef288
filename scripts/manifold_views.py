"""Points of a manifold as marks on a page."""

import math
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from ..geometry.measurements import Quantity
from .drawing import short


class View:
    """Shows the first two numbers. The views of curved quantities are made for the observations `y`."""

    def __init__(self, quantity: Quantity, y: Tensor) -> None:
        self.quantity = quantity

    def marks(self, points: Tensor) -> np.ndarray:
        """N×K×2: each of N points is drawn as K marks."""
        return self.quantity.numbers(points)[:, None, :2]

    def finish(self, axes: Any) -> None:
        """Add the backdrop, once all else is drawn."""
        axes.set(xlabel=short(self.quantity.columns[0], 30), ylabel=short(self.quantity.columns[1], 30))


class _Bare(View):
    title = ""

    def finish(self, axes: Any) -> None:
        axes.set_aspect("equal")
        axes.set(xticks=[], yticks=[], xlabel=self.title, frame_on=False)


class _Circle(_Bare):
    def marks(self, points: Tensor) -> np.ndarray:
        return points.numpy()[:, None, :2]

    def finish(self, axes: Any) -> None:
        turn = np.linspace(0, 2 * math.pi, 200)
        axes.plot(np.cos(turn), np.sin(turn), color="0.85", linewidth=0.8, zorder=0)
        self.title = f"{short(self.quantity.columns[0], 30)} on the circle, anticlockwise from the right"
        super().finish(axes)


class _Globe(_Bare):
    """Directions and distances from the middle of the data are true, and no side is hidden."""

    def __init__(self, quantity: Quantity, y: Tensor) -> None:
        self.quantity, self.turns = quantity, y.ndim == 3
        self.title = "where the rotation takes the three axes" * self.turns
        x, y_, z = self._directions(y).mean((0, 1))
        longitude, latitude = math.atan2(y_, x), math.atan2(z, math.hypot(x, y_))
        centre, east = _on_globe(latitude, longitude), _on_globe(0, longitude + math.pi / 2)
        self.frame = np.stack([east, np.cross(centre, east), centre])

    def _directions(self, points: Tensor) -> np.ndarray:
        return points.mT.numpy() if self.turns else points.numpy()[:, None]

    def _flat(self, directions: np.ndarray) -> np.ndarray:
        local = directions @ self.frame.T
        sine = np.linalg.norm(local[..., :2], axis=-1, keepdims=True)
        return local[..., :2] * np.arctan2(sine, local[..., 2:]) / sine.clip(1e-300)

    def marks(self, points: Tensor) -> np.ndarray:
        return self._flat(self._directions(points))

    def finish(self, axes: Any) -> None:
        low, high = axes.dataLim.min, axes.dataLim.max
        middle, reach = (low + high) / 2, 0.56 * max(*(high - low), 1e-9)
        axes.set(xlim=middle[0] + [-reach, reach], ylim=middle[1] + [-reach, reach])
        plane = middle + reach * np.stack(np.meshgrid(*[np.linspace(-1, 1, 41)] * 2), -1).reshape(-1, 2)
        angle = np.linalg.norm(plane, axis=1, keepdims=True)
        x, y, z = (np.hstack([plane * np.sinc(angle / math.pi), np.cos(angle)]) @ self.frame).T
        home = math.degrees(math.atan2(-self.frame[0, 0], self.frame[0, 1]))
        seen = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
        seen[1] = (seen[1] - home + 180) % 360 - 180 + home
        locator = MaxNLocator(7, steps=[1, 1.5, 3, 6, 10])
        ticks = [np.array(locator.tick_values(row.min(), row.max())) for row in seen]
        ticks = [ticks[0][abs(ticks[0]) < 90], ticks[1][ticks[1] < ticks[1][0] + 360]]
        for k, values in enumerate(ticks):
            margin = 0.2 * np.ptp(seen[1 - k])
            run = np.linspace(seen[1 - k].min() - margin, seen[1 - k].max() + margin, 400)
            for value in values:
                latitude, longitude = (run.clip(-90, 90), value) if k else (value, run)
                line = self._flat(_on_globe(np.radians(latitude), np.radians(longitude)))
                line[np.linalg.norm(line, axis=1) > 3] = np.nan  # The far point spreads over the whole rim.
                axes.add_collection(LineCollection([line], colors="0.86", linewidths=0.6, zorder=0), False)
                inside = line[(abs(line - middle) < 0.9 * reach).all(1)]
                if len(inside) and not self.turns:
                    value = (value + 180) % 360 - 180
                    name = f"{abs(value):.7g}°{('NS', 'EW')[k][int(value < 0)]}"
                    spot = inside[
                        np.linalg.norm(inside - middle, axis=1).argmax() if k else inside[:, 0].argmin()
                    ]
                    axes.text(*spot, name, color="0.5", fontsize=7, ha="center", va="center", zorder=1)
        super().finish(axes)


def _on_globe(latitude: Any, longitude: Any) -> np.ndarray:
    ring = np.cos(latitude)
    return np.stack(
        np.broadcast_arrays(ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)), -1
    )


class _Landmarks(_Bare):
    """Turned onto the mean shape. In 3D they are seen along its shortest axis."""

    def __init__(self, quantity: Quantity, y: Tensor) -> None:
        self.manifold = quantity.manifold()
        self.mean = self.manifold.align(y[0], self.manifold.mean(y))
        flat = y.shape[2] == 2
        self.axes = np.eye(2) if flat else np.linalg.svd(self.mean.numpy(), full_matrices=False)[2][:2]
        self.title = "Procrustes coordinates" + ", along the shortest axis" * (not flat)

    def marks(self, points: Tensor) -> np.ndarray:
        return self.manifold.align(self.mean, points).numpy() @ self.axes.T


class _Ellipses(_Bare):
    title = "the tensor's ellipse in x and y"

    def marks(self, points: Tensor) -> np.ndarray:
        return ellipses(points.numpy(), 16)


def ellipses(tensors: np.ndarray, count: int = 32) -> np.ndarray:
    """N×count×2: the outlines in x and y, whose semi-axes are the roots of the eigenvalues."""
    values, vectors = np.linalg.eigh(tensors[:, :2, :2])
    turn = np.arange(count) * 2 * math.pi / count
    return (
        np.stack([np.cos(turn), np.sin(turn)], 1)
        @ (vectors * np.sqrt(values)[:, None])
        @ vectors.swapaxes(1, 2)
    )


def view_of(quantity: Quantity, y: Tensor) -> View | None:
    """Nothing for a single number, whose graph says it all."""
    if quantity.kind == "landmarks":
        return _Landmarks(quantity, y)
    if quantity.kind == "tensors":
        return _Ellipses(quantity, y)
    if quantity.kind not in ("numbers", "plain") and y.shape[1] == 3:
        return _Globe(quantity, y)
    if quantity.kind == "angles" or (quantity.kind == "vectors" and y.shape[1] == 2):
        return _Circle(quantity, y)
    return View(quantity, y) if y.shape[1] > 1 else None


def channels(quantity: Quantity, y: Tensor) -> tuple[list[str], Any]:
    """A few numbers to graph: their names, and a function of points and `near` that gives them."""
    if quantity.kind != "landmarks":
        return [short(name, 24) for name in quantity.columns[:9]], lambda p, near: quantity.numbers(p, near)
    manifold = quantity.manifold()
    pca = manifold.pca(y)
    shares = (pca.variances / pca.variances.sum())[:3].tolist()
    names = [f"PC{k + 1} ({share:.0%})" for k, share in enumerate(shares)]
    return names, lambda p, near: (
        manifold.log(pca.mean, p).flatten(1) @ pca.components[:3].flatten(1).T
    ).numpy()
