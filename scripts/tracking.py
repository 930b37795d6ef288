"""Logging to Weights & Biases. Nothing leaves the machine unless the user asks."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

from pytorch_lightning.loggers import WandbLogger

from ..geometry import InputError
from .families import family
from .outcome import Outcome
from .run_folder import RunFolder


@dataclass
class Tracking:
    """Weights & Biases.

    Args:
        mode: By default that of WANDB_MODE, and otherwise offline: the run stays in the run folder.
        project: By default that of WANDB_PROJECT, and otherwise shapezoo.
        entity: The user or team to log to.
    """

    mode: Literal["offline", "online", "disabled"] | None = None
    project: str | None = None
    entity: str | None = None


def sweep_trial() -> str | None:
    """The run id that a sweep agent gave this process."""
    return os.environ.get("WANDB_RUN_ID") if "WANDB_SWEEP_ID" in os.environ else None


@contextmanager
def tracked(tracking: Tracking, run: RunFolder, config: dict[str, Any]) -> Iterator[WandbLogger]:
    """A logger with the run folder's id, so that a resumed fit continues its wandb run."""
    import wandb

    mode = tracking.mode or os.environ.get("WANDB_MODE") or ("online" if sweep_trial() else "offline")
    # Tables wait in the data folder until they are synced, so it has to move with the run.
    settings = {"WANDB_DATA_DIR": str(run.path.resolve() / "wandb")}
    settings |= {} if mode == "online" else {"WANDB_ERROR_REPORTING": "false", "WANDB_SILENT": "true"}
    added = {name: value for name, value in settings.items() if name not in os.environ}
    os.environ.update(added)
    logger = WandbLogger(
        name=run.path.resolve().name,
        save_dir=run.path,
        id=sweep_trial() or run.state.get("wandb_id"),
        project=tracking.project or os.environ.get("WANDB_PROJECT", "shapezoo"),
        entity=tracking.entity,
        mode=mode,
        resume="allow" if mode == "online" else None,
        config=config,
    )
    logger._wandb_init.pop("anonymous", None)  # Lightning passes it, and wandb warns that it is obsolete
    try:
        yield logger
    except wandb.Error as error:
        raise InputError(f"wandb: {error}") from None
    finally:
        wandb.teardown(exit_code=int(not run.finished))
        for name in added:
            del os.environ[name]


def log_outcome(logger: WandbLogger, outcome: Outcome, figures: dict[str, bytes]) -> None:
    """The scores, the figures, and what else the model's family has to show."""
    import wandb

    run = logger.experiment
    run.summary.update({f"{name}/{key}": v for name, row in outcome.scores.items() for key, v in row.items()})
    with TemporaryDirectory() as folder:
        media: dict[str, Any] = {}
        for number, (title, png) in enumerate(figures.items()):
            Path(folder, f"{number}.png").write_bytes(png)
            media[f"figures/{title.split()[0].strip(',').lower()}"] = wandb.Image(
                f"{folder}/{number}.png", caption=title
            )
        run.log(media | family(outcome.model).media(outcome, Path(folder)))
