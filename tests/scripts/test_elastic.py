"""The commands register, atlas, distance and stats under the elastic metrics."""

import numpy as np
import pytest
import torch
from helpers import circle, lumpy, moved, sphere

from shapezoo.geometry import InputError, Shape, read_shape, read_table, write_shape
from shapezoo.geometry.elastic import ElasticAtlas, ElasticMatch, srv_distance
from shapezoo.geometry.lddmm import Atlas
from shapezoo.geometry.proximity import surface_distance
from shapezoo.scripts.main import main

METRICS = ["srv", "sobolev"]


def shapezoo(*arguments):
    return main(list(map(str, arguments)))


def egg(depth, count=60):
    """Three lobes of that depth, on an outline with no symmetry."""
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    radii = 1 + 0.25 * np.cos(2 * angles) + 0.1 * np.sin(5 * angles) + depth * np.sin(3 * angles + 1)
    return Shape.polyline(radii[:, None] * np.c_[np.cos(angles), np.sin(angles)], closed=True)


def written(folder, **shapes):
    for name, shape in shapes.items():
        write_shape(folder / f"{name}.vtp", shape)
    return [folder / f"{name}.vtp" for name in shapes]


@pytest.mark.parametrize("metric", METRICS)
def test_register_lays_the_sources_own_vertices_on_the_target(metric, tmp_path):
    source, target = egg(0.1, 150), moved(egg(0.2, 170), 5 if metric == "srv" else 1)
    source = Shape(source.points, source.cells, point_fields={"number": torch.arange(150.0)})
    files, out = written(tmp_path, a=source, b=target), tmp_path / "out"
    assert shapezoo("register", *files, "--metric", metric, "--until", 2, "--out", out) == 0
    warped, aligned, halfway = (
        read_shape(out / f"{name}.vtp", dim=2) for name in ("warped", "aligned_target", "path/005")
    )
    size = float(target.points.std(0).norm())
    assert surface_distance(warped, target) < 0.005 * size
    assert warped.point_fields["number"].tolist() == list(range(150))
    assert surface_distance(aligned, source) < 0.1
    torch.testing.assert_close(halfway.points, warped.points, atol=1e-4, rtol=0)
    match = ElasticMatch.load(out / "match.safetensors")
    assert read_table(out / "summary.csv").numbers("distance") == pytest.approx(match.distance)
    assert metric != "srv" or match.distance == pytest.approx(float(srv_distance(source, target)), rel=0.01)


def test_corresponding_surfaces_are_joined_point_for_point(tmp_path):
    target = moved(sphere(80, (1, 1.3, 1.6)))
    files, out = written(tmp_path, a=sphere(80), b=target), tmp_path / "out"
    assert shapezoo("register", *files, "--metric", "sobolev", "--data", "landmarks", "--out", out) == 0
    torch.testing.assert_close(read_shape(out / "warped.vtp").points, target.points, atol=1e-5, rtol=0)


@pytest.mark.parametrize("metric", METRICS)
def test_an_atlas_finds_the_mean_and_stats_the_trend(metric, tmp_path, capsys):
    depths = {f"s{k}": 0.1 + 0.02 * k for k in range(7)}
    written(tmp_path / "in", **{name: moved(egg(d, 130 + k)) for k, (name, d) in enumerate(depths.items())})
    assert shapezoo("atlas", tmp_path / "in", "--metric", metric, "--out", tmp_path / "atlas") == 0
    atlas = ElasticAtlas.load(tmp_path / "atlas" / "atlas.safetensors")
    gaps = [float(srv_distance(atlas.template, egg(depth, 130))) for depth in (0.14, 0.16, 0.18)]
    assert np.argmin(gaps) == 1
    assert abs(np.corrcoef(atlas.pca.scores[:, 0], list(depths.values()))[0, 1]) > 0.99
    fitted = read_shape(tmp_path / "atlas" / "fitted" / "s6.vtp", dim=2)
    assert surface_distance(fitted, read_shape(tmp_path / "in" / "s6.vtp", dim=2)) < 0.005
    (tmp_path / "t.csv").write_text("file,depth\n" + "".join(f"{n},{d}\n" for n, d in depths.items()))
    assert shapezoo("stats", tmp_path / "atlas", tmp_path / "t.csv", "--out", tmp_path / "stats") == 0
    result = read_table(tmp_path / "stats" / "test.csv")
    assert result.numbers("r2") > 0.8 and result.numbers("p") < 0.05
    assert capsys.readouterr().err.count("takes out size") == 2 * (metric == "srv")
    with pytest.raises(InputError, match="it is a stored elastic atlas"):
        Atlas.load(tmp_path / "atlas" / "atlas.safetensors")


