"""Every loss with shapes that suit it, for the tests that move them to another device."""

import torch
from helpers import circle, sphere

from shapezoo.geometry import Shape
from shapezoo.losses import MMDLoss, VarifoldLoss

# By name: the loss as a function of the backend, the kind of shape, and whether it has weights.
CASES = {
    "binet": (lambda **k: VarifoldLoss([0.5, 1.0], **k), "surface", False),
    "current": (lambda **k: VarifoldLoss(0.7, "current", **k), "surface", False),
    "curves": (lambda **k: VarifoldLoss(0.7, **k), "curve", False),
    "gaussian": (lambda **k: VarifoldLoss(0.7, "gaussian", **k), "curve", True),
    "weights": (lambda **k: VarifoldLoss(0.7, **k), "curve", True),
    "signal": (lambda **k: VarifoldLoss(0.7, signal="f", signal_sigma=0.5, **k), "curve", False),
    "mmd": (lambda **k: MMDLoss(0.7, **k), "cloud", True),
}


def batches(kind, weighted, sizes=(40, 150, 9)):
    """Two ragged batches of float64 shapes on the CPU, with a field "f"."""

    def make(n, stretch):
        shape = circle(n, stretch, lobes=3) if kind == "curve" else sphere(n, (1, stretch, 1))
        shape = Shape(shape.points) if kind == "cloud" else shape
        weights = torch.rand(shape.n_atoms, dtype=torch.float64) + 0.5 if weighted else None
        return Shape(shape.points, shape.cells, weights, {"f": shape.points[:, 0].sin()})

    return [make(n, 1.0) for n in sizes], [make(n + 11, 1.6) for n in sizes]


def derivatives(loss, a, b, order=2):
    """The value, the gradient in a's points, and the Hessian's product with a fixed direction."""
    points = [shape.points.detach().requires_grad_() for shape in a]
    value = loss(list(map(Shape.with_points, a, points)), b)
    results = [value.detach(), torch.cat(torch.autograd.grad(value, points, retain_graph=order > 1))]
    if order > 1:
        gradients = torch.autograd.grad(value, points, create_graph=True)
        directions = [(3 * item.detach()).cos() for item in points]
        results.append(torch.cat(torch.autograd.grad(gradients, points, directions)))
    return results
