"""What happens beside the training: its history, its checkpoint and its progress bar."""

import sys
import time
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Checkpoint, ProgressBar
from rich.console import Console
from rich.progress import Progress

from ..geometry.files import write_table
from ..geometry.files.faults import writing
from ..geometry.ranks import gathered
from ..models.storage import flush
from .run_folder import RunFolder

MOST_UNSAVED = 300.0  # seconds of training, if an epoch ends then


class Recorder(Checkpoint):
    """After each validated epoch, or one every five minutes, rewrites `metrics.csv` and `last.ckpt`.

    The history lives in the checkpoint, so a resumed fit neither loses a row nor repeats one.
    """

    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self.history: list[dict[str, float]] = []
        self.total: Any = 0.0
        self.count, self.saved, self.seconds = 0, 0, 0.0

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self.origin, self.due = time.monotonic() - self.seconds, self.seconds + MOST_UNSAVED

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        self.total = self.total + outputs["loss"].detach() * (trainer.accumulate_grad_batches * module.share)
        self.count, self.seconds = self.count + 1, time.monotonic() - self.origin

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        if self.count and not trainer.sanity_checking:
            metrics = {
                name: float(v) for name, v in trainer.callback_metrics.items() if name.startswith("val/")
            }
            epoch = trainer.fit_loop.epoch_progress.current.ready
            self.history.append(
                {
                    "epoch": epoch,
                    "step": trainer.global_step,
                    "train/loss": self._pooled() / self.count,
                    **metrics,
                }
            )
            self.total, self.count = 0.0, 0

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        if (
            len(self.history) > self.saved
            or (trainer.current_epoch + 1) % (trainer.check_val_every_n_epoch or 1) == 0
            or any(gathered(self.seconds > self.due))
        ):
            self.save(trainer)

    def save(self, trainer: Trainer) -> None:
        """All ranks must call it."""
        self.saved, self.total, self.due = len(self.history), self._pooled(), self.seconds + MOST_UNSAVED
        if not trainer.is_global_zero:
            trainer.save_checkpoint(
                self.run.checkpoint, weights_only=False
            )  # it takes part, and writes nothing
            return
        with writing(self.run.checkpoint) as path:
            trainer.save_checkpoint(path, weights_only=False)
            flush(path)
        self.write_metrics()

    def _pooled(self) -> float:
        totals = gathered(float(self.total))
        return sum(totals) / len(totals)

    def write_metrics(self, *more: dict[str, Any]) -> None:
        rows = [*self.history, *more]
        blank = dict.fromkeys(name for row in rows for name in row)
        write_table(self.run.path / "metrics.csv", (blank | row for row in rows))

    def state_dict(self) -> dict[str, Any]:
        return {
            "history": self.history,
            "total": float(self.total),
            "count": self.count,
            "seconds": self.seconds,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.history, self.total, self.count = state["history"], state["total"], state["count"]
        self.saved, self.seconds = len(self.history), state["seconds"]


class StepBar(ProgressBar):
    """One bar for the whole fit, since an epoch may be very short. A log gets a line per validation."""

    bar: Progress | None = None
    enabled = True

    def disable(self) -> None:
        self.enabled = False

    def enable(self) -> None:
        self.enabled = True

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        total = trainer.estimated_stepping_batches
        if self.enabled and sys.stderr.isatty():
            self.bar = Progress(console=Console(stderr=True), refresh_per_second=4)
            self.task = self.bar.add_task(
                "Training", total=total if 0 < total < float("inf") else None, completed=trainer.global_step
            )
            self.bar.start()

    def on_train_batch_end(self, trainer: Trainer, module: Any, *args: Any) -> None:
        if self.bar:
            self.bar.update(self.task, completed=trainer.global_step)

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        scores = ", ".join(f"{name} {value:.3g}" for name, value in trainer.progress_bar_metrics.items())
        if self.bar:
            self.bar.update(self.task, description=f"Training, {scores}")
        elif self.enabled and trainer.state.fn == "fit":
            print(f"step {trainer.global_step}: {scores}", file=sys.stderr)

    def on_exception(self, trainer: Trainer, module: Any, exception: BaseException) -> None:
        self.on_train_end(trainer, module)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        if self.bar:
            self.bar.stop()
        self.bar = None
