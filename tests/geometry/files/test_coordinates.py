from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from shapezoo.geometry import InputError
from shapezoo.geometry.files import from_points, guess_kind, read_shape, write_shape
from shapezoo.geometry.files.coordinates import _plain_points, _points_in
from shapezoo.geometry.files.grid import split_grid


def rows(path):
    return read_shape(path, kind="cloud").points.tolist()


@pytest.mark.parametrize(
    "content",
    [
        "0.5,1\n2,-3\n4,5.25",
        "Leaf 7\n\nx,y\nmm,mm\n0.5,1\n2,-3\n\n4,5.25\nTotal,6.5\n",
        "note;Y (mm);area;X (mm)\na;1;9;0,5\n;-3;9;2\nb c;5,25;9;4\n",
        "x,y,note\n0.5,1\n2,-3\n4,5.25,tip\n",
        ",0,1\n0,0.5,1\n1,2,-3\n2,4,5.25\n",
        '"V1" "V2"\n"1" 0.5 1\n"2" 2 -3\n"3" 4 5.25\n',
        '"y" "x"\n"a" 1 0.5\n"b" -3 2\n"c" 5.25 4\n',
        "NACA 0012\n  .5   1.\n 2\t-3\n 4  0.525D1\n12 per cent thick\n",
        "0.5 1\n2\t-3\n4\t5.25\n",
        "0,5 1,0\n2,0 -3,0\n4,0 5,25\n",
        "# y x\n1 0.5\n# halfway\n-3 2\n5.25 4\n",
        "tip,0.5,1\nside,2,-3\nbase,4,5.25\n",
        " ,Area,XM,YM\n1,9,0.5,1\n2,8,2,-3\n3,9,4,5.25\n",
        "frame,PosY,PosX\n5,1,0.5\n10,-3,2\n15,5.25,4\n",
        "x (px),y (px),x,y\n1,2,0.5,1\n4,-6,2,-3\n8,10,4,5.25\n",
        "x (mm) y (mm) area\n0.5 1 9\n2 -3 9\n4 5.25 9\n",
        "area\tx\ty\tw\n\t0.5\t1\t7\n9\t2\t-3\t7\n9\t4\t5.25\t7\n",
        "x\ty\n0.5\t\t1\n2 \t-3\n4\t\t5.25\n",
    ],
)
def test_layouts(save, content):
    assert rows(save("a.txt", content)) == [[0.5, 1], [2, -3], [4, 5.25]]


def test_pandas_numbered_header_is_not_a_point(save):
    assert rows(save("a.csv", "0,1\n" + "0.5,2.0\n" * 9)) == [[0.5, 2]] * 9
    assert rows(save("a.csv", "0,1\n" + "5,2\n" * 9))[0] == [0, 1]


def test_a_row_of_counts_is_not_a_point(save):
    assert rows(save("a.txt", "9 2\n" + "0.5 2.0\n" * 9)) == [[0.5, 2]] * 9
    assert rows(save("a.txt", "9 3\n" + "0.5 2.0 1.0\n" * 9)) == [[0.5, 2, 1]] * 9
    assert rows(save("a.txt", "3 2\n4 2\n4 3\n3 3\n"))[0] == [3, 2]


@pytest.mark.parametrize("header", ["x,y,z (mm),r", "X [m],Y [m],Z,r", "x,y,z_mm,r", "//X,Y,Z,R"])
def test_z_is_found_however_its_unit_is_given(save, header):
    assert rows(save("a.csv", f"{header}\n1,2,3,9\n4,5,6,9\n")) == [[1, 2, 3], [4, 5, 6]]


def test_xyz_with_normals(save):
    assert rows(save("a.xyz", "5 2 3 0 0 1\n4 5 6 0 1 0\n")) == [[5, 2, 3], [4, 5, 6]]


