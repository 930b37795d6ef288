import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch
from filelock import FileLock
from helpers import example, write_folder
from safetensors.torch import load_file

from shapezoo.geometry import read_shape, read_table, write_shape
from shapezoo.models import load_pretrained
from shapezoo.models.registry import ARCHITECTURES, resolve

COMMAND = [sys.executable, "-m", "shapezoo.scripts"]
QUICK = ["--trainer.max_epochs=2", "--wandb.mode=disabled", "--trainer.accelerator=cpu"]


def contents(folder):
    return {
        path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and "wandb" not in path.parts
    }


def results(out):
    return json.loads((out / "run.json").read_text())["results"]


def test_the_run_folder(run):
    assert {"config.yaml", "last.ckpt", "metrics.csv", "report.html", "model.json", "model.safetensors"} <= {
        path.name for path in run.iterdir()
    }
    metrics, description = read_table(run / "metrics.csv"), json.loads((run / "model.json").read_text())
    assert metrics.numbers("test/accuracy")[-1] == 1
    assert description["about"]["step"] == metrics.numbers("step")[metrics.numbers("val/loss")[:-1].argmin()]
    assert description["format_version"] == torch.load(run / "last.ckpt")["shapezoo"]["format_version"] == 1
    page = (run / "report.html").read_text()
    assert all(word in page for word in ("classical", "size only", "balanced accuracy", "Confusion matrix"))
    assert page.count("data:image/png") >= 3
    assert "://" not in page


def test_wandb_is_offline_and_has_config_curves_confusion_and_shapes(run):
    (folder,) = run.glob("wandb/offline-run-*")
    log = next(folder.glob("*.wandb")).read_bytes()
    assert all(word in log for word in (b"max_epochs", b"train/loss", b"val/accuracy", b"confusion_matrix"))
    assert list(folder.glob("files/media/object3D/*"))


SHAPE_RECIPES = [name for name, (network, _) in ARCHITECTURES.items() if resolve(network).family == "shapes"]


@pytest.mark.parametrize("target", ["label", "length"])
@pytest.mark.parametrize("recipe", SHAPE_RECIPES)
def test_every_recipe(shapezoo, tmp_path, recipe, target):
    kind, suffix = ("surface", ".ply") if target == "label" else ("graph", ".obj")
    root = write_folder(tmp_path / "data", kind, suffix, 15)
    shapezoo(
        "fit",
        "--config",
        recipe,
        "--data.root",
        root,
        "--data.target",
        target,
        "--out",
        tmp_path / "run",
        *QUICK,
    )
    shapezoo("predict", tmp_path / "run", root, "--out", tmp_path / "new")
    table = read_table(tmp_path / "new" / "predictions.csv")
    assert (table.columns[:2], len(table)) == (["file", "prediction"], 15)
    if recipe in ("varigrad-autoencoder", "lddmm-net"):
        first, second = (read_shape(path) for path in table.text("prediction")[:2])
        assert torch.equal(first.cells, second.cells)
    elif target == "length":
        assert abs(table.numbers("prediction") - 1075).max() < 100


def test_validate_and_test_repeat_the_fits_scores(shapezoo, run):
    metrics = read_table(run / "metrics.csv")
    assert f"test/loss: {metrics.numbers('test/loss')[-1]:.6g}" in shapezoo("test", run)
    best = f"val/loss: {metrics.numbers('val/loss')[:-1].min():.6g}"
    assert best in shapezoo("validate", "--config", run / "config.yaml")
    last = f"val/loss: {metrics.numbers('val/loss')[-2]:.6g}"
    assert last in shapezoo("validate", "--ckpt_path", run / "last.ckpt")


def test_changed_data_is_never_tested_on_training_shapes(shapezoo, run, leaves, tmp_path):
    root = shutil.copytree(leaves, tmp_path / "more")
    write_shape(root / "new.csv", example("curve", 2))
    with (root / "labels.csv").open("a") as table:
        table.write("new.csv,007,1\n")
    tested = read_table(run / "split.csv").text("split").count("test")
    assert f"shapes: {tested + 1}\n" in shapezoo("test", run, "--data.root", root)
    (root / "labels.csv").write_text("file,label\nnew.csv,007\n")
    assert "test/accuracy: 1\n" in shapezoo("test", run, "--data.root", root)


