"""Data that is streamed, saves that are cut short, and the trials of a sweep."""

import errno
import json
import pickle
import re
import shutil
import signal
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from helpers import write_folder
from ranks_rig import signal_at
from safetensors.torch import load_file

from shapezoo.datamodules import FieldData, ShapeData, fields, sampling
from shapezoo.geometry import InputError, Shape, read_table, write_shape
from shapezoo.geometry.pde import meshing
from shapezoo.models import Dimon, Operator, load_pretrained, save_model
from shapezoo.models.base_module import ZooModule
from shapezoo.models.storage import read_checkpoint
from shapezoo.scripts import callbacks, predict_shapes, report
from shapezoo.scripts.families.fields import baselines
from shapezoo.scripts.ranks import launched
from shapezoo.scripts.signals import stoppable

QUICK = ["--wandb.mode=disabled", "--trainer.accelerator=cpu"]


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr(report, "figures", lambda *_: {})


def results(out):
    return json.loads((out / "run.json").read_text())["results"]


def test_streamed_atoms_give_the_same_fit(shapezoo, fit_words, leaves, run, tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_BYTES", 0)
    atoms = ShapeData(leaves).cohort.atoms
    assert atoms.points.is_meta and atoms.subset(torch.arange(5)).points.is_meta
    rows, sent = torch.tensor([7, 2]), pickle.loads(pickle.dumps(atoms))  # as to a worker
    assert all(map(torch.equal, sent.select(rows), atoms.select(rows)))
    shapezoo(*fit_words, *QUICK, "--out", tmp_path)
    torch.testing.assert_close(
        *(load_file(out / "model.safetensors") for out in (run, tmp_path)), rtol=0, atol=0
    )
    assert results(tmp_path)["scores"] == results(run)["scores"]


def write_plates(root, count, offset=0.0, side=5):
    rng, mesh = np.random.default_rng(0), meshing.square(side)
    for k in range(count):
        points = mesh.points.numpy() * rng.uniform(1, 1.3, 2)
        g = np.cos(mesh.points.numpy() @ [[0, 3, 0], [0, 0, 3]]) @ rng.normal(size=3)
        write_shape(
            root / f"{k}.vtu", Shape(points, mesh.cells, None, {"g": g, "u": offset + g * points[:, 0]})
        )
    return ["fit", f"--data.root={root}", "--data.inputs=g", "--data.targets=u", "--model.width=16", *QUICK]


def test_streamed_cases_are_all_trained_on_and_all_judged(shapezoo, tmp_path, monkeypatch):
    words = write_plates(tmp_path / "cases", 60)
    monkeypatch.setattr(fields, "MOST_CASES", 16)
    batches, stack = [], fields.Pulled.stack
    monkeypatch.setattr(fields.Pulled, "stack", lambda cases, p: batches.append(cases) or stack(cases, p))
    shapezoo(
        *words, "--config=operator", "--model.steps=60", "--data.batch_size=11", "--out", tmp_path / "run"
    )
    assert max(map(len, batches)) <= 2 * 16
    trained = {case["targets"].tobytes() for batch in batches if len(batch) in (10, 11) for case in batch}
    assert len(trained) == read_table(tmp_path / "run" / "split.csv").text("split").count("train") > 40
    errors = {name: row["relative_error"] for name, row in results(tmp_path / "run")["scores"].items()}
    assert errors["operator"] < errors["shape-blind"] / 2
    assert read_table(tmp_path / "run" / "test.csv").numbers("relative_error").mean() == pytest.approx(
        errors["operator"]
    )


def test_cases_stay_in_the_cache_and_not_in_memory(tmp_path):
    write_plates(tmp_path, 30, side=20)
    data = FieldData(tmp_path, inputs="g", targets="u")
    tracemalloc.start()
    try:
        load = data.puller(data.reference(), range(30))
        arrays = tracemalloc.take_snapshot().filter_traces(
            [tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)]
        )
    finally:
        tracemalloc.stop()
    one = sum(array.nbytes for array in data.cohort.case(0).arrays().values())
    assert sum(trace.size for trace in arrays.traces) < 5 * one  # the first case, and the reference
    assert len(load(range(30)).targets) == 30


