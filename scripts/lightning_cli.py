"""LightningCLI's `fit`, `validate` and `test`, around a run folder."""

import logging
import signal
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
import yaml
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI
from pytorch_lightning.plugins.environments import SLURMEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from ..datamodules.base import CaseData
from ..geometry import InputError
from ..geometry.cases import attempt
from ..geometry.ranks import agree, from_first, rank, world_size
from ..models.base_module import ZooModule
from ..models.storage import read_checkpoint
from ..models.zoo import load_pretrained
from . import training
from .callbacks import Recorder, StepBar
from .configs import expanded, module_class
from .families import family
from .loopback import keep_ranks_on_loopback
from .outcome import summary
from .ranks import joined, launched, ranks
from .run_folder import RunFolder
from .signals import stoppable
from .tracking import Tracking, sweep_trial, tracked

_TRAINER = {
    "check_val_every_n_epoch": 0,
    "num_sanity_val_steps": 0,
    "enable_model_summary": False,
    "devices": 1,
    "log_every_n_steps": 20,
}
_NOISE = (
    "LightningCLI's args parameter", ".*does not have many workers", ".*is smaller than the logging interval",
    ".*sync_dist=True", ".*`ModelCheckpoint` callback", ".*treespec", "You have overridden",
)  # fmt: skip


def run_cli(command: str, argv: list[str], usage: str) -> None:
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with ranks(), stoppable(), warnings.catch_warnings():
        words = expanded(command, argv)
        for message in _NOISE:
            warnings.filterwarnings("ignore", message)
        try:
            ShapeCLI(
                ZooModule,
                family(module_class(words)).data_class(),
                args=[command, *words],
                subclass_mode_model=True,
                save_config_callback=None,
                seed_everything_default=0,
                trainer_defaults=_TRAINER | launched(),
                parser_kwargs={"prog": "shapezoo", command: {"usage": usage}},
                load_from_checkpoint_support=False,
            )
        except MisconfigurationException as error:
            raise InputError(str(error)) from None


def _say(*lines: str, file: Any = None) -> None:
    if rank() == 0:
        print(*lines, sep="\n", file=file or sys.stderr, flush=True)


