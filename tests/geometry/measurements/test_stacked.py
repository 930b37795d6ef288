import pytest

from shapezoo.geometry import InputError
from shapezoo.geometry.measurements.stacked import read_stack


@pytest.mark.parametrize("first", ["a,,5", "a,n/a,5", "a,about 1,5", "a,NaN,NaN", "a,,"])
def test_a_spoilt_first_point_is_not_taken_for_units(tmp_path, first):
    rows = [f"{name},{k},{k * k}" for name in "ab" for k in range(4)]
    (tmp_path / "a.csv").write_text("\n".join(["leaf,x,y", first, *rows]))
    with pytest.raises(InputError, match=r"point 1 of 'a' is missing|line 2"):
        read_stack(tmp_path / "a.csv")
