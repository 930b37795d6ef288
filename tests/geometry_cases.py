"""Geometry as functions of float32 tensors, for the tests that change their device or precision."""

from functools import partial

import torch
from helpers import circle, sphere

from shapezoo.geometry.lddmm import Flow, hamiltonian, shoot
from shapezoo.geometry.manifolds import SPD, Euclidean, Kendall, Product, Rotations, Sphere
from shapezoo.losses import (
    EnergyLoss,
    SobolevLoss,
    VarifoldLoss,
    biharmonic_energy,
    eells_energy,
    harmonic_energy,
)

MANIFOLDS = [Sphere(2), Rotations(3), SPD(2), Kendall(5, 2), Kendall(5, 3), Product(Sphere(2), Euclidean(2))]


def objective():
    source, target = sphere(30).to(torch.float32), sphere(40, (1, 1.3, 1)).to(torch.float32)

    def run(p, q, cells, points, others):
        moved = type(source)(shoot(q, p, 0.7, steps=2)[0], cells)
        return VarifoldLoss(0.5)(moved, type(target)(points, others)) + hamiltonian(q, p, 0.7)

    return run, [0.05 * torch.randn(30, 3), source.points, source.cells, target.points, target.cells]


def flow(method):
    def run(p, q, x):
        return getattr(Flow(q, p, 0.7, steps=2), method)(x)

    return run, [0.1 * torch.randn(2, 8, 3), torch.randn(8, 3), torch.randn(12, 3)]


def image():
    def run(p, q, values, affine):
        return Flow(q, p, 3.0, steps=2).deform_image(values, affine, inverse=True)

    affine = torch.tensor([[0.9, 0.13, 0.2], [0.07, 1.1, 0.3], [0, 0, 1]])
    return run, [0.3 * torch.randn(4, 2), 6 * torch.rand(4, 2), torch.rand(6, 7), affine]


def sobolev(shape):
    def run(points, rest, cells):
        return SobolevLoss((1, 0.1, 0.01), "path")(type(shape)(points, cells), type(shape)(rest, cells))

    rest = shape.points.float()
    return run, [rest + 0.02 * torch.randn_like(rest), rest, shape.cells]


def energy(target, function):
    def run(weight, x):
        # Far from where `from_free` is singular, as it is for the two parallel axes of a rotation.
        centre = (1 + torch.arange(target.free, device=x.device) ** 2).to(x).sin()

        def f(x):
            return target.from_free(centre + 0.2 * (x @ weight).sin())

        return function(f, x, Sphere(2), target)

    return run, [0.5 * torch.randn(3, target.free), Sphere(2).project(torch.randn(4, 3))]


def operations(manifold):
    def run(free):
        x, y = manifold.from_free(free)
        v = manifold.log(x, y)
        parts = (
            manifold.exp(x, v / 2),
            manifold.transport(x, y, v),
            manifold.inner(x, v, v),
            manifold.distance(x, y),
        )
        return torch.cat([part.flatten() for part in parts])

    return run, [torch.randn(3, manifold.free) + 0.2 * torch.randn(2, 3, manifold.free)]


# By name, a function that gives a function and its arguments. The gradient is in the first.
GEOMETRY = {
    "lddmm objective": objective,
    **{f"flow {method}": partial(flow, method) for method in ("deform", "inverse", "jacobian")},
    "flow image": image,
    "sobolev curves": lambda: sobolev(circle(20, lobes=3)),
    "sobolev surfaces": lambda: sobolev(sphere(30)),
    **{f"{m!r} operations": partial(operations, m) for m in MANIFOLDS},
    **{f"{m!r} eells": partial(energy, m, eells_energy) for m in MANIFOLDS[:3] + MANIFOLDS[4:]},
    "harmonic": partial(energy, Sphere(2), harmonic_energy),
    "biharmonic": partial(energy, Sphere(2), biharmonic_energy),
    "EnergyLoss": partial(energy, Sphere(2), lambda f, x, *spaces: EnergyLoss(*spaces, step=0.1)(f, x)),
}
# They look at their own results to know when to stop.
ITERATIVE = ("flow inverse", "flow image", "Kendall(5, 3) operations")


def waits(name):
    """Whether it must wait for a card: to see an iteration settle, or for LAPACK's status."""
    return name in ITERATIVE or any(word in name for word in ("SPD", "tensors"))


def with_gradient(function, first, *others):
    first = first.detach().requires_grad_()
    value = function(first, *others)
    with torch.autocast(value.device.type, enabled=False):  # autocast is for the forward pass only
        return value.detach(), torch.autograd.grad(value.sin().sum(), first)[0]
