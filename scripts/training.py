"""One fit, from a claimed run folder to its exported model and report."""

import math
from copy import deepcopy
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.loggers import WandbLogger

from ..datamodules.base import CaseData
from ..geometry.files import write_table
from ..geometry.progress import working
from ..models.base_module import ZooModule, scores
from ..models.storage import save_model
from .callbacks import Recorder
from .families import family
from .outcome import Outcome
from .run_folder import RunFolder


def set_length(trainer: Trainer, module: ZooModule, data: CaseData) -> None:
    """Settle the number of epochs and of validations, where the user has left them open."""
    batches = data.batches(trainer.world_size)
    if trainer.max_epochs is None and trainer.max_steps > 0:
        trainer.fit_loop.max_epochs = -1
    elif trainer.max_epochs is None:
        trainer.fit_loop.max_epochs = module.epochs(batches)
    if trainer.check_val_every_n_epoch == 0:
        limits = [limit for limit in (trainer.max_epochs, trainer.max_steps / batches) if limit and limit > 0]
        epochs = min(limits, default=module.epochs(batches))
        trainer.check_val_every_n_epoch = max(math.ceil(epochs / module.validations), 1)


def train(
    trainer: Trainer,
    module: ZooModule,
    data: CaseData,
    run: RunFolder,
    checkpoint: Any,
    folds: dict[str, Any],
) -> None:
    """Fit, judge the best weights, and write the results. Every rank takes part, and the first one writes."""
    recorder = next(callback for callback in trainer.checkpoint_callbacks if isinstance(callback, Recorder))
    trainer.fit(module, datamodule=data, ckpt_path=checkpoint, weights_only=True)
    if recorder.count:  # the last steps came after the last validation
        trainer.validate(module, datamodule=data, verbose=False)
    recorder.save(trainer)

    model = module.export()
    module.model = deepcopy(model)
    part = "test" if len(data.parts["test"]) else "val"
    (logged,) = (trainer.test if part == "test" else trainer.validate)(module, datamodule=data, verbose=False)
    if not trainer.is_global_zero:
        return

    from .report import figures, write_report
    from .tracking import log_outcome

    judged = list(module.judged.values())
    own = scores(model.task, judged)
    model.about |= {
        "part": part,
        "shapes": len(judged),
        "scores": {k: v for k, v in own.items() if math.isfinite(v)},
    }
    save_model(model, run.path)  # first, since all that follows can be done without
    with working("Fitting the baselines"):
        outcome = Outcome.of(module.eval(), model, part, family(model).baselines)
    parameters = sum(parameter.numel() for parameter in model.parameters())
    results = {
        "part": part,
        "scores": outcome.scores,
        "folds": folds,
        "parameters": parameters,
        "seconds": recorder.seconds,
    }
    recorder.write_metrics({"step": model.about.get("step"), **logged})
    write_table(
        run.path / f"{part}.csv",
        ({"file": name, **row} for name, row in zip(outcome.names, outcome.cells, strict=True)),
    )
    with working("Writing the report"):
        pictures = figures(outcome, recorder.history)
        write_report(run.path / "report.html", outcome, results, pictures, family(model).notes(module, data))
    for logger in trainer.loggers:
        if isinstance(logger, WandbLogger):
            log_outcome(logger, outcome, pictures)
            logger.experiment.finish()
    run.update(results=results)
