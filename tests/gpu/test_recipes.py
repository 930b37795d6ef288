import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from devices import DEVICE, SameDraws, never_waiting
from geometry_cases import waits
from helpers import write_folder
from kernel_checks import error
from recipe_cases import RECIPES, gradient, started

from shapezoo.geometry import read_table
from shapezoo.models import load_pretrained
from shapezoo.models.registry import ARCHITECTURES
from shapezoo.scripts.main import main

TESTS = Path(__file__).parents[1]  # from where a rank can import the callback
SHAPES = ["--data.root={folder}/surfaces", "--trainer.max_epochs=40"]
LAPLACE = ["--data.name=laplace", "--data.count=40", "--model.width=32", "--trainer.max_steps=100"]
FLAGS = {
    "eells": ["--data.name=dipole", "--model.folds=2", "--trainer.max_epochs=3"],
    "dimon": LAPLACE,
    "operator": [*LAPLACE, "--model.steps=100"],
    "lddmm-net": [*SHAPES, "--model.vertices=60", "--model.modes=24", "--model.atoms=128"],
    "varigrad-autoencoder": [*SHAPES, "--model.vertices=60", "--model.modes=24", "--model.atoms=128"],
    "srv-net": ["--data.root={folder}/curves", "--trainer.max_epochs=40"],
}


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_step_matches_the_cpu_and_never_waits_for_the_host(recipe, tmp_path):
    module, batch = started(recipe, tmp_path)
    module.model.eval()  # dropout draws on the device
    with SameDraws():
        truths = gradient(module, batch)
    module.to(DEVICE).on_train_start()
    batch = module.transfer_batch_to_device(batch, module.device, 0)
    with SameDraws():
        results = gradient(module, batch)
    assert max(error(result.cpu(), truth) for result, truth in zip(results, truths, strict=True)) < 1e-3
    module.model.train()
    optimizer = (
        module.optimizer() if "weight_decay" in module.hparams else module.configure_optimizers()["optimizer"]
    )
    optimizer.step()  # SOAP's first one takes eigenvectors
    if not waits(recipe):
        with never_waiting():
            gradient(module, batch)
            optimizer.step()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    torch.manual_seed(0)
    write_folder(folder / "surfaces", "surface", ".ply", 30)
    write_folder(folder / "curves", count=30)
    return folder


def words(recipe, folder, out):
    flags = [flag.format(folder=folder) for flag in FLAGS.get(recipe, SHAPES)]
    trainer = [f"--trainer.accelerator={DEVICE}", "--trainer.logger=false"]
    return ["fit", f"--config={recipe}", *flags, *trainer, f"--out={out}"]


def check_learned(out):
    metrics, model = read_table(out / "metrics.csv"), load_pretrained(out)
    losses = metrics.numbers("val/loss")
    if model.task.headline == "accuracy":
        assert metrics.numbers("test/accuracy")[-1] == 1
    elif model.network.name == "varigrad-autoencoder":
        assert losses[-2] < 0.5 * losses[0]
    elif model.network.name == "operator":  # its build has fitted it before the first validation
        assert min(losses[:-1]) < 0.05
    else:
        assert min(losses[1:-1]) < 0.9 * losses[0]
    assert "results" in json.loads((out / "run.json").read_text())


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("recipe", ARCHITECTURES)
def test_every_recipe_learns_and_predicts_as_on_the_cpu(recipe, precision, folder, tmp_path):
    if DEVICE == "cpu" and precision != "bf16-mixed":
        pytest.skip("the other tests fit in float32, and the CPU has no float16 autocast")
    assert main([*words(recipe, folder, tmp_path), f"--trainer.precision={precision}"]) == 0
    check_learned(tmp_path)
    model = load_pretrained(tmp_path)
    truth = model.probe()
    assert error(model.to(DEVICE).probe().cpu(), truth) < 1e-3
    if model.task.headline == "accuracy":
        tables = {device: tmp_path / f"{device}.csv" for device in ("cpu", DEVICE)}
        for device, out in tables.items():
            assert (
                main(["predict", str(tmp_path), f"{folder}/surfaces", f"--device={device}", f"--out={out}"])
                == 0
            )
        on_cpu, on_card = (read_table(tables[device]).numbers("confidence") for device in ("cpu", DEVICE))
        assert abs(on_cpu - on_card).max() < 1e-4


@pytest.mark.skipif(DEVICE == "cuda" and torch.cuda.device_count() < 2, reason="needs two cards")
@pytest.mark.parametrize("recipe", ["varigrad", "operator"])
def test_two_cards(recipe, folder, tmp_path):
    """Their gradient is that of one card on the same batches, and a whole fit ends."""

    def on_two(*flags):
        command = [sys.executable, "-m", "shapezoo.scripts", *words(recipe, folder, tmp_path / "run"), *flags]
        subprocess.run(
            [*command, "--trainer.devices=2", "--data.batch_size=5"], check=True, timeout=300, cwd=TESTS
        )

    flags = ["--model.lr=0", "--trainer.fast_dev_run=3", "--trainer.callbacks+=ranks_rig.Gradients"]
    on_two(*flags, f"--trainer.callbacks.path={tmp_path}/two")
    alone = [*flags, f"--trainer.callbacks.path={tmp_path}/one", "--data.batch_size=10"]
    assert main([*words(recipe, folder, tmp_path / "run"), *alone]) == 0
    assert error(*(torch.stack(torch.load(tmp_path / name)) for name in ("two", "one"))) < 1e-3
    on_two()
    check_learned(tmp_path / "run")
