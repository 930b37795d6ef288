import subprocess
import sys
from copy import deepcopy

import pytest
import torch
from helpers import example, write_folder

from shapezoo.datamodules import ShapeData
from shapezoo.geometry import read_table
from shapezoo.models import SVarM, VarifoldPairs, VariGrad, VariGradAutoencoder
from shapezoo.models.optimizer import Muon
from shapezoo.scripts.main import main

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
RECIPES = ["svarm", "varigrad", "varifold-pairs", "varigrad-autoencoder"]


@pytest.mark.parametrize("kind", ["curve", "surface"])
@pytest.mark.parametrize("architecture", [SVarM, VariGrad, VarifoldPairs, VariGradAutoencoder])
def test_a_step_matches_the_cpu_and_never_waits_for_the_host(architecture, kind):
    data = ShapeData.from_shapes([example(kind, k % 3) for k in range(12)], [k % 3 for k in range(12)])
    module = architecture()
    module.build(data)
    (atoms, targets, _), task, network = (
        next(iter(data.train_dataloader())),
        module.model.task,
        module.model.network,
    )
    for parameter in network.parameters():
        parameter.data += 0.01 * torch.randn_like(parameter)
    view = network.view(atoms)

    def gradient(network, view, targets):
        network.zero_grad()
        task.losses(network, network(view), view, targets).mean().backward()
        return torch.cat([parameter.grad.flatten() for parameter in network.parameters()])

    on_card = deepcopy(network.eval()).cuda(), view.to("cuda"), task.encoded(targets).cuda()
    expected = gradient(network, view, targets)
    assert (gradient(*on_card).cpu() - expected).norm() < 1e-3 * expected.norm()
    torch.cuda.set_sync_debug_mode("error")
    try:
        gradient(*on_card)
        Muon(on_card[0].parameters(), 0.01, 0.0).step()
    finally:
        torch.cuda.set_sync_debug_mode("default")


def words(tmp_path, recipe):
    root = write_folder(tmp_path / "data", "surface", ".ply", 30)
    trainer = ["--trainer.accelerator=cuda", "--trainer.max_epochs=40", "--trainer.logger=false"]
    return ["fit", f"--config={recipe}", f"--data.root={root}", f"--out={tmp_path}/run", *trainer]


@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("recipe", RECIPES)
def test_every_recipe_learns(tmp_path, recipe, precision):
    assert main([*words(tmp_path, recipe), f"--trainer.precision={precision}"]) == 0
    metrics = read_table(tmp_path / "run" / "metrics.csv")
    if "autoencoder" in recipe:
        assert metrics.numbers("val/loss")[-2] < 0.5 * metrics.numbers("val/loss")[0]
        return
    assert metrics.numbers("test/accuracy")[-1] == 1
    for device in ("cpu", "cuda"):
        assert (
            main(
                [
                    "predict",
                    f"{tmp_path}/run",
                    f"{tmp_path}/data",
                    f"--device={device}",
                    f"--out={tmp_path}/{device}.csv",
                ]
            )
            == 0
        )
    on_cpu, on_card = (
        read_table(tmp_path / f"{device}.csv").numbers("confidence") for device in ("cpu", "cuda")
    )
    assert abs(on_cpu - on_card).max() < 1e-4


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two cards")
def test_two_cards(tmp_path):
    command = [sys.executable, "-m", "shapezoo.scripts", *words(tmp_path, "varigrad"), "--trainer.devices=2"]
    subprocess.run(command, check=True, timeout=300)
    assert read_table(tmp_path / "run" / "metrics.csv").numbers("test/accuracy")[-1] == 1
