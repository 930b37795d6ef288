"""Gaussian kernel sums, on one of several backends."""

from .backends import Backend
from .sums import gauss_distance, gauss_gradients, gauss_sum

__all__ = ["Backend", "gauss_distance", "gauss_gradients", "gauss_sum"]
