"""Start-up is nearly all imports, so these tests look at the modules that a new process loads."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from doc_samples import SAMPLES
from helpers import lumpy

from shapezoo.datamodules.problems import PROBLEMS
from shapezoo.geometry import write_shape
from shapezoo.models import list_pretrained, load_pretrained
from shapezoo.models.networks.varigrad import SAGE
from shapezoo.scripts.main import COMMANDS

TRAINING = {"pytorch_lightning", "torch_geometric", "torch._dynamo", "sympy", "wandb", "pandas", "pyvista"}
DRAWING = {"matplotlib", "plotly", "sklearn", "scipy.stats", "scipy.optimize"}
RUN = """
import sys
from shapezoo.scripts.main import main
for words in {}:
    try:
        assert main(words) == 0, words
    except SystemExit as end:
        assert end.code == 0, words
print("\\n", *sys.modules)
"""


def imported(commands, folder=None):
    code = RUN.format([list(map(str, words)) for words in commands])
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


def test_help_and_list_import_no_numerical_library():
    each = [[name, "--help"] for name in COMMANDS]
    modules = imported([["--help"], ["list"], *each, ["fit", "--config", "operator", "-h"]])
    assert {"shapezoo.scripts.predict", "shapezoo.scripts.fit"} <= modules
    assert not modules & {"torch", "numpy", "rich", "jsonargparse"}


def test_leaving_without_a_collection_is_silent_and_keeps_the_message():
    pytest.importorskip("triton")
    code = "import sys, triton; from shapezoo.scripts.main import main; sys.exit(main())"
    done = subprocess.run([sys.executable, "-c", code, "list", "nothing"], capture_output=True, text=True)
    assert done.returncode == 2
    assert "invalid choice" in done.stderr.splitlines()[-1]


def inputs(name, folder):
    """Files that a pretrained model takes."""
    network = load_pretrained(name).network
    if network.family == "maps":
        (folder / "rows.csv").write_text(",".join(network.intake.inputs.columns) + "\n10,20\n")
        return ["rows.csv"]
    if network.family == "fields":
        problem = PROBLEMS[name.partition(".")[2]]
        write_shape(folder / f"{name}.vtu", next(problem.drafts(np.random.default_rng(5), None)).mesh)
        return [f"{name}.vtu"]
    kind, suffix = ("curve", "csv") if getattr(network.intake, "dim", 2) == 2 else ("surface", "ply")
    for count in (60, 70):
        write_shape(folder / f"{count}.{suffix}", lumpy(kind, count))
    return [f"60.{suffix}", f"70.{suffix}"]


def test_no_pretrained_model_waits_for_a_training_or_drawing_library(tmp_path):
    commands = [["predict", name, *inputs(name, tmp_path), f"--out=by-{name}"] for name in list_pretrained()]
    modules = imported(commands, tmp_path)
    assert "torch" in modules
    assert sorted(modules & (TRAINING | DRAWING)) == []


def test_no_solver_waits_for_a_training_library(tmp_path):
    for name in ("poses.txt", "rats.csv", "scan.xyz", "source.ply", "target.ply"):
        SAMPLES[name](tmp_path / name)
    for k in range(4):
        write_shape(tmp_path / "few" / f"s{k}.csv", lumpy("curve", 40 + k))
    (tmp_path / "ages.csv").write_text("file,age\ns0,1\ns1,3\ns2,2\ns3,7\n")
    lines = [
        "regress poses.txt --spline --out=a",
        "regress rats.csv --permutations=9 --out=b",
        "register source.ply target.ply --out=c",
        "register few/s0.csv few/s1.csv --metric=sobolev --out=d",
        "atlas few --rounds=0 --out=e",
        "stats e ages.csv --out=f",
        "distance few --metric=srv --out=g",
        "spectrum scan.xyz --modes=4 --out=h",
        "geodesic scan.xyz --out=i",
    ]
    assert sorted(imported(map(str.split, lines), tmp_path) & TRAINING) == []


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_our_graph_layer_is_that_of_pyg():
    from torch_geometric.nn import SAGEConv

    hidden, edges = torch.randn(9, 3, 5), torch.randint(8, (2, 20))  # the last vertex has no neighbour
    layers = []
    for make in (lambda: SAGE(5), lambda: SAGEConv(5, 5, node_dim=0)):
        torch.manual_seed(0)
        layers.append(make())
    torch.testing.assert_close(*(layer.state_dict() for layer in layers))
    torch.testing.assert_close(*(layer(hidden, edges) for layer in layers))
