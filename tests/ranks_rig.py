"""Two ranks on loopback, as two nodes of torchrun or srun would start them.

They are forked from one process that has done the imports, so a job costs little more than its own work.
"""

import multiprocessing
import os
import signal
import socket
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from pytorch_lightning import Callback

from shapezoo.scripts.main import main

_IMPORTS = [
    *(f"shapezoo.scripts.{name}" for name in ("fit", "predict", "report", "plots", "field_plots")),
    *(f"shapezoo.models.{name}" for name in ("architectures", "baselines", "eells", "lddmm", "operators")),
    *("shapezoo.datamodules.fields", "shapezoo.datamodules.problems", "shapezoo.datamodules.tables"),
    *("torch._dynamo", "torch_geometric.nn", "wandb"),
]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return str(free.getsockname()[1])


def _variables(launcher, rank):
    if launcher == "srun":
        job = {"JOB_ID": 77, "NTASKS": 2, "NNODES": 2, "PROCID": rank, "NODEID": rank, "LOCALID": 0}
        step = {"STEP_NUM_TASKS": 2, "STEP_NUM_NODES": 2, "STEP_NODELIST": "127.0.0.1"}
        return {f"SLURM_{name}": str(value) for name, value in (job | step).items()}
    job = {"RANK": rank, "GROUP_RANK": rank, "LOCAL_RANK": 0, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 1}
    return {name: str(value) for name, value in job.items()} | {
        "TORCHELASTIC_RUN_ID": "test",
        "MASTER_ADDR": "127.0.0.1",
    }


def two_nodes(words, launcher="srun", before=None, others=None):
    """Run a command on both. Returns their exit statuses, and what each has printed.

    `before(rank)` is called in each first. `others` are the second one's words, if they differ.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_IMPORTS)
    env = os.environ | {"MASTER_PORT": free_port(), "OMP_NUM_THREADS": "1"}
    env.pop("MASTER_ADDR", None)
    with TemporaryDirectory() as folder:
        logs, commands = [Path(folder, str(rank)) for rank in (0, 1)], [words, others or words]
        ranks = [
            context.Process(
                target=_rank,
                args=(k, list(map(str, commands[k])), env | _variables(launcher, k), logs[k], before),
            )
            for k in (0, 1)
        ]
        try:
            for rank in ranks:
                rank.start()
            for rank in ranks:
                rank.join(240)
            return [rank.exitcode for rank in ranks], [log.read_text() for log in logs]
        finally:
            for rank in filter(lambda rank: rank.is_alive(), ranks):
                rank.kill()


def _rank(rank, words, env, log, before):
    os.environ.clear()
    os.environ.update(env)
    torch.set_num_threads(1)
    with log.open("w") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    if before:
        before(rank)
    sys.argv = ["shapezoo", *words]
    sys.exit(main())


def tell_work(rank):
    """Print a word for each piece of work on a case, and the name of each file that is put in place."""
    from shapezoo.datamodules import problems
    from shapezoo.geometry.intake import Intake
    from shapezoo.geometry.pullback import Reference
    from shapezoo.models.model import Model

    def telling(word, function):
        return lambda *args, **kwargs: print(word, flush=True) or function(*args, **kwargs)

    Intake.sample = telling("SAMPLED", Intake.sample)
    Model.sample = telling("PREDICTED", Model.sample)
    Reference._registered = telling("REGISTERED", Reference._registered)
    problems.solve_laplace = telling("SOLVED", problems.solve_laplace)
    sys.addaudithook(lambda event, args: event == "os.rename" and print("WROTE", args[1], flush=True))


def signal_at(step, number, victims, rank):
    """For `before`, through `partial`: these ranks get a signal in the middle of a step."""
    from shapezoo.models.base_module import ZooModule

    def backward(module, loss):
        if module.global_step == step and rank in victims:
            os.kill(os.getpid(), number)
        plain(module, loss)

    plain, ZooModule.backward = ZooModule.backward, backward


def die_in_second_save(rank):
    def save(checkpoint, path):
        if saves and rank == 0:
            Path(path).write_bytes(b"half")
            os.kill(os.getpid(), signal.SIGKILL)
        saves.append(torch.save(checkpoint, path))

    from lightning_fabric.plugins.io import torch_io

    saves, torch_io._atomic_save = [], save


class Gradients(Callback):
    """Stores each step's gradient, with the noise that is drawn for each shape turned off."""

    def __init__(self, path: str):
        self.path, self.found = path, []

    def on_train_start(self, trainer, module):
        generator = torch.Generator().manual_seed(0)
        for weight in module.parameters():  # layers that start at zero would hide those before them
            weight.data += 0.02 * torch.randn(weight.shape, generator=generator).to(weight)
        module.model.eval()

    def on_before_optimizer_step(self, trainer, module, optimizer):
        self.found.append(torch.cat([weight.grad.flatten() for weight in module.parameters()]).cpu())
        if trainer.is_global_zero:
            torch.save(self.found, self.path)


def skip_figures(rank):
    """They take longer than the fits here."""
    from shapezoo.scripts import report

    report.figures = lambda *_: {}


def own_disk(root, rank):
    """Each node has its own working folder and cache."""
    os.chdir(root / str(rank))
    os.environ["SHAPEZOO_CACHE"] = "cache"
