"""Riemannian manifolds behind one batched interface."""

from .base import Manifold
from .euclidean import Euclidean
from .kendall import Kendall
from .product import Product
from .rotations import Rotations
from .spd import SPD
from .sphere import Sphere

__all__ = ["SPD", "Euclidean", "Kendall", "Manifold", "Product", "Rotations", "Sphere"]
