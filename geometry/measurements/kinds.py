"""For each kind of quantity: from the numbers of a row to a point of the manifold, and back.

`decode` gives the points and the rows that are off the manifold. `encode` gives the numbers. Where several
rows of numbers stand for one point, it takes the one closest to `near`. A single row of `near` is the start
of a path, along which each row follows the one before.
"""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ..manifolds import SPD, Euclidean, Kendall, Product, Rotations, Sphere
from ..manifolds.rotations import quaternion
from .angles import HALF_TURN, read_angles
from .sheet import Faults, Sheet

if TYPE_CHECKING:
    from .quantity import Quantity

Decoded = tuple[np.ndarray, Faults]


def _faults(bad: np.ndarray, template: str, values: np.ndarray) -> Faults:
    return {row: template.format(values[row]) for row in np.flatnonzero(bad).tolist()}


class Numbers:
    """The base of the other kinds."""

    def __init__(self, quantity: "Quantity") -> None:
        self.quantity, self.order, self.width = quantity, quantity.order, len(quantity.columns)

    def is_valid(self) -> bool:
        return not self.order

    def manifold(self) -> Any:
        return Euclidean(self.width)

    def describe(self) -> str:
        return "numbers"

    def numbers(self, sheet: Sheet) -> np.ndarray:
        return sheet.numbers(self.quantity.columns)

    def decode(self, numbers: np.ndarray, sheet: Sheet) -> Decoded:
        return numbers, {}

    def encode(self, points: np.ndarray, near: np.ndarray | None) -> np.ndarray:
        return points

    def _slack(self, numbers: np.ndarray, sheet: Sheet) -> np.ndarray:
        """How far rounding can have moved a row of numbers that are at most 1."""
        rounding = np.stack([sheet[name].rounding() for name in self.quantity.columns], 1)
        # 0.5 beside 0.7071 has lost its zeros, while small numbers gain places from significant digits.
        # Two places are taken for granted, and no more than single precision.
        return np.where(abs(numbers) >= 0.1, rounding, 1).min(1).clip(1e-6, 0.0051) * math.sqrt(self.width)


class Angles(Numbers):
    def is_valid(self) -> bool:
        return not self.order and self.quantity.unit in HALF_TURN

    def manifold(self) -> Any:
        circles = [Sphere(1) for _ in range(self.width)]
        return Product(*circles) if self.width > 1 else circles[0]

    def describe(self) -> str:
        return f"angles in {self.quantity.unit}"

    @property
    def radian(self) -> float:
        return HALF_TURN[self.quantity.unit] / math.pi

    def numbers(self, sheet: Sheet) -> np.ndarray:
        return np.stack([read_angles(sheet[name]) for name in self.quantity.columns], 1)

    def decode(self, numbers: np.ndarray, sheet: Sheet) -> Decoded:
        angles = numbers / self.radian
        return np.stack([np.cos(angles), np.sin(angles)], 2).reshape(len(numbers), -1), {}

    def encode(self, points: np.ndarray, near: np.ndarray | None) -> np.ndarray:
        return self._wrapped(np.arctan2(points[:, 1::2], points[:, ::2]), near)

    def _wrapped(self, radians: np.ndarray, near: np.ndarray | None) -> np.ndarray:
        half, angles = HALF_TURN[self.quantity.unit], radians * self.radian
        centre = near if near is not None else half * (not self.quantity.signed)
        if near is not None and len(near) < len(angles):
            return np.unwrap(np.concatenate([near, angles]), period=2 * half, axis=0)[1:]
        return angles + 2 * half * np.round((centre - angles) / (2 * half))


