"""Jobs of several ranks. Lightning's own launcher is tested in test_fit.py."""

import json
import os
import shutil
import signal
import subprocess
import sys
from functools import partial

import pytest
import torch
from field_cases import write_channels
from helpers import write_folder
from ranks_rig import die_in_second_save, free_port, own_disk, signal_at, skip_figures, tell_work, two_nodes
from safetensors.torch import load_file

from shapezoo.datamodules.base import Shard
from shapezoo.geometry import read_table
from shapezoo.models.storage import read_checkpoint

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the ranks are forked")
CPU = ["--trainer.accelerator=cpu", "--wandb.mode=disabled"]
SMALL = ["--model.vertices=30", "--model.modes=12", "--model.latent=8", "--model.atoms=64"]


def succeed(words, launcher="srun", before=None):
    statuses, logs = two_nodes(words, launcher, before)
    assert statuses == [0, 0], "\n".join(logs)
    return logs


@pytest.fixture(autouse=True)
def loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")


@pytest.fixture(scope="module")
def curves(tmp_path_factory):
    """Nine to train on, one to validate and three to test."""
    torch.manual_seed(0)
    root = write_folder(tmp_path_factory.mktemp("curves"), count=13)
    rows = (root / "labels.csv").read_text().splitlines()
    splits = ["split", "val", *["test"] * 3, *["train"] * 9]
    (root / "labels.csv").write_text("\n".join(map(",".join, zip(rows, splits, strict=True))))
    return root


@pytest.mark.parametrize("ranks", [1, 2, 3, 5])
@pytest.mark.parametrize("size", [1, 2, 4])
def test_shards_make_up_the_single_processs_batches(size, ranks):
    for count in range(1, 23):
        shards = [Shard(range(count), size, ranks, rank, seed=3) for rank in range(ranks)]
        batches = [torch.tensor(list(shard)).split(size) for shard in shards]
        whole = torch.tensor(list(Shard(range(count), size * ranks, 1, 0, seed=3))).split(size * ranks)
        for k, (batch, *parts) in enumerate(zip(whole, *batches, strict=True)):
            weights = torch.zeros(count)
            for shard, part in zip(shards, parts, strict=True):
                weights[part] += shard.share(k) / len(part) / ranks
            torch.testing.assert_close(weights, torch.bincount(batch, minlength=count) / len(batch))


# With 3 shapes to a rank the last batch divides as 2 and 1, and with 4 as 1 and none.
@pytest.mark.parametrize(
    ("recipe", "size", "flags"),
    [
        ("svarm", 4, []),
        ("varigrad", 3, ["--model.vertices=30", "--model.modes=12"]),
        ("varifold-pairs", 3, []),
        ("varigrad-autoencoder", 4, SMALL),
        ("lddmm-net", 3, [*SMALL, "--model.refinements=1"]),
        ("eells", 50, ["--data.name=dipole"]),
        ("operator", 4, ["--data.name=laplace", "--data.count=15", "--model.steps=8"]),
        ("dimon", 5, ["--data.name=laplace", "--data.count=15"]),
    ],
)
def test_the_gradient_is_that_of_one_process(recipe, size, flags, curves, shapezoo, tmp_path):
    data = [] if any("data.name" in flag for flag in flags) else [f"--data.root={curves}"]
    words = ["fit", f"--config={recipe}", *data, *flags, *CPU, "--model.lr=0", "--trainer.fast_dev_run=2"]
    words += [f"--out={tmp_path}/run", "--trainer.callbacks+=ranks_rig.Gradients", "--trainer.callbacks.path"]
    shapezoo(*words, tmp_path / "one", f"--data.batch_size={2 * size}")
    succeed([*words, tmp_path / "two", f"--data.batch_size={size}"], "torchrun" if size % 2 else "srun")
    assert_same_gradients(tmp_path)


def assert_same_gradients(folder):
    one, two = (torch.stack(torch.load(folder / name)) for name in ("one", "two"))
    assert len(one) == 2
    assert ((one - two).norm(dim=1) < 1e-4 * one.norm(dim=1)).all()


def test_one_writer_one_wandb_run_and_each_shape_once(curves, shapezoo, tmp_path):
    out = tmp_path / "run"
    words = ["fit", "--config=varigrad-autoencoder", f"--data.root={curves}", *SMALL, f"--out={out}"]
    words += ["--trainer.accelerator=cpu", "--trainer.max_epochs=2", "--data.batch_size=2"]
    first, second = succeed(words, before=tell_work)
    assert [log.count("SAMPLED") for log in (first, second)] == [7, 6]
    assert f"WROTE {out}" in first and f"WROTE {out}" not in second and "Task:" not in second
    assert len(list(out.glob("wandb/offline-run-*"))) == 1
    metrics = read_table(out / "metrics.csv")
    assert metrics.numbers("step")[-2] == 6
    assert f"test/surface_error: {metrics.numbers('test/surface_error')[-1]:.6g}"[:-2] in shapezoo(
        "test", out
    )
    assert len(read_table(out / "test.csv")) == 3
    assert "finished already" in succeed(words)[0]


