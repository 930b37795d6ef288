"""Each text that we parse comes back as it was written, and if damaged gives a result or an InputError."""

import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from shapezoo.geometry import InputError, Shape, read_shape, write_shape
from shapezoo.geometry.files import write_table
from shapezoo.geometry.files.graphs import read_distances
from shapezoo.geometry.measurements import read_measurements
from shapezoo.geometry.measurements.specimens import read_specimens

pytestmark = pytest.mark.filterwarnings("error")

POINTS = arrays(float, (4, 3), elements=st.floats(0.001, 1e6) | st.floats(-1e6, -2))
NAMES = st.text("aé7 =-'\"<&%[]$,;", min_size=1, max_size=5).map(lambda name: f"{name.strip()}x")


def tps(points):
    return "LM3=4\n" + "".join("{} {} {}\n".format(*p) for p in points) + "ID=a\nSCALE=1\n"


def fcsv(points):
    rows = ["n{0},{1},{2},{3},0,0,0,1,1,1,0,F{0},,\n".format(k, *p) for k, p in enumerate(points)]
    return "# CoordinateSystem = LPS\n# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label\n" + "".join(rows)


def markups(points):
    marks = [{"label": str(k), "position": p} for k, p in enumerate(points)]
    return json.dumps({"markups": [{"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": marks}]})


LANDMARKS = {"a.tps": tps, "a.fcsv": fcsv, "a.json": markups}
CORNERS = [[0.0, 0.5, 0.0], [1.5, 0.0, 0.0], [0.0, 2.5, 0.0], [0.0, 0.0, 3.5]]
TEXTS = {name: write(CORNERS) for name, write in LANDMARKS.items()} | {
    "places.csv": "date,lat,lon\n2024-06-01,10°30'N,94.8W\n13/06/2024 12:00,11.5,-93\n3 Jul 2024,12,-92\n",
    "turns.csv": "t;qw;qx;qy;qz\n0;1;0;0;0\n1;0,6;0,8;0;0\n",
    "tensors.csv": "i\tj\tDxx\tDxy\tDyy\n0\t0\t1\t0\t1\n0\t1\t2\t0.5\t1\n",
    "long.csv": "rat,age,landmark,x,y\n"
    + "".join(f"r{k // 3},{k // 3},{k % 3},{k},{k * k}\n" for k in range(6)),
    "wide.csv": "id,age,x1,y1,x2,y2,x3,y3\na,1,0,0,1,0,0,1\nb,2,0,0,2,0,0,1\n",
    "edges.graph": "from,to,distance\na,b,1\nb,c,2.5\n",
    "square.graph": ",a,b\na,0,1.5\nb,inf,0\n",
    "named.xy": "A leaf\nname,x,y\na,0.5,1\na,2,-3\na,4,5\nTotal,6.5,3\n",
    "foil.dat": "CLARK Y\n 3.  3.\n\n0 0\n0.5 0.1\n1 0.01\n\n0 0\n0.5 -0.1\n1 -0.01\n",
}
JUNK = ["", "9" * 30, "-", "1e999", "nan", "\n", "\r", '"', "'", ",", ";", "\t", " ", "=", "#", "²", "[", "0"]


def read(path):
    if path.suffix in (".xy", ".dat"):
        return read_shape(path)
    return read_distances(path, 9) if path.suffix == ".graph" else read_measurements(path, need_inputs=False)


def landmarks(path):
    found = read_specimens([path])
    return found.sheet.numbers(found.coordinates).reshape(-1, 3).tolist(), found.notes


@pytest.mark.parametrize("name", TEXTS)
def test_the_whole_texts_are_read(save, name):
    assert read(save(name, TEXTS[name])) is not None


@pytest.mark.parametrize("name", TEXTS)
@given(
    edits=st.lists(
        st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 4, 999]), st.sampled_from(JUNK)), max_size=3
    )
)
def test_damage_gives_a_result_or_an_input_error(save, name, edits):
    text = TEXTS[name]
    for place, length, junk in edits:
        at = int(place * len(text))
        text = text[:at] + junk + text[at + length :]
    with suppress(InputError):
        read(save(name, text))


@pytest.mark.parametrize("name", LANDMARKS)
@given(
    points=POINTS,
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8-sig", "utf-16"]),
)
def test_landmarks_round_trip(save, name, points, end, encoding):
    text = LANDMARKS[name](points.tolist()).replace("\n", end)
    notes = [] if name == "a.tps" else ["The coordinates are in LPS."]
    assert landmarks(save(name, text.encode(encoding))) == (points.tolist(), notes)


def test_numbers_too_long_for_python(save):
    with pytest.raises(InputError, match="is not a date"):
        read(save("a.csv", TEXTS["places.csv"].replace("12:00", "12:" + "9" * 30)))
    assert len(read(save("a.csv", TEXTS["turns.csv"].replace(";0\n", f";1e-{'9' * 5000}\n"))).y) == 2


def test_an_fcsv_from_a_spreadsheet_and_one_cut_short(save):
    assert landmarks(save("a.fcsv", fcsv(CORNERS).replace(",", ";").replace(".", ",")))[0] == CORNERS
    with pytest.raises(InputError, match="line 6 is cut short"):
        landmarks(save("a.fcsv", fcsv(CORNERS).rpartition(".5")[0]))


def test_a_row_of_units_is_no_landmark(save):
    def with_row(row):
        return landmarks(save("a.fcsv", fcsv(CORNERS).replace("label\n", f"label\n{row}\n")))[0]

    assert with_row(",-,-,-,-,-,-,-,-,-,-,,,") == with_row(",(mm),(mm),(mm)") == CORNERS
    assert len(with_row("n9,,,,0,0,0,1,1,1,0,F9,,")) == 5
    with pytest.raises(InputError, match="line 3"):
        with_row(",cm,cm,cm,-,-,-,-,-,-,-")


def test_only_landmarks_are_taken_from_a_folder(tmp_path):
    (tmp_path / "A.FCSV").write_text(fcsv(CORNERS))
    (tmp_path / "~$A.FCSV").write_bytes(b"\0")
    (tmp_path / "shapezoo.json").write_text('{"files": ["markups"]}')
    assert landmarks(tmp_path)[0] == CORNERS


@given(names=st.lists(NAMES, min_size=3, max_size=3, unique=True), points=POINTS)
def test_distances_round_trip(save, names, points):
    matrix, path = abs(points[:3]) * (1 - np.eye(3)), save("a.csv", "")
    write_table(
        path, ({"node": a} | dict(zip(names, row, strict=True)) for a, row in zip(names, matrix, strict=True))
    )
    found, back = read_distances(path, 3)
    assert (found, back.tolist()) == (names, matrix.tolist())


@pytest.mark.parametrize("suffix", ["ply", "vtk", "vtp", "vtu"])
@given(name=NAMES, points=POINTS)
def test_a_field_may_have_any_name(save, suffix, name, points):
    write_shape(path := save(f"a.{suffix}", ""), Shape(points, point_fields={name: points}))
    assert {key: values.tolist() for key, values in read_shape(path).point_fields.items()} == {
        name: points.tolist()
    }