class Places(Angles):
    def is_valid(self) -> bool:
        roles = sorted(self.order) in (["latitude", "longitude"], ["colatitude", "longitude"])
        return roles and self.quantity.unit in HALF_TURN

    def manifold(self) -> Any:
        return Sphere(2)

    def describe(self) -> str:
        return f"{' and '.join(self.order)} in {self.quantity.unit}"

    def decode(self, numbers: np.ndarray, sheet: Sheet) -> Decoded:
        east = self.order.index("longitude")
        longitude, latitude = numbers[:, east] / self.radian, numbers[:, 1 - east] / self.radian
        latitude = math.pi / 2 - latitude if "colatitude" in self.order else latitude
        slack = sheet[self.quantity.columns[1 - east]].rounding().clip(1e-6, 0.005) / self.radian
        beyond = f"{self.order[1 - east]} {{:g}} is beyond the pole, in {self.quantity.unit}"
        faults = _faults(abs(latitude) > math.pi / 2 + slack, beyond, numbers[:, 1 - east])
        faults |= _faults(
            abs(longitude) > 2.01 * math.pi, "longitude {:g} is beyond a turn", numbers[:, east]
        )
        ring = np.cos(latitude)
        return np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)], 1), faults

    def encode(self, points: np.ndarray, near: np.ndarray | None) -> np.ndarray:
        (x, y, z), east = points.T, self.order.index("longitude")
        ring = np.hypot(x, y)
        found = {
            "latitude": np.arctan2(z, ring) * self.radian,
            "colatitude": np.arctan2(ring, z) * self.radian,
            "longitude": self._wrapped(np.arctan2(y, x), None if near is None else near[:, east]),
        }
        return np.stack([found[role] for role in self.order], 1)


class Vectors(Numbers):
    def is_valid(self) -> bool:
        return not self.order and self.width > 1

    def manifold(self) -> Any:
        return Sphere(self.width - 1)

    def describe(self) -> str:
        return "unit vectors"

    def decode(self, numbers: np.ndarray, sheet: Sheet) -> Decoded:
        lengths = np.linalg.norm(numbers, axis=1)
        faults = _faults(
            abs(lengths - 1) > self._slack(numbers, sheet), "its length is {:.7g}, not 1", lengths
        )
        return np.where(
            lengths[:, None] > 0, numbers / lengths[:, None].clip(1e-300), self.width**-0.5
        ), faults


class Quaternions(Vectors):
    def is_valid(self) -> bool:
        return sorted(self.order) == list("wxyz")

    def manifold(self) -> Any:
        return Rotations(3)

    def describe(self) -> str:
        return f"rotations, as quaternions in the order {''.join(self.order)}"

    def decode(self, numbers: np.ndarray, sheet: Sheet) -> Decoded:
        units, faults = super().decode(numbers, sheet)
        w, v = units[:, self.order.index("w"), None, None], units[:, [self.order.index(a) for a in "xyz"]]
        cross = np.cross(np.eye(3), v[:, None])
        return np.eye(3) + 2 * w * cross + 2 * cross @ cross, faults

    def encode(self, points: np.ndarray, near: np.ndarray | None) -> np.ndarray:
        numbers = quaternion(torch.tensor(points)).numpy()[:, ["wxyz".index(role) for role in self.order]]
        if near is None:
            return numbers
        if len(near) == len(numbers):
            return numbers * np.where((numbers * near).sum(1, keepdims=True) < 0, -1, 1)
        before = np.concatenate([near, numbers[:-1]])
        return numbers * np.where((numbers * before).sum(1) < 0, -1, 1).cumprod()[:, None]


