import pytest

from shapezoo.datamodules.labels import read_targets
from shapezoo.geometry import InputError, read_table


@pytest.fixture
def targets(tmp_path):
    def targets(labels):
        (tmp_path / "a.csv").write_text("file,label\n" + "".join(f"a,{cell}\n" for cell in labels), "utf-8")
        return read_targets(read_table(tmp_path / "a.csv"), ["label"], list(range(len(labels))), None)

    return targets


@pytest.mark.parametrize("form", ["{}.5 g", "{}mm", "{}%", "({}.5)", "{}.5-", "<{}", "{} °C"])
def test_measurements_do_not_become_a_class_each(targets, form):
    with pytest.raises(InputError, match=r"line 2: .* is not a finite number"):
        targets([form.format(k) for k in range(1, 9)])


def test_doses_codes_and_genotypes_are_classes(targets):
    for names in ([f"{k} mg" for k in range(1, 9)], ["AA", "Aa", "aa"], ["007", "1000", "1e3", "7"]):
        assert targets(names * 2).names == names
    assert targets(["1a", "1b", "2a"]).task == "classify"


@pytest.mark.parametrize("other", ["red\u00a0oak", "red oak.", "red_oak"])
def test_a_class_spelt_in_two_ways_is_named(targets, other):
    with pytest.raises(InputError, match=r"'red oak' on line 2 and .* on line 4 look like one name"):
        targets(["red oak", "elm", other, "elm"])
