"""Every recipe on a little data, for the tests that take its training step to another device."""

import numpy as np
import torch
from helpers import example, moved
from pytorch_lightning import Trainer

from shapezoo import models
from shapezoo.datamodules import CurveData, FieldData, ShapeData, TableData
from shapezoo.geometry import Shape, write_shape
from shapezoo.geometry.manifolds import SPD, Rotations, Sphere
from shapezoo.geometry.pde import meshing

TEMPLATE = {"vertices": 40, "modes": 12, "atoms": 128}


def shapes(kind, labels=None, **options):
    def make(folder):
        items = [moved(example(kind, k % 3)) for k in range(9)]
        return ShapeData.from_shapes(items, labels() if labels else [0, 1, 2] * 3, **options)

    return make


def table(target, domain=None):
    def make(folder):
        x = domain.project(torch.randn(30, 3)) if domain else torch.rand(30, 1)
        y = target.from_free(0.3 * (x.double() @ torch.randn(x.shape[1], target.free).double() + 1))
        return TableData.from_arrays(x, y, target, domain)

    return make


def curves(folder):
    return CurveData.from_curves([example("curve", k % 3) for k in range(30)], pairs=30, batch_size=4)


def laplace(folder):
    return FieldData(name="laplace", count=15)


def series(folder):
    rng, mesh = np.random.default_rng(0), meshing.square(5)
    for k in range(15):
        u = np.cos(mesh.points.numpy() @ [[0, 3, 0], [0, 0, 3]]) @ rng.normal(size=3)
        fields = {f"u_{t}": u * np.exp(-t) for t in (0, 0.1, 0.2)}
        write_shape(
            folder / f"{k}.vtu", Shape(mesh.points.numpy() * rng.uniform(1, 1.3, 2), mesh.cells, None, fields)
        )
    return FieldData(folder, inputs="u_0", targets="u")


# By name: the module, its settings, and its data as a function of an empty folder.
RECIPES = {
    "svarm": ("SVarM", {}, shapes("surface")),
    "svarm-directions": (
        "SVarM",
        {},
        shapes("curve", lambda: Sphere(2).project(torch.randn(9, 3)), space=Sphere(2)),
    ),
    "varigrad": ("VariGrad", TEMPLATE, shapes("surface")),
    "varifold-pairs": ("VarifoldPairs", {}, shapes("curve", lambda: torch.rand(9))),
    "varigrad-autoencoder": ("VariGradAutoencoder", TEMPLATE | {"pose": "rigid"}, shapes("surface")),
    "autoencoder-sobolev": ("VariGradAutoencoder", TEMPLATE | {"sobolev": True}, shapes("curve")),
    "lddmm-net": ("LDDMMNet", TEMPLATE | {"refinements": 1}, shapes("curve")),
    "eells-sphere": ("Eells", {"folds": 2}, table(Sphere(2), Sphere(2))),
    "eells-rotations": ("Eells", {"folds": 2}, table(Rotations(3))),
    "eells-tensors": ("Eells", {"folds": 2}, table(SPD(2))),
    "srv-net": ("SRVNet", {"width": 8, "layers": 1}, curves),
    "dimon": ("Dimon", {"width": 8}, laplace),
    "operator": ("Operator", {"width": 8, "steps": 30}, laplace),
    "operator-series": ("Operator", {"width": 8, "steps": 4}, series),
}


def started(recipe, folder):
    """A module as it is just before its first step on the CPU, and that step's batch."""
    name, settings, make = RECIPES[recipe]
    module, data = getattr(models, name)(**settings), make(folder)
    module.trainer = trainer = Trainer(accelerator="cpu", logger=False, enable_checkpointing=False)
    trainer.datamodule, trainer.training, module.log = data, True, lambda *args, **kwargs: None
    module.setup("fit")
    for weight in module.parameters():  # layers that start at zero would hide those before them
        weight.data += 0.01 * torch.randn_like(weight)
    trainer.optimizers = [torch.optim.SGD(module.parameters())]
    module.on_train_start()
    module.on_train_epoch_start()
    return module, module.on_before_batch_transfer(next(iter(data.train_dataloader())), 0)


def gradient(module, batch):
    """The loss of a step, and its gradient in all the weights."""
    module.zero_grad()
    loss = module.training_step(batch, 0)
    with torch.autocast(loss.device.type, enabled=False):  # as Lightning does
        loss.backward()
    return loss.detach(), torch.cat([weight.grad.flatten() for weight in module.parameters()])
