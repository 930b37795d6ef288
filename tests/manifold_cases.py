"""The manifolds that the suites run over, and random points on them."""

import torch
from torch.func import jvp

from shapezoo.geometry.manifolds import SPD, Euclidean, Kendall, Manifold, Product, Rotations, Sphere
from shapezoo.geometry.manifolds.calculus import root


class HalfLine(Manifold):
    """A user's manifold that is not embedded: positive numbers, by their ratios, twice over."""

    shape, dim = (2,), 2

    def project(self, x):
        return x.abs()

    def inner(self, x, u, v):
        return (u * v / x**2).sum(-1)

    def exp(self, x, v):
        return x * (v / x).exp()

    def log(self, x, y):
        return x * (y / x).log()


class Bare(Manifold):
    """One of ours with only the methods that a user has to write."""

    def __init__(self, full):
        self.full, self.shape, self.dim = full, full.shape, full.dim

    def project(self, x):
        return self.full.project(x)

    def inner(self, x, u, v):
        return self.full.inner(x, u, v)

    def exp(self, x, v):
        return self.full.exp(x, v)

    def log(self, x, y):
        return self.full.log(x, y)


MANIFOLDS = [
    Euclidean(3), Sphere(1), Sphere(2), Sphere(5), Rotations(2), Rotations(3), SPD(2), SPD(3), Kendall(5, 2),
    Kendall(6, 3), Product(Sphere(1), Sphere(1)),
    Product(Rotations(3), SPD(2), Euclidean(1), weights=[1, 2, 5]), HalfLine(),
]  # fmt: skip


def points(manifold, *batch):
    z = torch.randn(*batch, manifold.free, dtype=torch.float64)
    return manifold.from_free(0.6 * z + z.sign() / 4)


def vectors(manifold, x, length=0.5):
    frame = manifold.frame(x)
    z = torch.randn(frame.shape[: -len(manifold.shape)], dtype=x.dtype)
    return manifold.vector(frame, length * z / root(z.square().sum(-1, keepdim=True)))


def jet(curve, zero):
    """The value, velocity and acceleration of a curve at time `zero`, by forward differentiation."""
    one = torch.ones_like(zero)
    (value, velocity), (_, acceleration) = jvp(lambda t: jvp(curve, (t,), (one,)), (zero,), (one,))[:2]
    return value, velocity, acceleration
