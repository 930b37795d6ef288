"""The commands register, atlas, distance and stats."""

import json
import os
import shutil
import socket
import subprocess
import sys
from argparse import Namespace

import numpy as np
import pytest
import torch
from helpers import circle, lumpy, moved, sphere

from shapezoo.geometry import InputError, Shape, collection, read_shape, read_table, write_shape
from shapezoo.geometry.lddmm import Atlas, Match, Registrar, register
from shapezoo.geometry.proximity import surface_distance
from shapezoo.geometry.remesh import subdivide
from shapezoo.scripts.covariates import read_study
from shapezoo.scripts.landmarks import read_landmarks
from shapezoo.scripts.main import main
from shapezoo.scripts.metrics import METRICS

COUNT = 12


def shapezoo(*arguments):
    return main(list(map(str, arguments)))


def outline(k):
    """The odd ones have a bump of 0.15 at the right, and all have noise of their own."""
    rng, angles = np.random.default_rng(k), np.linspace(-np.pi, np.pi, 50 + k, endpoint=False)
    radii = (
        1 + 0.25 * np.cos(2 * angles) + 0.15 * np.sin(3 * angles + 1) + k % 2 * 0.15 * np.exp(-8 * angles**2)
    )
    radii += sum(0.006 * rng.normal() * np.cos(n * angles + rng.uniform(0, 7)) for n in range(6))
    return Shape.polyline(radii[:, None] * np.c_[np.cos(angles), np.sin(angles)], closed=True)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    root = tmp_path_factory.mktemp("cohort")
    for k in range(COUNT):
        write_shape(root / "shapes" / f"s{k:02}.csv", outline(k))
    (root / "shapes" / "torn.ply").write_text("ply\nformat ascii 1.0\nelement vertex 9\n")
    assert shapezoo("atlas", root / "shapes", "--out", root / "atlas", "--align", "none") == 1
    return root


@pytest.fixture
def registrations(monkeypatch):
    calls, call = [], Registrar.__call__
    monkeypatch.setattr(Registrar, "__call__", lambda *a, **k: calls.append(1) or call(*a, **k))
    return calls


def test_register_writes_meshes_that_vtk_opens_and_replaces_only_its_own_files(tmp_path, capsys):
    import pyvista

    source, target, out = tmp_path / "<b>.ply", tmp_path / "b.stl", tmp_path / "out"
    write_shape(source, sphere(120))
    write_shape(target, moved(sphere(150, (1, 1.1, 1.5))))
    write_shape(tmp_path / "inner.vtu", Shape(np.eye(4, 3) / 2, [[0, 1, 2, 3]]))
    assert (
        shapezoo("register", source, target, "--out", out, "--carry", tmp_path / "inner.vtu", "--until", 2)
        == 0
    )
    mesh, match = pyvista.read(out / "warped.vtu"), Match.load(out / "match.safetensors")
    np.testing.assert_allclose(mesh.points, match.warped.points)
    assert mesh["jacobian"].min() > 0 and mesh["gap"].mean() < 0.02
    torch.testing.assert_close(read_shape(out / "path" / "005.vtu").points, match.warped.points)
    torch.testing.assert_close(
        read_shape(out / "carried" / "inner.vtu").points, match.deform(np.eye(4, 3) / 2)
    )
    page = (out / "report.html").read_text("utf-8")
    assert "<h1>&lt;b&gt;.ply" in page and "addFrames" in page and "<script src" not in page

    (out / "notes.txt").write_text("mine")
    assert shapezoo("register", source, target, "--out", out, "--frames", 2, "--iterations", 1) == 1
    assert "Raise --iterations" in capsys.readouterr().err
    assert (
        sorted(path.name for path in out.glob("path/*")) == ["000.vtp", "001.vtp"]
        and (out / "notes.txt").exists()
    )
    assert shapezoo("register", out / "warped.vtp", target, "--out", out) == 1
    assert shapezoo("distance", source, target, "--out", out) == 1
    (tmp_path / "summary.csv").write_text("mine")
    assert shapezoo("register", source, target, "--out", tmp_path) == 1
    assert capsys.readouterr().err.count("give another --out") == 3