def test_lednicer_goes_round_the_airfoil(save):
    text = "CLARK Y\n 3.  3.\n\n0 0\n0.5 0.1\n1 0.01\n\n0 0\n0.5 -0.1\n1 -0.01\n"
    assert rows(save("a.dat", text)) == [[1, 0.01], [0.5, 0.1], [0, 0], [0.5, -0.1], [1, -0.01]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1,2\n3,4\n5", "line 3"),
        ("1 2\n3 4\n5", "line 3"),
        ("1,2\n3,4\n,6", "line 3"),
        ("1,2\n3,4\nl,6", "line 3: 'l'"),
        ("l,2\n3,4\n5,6", "line 1: 'l'"),
        ("nan 2\n3 4\n5 6", "line 1: 'nan'"),
        ("1 2\n3 4\nlower side\n5 6", "line 3"),
        ("1,2\n3,4,5\n5,6\n", "line 2"),
        ("x,y\n1,2,5\n3,4,5\n", "line 2"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "line 2"),
        ("x\ty\tarea\n1\t2\t9\n\t4\t9\n5\t6\t9\n", "line 3: a coordinate is missing"),
        ("1,2,tip\n3,4\n5,6\n7,8\n", "line 1"),
        ("1 2 # tip\n3 4\n5 6\n7 8\n", "line 1"),
        ("1,2,\n3,4,1\n5,6,1\n7,8,1\n", "line 1"),
        ("0,1\n0.5,2.0\n1.5,2.0\n1.0,3.0\n", "may be a header or a point"),
        ("0,1\n120,80\n125,80\n125,90\n", "may be a header or a point"),
        ("9,2,3,4\n5,6,7,8\n", "name the coordinates"),
        ("file,label\na.ply,1\n", "not a table of coordinates"),
    ],
)
def test_no_point_is_dropped_in_silence(save, refusal, content, cause):
    assert cause in refusal(save("a.csv", content))


@given(
    points=arrays(
        float, st.tuples(st.integers(3, 9), st.integers(2, 3)), elements=st.floats(2, 1e9), unique=True
    ),
    kind=st.sampled_from(["closed", "open", "cloud"]),
    suffix=st.sampled_from(["csv", "tsv", "txt", "xyz"]),
)
def test_round_trip(save, points, kind, suffix):
    shape, path = from_points(points, kind), save(f"a.{suffix}", "")
    write_shape(path, shape)
    back = read_shape(path, kind=kind)
    assert back.points.tolist() == points.tolist()
    assert back.n_atoms == len(points) - (kind == "open")


def test_a_closed_outline_drops_its_repeated_point():
    assert from_points([[0, 0], [1, 0], [0, 1], [0, 0]], "closed").cells.tolist() == [[0, 1], [1, 2], [2, 0]]
    with pytest.raises(InputError, match="kind must be"):
        from_points([[0, 0]], "loop")


def polar(radius, angle):
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], 1)


T = np.linspace(0, 1, 120, endpoint=False)
SCATTER = np.random.default_rng(0).random((200, 3))
KINDS = {
    "triangle": ([[4, 0], [0, 0], [0, 3]], "closed"),
    "rectangle": ([[0, 0], [0, 1], [9, 1], [9, 0]], "closed"),
    "ell": ([[0, 0], [2, 0], [2, 1], [1, 1], [1, 2], [0, 2]], "closed"),
    "star": (polar(np.tile([1, 0.4], 10), np.arange(20) * np.pi / 10), "closed"),
    "eight": (np.stack([np.sin(2 * np.pi * T), np.sin(4 * np.pi * T)], 1), "closed"),
    "arc": (polar(1, 5.5 * T), "open"),
    "sparse arc": (polar(1, np.linspace(0, np.pi, 5)), "open"),
    "line": ([[0, 0], [1, 1], [2, 2]], "open"),
    "spiral": (polar(T, 6 * np.pi * T), "open"),
    "tight spiral": (polar(T, 24 * np.pi * T), "open"),
    "helix": (np.c_[polar(1, 30 * T), T], "open"),
    "scatter": (SCATTER, "cloud"),
    "few": (SCATTER[:30, :2], "cloud"),
    "sorted": (SCATTER[SCATTER[:, 0].argsort()], "cloud"),
    "raster": (np.indices((12, 12)).reshape(2, -1).T, "cloud"),
    "shuffled circle": (np.random.default_rng(0).permutation(polar(1, 2 * np.pi * T)), "cloud"),
}


@pytest.mark.parametrize("name", KINDS)
def test_guess(name):
    points, kind = KINDS[name]
    assert guess_kind(points) == guess_kind(np.asarray(points)[::-1] * 1e-3 + 7) == kind


def test_real_kinds(real_data, real_folder):
    assert read_shape(real_data / "files" / "stanford_bunny.xyz").kind == "cloud"
    for path in sorted(real_folder("mpeg7").glob("outline*"))[::10]:
        assert guess_kind(rows(path)) == "closed"


