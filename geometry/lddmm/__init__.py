"""Large deformation diffeomorphic metric mapping: flows, registration, and the space of shapes under them."""

from ..matching.atlas import Trend
from .atlas import Atlas
from .cohorts import build_atlas, pair_distances
from .flow import Flow
from .match import Match
from .registration import Registrar, register
from .shooting import hamiltonian, shoot
from .space import LDDMM, Anchored, transfer_motion

__all__ = [
    "LDDMM",
    "Anchored",
    "Atlas",
    "Flow",
    "Match",
    "Registrar",
    "Trend",
    "build_atlas",
    "hamiltonian",
    "pair_distances",
    "register",
    "shoot",
    "transfer_motion",
]
