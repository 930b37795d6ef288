import pytest
import torch
from manifold_cases import points
from pytorch_lightning import Trainer
from torch.testing import assert_close

from shapezoo.datamodules import TableData
from shapezoo.geometry import InputError
from shapezoo.geometry.manifolds import SPD, Euclidean, Kendall, Product, Rotations, Sphere
from shapezoo.geometry.regression import fit_spline
from shapezoo.losses import eells_energy
from shapezoo.models import Eells, load_pretrained, save_model

S2 = Sphere(2)
pytestmark = pytest.mark.filterwarnings("ignore::lightning_fabric.utilities.warnings.PossibleUserWarning")


def fitted(data, **settings):
    module = Eells(**settings)
    quiet = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    Trainer(max_epochs=-1, accelerator="cpu", **quiet).fit(module, data)
    return module


def track(t):
    return S2.project(torch.stack([(4 * t).cos(), (4 * t).sin(), 0.6 * (6 * t).sin()], 1))


def samples(count=40):
    t = torch.linspace(0, 1, count).double()
    return t, S2.exp(track(t), S2.tangent(track(t), 0.1 * torch.randn(count, 3).double()))


def test_the_network_finds_the_splines_minimum():
    t, y = samples()
    model = fitted(TableData.from_arrays(1e9 + 60 * t, y, S2, test_share=0), weight=1e-4, folds=0).export()
    spline = fit_spline(S2, t, y, weight=1e-4 * len(t))
    assert S2.distance(model.predict(1e9 + 60 * t), spline(t)).max() < 0.015
    energy = eells_energy(
        lambda t: model(1e9 + 60 * t), torch.linspace(0, 1, 200).double()[:, None], Euclidean(1), S2
    )
    assert energy.mean().item() == pytest.approx(spline.energy, rel=0.1)
    assert [bool(flag) for flag in model.warnings([1e9 - 10, 1e9 + 30])] == [True, False]


def test_cross_validation_finds_a_weight_that_removes_noise():
    t, y = samples()
    module = fitted(TableData.from_arrays(t, y, S2, test_share=0))
    model = module.export()
    assert S2.distance(model.predict(t), track(t)).mean() < 0.6 * S2.distance(y, track(t)).mean()
    assert 1e-6 < model.about["weight"] < 1e-3 and module.current_epoch < module.epochs(0)


def test_a_member_never_sees_its_fold():
    t, y = samples(12)
    moved = torch.cat([y[:5], S2.project(y[5:6] + 0.3), y[6:]])
    data = [
        TableData.from_arrays(t, values, S2, groups=[k // 2 for k in range(12)], test_share=0)
        for values in (y, moved)
    ]
    folds = data[0].left_out_by(3)
    assert torch.equal(folds[::2], folds[1::2]) and sorted(set(folds.tolist())) == [1, 2, 3]
    found = [fitted(each, weight=0.03, folds=3).model for each in data]
    first, second = (m.task.points(m.network(m.network.scaled(t[5:6, None])))[:, 0].detach() for m in found)
    shifts = S2.distance(first, second)
    assert shifts[folds[5]] < 0.2 * shifts[torch.arange(4) != folds[5]].min()


@pytest.mark.parametrize(
    ("domain", "target"),
    [
        (S2, Rotations(3)),
        (Euclidean(2), SPD(3)),
        (Euclidean(1), Kendall(5, 3)),
        (Euclidean(12), Product(Sphere(1), Euclidean(2))),
    ],
    ids=repr,
)
def test_other_manifolds_learn_and_are_stored(domain, target, tmp_path):
    x = points(domain, 120) / (1 if domain is S2 else 2)
    y = target.from_free(
        target.to_free(points(target, 1))
        + 0.2 * x @ torch.randn(x.shape[1], target.free).double() / x.shape[1] ** 0.5
    )
    module = fitted(
        TableData.from_arrays(x[:100], y[:100], target, domain, test_share=0, steps=12), weight=1e-3, folds=0
    )
    model = module.export()
    predictions = model.predict(x[100:])
    assert_close(target.project(predictions), predictions)
    assert target.squared_distance(predictions, y[100:]).mean() < 0.1 * model.task.variance
    save_model(model, tmp_path)
    assert_close(load_pretrained(tmp_path).predict(x[100:]), predictions)


def test_refusals():
    t, y = samples(12)
    for x, values, settings, cause in [
        (t, y, {"folds": 1}, "at least 2 folds"),
        (t, y[:1].expand(12, 3), {}, "nothing to learn"),
        (torch.stack([t, 0 * t], 1), y, {}, "input_2 does not vary"),
    ]:
        with pytest.raises(InputError, match=cause):
            fitted(TableData.from_arrays(x, values, S2), **settings)


def test_a_vast_gap_and_a_factor_in_a_small_unit():
    t, y = samples()
    target, later = Product(Euclidean(1), S2), 100 * (t > 0.5)
    values = target.join(1e4 * (t + 0.02 * torch.randn(40))[:, None], y)
    model = fitted(TableData.from_arrays(t + later, values, target, test_share=0, steps=25), folds=4).export()
    directions = target.split(model.predict(t + later))[1]
    assert S2.distance(directions, track(t)).mean() < 0.7 * S2.distance(y, track(t)).mean()