def test_a_runs_config_cannot_make_test_import_anything(shapezoo, run, tmp_path, monkeypatch):
    copy = shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("wandb"))
    (tmp_path / "planted_callback.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    text = (
        (copy / "config.yaml")
        .read_text()
        .replace("callbacks: null", "callbacks: [{class_path: planted_callback.X}]")
    )
    (copy / "config.yaml").write_text(text.replace("shapezoo.models.SVarM", "planted_callback.Y"))
    assert "test/accuracy: 1" in shapezoo("test", "--config", copy / "config.yaml")


def test_a_different_fit_never_overwrites(shapezoo, run, fit_words, leaves, tmp_path):
    before = contents(run)
    assert "finished already" in shapezoo(*fit_words, "--out", run)
    assert "model.lr is 0.01, not 0.5" in shapezoo(*fit_words, "--out", run, "--model.lr", 0.5, code=1)
    root = shutil.copytree(leaves, tmp_path / "other")
    write_shape(root / "s00.csv", example("curve", 1))
    assert "its data was different" in shapezoo(*fit_words, "--out", run, "--data.root", root, code=1)
    with FileLock(run / ".lock"):
        assert "another fit is running" in shapezoo(*fit_words, "--out", run, code=1)
    assert contents(run) == before
    assert "other files" in shapezoo(*fit_words, "--out", root, code=1)
    words = [*fit_words, "--out", tmp_path / "new", "--ckpt_path", run / "last.ckpt", "--model.width", 8]
    assert "width is 64, not 8" in shapezoo(*words, code=1)
    assert "other data" in shapezoo(*words[:-2], "--data.seed", 1, code=1)


def test_a_killed_fit_resumes_to_the_same_weights_in_the_same_wandb_run(shapezoo, leaves, tmp_path):
    words = [
        "fit",
        "--config=svarm",
        f"--data.root={leaves}",
        "--data.batch_size=10",
        "--trainer.max_epochs=80",
    ]
    words += ["--trainer.accelerator=cpu", "--data.num_workers=1"]
    killed, whole = tmp_path / "killed", tmp_path / "whole"
    with subprocess.Popen([*COMMAND, *words, f"--out={killed}"], start_new_session=True) as process:
        while not (killed / "last.ckpt").exists():
            assert process.poll() is None
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGKILL)
    assert torch.load(killed / "last.ckpt")["epoch"] < 70
    assert "not finished" in shapezoo("predict", killed, leaves, code=1)
    assert "Resuming" in shapezoo(*words, f"--out={killed}")
    shapezoo(*words, f"--out={whole}", "--wandb.mode=disabled")
    torch.testing.assert_close(
        *(load_file(out / "model.safetensors") for out in (killed, whole)), rtol=0, atol=0
    )
    torch.testing.assert_close(
        *(torch.load(out / "last.ckpt")["state_dict"] for out in (killed, whole)), rtol=0, atol=0
    )
    assert (killed / "metrics.csv").read_text() == (whole / "metrics.csv").read_text()
    # A second start within the same second gets a number after the id.
    ids = [path.name.split("-")[3] for path in killed.glob("wandb/offline-run-*")]
    assert ids == [json.loads((killed / "run.json").read_text())["wandb_id"]] * 2


def test_two_processes_count_each_shape_once(tmp_path):
    root = write_folder(tmp_path / "data", count=25)
    rows = (root / "labels.csv").read_text().splitlines()
    splits = ["split", *["val"] * 3, *["test"] * 5, *["train"] * 17]
    (root / "labels.csv").write_text("\n".join(map(",".join, zip(rows, splits, strict=True))))
    words = ["fit", "--config=varigrad", f"--data.root={root}", "--data.target=length", "--data.batch_size=2"]
    words += [
        "--trainer.max_epochs=2",
        "--trainer.accelerator=cpu",
        "--trainer.devices=2",
        f"--out={tmp_path}/run",
    ]
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("MASTER_", "GLOO_"))}
    subprocess.run([*COMMAND, *words], check=True, timeout=300, env=plain)
    model, lengths = load_pretrained(tmp_path / "run"), read_table(root / "labels.csv").numbers("length")
    errors = abs(model.predict(sorted(root.glob("s*.csv"))).numpy() - lengths)
    metrics = read_table(tmp_path / "run" / "metrics.csv")
    assert metrics.numbers("step")[-2] == 10  # 17 shapes, padded to 9 for each rank
    assert metrics.numbers("test/mae")[-1] == pytest.approx(errors[3:8].mean(), rel=1e-4)
    assert metrics.numbers("val/mae")[metrics.numbers("val/loss")[:-1].argmin()] == pytest.approx(
        errors[:3].mean(), rel=1e-4
    )
    assert len(list(tmp_path.glob("run/wandb/offline-run-*"))) == 1


