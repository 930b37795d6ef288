import pytest

from shapezoo.geometry import InputError
from shapezoo.geometry.files.graphs import read_distances
from shapezoo.geometry.measurements import read_measurements
from shapezoo.geometry.measurements.stacked import read_stack


def edges(save, a, b):
    return read_distances(save("a.csv", f"from,to,distance\n{a},q,1\nq,{b},2\n"), 9)[0]


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("Rome", "ROME"),
        ("Rome", "Rome."),
        ("Rome", "Ｒｏｍｅ"),
        ("Rome", "Rome\u200b"),
        ("New York", "New\u00a0York"),
        ("New York", "New-York"),
        ("St John's", "St John’s"),
        ("node 1", "node_1"),
        ("12", "12.0"),
    ],
)
def test_a_node_spelt_in_two_ways_is_named(save, a, b):
    with pytest.raises(InputError, match=r"a\.csv: .* on line 2 and .* on line 3 look like one name"):
        edges(save, a, b)


@pytest.mark.parametrize(
    ("a", "b"),
    [("1_12", "11_2"), ("-1", "1"), ("B-", "B"), ("A'", "A"), ("1.1", "11"), ("01", "1"), ("1.10", "1.1")],
)
def test_names_that_differ_stay_apart(save, a, b):
    assert edges(save, a, b) == [a, "q", b]


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (read_measurements, "subject,time,v\nRat 1,0,1\nRat 1,1,2\nrat1,2,3\nRat 2,0,1\n"),
        (read_measurements, "id,age,landmark,x,y\n1,1,nose,0,0\n1,1,ear,0,1\n2,2,Nose,1,0\n"),
        (read_stack, "leaf,x,y\n" + "".join(f"{name},{k},1\n" for name in ("L1", "L 1") for k in range(3))),
    ],
)
def test_so_are_subjects_landmarks_and_shapes(save, read, text):
    with pytest.raises(InputError, match=r"a\.csv: column .* on line 2 and .* look like one name"):
        read(save("a.csv", text))
