"""The compiled loop gives what Python's `float` does, or leaves the text alone."""

import random
from decimal import Context, Decimal

import numpy as np
import pytest
import pyvista as pv
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from shapezoo.geometry import InputError, read_shape
from shapezoo.geometry.files import numerals
from shapezoo.geometry.files.scanner import scan
from shapezoo.geometry.files.stl import _first_equal


def scanned(text):
    found = scan(np.frombuffer(f"{text}\n".encode(), "u1"), np.frombuffer(b"", "u1"), ord(" "), False)
    return found and found[0]


@pytest.mark.parametrize("form", ["%r", "%.6f", "%.8g", "%+.18e", "%.25E"])
def test_each_number_has_the_bits_that_python_gives(form):
    rng = np.random.default_rng(0)
    values = rng.normal(size=20_000) * 10.0 ** rng.integers(-200, 9, 20_000)
    words = [form % value for value in values.tolist()] + ["-0", ".5", "5.", "007", "1e250"]
    assert scanned(" ".join(words)).tobytes() == np.array(list(map(float, words))).tobytes()


@pytest.mark.parametrize("digits", [17, 19, 24, 30, 60])
def test_a_number_halfway_between_doubles_is_right_or_left_alone(digits):
    rng = np.random.default_rng(digits)
    for low in (rng.random(500) * 10.0 ** rng.integers(-30, 30, 500)).tolist():
        word = f"{Decimal(np.spacing(low)).fma(Decimal('0.5'), Decimal(low), Context(999)):.{digits}e}"
        assert (found := scanned(word)) is None or found == float(word)


def test_anything_else_is_left_alone():
    rng = random.Random(0)
    for _ in range(20_000):
        text = "".join(rng.choices("0123456789" + "..--+eE  \n/,xn", k=rng.randrange(1, 7)))
        if (found := scanned(text)) is not None:
            assert found.tolist() == list(map(float, text.split()))
    assert all(scanned(word) is None for word in ("nan", "1e999", "1e-320", "1e" + "9" * 30, "1_0"))


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    folder, sphere = tmp_path_factory.mktemp("texts"), pv.Sphere(theta_resolution=4, phi_resolution=4)
    for suffix in ("ply", "obj", "stl", "vtk"):
        sphere.save(folder / f"a.{suffix}", binary=False)
    rows = "".join(f"{k},{x:.3f},{y:.3f}\n" for k, (x, y, _) in enumerate(sphere.points))
    texts = {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix != ".mtl"}
    texts["b.obj"] = b"v 0 0 0\n v\t1 0 0 1\nvn 0 0 1\nv 0 1 0\nf 1/1 -2//1 3\nv 1 1 0\nf 1 2 4 3\nl 1 2\n"
    return texts | {
        "a.csv": f"Leaf\nid,y,x\n{rows}".encode(),
        "a.tsv": rows.replace(",", "\t").encode(),
        "a.xyz": rows.replace(",", " \t").encode(),
    }


@pytest.mark.parametrize("name", ["a.ply", "a.obj", "b.obj", "a.stl", "a.vtk", "a.csv", "a.tsv", "a.xyz"])
def test_a_file_whole_or_damaged_is_read_alike_with_and_without_it(texts, save, monkeypatch, name):
    def outcome(path, until):
        monkeypatch.setattr(numerals, "_bytes_until_compiled", until)
        try:
            shape = read_shape(path, kind="cloud")
        except InputError as error:
            return str(error)
        return shape.points.tolist(), shape.cells is None or shape.cells.tolist()

    monkeypatch.setattr(numerals, "_PIECE", 50)
    data, rng = texts[name], random.Random(0)
    assert not isinstance(outcome(save(name, data), 0), str)
    for junk in [None, *[b"", b"9", b"-", b".", b" ", b"\t", b"\n", b",", b"/", b"e", b"nan"] * 12]:
        at = rng.randrange(len(data))
        path = save(name, data if junk is None else data[:at] + junk + data[at + 1 :])
        assert outcome(path, 0) == outcome(path, 2**60)


@given(arrays("f4", (40, 3), elements=st.sampled_from([0, 1, -1, 0.5]), fill=st.nothing()))
def test_welding_finds_the_first_equal_corner(corners):
    assert _first_equal(corners).tolist() == list(map(corners.tolist().index, corners.tolist()))
