import json
import zipfile

import numpy as np
import pytest

from shapezoo.geometry import BadFiles, InputError, read_table
from shapezoo.geometry.measurements import read_measurements

POINTS = np.random.default_rng(0).normal(size=(4, 5, 3)).round(3)
LONG = [
    f"{'ab'[k // 2]},{7 + k % 2},{j + 1},{x},{y},{z}"
    for k in range(4)
    for j, (x, y, z) in enumerate(POINTS[k])
]
HEADER = "rat,age,landmark,x,y,z"


def read(path, text=None, **options):
    if text is not None:
        path.write_text(text if isinstance(text, str) else "\n".join(text), "utf-8")
    return read_measurements(path, need_inputs=False, **options)


def landmarks(data):
    return data.typed.reshape(data.y.shape)


def fcsv(points, frame, labels="abcde"):
    rows = [f"n{k},{x},{y},{z},0,0,0,1,1,1,0,{labels[k]},," for k, (x, y, z) in enumerate(points)]
    return "\n".join(["# Markups fiducial file version = 4.11", f"# CoordinateSystem = {frame}", *rows])


def markups(points, frame="LPS", unit="mm", status="defined"):
    marks = [
        {"label": "abcde"[k], "position": list(p), "positionStatus": status if k == 1 else "defined"}
        for k, p in enumerate(points)
    ]
    return json.dumps(
        {
            "markups": [
                {
                    "type": "Fiducial",
                    "coordinateSystem": frame,
                    "coordinateUnits": unit,
                    "controlPoints": marks,
                }
            ]
        }
    )


@pytest.mark.parametrize(
    "lines",
    [
        [HEADER, *LONG],
        [HEADER, *sorted(LONG, key=lambda line: -int(line.split(",")[2]))],
        [f",name,{HEADER},score", *(f"{k},n{k % 5},{line},{k % 3}" for k, line in enumerate(LONG))],
    ],
)
def test_long_tables_in_any_row_order_and_with_columns_of_each_landmark(tmp_path, lines):
    data = read(tmp_path / "a.csv", lines)
    np.testing.assert_array_equal(landmarks(data), POINTS)
    assert (data.names, data.groups, data.x.tolist()) == (
        ["a 7", "a 8", "b 7", "b 8"],
        list("aabb"),
        [[7], [8]] * 2,
    )
    centred = POINTS - POINTS.mean(1, keepdims=True)
    sizes = np.linalg.norm(centred, axis=(1, 2))
    np.testing.assert_allclose(
        data.values.read(read_table(tmp_path / "a.csv")), centred / sizes[:, None, None]
    )
    np.testing.assert_allclose(read(tmp_path / "a.csv", inputs="log:centroid_size").x[:, 0], np.log(sizes))
    assert read(tmp_path / "a.csv", inputs="rank:age").x.tolist() == [[1], [2]] * 2


@pytest.mark.parametrize("form", ["{axis}{k}", "LM{k}_{axis}", "{axis}.{k}", "{k}{axis} (mm)"])
def test_wide_tables(tmp_path, form):
    header = ",".join(form.format(axis=axis, k=k) for axis in "XYZ" for k in range(8, 13))
    data = read(tmp_path / "a.csv", [header, *(",".join(map(str, shape.T.ravel())) for shape in POINTS)])
    np.testing.assert_array_equal(landmarks(data), POINTS)


def test_a_lost_or_repeated_row_of_a_long_table_is_named(tmp_path):
    with pytest.raises(InputError, match="rat a, age 8, from line 7: no value for x2, y2, z2"):
        read(tmp_path / "a.csv", [HEADER, *LONG[:6], *LONG[7:]])
    np.testing.assert_array_equal(landmarks(read(tmp_path / "a.csv", drop_invalid=True)), POINTS[[0, 2, 3]])
    with pytest.raises(InputError, match="line 3 and line 22 both hold landmark 2"):
        read(tmp_path / "a.csv", [HEADER, *LONG, LONG[1]])


def test_a_specimens_age_may_be_typed_once_but_not_in_two_ways(tmp_path):
    ages = [["5", "", ""], ["6", "6", "6"], ["7", "7", "8"]]
    rows = [f"s{k},{ages[k][j]},{j},{x},{y}" for k in range(3) for j, (x, y, _) in enumerate(POINTS[k, :3])]
    with pytest.raises(InputError, match="id s2, from line 8: no value for age"):
        read(tmp_path / "a.csv", ["id,age,landmark,x,y", *rows])
    assert read(tmp_path / "a.csv", drop_invalid=True).x.tolist() == [[5], [6]]


