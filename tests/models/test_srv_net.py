import csv
import json
import re
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import circle, lumpy, moved, pinned_outputs, renumbered, sphere

from shapezoo.datamodules import CurveData
from shapezoo.datamodules.silhouettes import families
from shapezoo.geometry import BadFiles, InputError, Shape, write_shape
from shapezoo.geometry.collection import Collection
from shapezoo.geometry.elastic import srv_distance, srv_distances
from shapezoo.geometry.elastic.loops import loop, vertices
from shapezoo.models import SRVNet, load_pretrained
from shapezoo.models import curves as holder
from shapezoo.models.srv import augmented
from shapezoo.scripts.families.curves import unwarped
from shapezoo.scripts.main import main
from shapezoo.scripts.neighbours import srv_neighbours, srv_net


@pytest.fixture(scope="module")
def curves():
    """Of a seed that no model was trained on."""
    return [curve for family in islice(families(np.random.default_rng(7)), 40) for curve in family][:72]


@pytest.fixture(scope="module")
def exact(curves):
    return srv_distances(curves, closed=True)


@pytest.fixture(scope="module")
def untrained(curves):
    module = SRVNet()
    module.build(CurveData.from_curves(curves))
    return module.model


@pytest.fixture(scope="module")
def pretrained():
    return load_pretrained("srv-net.outlines")


@pytest.fixture
def folder(curves, tmp_path):
    for k, points in enumerate(curves[:30]):
        write_shape(tmp_path / "curves" / f"c{k:02}.csv", Shape.polyline(points, closed=True))
    return tmp_path / "curves"


def test_symmetry_and_zero_are_built_in(untrained, curves):
    found = untrained.distances(curves, curves)
    assert not found.diagonal().any()
    assert found[~torch.eye(len(curves), dtype=bool)].min() > 0
    torch.testing.assert_close(found, found.T, atol=1e-4, rtol=0)
    torch.testing.assert_close(untrained.distances(curves), found, atol=1e-4, rtol=0)


CHANGES = {
    "moved": lambda shape: moved(shape, 1e3),
    "restarted": lambda shape: shape.points.roll(17, 0),
    "reversed": lambda shape: shape.points.flip(0),
    "renumbered": renumbered,
    "subdivided": lambda shape: torch.stack(
        [shape.points, shape.points.lerp(shape.points.roll(-1, 0), 0.3)], 1
    ).flatten(0, 1),
    "stored in 3D": lambda shape: Shape(torch.nn.functional.pad(shape.points, (0, 1)), shape.cells),
}


@pytest.mark.parametrize("change", CHANGES)
def test_invariances_are_built_in(untrained, curves, change):
    shape = lumpy("curve", 90).to(torch.float64)
    found = untrained.distances([shape, CHANGES[change](shape)], [shape, *curves[:8]])
    torch.testing.assert_close(found[0], found[1], atol=1e-4, rtol=0)


def test_mirror_images_differ_unless_asked(untrained):
    curve = np.array([[0, 0], [2, 0], [2, 1], [1, 1], [1, 5], [0, 5], [0, 0]])  # an L
    image = curve * [1, -1]
    assert srv_distance(curve, image) > 0.2
    assert untrained.distances(curve, image) > 0.05
    assert untrained.distances(curve, image, mirror=True) == 0


def test_every_parameter_gets_a_finite_gradient(untrained, curves):
    untrained.network(vertices(list(map(loop, [curves[0], *curves[:4], circle()])))).sum().backward()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in untrained.parameters())


def test_augmentation_keeps_the_labels(curves, exact):
    points = vertices(list(map(loop, curves[:8])))
    for _ in range(3):
        changed = augmented(points)
        assert (changed - points).abs().max() > 0.05
        assert (srv_distances(changed, closed=True) - exact[:8, :8]).abs().mean() < 0.02


def test_the_baseline_is_the_distance_without_warping(curves):
    points = vertices(list(map(loop, curves[:2])))
    a, b = (np.diff(z, append=z[0]) for z in points.numpy() @ [1, 1j])
    a, b = a / np.abs(a) ** 0.5, b / np.abs(b) ** 0.5
    best = max(abs(np.vdot(a, np.roll(b, k))) for k in range(len(b)))
    assert unwarped(points)[0, 1] == pytest.approx(np.arccos(best), abs=1e-3)


@pytest.mark.parametrize(
    ("curve", "cause"),
    [
        (Shape.polyline(circle(30).points[:20]), "curve 1: .* is open"),
        (circle(30).points[:20], "is open"),
        (np.random.default_rng(0).random((20, 3)), "in 3D"),
        (np.ones((20, 2)), "zero length"),
        (sphere(30), "surface"),
    ],
)
def test_other_shapes_are_refused(untrained, curve, cause):
    with pytest.raises(InputError, match=cause):
        untrained.distances([circle(), curve])


