"""Laplace's equation, reaction–diffusion and potential flow, by finite elements."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..errors import InputError
from ..progress import working
from ..shape import Shape, as_float
from ..simplices import arrays
from ..sparse import factorised


class Flow(NamedTuple):
    """At unit speed far away: N×2 velocities, N pressure coefficients, and the clockwise circulation."""

    velocity: Tensor
    pressure: Tensor
    circulation: float


def on_points(domain: Shape, values: Tensor | ArrayLike) -> np.ndarray:
    values = as_float(values).double().numpy(force=True)
    if values.shape != (len(domain.points),):
        raise InputError(f"expected a value for each of {len(domain.points)} points, not {values.shape}")
    return values.copy()


def _basis(domain: Shape, quadratic: bool = False) -> Any:
    import skfem

    if domain.kind != "domain":
        raise InputError(f"a solver needs triangles in 2D or tetrahedra, not {domain}")
    mesh: Any = skfem.MeshTri if domain.dim == 2 else skfem.MeshTet
    mesh = mesh(*(np.ascontiguousarray(array.T) for array in arrays(domain)))
    return skfem.Basis(mesh, skfem.ElementTriP2() if quadratic else mesh.elem(), intorder=2)


def extension(stiffness: Any, fixed: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """The function that keeps the `fixed` rows of its argument, and gives the others the least energy."""
    free = np.setdiff1d(np.arange(stiffness.shape[0]), fixed)
    rows = stiffness.tocsr()[free]
    solve, coupling = factorised(rows[:, free]), rows[:, fixed]

    def extend(values: np.ndarray) -> np.ndarray:
        values = values.copy()
        values[free] = solve(-(coupling @ values[fixed]))
        return values

    return extend


@working("Solving")
def solve_laplace(domain: Shape, values: Tensor | ArrayLike) -> Tensor:
    """Δu = 0, with u = `values` on the boundary. There is a value for each point; inner ones are ignored."""
    from skfem.models import laplace

    basis = _basis(domain)
    extend = extension(laplace.assemble(basis), basis.mesh.boundary_nodes())
    return torch.from_numpy(extend(on_points(domain, values))).to(domain.points)


@working("Solving")
def solve_reaction_diffusion(
    domain: Shape,
    initial: Tensor | ArrayLike,
    times: Sequence[float],
    diffusivity: float = 0.02,
    step: float = 0.02,
) -> Tensor:
    """uₜ = diffusivity·Δu + u − u³ with no flux, as N×T values at the rising `times`.

    Strang's splitting of the exact reaction and a Crank–Nicolson diffusion is of second order in `step`.
    """
    from skfem.models import laplace, mass

    spans = np.diff(times, prepend=0.0)
    if not (len(spans) and (spans > 0).all() and step > 0):
        raise InputError("the times must be positive and rising, and the step positive")
    basis, u = _basis(domain), on_points(domain, initial)
    stiffness, masses = diffusivity * laplace.assemble(basis), mass.assemble(basis)

    def react(u: np.ndarray, time: float) -> np.ndarray:
        return u / np.sqrt(u * u + (1 - u * u) * math.exp(-2 * time))

    frames, dt = [], math.nan
    for span in spans:
        count = math.ceil(span / step - 1e-9)
        if not math.isclose(dt, span / count):
            dt = span / count
            solve, forward = factorised(masses + dt / 2 * stiffness), masses - dt / 2 * stiffness
        for k in range(count):
            u = solve(forward @ react(u, dt if k else dt / 2))
        frames.append(u := react(u, dt / 2))
    return torch.from_numpy(np.stack(frames, 1)).to(domain.points)


@working("Solving")
def solve_potential_flow(domain: Shape, wall: Tensor | ArrayLike, angle: float) -> Flow:
    """Flow round one body with a sharp trailing edge, from a stream function on quadratic elements.

    The outer boundary has the free stream and a vortex at the quarter chord. By the Kutta condition, the
    wall's streamline leaves along the bisector of the trailing edge.

    Args:
        domain: Triangles in 2D.
        wall: The points of the body, anticlockwise from its trailing edge.
        angle: Of the free stream, in radians from the x axis.
    """
    from skfem.models import laplace

    if domain.dim != 2:
        raise InputError(f"potential flow needs triangles in 2D, not {domain}")
    basis, wall = _basis(domain, quadratic=True), np.asarray(wall)
    mesh, z = basis.mesh, [1, 1j] @ basis.doflocs
    rim = mesh.boundary_facets()
    sides = rim[np.isin(mesh.facets[:, rim], wall).all(0)]
    body, fixed, stiffness = basis.get_dofs(sides).all(), basis.get_dofs(rim).all(), laplace.assemble(basis)
    tail = z[wall[0]]
    quarter = tail + 0.75 * (z[wall] - tail)[np.abs(z[wall] - tail).argmax()]
    # The stream function is the first of these, plus the others times the circulation and the wall's value.
    parts = np.zeros((basis.N, 3))
    parts[fixed, 0] = (z[fixed] * np.exp(-1j * angle)).imag
    parts[fixed, 1] = np.log(np.abs(z[fixed] - quarter)) / (2 * np.pi)
    parts[body] = [0, 0, 1]
    parts = extension(stiffness, fixed)(parts)
    last = tail - z[wall[[1, -1]]]
    behind = tail + np.abs(last).mean() * (last / np.abs(last)).sum()
    kutta = (basis.probes(np.array([[behind.real], [behind.imag]])) @ parts)[0] - [0, 0, 1]
    conditions = np.stack([kutta, (stiffness @ parts)[body].sum(0) + np.array([0, 1, 0])])
    circulation, level = np.linalg.solve(conditions[:, 1:], -conditions[:, 0])
    stream = parts @ [1, circulation, level]

    velocity = -1j * ([1, 1j] @ _vertex_gradients(basis, stream))
    # On the wall, the flux through each point's hat function is an order more accurate than the gradient.
    fluxes = stiffness @ stream
    np.add.at(fluxes, mesh.facets[:, sides], np.tile(fluxes[basis.facet_dofs[0, sides]] / 2, (2, 1)))
    ahead, back = np.roll(z[wall], -1) - z[wall], z[wall] - np.roll(z[wall], 1)
    tangents = np.exp(1j * np.angle(ahead / np.abs(ahead) ** 2 + back / np.abs(back) ** 2))
    velocity[wall] = 2 * fluxes[wall] / (np.abs(ahead) + np.abs(back)) * tangents
    velocity[wall[0]] = velocity[wall[[1, -1]]].mean()
    fields = np.c_[velocity.real, velocity.imag], 1 - np.abs(velocity) ** 2
    velocities, pressure = (torch.from_numpy(field).to(domain.points) for field in fields)
    return Flow(velocities, pressure, float(circulation))


def _vertex_gradients(basis: Any, values: np.ndarray) -> np.ndarray:
    """2×N: at each point, the mean of the gradients in the triangles round it."""
    import skfem

    corners = skfem.Basis(basis.mesh, basis.elem, quadrature=(basis.elem.refdom.p, np.ones(3)))
    points = basis.mesh.t.T.ravel()
    sums = [np.bincount(points, part.ravel()) for part in corners.interpolate(values).grad]
    return np.array(sums) / np.bincount(points)
