import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import example, sphere

from shapezoo.geometry import InputError, read_shape, read_table, write_shape
from shapezoo.models import SVarM, load_pretrained


def test_the_table(shapezoo, run, leaves, tmp_path):
    paths = [leaves / f"s0{k}.csv" for k in range(3)]
    shapezoo("predict", run, *paths, "--embeddings", "--out", tmp_path / "p.csv")
    table, model = read_table(tmp_path / "p.csv"), load_pretrained(run)
    assert table.text("file") == list(map(str, paths))
    assert table.text("prediction") == ["=1+1", "<b>$\\x$", "007"]
    assert ",'=1+1," in (tmp_path / "p.csv").read_text()
    np.testing.assert_allclose(table.numbers("probability_007"), model.probabilities(paths)[:, 0], atol=1e-6)
    np.testing.assert_allclose(table.numbers("embedding_5"), model.embed(paths)[:, 5], atol=1e-6)
    assert shapezoo("predict", run, paths[2]).splitlines()[1].startswith(f"{paths[2]},007,")
    assert "overwrite" in shapezoo("predict", run, paths[2], "--out", leaves / "labels.csv", code=1)
    assert "<b>" not in (run / "report.html").read_text()


def test_bad_files_are_named_and_the_rest_is_kept(shapezoo, run, tmp_path):
    shape = example("curve", 2)
    write_shape(tmp_path / "in" / "good.vtp", shape)
    write_shape(tmp_path / "in" / "metres.obj", shape.with_points(shape.points / 1000))
    write_shape(tmp_path / "in" / "ball.ply", sphere())
    printed = shapezoo(
        "predict", run, tmp_path / "in", tmp_path / "gone.csv", "--out", tmp_path / "p.csv", code=1
    )
    assert all(
        words in printed
        for words in ("ball.ply: mixed", "gone.csv: No such file", "1 of 4 shapes are unlike")
    )
    table = read_table(tmp_path / "p.csv")
    assert table.text("prediction")[0] == "007"
    assert "another unit" in table.text("warning")[1]
    shapezoo("predict", run, tmp_path / "gone.csv", "--out", tmp_path / "p.csv", code=1)
    assert len(read_table(tmp_path / "p.csv")) == 2


def test_only_earlier_predictions_are_replaced(shapezoo, run, leaves, tmp_path):
    words, sheet = ("predict", run, leaves / "s00.csv", "--out"), tmp_path / "field trip.csv"
    sheet.write_text("file;x;y\na;1;2\n")
    assert "overwrite" in shapezoo(*words, sheet, code=1)
    assert sheet.read_text() == "file;x;y\na;1;2\n"
    assert "a .csv file or a folder" in shapezoo(*words, tmp_path / "p.xlsx", code=1)
    for _ in range(2):
        shapezoo(*words, tmp_path / "p.csv")


def test_coloured_shapes_never_replace_the_inputs_or_each_other(shapezoo, run, tmp_path):
    for name in ("a/leaf.ply", "a/leaf.obj", "b/leaf.ply"):
        write_shape(tmp_path / "in" / name, example("curve", 1))
    assert "overwrite" in shapezoo("predict", run, tmp_path / "in", "--colour", tmp_path / "in", code=1)
    shapezoo("predict", run, tmp_path / "in", "--colour", tmp_path / "out")
    assert len(list(tmp_path.glob("out/*/*.ply"))) == 3
    values = read_shape(tmp_path / "out" / "b" / "leaf.ply").cell_fields["contribution"]
    torch.testing.assert_close(values, load_pretrained(run).contributions(tmp_path / "in" / "b" / "leaf.ply"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "upgrade"),
        ({"architecture": "os.system"}, "no architecture"),
        ({"arguments": {"width": 10**9}}, "limit"),
        ({"arguments": {"width": 65}}, "do not fit"),
        ({"arguments": {"pose": "sideways"}}, "pose must be"),
        ({"task": {"classes": ["a"]}}, "do not fit"),
        ({"preprocessing": {"kind": "knot"}}, "damaged"),
        ({"task": {"classes": ["a", "b", "c"]}}, "hash"),
    ],
)
def test_a_doctored_description_is_refused(run, tmp_path, change, message):
    description = json.loads((run / "model.json").read_text())
    for key, value in change.items():
        description[key] = description[key] | value if isinstance(value, dict) else value
    shutil.copy(run / "model.safetensors", tmp_path)
    (tmp_path / "model.json").write_text(json.dumps(description))
    with pytest.raises(InputError, match=message):
        load_pretrained(tmp_path)


@pytest.mark.parametrize("name", ["model.json", "model.safetensors", "last.ckpt"])
def test_a_truncated_file_is_refused(shapezoo, run, leaves, tmp_path, name):
    copy = shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("wandb"))
    (copy / name).write_bytes((run / name).read_bytes()[:200])
    assert f"{name}: damaged" in shapezoo("predict", copy / name, leaves, code=1)


@pytest.mark.parametrize("name", ["model.safetensors", "last.ckpt"])
def test_changed_weights_are_refused(shapezoo, run, leaves, tmp_path, name):
    copy = shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("wandb"))
    weights = load_pretrained(run / name).network.output.weight.detach().numpy().tobytes()
    (copy / name).write_bytes((run / name).read_bytes().replace(weights, bytes(len(weights))))
    assert "damaged" in shapezoo("predict", copy / name, leaves, code=1)


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("how", ["pickle", "class_path", "instantiator"])
def test_a_doctored_checkpoint_runs_nothing(shapezoo, run, fit_words, tmp_path, monkeypatch, how):
    marker, checkpoint = tmp_path / "ran", torch.load(run / "last.ckpt")
    (tmp_path / "planted.py").write_text(f"open({str(marker)!r}, 'w')\ndef make(*_): ...\n")
    monkeypatch.syspath_prepend(tmp_path)
    checkpoint["hyper_parameters"] |= {
        "pickle": {"lr": Touch(marker)},
        "class_path": {"lr": {"class_path": "planted.make"}},
        "instantiator": {"_instantiator": "planted.make"},
    }[how]
    torch.save(checkpoint, path := tmp_path / "doctored.ckpt")
    assert "plain value" in shapezoo("test", run, "--ckpt_path", path, code=1)
    assert "plain value" in shapezoo(*fit_words, "--out", tmp_path / "new", "--ckpt_path", path, code=1)
    with pytest.raises(InputError):
        SVarM.load_from_checkpoint(path)
    assert not marker.exists()


def test_a_checkpoint_loads_in_lightnings_way_too(run, leaves):
    module = SVarM.load_from_checkpoint(run / "last.ckpt")
    assert module.model.predict(leaves / "s02.csv") == ["007"]


def test_light_commands_stay_light(run, leaves):
    script = f"""
import sys
from shapezoo.scripts.main import main
main(["list"])
assert "torch" not in sys.modules
assert main(["predict", {str(run)!r}, {str(leaves / "s00.csv")!r}]) == 0
assert not {{"pytorch_lightning", "wandb", "matplotlib", "sklearn", "vtkmodules"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