def test_a_coarse_polygons_distance_is_that_of_its_subdivision():
    pair = outline(0), outline(1)
    fine = [Shape(*subdivide(*subdivide(shape.points.numpy(), shape.cells.numpy()))) for shape in pair]
    assert register(*pair).distance == pytest.approx(register(*fine).distance, rel=0.06)


def test_register_takes_flat_files_and_landmarks(tmp_path):
    ring = circle(40)
    files = {
        "a.obj": ring,
        "b.csv": ring,
        "m.csv": Shape(ring.points[::10]),
        "n.csv": Shape(ring.points[5::10]),
    }
    for name, shape in files.items():
        write_shape(tmp_path / name, shape)
    a, b, m, n = (tmp_path / name for name in files)
    assert shapezoo("register", a, b, "--landmarks", m, n, "--out", tmp_path / "out") == 0
    warped = read_shape(tmp_path / "out" / "warped.vtp", dim=2)
    torch.testing.assert_close(warped.points, ring.points.roll(-5, 0), atol=1e-3, rtol=0)


def test_landmarks_from_slicer_and_tps_land_on_their_shapes(tmp_path):
    ball = sphere(60).with_points(sphere(60).points + 5)
    truth, fcsv, markups, tps = (
        ball.points[::12].numpy(),
        *(tmp_path / f"a.{s}" for s in ("fcsv", "json", "tps")),
    )
    rows = [f"L{k},{x},{y},{z}" for k, (x, y, z) in enumerate(truth)]
    fcsv.write_text("\n".join(["# CoordinateSystem = RAS", *rows]))
    marks = [{"label": f"L{k}", "position": [-x, -y, z]} for k, (x, y, z) in enumerate(truth)]
    marks[0]["positionStatus"] = "missing"
    markups.write_text(json.dumps({"markups": [{"coordinateSystem": "LPS", "controlPoints": marks[::-1]}]}))
    found, notes = read_landmarks([fcsv, markups], [ball, ball])
    np.testing.assert_allclose(found, [truth[1:]] * 2)
    assert "landmarks 1." in notes[0] and "LPS and RAS" in notes[1]
    write_shape(tmp_path / "a.csv", Shape(truth))
    text = "\n".join(["LM3=5", *(f"{x} {y} {z}" for x, y, z in 2 * truth), "SCALE=0.5\n"])
    tps.write_text(text)
    np.testing.assert_allclose(read_landmarks([tmp_path / "a.csv", tps], [ball, ball])[0], [truth] * 2)
    for bad, message in ((2 * text, "one specimen"), (text.replace("SCALE=0.5", ""), "from their shape")):
        tps.write_text(bad)
        with pytest.raises(InputError, match=message):
            read_landmarks([tmp_path / "a.csv", tps], [ball, ball])


def test_a_carried_mesh_that_is_turned_inside_out_is_no_success(tmp_path, capsys):
    points = np.array([[0.2, 0], [0.7, -1e-5], [1.1, 0], [0.7, 1e-5]])
    for name, shape in {
        "a.csv": outline(0),
        "b.csv": outline(1),
        "c.vtu": Shape(points, [[0, 1, 2], [0, 2, 3]]),
    }.items():
        write_shape(tmp_path / name, shape)
    a, b, c = sorted(tmp_path.iterdir())
    assert shapezoo("register", a, b, "--carry", c, "--out", tmp_path / "out") == 1
    assert "turned inside out" in capsys.readouterr().err and (tmp_path / "out/carried/c.vtp").exists()


