import csv
import json
import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from shapezoo.scripts import regress_outputs
from shapezoo.scripts.main import main

EQUATOR = "date,lat,lon\n" + "".join(
    f"2024-06-{k + 1:02},0,{(170 + 4 * k + 180) % 360 - 180}\n" for k in range(6)
)


@pytest.fixture
def regress(tmp_path, monkeypatch):
    """Run on a file, or on the text of one. Saving a plot is slow, so most runs only build theirs."""
    monkeypatch.chdir(tmp_path)

    def regress(source, options="", status=0, pictures=False):
        if isinstance(source, str):
            (tmp_path / "a.csv").write_text(source, "utf-8")
            source = "a.csv"
        with monkeypatch.context() as patch:
            if not pictures:
                patch.setattr(regress_outputs, "png", lambda figure: b"")
            assert main(["regress", str(source), "--out", "out", *options.split()]) == status

    return regress


def table(name):
    with open(f"out/{name}.csv", encoding="utf-8") as file:  # noqa: PTH123
        rows = list(csv.DictReader(file))
    return {column: [row[column] for row in rows] for column in rows[0]}


def numbers(name, *columns):
    return np.array(
        [[float(cell or "nan") for cell in table(name)[column]] for column in columns]
    ).T.squeeze()


def text_of(header, rows):
    return header + "\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


def test_a_track_across_the_date_line(regress, tmp_path):
    regress(EQUATOR, "--at 2024-06-02T12:00 2024-06-11 --permutations 99", pictures=True)
    np.testing.assert_allclose(numbers("fit", "fitted_lon"), [170, 174, 178, -178, -174, -170], atol=1e-6)
    np.testing.assert_allclose(numbers("fit", "residual_lat", "residual_lon", "distance"), 0, atol=1e-6)
    np.testing.assert_allclose(numbers("derivatives", "lat", "lon"), [[0, 170], [0, 4]], 1e-6, 1e-6)
    np.testing.assert_allclose(numbers("summary", "r2", "velocity"), [1, math.radians(4)], 1e-6)
    np.testing.assert_allclose(
        numbers("predictions", "lon", "extrapolated"), [[176, 0], [-150, 1]], atol=1e-6
    )
    assert numbers("summary", "p") <= 0.03
    assert table("curve")["date"][-1] == "2024-06-06 00:00:00"
    assert abs(numbers("curve", "lon")).max() <= 180
    for name in ("fit", "derivatives", "residuals"):
        assert (tmp_path / "out" / f"{name}.png").read_bytes().startswith(b"\x89PNG")


def test_quaternions_that_change_sign_give_the_true_spin(regress):
    times, spin = 1.3e9 + np.arange(12) / 2, np.array([0.3, -0.2, 0.6])
    quaternions = (
        Rotation.from_rotvec(np.outer(times - times[0], spin)) * Rotation.from_rotvec([1, 2, 0])
    ).as_quat()
    quaternions[::3] *= -1
    regress(text_of("timestamp,q0,q1,q2,q3", np.c_[times, quaternions]), "--layout xyzw --permutations 0")
    names = ["q0", "q1", "q2", "q3"]
    np.testing.assert_allclose(numbers("fit", *(f"fitted_{name}" for name in names)), quaternions, atol=1e-6)
    np.testing.assert_allclose(numbers("derivatives", "about_x", "about_y", "about_z")[1], spin, atol=1e-6)
    assert abs(np.diff(numbers("curve", *names), axis=0)).max() < 0.01


def test_a_cubic_in_plain_numbers_has_its_derivatives(regress):
    regress(
        text_of("t,distance", [(t, 1 + 2 * (t - 5) - (t - 5) ** 3) for t in range(5, 12)]),
        "--order 3 --permutations 0",
    )
    assert table("derivatives")["derivative"] == ["position", "velocity", "acceleration", "jerk"]
    np.testing.assert_allclose(numbers("derivatives", "distance"), [1, 2, 0, -6], atol=1e-5)
    np.testing.assert_allclose(numbers("fit", "distance_"), 0, atol=1e-5)
    np.testing.assert_allclose(numbers("fit", "fitted_distance")[-1], -203, atol=1e-5)


def test_a_robust_fit_gives_no_weight_to_an_outlier(regress):
    angles = (10 * np.arange(20) + np.random.default_rng(0).normal(0, 0.5, 20) + 300) % 360
    angles[7] += 80
    regress(text_of("t,heading_deg", enumerate(angles)), "--loss tukey --permutations 0")
    assert numbers("fit", "robust_weight")[7] == 0
    assert numbers("derivatives", "heading_deg")[1] == pytest.approx(10, abs=0.05)


def test_one_fit_to_each_track(regress, tmp_path, capsys):
    rows = [(name, t, 0, 10 + speed * t) for t in range(4) for name, speed in (("=a", 1), ("b", -3))]
    source = text_of("storm,time,lat,lon", [*rows, ("short", 0, 5, 5)])
    regress(source, "--by storm", status=1)
    assert "storm short" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
    (tmp_path / "at.csv").write_text("storm,time\nb,10\n")
    regress(source, "--by storm --drop-invalid --at at.csv")
    assert table("summary")["storm"] == ["'=a", "b"]
    np.testing.assert_allclose(numbers("summary", "velocity"), np.radians([1, 3]), atol=1e-8)
    assert numbers("predictions", "lon") == pytest.approx(-20, abs=1e-5)
    assert any(
        "storm short" in note for note in json.loads((tmp_path / "out/summary.json").read_text())["notes"]
    )


