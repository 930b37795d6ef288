import math

import numpy as np
import pytest
import torch
from manifold_cases import MANIFOLDS, points, vectors
from scipy.integrate import solve_ivp
from scipy.interpolate import RBFInterpolator, make_smoothing_spline
from torch.testing import assert_close

from shapezoo.geometry import InputError, read_table
from shapezoo.geometry.manifolds import SPD, Euclidean, Kendall, Rotations, Sphere
from shapezoo.geometry.manifolds.matrices import hat
from shapezoo.geometry.regression import fit_polynomial, fit_spline, permutation_test
from shapezoo.geometry.regression.bending import Bending
from shapezoo.geometry.regression.descent import Problems, moved
from shapezoo.geometry.regression.rolling import Rolling

S2 = Sphere(2)
CURVED = [S2, Rotations(3), SPD(2), Kendall(5, 2), Kendall(5, 3)]


def close(a, b, atol):
    assert_close(a, torch.as_tensor(b, dtype=a.dtype).expand_as(a), atol=atol, rtol=0)


def noisy(m, y, deviation):
    frame = m.frame(y)
    return m.exp(y, m.vector(frame, deviation * torch.randn(len(y), m.dim).double()))


def rats(path):
    table = read_table(path)
    landmarks = np.stack([table.numbers("x"), table.numbers("y")], 1).reshape(-1, 8, 2)
    return table, np.unique(table.numbers("age_days")[::8], return_inverse=True)[1], landmarks


def rolled(t, velocity):
    """The track of a ball that rolls over a plane with this velocity, from scipy."""

    def field(t, turn):
        u, v = velocity(t)
        return (turn.reshape(3, 3) @ hat(torch.tensor([-v, u, 0.0], dtype=torch.float64)).numpy()).ravel()

    turns = solve_ivp(field, t[[0, -1]], np.eye(3).ravel(), t_eval=t, rtol=1e-11, atol=1e-11).y
    return torch.from_numpy(turns.T.reshape(-1, 3, 3)[:, :, 2])


@pytest.mark.parametrize("m", CURVED, ids=repr)
def test_the_adjoint_gradient_is_autograds(m):
    x, times = points(m, 1), torch.tensor([-1, -0.37, 0, 0.2, 0.93]).double()
    problems = Problems(
        m,
        times,
        torch.tensor([[0, 1, 1, 2, 3, 4]]),
        m.exp(x, vectors(m, x.expand(6, *m.shape))),
        torch.rand(6).double(),
    )
    frame = m.frame(x)
    z = (
        torch.cat([torch.zeros(1, 1, m.dim), 0.4 * torch.randn(1, 3, m.dim) / m.dim**0.5], 1)
        .double()
        .requires_grad_()
    )
    cost, gradient = problems.evaluate(moved(m, x, m.vector(frame, z.transpose(0, 1)))[0], 16)
    close(m.coordinates(x, frame, gradient).transpose(0, 1), torch.autograd.grad(cost, z)[0], 2e-6)


def test_the_integrator_is_of_fourth_order():
    t, start = np.array([0, 1.0]), torch.tensor([[0, 0, 1], [1, 0, 0], [0, 2, 0.0]]).double()
    truth = rolled(t, lambda t: (1, 2 * t))
    errors = [
        (Rolling(S2, start[:, None], torch.from_numpy(t), n).states[0] - truth).norm() for n in (32, 64)
    ]
    assert 13 < errors[0] / errors[1] < 19


def test_the_posters_rats(real_data):
    _, visits, landmarks = rats(real_data / "files" / "rats.csv")
    fits = [fit_polynomial(Kendall(8, 2), visits, landmarks, order) for order in (1, 2, 3)]
    assert [round(fit.r2, 4) for fit in fits] == [0.7948, 0.8477, 0.8669]
    assert all(fit.converged for fit in fits)


def test_a_robust_fit_ignores_the_corrupted_rats(real_data):
    table, visits, landmarks = rats(real_data / "files" / "rats21_preshapes_with_4_corrupted.csv")
    m, bad = Kendall(8, 2), table.numbers("corrupted")[::8] == 1
    clean = fit_polynomial(m, visits[~bad], landmarks[~bad], 3)(range(8))
    fits = {loss: fit_polynomial(m, visits, landmarks, 3, loss) for loss in ("squared", "huber", "tukey")}
    gaps = {loss: m.distance(fit(range(8)), clean).max() for loss, fit in fits.items()}
    assert gaps["tukey"] < gaps["huber"] < gaps["squared"] / 3 and gaps["tukey"] < 0.002
    assert np.array_equal(fits["tukey"].weights < 0.1, bad)


