import numpy as np
import pytest
import torch

from shapezoo.datamodules import TableData
from shapezoo.geometry import InputError, read_shape, read_table
from shapezoo.geometry.files.graphs import read_distances
from shapezoo.geometry.manifolds import Sphere
from shapezoo.geometry.pointcloud import SampledManifold
from shapezoo.models import load_pretrained

POINTS = Sphere(2).project(np.random.default_rng(0).normal(size=(500, 3))).numpy()
ANGLES = np.arccos((POINTS[:3] @ POINTS.T).clip(-1, 1))


def save(path, rows, header="x,y,z"):
    np.savetxt(path, rows, "%.6f", ",", header=header, comments="")
    return path


def columns(path, *names):
    return np.stack([read_table(path).numbers(name) for name in names], 1)


def test_distances_paths_matrices_and_graphs(tmp_path, shapezoo):
    cloud, out, graph = save(tmp_path / "ball.csv", 10 * POINTS), tmp_path / "out", tmp_path / "graph.csv"
    graph.write_text("From;To;Distance\n=a;b;7,5\nb;c;10\nc;=a;12,5\n")
    place = ",".join(map(str, 10 * POINTS[1]))
    words = "--source", 0, f"--source={place}", "--to", 2, "--matrix", 0, 1, 2, "--embed", graph
    assert "1 to 2: " in shapezoo("geodesic", cloud, *words, "--out", out)
    assert abs(columns(out / "distances.csv", "from_0", "from_1").T - 10 * ANGLES[:2]).mean() < 0.01
    assert columns(out / "matrix.csv", "0", "1", "2") == pytest.approx(10 * ANGLES[:, :3], abs=0.02)
    assert columns(out / "paths.csv", "along")[-1, 0] == pytest.approx(10 * ANGLES[1, 2], rel=0.01)
    assert read_shape(out / "from_1.ply").point_fields["distance"].argmin() == 1
    assert read_table(out / "nodes.csv").text("node") == ["=a", "b", "c"]
    assert "'=a" in (out / "nodes.csv").read_text()
    a, b, c = columns(out / "nodes.csv", *"xyz") / 10
    assert np.arccos([a @ b, b @ c, c @ a]) == pytest.approx([0.75, 1, 1.25], abs=0.01)
    assert read_distances(out / "matrix.csv", 9)[0] == ["0", "1", "2"]


def test_pieces_and_bad_points(tmp_path, shapezoo):
    cloud, out = save(tmp_path / "two.csv", np.vstack([POINTS, POINTS + 5])), ("--out", tmp_path / "out")
    assert "no point 1000" in shapezoo("geodesic", cloud, "--source", 1000, *out, code=1)
    for text in ("9,9,-9", "1,2", "nose"):
        assert "neither" in shapezoo("geodesic", cloud, "--to", text, *out, code=1)
    assert not out[1].exists()
    printed = shapezoo("geodesic", cloud, "--to", 600, *out)
    assert "0 to 600: inf" in printed
    assert "2 pieces" in printed


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("0 1.5 2\n1.5 0 nan\n2 nan 0\n", "012"),
        ("a,b,c\n0,1.5,2\n1.5,0,NA\n2,NA,0\n", "abc"),
        ("Distances\n\n;a;b;c\na;0;1,5;2\nb;1,5;0;\nc;2;;0\n", "abc"),
        (",0,1,2\n0,0.0,1.5,2\n1,1.5,0.0,\n2,2,,0.0\n", "012"),
        ("source,target,length\na,b,1.5\nb,a,1.5\na,c,2\n", "abc"),
    ],
)
def test_graphs_as_people_save_them(tmp_path, text, names):
    (tmp_path / "graph.csv").write_text(text)
    found, matrix = read_distances(tmp_path / "graph.csv", 3)
    assert found == list(names)
    np.testing.assert_equal(matrix[[0, 0, 1], [1, 2, 2]], [1.5, 2, np.nan])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("9,1,2\n1.1,0,3\n2,3,0\n", "diagonal"),
        ("from,to,distance\na,b,1\na,b,2\n", "line 3"),
        ("0,x\n1,0\n", "line 1"),
    ],
)
def test_bad_graphs_are_refused(tmp_path, text, cause):
    (tmp_path / "graph.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_distances(tmp_path / "graph.csv", 3)


def test_directions_are_smoothed_over_a_scan(tmp_path, shapezoo):
    places = 1000 + POINTS * [30, 20, 15]
    truth = Sphere(2).project(POINTS[:, [1, 2, 0]] + [0, 0, 2])
    noisy = Sphere(2).project(truth + 0.1 * torch.from_numpy(np.random.default_rng(1).normal(size=(500, 3))))
    table = save(tmp_path / "fibres.csv", np.hstack([places, noisy])[:100], "x,y,z,vx,vy,vz")
    scan, out = save(tmp_path / "scan.csv", places), tmp_path / "run"
    words = "fit", "--config=eells", f"--data.root={table}", f"--data.surface={scan}", f"--out={out}"
    words += "--data.test_share=0", "--data.steps=15", "--model.weight=1e-4", "--model.folds=2"
    words += "--trainer.accelerator=cpu", "--wandb.mode=disabled"
    shapezoo(*words)
    save(scan, places[:-1])
    assert "another --out" in shapezoo(*words, code=1)
    scan.unlink()
    misses = Sphere(2).distance(load_pretrained(out).predict(places), truth)
    assert misses.mean() < 0.6 * Sphere(2).distance(noisy, truth).mean()

    with pytest.raises(InputError, match="100 of 100 rows do not lie on"):
        TableData(table, surface=str(save(scan, places / 10))).fingerprint()


def test_arrays_on_a_cloud():
    def data(x, count):
        return TableData.from_arrays(x, POINTS[:40], Sphere(2), SampledManifold(POINTS[:count]))

    assert data(POINTS[:40], 500).fingerprint() != data(POINTS[:40], 499).fingerprint()
    with pytest.raises(InputError, match="not on SampledManifold"):
        data(2 * POINTS[:40], 500)
