import json
import math
from dataclasses import asdict

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from shapezoo.geometry import InputError, read_table
from shapezoo.geometry.measurements import Quantity, as_data_flags, quantity_of, read_measurements

TURNS = Rotation.from_rotvec(np.random.default_rng(0).normal(size=(5, 3)))
TENSOR = np.array([[4.0, 1, 2], [1, 5, 3], [2, 3, 6]])


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "a.csv").write_text(text, "utf-8")
        return read_measurements(tmp_path / "a.csv", **options)

    return read


def timed(header, rows):
    return f"time,{header}\n" + "".join(f"{k},{','.join(map(str, row))}\n" for k, row in enumerate(rows))


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("latitude,longitude", [30, -60], {}),
        ("Lon (°),Lat (°)", [300, 30], {}),
        ("decimalLatitude,decimalLongitude", [30, -60], {}),
        ("pole_lat,pole_lng", ["30.0N", "60.0W"], {}),
        ("lat,lon", ["29°59'60″N", "W 60°"], {}),
        ("colatitude_rad,longitude_rad", [math.pi / 3, -math.pi / 3], {}),
        ("lat,lon", [math.pi / 6, -math.pi / 3], {"angles": "radians"}),
        ("b,l", [30, -60], {"manifold": "sphere", "order": "lat,lon"}),
        ("nz,nx,ny", [0.5, 0.4330127, -0.75], {}),
        ("a,b,c", [0.4330127, -0.75, 0.5], {"manifold": "sphere"}),
    ],
)
def test_one_direction_however_it_is_written(read, header, row, options):
    np.testing.assert_allclose(read(timed(header, [row]), **options).y, [[3**0.5 / 4, -0.75, 0.5]], atol=1e-7)