def test_atlas_writes_corresponding_shapes_and_names_the_bad_file(cohort):
    out = cohort / "atlas"
    scores, template = read_table(out / "scores.csv"), read_shape(out / "template.vtp", dim=2)
    assert scores.text("file") == [f"s{k:02}.csv" for k in range(COUNT)] and set(scores.text("status")) == {
        "converged"
    }
    assert abs(np.corrcoef(scores.numbers("pc1"), np.arange(COUNT) % 2)[0, 1]) > 0.97
    assert read_table(out / "failures.csv").text("file") == ["torn.ply"]
    fitted = read_shape(out / "fitted" / "s03.vtp", dim=2)
    assert torch.equal(fitted.cells, template.cells) and surface_distance(fitted, outline(3)) < 0.003
    assert all((out / name).exists() for name in json.loads((out / "shapezoo.json").read_text())["files"])


def test_atlas_resumes_after_a_kill(cohort, tmp_path, monkeypatch, registrations):
    shapes = tmp_path / "shapes"
    shutil.copytree(cohort / "shapes", shapes, ignore=lambda _, names: sorted(names)[3:])
    command = "atlas", shapes, "--out", shapes / "atlas", "--rounds", 1
    monkeypatch.setenv("SHAPEZOO_CACHE", str(tmp_path / "whole"))
    assert shapezoo(*command) == 0
    whole, total = Atlas.load(shapes / "atlas" / "atlas.safetensors"), len(registrations)
    monkeypatch.setenv("SHAPEZOO_CACHE", str(tmp_path / "cut"))
    with monkeypatch.context() as patch:
        call = Registrar.__call__

        def dying(*args, **kwargs):
            if len(registrations) == total + 4:
                raise KeyboardInterrupt
            return call(*args, **kwargs)

        patch.setattr(Registrar, "__call__", dying)
        assert shapezoo(*command) == 130
    assert shapezoo(*command) == 0 and len(registrations) == 2 * total == 12
    assert torch.equal(Atlas.load(shapes / "atlas" / "atlas.safetensors").momenta, whole.momenta)


COUNTING = """
from shapezoo.geometry.lddmm import Registrar
from shapezoo.geometry.remesh import subdivide
from shapezoo.scripts.main import main
calls, call = [], Registrar.__call__
Registrar.__call__ = lambda *a, **k: calls.append(1) or call(*a, **k)
print(main(), len(calls))
"""


