"""Elastic shape analysis: the square-root velocity metric, and second-order Sobolev metrics."""

from .sobolev import Sobolev
from .srv import SRV, srv_align, srv_distance, srv_distances, srv_matrix

__all__ = ["SRV", "Sobolev", "srv_align", "srv_distance", "srv_distances", "srv_matrix"]
