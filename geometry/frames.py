"""Poses. A shape's principal axes give it a frame, up to the sign of each axis."""

from itertools import product
from typing import Literal

import torch
from torch import Tensor

from .batch import Atoms

Pose = Literal["given", "rigid", "mirror"]


def frames(atoms: Atoms, pose: Pose, jitter: float = 0.0) -> Tensor:
    """B×F×D×D orthogonal matrices, to multiply each shape's points by from the right.

    A mean over them is blind to rotations for "rigid", and to reflections too for "mirror". For "given"
    there is only the identity. `jitter` perturbs the covariance, which shuffles axes of nearly equal length.
    """
    size, _, dim = atoms.points.shape
    if pose == "given":
        return torch.eye(dim).expand(size, 1, dim, dim)
    covariance = (atoms.points * atoms.weights[..., None]).mT @ atoms.points
    if jitter:
        noise = torch.randn_like(covariance)
        covariance = covariance + jitter / 2 * (noise + noise.mT)
    axes = torch.linalg.eigh(covariance).eigenvectors
    axes[:, :, 0] *= axes.det().sign()[:, None]
    signs = torch.tensor(list(product([1.0, -1.0], repeat=dim)))
    return axes[:, None] * (signs if pose == "mirror" else signs[signs.prod(1) > 0])[:, None]


def turned(values: Tensor, frames: Tensor) -> Tensor:
    """B×n×D points or directions in each of their frames, as (B·F)×n×D. A cloud's directions stay."""
    if values.shape[2] == 1:
        return values.repeat_interleave(frames.shape[1], 0)
    return (values[:, None] @ frames).flatten(0, 1)


def binet_channels(directions: Tensor) -> Tensor:
    """The distinct entries of u⊗u, scaled so that their inner product is ⟨u,v⟩². They are blind to u → −u."""
    u = directions.unbind(-1)
    return torch.stack(
        [u[i] * u[j] * (1 if i == j else 2**0.5) for i in range(len(u)) for j in range(i + 1)], -1
    )


def embeddings(atoms: Atoms, pose: Pose) -> Tensor:
    """B×F×K coordinates whose distances are about those of the Binet varifold metric at half the radius."""
    from .kernels import gauss_sum

    views, dim = frames(atoms, pose), atoms.points.shape[2]
    points, directions = turned(atoms.points, views), turned(atoms.directions, views)
    masses = atoms.weights.repeat_interleave(views.shape[1], 0)[..., None] * binet_channels(directions)
    grid = torch.cartesian_prod(*[torch.linspace(-2, 2, 11 if dim == 2 else 9)] * dim)
    grid = grid[grid.norm(dim=1) < 2.01]
    return gauss_sum(grid.expand(len(points), -1, -1), points, masses, 0.4).view(*views.shape[:2], -1)