def test_ranks_share_a_cohort(cohort, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    shared |= {"TORCHELASTIC_RUN_ID": "test", "OMP_NUM_THREADS": "1"}
    files = [cohort / "shapes" / name for name in ("s00.csv", "torn.ply", "s01.csv", "s02.csv", "s03.csv")]
    command = [sys.executable, "-c", COUNTING, "atlas", *files, "--rounds", "0", "--out", tmp_path / "out"]
    ranks = [
        subprocess.Popen(command, env=os.environ | shared | {"RANK": rank}, stdout=subprocess.PIPE)
        for rank in "01"
    ]
    assert [rank.communicate(timeout=120)[0].split() for rank in ranks] == [[b"1", b"2"], [b"0", b"2"]]
    atlas = Atlas.load(tmp_path / "out" / "atlas.safetensors")
    assert len(atlas.names) == 4 and list(atlas.failures) == ["torn.ply"]


def test_workers_give_the_same_results_and_failures(cohort, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    shapes = collection.Collection(sorted((cohort / "shapes").iterdir()))

    def work(shape):
        Shape(shape.points[: len(shape.points) - 50])
        return {"process": np.array(os.getpid()), "count": np.array(len(shape.points))}

    found = shapes.map(work, "Counting", "count", seconds=10)
    assert [int(arrays["count"]) for arrays in found.values()] == list(range(51, 50 + COUNT))
    assert list(shapes.failures) == ["torn.ply", "s00.csv"]
    assert os.getpid() not in [arrays["process"] for arrays in found.values()]


@pytest.mark.parametrize("metric", METRICS)
def test_distance_finds_the_two_kinds_under_each_metric(metric, tmp_path):
    for k, name in enumerate(["a0", "b0", "a1"]):
        shape = circle(40, lobes=2 + k % 2, depth=0.2 + 0.01 * k)
        write_shape(tmp_path / "in" / f"{name}.csv", moved(shape))
    shutil.copy(tmp_path / "in" / "b0.csv", tmp_path / "in" / "b1.csv")
    assert (
        shapezoo(
            "distance", tmp_path / "in", "--metric", metric, "--clusters", "auto", "--out", tmp_path / "out"
        )
        == 0
    )
    table = read_table(tmp_path / "out" / "distances.csv")
    matrix = np.stack([table.numbers(name) for name in table.text("file")])
    assert (matrix == matrix.T).all() and not matrix.diagonal().any()
    assert matrix[2, 3] < 1e-6 < matrix[0, 1] < 0.25 * matrix[:2, 2:].min()
    assert read_table(tmp_path / "out" / "scores.csv").text("cluster") == list("1122")


def test_stats_finds_the_bump_and_its_height(cohort, tmp_path, capsys):
    rows = [
        f"data\\S{k:02};{'<ill>' if k % 2 else '<a>'};{'NA' if k == 0 else f'{k * 7 % 12},5'}"
        for k in range(COUNT)
    ]
    table, out = tmp_path / "table.csv", tmp_path / "out"
    table.write_text("\r\n".join(["File;Diagnosis;Age", *reversed(rows), "torn;<a>;3,5"]), "utf-8-sig")
    assert (
        shapezoo("stats", cohort / "atlas", table, "--test", "diagnosis", "--adjust", "age", "--out", out)
        == 0
    )
    assert "missing value: 1, such as 's00.csv'" in capsys.readouterr().err
    result, found = read_table(out / "test.csv"), read_shape(out / "map.vtp", dim=2)
    assert result.numbers("p") < 0.01 and result.text("freedom") == ["1 and 8"]
    angles, fields = found.points[:, 1].atan2(found.points[:, 0]).abs(), found.point_fields
    assert fields["significant"][angles < 0.25].all() and not fields["significant"][angles > 1].any()
    assert fields["effect"].max() == pytest.approx(0.15, abs=0.02)
    assert "<ill>" not in (out / "report.html").read_text("utf-8")
    assert (
        shapezoo("stats", cohort / "atlas", table, "--test", "age", "--adjust", "diagnosis", "--out", out)
        == 0
    )
    assert read_table(out / "test.csv").numbers("p") > 0.05 and len(list(out.glob("fitted/*"))) == 9


@pytest.mark.parametrize("column", ["Subject", "Subject ID", "PatientID", "mouse_no"])
def test_stats_counts_a_repeated_subject_once(cohort, tmp_path, column):
    rows = [f"s{k:02}.csv,{k % 2},p{k % 4}" for k in range(COUNT)]
    (tmp_path / "t.csv").write_text("\n".join([f"file,ill,{column}", *rows]))
    assert shapezoo("stats", cohort / "atlas", tmp_path / "t.csv", "--out", tmp_path / "out") == 0
    assert read_table(tmp_path / "out" / "test.csv").numbers("p") == pytest.approx(1 / 3, abs=0.02)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,a,b\ns00,1,2", "choose a column with --test"),
        ("name,a\nx,1", "no column is named 'file'"),
        ("file,a\nx,1", "no row has both"),
        ("file,a\ns00,1\ns00.csv,2", "listed twice, on lines 2 and 3"),
        ("file,a\ns00,m\ns01,M\ns02,f", "only in letter case"),
        ("file,a\ns00,m\ns01,m.\ns02,f", "look like one name"),
        ("file,a,mouse\ns00,m,A 1\ns01,m,A1\ns02,f,B1", "look like one name"),
        ("file,a\ns00,m\ns01,m\ns02,m", "constant"),
        ("file,a\n" + "".join(f"s0{k},{k}.5\n" for k in range(9)) + "s10,4O", "line 11: '4O'"),
    ],
)
def test_stats_names_what_is_wrong_with_a_table(cohort, tmp_path, capsys, text, message):
    (tmp_path / "t.csv").write_text(text)
    assert shapezoo("stats", cohort / "atlas", tmp_path / "t.csv", "--out", tmp_path / "out") == 1
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def study(tmp_path, text, names, *adjust):
    (tmp_path / "t.csv").write_text(text)
    options = {"key": "file", "test": "age", "subject": None, "numeric": ["age"], "categorical": []}
    return read_study(Namespace(table=tmp_path / "t.csv", adjust=adjust, **options), names, [])


