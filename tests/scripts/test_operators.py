import csv
import json
import shutil

import numpy as np
import pytest
import pyvista
import torch
from field_cases import write_channel, write_channels

from shapezoo.datamodules import FieldData
from shapezoo.geometry import Shape, write_shape
from shapezoo.geometry.pde import meshing
from shapezoo.models import load_pretrained
from shapezoo.scripts.main import main

QUICK = ["--wandb.mode=disabled", "--trainer.accelerator=cpu", "--model.width=24"]


def scores(run):
    return {
        name: row["relative_error"]
        for name, row in json.loads((run / "run.json").read_text())["results"]["scores"].items()
    }


@pytest.fixture(scope="module")
def channels(tmp_path_factory):
    return write_channels(tmp_path_factory.mktemp("cases") / "channels", 30)


@pytest.fixture(scope="module")
def trained(channels):
    out = channels.with_name("run")
    words = [
        "fit",
        "--config=operator",
        f"--data.root={channels}",
        "--data.targets=[v,p]",
        "--model.steps=400",
    ]
    assert main([*words, *QUICK, f"--out={out}"]) == 0
    return out


def test_new_meshes_in_any_pose_get_their_fields(trained, shapezoo, tmp_path):
    new = write_channels(tmp_path / "new", 2, seed=1)
    shapezoo("predict", trained, new, "--out", tmp_path / "solved")
    for name in ("0.vtu", "1.vtu"):
        given, solved = pyvista.read(new / name), pyvista.read(tmp_path / "solved" / name)
        assert np.array_equal(solved.cells, given.cells)
        assert np.array_equal(solved["v_given"], given["v"])
        assert list(solved.field_data["author"]) == ["nobody"]
        assert np.abs(solved.point_data["v"] - given["v"]).max() < 0.06
        assert np.abs(solved.cell_data["p"] - given["p"]).mean() < 0.04
    assert scores(trained)["operator"] < scores(trained)["shape-blind"] / 4
    assert "v: truth, prediction and error" in (trained / "report.html").read_text("utf-8")


def test_odd_cases_are_flagged_or_refused_by_name(trained, shapezoo, tmp_path):
    rng = np.random.default_rng(2)
    for name, sizes in {
        "usual": {"length": 2.1, "width": 1},
        "long": {"length": 3.5},
        "fast": {},
        "unlisted": {},
    }.items():
        write_channel(tmp_path / "new" / f"{name}.vtu", rng, **sizes)
    write_shape(tmp_path / "new" / "bare.vtu", meshing.square(5))
    (tmp_path / "speeds.csv").write_text("File;Speed\nusual;1,5\nlong;1,5\nfast;9\nbare;1\n")
    words = "predict", trained, tmp_path / "new", "--parameters", tmp_path / "speeds.csv", "--out"
    printed = shapezoo(*words, tmp_path / "out", code=1)
    assert "bare.vtu: it has no field 'patch'" in printed
    assert "does not have one row for it" in printed.partition("unlisted.vtu")[2]
    rows = csv.DictReader((tmp_path / "out" / "predictions.csv").read_text().splitlines())
    assert [row["warning"].partition(": ")[2] for row in rows] == ["its speed", "its shape", ""]
    assert "would overwrite" in shapezoo(*words, tmp_path / "new", code=1)


def test_simulations_are_never_replaced_and_stale_predictions_go(trained, shapezoo, tmp_path):
    new, solved = write_channels(tmp_path / "new", 2, seed=1), write_channels(tmp_path / "solved", 2)
    before = (solved / "0.vtu").read_bytes()
    assert "would overwrite" in shapezoo("predict", trained, new, "--out", solved, code=1)
    assert (solved / "0.vtu").read_bytes() == before
    assert "a folder" in shapezoo("predict", trained, new, "--out", tmp_path / "one.vtu", code=1)
    shapezoo("predict", trained, new, "--out", tmp_path / "out")
    (new / "1.vtu").write_text("cut short")
    shapezoo("predict", trained, new, "--out", tmp_path / "out", code=1)
    assert [path.name for path in (tmp_path / "out").glob("*.vtu")] == ["0.vtu"]


def test_a_fit_names_a_missing_field(channels, shapezoo, tmp_path):
    root = shutil.copytree(channels, tmp_path / "cases")
    grid = pyvista.read(root / "3.vtu")
    grid.cell_data.clear()
    grid.save(root / "3.vtu")
    words = "fit", "--config=dimon", f"--data.root={root}", f"--out={tmp_path / 'run'}"
    assert "3.vtu: it has no field 'p'" in shapezoo(*words, "--data.targets=[v,p]", code=1)
    assert "Say which to predict" in shapezoo(*words, code=1)


def test_held_out_cases_do_not_shape_the_model(channels, trained, shapezoo):
    data, network = FieldData(channels, targets=["v", "p"]), load_pretrained(trained).network
    train = data.parts["train"]
    assert any(np.array_equal(data.cohort.case(row).domain.cells, network.cells) for row in train)
    np.testing.assert_allclose(network.parameter_scores.mean, data.cohort.parameters[train].mean(0))
    assert f"test/relative_error: {scores(trained)['operator']:.4g}"[:-1] in shapezoo("test", trained)


def test_dimon_learns_from_momenta(channels, shapezoo, tmp_path):
    words = "fit", "--config=dimon", f"--data.root={channels}", "--data.targets=[v,p]", "--model.code=momenta"
    shapezoo(*words, *QUICK, "--model.steps=150", "--out", tmp_path)
    assert scores(tmp_path)["dimon"] < scores(tmp_path)["shape-blind"]
    assert load_pretrained(tmp_path).network.found["momenta"] > 0


@pytest.mark.parametrize(("response", "rate"), [("linear", 0), ("nonlinear", 1)])
def test_a_series_is_stepped_and_linearity_is_found(response, rate, shapezoo, tmp_path):
    """uₜ = −u − rate·u³ on stretched squares."""
    rng, mesh = np.random.default_rng(0), meshing.square(7)
    for k in range(48):
        u = np.cos(mesh.points.numpy() @ [[0, 3, 0], [0, 0, 3]]) @ rng.normal(size=3)
        fields = {
            f"u_{t}": u / np.sqrt(np.exp(2 * t) * (1 + rate * u * u) - rate * u * u)
            for t in (0, 0.1, 0.2, 0.3)
        }
        write_shape(
            tmp_path / "cases" / f"{k}.vtu",
            Shape(mesh.points.numpy() * rng.uniform(1, 1.3, 2), mesh.cells, None, fields),
        )
    words = (
        "fit",
        "--config=operator",
        f"--data.root={tmp_path / 'cases'}",
        "--data.inputs=u_0",
        "--data.targets=u",
    )
    printed = shapezoo(*words, *QUICK, f"--model.steps={160 + 240 * rate}", "--out", tmp_path / "run")
    assert f"response to the inputs is {response}" in printed
    assert "none is registered" in printed
    assert scores(tmp_path / "run")["operator"] < 0.04
    model = load_pretrained(tmp_path / "run")
    assert model.network.intake.times == [0.1, 0.2, 0.3]
    model.network(model.network.features(model.network.probe())).sum().backward()
    assert all(torch.isfinite(weight.grad).all() for weight in model.parameters())


def test_with_few_cases_it_keeps_up_with_the_gaussian_process(trained):
    found = scores(trained)
    assert found["operator"] < 1.1 * found["PCA and Gaussian process"]
