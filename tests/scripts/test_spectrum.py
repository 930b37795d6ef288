import numpy as np
import pytest

from shapezoo.geometry import read_shape, read_table
from shapezoo.scripts.main import main


@pytest.fixture
def points():
    points = np.random.default_rng(0).normal(size=(500, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def spectrum(path, *flags):
    return main(["spectrum", str(path), "--out", str(path.parent / "out"), "--modes", "4", *flags])


def eigenvalues(folder):
    return read_table(folder / "out" / "eigenvalues.csv").numbers("eigenvalue")


def test_it_writes_a_row_for_each_point(tmp_path, points, capsys):
    points = np.vstack([points, points[:1]])
    np.savetxt(tmp_path / "ball.xyz", points)
    assert spectrum(tmp_path / "ball.xyz") == 0
    assert "Repeated points" in capsys.readouterr().err
    assert eigenvalues(tmp_path) == pytest.approx([0, 2, 2, 2], abs=2e-3)
    table, cloud = read_table(tmp_path / "out" / "modes.csv"), read_shape(tmp_path / "out" / "modes.ply")
    assert table.numbers("z") == pytest.approx(points[:, 2])
    assert np.linalg.lstsq(points, table.numbers("mode_1"))[1] < 1e-3  # a coordinate, up to a turn
    assert cloud.point_fields["mode_1"].numpy() == pytest.approx(table.numbers("mode_1"), abs=1e-6)
    assert cloud.point_fields["red"].float().std() > 10
    assert (tmp_path / "out" / "spectrum.png").stat().st_size > 1000


def test_vector_modes_of_a_wide_table(tmp_path, points, capsys):
    wide = points @ np.linalg.qr(np.random.default_rng(0).normal(size=(5, 3)))[0].T
    path = tmp_path / "wide.csv"
    np.savetxt(path, np.column_stack([range(500), wide]), delimiter=",", header="id,a,b,c,d,e", comments="")
    assert spectrum(path, "--columns", "all") == 1
    assert "'id' numbers the rows" in capsys.readouterr().err
    assert spectrum(path, "--columns", "a,b", "c", "d", "e", "--operator", "Hodge") == 0
    assert eigenvalues(tmp_path) == pytest.approx([2] * 4, abs=5e-3)
    assert "mode_3_x5" in read_table(tmp_path / "out" / "modes.csv")


def test_a_refusal_names_the_file_and_writes_nothing(tmp_path, points, capsys):
    np.save(tmp_path / "few.npy", points[:6])
    assert spectrum(tmp_path / "few.npy") == 1
    assert "few.npy: too few points" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_input_is_not_overwritten(tmp_path, points, capsys):
    np.savetxt(tmp_path / "modes.csv", points, delimiter=",")
    assert main(["spectrum", str(tmp_path / "modes.csv"), "--out", str(tmp_path)]) == 1
    assert "would overwrite" in capsys.readouterr().err