def test_an_srv_atlas_says_that_it_has_reflected_a_shape(tmp_path, capsys):
    shapes = {f"s{k}": lumpy("curve", 90 + k) for k in range(3)}
    written(tmp_path / "in", **shapes, left=shapes["s0"].with_points(shapes["s0"].points.flip(1)))
    assert shapezoo("atlas", tmp_path / "in", "--metric=srv", "--align=mirror", "--out", tmp_path / "o") == 0
    assert "such as left.vtp. They were reflected." in capsys.readouterr().err


@pytest.mark.parametrize("metric", ["srv", "procrustes"])
def test_neighbours_are_listed_from_the_nearest(metric, tmp_path):
    written(tmp_path / "in", **{f"s{k}": moved(egg(depth)) for k, depth in enumerate([0.1, 0.12, 0.2, 0.3])})
    assert (
        shapezoo("distance", tmp_path / "in", "--metric", metric, "--neighbours=2", "--out", tmp_path / "o")
        == 0
    )
    found = read_table(tmp_path / "o" / "neighbours.csv").text("neighbour")
    assert [name[1] for name in found[:5] + found[6:]] == list("1202121")


FIN = Shape(np.r_[np.eye(3), [[0, 0, 0], [1, 1, 1]]], [[0, 1, 2], [0, 1, 3], [0, 1, 4]])
ARC = Shape.polyline(circle(40).points[:25])


@pytest.mark.parametrize(
    ("metric", "source", "target", "message"),
    [
        *((metric, circle(40), circle(40, 0.0), "zero length") for metric in METRICS),
        *((metric, circle(40), ARC, "open") for metric in METRICS),
        ("sobolev", FIN, FIN, "manifold"),
        ("srv", sphere(30), sphere(30), "is for curves"),
    ],
)
def test_a_pair_that_has_no_geodesic_is_refused_with_the_cause(
    metric, source, target, message, tmp_path, capsys
):
    files = written(tmp_path, a=source, b=target)
    assert shapezoo("register", *files, "--metric", metric, "--out", tmp_path / "out") == 1
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("register a b --metric srv --carry c", "--carry is not for srv"),
        ("distance a --metric procrustes --sigma 2", "--sigma is not for procrustes"),
        ("distance a --metric mmd --sigma 0", "invalid positive value"),
        ("atlas a --weights 1 1 1", "--weights is not for lddmm, but for sobolev"),
    ],
)
def test_an_option_is_never_ignored(words, message, capsys):
    with pytest.raises(SystemExit):
        main([*words.split(), "--out", "out"])
    assert message in capsys.readouterr().err


def test_a_torn_outline_and_one_in_centimetres_are_named(tmp_path, capsys):
    shapes = {f"s{k}": egg(0.1 + 0.02 * k) for k in range(3)}
    shapes |= {"torn": Shape.polyline(egg(0.1).points[:40]), "cm": Shape(egg(0.1).points / 6)}
    for name, shape in shapes.items():
        write_shape(tmp_path / "in" / f"{name}.csv", shape)
    assert shapezoo("atlas", tmp_path / "in", "--metric=srv", "--format=csv", "--out", tmp_path / "a") == 0
    printed = capsys.readouterr().err
    assert "like the rest: torn.csv." in printed and "another unit" not in printed
    assert srv_distance(read_shape(tmp_path / "a" / "fitted" / "s2.csv"), shapes["s2"]) < 0.1
    words = "--metric=varifold", "--clusters=2", "--out", tmp_path / "d"
    assert shapezoo("distance", tmp_path / "in", *words) == 0
    printed = "".join(capsys.readouterr())
    assert "another unit? cm.csv (0.17×)." in printed and "2 clusters, of 4, 1 shapes" in printed
