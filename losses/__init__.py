"""Losses between batches of shapes, and energies of maps between manifolds."""

from ..geometry.varifold import ShapeBatch
from .clouds import MMDLoss, SinkhornLoss
from .elastic import SobolevLoss
from .energies import EnergyLoss, biharmonic_energy, eells_energy, harmonic_energy
from .varifold import VarifoldLoss

__all__ = [
    "EnergyLoss",
    "MMDLoss",
    "ShapeBatch",
    "SinkhornLoss",
    "SobolevLoss",
    "VarifoldLoss",
    "biharmonic_energy",
    "eells_energy",
    "harmonic_energy",
]
