"""The packaged neural operators, against the solvers on cases that they have not seen."""

from itertools import islice

import numpy as np
import pytest
import torch
from scipy.spatial import Delaunay

from shapezoo.datamodules.problems import PROBLEMS, generate
from shapezoo.geometry import InputError, Shape, read_shape, read_table
from shapezoo.geometry.pde import solve_laplace
from shapezoo.geometry.simplices import arrays, point_volumes
from shapezoo.models import load_pretrained
from shapezoo.models.fields import Solve, Truth, relative_error
from shapezoo.models.gaussian_process import GaussianProcess, find_response


def drafts(name, count):
    return list(islice(PROBLEMS[name].drafts(np.random.default_rng(7), None), count))


def error(solved, truth):
    found, wanted = (np.stack([fields[name] for name in truth], 1) for fields in (solved.point_fields, truth))
    return relative_error(found, wanted, point_volumes(*arrays(solved)))


@pytest.fixture(scope="module")
def laplace():
    return load_pretrained("operator.laplace")


@pytest.mark.parametrize(
    ("name", "bound"), [("operator.laplace", 0.005), ("operator.reaction", 0.03), ("dimon.laplace", 0.05)]
)
def test_new_cases_are_solved(name, bound):
    model, cases = load_pretrained(name), drafts(name.partition(".")[2], 3)
    solutions = [model.solve(case.mesh) for case in cases]
    assert np.mean([error(s.shape, case.solve()) for s, case in zip(solutions, cases, strict=True)]) < bound
    assert not any(solution.warning for solution in solutions)


def test_it_is_exactly_linear_and_keeps_the_boundary_values(laplace):
    first, second = (case.mesh for case in drafts("laplace", 2))
    a, b = first.point_fields["g"], second.point_fields["g"]
    meshes = [Shape(first.points, first.cells, point_fields={"g": g}) for g in (a, b, 1000 * a - 3000 * b)]
    u, v, both = (solved.point_fields["u"] for solved in laplace.predict(meshes))
    torch.testing.assert_close(both / 1000, u - 3 * v, atol=1e-4, rtol=0)
    assert torch.equal(u[a != 0], a[a != 0])
    assert laplace.warnings(meshes[2]) == [""]


def test_another_mesh_of_a_like_shape_is_registered(laplace):
    from scipy.interpolate import RegularGridInterpolator

    rng, mesh = np.random.default_rng(0), drafts("laplace", 1)[0].mesh
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 27)] * 2), 2).reshape(-1, 2)[rng.permutation(27**2)]
    known = np.c_[mesh.points, mesh.point_fields["g"]].reshape(33, 33, 3)
    *points, g = RegularGridInterpolator([np.linspace(0, 1, 33)] * 2, known)(grid).T
    other = Shape(
        np.stack(points, 1) + 50,
        Delaunay(grid).simplices,
        point_fields={"g": g * np.isin(grid, [0, 1]).any(1)},
    )
    assert error(laplace.predict(other)[0], {"u": solve_laplace(other, g)}) < 0.03


def test_a_turned_case_is_turned_back_and_flagged(laplace):
    case = drafts("laplace", 1)[0]
    solution = laplace.solve(case.mesh.with_points(case.mesh.points.flip(1) * torch.tensor([1, -1])))
    assert "turned to fit" in solution.warning
    assert error(solution.shape, case.solve()) < 0.01
    with pytest.raises(InputError, match="no field 'g'"):
        laplace.predict(Shape(case.mesh.points, case.mesh.cells))


@pytest.mark.parametrize(
    ("response", "constant", "square"), [("linear", 0, 0), ("affine", 1, 0), ("nonlinear", 0, 0.1)]
)
def test_the_response_is_found(response, constant, square):
    shape, inputs = torch.randn(120, 2), torch.randn(120, 3)
    values = (inputs + constant + square * inputs**2) * (2 + 0.3 * shape[:, :1].sin())
    assert find_response([shape], inputs, values + 0.005 * torch.randn(120, 3)) == response


def test_the_gaussian_process_is_exact_where_its_kernel_is_all_but_singular():
    """Noise-free simulations tune it that way, and an explicit inverse then loses three digits."""
    shape, inputs = torch.randn(500, 2).double(), torch.randn(500, 3).double()
    values, logs = 2 * inputs, torch.tensor([-12.0, 0, 0, 0, -30]).double()
    process = GaussianProcess([shape[:400]], inputs[:400], values[:400], "linear", logs=logs)
    assert (process([shape[400:]], inputs[400:]) - values[400:]).abs().mean() < 1e-6


def test_a_target_that_is_zero_stays_out_of_the_mean_error():
    ones = np.ones((4, 1))
    truth = Truth({"u": ones, "p": 0 * ones}, dict.fromkeys("up", np.ones(4)))
    found = Solve(["u", "p"], []).judgement({"u": 1.1 * ones, "p": 1e-9 * ones}, truth)
    assert found == pytest.approx({"relative_error": 0.1, "error_of_u": 0.1, "error_of_p": 1})


def test_problems_are_seeded_and_cached():
    few, more = generate("laplace", 2), generate("laplace", 3)
    assert (few / "0001.vtu").read_bytes() == (more / "0001.vtu").read_bytes()
    assert (few / "0001.vtu").read_bytes() != (generate("laplace", 2, seed=1) / "0001.vtu").read_bytes()
    written = (few / "0000.vtu").stat().st_mtime_ns
    assert (generate("laplace", 2) / "0000.vtu").stat().st_mtime_ns == written


def test_the_problems_on_real_shapes(real_data, real_folder, monkeypatch):
    monkeypatch.setenv("SHAPEZOO_DATA", str(real_data / "public"))
    heart = read_shape(generate("activation", 1) / "0000.vtu").point_fields
    assert torch.equal(heart["activation"] == 0, heart["stimulus"] == 1)
    assert 100 < heart["activation"].max() < 350  # milliseconds
    folder = generate("airfoils", 1, source=real_folder("airfoils"))
    air, angle = read_shape(folder / "0000.vtu"), read_table(folder / "labels.csv").numbers("angle")[0]
    wall = (air.point_fields["patch"] == 2).numpy()
    z = air.points.numpy()[wall, :2] @ [1, 1j] * np.exp(-1j * np.radians(angle))
    force = 0.5j * (air.point_fields["pressure"].numpy()[wall] @ (np.roll(z, -1) - np.roll(z, 1)))
    assert abs(force.real) < 0.01 * force.imag  # lift without drag: d'Alembert's paradox
