import math

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from shapezoo.geometry import Shape
from shapezoo.losses import MMDLoss, SinkhornLoss


def test_mmd_of_weighted_clouds_in_five_dimensions():
    rng = np.random.default_rng(0)
    x, y, w = rng.normal(size=(30, 5)), rng.normal(size=(40, 5)), rng.random(30)
    points, signed = np.vstack([x, y]), np.concatenate([w / w.sum(), np.full(40, -1 / 40)])
    truth = signed @ np.exp(-cdist(points, points, "sqeuclidean") / 4) @ signed
    assert MMDLoss(2.0)(Shape(x, weights=w), y) == pytest.approx(truth, rel=1e-12)
    assert MMDLoss(2.0)(np.zeros((1, 5)), np.eye(5)[:1]) == pytest.approx(2 - 2 * math.exp(-1 / 4))


def test_sinkhorn_is_close_to_the_best_assignment():
    x, y = torch.randn(150, 2), torch.randn(150, 2) * torch.tensor([2, 0.5]) + 1
    cost = cdist(x, y, "sqeuclidean") / 2
    assert SinkhornLoss()(x, y) == pytest.approx(cost[linear_sum_assignment(cost)].mean(), rel=0.02)


@pytest.mark.parametrize("distance", [0, 1e4])
def test_sinkhorn_of_a_translation(distance):
    y, shift = torch.randn(100, 3) + distance, torch.tensor([0.5, 0, 0])
    x = (y + shift).requires_grad_()
    value = SinkhornLoss()(x, y)
    assert value.item() == pytest.approx(0.125, rel=0.02)
    torch.testing.assert_close(torch.autograd.grad(value, x)[0].sum(0), shift, atol=0.02, rtol=0)


@pytest.mark.parametrize("loss", [MMDLoss(1.0, reduction="none"), SinkhornLoss(0.1, reduction="none")])
class TestBoth:
    def test_ragged_float64_batches(self, loss):
        a, b = ([torch.randn(n, 3, dtype=torch.float64) for n in sizes] for sizes in ((5, 60), (33, 8)))
        assert loss(a, b).dtype == torch.float64
        torch.testing.assert_close(loss(a, b), torch.stack([loss(*pair) for pair in zip(a, b, strict=True)]))

    def test_nearly_equal_clouds(self, loss):
        y = torch.randn(200, 3)
        for step in (1e-2, 1e-3, 1e-4):
            x = (y + torch.tensor([step, 0, 0])).requires_grad_()
            value = loss(x, y)
            assert value >= 0
            assert torch.autograd.grad(value, x)[0].sum(0)[0] > 0
        assert loss(y, y) == loss(y[:1], y[:1]) == 0

    def test_no_grad_holds(self, loss):
        x = torch.randn(9, 3, requires_grad=True)
        with torch.no_grad():
            assert not loss([x, x], [x + 1, x + 2]).requires_grad
            assert not torch.is_grad_enabled()
