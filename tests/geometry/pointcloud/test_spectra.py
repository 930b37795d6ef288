import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.linalg import subspace_angles

from shapezoo.geometry import InputError
from shapezoo.geometry.pointcloud import SampledManifold
from shapezoo.geometry.pointcloud.eigen import Modes, vetted

clouds = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "clouds.py")))
TORUS = clouds.torus_spectrum(30)
SPHERE = np.repeat([0, 2, 6], [1, 3, 5])
OPERATORS = ["laplace_beltrami", "bochner", "hodge", "lichnerowicz"]


def error(points, truth, **settings):
    """The largest: relative, and for a zero absolute."""
    manifold = points if isinstance(points, SampledManifold) else SampledManifold(points)
    values, truth = manifold.spectrum(len(truth), **settings).values.numpy(), np.asarray(truth)
    return (np.abs(values - truth) / np.where(truth > 1e-9, truth, 1)).max()


def lattice(*counts):
    """In the unit square, with its sides."""
    return np.stack(np.meshgrid(*(np.linspace(0, 1, n) for n in counts)), -1).reshape(-1, len(counts))


def spiral(count):
    """Evenly spread on the unit sphere."""
    z, turn = 1 - (2 * np.arange(count) + 1) / count, np.arange(count) * np.pi * (3 - 5**0.5)
    return np.column_stack([np.sqrt(1 - z**2) * np.cos(turn), np.sqrt(1 - z**2) * np.sin(turn), z])


@pytest.fixture(scope="module")
def sphere():
    return SampledManifold(clouds.sphere(1500))


@pytest.fixture(scope="module")
def small():
    return SampledManifold(clouds.sphere(500))


def test_the_reference_for_the_torus_meets_the_flat_limit():
    assert clouds.torus_spectrum(5, radius=1000) == pytest.approx(np.array([0, 1, 1, 4, 4]) / 1e6, abs=1e-11)