def test_every_airfoil_is_its_lines_of_two_numbers_and_a_simple_outline_of_unit_chord(real_folder):
    paths = list(real_folder("airfoils").glob("*.dat"))
    assert len(paths) == 1656
    for path in paths:
        expected = []
        for line in path.read_text("latin-1").splitlines():
            with suppress(ValueError):
                x, y = map(float, line.split())
                expected.append([x, y])
        assert rows(path) == expected, path.name
        # A header's numbers taken for a point, or sides in the wrong order, would break one of these.
        z = np.array(expected) @ [1, 1j]
        np.testing.assert_allclose([z.real.min(), z.real.max()], [0, 1], atol=0.02, err_msg=path.name)
        steps = np.roll(z, -1) - z
        assert 1.99 < abs(steps).sum() / np.ptp(z.real) < 2.8, path.name  # once there and back
        sides = (steps.conj()[:, None] * (z - z[:, None])).imag
        straddles = sides * np.roll(sides, -1, 1) < -1e-20
        assert not (straddles & straddles.T).any(), path.name


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Specimen;species;x;y", "leaf {k};oak;{j},5;{k}"),
        ("x,y,leaf_id", "{j},{k},{k}"),
        ("accession,x,y", "A{k},{j},{k}"),
        ("", "A{k},{j},{k}"),
        ("name,x,y", "{once},{j},{k}"),
    ],
)
def test_a_sheet_of_many_shapes_is_not_one_shape(save, refusal, header, row):
    lines = [row.format(k=k, j=j, once=f"A{k}" * (j == 0)) for k in range(6) for j in range(4)]
    assert "holds 6 shapes" in refusal(save("a.csv", "\n".join([header, *lines])))


def test_columns_that_tell_no_specimens_apart(save):
    lines = [f"{j},leaf,{'upper' if j < 4 else 'lower'},{j},1" for j in range(8)]
    assert len(rows(save("a.csv", "\n".join(["id,specimen,side,x,y", *lines])))) == 8


NUMBERS = st.sampled_from(
    ["0", "1", "2", "-1.5", "1,5", "1,234", "1.234", "2e3", "+.5", " 7", "nan", "", "1_0", "1\u00a0000"]
)


@settings(max_examples=150)
@given(
    header=st.sampled_from([(), ("x", "y"), ("Y (mm)", "X (mm)"), ("y", "id", "x"), ("a", "b")]),
    cells=st.lists(NUMBERS, min_size=1, max_size=3),
    separator=st.sampled_from(",;\t "),
    width=st.integers(2, 3),
)
def test_the_quick_way_reads_what_the_careful_way_does(header, cells, separator, width):
    body = np.resize([*cells, "3", "4"], (4, len(header) or width)).tolist()
    text = "".join(separator.join(row) + "\n" for row in filter(None, [header, *body]))
    if quick := _plain_points(text):
        points, named = _points_in(split_grid(text, "xyz"))
        assert (quick[0].tolist(), quick[1]) == (points.tolist(), named)


def test_a_title_does_not_cost_the_quick_way(tmp_path, monkeypatch):
    monkeypatch.setattr("shapezoo.geometry.files.coordinates.split_grid", None)
    (tmp_path / "a.csv").write_text("Scan of 3 May,,\n\ny,x,id\n1,2,5\n3,4,6\n5,7,7\n")
    assert read_shape(tmp_path / "a.csv").points.tolist() == [[2, 1], [4, 3], [7, 5]]


def test_the_kind_of_a_large_table_is_told_from_a_few_steps(monkeypatch):
    """A search from inside a hollow scan visits every point, so one for each step took minutes."""
    from scipy.spatial import KDTree

    counts, query = [], KDTree.query
    monkeypatch.setattr(KDTree, "query", lambda tree, x, **k: counts.append(len(x)) or query(tree, x, **k))
    rng, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 5000, endpoint=False)
    scan, ring = rng.normal(size=(5000, 3)), np.c_[np.cos(angles), np.sin(angles)]
    assert guess_kind(scan / np.linalg.norm(scan, axis=1, keepdims=True)) == "cloud"
    assert guess_kind(ring * (1 + 0.001 * (-1) ** np.arange(5000))[:, None]) == "closed"  # a saw
    assert max(counts) <= 500


@pytest.mark.parametrize("header", ["Blatt-Nr.;Punkt;X [mm];Y [mm]", "blatt,punkt,x,y", "punkt,x,y"])
def test_outlines_that_follow_each_other_are_not_joined_up(save, header):
    def sheet(name, rows):
        mark = ";" if ";" in header else ","
        lines = (mark.join(map(str, row[-len(header.split(mark)) :])) for row in rows)
        return save(name, "\n".join([header, *lines]))

    ring = np.exp(2j * np.pi * np.arange(40) / 40)
    leaves = [(k, i, z.real, z.imag) for k in (1, 2, 3) for i, z in enumerate(k * ring)]
    with pytest.raises(InputError, match=r"it holds 3 shapes.*shapezoo split"):
        read_shape(sheet("leaves.csv", leaves))
    quarters = [(i // 10, i % 10, z.real, z.imag) for i, z in enumerate(ring)]
    assert len(read_shape(sheet("sides.csv", quarters)).points) == 40
