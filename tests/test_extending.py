"""Each example of docs/extending.md is added to the package as that page says, and then used."""

import ast
import re
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from helpers import write_folder

from shapezoo import models
from shapezoo.datamodules import ShapeData, sets
from shapezoo.geometry import manifolds, read_table
from shapezoo.models import registry
from shapezoo.scripts.main import main

PAGE = (Path(__file__).parents[1] / "docs" / "extending.md").read_text("utf-8")
BLOCKS = dict(re.findall(r'```\w+ title="([^"]+)"\n(.*?)```', PAGE, re.DOTALL))
BRIEFLY = ["--trainer.max_steps=40", "--wandb.mode=disabled"]


@pytest.fixture
def add(tmp_path, monkeypatch):
    """Make a file of the page importable at its place."""
    monkeypatch.chdir(tmp_path)
    modules = []

    def add(name):
        modules.append("shapezoo." + name.removesuffix(".py").replace("/", "."))
        package = import_module(modules[-1].rpartition(".")[0])
        (tmp_path / Path(name).name).write_text(BLOCKS[name], "utf-8")
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(tmp_path)])

    yield add
    for module in modules:
        sys.modules.pop(module, None)


def entry(title):
    (item,) = ast.literal_eval(f"{{{BLOCKS[title]}}}").items()
    return item


def test_a_model(add, monkeypatch):
    add("models/rings.py")
    monkeypatch.setitem(registry.ARCHITECTURES, *entry("models/registry.py: ARCHITECTURES"))
    write_folder(Path("leaves"), "surface", ".ply")  # balls, rods and discs
    assert main(["fit", "--model", "Rings", "--data.root", "leaves", "--out", "run", *BRIEFLY]) == 0
    labels = read_table("leaves/labels.csv")
    found = models.load_pretrained("run").predict([f"leaves/{name}" for name in labels.text("file")])
    assert np.mean(np.array(found) == labels.text("label")) > 0.9


def test_a_manifold(add, monkeypatch):
    add("geometry/manifolds/positive.py")
    scope = {"__package__": manifolds.__name__}
    exec(BLOCKS["geometry/manifolds/__init__.py"], scope)
    monkeypatch.setattr(manifolds, "Positive", scope["Positive"], raising=False)
    assert float(scope["Positive"]().mean([1.0, 100.0])) == pytest.approx(10)

    Path("growth.csv").write_text("day,mass\n" + "".join(f"{t},{2 ** (t / 4)}\n" for t in range(24)))
    words = "regress growth.csv --values mass --manifold positive --order 1 --out growth"
    assert main(words.split()) == 0
    curve = read_table("growth/curve.csv")
    np.testing.assert_allclose(curve.numbers("mass"), 2 ** (curve.numbers("day") / 4), rtol=1e-4)

    words = "fit --config eells --data.root growth.csv --data.values [mass] --out run"
    assert main([*words.split(), "--data.manifold", "positive", *BRIEFLY]) == 0
    assert float(models.load_pretrained("run").predict([[10.0]])) == pytest.approx(2**2.5, rel=0.2)


def test_a_data_set(add, monkeypatch):
    add("datamodules/sets/stars.py")
    monkeypatch.setitem(sets.MANIFEST, *entry("datamodules/sets/public.json"))
    assert ShapeData(name="stars").cohort.targets.names == ["deep", "shallow"]
    assert ShapeData(name="stars", target="depth").cohort.targets.task == "regress"