def test_a_torus_converges_at_high_order():
    coarse, fine = error(clouds.torus(2500), TORUS), error(clouds.torus(5000), TORUS)
    assert fine < 5e-4
    assert fine < coarse / 4


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize(("noise", "tolerance"), [(0, 1e-3), (1 / 3, 0.12)])
def test_the_sphere_has_its_eigenvalues_and_eigenspaces(sphere, operator, noise, tolerance):
    points = sphere.points.numpy()
    manifold = SampledManifold(clouds.noisy(points, 4 * np.pi, noise)) if noise else sphere
    spaces = clouds.sphere_eigenspaces(points)[operator]
    truth = np.concatenate([[value] * space.shape[1] for value, space in spaces])
    values, modes = (x.numpy() for x in manifold.spectrum(len(truth), operator))
    assert values == pytest.approx(truth, rel=tolerance / (1 + 3 * noise), abs=tolerance)
    columns = np.moveaxis(modes, 1, -1).reshape(-1, len(truth))
    for value, space in spaces:
        assert subspace_angles(columns[:, truth == value], space).max() < 1.5 * tolerance
    weighted = columns * manifold.weights.numpy().repeat(len(columns) // len(points))[:, None]
    assert columns.T @ weighted == pytest.approx(np.eye(len(truth)), abs=0.03)


@pytest.mark.parametrize("share", [0.02, 1 / 3, 0.6])
def test_noise_is_borne(share):
    assert error(clouds.noisy(clouds.torus(4000), 8 * np.pi**2, share), TORUS[:12]) < 0.05


def test_creases_are_borne():
    rng = np.random.default_rng(0)
    box = rng.uniform(-1, 1, (3000, 3))
    box[np.arange(3000), rng.integers(0, 3, 3000)] = rng.choice([-1, 1], 3000)
    manifold = SampledManifold(box)
    assert manifold.weights.sum() == pytest.approx(24, rel=0.04)
    # cos πx + cos πy + cos πz has no slope across an edge, so π² is among the eigenvalues.
    values = manifold.spectrum(30).values.numpy()
    assert np.abs(values / np.pi**2 - 1).min() < 0.03
    assert values[1:4] == pytest.approx(values[1:4].mean(), rel=0.03)
    assert values[4] > 2 * values[3]


def test_grids_have_no_spurious_modes():
    angles = 2 * np.pi * lattice(41, 61)  # with both ends, so its seams are repeated points
    assert error(clouds.torus_at(*angles.T), TORUS) < 2e-3
    assert error(np.pi * lattice(30, 30), [0, 1, 1, 2, 4, 4, 5, 5]) < 3e-3
    assert error(spiral(800), SPHERE) < 1e-3


def test_boundaries_have_natural_conditions():
    points = clouds.sphere(4000)
    half = SampledManifold(points[points[:, 2] > 0])
    assert error(half, [0, 2, 2, 6, 6, 6]) < 0.08
    assert half.boundary.any()
    assert half.points[half.boundary, 2].max() < 0.2
    # A flat plate has three rigid motions, and two constant fields.
    plate = SampledManifold(lattice(20, 20))
    assert error(plate, [0, 0, np.pi**2], operator="bochner") < 0.01
    assert (plate.spectrum(4, "lichnerowicz").values < 1e-6).tolist() == [True, True, True, False]
    for settings in ({"operator": "hodge"}, {"method": "rbf"}):
        with pytest.raises(InputError, match="boundary"):
            plate.spectrum(4, **settings)


def test_other_dimensions():
    assert error(clouds.sphere(500, dimension=1), [0, 1, 1, 4, 4]) < 1e-5
    assert error(np.pi * lattice(200), [0, 1, 4, 9]) < 1e-3
    assert error(clouds.sphere(1200, dimension=3), np.repeat([0, 3, 8], [1, 4, 9])) < 0.02
    assert error(np.pi * lattice(9, 9, 9), [0, 1, 1, 1, 2, 2, 2]) < 0.05
    assert error(clouds.sphere(900, dimension=4), np.repeat([0, 4], [1, 5])) < 0.01
    wide = np.linalg.qr(np.random.default_rng(0).normal(size=(60, 3)))[0]
    assert error(clouds.sphere(600) @ wide.T, SPHERE) < 2e-3
    assert error(clouds.torus(2500, harmonics=10), clouds.torus_spectrum(12, harmonics=10)) < 0.04


def test_too_few_points_for_the_curvature_are_refused():
    manifold = SampledManifold(clouds.flat_torus(500), 4)
    with pytest.raises(InputError, match="too few points"):
        manifold.spectrum(9)


@pytest.mark.parametrize("kernel", ["gaussian", "inverse_quadratic", "matern"])
@pytest.mark.parametrize(("method", "tolerance"), [("rbf", 2e-3), ("symmetric_rbf", 0.04)])
def test_rbf_estimators_on_an_uneven_sample(small, method, kernel, tolerance):
    assert error(small, SPHERE, method=method, kernel=kernel) < tolerance


@pytest.mark.parametrize(("method", "tolerance"), [("rbf", 2e-3), ("symmetric_rbf", 0.06)])
@pytest.mark.parametrize("operator", OPERATORS[1:])
def test_rbf_estimators_on_vector_fields(small, method, operator, tolerance):
    spaces = clouds.sphere_eigenspaces(small.points.numpy())[operator][:3]
    truth = np.concatenate([[value] * space.shape[1] for value, space in spaces])
    assert error(small, truth, method=method, operator=operator) < tolerance


def test_diffusion_maps_take_out_the_density(sphere):
    assert error(sphere, SPHERE, method="diffusion_maps") < 0.25


@pytest.mark.parametrize("method", ["rbf", "symmetric_rbf"])
def test_a_kernel_that_is_far_too_narrow_is_refused(small, method):
    with pytest.raises(InputError, match="spurious"):
        small.spectrum(9, method=method, width=0.01)


def test_a_rough_mode_is_dropped_and_a_wrong_value_refused(sphere):
    points, piece = sphere.points.numpy(), sphere._pieces[0]
    fields = np.column_stack([np.random.default_rng(0).normal(size=len(points)), points])[:, None]

    def vet(values):
        modes = Modes(np.array(values), fields, "")
        return vetted(modes, points, piece.stencils, piece.weights, "laplace_beltrami", 3, 0.05)

    assert vet([1.0, 2, 2, 2]).values.tolist() == [2, 2, 2]
    assert vet([1.0, 1.5, 2, 2]) is None


def test_repeats_change_nothing(small):
    points = small.points.numpy()
    repeated = SampledManifold(np.vstack([points, points[:200], points[:50] * (1 + 1e-9)]))
    values, modes = repeated.spectrum(9)
    assert values.numpy() == pytest.approx(small.spectrum(9).values.numpy(), abs=1e-9)
    assert torch.equal(modes[500:700], modes[:200])
    assert repeated.weights.sum() == pytest.approx(small.weights.sum().item())


def test_each_piece_has_its_own_modes_even_on_close_sheets():
    inner, outer = clouds.sphere(1500, 1, uneven=0), 1.25 * clouds.sphere(2300, 2, uneven=0)
    manifold = SampledManifold(np.vstack([inner, outer]))
    assert manifold.pieces.tolist() == [0] * 1500 + [1] * 2300
    values, modes = manifold.spectrum(8)
    assert values.numpy() == pytest.approx([0, 0, *[2 / 1.25**2] * 3, 2, 2, 2], abs=1e-3)
    assert not modes[:1500, 2:5].any()
    assert not modes[1500:, 5:].any()


def test_stray_points_add_no_modes(small):
    strays = [[1.6, 0, 0], [5, 0, 0], [0, 40, 0], [0, 0, 3], [0, 0.01, 3], [0.01, 0, 3]]
    assert error(np.vstack([small.points.numpy(), strays]), SPHERE) < 0.05


def test_clumps_and_debris_do_not_change_the_dimension(small):
    points, rng = small.points.numpy(), np.random.default_rng(0)
    assert error((points[:, None] + 1e-4 * rng.normal(size=(500, 3, 3))).reshape(-1, 3), SPHERE) < 0.05
    assert SampledManifold(np.vstack([points, 5 + lattice(40) * [0.3, 0, 0]])).dimension == 2


def test_units_place_and_dtype_are_kept(small):
    points = small.points.numpy()
    for scale, shift in (1e-6, 0), (1e3, 5e8):
        values = SampledManifold(points * scale + shift).spectrum(9).values.numpy()
        assert values * scale**2 == pytest.approx(SPHERE, rel=3e-3, abs=1e-6)
    values, modes = SampledManifold(small.points.float().requires_grad_()).spectrum(4, "hodge")
    assert (values.dtype, modes.dtype, modes.shape) == (torch.float32, torch.float32, (500, 4, 3))


def test_tangents_improve_with_their_order():
    theta, phi = clouds.angles(2000, 2).T
    normals = np.column_stack([np.cos(theta) * np.cos(phi), np.cos(theta) * np.sin(phi), np.sin(theta)])
    manifold = SampledManifold(clouds.torus_at(theta, phi))
    first, second, best = (
        np.abs(manifold.tangents(k).numpy() @ normals[..., None]).mean() for k in (1, 2, None)
    )
    assert second < first / 4
    assert best < second / 4


def test_derivatives_of_fields(sphere):
    points = sphere.points
    x, y, _ = points.T
    slope = torch.stack([y, x, 0 * x], 1) - 2 * (x * y)[:, None] * points

    def close(found, wanted, tolerance=3e-3):
        torch.testing.assert_close(found, wanted, atol=tolerance, rtol=0)

    close(sphere.gradient(x * y), slope, 2e-4)
    close(sphere.gradient(points), torch.eye(3) - points[:, :, None] * points[:, None], 2e-4)
    close(sphere.divergence(slope + points), -6 * x * y)
    close(sphere.laplacian(x * y), 6 * x * y)
    for operator, value in ("bochner", 5), ("hodge", 6), ("lichnerowicz", 10):
        close(sphere.laplacian(slope, operator), value * slope, 0.03)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: SampledManifold(m.points[:5]), "too few points"),
        (lambda m: SampledManifold(np.ones((100, 3))), "1 distinct"),
        (lambda m: SampledManifold(m.points[:15], 2), "at least 18"),
        (lambda m: SampledManifold(m.points, 4), "from 1 to 3"),
        (lambda m: SampledManifold(m.points, neighbours=4), "8 neighbours"),
        (lambda m: SampledManifold(m.points / 0), "not finite"),
        (lambda m: SampledManifold(lattice(100) * [1, 2, 3], 2).spectrum(3), "dimension"),
        (lambda m: SampledManifold(clouds.sphere(60)).spectrum(4), "needs 96, not 60"),
        (lambda m: m.spectrum(0), "whole number"),
        (lambda m: m.spectrum(400), "too few points for 400"),
        (lambda m: m.spectrum(5, "dirac"), "choose from"),
        (lambda m: m.spectrum(5, "hodge", "diffusion_maps"), "laplace_beltrami only"),
        (lambda m: m.spectrum(5, kernel="matern"), "no choice of kernel"),
        (lambda m: SampledManifold(clouds.sphere(6000)).spectrum(method="rbf"), "cubic in the points"),
        (lambda m: m.gradient(np.ones(7)), "each of 500 points"),
        (lambda m: m.divergence(np.ones(500)), "vectors of 3"),
        (lambda m: m.laplacian(np.full(500, np.nan)), "not finite"),
    ],
)
def test_bad_input_names_its_cause(small, call, cause):
    with pytest.raises(InputError, match=cause):
        call(small)


def test_a_subsample_of_the_bunny_is_near_the_whole(real_data):
    bunny = np.loadtxt(real_data / "files" / "stanford_bunny.xyz")
    whole, part = (
        SampledManifold(x).spectrum(30).values[1:]
        for x in (bunny, np.random.default_rng(0).permutation(bunny)[:8000])
    )
    assert (part / whole - 1).abs().mean() < 0.02
