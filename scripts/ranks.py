"""Joining the other processes of a job, whether torchrun, srun or Lightning started them."""

import os
import re
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from .loopback import keep_ranks_on_loopback

_LOOPBACK = "127.0.0.1"
_GONE = re.compile("Connection (closed|reset) by peer|Broken pipe|Failed to recv")


@contextmanager
def ranks() -> Iterator[bool]:
    """Join the others if torchrun or srun started this rank, and say whether it is the one that writes."""
    if not launched():
        yield True
        return
    env = os.environ
    if env["WORLD_SIZE"] == env["LOCAL_WORLD_SIZE"]:
        keep_ranks_on_loopback()
    with joined(int(env["RANK"]), int(env["WORLD_SIZE"]), env["MASTER_ADDR"], int(env["MASTER_PORT"])):
        yield int(env["RANK"]) == 0


def launched() -> dict[str, int]:
    """The `devices` and `num_nodes` that torchrun or srun has started, if either has."""
    env = os.environ
    if "TORCHELASTIC_RUN_ID" not in env and _one_of_sruns_tasks():
        env.update(_in_torchruns_terms())
    if "TORCHELASTIC_RUN_ID" not in env:
        return {}
    local = int(env["LOCAL_WORLD_SIZE"])
    return {"devices": local, "num_nodes": int(env["WORLD_SIZE"]) // local}


def _one_of_sruns_tasks() -> bool:
    """A batch script has SLURM_NTASKS too, and a command typed into `srun -n 4 --pty bash` has all the
    step's variables, although both run alone."""
    env = os.environ
    typed = "SLURM_PTY_PORT" in env and os.isatty(0) and env.get("SLURM_TASK_PID") != str(os.getpid())
    return int(env.get("SLURM_STEP_NUM_TASKS", 1)) > 1 and not typed


def _in_torchruns_terms() -> dict[str, str]:
    """Lightning itself overlooks srun in an interactive job, and refuses a plain --ntasks."""
    from lightning_fabric.plugins.environments import SLURMEnvironment

    env = os.environ
    tasks, nodes = int(env["SLURM_STEP_NUM_TASKS"]), int(env["SLURM_STEP_NUM_NODES"])
    first = SLURMEnvironment.resolve_root_node_address(env["SLURM_STEP_NODELIST"]) if nodes > 1 else _LOOPBACK
    port = 15000 + (int(env["SLURM_JOB_ID"]) + 97 * int(env.get("SLURM_STEP_ID", 0))) % 10000
    return {
        "TORCHELASTIC_RUN_ID": env["SLURM_JOB_ID"],
        "RANK": env["SLURM_PROCID"],
        "LOCAL_RANK": env["SLURM_LOCALID"],
        "GROUP_RANK": env["SLURM_NODEID"],
        "WORLD_SIZE": str(tasks),
        "LOCAL_WORLD_SIZE": str(tasks // nodes),
        "MASTER_ADDR": env.get("MASTER_ADDR", first),
        "MASTER_PORT": env.get("MASTER_PORT", str(port)),
    }


@contextmanager
def joined(rank: int, size: int, address: str, port: int) -> Iterator[None]:
    """Be in the process group. After an error it stays open, so that this rank's message is printed before
    the others notice and a launcher ends them all."""
    import torch
    import torch.distributed as dist

    from ..geometry import InputError
    from ..geometry.ranks import agree

    if dist.is_initialized():
        yield
        return
    backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() and dist.is_nccl_available() else "gloo"
    hosts = rank == 0 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True"
    if address == _LOOPBACK:
        keep_ranks_on_loopback()
    # Left alone, the store listens on every interface.
    listener = socket.create_server((address, port)).detach() if hosts and address == _LOOPBACK else None
    store = dist.TCPStore(address, port, size, hosts, dist.default_pg_timeout, master_listen_fd=listener)
    attempt = dist.PrefixStore(os.environ.get("TORCHELASTIC_RESTART_COUNT", "0"), store)
    dist.init_process_group(backend, store=attempt, rank=rank, world_size=size)
    try:
        agree(sys.argv[1:], "commands")
        yield
    except RuntimeError as error:
        if not _GONE.search(str(error)):
            raise
        raise InputError(f"rank {rank} stops because another rank has stopped") from None
    dist.destroy_process_group()
