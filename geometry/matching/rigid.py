"""The rotation that lays a source on a target, and whether a reflection would do far better."""

from itertools import permutations, product
from typing import NamedTuple

import torch
from torch import Tensor

from ..atoms import atoms, roots
from ..kernels import gauss_distance
from ..precision import full_precision
from .data import Marks
from .lbfgs import minimise

_WIDTH = 0.4  # of the kernel that compares poses, in radii
_CLEARLY = 0.6  # a pose beats a likelier one only at this share of its cost


class Pose(NamedTuple):
    """Orthogonal matrices, to multiply the source's centred points by from the right."""

    rotation: Tensor
    reflection: Tensor | None  # only if it fits clearly better


@full_precision
def best_pose(source: Marks, target: Marks) -> Pose:
    """Both shapes are centred and of radius 1, so a difference in size does not turn them."""
    a, b = (marks.landmarks - marks.landmarks.mean(0) for marks in (source, target))
    dim = a.shape[1]
    left, values, right = torch.linalg.svd(a.T @ b)
    if source.patches and not (len(a) >= dim and values[dim - 2] > 0.01 * len(a)):
        return _search(source, target)
    plain, flipped = left @ right, (left * torch.tensor([1] * (dim - 1) + [-1])) @ right
    rotation, reflection = (plain, flipped) if plain.det() > 0 else (flipped, plain)
    costs = [(a @ turn / a.norm() - b / b.norm()).square().sum() for turn in (rotation, reflection)]
    return Pose(rotation, reflection if costs[1] + 1e-4 < _CLEARLY**2 * costs[0] else None)


def _search(source: Marks, target: Marks) -> Pose:
    """Score the given pose and many about the principal axes, and refine the best of each hand."""
    coarse, fine = _Comparison(source, target, _WIDTH), _Comparison(source, target, _WIDTH / 2)
    axes = [torch.linalg.eigh((x * mass).T @ x).eigenvectors for x, _, mass in coarse.measures]
    starts = axes[0] @ _spread_turns(len(axes[0])).float() @ axes[1].T
    starts = starts[coarse(starts).argsort()]
    proper, given = starts.det() > 0, torch.eye(len(axes[0])).float()[None]
    turns = coarse.refined(torch.cat([given, starts[proper][:4], starts[~proper][:2]]))
    *costs, as_given = coarse(torch.cat([turns, given])).tolist()
    best, mirror = (min(rows, key=costs.__getitem__) for rows in (range(5), (5, 6)))
    # A nearly symmetric shape fits about as well in several poses, and then the given one is the likeliest.
    stayed = (turns[0] - given).norm() < 1
    if stayed and _CLEARLY * costs[0] < costs[best] + 1e-3:
        best = 0
    rotation = given if as_given < 1.02 * costs[best] + 1e-5 else fine.refined(turns[best, None])
    mirrored = costs[mirror] + 3e-3 < _CLEARLY * costs[best]
    return Pose(_exact(rotation[0]), _exact(fine.refined(turns[mirror, None])[0]) if mirrored else None)


def _exact(turn: Tensor) -> Tensor:
    left, _, right = torch.linalg.svd(turn.double())
    return left @ right


def _spread_turns(dim: int) -> Tensor:
    """The symmetries of a cube, or of a regular polygon of 16 sides."""
    signs = torch.tensor(list(product([1.0, -1.0], repeat=dim)))
    turns = (torch.eye(dim)[torch.tensor(list(permutations(range(dim))))][:, None] * signs[:, None]).flatten(
        0, 1
    )
    if dim == 3:
        return turns
    steps = torch.view_as_real(torch.polar(torch.ones(4), torch.arange(4) * torch.pi / 8))
    return (turns[:, None] @ torch.stack([steps, steps.flip(1) * torch.tensor([-1, 1])], 1)).flatten(0, 1)


class _Comparison:
    """The Binet distance of two shapes of mass 1, for a batch of poses of the first, over its norm."""

    def __init__(self, source: Marks, target: Marks, width: float) -> None:
        self.measures, self.sizes = [], []
        for batch in (marks.seen_at(width) for marks in (source, target)):
            weights = torch.cat([part.factors() for part in batch.templates])[:, None]
            x, vectors = (
                (batch.points, weights**0) if batch.cells is None else atoms(batch.points[batch.cells])
            )
            a = roots(vectors * weights)
            a = a / a.norm()
            self.measures.append((x, a, a.square().sum(1, keepdim=True)))
            self.sizes.append(batch.sizes)
        x, a, _ = self.measures[0]
        sizes = self.sizes[0]
        self.norm = gauss_distance(x, a, x, 0 * a, _WIDTH, power=2, x_sizes=sizes, y_sizes=sizes).sum()

    def __call__(self, turns: Tensor) -> Tensor:
        ((x, a, _), (y, b, _)), count = self.measures, len(turns)
        a = a.repeat(count, 1) if a.shape[1] == 1 else (a @ turns).flatten(0, 1)
        x, y, b = (x @ turns).flatten(0, 1), y.repeat(count, 1), b.repeat(count, 1)
        x_sizes, y_sizes = (sizes * count for sizes in self.sizes)
        costs = gauss_distance(x, a, y, b, _WIDTH, power=2, x_sizes=x_sizes, y_sizes=y_sizes)
        return costs.view(count, -1).sum(1) / self.norm

    def refined(self, turns: Tensor) -> Tensor:
        identity = torch.eye(turns.shape[1], dtype=turns.dtype)

        def turned(free: Tensor) -> Tensor:  # Cayley's transform
            skew = (free - free.mT) / 2
            return torch.linalg.solve(identity - skew, identity + skew) @ turns

        found = minimise(lambda free: self(turned(free)).sum(), 0 * turns, lambda g: g / 30, 12, 0.01, 1e-6)
        return turned(found.x)
