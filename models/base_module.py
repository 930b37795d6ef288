"""What all the Lightning modules share: seeds, metrics over ranks, the best weights and checkpoints."""

import json
import math
import os
from collections.abc import Sequence
from contextlib import ExitStack
from copy import deepcopy
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule
from torch import Tensor

from ..geometry import InputError
from ..geometry.precision import in_float32
from ..geometry.ranks import from_first, gathered, world_size
from .optimizer import Muon
from .storage import describe, from_checkpoint, read_checkpoint
from .trained import Trained

_MOST_EPOCHS, _LEAST_EPOCHS = 500, 10


class Judged(NamedTuple):
    """One validation or test case, after the model has seen it."""

    prediction: Any
    truth: Any
    loss: float
    cells: dict[str, Any] | None = None

    def brief(self, task: Any) -> "Judged":
        """With the task's `judgement` in place of shapes or fields, which would fill the memory."""
        if not task.makes_shapes:
            return self
        return Judged(None, None, self.loss, self.cells or task.judgement(self.prediction, self.truth))


def scores(task: Any, judged: Sequence[Judged]) -> dict[str, float]:
    """The metrics of `brief` cases."""
    predictions, truths, _, rows = zip(*judged, strict=True)
    if not task.makes_shapes:
        return task.metrics(predictions, truths)
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


class _InFloat32(Callback):
    """From the start of a fit or a test to its end."""

    def __init__(self) -> None:
        self.stack = ExitStack()

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self.stack.enter_context(in_float32())

    def teardown(self, trainer: Any, pl_module: Any, stage: Any) -> None:
        self.stack.close()

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self.stack.close()


