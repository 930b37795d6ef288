"""Tables and landmark files whose rows are points of a manifold."""

from .headers import MANIFOLDS, quantity_of
from .quantity import Quantity
from .reading import Measurements, as_data_flags, read_measurements

__all__ = ["MANIFOLDS", "Measurements", "Quantity", "as_data_flags", "quantity_of", "read_measurements"]
