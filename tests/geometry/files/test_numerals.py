import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from shapezoo.geometry import read_shape
from shapezoo.geometry.files import numerals
from shapezoo.geometry.files.stl import _first_equal


@pytest.mark.parametrize("piece", [1, 50, 2**18])
@pytest.mark.parametrize("separator", [",", "\t", " \t"])
def test_a_table_in_pieces_has_the_bits_that_were_written(save, monkeypatch, piece, separator):
    monkeypatch.setattr(numerals, "_PIECE", piece)
    points = np.random.default_rng(0).normal(size=(30, 2))
    rows = "".join(f"{x!r}{separator}{y!r}\n" + "\n" * (x > 1) for x, y in points.tolist())
    assert read_shape(save("a.txt", rows), kind="cloud").points.tolist() == points.tolist()


@given(arrays("f4", (40, 3), elements=st.sampled_from([0, 1, -1, 0.5]), fill=st.nothing()))
def test_welding_finds_the_first_equal_corner(corners):
    assert _first_equal(corners).tolist() == list(map(corners.tolist().index, corners.tolist()))
