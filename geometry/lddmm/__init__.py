"""Large deformation diffeomorphic metric mapping: flows, registration, and the space of shapes under them."""

from .flow import Flow
from .match import Match
from .registration import Registrar, register
from .shooting import hamiltonian, shoot

__all__ = ["Flow", "Match", "Registrar", "hamiltonian", "register", "shoot"]
