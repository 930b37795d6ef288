"""A geodesic's diffeomorphisms, and how they act on points, shapes and images."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self, TypeVar

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..errors import InputError
from ..kernels import gauss_sum
from ..precision import full_precision
from ..shape import Shape, as_float, as_tensor
from .shooting import Integrator, State, batched, geodesic_slopes, hamiltonian, integrate

Movable = TypeVar("Movable", Shape, Tensor)


class Map:
    """What follows from a map of points with an inverse. Results have the dtype of what is moved."""

    def _forward(self, points: Tensor, time: float) -> Tensor:
        raise NotImplementedError

    def _backward(self, points: Tensor, time: float) -> Tensor:
        raise NotImplementedError

    def deform(self, what: Movable, time: float = 1.0) -> Movable:
        """Move N×D points or a shape, which keeps its cells, weights and fields.

        A `time` between 0 and 1 interpolates, and any other extrapolates.
        """
        if isinstance(what, Shape):
            return what.with_points(self._forward(what.points, time))
        return self._forward(as_float(what), time)

    def inverse(self, what: Movable, time: float = 1.0) -> Movable:
        """Undo `deform`."""
        if isinstance(what, Shape):
            return what.with_points(self._backward(what.points, time))
        return self._backward(as_float(what), time)

    @full_precision
    def deform_image(
        self,
        image: Tensor | ArrayLike,
        affine: Tensor | ArrayLike,
        time: float = 1.0,
        *,
        inverse: bool = False,
        onto: tuple[tuple[int, ...], Tensor | ArrayLike] | None = None,
    ) -> Tensor:
        """I∘φ⁻¹, or I∘φ if `inverse`. What comes from outside the image is 0.

        Args:
            image: A 2D or 3D array, with any channels last. Floats are interpolated linearly; integers and
                booleans are labels, and take the nearest voxel's.
            affine: The (D+1)×(D+1) matrix from an index to its position, as in a NIfTI file.
            time: As for `deform`.
            inverse: Move the image by the inverse map.
            onto: The size and the affine of the result's grid, if it is not the image's own.
        """
        image, affine = as_tensor(image), as_float(affine)
        dim = len(affine) - 1
        if dim not in (2, 3) or affine.shape != (dim + 1, dim + 1) or image.ndim < dim:
            shapes = f"{tuple(image.shape)} and {tuple(affine.shape)}"
            raise InputError(f"expected a 2D image with a 3×3 affine, or a 3D one with a 4×4, not {shapes}")
        size, frame = onto or (image.shape[:dim], affine)
        smooth = image.is_floating_point()
        values = image.to(torch.promote_types(image.dtype, torch.float32) if smooth else torch.float64)
        affine, frame = affine.to(values), as_float(frame).to(values)
        voxels = torch.cartesian_prod(*(torch.arange(n).to(values) for n in size))
        places = voxels @ frame[:dim, :dim].T + frame[:dim, dim]
        origins = (self._forward if inverse else self._backward)(places, time)
        indices = (origins - affine[:dim, dim]) @ affine[:dim, :dim].inverse().T
        grid = ((2 * indices + 1) / indices.new_tensor(image.shape[:dim]) - 1).flip(-1).view(-1, *size, dim)
        channels = values.reshape(*image.shape[:dim], -1).movedim(-1, 0).expand(len(grid), *[-1] * (dim + 1))
        moved = torch.nn.functional.grid_sample(
            channels, grid, "bilinear" if smooth else "nearest", align_corners=False
        )
        return moved.movedim(1, -1).reshape(*origins.shape[:-2], *size, *image.shape[dim:]).to(image.dtype)


@dataclass(frozen=True, eq=False)
class Flow(Map):
    """The diffeomorphisms along one geodesic, or along a batch of them. All of it is differentiable.

    Attributes:
        control: C×D points.
        momenta: C×D, or B×C×D, in which case moved points are B×N×D.
        sigma: The width of the kernel.
        steps: Of the integrator, for each unit of time.
        integrator: "euler", "ralston" or "rk4".
    """

    control: Tensor
    momenta: Tensor
    sigma: float
    steps: int = 10
    integrator: Integrator = "ralston"

    def __post_init__(self) -> None:
        object.__setattr__(self, "control", as_float(self.control))
        object.__setattr__(self, "momenta", as_float(self.momenta))
        batched(self.control, self.momenta)

    @property
    def length(self) -> Tensor:
        """Of the geodesic up to time 1, in the units of the points."""
        return (2 * hamiltonian(self.control, self.momenta, self.sigma)).clamp(min=0).sqrt()

    def at(self, time: float) -> Self:
        """The same geodesic, starting from where it is at `time`."""
        origin, state = self._centred()
        control, momenta = self._run(geodesic_slopes(self.sigma), state, time)
        return replace(self, control=(control + origin).to(self.control), momenta=momenta.to(self.momenta))

    @full_precision
    def jacobian(self, points: Tensor | ArrayLike, time: float = 1.0) -> Tensor:
        """N×D×D derivatives of `deform`, with ∂φ_i/∂x_j at [i, j]. A determinant is a ratio of volumes."""
        points = as_float(points)
        _, state = self._centred(points)
        dim, geodesic = points.shape[-1], geodesic_slopes(self.sigma)

        def slopes(q: Tensor, p: Tensor, x: Tensor, jacobian: Tensor) -> State:
            wide = torch.cat([p, (p[..., None] * q[..., None, :]).flatten(-2)], -1)
            velocity, moments = gauss_sum(x, q, wide, self.sigma).split([dim, dim * dim], -1)
            gradient = moments.unflatten(-1, (dim, dim)) - velocity[..., None] * x[..., None, :]
            return *geodesic(q, p), velocity, gradient @ jacobian * (2 / self.sigma**2)

        identity = torch.eye(dim, dtype=state[2].dtype, device=state[2].device).expand(*state[2].shape, dim)
        return self._run(slopes, [*state, identity], time)[3].to(points.dtype)

    def _forward(self, points: Tensor, time: float) -> Tensor:
        _, state = self._centred(points)
        return points + (self._run(geodesic_slopes(self.sigma), state, time)[2] - state[2]).to(points.dtype)

    def _backward(self, points: Tensor, time: float) -> Tensor:
        """The flow run backwards is the inverse only up to the integrator's error, which is then removed."""
        _, (q, p, goal) = self._centred(points)
        slopes = geodesic_slopes(self.sigma)
        end = self._run(slopes, (q, p), time)
        x = first = self._run(slopes, (*end, goal), -time)[2]
        rounding = 16 * torch.finfo(x.dtype).eps * (float(q.detach().abs().max()) + self.sigma)
        last = math.inf
        for _ in range(20):
            change = first - self._run(slopes, self._run(slopes, (q, p, x), time), -time)[2]
            size = float(change.detach().abs().max()) if change.numel() else 0.0
            if not size < last:
                break
            x, last = x + change, size
            if size < rounding:
                break
        return points + (x - goal).to(points.dtype)

    def _centred(self, *points: Tensor) -> tuple[Tensor, State]:
        """The state in the widest dtype, measured from the control points so that no place costs digits."""
        dtype = torch.promote_types(self.momenta.dtype, torch.float32)
        for part in points:
            dtype = torch.promote_types(dtype, part.dtype)
        control, momenta, *carried = batched(self.control, self.momenta, *points)
        origin = control.detach().mean(-2, keepdim=True).to(dtype)
        return origin, [(control - origin).to(dtype), momenta.to(dtype), *(x - origin for x in carried)]

    def _run(self, slopes: Any, state: State, time: float) -> State:
        if not time:
            return state
        steps = self.steps * math.ceil(abs(time))
        for end in integrate(slopes, state, time, steps, self.integrator):
            state = end
        return state
