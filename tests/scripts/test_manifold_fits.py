import json
import math
from datetime import date, timedelta

import numpy as np
import pytest
import torch
from helpers import lumpy

from shapezoo.geometry import read_table, write_shape
from shapezoo.models import load_pretrained
from shapezoo.scripts.main import main

QUICK = ("--trainer.accelerator=cpu", "--wandb.mode=disabled")


def write_track(path, days):
    """A ship that crosses the date line."""
    rows = (
        (date(2024, 3, 1) + timedelta(day), 20 * math.sin(day / 15), (160 + day + 180) % 360 - 180)
        for day in days
    )
    path.write_text(
        "Date;Latitude;Longitude\n" + "".join(f"{d};{a:.2f};{b}\n".replace(".", ",") for d, a, b in rows)
    )
    return path


@pytest.fixture(scope="module")
def voyage(tmp_path_factory):
    root = tmp_path_factory.mktemp("voyage")
    table = write_track(root / "ship.csv", range(0, 60, 2))
    words = [
        "fit",
        "--config=eells",
        f"--data.root={table}",
        "--data.steps=20",
        f"--out={root / 'run'}",
        *QUICK,
    ]
    assert main(words) == 0
    return root, words


def test_a_table_is_fitted_and_predicted_in_its_own_terms(voyage, shapezoo):
    root, words = voyage
    scores = json.loads((root / "run" / "run.json").read_text())["results"]["scores"]
    assert list(scores) == ["eells", "spline", "nearest row", "mean"]
    assert scores["eells"]["rms_distance"] < 0.2 * scores["nearest row"]["rms_distance"]
    assert "weight of the penalty" in (root / "run" / "report.html").read_text()
    assert "finished already" in shapezoo(*words)

    (root / "new.csv").write_text("date\n2024-04-01\n2025-01-01\n")
    assert "1 rows lie outside" in shapezoo(
        "predict", root / "run", root / "new.csv", "--out", root / "found.csv"
    )
    found = read_table(root / "found.csv")
    assert found.text("Date") == ["2024-04-01", "2025-01-01"]
    place = found.numbers("Latitude")[0], found.numbers("Longitude")[0]
    assert place == pytest.approx((20 * math.sin(31 / 15), -169), abs=0.3)
    assert "overwrite" in shapezoo(
        "predict", root / "run", root / "new.csv", "--out", root / "new.csv", code=1
    )


def test_judging_again_and_on_a_later_table(voyage, shapezoo):
    root, _ = voyage

    def distance(*words):
        return float(shapezoo(*words).partition("rms_distance: ")[2].split()[0])

    history = read_table(root / "run" / "metrics.csv")
    assert distance("validate", root / "run") == pytest.approx(
        np.nanmin(history.numbers("val/rms_distance")), rel=1e-4
    )
    later = write_track(root / "later.csv", range(21, 50, 2))
    assert distance("test", root / "run", "--data.root", later) < 0.005


def test_rows_off_the_manifold_are_named_with_the_flag_that_drops_them(real_data, shapezoo, tmp_path):
    table = real_data / "files" / "tensors_ols.csv"
    printed = shapezoo("fit", "--config=eells", f"--data.root={table}", f"--out={tmp_path / 'run'}", code=1)
    assert "28" in printed and "--data.drop_invalid" in printed and not (tmp_path / "run").exists()


def test_svarm_regresses_a_rotation(shapezoo, tmp_path):
    shape, rows = lumpy("curve", 60), ["file,heading_deg"]
    for k, angle in enumerate(torch.rand(80) * 2 * math.pi):
        turn = torch.tensor([[angle.cos(), angle.sin()], [-angle.sin(), angle.cos()]])
        write_shape(tmp_path / "in" / f"{k}.csv", shape.with_points(shape.points @ turn))
        rows.append(f"{k}.csv,{math.degrees(angle):.2f}")
    (tmp_path / "in" / "labels.csv").write_text("\n".join(rows))
    data = (
        f"--data.root={tmp_path / 'in'}",
        "--data.task=manifold",
        "--data.target=heading_deg",
        "--data.manifold=circle",
    )
    shapezoo("fit", "--config=svarm", *data, "--trainer.max_steps=150", f"--out={tmp_path / 'run'}", *QUICK)
    model = load_pretrained(tmp_path / "run")
    assert model.about["scores"]["rms_distance"] < 0.1
    assert model.predict(shape)[0].tolist() == pytest.approx([1, 0], abs=0.1)
    assert "heading_deg" in shapezoo("predict", tmp_path / "run", tmp_path / "in" / "0.csv")


def test_a_logarithmic_input_with_folds_and_a_given_split(shapezoo, tmp_path):
    parts = ["train", "train", "val", "test"] * 6
    rows = (f"{2 ** (k / 3):.4f},{10 * k},{part}" for k, part in enumerate(parts))
    (tmp_path / "t.csv").write_text("\n".join(["dose,angle_deg,split", *rows]))
    data = (
        f"--data.root={tmp_path / 't.csv'}",
        "--data.values=angle_deg",
        "--data.manifold=circle",
        "--data.steps=10",
    )
    fit = "fit", "--config=eells", *data, "--model.weight=0.01", f"--out={tmp_path / 'run'}", *QUICK
    assert "ranks change" in shapezoo(*fit, "--data.inputs=rank:dose", code=1)
    printed = shapezoo(*fit, "--data.inputs=log:dose", "--folds=2")
    assert "12 to train on, 6 to validate, and 6 to test" in printed and "2-fold" in printed
    (tmp_path / "new.csv").write_text("dose\n8\n")
    row = shapezoo("predict", tmp_path / "run", tmp_path / "new.csv").splitlines()[1].split(",")
    assert row[2] == "8" and float(row[3]) == pytest.approx(90, abs=3)
