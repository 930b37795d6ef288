"""The Lightning module that trains any of the networks on shapes, for any of the tasks."""

import math
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ..geometry import InputError
from ..geometry.batch import Atoms
from ..geometry.measure import Sample
from .base_module import Judged, ZooModule, seed_of
from .model import BATCH, Model
from .networks.base import Network, Training, View
from .registry import TASKS, resolve
from .zoo import load_pretrained

_TRAINING = ("lr", "weight_decay", "steps", "pretrained")
_MOST_KEPT = 512  # samples of validation shapes


class ShapeModule(ZooModule):
    """It takes its data from a `ShapeData`, and builds its network when it first sees them.

    Args:
        lr: The highest learning rate. It rises over the first 5% of the steps, then falls to 0.
        weight_decay: Decoupled, as in AdamW.
        steps: About how long `shapezoo fit` trains when the trainer is given no limit.
        pretrained: A pretrained model or a run folder to fine-tune, with a new last layer. It sets the
            network's sizes.
    """

    network: ClassVar[type[Network]]
    tasks: ClassVar[tuple[str, ...]] = ("classify", "regress", "manifold")
    model: Model

    def __init__(
        self, lr: float = 1e-2, weight_decay: float = 0.05, steps: int = 4000, pretrained: str | None = None
    ) -> None:
        super().__init__()
        self._samples: dict[int, Sample] = {}

    def setup(self, stage: str) -> None:
        self._samples.clear()
        super().setup(stage)

    def build(self, data: Any) -> None:
        cohort, rows = data.cohort, torch.from_numpy(data.parts["train"])
        name = self.tasks[0] if len(self.tasks) == 1 else cohort.targets.task
        if name not in self.tasks:
            raise InputError(
                f"{self.network.name} needs labels: a labels.csv, or one subfolder for each class"
            )
        targets = torch.from_numpy(cohort.targets.values)[rows]
        task = resolve(TASKS[name]).from_targets(cohort.targets, targets)
        atoms = cohort.atoms.subset(rows)
        training = Training(cohort.intake, atoms, targets, lambda k: cohort.shape(int(rows[k])))
        args = {key: value for key, value in self.hparams.items() if key not in _TRAINING}
        torch.manual_seed(seed_of())  # ranks must agree on the pose and the template
        if self.hparams["pretrained"] is None:
            network = self.network.from_data(training, len(task.names), **args)
        else:
            source = load_pretrained(self.hparams["pretrained"]).network
            network = self.network.from_pretrained(source, training, len(task.names), **args)
        self.model = Model(network, task).train()

    def export(self) -> Model:
        """It also knows the range of its training shapes."""
        model = super().export()
        cohort, parts = self.data.cohort, self.data.parts

        def embeddings(rows: np.ndarray, most: int) -> Tensor:
            return model.embed(cohort.shape(row) for row in rows[:: math.ceil(len(rows) / most)])

        measures = View.of(cohort.atoms, torch.empty(0)).measures[np.r_[parts["train"], parts["val"]]]
        model.novelty.fit(measures, embeddings(parts["train"], 512), embeddings(parts["val"], 256))
        return model

    def on_before_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        if not self.trainer.training:
            return batch
        atoms, targets, _ = super().on_before_batch_transfer(batch, dataloader_idx)
        return self.model.network.view(atoms), self.model.task.encoded(targets)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        return [part.to(device, non_blocking=True) for part in batch] if self.trainer.training else batch

    def forward(self, view: View) -> Tensor:
        return self.model.network(view)

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        view, targets = batch
        loss = self.model.task.losses(self.model.network, self(view), view, targets).mean()
        self.log("train/loss", loss, batch_size=len(targets), prog_bar=False)
        return loss

    def truth(self, row: int) -> Any:
        cohort = self.data.cohort
        return self.model.task.truth(cohort.targets.values[row], cohort.shape(row))

    def judge(self, batch: Any) -> None:
        network, task, cohort = self.model.network, self.model.task, self.data.cohort
        for targets, rows in zip(batch[1].split(BATCH), batch[2].split(BATCH), strict=True):
            shapes = {row: cohort.shape(row) for row in rows.tolist()}
            samples = {
                row: self._samples.get(row) or self.model.sample(shape) for row, shape in shapes.items()
            }
            if self.trainer.validating and len(self._samples) < _MOST_KEPT:
                self._samples |= samples
            atoms = Atoms.stack(list(samples.values()))
            view = network.view(atoms).to(self.device)
            outputs = self(view)
            losses = task.losses(network, outputs, view, task.encoded(targets).to(self.device)).tolist()
            truths = map(task.truth, targets.numpy(), shapes.values())
            self.judged |= zip(
                shapes,
                map(Judged, task.predictions(network, outputs.cpu(), atoms), truths, losses),
                strict=True,
            )
