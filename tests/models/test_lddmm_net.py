from copy import deepcopy

import pytest
import torch
from helpers import circle, example, lumpy, moved
from pytorch_lightning import Trainer

from shapezoo.datamodules import ShapeData
from shapezoo.geometry import InputError
from shapezoo.geometry.lddmm.checks import least_jacobian
from shapezoo.geometry.proximity import surface_distance
from shapezoo.models import LDDMMNet, load_pretrained

SMALL = {"vertices": 60, "modes": 24, "atoms": 128, "refinements": 2}
pytestmark = pytest.mark.filterwarnings("ignore::lightning_fabric.utilities.warnings.PossibleUserWarning")


@pytest.fixture(scope="module")
def peanuts():
    """A model of turned outlines, and some that it has not seen."""
    torch.manual_seed(0)
    depths = torch.linspace(0.1, 0.5, 24).tolist()
    shapes = [moved(circle(70 + k, 3.0, lobes=2, depth=depth)) for k, depth in enumerate(depths)]
    options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = Trainer(accelerator="cpu", max_epochs=30, check_val_every_n_epoch=30, **options)
    trainer.fit(module := LDDMMNet(**SMALL), ShapeData.from_shapes(shapes[1::2], test_share=0))
    return module.export(), shapes[2::4]


@pytest.mark.parametrize("kind", ["graph", "space curve", "surface", "cloud"])
def test_every_parameter_gets_a_gradient(kind):
    data, module = ShapeData.from_shapes([example(kind, k % 3) for k in range(6)]), LDDMMNet(**SMALL)
    module.build(data)
    network, (atoms, _, _) = module.model.network, next(iter(data.train_dataloader()))
    for parameter in network.parameters():  # some start at 0
        parameter.data += 0.01 * torch.randn_like(parameter)
    network.objective(network.view(atoms)).mean().backward()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in network.parameters())


def test_unseen_shapes_are_fitted_and_in_correspondence(peanuts):
    model, shapes = peanuts
    rebuilt = model.predict(shapes)
    assert max(map(surface_distance, rebuilt, shapes)) < 0.03
    radii = torch.stack([(shape.points - shape.points.mean(0)).norm(dim=1) for shape in rebuilt])
    assert torch.corrcoef(radii).min() > 0.95


def test_the_prediction_is_the_flow_of_the_template_in_any_unit(peanuts):
    model, (shape, *_) = peanuts
    prediction = model.predict(shape)[0].points
    for scale in (1, 1000):
        with torch.inference_mode():
            template, flow = model.flow(shape.with_points(shape.points * scale))
        torch.testing.assert_close(flow.deform(template).points / scale, prediction, atol=1e-3, rtol=0)
        assert (flow.inverse(prediction * scale) - template.points).abs().max() < 1e-3 * scale


def test_a_shape_unlike_any_in_training_gets_no_fold(peanuts):
    model, _ = peanuts
    template, flow = model.flow(circle(300, lobes=7, depth=0.9))
    assert least_jacobian(flow, template.points) > 0
    wild, steps = model.network._invertible(3 * torch.randn(60, 2))
    points = model.network.reader.points.double()
    assert least_jacobian(type(flow)(points, wild.double(), 0.3, steps), points) > 0


def test_refinements_that_overshoot_stay_finite(peanuts):
    model, shapes = deepcopy(peanuts[0]), peanuts[1]
    for gains in model.network.gains:
        gains.data += 10
    assert max(map(surface_distance, model.predict(shapes), shapes)) < 3


def test_the_pretrained_model_fits_a_mask_and_starts_register(real_data):
    model = load_pretrained("lddmm-net.hippocampus")
    shape = model.shape(real_data / "public" / "hippocampus" / "hippocampus_001.nii.gz")
    template, flow = model.flow(shape)
    assert least_jacobian(flow, template.points) > 0
    match = model.register(shape)
    assert match.converged
    assert surface_distance(match.warped, shape) < surface_distance(flow.deform(template), shape) < 0.2


def test_other_models_have_no_flow():
    with pytest.raises(InputError, match="predicts no flow"):
        load_pretrained("svarm.coca").flow(lumpy("curve", 50))
