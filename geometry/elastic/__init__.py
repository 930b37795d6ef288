"""Elastic shape analysis: the square-root velocity metric, and second-order Sobolev metrics."""

from .cohorts import ElasticAtlas, elastic_atlas, elastic_distances
from .match import ElasticMatch, ElasticSpace
from .sobolev import Sobolev
from .srv import SRV, srv_align, srv_distance, srv_distances, srv_matrix

__all__ = [
    "SRV",
    "ElasticAtlas",
    "ElasticMatch",
    "ElasticSpace",
    "Sobolev",
    "elastic_atlas",
    "elastic_distances",
    "srv_align",
    "srv_distance",
    "srv_distances",
    "srv_matrix",
]