class ShapeCLI(LightningCLI):
    """Train and judge models."""

    def __init__(self, *classes: Any, **settings: Any) -> None:
        self.command = settings["args"][0]
        super().__init__(*classes, **settings)

    def subcommands(self) -> dict[str, set[str]]:  # type: ignore[override]
        """Only the one at hand, since each takes a while to get its parser."""
        return {self.command: LightningCLI.subcommands()[self.command] | {"weights_only"}}

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--out", type=str | None, help="The run folder. By default runs/DATA-ARCHITECTURE."
        )
        parser.add_argument(
            "--folds", type=int | None, help="Also cross-validate, by group, in so many folds."
        )
        parser.add_argument("--wandb", type=Tracking, default=Tracking())

    def _parse_ckpt_path(self) -> None:
        """Lightning would let a checkpoint override the flags beside it, and import what it names."""

    def instantiate_classes(self) -> None:
        """The trainer waits for the run folder, and the optimizer for the network."""
        self.config_init = self.parser.instantiate_classes(self.config)
        self.options = self.config_init[self.subcommand]
        self.datamodule, self.model = self.options.data, self.options.model

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        if self.options.trainer.accelerator == "auto" and not torch.cuda.is_available():
            kwargs["accelerator"] = "cpu"  # not Apple's GPU, which has no float64
        trainer: Any = super().instantiate_trainer(**kwargs)
        trainer._signal_connector.register_signal_handlers = lambda: None  # see `stoppable`
        return trainer

    def _run_subcommand(self, subcommand: str) -> None:
        with self._all_ranks():
            if subcommand == "fit":
                self._fit()
            else:
                self._judge(subcommand)

    @contextmanager
    def _all_ranks(self) -> Iterator[None]:
        """Have Lightning start its ranks now and not at the first step, so that they share the preparing."""
        trainer = self.instantiate_trainer(logger=False, callbacks=[])
        strategy: Any = trainer.strategy
        wanted = trainer.num_devices * trainer.num_nodes
        if wanted > 1 and getattr(strategy, "_start_method", "popen") != "popen":
            raise InputError("shapezoo starts its ranks as commands of their own: use --trainer.strategy ddp")
        # In a batch script Lightning starts nothing, and would wait for tasks that only srun starts.
        waits = isinstance(getattr(strategy, "cluster_environment", None), SLURMEnvironment)
        started = world_size() if world_size() > 1 or waits else trainer.world_size
        if started != wanted:
            raise InputError(
                f"--trainer.devices and --trainer.num_nodes ask for {wanted} processes, and the launcher has "
                f"started {started}. Leave them out, and give torchrun or srun one process for each device"
            )
        if wanted == world_size():
            yield
            return
        if trainer.num_nodes == 1:
            keep_ranks_on_loopback()
        cluster = strategy.cluster_environment
        strategy.launcher.launch(strategy.set_world_ranks, trainer=trainer)
        try:
            with joined(cluster.global_rank(), wanted, cluster.main_address, cluster.main_port):
                yield
        except BaseException:
            strategy.launcher.kill(getattr(signal, "SIGKILL", signal.SIGTERM))  # they may be waiting on a GPU
            raise

    def _fit(self) -> None:
        config, data = self.config.fit, self.datamodule
        if len(self.model.tasks) == 1 and "task" in config.data:
            config.data.task = data.task = self.model.tasks[0]
        splits = data.folds(config.folds) if config.folds is not None else []
        agree(data.fingerprint(), "data")  # bad input ends the run here, before anything is written
        source = Path(data.root).resolve().name if data.root else data.name
        out = Path(config.out or f"runs/{source}-{self.model.network.name}", sweep_trial() or "").expanduser()
        config.out = str(out)
        for name in filter(config.data.get, ("root", "surface", "covariates")):  # for `test`, from any folder
            config.data[name] = str(Path(config.data[name]).expanduser().resolve())
        if not from_first(RunFolder(out).state):
            self._build(data, config.ckpt_path)  # and so do settings that do not suit the data
        with self._claimed(out, data) as run:
            if run.finished:
                _say(f"{out} has finished already.")
            else:
                folds = self._cross_validate(out, splits)
                self._train(run, data, config.ckpt_path, folds)
            if run.finished and not self.options.trainer.fast_dev_run:
                _say(*summary(run.state["results"]), f"Report: {out / 'report.html'}", file=sys.stdout)

    @contextmanager
    def _claimed(self, out: Path, data: CaseData) -> Iterator[RunFolder]:
        run, config = RunFolder(out), self.config.fit.clone()
        config.ckpt_path = None
        config.pop("config", None)
        self.resolved = self._parser("fit").dump(config, skip_none=False)
        with ExitStack() as stack:
            writes = rank() == 0 and not self.options.trainer.fast_dev_run
            refusal = attempt(stack.enter_context, run.claimed(self.resolved, data)) if writes else None
            refusal, run.state = from_first((refusal, run.state))
            if refusal:
                raise refusal
            yield run
            run.state = from_first(run.state)  # the others wait here for the report

    def _cross_validate(self, out: Path, splits: list[CaseData]) -> dict[str, Any]:
        """Each fold is a run of its own. Returns lists of the folds' scores, by method and metric."""
        scores: dict[str, Any] = defaultdict(lambda: defaultdict(list))
        for number, data in enumerate(splits, 1):
            _say(f"Fold {number} of {len(splits)}")
            with self._claimed(out / f"fold-{number}", data) as run:
                if not run.finished:
                    self.instantiate_classes()
                    self._train(run, data, None, {})
            for method, metrics in run.state.get("results", {}).get("scores", {}).items():
                for name, value in metrics.items():
                    scores[method.partition(" (")[0]][name].append(value)
        if splits:
            self.instantiate_classes()
        return scores

    def _build(self, data: CaseData, checkpoint: Any) -> None:
        if checkpoint is None:
            if not hasattr(self.model, "model"):
                self.model.build(data)
            return
        stored = read_checkpoint(checkpoint)
        old, new = stored["hyper_parameters"], self.model.hparams
        if changes := [
            f"{name} is {old[name]}, not {new[name]}" for name in new if old.get(name, new[name]) != new[name]
        ]:
            raise InputError(
                f"{checkpoint} is of a different fit ({'; '.join(changes)}); --model.pretrained fine-tunes it"
            )
        self.model.on_load_checkpoint(stored)
        if stored.get(type(data).__qualname__, {}).get("fingerprint") != data.fingerprint():
            raise InputError(f"{checkpoint} was trained on other data; --model.pretrained fine-tunes it")

    def _train(self, run: RunFolder, data: CaseData, start: Any, folds: dict[str, Any]) -> None:
        options = self.options
        agree(
            run.checkpoint.exists(), f"views of {run.path}: to resume, it must be on a disk that they share"
        )
        checkpoint = run.checkpoint if run.checkpoint.exists() and not options.trainer.fast_dev_run else start
        self._build(data, checkpoint)
        self.model.take_first_model()
        self._add_configure_optimizers_method_to_model("fit")
        _say(
            *family(self.model).notes(self.model, data),
            *([f"Resuming from {checkpoint}."] if checkpoint else []),
        )
        if options.trainer.fast_dev_run:
            self.instantiate_trainer(check_val_every_n_epoch=1).fit(self.model, datamodule=data)
            return
        callbacks, loggers = (_listed(options.trainer[name]) for name in ("callbacks", "logger"))
        if options.trainer.enable_progress_bar is not False and not any(
            isinstance(c, ProgressBar) for c in callbacks
        ):
            callbacks.append(StepBar())
        with ExitStack() as stack:
            if options.trainer.logger is not False:
                loggers.append(
                    stack.enter_context(tracked(options.wandb, run, yaml.safe_load(self.resolved)))
                )
            self.trainer = self.instantiate_trainer(
                callbacks=[*callbacks, Recorder(run)],
                logger=loggers or False,
                default_root_dir=run.path,
                enable_checkpointing=True,
            )
            training.set_length(self.trainer, self.model, data)
            training.train(self.trainer, self.model, data, run, checkpoint, folds)

    def _judge(self, command: str) -> None:
        """With the exported best weights, or those of --ckpt_path."""
        options, data = self.options, self.datamodule
        run, model = RunFolder(Path(options.out)), load_pretrained(options.ckpt_path or options.out)
        family(model).adopt(data, model)
        try:
            same = data.fingerprint() == run.state["data"]
        except InputError:  # too few cases to split, which is no fault here; any other comes again below
            same = False
        if not same:
            data.judge_with(model.task.names, run.seen("key"), run.seen("group"))
        self.model.model = model
        self.trainer = self.instantiate_trainer(
            logger=False, enable_progress_bar=False, enable_checkpointing=False, callbacks=[]
        )
        (scores,) = getattr(self.trainer, command)(self.model, datamodule=data, verbose=False)
        if options.verbose:
            lines = [f"{name}: {value:.6g}" for name, value in scores.items()]
            _say(f"{family(model).UNIT}s: {len(self.model.judged)}", *lines, file=sys.stdout)


def _listed(value: Any) -> list[Any]:
    if value is None or isinstance(value, bool):
        return []
    return list(value) if isinstance(value, list) else [value]