def test_a_field_of_tensors_that_is_totally_geodesic_is_kept(regress, tmp_path):
    rows = [(i, j, math.exp(i / 4), 0, math.exp(-j / 5)) for i in range(5) for j in range(5)]
    regress(text_of("i,j,Dxx,Dxy,Dyy", rows), "--weight 1 --at 1.5,2.5")
    expected = [math.exp(1.5 / 4), 0, math.exp(-0.5)]
    np.testing.assert_allclose(numbers("predictions", "Dxx", "Dxy", "Dyy"), expected, atol=1e-3)
    assert (tmp_path / "out" / "tensors.png").exists()


def test_the_units_of_unlike_inputs_do_not_matter(regress):
    rows, results = np.random.default_rng(0).uniform(size=(30, 3)), []
    for grams in (1, 1000):
        regress(text_of("age,mass,height", rows * [1, grams, 1]), "--inputs age mass --weight 0.01")
        results.append(numbers("fit", "fitted_height"))
    np.testing.assert_allclose(*results, atol=1e-8)


def test_the_sphere_as_the_domain(regress):
    places = np.random.default_rng(0).uniform([-60, -180], [60, 180], (60, 2))
    source = text_of("lat,lon,height", np.c_[places, np.sin(np.radians(places[:, 0]))])
    regress(source, "--inputs lat lon --weight 1e-6 --at 30,45")
    assert numbers("predictions", "height") == pytest.approx(0.5, abs=0.02)
    latitude, height = numbers("curve", "lat", "height").T
    np.testing.assert_allclose(height, np.sin(np.radians(latitude)), atol=0.1)


def test_landmarks_keep_their_specimens_frames(regress, tmp_path, capsys):
    """Rectangles whose shape angle grows evenly with size, each turned, moved and scaled."""
    corners, specimens = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) / 2, []
    for k in range(6):
        turn = Rotation.from_rotvec([0, 0, k]).as_matrix()[:2, :2]
        specimens.append((k + 1) * corners * [math.cos(0.3 + k / 20), math.sin(0.3 + k / 20)] @ turn + k)
    rows = [(f"s{k}", j + 1, *point) for k, points in enumerate(specimens) for j, point in enumerate(points)]
    source = text_of("specimen,landmark,x,y", rows)
    regress(source, "--inputs centroid_size --permutations 0")
    np.testing.assert_allclose(numbers("fit", "fitted_x", "fitted_y"), np.concatenate(specimens), atol=1e-6)
    assert numbers("summary", "velocity") == pytest.approx(1 / 20)
    regress(source)
    assert "--inputs centroid_size" in capsys.readouterr().err
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "procrustes.csv",
        "scores.csv",
        "shapes.png",
        "shapezoo.json",
        "summary.json",
    }
    np.testing.assert_allclose(numbers("scores", "centroid_size"), np.arange(1, 7))
    np.testing.assert_allclose(abs(numbers("scores", "PC1")), abs(np.arange(6) - 2.5) / 20, atol=1e-7)
    expected = np.concatenate([corners * [math.cos(0.3 + k / 20), math.sin(0.3 + k / 20)] for k in range(6)])
    np.testing.assert_allclose(numbers("procrustes", "x", "y"), expected, atol=1e-7)
    regress(source + "".join(f"flipped,{j + 1},{-x},{y}\n" for j, (x, y) in enumerate(specimens[3])))
    assert "other shapes: flipped." in capsys.readouterr().err


def test_nothing_of_the_users_is_overwritten(regress, tmp_path, capsys):
    regress(EQUATOR, "--permutations 0")
    before = (tmp_path / "out" / "curve.csv").read_bytes()
    regress(tmp_path / "out" / "curve.csv", status=1)
    (tmp_path / "out" / "scores.csv").write_text("mine")
    regress(EQUATOR, status=1)
    assert capsys.readouterr().err.count("would overwrite") == 2
    assert (tmp_path / "out" / "curve.csv").read_bytes() == before
    assert (tmp_path / "out" / "scores.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--spline --permutations 9", "for polynomials"),
        ("--inputs date,lat --values lon --angles degrees --order 2", "takes one input"),
        ("--at soon", "'soon' is ambiguous"),
        ("--inputs lat --values lon --angles degrees", "lat does not vary"),
        ("--by storm", "no column is named 'storm'"),
    ],
)
def test_options_that_cannot_be_met(regress, capsys, options, message):
    regress(EQUATOR, options, status=1)
    assert message in capsys.readouterr().err


def test_the_corrupted_rats_are_named(regress, real_data, capsys):
    regress(real_data / "files" / "rats21_preshapes_with_4_corrupted.csv", "--loss tukey --permutations 0")
    notes = capsys.readouterr().err
    assert "count in R²: 3 90, 13 40, 13 150, 20 150." in notes
    assert "mistyped landmark: 3 90, 13 40, 13 150, 20 150." in notes


def test_the_rats_give_the_posters_figure(regress, real_data):
    regress(real_data / "files" / "rats.csv", "--inputs rank:age_days --order 3 --permutations 19")
    assert numbers("summary", "r2", "p") == pytest.approx([0.8669, 0.05], abs=1e-4)
    assert list(table("fit"))[:2] == ["rat", "age_days"]


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("corpus_callosum.csv", 32),
        ("Gorilla_Skull_LMs.zip", 23),
        ("Gorilla_template_LM1.fcsv", 1),
        ("Phacops_flat_20230619.tps", 144),
    ],
)
def test_real_landmarks_without_covariates(regress, real_data, name, count):
    regress(real_data / "files" / name)
    assert len(table("scores")["centroid_size"]) == count
