"""Columns for points that came from arrays, so that a model of them can read and write tables too."""

import math

from ..errors import InputError
from ..manifolds import SPD, Euclidean, Kendall, Manifold, Product, Rotations, Sphere
from .plain import plain_manifolds
from .quantity import Quantity


def quantity_for(manifold: Manifold, stem: str) -> Quantity:
    def named(kind: str, suffixes: list[str], order: list[str]) -> Quantity:
        return Quantity(kind, tuple(f"{stem}_{suffix}" for suffix in suffixes), tuple(order))

    if type(manifold) in (Euclidean, Sphere):
        kind = "numbers" if type(manifold) is Euclidean else "vectors"
        return named(kind, [str(k + 1) for k in range(manifold.shape[0])], [])
    if type(manifold) is Rotations and manifold.n == 3:
        return named("quaternions", ["qw", "qx", "qy", "qz"], list("wxyz"))
    if type(manifold) is SPD and manifold.n in (2, 3):
        entries = ["xx", "xy", "yy", "xz", "yz", "zz"][: manifold.dim]
        return named("tensors", entries, entries)
    if type(manifold) is Kendall:
        axes = list("xyz"[: manifold.m])
        return named("landmarks", [f"{axis}{k + 1}" for k in range(manifold.k) for axis in axes], axes)
    if type(manifold) is Product:
        parts = tuple(quantity_for(factor, f"{stem}{k + 1}") for k, factor in enumerate(manifold.factors))
        return Quantity("product", tuple(name for part in parts for name in part.columns), parts=parts)
    if plain_manifolds().get(name := type(manifold).__name__.lower()) is type(manifold):
        return Quantity(
            "plain", tuple(f"{stem}_{k + 1}" for k in range(math.prod(manifold.shape))), unit=name
        )
    raise InputError(f"a stored model cannot name {manifold}: train a module of your own with `EnergyLoss`")
