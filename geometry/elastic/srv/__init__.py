"""The square-root velocity metric on open and closed curves of any dimension."""

from .curves import Polyline, trace
from .distances import VERSION, Settings, srv_distance, srv_distances
from .sampling import RESOLUTION, Polygon, resample

__all__ = [
    "RESOLUTION",
    "VERSION",
    "Polygon",
    "Polyline",
    "Settings",
    "resample",
    "srv_distance",
    "srv_distances",
    "trace",
]