def test_tps_is_read_as_written(tmp_path):
    text = "lm=3\n-1 -1\n-2.5 0\n0 3\nimage=C:\\a\\one.JPG\nSCALE=\n\n"
    text += "LM = 3\n1,5 0\n0 1\n2 2\nCURVES=1\nPOINTS=1\n9 9\nId=Müller\n"
    (tmp_path / "a.TPS").write_bytes(text.replace("\n", "\r\n").encode("cp1252"))
    data = read(tmp_path / "a.TPS")
    assert data.names == ["one", "Müller"]
    assert landmarks(data).tolist() == [[[-1, -1], [-2.5, 0], [0, 3]], [[1.5, 0], [0, 1], [2, 2]]]
    assert any("curves" in note for note in data.notes)


def test_tps_scales_apply_and_pixels_are_not_taken_for_sizes(tmp_path):
    specimen = "LM=3\n100 100\n200 100\n100 300\nID={}\nSCALE={}\n"
    data = read(tmp_path / "a.tps", specimen.format("a", 0.5) + specimen.format("b", ""))
    assert landmarks(data)[:, 2].tolist() == [[50, 150], [100, 300]]
    with pytest.raises(InputError, match=r"b, from line 7 .*no value for centroid_size"):
        read(tmp_path / "a.tps", inputs="centroid_size")


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("LM=3\n-1 -1\n200 100\n100 300", "from line 5 .*no value for x1, y1"),
        ("LM=3\n9999 9999\n200 100\n100 300", "from line 5 .*no value for x1, y1"),
        ("LM=3\nNA NA\n200 100\n100 300", "no value for x1, y1"),
        ("LM=4\n1 1\n2 2\n3 3\n4 5", "it has 4 landmarks in 2D, where most have 3"),
        ("LM=3\n5 5\n5 5\n5 5", "at one place"),
        ("LM=3\n1 1\n2 2", "line 5 announces 3 landmarks, but 2 follow"),
        ("LM=3\n1 1\n2 x\n3 3", "line 7: 'x' is not a number"),
    ],
)
def test_faults_of_tps(tmp_path, second, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / "a.tps", f"LM=3\n100 100\n200 100\n100 300\n{second}")


def test_slicers_frames_units_and_orders_become_one(tmp_path):
    ras = POINTS * [-1, -1, 1]
    (tmp_path / "a.fcsv").write_text(fcsv(ras[0], "0"))
    (tmp_path / "b.fcsv").write_text(fcsv(POINTS[1, ::-1], "LPS", "edcba"))
    (tmp_path / "c.mrk.json").write_text(markups(ras[2], "RAS"))
    (tmp_path / "d.mrk.json").write_text(markups(POINTS[3] * 1000, unit="um"))
    (tmp_path / "._a.fcsv").write_bytes(b"\0\5")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for path in sorted(tmp_path.glob("*.*[vn]")):
            archive.write(path, f"skulls/{path.name}")
    for source in (tmp_path, tmp_path / "all.zip", sorted(tmp_path.glob("[a-d].*"))):
        data = read(source)
        np.testing.assert_allclose(landmarks(data), POINTS)
        assert data.names == list("abcd")
    (tmp_path / "e.mrk.json").write_text(markups(POINTS[0], status="missing"))
    with pytest.raises(InputError, match=r"e\.mrk\.json: no value for x2, y2, z2"):
        read(tmp_path)
    (tmp_path / "e.mrk.json").write_text('{"markups": [')
    with pytest.raises(BadFiles, match=r"e\.mrk\.json: truncated"):
        read(tmp_path)


def test_covariates_are_joined_by_name_and_never_by_position(tmp_path):
    for name, points in zip(["s1", "s2", "s3"], POINTS, strict=False):
        (tmp_path / f"{name}.fcsv").write_text(fcsv(points, "LPS"))
    ages = tmp_path / "ages.csv"
    ages.write_text("File;Age\nS3.fcsv;3,5\nother;9\ns1;1,5\n")
    with pytest.raises(InputError, match=r"s2\.fcsv: it has no row in .*ages\.csv"):
        read(tmp_path, covariates=ages)
    assert read(tmp_path, covariates=ages, drop_invalid=True).x.tolist() == [[1.5], [3.5]]
    ages.write_text("file,age\ns1,1\ns1,2\n")
    with pytest.raises(InputError, match="line 2 and line 3 differ"):
        read(tmp_path, covariates=ages)
    ages.write_text("age\n1\n2\n3\n")
    with pytest.raises(InputError, match="no column matches"):
        read(tmp_path, covariates=ages)
    ages.write_text("Age,rat,mass\n8.0,b,4\n7,b,3\n8,a,2\n7,a,1\n")
    assert read(tmp_path / "a.csv", [HEADER, *LONG], covariates=ages, inputs="mass").x.tolist() == [
        [1],
        [2],
        [3],
        [4],
    ]


def test_the_gorilla_template_in_ras_lies_among_the_skulls_in_lps(real_data):
    files = [real_data / "files" / name for name in ("Gorilla_template_LM1.fcsv", "Gorilla_Skull_LMs.zip")]
    template, *skulls = landmarks(read(files))
    assert len(skulls) == 23
    assert (
        min(np.linalg.norm(template - skull, axis=1).mean() for skull in skulls) < 20
    )  # mm; unturned it is 700