def test_pairs_stay_within_a_part_and_their_labels_are_cached(curves, exact, monkeypatch):
    def pools():
        data = CurveData.from_curves(curves, np.arange(72) // 2, batch_size=8, pairs=200)
        return {part: data.pools(part) for part in data.parts}

    found = pools()
    groups = [{row // 2 for pool in part for row in pool.rows.tolist()} for part in found.values()]
    assert sum(map(len, groups)) == len(set.union(*groups)) == 36
    for rows, _, distances in found["train"]:
        torch.testing.assert_close(distances, exact[rows][:, rows].float())
    monkeypatch.setattr("shapezoo.datamodules.curves.Stack", None)
    assert torch.equal(pools()["test"][0].distances, found["test"][0].distances)


def test_too_few_curves_are_refused_before_training(curves):
    with pytest.raises(InputError, match="too few"):
        SRVNet().build(CurveData.from_curves(curves[:8]))


def test_the_pretrained_model_follows_the_solver(pretrained, curves, exact):
    pairs = np.triu_indices(len(curves), 1)
    assert np.corrcoef(pretrained.distances(curves)[pairs], exact[pairs])[0, 1] > 0.98


def test_the_shortlist_finds_the_exact_neighbours(pretrained, curves, exact, monkeypatch):
    monkeypatch.setattr(holder, "_BAND", 1)
    monkeypatch.setattr(holder, "_TILE", 8)
    distances, indices = exact.clone().fill_diagonal_(9).topk(2, largest=False)
    found = pretrained.neighbours(curves, 2, shortlist=12)
    assert torch.equal(found.indices, indices)
    torch.testing.assert_close(found.distances, distances)
    distances, indices = exact[:5, 5:].topk(3, largest=False)
    found = pretrained.neighbours(curves[:5], 3, others=curves[5:])
    assert torch.equal(found.indices, indices)
    torch.testing.assert_close(found.distances, distances)
    with pytest.raises(InputError, match="3 neighbours among 2"):
        pretrained.neighbours(curves[:3], 3)


def test_a_cohort_with_an_open_curve_and_a_mirror_image(curves):
    shapes = [Shape.polyline(points, closed=True) for points in [*curves[:60], curves[0] * [1, -1]]]
    shapes.append(Shape.polyline(curves[0][:20]))
    cohort = Collection(shapes)
    names, indices, distances = srv_neighbours(cohort, 1, align="mirror")
    assert (len(names), list(cohort.failures), indices[0, 0], indices[60, 0]) == (61, ["61"], 60, 0)
    assert distances[5, 0] == pytest.approx(srv_distance(shapes[5], shapes[indices[5, 0]], mirror=True))
    names, matrix = srv_net(Collection(shapes[-3:]), align=True)
    assert (names, matrix.shape) == (["0", "1"], (2, 2))
    with pytest.raises(BadFiles, match="is open"):
        srv_net(Collection(shapes[-1:] * 2), align=True)


def test_open_curves_get_their_neighbours_from_the_solver_alone(curves):
    arcs = [Shape.polyline(points[:30]) for points in curves[:4]]
    _, _, distances = srv_neighbours(Collection(arcs), 3, align=True)
    torch.testing.assert_close(distances, srv_distances(arcs).sort().values[:, 1:])


def test_fit_test_and_predict(folder, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PL_GLOBAL_SEED", "0")  # so that it is taken back afterwards
    run, table = str(tmp_path / "run"), tmp_path / "near.csv"
    words = ["--data.root", str(folder), "--out", run, "--trainer.max_epochs", "40", "--model.layers", "1"]
    assert main(["fit", "--config", "srv-net", *words, "--trainer.accelerator", "cpu"]) == 0
    scores = json.loads(Path(run, "run.json").read_text())["results"]["scores"]
    assert list(scores) == ["srv-net", "no warping (linearly calibrated)"]
    history = list(csv.DictReader(Path(run, "metrics.csv").read_text().splitlines()))
    assert float(history[-2]["train/loss"]) < float(history[0]["train/loss"]) / 10
    assert main(["test", run]) == 0
    assert f"correlation: {scores['srv-net']['correlation']:.3f}"[:-1] in capsys.readouterr().out

    (folder / "copy.csv").write_bytes((folder / "c04.csv").read_bytes())
    (folder / "point.csv").write_text("1,1\n" * 5)
    write_shape(folder / "arc.csv", Shape.polyline(circle(30).points[:20]))
    assert main(["predict", run, str(folder), "--out", str(table)]) != 0
    assert re.search(r"(?s)arc.csv.*is open.*point.csv", capsys.readouterr().err)
    rows = {Path(row["file"]).name: row for row in csv.DictReader(table.read_text().splitlines())}
    assert len(rows) == 31
    assert (Path(rows["copy.csv"]["prediction"]).name, rows["copy.csv"]["distance"]) == ("c04.csv", "0.0")
    assert main(["predict", run, str(folder / "c00.csv"), str(table), "--out", str(table)]) != 0
    assert "overwrite" in capsys.readouterr().err


def test_a_model_of_format_1_still_opens():
    folder = Path(__file__).parent / "format-1" / "srv-net"
    expected = json.loads((folder / "outputs.json").read_text())
    np.testing.assert_allclose(pinned_outputs(load_pretrained(folder)), expected, atol=1e-3)
