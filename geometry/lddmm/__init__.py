"""Large deformation diffeomorphic metric mapping: flows, registration, and the space of shapes under them."""

from .flow import Flow
from .shooting import hamiltonian, shoot

__all__ = ["Flow", "hamiltonian", "shoot"]