def test_a_cubic_across_half_the_sphere():
    t = np.linspace(10, 12, 40)
    y = rolled(t, lambda t: (2.2 - 0.9 * (t - 10) ** 2 / 2, 0.6 * (t - 10)))
    assert S2.distance(y[0], y).max() > 2.7
    curve = fit_polynomial(S2, t, y, 3)
    close(curve(t), y, 2e-5)
    position, *rates = curve.derivatives(10)
    close(torch.stack(rates), [[2.2, 0, 0], [0, 0.6, 0], [-0.9, 0, 0]], 3e-4)
    assert curve.converged and position.shape == (3,)
    assert S2.distance(fit_polynomial(S2, t, noisy(S2, y, 0.1), 3)(t), y).mean() < 0.06


@pytest.mark.parametrize("m", [Sphere(1), Rotations(3)], ids=repr)
def test_many_turns(m):
    x, t = points(m), torch.linspace(0, 1, 80).double()
    truth = m.exp(x, m.scalar(t) * vectors(m, x, 25))
    for fit in (fit_polynomial, fit_spline):
        assert m.distance(fit(m, t, noisy(m, truth, 0.1))(t), truth).mean() < 0.06
    assert permutation_test(m, t, noisy(m, truth, 0.1), permutations=19).p_value == 1 / 20


@pytest.mark.parametrize("order", [1, 3, 6])
def test_flat_polynomials_are_numpys(order):
    t, y = 1e9 + 50 * np.random.default_rng(0).random(30), 1e-6 * np.random.default_rng(1).random(30)
    expected = np.polynomial.Polynomial.fit(t, y, order)
    found = fit_polynomial(Euclidean(1), t, y, order).derivatives(t)[..., 0]
    close(found[:2], np.stack([expected(t), expected.deriv()(t)]), 1e-10)


def test_the_permutation_test_respects_subjects():
    """Six subjects, each seen ten times at one age, differ by chance."""
    subjects = np.arange(6).repeat(10)
    places = torch.tensor([[x, 0, 1] for x in (-0.2, 0.1, -0.3, 0.3, -0.1, 0.3)]).double()
    y = noisy(S2, S2.project(places)[subjects], 0.01)
    assert permutation_test(S2, subjects, y, permutations=199).p_value <= 0.01
    assert permutation_test(S2, subjects, y, subjects=subjects, permutations=199).p_value > 0.05
    visits = np.tile(np.arange(10), 6)  # a small trend within them drowns in their differences
    y = S2.project(y + torch.from_numpy(visits)[:, None] * torch.tensor([0.004, 0, 0]))
    assert permutation_test(S2, visits, y, permutations=199).p_value > 0.05
    test = permutation_test(S2, visits, y, subjects=subjects, permutations=199)
    assert (test.null < test.r2).all() and test.p_value == pytest.approx(
        2 / 2**6, abs=0.025
    )  # six subjects agree
    assert test.r2 == pytest.approx(fit_polynomial(S2, visits, y).r2, abs=1e-4)


def test_subjects_that_drift_in_their_own_ways_are_no_trend():
    rng, subjects, visits = np.random.default_rng(0), np.arange(12).repeat(5), np.tile(np.arange(5), 12)
    studies = rng.normal(size=(60, 12))[:, subjects] * (visits - 2) + 0.1 * rng.normal(size=(60, 60))
    tests = [permutation_test(Euclidean(1), visits, y, 1, subjects, 39, k) for k, y in enumerate(studies)]
    assert sum(test.p_value <= 0.05 for test in tests) <= 7  # 3 are expected
    assert sum((test.null >= test.r2).sum() <= 1 for test in tests) > 12  # shuffling alone is fooled


@pytest.mark.parametrize("weight", [1e-4, 0.1, 100])
def test_a_flat_spline_is_scipys(weight):
    rng = np.random.default_rng(0)
    t = np.arange(40) / 4 + 0.2 * rng.random(40) + 3 * (np.arange(40) > 20)
    y, dense = np.sin(t) + 0.1 * rng.normal(size=40), np.linspace(t[0], t[-1], 300)
    spline, expected = fit_spline(Euclidean(1), t, y, weight), make_smoothing_spline(t, y, lam=weight)
    close(spline(dense)[:, 0], expected(dense), 1e-5 if weight > 1 else 1e-8)
    close(spline(t[-1] + 5), expected(t[-1]) + 5 * expected(t[-1], 1), 1e-4)