def test_pieces_give_what_the_whole_would(tmp_path, monkeypatch):
    write_plates(tmp_path, 22)
    found = []
    for most in (2048, 16):  # either way all the training cases set the bases
        monkeypatch.setattr(fields, "MOST_CASES", most)
        module, data = Dimon(width=4), FieldData(tmp_path, inputs="g", targets="u")
        module.build(data)
        guesses = baselines(module.model, data, np.arange(22))["shape-blind"]
        found.append([module._train, module.model.limits, [guess["u"] for guess in guesses]])
    assert len(list(data.pieces(data.parts["train"]))) == 4
    torch.testing.assert_close(*found, atol=1e-3, rtol=1e-3)


def test_an_offset_does_not_hide_the_error(shapezoo, tmp_path):
    errors = []
    for name, offset in {"celsius": 0.0, "kelvin": 273.15}.items():
        words = write_plates(tmp_path / name, 30, offset)
        printed = shapezoo(
            *words, "--config=dimon", "--trainer.max_epochs=1", "--out", tmp_path / f"{name}-run"
        )
        assert ("u stays near its mean" in printed) == bool(offset)
        errors.append(results(tmp_path / f"{name}-run")["scores"]["dimon"]["relative_error"])
    assert errors[1] == pytest.approx(errors[0], rel=0.2) and errors[1] > 0.5  # it has learned nothing yet


def test_momenta_are_refused_where_there_are_none(tmp_path):
    write_plates(tmp_path, 15)
    with pytest.raises(InputError, match="there are no momenta"):
        Dimon(code="momenta").build(FieldData(tmp_path, inputs="g", targets="u"))


