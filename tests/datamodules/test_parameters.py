import numpy as np
import pytest
import torch

from shapezoo.datamodules.parameters import list_cases, read_parameters
from shapezoo.geometry import InputError, Shape
from shapezoo.geometry.pullback.fields import Field
from shapezoo.models.networks.codes import Scores


@pytest.fixture
def cases(tmp_path):
    for name in ("train/a", "train/b", "test/c"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.vtu").write_text("never opened")
    return tmp_path


def table(path, *columns):
    rows = [
        ",".join([f"{name}.vtu", *[str(k)] * len(columns)])
        for k, name in enumerate(["train/a", "train/b", "test/c"])
    ]
    path.write_text("\n".join([",".join(["file", *columns]), *rows]))
    return path


def test_folders_split_the_cases_beside_a_table_too(cases):
    path = table(cases / "parameters.csv", "viscosity", "speed")
    listing = list_cases(cases, None, None, ["u"])
    assert listing.splits == ["train", "train", "test"] and listing.targets.names == ["viscosity", "speed"]
    assert read_parameters(path, cases / "test", ["speed"])[(cases / "test/c.vtu").resolve()] == [2]


def test_a_parameter_is_not_dropped_for_its_units(cases):
    (cases / "parameters.csv").write_text("file,speed,mode\na,1 m/s,2D\nb,2.5 m/s,3D\nc,4 m/s,3D\n")
    listing = list_cases(cases, None, None, ["u"])
    assert "line 2: '1 m/s' is not a finite number" in listing.faults[str(cases / "parameters.csv")]
    assert "not used as parameters: mode." in listing.notes[-1]


@pytest.mark.parametrize(("name", "result"), [("parameters.csv", "max_u"), ("runs.csv", "drag")])
def test_a_result_is_not_taken_for_a_parameter(cases, name, result):
    table(cases / name, "viscosity", result)
    with pytest.raises(InputError, match="may be results"):
        list_cases(cases, None, None, ["u"])
    assert list_cases(cases, None, ["viscosity"], ["u"]).targets.names == ["viscosity"]


def test_an_unrelated_table_is_passed_over(cases):
    (cases / "residuals.csv").write_text("iteration,residual\n1,0.1\n")
    assert len(list_cases(cases, None, None, ["u"]).paths) == 3


def test_the_times_of_a_series():
    def find(*names):
        return Field.find(Shape(np.eye(2), point_fields=dict.fromkeys(names, np.ones(2))), "u")

    assert find("u_1", "u_0_5", "u_.25", "u_-1", "u_1p5", "u (t=2)", "ut3", "u4").times == [
        -1,
        0.25,
        0.5,
        1,
        1.5,
        2,
        3,
    ]
    with pytest.raises(InputError, match="same time"):
        find("u_1", "u_1.0")


def test_a_small_constant_is_its_own_unit():
    scores = Scores()
    scores.fit(torch.full((5, 1), 1.5e-5))
    assert scores(torch.tensor([[3e-5]])).item() == pytest.approx(1)