def test_the_default_weight_minimises_generalised_cross_validation():
    t = np.linspace(0, 6, 60)
    y = np.sin(2 * t) + 0.1 * np.random.default_rng(0).normal(size=60)

    def score(weight):
        rest = np.eye(60) - np.stack([make_smoothing_spline(t, unit, lam=weight)(t) for unit in np.eye(60)])
        return np.square(rest @ y).sum() / rest.trace() ** 2

    weight = fit_spline(Euclidean(1), t, y).weight
    assert score(weight) < min(score(weight / 3), score(weight * 3))


def test_a_flat_spline_on_a_plane_is_the_thin_plate():
    x = torch.cat([torch.rand(40, 2), torch.tensor([[-1.5, -1.5], [2.5, 2.5]])]).double()
    y = (3 * x[:, 0]).sin() * x[:, 1]
    expected = RBFInterpolator(x, y, smoothing=8 * math.pi * 0.003)(x[:40])  # its plate has no edge
    close(fit_spline(Euclidean(1), x, y, 0.003, resolution=64)(x[:40])[:, 0], expected, 0.006)


def test_a_spline_on_the_sphere_damps_harmonics_by_bochners_formula():
    k = torch.arange(2000).double() + 0.5
    z = 1 - k / 1000
    x = torch.stack(
        [(1 - z**2).sqrt() * (k * 2.39996323).cos(), (1 - z**2).sqrt() * (k * 2.39996323).sin(), z], 1
    )
    y = x[:, :1] * x[:, 2:]  # Δy = −6y, so ∫|∇dy|² = (6² − 6) ∫y²
    close(fit_spline(Euclidean(1), x, y, 2000 / (4 * math.pi) / 30, S2, resolution=64)(x), y / 2, 0.004)


@pytest.mark.parametrize("m", MANIFOLDS[2::2], ids=repr)
def test_splines_keep_geodesics(m):
    x, t = points(m), torch.rand(12).double()
    v = vectors(m, x, 0.7)
    spline, other = fit_spline(m, t, m.exp(x, m.scalar(t) * v), 1.0), torch.linspace(-0.2, 1.2, 9).double()
    close(m.distance(spline(other), m.exp(x, m.scalar(other) * v)), 0, 1e-6)
    assert spline.converged


def test_splines_keep_a_rotation_of_the_sphere_and_a_flat_of_tensors():
    x, turn = points(S2, 90), points(Rotations(3))
    close(fit_spline(S2, x[:60], x[:60] @ turn, 1.0, S2)(x), x @ turn, 2e-3)
    x = torch.rand(40, 3).double()
    close(
        fit_spline(SPD(3), x[:30], x[:30].exp().diag_embed(), 1.0, resolution=2)(x),
        x.exp().diag_embed(),
        1e-6,
    )


@pytest.mark.parametrize(("m", "reach"), [(SPD(2), 1), (Kendall(3, 2), 0.15), (S2, 0.3), (S2, 1)], ids=repr)
def test_a_spline_through_a_field_is_stationary(m, reach):
    """Whether the field stays in a nearly flat part of its target, or winds round it."""
    x, p = torch.rand(60, 3).double(), points(m)
    y = noisy(m, m.exp(p, m.vector(m.frame(p), reach * (2 * x[:, : m.dim]).cos())), 0.05 * reach)
    spline = fit_spline(m, x, y, 0.01, resolution=3)
    problem = Bending(spline.manifold, spline.mesh, x - spline.origin, y, spline.values, p)
    moves = m.vector(m.frame(spline.values), (spline.mesh.nodes @ torch.randn(8, 3, m.dim).double()).cos())
    for move in 1e-3 * moves:
        costs = torch.tensor([problem.costs(m.exp(spline.values, k * move)) for k in (-1, 0, 1)])
        low, middle, high = costs[:, 0] + 0.01 * costs[:, 1]
        assert (high - low) ** 2 / (8 * (low - 2 * middle + high)) < 1e-6 * middle  # what a step would gain
    assert spline.converged