def test_srv_net_has_the_gradient_of_one_process_and_counts_each_curve_once(shapezoo, tmp_path):
    """Each rank takes a pool of pairs, so one process has the same batch when it accumulates two."""
    root = write_folder(tmp_path / "data", count=30)
    words = ["fit", "--config=srv-net", f"--data.root={root}", "--data.pairs=30", "--data.batch_size=4", *CPU]
    words += ["--model.width=8", "--model.layers=1", f"--out={tmp_path}/run"]
    still = [*words, "--model.lr=0", "--trainer.callbacks+=ranks_rig.Gradients", "--trainer.callbacks.path"]
    shapezoo(*still, tmp_path / "one", "--trainer.fast_dev_run=4", "--trainer.accumulate_grad_batches=2")
    succeed([*still, tmp_path / "two", "--trainer.fast_dev_run=2"])
    assert_same_gradients(tmp_path)
    succeed([*words, "--trainer.max_epochs=2"], before=skip_figures)
    rmse = read_table(tmp_path / "run" / "metrics.csv").numbers("test/rmse")[-1]
    assert f"test/rmse: {rmse:.6g}"[:-2] in shapezoo("test", tmp_path / "run")


def test_folds_follow_each_other(tmp_path):
    root = write_folder(tmp_path / "data", count=18, classes=("oak", "ash"))
    words = ["fit", "--config=svarm", f"--data.root={root}", "--folds=2", "--trainer.max_epochs=1", *CPU]
    succeed([*words, f"--out={tmp_path}/run"], before=skip_figures)
    assert sum(len(read_table(tmp_path / "run" / f"fold-{k}" / "test.csv")) for k in (1, 2)) == 18


def test_solving_is_shared(shapezoo, tmp_path, monkeypatch):
    words = ["fit", "--config=dimon", "--data.name=laplace", "--data.count=15", "--trainer.fast_dev_run=1"]
    words += [*CPU, f"--out={tmp_path}/run"]
    monkeypatch.setenv("SHAPEZOO_CACHE", str(tmp_path / "two"))
    assert [log.count("SOLVED") for log in succeed(words, "torchrun", tell_work)] == [8, 7]
    monkeypatch.setenv("SHAPEZOO_CACHE", str(tmp_path / "one"))
    shapezoo(*words)
    one, two = (contents(tmp_path / name / "problems") for name in ("one", "two"))
    assert one == two and len(one) == 16


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_operator_shares_its_registrations_is_killed_and_resumes(shapezoo, tmp_path, monkeypatch):
    monkeypatch.setenv("SHAPEZOO_CACHE", str(tmp_path / "cache"))
    root = write_channels(tmp_path / "cases", 13)
    words = ["fit", "--config=operator", f"--data.root={root}", "--data.targets=[v,p]", "--model.steps=8"]
    words += [*CPU, "--model.width=8", "--trainer.max_epochs=4", "--data.batch_size=3"]
    whole, killed = tmp_path / "whole", tmp_path / "killed"
    logs = succeed([*words, f"--out={whole}"], before=tell_work)
    assert [log.count("REGISTERED") for log in logs] == [7, 6]
    assert "shape-blind" in (whole / "report.html").read_text("utf-8")
    statuses, logs = two_nodes([*words, f"--out={killed}"], before=partial(signal_at, 5, signal.SIGKILL, [1]))
    assert statuses == [1, -signal.SIGKILL]
    assert "another rank has stopped" in logs[0] and "Traceback" not in logs[0]
    assert "Resuming" in succeed([*words, f"--out={killed}"], before=skip_figures)[0]
    assert_same_fit(whole, killed)
    check_predicting(shapezoo, whole, *sorted(root.glob("*.vtu"))[:3], out=tmp_path / "solved")


def assert_same_fit(*outs):
    torch.testing.assert_close(*(load_file(out / "model.safetensors") for out in outs), rtol=0, atol=0)
    assert len({(out / "metrics.csv").read_text() for out in outs}) == 1


def test_a_fit_outlives_slurms_signals_and_a_kill_in_a_save(curves, tmp_path, monkeypatch):
    words = ["fit", "--config=svarm", f"--data.root={curves}", *CPU, "--model.pose=given"]
    words += ["--data.batch_size=3", "--trainer.max_epochs=6", "--trainer.check_val_every_n_epoch=1"]
    whole, out = tmp_path / "whole", tmp_path / "run"
    succeed([*words, f"--out={whole}"], before=skip_figures)
    words.append(f"--out={out}")

    assert two_nodes(words, before=die_in_second_save)[0] == [-signal.SIGKILL, 1]
    assert read_checkpoint(out / "last.ckpt")["global_step"] == 2
    assert two_nodes(words, before=partial(signal_at, 5, signal.SIGTERM, [0, 1]))[0] == [143, 143]
    assert read_checkpoint(out / "last.ckpt")["global_step"] == 4

    # In place of SLURM's own command, which has the job's tasks terminated.
    (tmp_path / "scontrol").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/asked\nkill $PPID\n')
    (tmp_path / "scontrol").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert two_nodes(words, before=partial(signal_at, 7, signal.SIGUSR1, [0, 1]))[0] == [143, 1]
    assert (tmp_path / "asked").read_text() == "requeue 77\n"

    succeed(words, before=skip_figures)
    assert_same_fit(whole, out)
    assert {path.name for path in out.iterdir()} == {path.name for path in whole.iterdir()}


