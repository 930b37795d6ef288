import pytest
import torch
from helpers import circle, sphere
from loss_cases import CASES, batches

from shapezoo.geometry import InputError, Shape
from shapezoo.losses import MMDLoss, ShapeBatch, SinkhornLoss


@pytest.mark.parametrize(
    ("make", "kind", "weighted"),
    [*CASES.values(), (MMDLoss, "curve", False), (SinkhornLoss, "cloud", False)],
    ids=[*CASES, "mmd of curves", "sinkhorn"],
)
def test_a_moved_batch_equals_its_pairs_one_at_a_time(make, kind, weighted):
    a, b = batches(kind, weighted, sizes=(7, 20))
    batch, loss = ShapeBatch(a), make(reduction="none")
    points = (1.2 * batch.points).requires_grad_()
    together = loss(batch.with_points(points), ShapeBatch(b))
    apart = torch.stack(list(map(loss, map(Shape.with_points, a, points.split([7, 20])), b)))
    torch.testing.assert_close(together, apart)
    torch.testing.assert_close(
        *(torch.autograd.grad(value.square().sum(), points) for value in (together, apart))
    )
    torch.testing.assert_close(loss(batch, b[0]), loss(a, [b[0]] * 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ShapeBatch([]), "empty"),
        (lambda: ShapeBatch([circle(), sphere()]), "differ in kind"),
        (lambda: ShapeBatch([circle(), Shape(circle().points)]), "differ in kind"),
        (lambda: ShapeBatch([sphere(), Shape.polyline(sphere().points)]), "differ in kind"),
        (lambda: ShapeBatch([circle(5)] * 2).with_points(torch.ones(5, 2)), r"expected \(10, 2\) points"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
