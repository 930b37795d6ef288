"""Shapes as a Riemannian space, for `geometry.statistics`. A tangent vector is momenta on control points."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..cases import iter_cases
from ..errors import InputError
from ..progress import working
from ..shape import Shape
from .flow import Flow
from .match import Match
from .registration import Registrar
from .shooting import State, gram, integrate


class Anchored(NamedTuple):
    """A shape with the control points on which its tangent vectors stand. Both move with a geodesic."""

    shape: Shape
    control: Tensor


class LDDMM:
    """The space of the shapes that flows with one kernel reach. Vectors are C×D, or …×C×D.

    Args:
        sigma: The width of the kernel, which is the metric. `Registrar(shape).sigma` is the default one.
        settings: Those of `Registrar`, for the logarithm.
    """

    def __init__(self, sigma: float, **settings: Any) -> None:
        self.sigma, self.settings = sigma, settings

    def anchor(self, shape: Shape) -> Anchored:
        return Anchored(shape, Registrar(shape, sigma=self.sigma, **self.settings).control)

    def registrar(self, x: Anchored) -> Registrar:
        return Registrar(x.shape, sigma=self.sigma, control=x.control, **self.settings)

    def flow(self, x: Anchored, v: Tensor) -> Flow:
        return Flow(x.control, v.to(x.control), self.sigma, self._steps(x, v), "rk4")

    def exp(self, x: Anchored, v: Tensor) -> Anchored:
        flow = self.flow(x, v)
        return Anchored(flow.deform(x.shape), flow.at(1.0).control)

    def log(self, x: Anchored, y: Shape | Anchored | Sequence[Shape | Anchored]) -> Tensor:
        """By registration. One that fails is an `InputError`."""
        if isinstance(y, Shape | Anchored):
            return self.log(x, [y])[0]
        shapes = [item.shape if isinstance(item, Anchored) else item for item in y]
        return torch.stack([match.momenta for match in matches(self.registrar(x), shapes)])

    def inner(self, x: Anchored, u: Tensor, v: Tensor) -> Tensor:
        control = (x.control - x.control.mean(0)).double()
        velocities = v.double().mT.contiguous() @ gram(control, control, self.sigma)  # one product for all
        return (u.mT * velocities).sum((-2, -1)).to(v.dtype)

    def distance(self, x: Anchored, y: Shape | Anchored | Sequence[Shape | Anchored]) -> Tensor:
        v = self.log(x, y)
        return self.inner(x, v, v).clamp(min=0).sqrt()

    def transport(self, x: Anchored, v: Tensor, w: Tensor) -> Tensor:
        """Levi-Civita's transport of momenta a along the geodesic (q, p) (Younes, 2007):

        da/dt = −½ ∇_q(pᵀKa) + ½ K⁻¹ (dK[Ka]·p − dK[Kp]·a)
        """
        slope = -2 / self.sigma**2

        def slopes(q: Tensor, p: Tensor, a: Tensor) -> State:
            kernel = gram(q, q, self.sigma)

            def along(u: Tensor, b: Tensor) -> Tensor:  # dK[u]·b = Σ_j k_ij slope (q_i − q_j)·(u_i − u_j) b_j
                own, cross = (q * u).sum(-1, keepdim=True), q @ u.mT
                return (kernel * (own + own.mT - cross - cross.mT)) @ b * slope

            def across(b: Tensor) -> Tensor:  # ½ ∇_q(pᵀKb)
                weights = kernel * (p @ b.mT + b @ p.mT)
                return (weights.sum(-1, keepdim=True) * q - weights @ q) * (slope / 2)

            velocity = kernel @ p
            factor = torch.linalg.cholesky(kernel + 1e-10 * torch.eye(len(q)).to(q))
            twist = torch.cholesky_solve(along(kernel @ a, p) - along(velocity, a), factor)
            return velocity, -across(p), twist / 2 - across(a)

        start = (x.control - x.control.mean(0)).double(), v.double()
        carried = []
        for some in w.double().reshape(-1, *v.shape).split(max(1, 2**21 // len(v) ** 2)):
            *_, end = integrate(slopes, (*start, some), 1.0, self._steps(x, v), "rk4")
            carried.append(end[2])
        return torch.cat(carried).view(w.shape).to(w.dtype)

    def _steps(self, x: Anchored, v: Tensor) -> int:
        """No point moves faster than the geodesic, and a step takes it less than the kernel's width."""
        speed = float(self.inner(x, v, v).detach().max().clamp(min=0).sqrt())
        return min(4 + int(speed / self.sigma), 48)


def matches(registrar: Registrar, targets: Sequence[Shape]) -> list[Match]:
    """All converged, or an `InputError` for the first that did not."""
    found = []
    for k, match in iter_cases(
        lambda k: registrar(targets[k]), range(len(targets)), description="Registering"
    ):  # type: ignore[type-var]
        if isinstance(match, InputError) or not match.converged:
            cause = match if isinstance(match, InputError) else match.advice
            raise InputError(f"shape {k} (counting from 0) cannot be registered: {cause}")
        found.append(match)
    return found


@working("Transferring the motion")
def transfer_motion(frames: Sequence[Shape], other: Shape, **settings: Any) -> list[Shape]:
    """Make another shape move as the frames do, by parallel transport from the first frame to it.

    Args:
        frames: One object at several times, in one frame of reference. Their meshes need not correspond.
        other: A shape like the first frame, in any pose.
        settings: Those of `Registrar`.

    Returns:
        For each frame, `other` with its own mesh and pose. The first is `other` itself.
    """
    first, *later = frames
    registrar = Registrar(first, targets=[other, *later], **settings)
    (link,) = matches(registrar, [other])
    if not later:
        return [other]
    settings = {name: value for name, value in settings.items() if name not in ("sigma", "control")}
    space, start = LDDMM(link.sigma, **settings | {"align": False}), Anchored(first, link.control)
    motions = space.transport(start, link.momenta, space.log(start, later))
    end = space.exp(start, link.momenta)
    here = link.aligned(other)
    return [other, *(link.deform(space.flow(end, motion).deform(here), 0.0) for motion in motions)]