def test_bad_input_on_one_rank_stops_both(curves, tmp_path):
    words = [
        "fit",
        "--config=svarm",
        "--data.root=data",
        *CPU,
        "--trainer.max_epochs=1",
        f"--out={tmp_path}/run",
    ]
    for name, content, message in [
        ("s01.csv", "", "s01.csv: the file is empty"),  # in the second rank's share
        ("s00.csv", "0,0\n1,0\n1,1\n0,2\n", "s00.csv: it has changed since it was read, or differs"),
        ("labels.csv", "file,colour\ns00.csv,red\n", "no column is named 'label'"),
    ]:
        for node in "01":
            shutil.copytree(curves, tmp_path / name / node / "data")
        (tmp_path / name / "1" / "data" / name).write_text(content)
        statuses, logs = two_nodes(words, before=partial(own_disk, tmp_path / name))
        assert statuses == [1, 1] and message in logs[1] and "Traceback" not in "".join(logs), logs
    for others, message in [(["--data.seed=1"], "different commands"), (None, "ask for 4 processes")]:
        mine = [*words, "--trainer.devices=2"]
        statuses, logs = two_nodes(mine, others=others and mine + others)
        assert statuses == [1, 1] and message in logs[0]
    assert not (tmp_path / "run").exists()


def check_predicting(shapezoo, model, *files, out, launcher="srun", code=0):
    words = ["predict", model, *files, "--out", out]
    shapezoo(*words, code=code)
    alone = contents(out)
    shutil.rmtree(out)
    statuses, logs = two_nodes(words, launcher, tell_work)
    assert statuses == [code, 0], logs
    assert contents(out) == alone
    assert "predictions.csv" not in logs[1]
    return logs


@pytest.mark.parametrize("launcher", ["srun", "torchrun"])
def test_predicting_shapes_is_shared(launcher, curves, shapezoo, tmp_path):
    root = shutil.copytree(curves, tmp_path / "new")
    (root / "s05.csv").write_text("")
    logs = check_predicting(
        shapezoo, "svarm.coca", root, "--embeddings", out=tmp_path / "out", launcher=launcher, code=1
    )
    assert [log.count("PREDICTED") for log in logs] == [8, 5]
    assert "s05.csv: the file is empty" in logs[0]


def test_predicting_rows_is_shared(shapezoo, tmp_path):
    rows = (f"{k % 170 - 85},{k % 359 - 179}" for k in range(4200))
    (tmp_path / "places.csv").write_text("\n".join(["latitude,longitude", *rows]))
    check_predicting(shapezoo, "eells.dipole", tmp_path / "places.csv", out=tmp_path / "out")


def test_torchrun_itself(curves, tmp_path):
    launcher = ["--nproc-per-node=2", "--master-addr=127.0.0.1", "--local-addr=127.0.0.1"]
    words = ["fit", "--config=svarm", f"--data.root={curves}", *CPU, "--trainer.max_epochs=1", "--out=run"]
    command = [sys.executable, "-m", "torch.distributed.run", *launcher, f"--master-port={free_port()}"]
    subprocess.run([*command, "-m", "shapezoo.scripts", *words], check=True, timeout=300, cwd=tmp_path)
    assert "results" in json.loads((tmp_path / "run" / "run.json").read_text())
    assert "devices: 2" in (tmp_path / "run" / "config.yaml").read_text()


def test_every_rank_steps_with_an_optimizer_from_the_command_line(curves, shapezoo, tmp_path):
    """It is made before Lightning's `setup`, and must hold the weights that the rank goes on to use."""
    words = ["fit", "--config=svarm", f"--data.root={curves}", *CPU, "--trainer.fast_dev_run=2"]
    words += ["--optimizer=SGD", "--optimizer.lr=0.1", f"--out={tmp_path}/run"]
    words += ["--trainer.callbacks+=ranks_rig.Gradients", "--trainer.callbacks.path"]
    shapezoo(*words, tmp_path / "one", "--data.batch_size=4")
    succeed([*words, tmp_path / "two", "--data.batch_size=2"])
    one, two = (torch.load(tmp_path / name)[1] for name in ("one", "two"))
    assert (one - two).norm() < 1e-4 * one.norm()