@pytest.mark.parametrize("renames", [0, 1, 2])
def test_a_save_that_is_cut_short_leaves_one_whole_model(renames, tmp_path, monkeypatch):
    old, new = map(load_pretrained, ("svarm.coca", "varigrad.digits"))
    save_model(old, tmp_path)
    done, replace = [], Path.replace

    def dying(path, target):
        if len(done) == renames:
            raise KeyboardInterrupt
        done.append(replace(path, target))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", dying)
        save_model(new, tmp_path)
    assert torch.equal(load_pretrained(tmp_path).probe(), (new if renames == 2 else old).probe())
    save_model(old, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.json", "model.safetensors"]


def test_a_full_disk_and_ctrl_c_leave_a_fit_to_resume(
    shapezoo, fit_words, leaves, run, tmp_path, monkeypatch
):
    words, saves = [*fit_words, *QUICK, "--out", tmp_path], []

    def filling(checkpoint, path):
        if saves:
            Path(path).write_bytes(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        saves.append(torch.save(checkpoint, path))

    with monkeypatch.context() as patch:
        patch.setattr("lightning_fabric.plugins.io.torch_io._atomic_save", filling)
        assert "last.ckpt: cannot be written: No space" in shapezoo(*words, code=1)
    assert read_checkpoint(tmp_path / "last.ckpt")["global_step"] == 2
    with monkeypatch.context() as patch:
        patch.setattr(callbacks, "MOST_UNSAVED", -1)  # so the third epoch, which is not validated, is saved
        patch.setattr(ZooModule, "backward", ZooModule.backward)
        signal_at(3, signal.SIGINT, [0], 0)
        shapezoo(*words, code=130)
    assert read_checkpoint(tmp_path / "last.ckpt")["global_step"] == 3
    assert "not finished" in shapezoo("predict", tmp_path, leaves, code=1)
    shapezoo(*words)
    torch.testing.assert_close(
        *(load_file(out / "model.safetensors") for out in (run, tmp_path)), rtol=0, atol=0
    )
    np.testing.assert_allclose(*(read_table(out / "metrics.csv").numbers("step") for out in (run, tmp_path)))


def test_ctrl_c_leaves_no_table_beside_half_the_shapes(shapezoo, run, leaves, tmp_path, monkeypatch):
    words = "predict", run, *sorted(leaves.glob("s0*")), "--colour", tmp_path, "--out", tmp_path / "table.csv"
    shapezoo(*words)
    write_shape = predict_shapes.write_shape

    def interrupted(path, shape):
        if path.stem == "s05":
            raise KeyboardInterrupt

    monkeypatch.setattr(predict_shapes, "write_shape", interrupted)
    shapezoo(*words, code=130)
    assert {path.suffix for path in tmp_path.iterdir() if path.name != ".predicted"} == {".ply"}
    monkeypatch.setattr(predict_shapes, "write_shape", write_shape)
    shapezoo(*words)  # The shapes are still known as predictions, and so may be replaced.


def test_a_prediction_that_replaces_nothing_leaves_the_earlier_table(shapezoo, run, leaves, tmp_path):
    words = "predict", run, *sorted(leaves.glob("s0*"))[:2], "--out", tmp_path / "table.csv"
    shapezoo(*words)
    earlier = (tmp_path / "table.csv").read_bytes()
    (tmp_path / "taken").write_text("a file, where a folder is needed")
    shapezoo(*words, "--colour", tmp_path / "taken", code=1)
    assert (tmp_path / "table.csv").read_bytes() == earlier


def test_ctrl_c_in_compiled_code_is_no_crash(shapezoo, monkeypatch):
    def run(command, argv):
        try:
            raise SystemError("returned a result with an exception set") from cause
        except SystemError as error:
            raise SystemError("and so did its caller") from error

    monkeypatch.setattr("shapezoo.scripts.catalogue.run", run)
    cause = KeyboardInterrupt()
    shapezoo("list", code=130)
    cause = ValueError()
    with pytest.raises(SystemError):
        shapezoo("list")


def test_slurms_shells_and_batch_scripts_wait_for_no_other_task(shapezoo, fit_words, tmp_path, monkeypatch):
    job = {"JOB_ID": 7, "JOB_NAME": "job", "NTASKS": 2, "NTASKS_PER_NODE": 2}
    for name, value in (job | {"NODEID": 0, "LOCALID": 0, "PROCID": 0}).items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert "has started 1" in shapezoo(*fit_words, *QUICK, "--trainer.devices=2", "--out", tmp_path, code=1)
    for name, value in {"STEP_NUM_TASKS": 2, "PTY_PORT": 4000, "TASK_PID": 1}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    monkeypatch.setattr("os.isatty", lambda _: True)
    assert launched() == {}


def test_one_task_of_an_array_requeues_itself_alone(monkeypatch):
    for name, value in {"JOB_ID": 7, "ARRAY_JOB_ID": 7, "ARRAY_TASK_ID": 3}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    asked = []
    monkeypatch.setattr("subprocess.run", lambda words, **_: asked.append(words))
    with stoppable():
        signal.raise_signal(signal.SIGUSR1)
    assert asked == [["scontrol", "requeue", "7_3"]]


def test_a_large_field_gets_no_gaussian_process(tmp_path, monkeypatch):
    write_plates(tmp_path, 15)
    for most, blended in {10**6: True, 100: False}.items():
        monkeypatch.setattr("shapezoo.models.networks.operator._MOST_BLENDED", most)
        module = Operator(steps=2, width=8)
        module.build(FieldData(tmp_path, inputs="g", targets="u"))
        assert any("kriging" in name for name in module.state_dict()) == blended


def test_the_trials_of_the_documented_sweep_get_a_folder_each(shapezoo, leaves, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "clusters.md").read_text("utf-8")
    sweep = yaml.safe_load(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    monkeypatch.chdir(shutil.copytree(leaves, tmp_path / "leaves").parent)
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep")
    monkeypatch.setenv("WANDB_MODE", "offline")
    program, *words, rest = sweep["command"]
    assert (program, rest) == ("shapezoo", "${args}")
    for trial, (pick, end) in {"low": (0, "min"), "high": (-1, "max")}.items():
        values = {k: v["values"][pick] if "values" in v else v[end] for k, v in sweep["parameters"].items()}
        monkeypatch.setenv("WANDB_RUN_ID", trial)
        flags = [f"--{name}={value}" for name, value in values.items()]
        shapezoo(*words, *flags, "--trainer.max_epochs=1", "--trainer.accelerator=cpu")
        out = tmp_path / "runs" / "sweep" / trial
        assert (
            yaml.safe_load((out / "config.yaml").read_text())["model"]["init_args"]["lr"]
            == values["model.lr"]
        )
        (log,) = out.glob(f"wandb/offline-run-*-{trial}/*.wandb")
        assert sweep["metric"]["name"].encode() in log.read_bytes()


def test_a_named_column_groups_the_shapes(tmp_path):
    root = write_folder(tmp_path)
    rows = (root / "labels.csv").read_text().splitlines()
    plants = ["Plant", *(f"p{k // 3}" for k in range(24))]
    (root / "labels.csv").write_text("\n".join(map(",".join, zip(rows, plants, strict=True))))
    train, val, test = ({row // 3 for row in rows} for rows in ShapeData(root, group="Plant").parts.values())
    assert not (train & val or train & test or val & test)
