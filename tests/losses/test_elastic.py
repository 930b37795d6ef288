import math

import numpy as np
import pytest
import torch
from helpers import circle, example, lumpy, renumbered, sphere

from shapezoo.datamodules import ShapeData
from shapezoo.geometry import InputError, Shape
from shapezoo.geometry.elastic import Sobolev
from shapezoo.geometry.kernels import ragged
from shapezoo.geometry.simplices import arrays, volumes
from shapezoo.losses import ShapeBatch, SobolevLoss
from shapezoo.models import VariGradAutoencoder

BOTH = pytest.mark.parametrize("at", ["target", "path"])


def bent(shape, size=0.1):
    return shape.with_points(shape.points + size * shape.points.flip(1).sin())


def test_concentric_circles():
    a, b = circle(300, 1.5), circle(300)
    assert SobolevLoss((1, 2, 3))(a, b) == pytest.approx(2 * math.pi * 0.25 * 6, rel=1e-3)
    along = 2 * math.pi * 0.5 * (0.625 + 2 * math.log(1.5) + 1.5 * (1 - 1 / 1.5**2))
    assert SobolevLoss((1, 2, 3), "path")(a, b) == pytest.approx(along, rel=3e-3)


@pytest.mark.parametrize("kind", ["curve", "surface"])
def test_the_path_is_symmetric_and_just_above_the_squared_distance(kind):
    a = lumpy(kind, 60).to(torch.float64)
    loss = SobolevLoss(at="path").fit(a)
    square = Sobolev(data="landmarks", align=False).match(a, bent(a)).distance ** 2
    assert square < loss(a, bent(a)) < 1.01 * square
    assert loss(bent(a), a) == pytest.approx(loss(a, bent(a)).item(), rel=1e-12) and loss(a, a) == 0


@BOTH
def test_a_ragged_batch_is_one_shape_at_a_time(at):
    targets = [sphere(30), sphere(50, (9, 9, 20)), Shape(sphere(40).points, sphere(40).cells[5:-20])]
    sources, loss = list(map(bent, targets)), SobolevLoss(at=at, reduction="none").fit(targets)
    alone = torch.stack(list(map(loss, sources, targets)))
    torch.testing.assert_close(loss(ShapeBatch(sources), targets), alone)
    restored = SobolevLoss(at=at, reduction="sum")
    restored.load_state_dict(loss.state_dict())
    torch.testing.assert_close(restored(sources[:2], targets[:2]), alone[:2].sum())


@BOTH
@pytest.mark.parametrize("shape", [circle(7, lobes=2), sphere(7)], ids=["curve", "surface"])
def test_gradients(shape, at):
    loss = SobolevLoss((1, 1, 1), at)
    points = [part.points.clone().requires_grad_() for part in (bent(shape), shape)]
    assert torch.autograd.gradcheck(lambda *points: loss(*map(shape.with_points, points)), points)


@BOTH
@pytest.mark.parametrize("unit", [1e-6, 1e5])
def test_flat_cells_in_float32_in_any_unit(at, unit):
    ball = sphere(50)
    ball.points[ball.cells[0, 0]] = ball.points[ball.cells[0, 1]]
    a, b = (shape.with_points((shape.points * unit).float().requires_grad_()) for shape in (bent(ball), ball))
    with torch.autocast("cpu"):
        value = SobolevLoss(at=at)(a, b)
    assert value.dtype == torch.float32
    assert value.item() == pytest.approx(SobolevLoss(at=at)(bent(ball), ball).item() * unit**2, rel=2e-3)
    assert all(grad.isfinite().all() for grad in torch.autograd.grad(value, (a.points, b.points)))


def test_it_stays_on_its_device():
    a, b = (shape.to("meta") for shape in (bent(sphere(20)), sphere(20)))
    assert SobolevLoss((1, 1, 1), "path")([a, b], [b, a]).is_meta
    ragged._items.cache_clear()
    ragged.bounds.cache_clear()


def test_refusals():
    ring, point = circle(20), circle(20, 0.0)
    assert SobolevLoss()(point, ring) == pytest.approx(SobolevLoss().fit(ring)(circle(20, 2.0), ring).item())
    for a, b, cause in (
        (ring, circle(21), "do not correspond"),
        (ring, renumbered(ring), "do not correspond"),
        (ring.points, ring.points, "needs cells"),
        ([ring, ring], [ring, point], "pair 1 has collapsed to zero length"),
    ):
        with pytest.raises(InputError, match=cause):
            SobolevLoss()(a, b)


@pytest.mark.parametrize("kind", ["curve", "graph", "surface"])
def test_it_regularises_the_autoencoder(kind):
    data = ShapeData.from_shapes([example(kind, k % 3) for k in range(9)])
    module = VariGradAutoencoder(sobolev=True, pose="given", vertices=40, modes=8, stiffness=2.0)
    module.build(data)
    network, (atoms, *_) = module.model.network, next(iter(data.train_dataloader()))
    template, view = network.template(), network.view(atoms.select(slice(1)))
    points = bent(template).points[None]
    energy = network.losses(points, view) - network.mismatch(points, view, network.args["loss_sigmas"])
    weights = np.array([1, 1, 0.02]) / volumes(*arrays(template)).sum()  # the defaults at radius 1
    wanted = SobolevLoss(weights)(bent(template), template) / (template.cells.shape[1] - 1)
    assert energy.item() == pytest.approx(2 * wanted.item(), rel=1e-3)
    with pytest.raises(InputError, match="point clouds"):
        module.build(ShapeData.from_shapes([example("cloud", k % 3) for k in range(9)]))
