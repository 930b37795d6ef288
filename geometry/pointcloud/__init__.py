"""Calculus on bare point clouds: tangents, Laplacians and their spectra, and geodesics."""

from .manifold import SampledManifold

__all__ = ["SampledManifold"]
