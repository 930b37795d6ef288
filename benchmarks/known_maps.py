"""Known maps between manifolds, with their samples and noise."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch

from shapezoo.geometry.manifolds import SPD, Euclidean, Manifold, Rotations, Sphere
from shapezoo.geometry.manifolds.matrices import expm, hat

LINE, PLANE, S2 = Euclidean(1), Euclidean(2), Sphere(2)
NOISE = 0.1  # the deviation along each direction of the tangent space


def globe(latitude, longitude):
    ring = latitude.cos()
    return torch.stack([ring * longitude.cos(), ring * longitude.sin(), latitude.sin()], 1)


def track(x):
    return globe(0.6 * (5 * x[:, 0]).sin(), 4.5 * x[:, 0])


def sheet(x):
    u, v = x.T
    return globe(1.4 * (v - 0.5) + 0.3 * (4 * u).sin(), 2.2 * u + 0.4 * (3 * v).cos())


def swirl(x):
    turn = expm(hat(x.new_tensor([0.4, -0.7, 0.2])))
    return globe(x[:, 2].asin(), torch.atan2(x[:, 1], x[:, 0]) + 0.6 * x[:, 2]) @ turn


def tumble(x):
    t = x[:, 0]
    return expm(hat(torch.stack([0.5 * (4 * t).sin(), t**2, 0 * t], 1))) @ expm(
        hat(x * x.new_tensor([0, 0, 5]))
    )


def fibres(x):
    u, v = x.T
    angle = 1.5 * u + 0.5 * (3 * v).sin()
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], 1).view(-1, 2, 2)
    return turn @ torch.stack([0.5 + v, -0.5 + 0.4 * (3 * u).cos()], 1).exp().diag_embed() @ turn.mT


class Problem(NamedTuple):
    domain: Manifold
    target: Manifold
    truth: Callable
    count: int
    gap: float = 0  # the radius of a hole in the middle of the samples

    def places(self, count, generator):
        if isinstance(self.domain, Sphere):
            return S2.project(torch.randn(count, 3, generator=generator).double())
        return torch.rand(count, self.domain.dim, generator=generator).double()

    def sample(self, seed):
        """The noisy samples, and 1,000 other places within their range."""
        generator = torch.Generator().manual_seed(seed)
        x = self.places(4 * self.count, generator)
        x = x[(x - 0.5).norm(dim=1) > self.gap][: self.count]
        y = self.truth(x)
        noise = NOISE * torch.randn(len(x), self.target.dim, generator=generator).double()
        others = self.places(1000, generator)
        others = others if isinstance(self.domain, Sphere) else x.amin(0).lerp(x.amax(0), others)
        return x, self.target.exp(y, self.target.vector(self.target.frame(y), noise)), others

    def error(self, predictions, places):
        return math.sqrt(self.target.squared_distance(self.truth(places), predictions).mean())


PROBLEMS = {
    "line → sphere": Problem(LINE, S2, track, 30),
    "line → sphere, with a gap": Problem(LINE, S2, track, 30, gap=0.15),
    "plane → sphere": Problem(PLANE, S2, sheet, 60),
    "plane → sphere, with a gap": Problem(PLANE, S2, sheet, 60, gap=0.3),
    "sphere → sphere": Problem(S2, S2, swirl, 60),
    "line → rotations": Problem(LINE, Rotations(3), tumble, 30),
    "plane → SPD": Problem(PLANE, SPD(2), fibres, 60),
}
