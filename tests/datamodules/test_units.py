import numpy as np
import pytest
import pyvista
from field_cases import write_channels

from shapezoo.datamodules import FieldData
from shapezoo.datamodules.units import check_units
from shapezoo.geometry import BadFiles


def test_a_case_in_another_unit_is_named(tmp_path):
    write_channels(tmp_path, 6)
    assert not FieldData(tmp_path, targets=["v", "p"]).cohort.notes
    grid = pyvista.read(tmp_path / "3.vtu")
    grid["v"] = grid["v"] / 1000
    grid.save(tmp_path / "3.vtu")
    (note,) = FieldData(tmp_path, targets=["v", "p"]).cohort.notes
    assert "v is far from the rest" in note and note.endswith("? 3.vtu.")
    grid["p"] = grid["p"] * 1000
    grid.save(tmp_path / "3.vtu")
    with pytest.raises(BadFiles, match=r"1 file .*\n  3.vtu: its p is 1e\+03 times the usual"):
        _ = FieldData(tmp_path, targets=["v", "p"]).cohort


@pytest.mark.parametrize("values", [np.logspace(-6, 6, 13), [0, 0, 1, 2, 3, 4, 5], [1, 1e4] * 5, [0] * 6])
def test_wide_ranges_zeros_and_two_regimes_are_no_slips(values):
    assert not check_units(list(map(str, values)), {"u": np.array(values)}, ["u"])


def test_names_with_units_may_be_listed_without_quotes(tmp_path):
    write_channels(tmp_path, 2)
    (tmp_path / "parameters.csv").write_text("file,Load [N],E [GPa]\n0,1,2\n1,3,4\n")
    data = FieldData(tmp_path, targets="v", parameters="[Load [N], E [GPa]]")
    assert data.cohort.parameters.tolist() == [[1, 2], [3, 4]]