def test_bad_input_stops_the_fit_before_anything_is_written(shapezoo, tmp_path):
    root = write_folder(tmp_path / "data")
    words = ["fit", "--config=svarm", f"--data.root={root}", f"--out={tmp_path}/run"]
    assert "no column is named 'age'" in shapezoo(*words, "--data.target=age", code=1)
    assert "neither a file nor a recipe" in shapezoo(*words, "--config=svram", code=1)
    assert "one of the recipes" in shapezoo("fit", *words[2:], code=1)
    assert "width must be" in shapezoo(*words, "--model.width=-1", code=1)
    (root / "s03.csv").write_text("")
    (root / "s04.csv").unlink()
    printed = shapezoo(*words, code=1)
    assert "s03.csv: the file is empty" in printed
    assert "s04.csv (labels.csv, line 6): a label without a file" in printed
    assert not (tmp_path / "run").exists()


def test_cross_validation(shapezoo, fit_words, tmp_path):
    printed = shapezoo(*fit_words, *QUICK, "--folds=3", "--out", tmp_path)
    tested = [
        name for k in (1, 2, 3) for name in read_table(tmp_path / f"fold-{k}" / "test.csv").text("file")
    ]
    assert len(tested) == len(set(tested)) == 36
    accuracies = [results(tmp_path / f"fold-{k}")["scores"]["svarm"]["accuracy"] for k in (1, 2, 3)]
    assert f"3-fold accuracy {sum(accuracies) / 3:.1%} ±" in printed
    assert "Cross-validation" in (tmp_path / "report.html").read_text()


def test_fine_tuning_keeps_the_body_and_replaces_the_head(shapezoo, run, fit_words, tmp_path):
    words = [*fit_words, *QUICK, "--data.target=length", f"--model.pretrained={run}", "--model.lr=1e-9"]
    shapezoo(*words, "--out", tmp_path / "tuned")
    assert "which fine-tuning keeps" in shapezoo(
        *words, "--model.pose=given", "--out", tmp_path / "no", code=1
    )
    old, new = (load_pretrained(out).network for out in (run, tmp_path / "tuned"))
    torch.testing.assert_close(old.omega.state_dict(), new.omega.state_dict())
    assert (old.output.out_features, new.output.out_features) == (3, 1)
    assert "is svarm for 2D curves, not varigrad" in shapezoo(
        *words, "--config=varigrad", "--out", tmp_path / "no", code=1
    )


def test_lightnings_own_flags(shapezoo, leaves, tmp_path):
    words = [
        "fit",
        "--config=svarm",
        f"--data.root={leaves}",
        "--wandb.mode=disabled",
        "--trainer.accelerator=cpu",
    ]
    shapezoo(*words, "--trainer.fast_dev_run=true", "--out", tmp_path / "dry")
    assert not (tmp_path / "dry").exists()
    flags = [
        "--optimizer=SGD",
        "--optimizer.lr=0.1",
        "--trainer.max_steps=57",
        "--data.batch_size=5",
        "--model.steps=1",
    ]
    shapezoo(*words, *flags, "--trainer.precision=bf16-mixed", "--out", tmp_path / "sgd")
    assert read_table(tmp_path / "sgd" / "metrics.csv").numbers("step")[-2] == 57
    assert "nesterov" in torch.load(tmp_path / "sgd" / "last.ckpt")["optimizer_states"][0]["param_groups"][0]


def test_an_apple_gpu_is_not_taken_unasked(shapezoo, leaves, tmp_path, monkeypatch):
    monkeypatch.setattr("pytorch_lightning.accelerators.MPSAccelerator.is_available", lambda *_: True)
    monkeypatch.setattr("lightning_fabric.accelerators.MPSAccelerator.is_available", lambda *_: True)
    words = ["--config=svarm", f"--data.root={leaves}", "--trainer.fast_dev_run=1", f"--out={tmp_path}"]
    assert "Task: classify" in shapezoo("fit", *words)


def test_a_class_that_is_never_tested_is_named(shapezoo, tmp_path):
    labels = write_folder(tmp_path / "in", count=13) / "labels.csv"
    labels.write_text("\n".join(["file,label", *(f"s{k:02},{'ab'[k % 2]}" for k in range(12)), "s12,bb"]))
    words = "--data.root", labels.parent, *QUICK
    assert "nothing of them: bb (1)." in shapezoo("fit", "--config=svarm", *words, "--out", tmp_path / "run")
