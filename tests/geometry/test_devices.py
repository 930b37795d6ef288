"""Fake tensors know their device and hold no values, so without a GPU they catch both a tensor that was made
on the wrong device and a look at one from the host."""

from contextlib import nullcontext
from functools import partial

import pytest
import torch
from devices import SameDraws
from geometry_cases import GEOMETRY, ITERATIVE, waits, with_gradient
from helpers import circle
from loss_cases import CASES, batches, derivatives
from recipe_cases import RECIPES, gradient, started
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from shapezoo.geometry import InputError, Shape, gauss_sum
from shapezoo.geometry.kernels import backends, ragged
from shapezoo.geometry.lddmm import register
from shapezoo.losses import VarifoldLoss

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


class NoTrips(TorchDispatchMode):
    """Refuses the other things that make the host wait for a card: copies to it, and LAPACK's checks."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__.partition(".")[0], kwargs or {}
        assert name not in ("_linalg_check_errors", "_linalg_eigh", "_linalg_svd", "linalg_matrix_exp")
        if name == "_to_copy" and args[0].is_cpu and kwargs.get("device") == ELSEWHERE:
            assert kwargs.get("non_blocking")
        return function(*args, **kwargs)


def elsewhere(fake, monkeypatch, name, call, tensors):
    """The devices of a call's results, on fake tensors."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it does not know this device
    tensors = tree_map_only(torch.Tensor, lambda tensor: fake.mode.from_tensor(tensor.to(ELSEWHERE)), tensors)
    with fake.mode, nullcontext() if waits(name) else NoTrips():
        return {result.device for result in call(*tensors)}


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_training_step_takes_half_precision_and_stays_on_its_device(fake, monkeypatch, tmp_path, recipe):
    with monkeypatch.context() as patch:
        patch.setattr(backends, "_backend", REAL_BACKEND)
        module, batch = started(recipe, tmp_path)
        with SameDraws():
            loss, exact = gradient(module, batch)
        with SameDraws(), torch.autocast("cpu", torch.bfloat16):
            rough_loss, rough = gradient(module, batch)
    assert rough_loss.dtype == loss.dtype
    assert (rough - exact).norm() <= (
        0 if module.network.family in ("maps", "fields") else 0.1
    ) * exact.norm()

    derived = vars(module.model.network).get("_derived")  # once, on the CPU
    module.zero_grad()
    module.to(ELSEWHERE).on_train_start()
    if derived:
        module.model.network._derived = (
            None,
            *tree_map_only(torch.Tensor, lambda t: t.to(ELSEWHERE), derived[1:]),
        )
    assert elsewhere(fake, monkeypatch, recipe, partial(gradient, module), [batch]) == {ELSEWHERE}


@pytest.mark.parametrize("name", GEOMETRY)
def test_geometry_ignores_autocast_and_stays_on_its_device(fake, monkeypatch, name):
    function, tensors = GEOMETRY[name]()
    with monkeypatch.context() as patch:
        patch.setattr(backends, "_backend", REAL_BACKEND)
        exact = with_gradient(function, *tensors)
        with torch.autocast("cpu", torch.bfloat16):
            assert all(map(torch.equal, with_gradient(function, *tensors), exact))
    if name not in ITERATIVE:
        assert elsewhere(fake, monkeypatch, name, partial(with_gradient, function), tensors) == {ELSEWHERE}


def test_registration_ignores_autocast():
    shapes = [circle(30, lobes=lobes).to(torch.float32) for lobes in (2, 3)]
    with torch.autocast("cpu", torch.bfloat16):
        match = register(*shapes, iterations=3)
        found = match.warped.points, match.jacobian(shapes[0].points)
    exact = register(*shapes, iterations=3)
    assert all(map(torch.equal, found, (exact.warped.points, exact.jacobian(shapes[0].points))))
