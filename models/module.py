"""The Lightning module that trains any of the networks for any of the tasks."""

import math
import os
from copy import deepcopy
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from ..geometry import InputError
from ..geometry.batch import Atoms
from ..geometry.measure import Sample
from .model import BATCH, Model
from .networks.base import Network, Training, View
from .optimizer import Muon
from .storage import describe, from_checkpoint, read_checkpoint
from .tasks import TASKS
from .zoo import load_pretrained

_TRAINING = ("lr", "weight_decay", "steps", "pretrained")
_MOST_EPOCHS, _LEAST_EPOCHS = 500, 10


class Judged(NamedTuple):
    """One validation or test shape, after the model has seen it."""

    prediction: Any
    truth: Any
    loss: float


class ShapeModule(LightningModule):
    """It takes its data from a `ShapeData`, and builds its network when it first sees them.

    Args:
        lr: The highest learning rate. It rises over the first 5% of the steps, then falls to 0.
        weight_decay: Decoupled, as in AdamW.
        steps: About how long `shapezoo fit` trains when the trainer is given no limit.
        pretrained: A pretrained model or a run folder to fine-tune, with a new last layer. It sets the
            network's sizes.

    Attributes:
        model: The `Model` in training. `export` gives the best one.
        judged: By row of the cohort, the shapes of the last validation or test.
    """

    network: ClassVar[type[Network]]
    tasks: ClassVar[tuple[str, ...]] = ("classify", "regress")

    def __init__(
        self, lr: float = 1e-2, weight_decay: float = 0.05, steps: int = 4000, pretrained: str | None = None
    ) -> None:
        super().__init__()
        self.save_hyperparameters()
        # A Path or a NumPy number would make the checkpoint unloadable.
        self.hparams.update({name: _plain(value) for name, value in self.hparams.items()})
        self.judged: dict[int, Judged] = {}
        self._samples: dict[int, Sample] = {}
        self._best: dict[str, Any] = {}

    @property
    def data(self) -> Any:
        data = getattr(self.trainer, "datamodule", None)
        if not hasattr(data, "cohort"):
            raise InputError("give the trainer a shapezoo.datamodules.ShapeData as its datamodule")
        return data

    def epochs(self, batches: int) -> int:
        """The default length of a fit with so many batches to an epoch."""
        return min(max(math.ceil(self.hparams["steps"] / batches), _LEAST_EPOCHS), _MOST_EPOCHS)

    def setup(self, stage: str) -> None:
        self._samples.clear()
        if not hasattr(self, "model") and stage == "fit":
            self.build(self.data)

    def build(self, data: Any) -> None:
        """Make the network from the training part of the data, and from nothing else of it."""
        cohort, rows = data.cohort, torch.from_numpy(data.parts["train"])
        name = self.tasks[0] if len(self.tasks) == 1 else cohort.targets.task
        if name not in self.tasks:
            raise InputError(
                f"{self.network.name} needs labels: a labels.csv, or one subfolder for each class"
            )
        targets = torch.from_numpy(cohort.targets.values)[rows]
        task = TASKS[name].from_targets(cohort.targets.names, targets)
        training = Training(
            cohort.intake, cohort.atoms.select(rows), targets, lambda k: cohort.shape(int(rows[k]))
        )
        args = {key: value for key, value in self.hparams.items() if key not in _TRAINING}
        torch.manual_seed(_seed())  # ranks must agree on the pose and the template
        if self.hparams["pretrained"] is None:
            network = self.network.from_data(training, len(task.names), **args)
        else:
            source = load_pretrained(self.hparams["pretrained"]).network
            network = self.network.from_pretrained(source, training, len(task.names), **args)
        self.model = Model(network, task).train()

    def export(self) -> Model:
        """A copy on the CPU with the best validated weights, which knows the range of its training shapes."""
        model = deepcopy(self.model).cpu().eval()
        if self._best:
            model.about["step"] = self._best["step"]
            model.load_state_dict(self._best["weights"])
        cohort, parts = self.data.cohort, self.data.parts

        def embeddings(rows: np.ndarray, most: int) -> Tensor:
            return model.embed(cohort.shape(row) for row in rows[:: math.ceil(len(rows) / most)])

        measures = View.of(cohort.atoms, torch.empty(0)).measures[np.r_[parts["train"], parts["val"]]]
        model.novelty.fit(measures, embeddings(parts["train"], 512), embeddings(parts["val"], 256))
        return model

    def on_before_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        if not self.trainer.training:
            return batch
        atoms, targets, _ = batch
        # Every random draw of a step follows from its number, so a resumed fit repeats an unbroken one.
        done = self.trainer.fit_loop.epoch_loop.batch_progress.current.ready
        seed = _seed(self.current_epoch, done, self.global_rank, 1)
        torch.default_generator.manual_seed(seed)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(seed)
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

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        """Judge the shapes just as `Model.predict` would see them, and so in full precision."""
        with torch.autocast(self.device.type, enabled=False):
            self._judge(batch)

    def _judge(self, batch: Any) -> None:
        network, task, cohort = self.model.network, self.model.task, self.data.cohort
        for targets, rows in zip(batch[1].split(BATCH), batch[2].split(BATCH), strict=True):
            shapes = {row: cohort.shape(row) for row in rows.tolist()}
            samples = {
                row: self._samples.get(row) or self.model.sample(shape) for row, shape in shapes.items()
            }
            if self.trainer.validating:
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

    def test_step(self, batch: Any, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def on_validation_epoch_start(self) -> None:
        self.judged = {}

    def on_test_epoch_start(self) -> None:
        self.judged = {}

    def on_validation_epoch_end(self) -> None:
        loss = self._log_metrics("val")
        if not self.trainer.sanity_checking:
            if not math.isfinite(loss):
                raise InputError("the training has diverged: lower --model.lr")
            if loss < self._best.get("loss", math.inf):
                weights = {
                    name: tensor.to("cpu", copy=True) for name, tensor in self.model.state_dict().items()
                }
                self._best = {"loss": loss, "step": self.global_step, "weights": weights}

    def on_test_epoch_end(self) -> None:
        self._log_metrics("test")

    def _log_metrics(self, part: str) -> float:
        """Over all ranks. Their shards are padded with repeats, which fall together when keyed by row."""
        shards: list[Any] = [self.judged] * self.trainer.world_size
        if len(shards) > 1:
            torch.distributed.all_gather_object(shards, self.judged)
        self.judged = dict(sorted({row: item for shard in shards for row, item in shard.items()}.items()))
        predictions, truths, losses = zip(*self.judged.values(), strict=True)
        metrics = {"loss": float(np.mean(losses)), **self.model.task.metrics(predictions, truths)}
        for name, value in metrics.items():
            self.log(f"{part}/{name}", value, prog_bar=name == self.model.task.headline)
        return metrics["loss"]

    def configure_optimizers(self) -> Any:
        optimizer = Muon(self.parameters(), self.hparams["lr"], self.hparams["weight_decay"])
        total = self.trainer.estimated_stepping_batches
        total = total if 0 < total < math.inf else self.hparams["steps"]
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer,
            lambda step: max(0.0, min((step + 1) / math.ceil(0.05 * total), (1 - step / total) / 0.95, 1.0)),
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        # The best weights travel inside the checkpoint, so a kill cannot part the two.
        checkpoint["shapezoo"] = describe(self.model) | {"best": self._best}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        stored, self._best = from_checkpoint(checkpoint).train(), checkpoint["shapezoo"]["best"]
        if not hasattr(self, "model") or _layout(self.model) != _layout(stored):  # an optimizer may hold ours
            self.model = stored

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *args: Any, **kwargs: Any) -> Self:
        read_checkpoint(checkpoint_path)  # Lightning imports what a checkpoint's settings name
        kwargs["weights_only"] = True
        return super().load_from_checkpoint(checkpoint_path, *args, **kwargs)


def _seed(*numbers: int) -> int:
    """From the numbers and the seed of `seed_everything`, which is 0 if that was never called."""
    return int(
        np.random.SeedSequence([int(os.environ.get("PL_GLOBAL_SEED", 0)), *numbers]).generate_state(1)[0]
    )


def _layout(model: Model) -> Any:
    return describe(model), {name: tensor.shape for name, tensor in model.state_dict().items()}


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray | Tensor):
        return value.tolist()
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value if isinstance(value, str | int | float | None) else str(value)