@pytest.mark.parametrize(
    ("header", "rows", "options"),
    [
        ("qx,qy,qz,qw", TURNS.as_quat(), {}),
        ("qx,qy,qz,qw", TURNS.as_quat() * [[1], [-1], [-1], [1], [-1]], {}),
        (
            "pose.orientation.w,pose.orientation.z,pose.orientation.y,pose.orientation.x",
            TURNS.as_quat()[:, ::-1],
            {},
        ),
        ("q0,q1,q2,q3", TURNS.as_quat()[:, [3, 0, 1, 2]], {"order": "wxyz"}),
        ("q0,q1,q2,q3", TURNS.as_quat(), {"order": "xyzw"}),
        ("r11,r12,r13,r21,r22,r23,r31,r32,r33", TURNS.as_matrix().reshape(-1, 9), {}),
        ("R00,R10,R20,R01,R11,R21,R02,R12,R22", TURNS.inv().as_matrix().reshape(-1, 9), {}),
        (
            "a,b,c,d,e,f,g,h,m",
            TURNS.inv().as_matrix().reshape(-1, 9),
            {"manifold": "rotations", "order": "columns"},
        ),
    ],
)
def test_rotations_however_they_are_written(read, header, rows, options):
    data = read(timed(header, rows.round(4)), **options)
    np.testing.assert_allclose(data.y, TURNS.as_matrix(), atol=3e-4)
    np.testing.assert_allclose(data.y @ data.y.mT, np.tile(np.eye(3), (5, 1, 1)), atol=1e-14)
    np.testing.assert_allclose(data.values.numbers(data.y, data.typed), data.typed, atol=2e-4)


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("Dxx,Dyy,Dzz,Dxy,Dxz,Dyz", [4, 5, 6, 1, 2, 3], {}),
        ("s_11,s_21,s_22,s_31,s_32,s_33", [4, 1, 5, 2, 3, 6], {}),
        ("d1,d2,d3,d4,d5,d6", [4, 1, 2, 5, 3, 6], {"manifold": "spd", "order": "xx,xy,xz,yy,yz,zz"}),
        ("a,b,c,d,e,f,g,h,m", TENSOR.ravel(), {"manifold": "spd"}),
    ],
)
def test_one_tensor_however_it_is_written(read, header, row, options):
    data = read(timed(header, [row]), **options)
    np.testing.assert_array_equal(data.y[0], TENSOR)
    assert data.values.cells(data.y) == [dict(zip(header.split(","), row, strict=True))]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("time,lat,lon\n0,1.571,2\n1,-999,3", {}, "--angles degrees or --angles radians"),
        ("time,heading\n0,350", {}, "--angles degrees"),
        ("time,lat_rad,lon_rad\n0,1,2", {"angles": "degrees"}, "--angles says degrees"),
        ("time,q0,q1,q2,q3\n0,1,0,0,0", {}, "--layout wxyz or --layout xyzw"),
        ("time,qx,qy,qz,qw\n0,1,0,0,0", {"order": "wxyz"}, "order is not wxyz"),
        ("time,q0,q1,q2,q3\n0,1,0,0,0", {"order": "wxyy"}, "cannot be read as quaternions"),
        ("time,a,b,c,d,e,f\n0,1,0,0,1,0,1", {"manifold": "spd"}, "--layout xx,xy,xz,yy,yz,zz"),
        ("time,a,b,c\n0,0.6,0.8,0", {"values": "a,b,c"}, "--manifold sphere"),
        ("time,a\n0,350", {"angles": "degrees"}, "--manifold circle"),
        ("time,a,b,c\n0,1,2,3", {"values": "a,b,c", "order": "xx,xy,yy"}, "with --manifold"),
        ("time,x1,y1,x2,y2,x3,y3,x4,u4\n0,0,0,1,0,0,1,1,1", {}, "landmark x4 lacks a column"),
        ("time,a,b\n0,1,2", {}, "--values a,b"),
        ("time,lat,lon,qw,qx,qy,qz\n0,9,9,1,0,0,0", {}, "--values lat,lon or --values qw,qx,qy,qz"),
        ("time,age,lat,lon\n0,1,9,9", {}, "--inputs time or --inputs age"),
        ("wind speed,lat,lon\n0,9,9", {}, "--inputs 'wind speed'"),
        (
            "date,lat,lon\n01/02/2024,9,9\n02/02/2024,9,9",
            {},
            "line 2 has '01/02/2024'.*--dates dmy or --dates mdy",
        ),
        ("date,lat,lon\n13/02/2024,9,9\n02/13/2024,9,9", {}, "first in one and second in the other"),
        ("date,lat,lon\n13/02/24,9,9", {}, "year of four digits"),
        ("date,lat,lon\n02/13/2024,9,9", {"dates": "dmy"}, "line 2: '02/13/2024' is not a date"),
        ("date,lat,lon\n2024-13-02,9,9", {}, "line 2: '2024-13-02' is not a date"),
        ("date,lat,lon\n2024-01-02 03:00 XYZ,9,9", {}, "is not a date"),
        ("date,lat,lon\n2024-01-02T00:00Z,9,9\n2024-01-03,9,9", {}, "line 2 has a time zone"),
        ("time,lat,lon\n0,9,9\n1,9,9\n2,1O,9", {}, "line 4: '1O' is not a finite number"),
        ("0,1,2\n1,2,3", {}, "no header"),
        ("time,lat,lon\n", {}, "no rows"),
    ],
)
def test_what_is_open_is_asked_for(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


@pytest.mark.parametrize(
    ("header", "good", "bad", "cause"),
    [
        ("lat,lon", "10,20", "91,20", "beyond the pole"),
        ("lat,lon", "10,20", "10,-999", "beyond a turn"),
        ("lat,lon", "10,20", "NA,", "no value for lat, lon"),
        ("qw,qx,qy,qz", "0.71,0.71,0,0", "0.7100,0.7100,0,0", "length is 1.004"),
        ("qw,qx,qy,qz", "0.5,0.5,0.5,0.5", "0.5,0.5,0.5,0.6", "length is 1.05"),
        ("qw,qx,qy,qz", "1,0,0,0", "0,0,0,0", "length is 0"),
        ("r11,r12,r13,r21,r22,r23,r31,r32,r33", "1,0,0,0,1,0,0,0,1", "1,0,0,0,1,0,0,0,-1", "reflects"),
        ("r11,r12,r13,r21,r22,r23,r31,r32,r33", "1,0,0,0,1,0,0,0,1", "1,0,0,0,1,0,0,0,1.1", "0.1 away"),
        ("cxx,cxy,cyy", "2,1,2", "1,1,1", "not positive definite"),
        ("cxx,cxy,cyx,cyy", "2,1,1,2", "2,1,0,2", "not symmetric"),
    ],
)
def test_bad_rows_are_named_and_left_out_only_on_request(read, header, good, bad, cause):
    text = timed(header, [[good], [bad], [good]])
    with pytest.raises(InputError, match=f"1 of 3 .*\n  line 3: .*{cause}.*\n.*--drop-invalid"):
        read(text)
    data = read(text, drop_invalid=True)
    assert data.names == ["line 2", "line 4"]
    assert data.x.tolist() == [[0], [2]]
    assert any("line 3" in note and cause in note for note in data.notes)


@pytest.mark.parametrize(
    ("header", "cells", "options"),
    [
        ("date", ["2024-02-03", "2024-02-13 12:00"], {}),
        ("date", ["03.02.2024", "13.02.2024 12:00"], {}),
        ("date", ["2/3/2024", "2/13/2024 12:00 PM"], {}),
        ("date", ["3 Feb 2024", '"February 13, 2024 12:00"'], {}),
        ("date", ["202402030000", "202402131200"], {}),
        ("date", ["2024-02-03T01:00+01:00", "2024-02-13 14:00 GMT+2"], {}),
        ("date,time", ["2024/02/03,00:00", "2024/02/13,12:00"], {}),
        ("when", ["01/02/2024", "11/02/2024 12:00"], {"inputs": "when", "dates": "dmy"}),
    ],
)
def test_dates_are_days_from_the_first(read, header, cells, options):
    data = read(f"{header},lat,lon\n{cells[0]},9,9\n{cells[1]},9,9\n", **options)
    assert data.x.tolist() == [[0], [10.5]]
    assert " ".join(data.inputs.cells(data.x)[1].values()).startswith(
        "2024-02-11 12:00:00" if options else "2024-02-13 12:00:00"
    )


def test_a_stored_quantity_reads_another_table_in_the_same_way(read, tmp_path):
    text = "date,depth,tx,qw,qx,qy,qz,phi_deg\n13/01/2024,5,7,0,1,0,0,350\n14/01/2024,6,8,1,0,0,0,10\n"
    data = read(text, inputs=["date", "log:depth"], values=["tx", "qw,qx,qy,qz", "phi_deg"])
    inputs, values = (Quantity(**json.loads(json.dumps(asdict(q)))) for q in (data.inputs, data.values))
    assert (inputs, values) == (data.inputs, data.values)
    assert (repr(values.manifold()), inputs.manifold().dim) == (
        "Product(Euclidean(1), Rotations(3), Sphere(1))",
        2,
    )
    assert values.cells(data.y)[0] == pytest.approx(
        {"tx": 7, "qw": 0, "qx": 1, "qy": 0, "qz": 0, "phi_deg": 350}
    )
    (tmp_path / "b.csv").write_text("Depth;Date\n1,0;01/02/2024\n")
    assert inputs.read(read_table(tmp_path / "b.csv")).tolist() == [[19, 0]]
    (tmp_path / "b.csv").write_text("depth,date\n1,\n")
    with pytest.raises(InputError, match="line 2: no value for date"):
        inputs.read(read_table(tmp_path / "b.csv"))


@pytest.mark.parametrize(
    "fields",
    [
        {"kind": "os.system"},
        {"columns": "ab"},
        {"columns": ["a", "a"]},
        {"columns": ["a", 1]},
        {"unit": "turns"},
        {"order": ["latitude", "latitude"]},
        {"signed": "yes"},
        {"kind": "dates", "order": [], "unit": "days", "origin": "soon"},
        {"kind": "product", "order": [], "parts": [{"nonsense": 1}]},
    ],
)
def test_a_damaged_quantity_is_refused(fields):
    sound = {"kind": "places", "columns": ["a", "b"], "order": ["latitude", "longitude"], "unit": "degrees"}
    assert Quantity(**sound).manifold().dim == 2
    with pytest.raises(InputError):
        Quantity(**sound | fields)


def test_places_as_inputs_with_groups_and_splits(read):
    text = "lat,lon,pole_lat,pole_lon,group,split\n90,0,0,90,a,train\n0,0,-90,0,b,test\n"
    data = read(text, inputs=["lat", "lon"])
    np.testing.assert_allclose(
        torch.stack([data.x, data.y]), [[[0, 0, 1], [1, 0, 0]], [[0, 1, 0], [0, 0, -1]]], atol=1e-15
    )
    assert (data.groups, data.splits, repr(data.inputs.manifold())) == (
        ["a", "b"],
        ["train", "test"],
        "Sphere(2)",
    )


def test_a_path_has_no_jumps_and_its_rates_are_in_the_files_units(read):
    data = read(timed("lat,lon", [[60, 179], [60, -179]]))
    np.testing.assert_allclose(data.values.numbers(data.y, data.typed[:1]), [[60, 179], [60, 181]])
    east = torch.tensor([[-math.sin(math.radians(179)), math.cos(math.radians(179)), 0]], dtype=torch.float64)
    np.testing.assert_allclose(
        data.values.rates(data.y[0], east, data.typed[:1]), [[0, 360 / math.pi]], atol=1e-6
    )


def test_labels_of_a_folder(tmp_path):
    (tmp_path / "labels.csv").write_text("file,phi_deg,psi_deg,mass\na.ply,90,180,3\n")
    table = read_table(tmp_path / "labels.csv")
    np.testing.assert_allclose(
        quantity_of(table, ["phi_deg", "psi_deg"]).read(table), [[0, 1, -1, 0]], atol=1e-15
    )
    assert quantity_of(table, ["mass"]) == Quantity("numbers", ("mass",))


def test_messages_can_be_spelled_for_fit():
    message = "Add --values a,b or --inputs 'wind speed', --layout wxyz, --angles degrees or --drop-invalid."
    assert as_data_flags(message) == (
        "Add --data.values '[a,b]' or --data.inputs '[wind speed]', --data.order wxyz, --data.angles degrees "
        "or --data.drop_invalid true."
    )


def test_the_cameras_quaternions_change_sign_but_its_rotations_do_not_jump(real_data):
    data = read_measurements(real_data / "files" / "fr2_desk_groundtruth.txt")
    flips = np.flatnonzero((data.typed[1:] * data.typed[:-1]).sum(1) < 0)
    assert (len(data.y), len(flips)) == (20957, 29)
    steps = Rotation.from_quat(data.typed[flips]).inv() * Rotation.from_quat(data.typed[flips + 1])
    distances = data.values.manifold().distance(data.y[flips], data.y[flips + 1])
    np.testing.assert_allclose(distances, steps.magnitude(), atol=1e-12)
    path = data.values.numbers(data.y, data.typed[:1])
    assert (path[1:] * path[:-1]).sum(1).min() > 0


def test_the_tensors_that_are_not_positive_are_those_that_the_file_marks(real_data):
    data = read_measurements(real_data / "files" / "tensors_ols.csv", drop_invalid=True)
    assert data.sheet["is_spd"].cells == ["1"] * 972
    assert data.inputs.columns == ("i", "j", "k")