def test_a_spline_of_diagonal_tensors_is_that_of_their_logarithms():
    x = torch.rand(80, 3).double()
    logs = (3 * x).sin() + 0.1 * torch.randn(80, 3)
    spline, flat = (
        fit_spline(SPD(3), x, logs.exp().diag_embed(), 0.01),
        fit_spline(Euclidean(3), x, logs, 0.01),
    )
    close(spline(x), flat(x).exp().diag_embed(), 1e-3)


def test_a_curved_spline_solves_its_equation():
    """Between the data, a Riemannian cubic has ∇³γ̇ + R(∇γ̇, γ̇)γ̇ = 0, and so a constant ⟨∇²γ̇, γ̇⟩ − ½|∇γ̇|²."""
    y = S2.project(torch.tensor([[1, 0, 0], [1, 1, 1], [-1, 1, 0], [-1, -1, 1.0]]).double())
    spline, h = fit_spline(S2, [0, 1, 2, 3], y, 1e-3, resolution=300), 0.02
    curve = spline(np.arange(1.1, 1.9, h))
    v, inner = (curve[2:] - curve[:-2]) / (2 * h), curve[1:-1]
    a = S2.tangent(inner, (curve[2:] + curve[:-2]) / h**2)
    first = ((a[2:] - a[:-2]) / (2 * h) * v[1:-1]).sum(1)
    invariant = first - a[1:-1].square().sum(1) / 2
    assert invariant.std() < 0.01 * first.std()


@pytest.mark.parametrize("fit", [fit_polynomial, fit_spline])
def test_units_dtypes_and_bad_input(fit):
    t = torch.rand(15).double().mul(10).round()
    y = noisy(S2, S2.project(torch.stack([t / 5, (t / 2).sin(), 1 + 0 * t], 1)), 0.05)
    close(fit(S2, 1e9 + 3600 * t, y)(1e9 + 3600 * t), fit(S2, t, y)(t), 1e-6)
    assert fit(S2, t, y.float())(t).dtype == torch.float32
    same = fit(S2, t, y[:1].expand(15, 3))
    close(same(t), y[0], 1e-9)
    assert math.isnan(same.r2)
    for inputs, values, cause in [
        (t[1:], y, "14 inputs for 15 values"),
        (t * 0, y, "different"),
        (t, 2 * y, "the values: not on Sphere"),
        (t.index_fill(0, torch.tensor(4), math.nan), y, "the inputs: missing or infinite values: row 4"),
    ]:
        with pytest.raises(InputError, match=cause):
            fit(S2, inputs, values)
    with pytest.raises(InputError, match="too large"):
        fit_spline(S2, y, y, resolution=1000)


@pytest.mark.parametrize("radius", [1e-3, 0.3])
def test_a_spline_on_a_patch_of_the_globe(radius):
    u, pole = 2 * torch.rand(100, 2).double() - 1, torch.tensor([0.6, 0, 0.8]).double()
    x, truth = S2.exp(pole, radius * u @ S2.frame(pole)), (2 * u[:, :1]).sin() * u[:, 1:]
    y = truth + 0.05 * torch.randn(100, 1)
    spline = fit_spline(Euclidean(1), x, y, domain=S2)
    assert (
        spline.converged
        and (spline(x) - truth).std() < 1.15 * (fit_spline(Euclidean(1), u, y)(u) - truth).std()
    )
    assert spline(-x).isfinite().all()


def test_bursts_far_apart():
    u = torch.rand(80).double()
    t, truth = (
        u + 1000 * (torch.arange(80) % 2),
        S2.project(torch.stack([(4 * u).cos(), (4 * u).sin(), u], 1)),
    )
    with torch.inference_mode():
        assert S2.distance(fit_spline(S2, t, noisy(S2, truth, 0.02))(t), truth).mean() < 0.016


def test_a_geodesic_across_a_gap_of_more_than_half_a_turn():
    t = np.r_[np.linspace(0, 0.23, 10), np.linspace(2, 2.23, 10)]
    assert fit_polynomial(S2, t, np.c_[np.cos(2 * t), np.sin(2 * t), 0 * t]).r2 == pytest.approx(1)


def test_a_robust_fit_keeps_a_few_clean_points():
    for y in np.random.default_rng(0).normal(size=(4, 6)):
        assert fit_polynomial(Euclidean(1), range(6), y, 3, "tukey").weights.min() > 0.5