def test_a_row_is_joined_to_its_own_shape_only(tmp_path):
    names = ["ill/s1.ply", "ill/s2.ply", "well/s2.ply", "well/s3.v2.ply", "well/s4.ply"]
    rows = ["well/s1.ply,1", "C:\\scans\\Well\\s2,2", "ill/s2.nii.gz,3", "s3.v2,4", "./s4.STL,5"]
    found = study(tmp_path, "\n".join(["file,age", *rows]), names)
    assert dict(zip(found.rows, found.tested.columns[:, 0], strict=True)) == {1: 3, 2: 2, 3: 4, 4: 5}
    with pytest.raises(InputError, match="could mean 2 shapes"):
        study(tmp_path, "file,age\ns2,1", names)


def test_a_column_of_treatments_is_not_taken_for_subjects(tmp_path):
    names = [f"{k}.ply" for k in range(12)]
    few, many = ("file,age,Group\n" + "".join(f"{k},{k},g{k % n}\n" for k in range(12)) for n in (2, 6))
    with pytest.raises(InputError, match="--adjust group"):
        study(tmp_path, few, names)
    assert study(tmp_path, few, names, "group").subjects is None
    assert len(set(study(tmp_path, many, names).subjects)) == 6
    assert study(tmp_path, many.replace("Group", "subject"), names, "subject").subjects


def test_a_mirrored_shape_is_flagged_in_a_matrix(tmp_path, capsys):
    for k in range(3):
        shape = outline(2 * k)
        write_shape(
            tmp_path / "in" / f"{k}.csv", shape.with_points(shape.points.flip(1)) if k == 2 else shape
        )
    assert shapezoo("distance", tmp_path / "in", "--metric", "varifold", "--out", tmp_path / "out") == 0
    assert "look like mirror images" in capsys.readouterr().err


def test_procrustes_flags_a_mirrored_shape_and_reflects_it_if_asked(tmp_path, capsys):
    points = torch.randn(8, 3).double()
    for k, x in enumerate([points, 1.1 * points, 2 * points.flip(1)]):
        write_shape(tmp_path / "in" / f"{k}.ply", Shape(x))
    command = "distance", tmp_path / "in", "--metric", "procrustes", "--out", tmp_path / "out"
    assert shapezoo(*command) == 0 and "mirror images, such as 2.ply" in capsys.readouterr().err
    assert read_table(tmp_path / "out" / "distances.csv").numbers("0.ply")[2] > 0.1
    assert shapezoo(*command, "--align", "mirror") == 0
    assert read_table(tmp_path / "out" / "distances.csv").numbers("0.ply").max() < 1e-6


def test_a_reflected_surface_is_not_written_inside_out(tmp_path):
    left, a, b = lumpy("surface", 150), tmp_path / "a.ply", tmp_path / "b.ply"
    write_shape(a, left)
    write_shape(b, Shape(left.points.flip(1), left.cells.flip(1)))
    assert shapezoo("register", a, b, "--align", "mirror", "--frames", 2, "--out", tmp_path / "out") == 0
    for name in ("warped", "aligned_target", "path/000"):
        shape = read_shape(tmp_path / "out" / f"{name}.vtp")
        volume, truth = (float(s.points[s.cells].det().sum()) for s in (shape, left))
        assert volume == pytest.approx(truth, rel=1e-3)
