"""Solvers of partial differential equations on triangles and tetrahedra, and meshes to run them on."""

from .eikonal import solve_eikonal
from .fem import solve_laplace, solve_potential_flow, solve_reaction_diffusion

__all__ = ["solve_eikonal", "solve_laplace", "solve_potential_flow", "solve_reaction_diffusion"]
