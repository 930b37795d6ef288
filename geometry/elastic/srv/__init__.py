"""The square-root velocity metric on open and closed curves of any dimension."""

from .alignment import Alignment, srv_align
from .cohorts import srv_matrix
from .curves import Polyline, trace
from .distances import VERSION, srv_distance, srv_distances
from .sampling import RESOLUTION, Polygon, resample
from .settings import Settings
from .space import SRV

__all__ = [
    "RESOLUTION",
    "SRV",
    "VERSION",
    "Alignment",
    "Polygon",
    "Polyline",
    "Settings",
    "resample",
    "srv_align",
    "srv_distance",
    "srv_distances",
    "srv_matrix",
    "trace",
]
