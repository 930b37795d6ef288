"""Calculus on bare point clouds: tangents, Laplacians and their spectra, and geodesics."""

from .manifold import SampledManifold
from .spectrum import Spectrum

__all__ = ["SampledManifold", "Spectrum"]
