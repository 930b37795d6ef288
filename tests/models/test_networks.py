import pytest
import torch
from helpers import circle, example, flipped, lumpy, moved, renumbered
from pytorch_lightning import Trainer

from shapezoo.datamodules import ShapeData
from shapezoo.geometry import Shape
from shapezoo.geometry.proximity import surface_distance
from shapezoo.geometry.remesh import subdivide
from shapezoo.models import SVarM, VarifoldPairs, VariGrad, VariGradAutoencoder

ENCODERS = [SVarM, VariGrad, VarifoldPairs]
pytestmark = pytest.mark.filterwarnings("ignore::lightning_fabric.utilities.warnings.PossibleUserWarning")


def examples(kind, count=18):
    return [example(kind, k % 3) for k in range(count)], [str(k % 3) for k in range(count)]


def built(module, shapes, labels=None):
    module.build(ShapeData.from_shapes(shapes, labels))
    return module.model


def fitted(module, shapes, labels=None, steps=40):
    options = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = Trainer(
        accelerator="cpu", max_epochs=steps, check_val_every_n_epoch=steps, num_sanity_val_steps=0, **options
    )
    trainer.fit(module, ShapeData.from_shapes(shapes, labels, test_share=0))
    return module.export()


@pytest.mark.parametrize("kind", ["curve", "graph", "space curve", "surface", "cloud"])
@pytest.mark.parametrize("architecture", [*ENCODERS, VariGradAutoencoder])
def test_every_parameter_gets_a_gradient(architecture, kind):
    data, module = ShapeData.from_shapes(*examples(kind, 9)), architecture()
    module.build(data)
    network, (atoms, targets, _) = module.model.network, next(iter(data.train_dataloader()))
    for parameter in network.parameters():  # some start at 0
        parameter.data += 0.01 * torch.randn_like(parameter)
    view = network.view(atoms)
    module.model.task.losses(network, network(view), view, targets).mean().backward()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in network.parameters())
    if architecture is SVarM:
        assert sum(p.numel() for p in network.parameters()) < 50_000


@pytest.mark.parametrize("architecture", ENCODERS)
def test_classifies_unseen_shapes_however_they_are_meshed(architecture):
    model = fitted(architecture(), *examples("surface"))
    shapes, labels = examples("surface", 6)
    assert model.predict(shapes) == labels
    probabilities = model.probabilities(shapes)
    close = partial_close(probabilities)
    close(model.probabilities(renumbered(flipped(shape, 0.5)) for shape in shapes), 1e-4)
    close(model.probabilities(Shape(*subdivide(s.points.numpy(), s.cells.numpy())) for s in shapes), 0.02)
    close(torch.cat([model.probabilities(shape) for shape in shapes]), 1e-5)


def partial_close(expected):
    return lambda value, tolerance: torch.testing.assert_close(value, expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("architecture", ENCODERS)
def test_regresses_in_the_users_unit(architecture):
    depths = torch.rand(50, dtype=torch.float64) * 0.5
    shapes, values = [circle(60, lobes=3, depth=depth) for depth in depths], 1e9 + 100 * depths
    model = fitted(architecture(), shapes[:35], values[:35].numpy(), steps=60)
    assert (model.predict(shapes[35:]) - values[35:]).abs().mean() < 0.2 * values.std()


@pytest.mark.parametrize("architecture", [SVarM, VariGrad])
def test_pose_counts_only_where_it_tells_the_classes_apart(architecture):
    shapes = [circle(50 + k, lobes=2) for k in range(30)]
    standing = [shape.with_points(shape.points.flip(1)) if k % 2 else shape for k, shape in enumerate(shapes)]
    assert built(architecture(), standing, ["lying", "standing"] * 15).network.args["pose"] == "given"
    shapes, labels = examples("curve", 30)
    assert built(architecture(), list(map(moved, shapes)), labels).network.args["pose"] == "mirror"


@pytest.mark.parametrize("kind", ["curve", "graph", "space curve", "surface", "cloud"])
def test_pairs_are_blind_to_pose_size_and_orientation(kind):
    model = fitted(VarifoldPairs(), *examples(kind), steps=15)
    shapes = [example(kind, 1).to(torch.float32)]
    shapes += [lumpy(kind, 30), lumpy(kind, 3000)] if kind in ("curve", "surface") else []
    shapes += [circle(128)] if kind == "curve" else []
    close = partial_close(model.probabilities(shapes))
    close(model.probabilities(shapes), 0)
    close(model.probabilities(moved(shape, scale=30.0) for shape in shapes), 1e-4)
    close(model.probabilities(shape.with_points(shape.points.flip(1)) for shape in shapes), 1e-4)
    if kind != "cloud":
        close(model.probabilities(map(flipped, shapes)), 1e-4)
    if kind == "curve":
        close(model.probabilities(shape.points.flip(0) for shape in shapes), 1e-4)


@pytest.mark.parametrize("kind", ["curve", "surface"])
def test_pairs_see_handedness_and_size_when_asked(kind):
    right = [lumpy(kind, 100 + k) for k in range(24)]
    shapes = [shape.with_points(shape.points.flip(1)) if k % 2 else shape for k, shape in enumerate(right)]
    model = fitted(VarifoldPairs(handed=True), shapes[:18], ["right", "left"] * 9)
    assert model.predict(moved(flipped(shape)) for shape in shapes[18:]) == ["right", "left"] * 3
    shapes = [shape.with_points(shape.points * (1 + k % 2)) for k, shape in enumerate(right)]
    model = fitted(VarifoldPairs(size=True), shapes[:18], ["small", "large"] * 9)
    assert model.predict(map(moved, shapes[18:])) == ["small", "large"] * 3


def test_the_autoencoder_puts_turned_shapes_in_correspondence():
    depths = torch.linspace(0.1, 0.5, 24).tolist()
    shapes = [moved(circle(70 + k, 3.0, lobes=2, depth=depth)) for k, depth in enumerate(depths)]
    model = fitted(VariGradAutoencoder(vertices=60, modes=24, atoms=128), shapes[1::2], steps=100)
    rebuilt = model.predict(shapes[2::2])
    assert max(map(surface_distance, rebuilt, shapes[2::2])) < 0.06
    # The tips are the same vertices in all of them.
    radii = torch.stack([(shape.points - shape.points.mean(0)).norm(dim=1) for shape in rebuilt])
    assert torch.corrcoef(radii).min() > 0.95


def test_contributions_predict_what_adding_mass_does():
    model = fitted(SVarM(size=False, pose="given"), *examples("curve"))
    shape = circle(200, lobes=3, depth=0.15)
    density = model.contributions(shape)
    lengths = (shape.points.roll(-1, 0) - shape.points).norm(dim=1)
    assert abs(density @ lengths.float()) < 0.05 * (density.abs() @ lengths.float())
    heavier = Shape(shape.points, shape.cells, 1 + 0.2 * (density > 0))
    assert model.probabilities(heavier).max() > model.probabilities(shape).max()


def test_unusual_shapes_are_flagged():
    model = fitted(VarifoldPairs(), *examples("curve", 45))
    usual = example("curve", 0)
    inputs = [usual, moved(usual, 1000.0), moved(usual, 0.001), circle(200, lobes=9, depth=0.6)]
    fine, large, small, odd = model.warnings(inputs)
    assert fine == ""
    assert "another unit" in large
    assert "another unit" in small
    assert "unlike" in odd