class Matrices(Numbers):
    """Rotation matrices. Each column's role is its row and column, such as xy."""

    def is_valid(self) -> bool:
        return sorted(self.order) == [row + column for row in "xyz" for column in "xyz"]

    def manifold(self) -> Any:
        return Rotations(3)

    def describe(self) -> str:
        return "rotation matrices"

    @property
    def entries(self) -> tuple[list[int], list[int]]:
        return ["xyz".index(role[0]) for role in self.order], ["xyz".index(role[1]) for role in self.order]

    def decode(self, numbers: np.ndarray, sheet: Sheet) -> Decoded:
        matrices = np.zeros((len(numbers), 3, 3))
        matrices[:, *self.entries] = numbers
        left, stretch, right = np.linalg.svd(matrices)
        off, signs = np.linalg.norm(stretch - 1, axis=1), np.linalg.det(matrices)
        faults = _faults(off > self._slack(numbers, sheet), "it is {:.3g} away from any rotation", off)
        return left @ right, _faults(signs < 0, "it reflects: its determinant is {:.3g}", signs) | faults

    def encode(self, points: np.ndarray, near: np.ndarray | None) -> np.ndarray:
        return points[:, *self.entries]


class Tensors(Matrices):
    @property
    def size(self) -> int:
        return 2 if self.width < 6 else 3

    def is_valid(self) -> bool:
        wanted = {"xx", "xy", "yy"} | ({"xz", "yz", "zz"} if self.size == 3 else set())
        return {"".join(sorted(role)) for role in self.order} == wanted and len(set(self.order)) == self.width

    def manifold(self) -> Any:
        return SPD(self.size)

    def describe(self) -> str:
        return f"positive definite tensors in the order {','.join(self.order)}"

    def decode(self, numbers: np.ndarray, sheet: Sheet) -> Decoded:
        tensors = np.zeros((len(numbers), self.size, self.size))
        tensors[:, *self.entries[::-1]] = numbers
        tensors[:, *self.entries] = numbers
        skew = abs(tensors - tensors.swapaxes(1, 2)).max((1, 2))
        tensors = (tensors + tensors.swapaxes(1, 2)) / 2
        low, high = np.linalg.eigvalsh(tensors)[:, [0, -1]].T
        faults = _faults(low <= 1e-14 * high, "not positive definite: an eigenvalue is {:.3g}", low)
        return tensors, faults | _faults(skew > 1e-5 * abs(high), "not symmetric, by {:.3g}", skew)


class Landmarks(Numbers):
    """The columns run through the landmarks, and `order` holds the axes of each."""

    def is_valid(self) -> bool:
        axes = self.order in (("x", "y"), ("x", "y", "z"))
        return axes and self.width % len(self.order) == 0 and self.width >= 3 * len(self.order)

    def manifold(self) -> Any:
        return Kendall(self.width // len(self.order), len(self.order))

    def describe(self) -> str:
        return f"shapes of {self.width // len(self.order)} landmarks in {len(self.order)}D"

    def numbers(self, sheet: Sheet) -> np.ndarray:
        """Programs such as MorphoJ fill a missing landmark with nines."""
        landmarks = super().numbers(sheet).reshape(len(sheet), -1, len(self.order))
        coded = (landmarks == landmarks[..., :1]).all(2) & np.isin(landmarks[..., 0], [-9999, -999, 9999])
        return np.where(coded[..., None], np.nan, landmarks).reshape(len(sheet), -1)

    def frames(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The pre-shapes, centroids and centroid sizes."""
        landmarks = numbers.reshape(len(numbers), -1, len(self.order))
        centres = landmarks.mean(1, keepdims=True)
        sizes = np.linalg.norm(landmarks - centres, axis=(1, 2), keepdims=True)
        return (landmarks - centres) / sizes.clip(1e-300), centres, sizes

    def decode(self, numbers: np.ndarray, sheet: Sheet) -> Decoded:
        shapes, centres, sizes = self.frames(numbers)
        flat = sizes.ravel() <= 1e-12 * abs(centres).max((1, 2))
        return shapes, _faults(flat, "all its landmarks are at one place", flat)

    def encode(self, points: np.ndarray, near: np.ndarray | None) -> np.ndarray:
        if near is not None:
            shapes, centres, sizes = self.frames(near)
            points = (
                centres + sizes * self.manifold().align(torch.tensor(shapes), torch.tensor(points)).numpy()
            )
        return points.reshape(len(points), -1)