class ZooModule(LightningModule):
    """It builds its network when it first sees the data. A subclass defines `build`, `training_step` and
    `judge`. Its arguments are plain values, and are kept as `hparams`.

    Attributes:
        model: The model in training. `export` gives the best one.
        validations: In a fit, unless the user says how often.
        judged: By row of the cohort, the `brief` cases of the last validation or test.
        own_noise: Whether each rank makes its own random draws, as it should if they are made for each case.
        share: The weight of this rank's loss in the step at hand. It is 1 unless the batch divides unevenly.
    """

    network: ClassVar[Any]
    tasks: ClassVar[tuple[str, ...]]
    validations: ClassVar[float] = 16
    own_noise: ClassVar[bool] = True
    model: Any
    share = 1.0

    def __init__(self) -> None:
        super().__init__()
        self.save_hyperparameters()
        # A Path or a NumPy number would make the checkpoint unloadable.
        self.hparams.update({name: _plain(value) for name, value in self.hparams.items()})
        self.judged: dict[int, Judged] = {}
        self._best: dict[str, Any] = {}
        self._taken = False

    @property
    def data(self) -> Any:
        data = getattr(self.trainer, "datamodule", None)
        if not hasattr(data, "cohort"):
            raise InputError("give the trainer one of shapezoo.datamodules as its datamodule")
        return data

    def epochs(self, batches: int) -> int:
        """The default length of a fit with so many batches to an epoch."""
        return min(max(math.ceil(self.hparams["steps"] / batches), _LEAST_EPOCHS), _MOST_EPOCHS)

    def configure_callbacks(self) -> list[Callback]:
        return [] if torch.get_default_dtype() == torch.float32 else [_InFloat32()]

    def setup(self, stage: str) -> None:
        if not hasattr(self, "model") and stage == "fit":
            self.build(self.data)
        if stage == "fit" and world_size() > 1:
            self.take_first_model()
            # They do not change in training, and DDP would send them all in each step.
            self._ddp_params_and_buffers_to_ignore = [name for name, _ in self.named_buffers()]

    def take_first_model(self) -> None:
        """On another processor, rounding may have chosen another template or another number of modes.

        All ranks call it before any optimizer is made. Later calls leave the weights that it holds.
        """
        if not self._taken:
            self.model, self._taken = from_first(self.model), True

    def build(self, data: Any) -> None:
        """Set `model`, from the training part of the data and from nothing else of it."""
        raise NotImplementedError

    def judge(self, batch: Any) -> None:
        """Add a batch to `judged`, just as `predict` would see it."""
        raise NotImplementedError

    def truth(self, row: int) -> Any:
        """The one that `brief` has dropped."""
        return self.whole(self.data.collate()([row]))[row].truth

    def whole(self, batch: Any) -> dict[int, Judged]:
        """What `judge` makes of a batch. It leaves `judged` as it is."""
        earlier, self.judged = self.judged, {}
        try:
            with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
                self.judge(batch)
            return self.judged
        finally:
            self.judged = earlier

    def export(self) -> Any:
        """A copy on the CPU with the best validated weights."""
        model = deepcopy(self.model).cpu().eval()
        if self._best:
            model.about["step"] = self._best["step"]
            model.load_state_dict(self._best["weights"])
        return model

    def on_before_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        if self.trainer.training:
            # Every random draw of a step follows from its number, so a resumed fit repeats an unbroken one.
            done = self.trainer.fit_loop.epoch_loop.batch_progress.current.ready
            seed = seed_of(self.current_epoch, done, self.global_rank * self.own_noise, 1)
            torch.default_generator.manual_seed(seed)
            if self.device.type != "cpu":
                torch.get_device_module(self.device).manual_seed(seed)
        return batch

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        sampler: Any = getattr(self.trainer.train_dataloader, "sampler", None)
        self.share = sampler.share(batch_idx) if hasattr(sampler, "share") else 1.0

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        super().backward(loss if self.share == 1 else self.share * loss, *args, **kwargs)

    def validation_step(self, batch: Any, batch_idx: int) -> None:
        found = self.whole(batch)
        self.judged |= {row: item.brief(self.model.task) for row, item in found.items()}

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
            if self.improves(loss):
                weights = {
                    name: tensor.to("cpu", copy=True) for name, tensor in self.model.state_dict().items()
                }
                self._best = {"loss": loss, "step": self.global_step, "weights": weights}

    def improves(self, loss: float) -> bool:
        """Whether the weights that have this validation loss are the ones to keep."""
        return loss < self._best.get("loss", math.inf)

    def on_test_epoch_end(self) -> None:
        self._log_metrics("test")

    def _log_metrics(self, part: str) -> float:
        """Over all ranks. A stand-in falls together with the case that it repeats."""
        shards = gathered(self.judged)
        self.judged = dict(sorted({row: item for shard in shards for row, item in shard.items()}.items()))
        judged = list(self.judged.values())
        metrics = {"loss": float(np.mean([item.loss for item in judged])), **scores(self.model.task, judged)}
        for name, value in metrics.items():
            self.log(f"{part}/{name}", value, prog_bar=name == self.model.task.headline)
        return metrics["loss"]

    def optimizer(self) -> torch.optim.Optimizer:
        return Muon(self.parameters(), self.hparams["lr"], self.hparams["weight_decay"])

    def configure_optimizers(self) -> Any:
        """The rate rises over the first 5% of the steps, then falls to 0."""
        optimizer = self.optimizer()
        total = self.trainer.estimated_stepping_batches
        total = total if 0 < total < math.inf else self.hparams["steps"]
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer,
            lambda step: max(0.0, min((step + 1) / math.ceil(0.05 * total), (1 - step / total) / 0.95, 1.0)),
        )
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        # The best weights travel inside the checkpoint, so a kill cannot part the two.
        checkpoint["shapezoo"] = _described(self.model) | {"best": self._best}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        stored, self._best = from_checkpoint(checkpoint).train(), checkpoint["shapezoo"]["best"]
        if not hasattr(self, "model") or _layout(self.model) != _layout(stored):  # an optimizer may hold ours
            self.model = stored

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *args: Any, **kwargs: Any) -> Self:
        read_checkpoint(checkpoint_path)  # Lightning imports what a checkpoint's settings name
        kwargs["weights_only"] = True
        return super().load_from_checkpoint(checkpoint_path, *args, **kwargs)


def seed_of(*numbers: int) -> int:
    """From the numbers and the seed of `seed_everything`, which is 0 if that was never called."""
    return int(
        np.random.SeedSequence([int(os.environ.get("PL_GLOBAL_SEED", 0)), *numbers]).generate_state(1)[0]
    )


def _described(model: Trained) -> dict[str, Any]:
    """As in a model's file. One NumPy number or named tuple would make a checkpoint unloadable."""
    return json.loads(json.dumps(describe(model)))


def _layout(model: Trained) -> Any:
    return _described(model), {name: tensor.shape for name, tensor in model.state_dict().items()}


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray | Tensor):
        return value.tolist()
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value if isinstance(value, str | int | float | None) else str(value)
