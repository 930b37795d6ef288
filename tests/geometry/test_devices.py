"""Fake tensors know their device and hold no values, so without a GPU they catch both a tensor that was made
on the wrong device and a look at one from the host."""

from contextlib import nullcontext

import pytest
import torch
from helpers import example, moved
from loss_cases import CASES, batches, derivatives
from torch._subclasses.fake_tensor import FakeTensorMode

from shapezoo import models
from shapezoo.datamodules import ShapeData
from shapezoo.geometry import InputError, Shape, gauss_sum
from shapezoo.geometry.kernels import backends, ragged
from shapezoo.geometry.manifolds import SPD, Kendall, Rotations, Sphere
from shapezoo.losses import EnergyLoss, VarifoldLoss

ELSEWHERE = torch.device("meta")  # a CPU build of torch cannot run autograd for "cuda", even on fake tensors
REAL_BACKEND = backends._backend


@pytest.fixture
def fake(monkeypatch):
    """A function that gives a fake copy of a shape on another device."""

    def reduce(problem):
        x, y, a, b = problem[:4]
        assert {tensor.device for tensor in (x, y, a, b) if tensor is not None} == {ELSEWHERE}
        sums, moments = x.new_empty(len(x), b.shape[1]), torch.empty_like(x)
        return sums if problem.with_sums else None, moments if problem.with_moments else None

    def move(shape):
        shape = shape.to(ELSEWHERE)
        cells, weights = (
            None if part is None else mode.from_tensor(part) for part in (shape.cells, shape.weights)
        )
        fields = {name: mode.from_tensor(field) for name, field in shape.point_fields.items()}
        return Shape(mode.from_tensor(shape.points), cells, weights, fields)

    monkeypatch.setattr(backends, "_backend", lambda name: reduce)
    mode = move.mode = FakeTensorMode(allow_non_fake_inputs=True)
    yield move
    ragged._items.cache_clear()
    ragged.bounds.cache_clear()


@pytest.mark.parametrize("case", CASES)
def test_losses_stay_on_their_device(fake, case):
    make, *kind = CASES[case]
    loss, (a, b) = make(), (list(map(fake, batch)) for batch in batches(*kind, sizes=(6, 9)))
    with fake.mode:
        assert {result.device for result in derivatives(loss, a, b)} == {ELSEWHERE}


def test_two_devices_are_refused(fake):
    (a, *_), (b, *_) = batches("curve", False)
    away = fake(a)
    with fake.mode:
        for pair in ((away, b), ([away, a], [b, b])):
            with pytest.raises(InputError, match="differ in kind, dimension or device"):
                VarifoldLoss(1.0)(*pair)
        with pytest.raises(InputError, match="on one device"):
            gauss_sum(away.points, a.points, a.points, 1.0)
        with pytest.raises(InputError, match="runs on the CPU"):
            gauss_sum(*[away.points] * 3, 1.0, backend="numba")


@pytest.mark.parametrize("architecture", ["SVarM", "VariGrad", "VarifoldPairs", "VariGradAutoencoder"])
def test_a_training_step_stays_on_its_device(fake, monkeypatch, architecture):
    shapes = [moved(example("surface", k % 3)) for k in range(9)]
    data, module = ShapeData.from_shapes(shapes, [k % 3 for k in range(9)]), getattr(models, architecture)()
    with monkeypatch.context() as patch:
        patch.setattr(backends, "_backend", REAL_BACKEND)
        module.build(data)
    (atoms, targets, _), network = next(iter(data.train_dataloader())), module.model.network
    view, targets = network.view(atoms).to(ELSEWHERE), targets.to(ELSEWHERE)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it does not know this device
    network.to(ELSEWHERE)
    with fake.mode:
        view, targets = type(view)(*map(fake.mode.from_tensor, view)), fake.mode.from_tensor(targets)
        module.model.task.losses(network, network(view), view, targets).mean().backward()
    assert {parameter.grad.device for parameter in network.parameters()} == {ELSEWHERE}


@pytest.mark.parametrize("target", [Sphere(2), Rotations(3), SPD(2), Kendall(5, 3)], ids=repr)
def test_energies_and_distances_stay_on_their_device(target, monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *args, **kwargs: nullcontext())
    layer, x = torch.nn.Linear(3, target.free, device=ELSEWHERE), torch.ones(4, 3, device=ELSEWHERE)

    def f(x):
        return target.from_free(layer(x))

    loss = EnergyLoss(Sphere(2), target)(f, x) + target.squared_distance(f(x), f(-x)).mean()
    assert torch.autograd.grad(loss, layer.weight)[0].device == ELSEWHERE
