import math

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp
from torch.testing import assert_close

from shapezoo.geometry import InputError
from shapezoo.geometry.manifolds import Euclidean, Sphere
from shapezoo.geometry.pointcloud import SampledManifold
from shapezoo.losses import EnergyLoss, biharmonic_energy, eells_energy


def ball(count, dimension=2, seed=0):
    points = np.random.default_rng(seed).normal(size=(count, dimension + 1))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def angles(a, b):
    return 2 * np.arcsin((np.linalg.norm(a[:, None] - b, axis=2) / 2).clip(max=1))


def errors(found, truth):
    return (np.asarray(found) - truth)[truth > 0] / truth[truth > 0]


def length(path):
    return float(path.diff(dim=0).norm(dim=1).sum())


def square(count):
    return np.random.default_rng(0).uniform(-1, 1, (count, 2))


@pytest.fixture(scope="module")
def sphere():
    return SampledManifold(ball(3000))


def test_distances_on_a_sphere_converge(sphere):
    coarse, fine = (
        abs(errors(cloud.distances(range(6)), angles(ball(6), cloud.points.numpy()))).mean()
        for cloud in (SampledManifold(ball(750)), sphere)
    )
    assert fine < 5e-5
    assert coarse > 4 * fine


def test_saddles_are_as_accurate():
    """Short geodesics of z = x² − y² are the shortest, since its curvature is negative."""

    def rates(_, s):
        pull = -4 * (s[2] ** 2 - s[3] ** 2) / (1 + 4 * s[0] ** 2 + 4 * s[1] ** 2)
        return [s[2], s[3], pull * s[0], -pull * s[1]]

    turns, start = np.arange(12) * 0.53, [0.1, -0.05]
    ends = [solve_ivp(rates, (0, 0.7), [*start, np.cos(t), np.sin(t)], rtol=1e-10).y[:2, -1] for t in turns]
    truth = 0.7 * np.sqrt(1 + (0.2 * np.cos(turns) + 0.1 * np.sin(turns)) ** 2)
    x, y = np.vstack([start, ends, square(4000)]).T
    found = SampledManifold(np.stack([x, y, x * x - y * y], 1)).distances(0, range(1, 13))
    assert abs(errors(found, truth)).mean() < 5e-5


def test_close_sheets_give_no_short_cut():
    t, across = 3 * math.pi + 1.5 * math.pi * square(3000)[:, 0], 6 * square(3000)[:, 1]
    cloud = SampledManifold(np.stack([t * np.cos(t), 6 * across, t * np.sin(t)], 1) / 6)
    flat = np.stack([(t * np.hypot(1, t) + np.arcsinh(t)) / 12, across], 1)
    misses = errors(cloud.distances([0, 1, 2]), np.linalg.norm(flat[:3, None] - flat, axis=2))
    assert misses.min() > -1e-3
    assert abs(misses).mean() < 5e-5


def test_any_dimension_in_any_space():
    t = np.random.default_rng(0).permutation(np.linspace(0, 9, 400))
    helix = SampledManifold(np.stack([np.cos(t), np.sin(t), 0.75 * t], 1))
    assert abs(errors(helix.distances(0), 1.25 * abs(t - t[0]))).max() < 1e-4
    assert length(helix.path(0, 1)) == pytest.approx(1.25 * abs(t[1] - t[0]), rel=1e-3)
    points, axes = ball(2500, 3), np.linalg.qr(np.random.default_rng(1).normal(size=(9, 4)))[0]
    assert (
        abs(errors(SampledManifold(points @ axes.T).distances([0]), angles(points[:1], points))).mean() < 1e-3
    )


def test_noise_does_not_lengthen_paths():
    points = ball(3000) * (1 + 0.02 * np.random.default_rng(1).normal(size=(3000, 1)))
    misses = errors(SampledManifold(points).distances([0, 1]), angles(ball(2), ball(3000)))
    assert abs(misses).mean() < 5e-3


def test_paths_go_round_a_hole():
    points = np.vstack([[[-0.8, 0.0], [0.8, 0.0]], square(4000)])
    cloud = SampledManifold(points[np.hypot(*points.T) > 0.5])
    truth = 2 * math.sqrt(0.8**2 - 0.5**2) + math.asin(0.5 / 0.8)
    assert cloud.distances(0, 1) == pytest.approx(truth, rel=0.015)
    assert length(cloud.path(0, 1)) == pytest.approx(truth, rel=0.015)
    assert cloud.path(0, 1).norm(dim=1).min() > 0.44


def test_creases_cost_no_more_than_their_rounding():
    """Three faces of a box, whose frames are at right angles."""
    u, v = (square(4000) * [1.5, 0.5]).T
    cloud = SampledManifold(np.stack([u.clip(-0.5, 0.5), v, (abs(u) - 0.5).clip(0)], 1))
    truth = np.hypot(u[:20, None] - u, v[:20, None] - v)
    assert abs(cloud.distances(range(20)).numpy() - truth).max() < 0.08


def test_a_path_follows_its_great_circle(sphere):
    for end in range(1, 6):
        path, (a, b) = sphere.path(0, end), sphere.points[[0, end]]
        assert_close(path[[0, -1]], sphere.points[[0, end]])
        assert length(path) == pytest.approx(math.acos(a @ b), rel=5e-4)
        assert (path.norm(dim=1) - 1).abs().max() < 1e-3
        assert (path @ Sphere(2).project(torch.linalg.cross(a, b))).abs().max() < 0.01
    assert sphere.path(4, 4).shape == (1, 3)


def test_places_between_the_points(sphere):
    x = torch.from_numpy(ball(8, seed=1))
    matrix = sphere.distance_matrix(x)
    assert_close(matrix, matrix.T, rtol=0, atol=0)
    assert not matrix.diagonal().any()
    # Off the points, the error is of the order of the squared spacing, 4π / 3000.
    assert abs(matrix.numpy() - angles(x.numpy(), x.numpy())).max() < 4e-3
    assert_close(sphere.log(x[1:], x[0]), Sphere(2).log(x[1:], x[0]), rtol=0, atol=0.03)
    assert_close(sphere.distance(x[0], x), Sphere(2).distance(x[0], x), rtol=0, atol=4e-3)
    v = Sphere(2).log(x[1:], x[0])
    assert_close(sphere.exp(x[1:], v), x[:1].expand(7, 3), rtol=0, atol=0.02)


def test_repeats_pieces_units_and_dtype():
    one = ball(500)
    cloud = SampledManifold(torch.from_numpy(1e4 * np.vstack([one, one[:50], one + 4])).float())
    found = cloud.distances(500)
    assert found.dtype == cloud.path(0, 1).dtype == torch.float32
    assert_close(found[500:550], found[:50])
    assert abs(errors(found[None, :500], 1e4 * angles(one[:1], one))).mean() < 1e-3
    assert found[550:].isinf().all()
    with pytest.raises(InputError, match="different pieces"):
        cloud.path(0, -1)


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        (3000, "no point 3000"),
        (1.0, "as integers"),
        ([2.0, 0, 0], "not on"),
        ([], "no places"),
        (True, "whole"),
    ],
)
def test_bad_places_are_refused(sphere, where, cause):
    with pytest.raises(InputError, match=cause):
        sphere.distances(where)


def test_a_vast_matrix_is_refused_at_once(sphere):
    with pytest.raises(InputError, match="name fewer"):
        sphere.distance_matrix(np.zeros(20_000, int))


def warped(count, seed):
    x, y, z = (ball(count, seed=seed) * [1, 0.7, 0.5]).T
    return np.stack([x, y * (1 + 0.25 * x) + 0.25 * x * x, z * (1 + 0.3 * y) + 0.3 * x * y + 0.15 * x * x], 1)


@pytest.mark.parametrize("known", [30, 12])
def test_the_embedding_finds_the_nodes_again(known):
    """Their distances come from another cloud, and only the nearest may be known."""
    nodes = warped(30, 1)
    given = SampledManifold(warped(2000, 1)).distance_matrix(range(30)).numpy()
    given[given > np.sort(given)[:, [known - 1]]] = np.nan
    found = SampledManifold(warped(1000, 2)).embed(given)
    assert np.linalg.norm(found.numpy() - nodes, axis=1).mean() < 0.02


def test_distances_that_cannot_be_met_give_a_warning():
    with pytest.warns(UserWarning, match="units"):
        SampledManifold(ball(100)).embed(1000 * angles(ball(4), ball(4)))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (np.zeros((2, 3)), "square"),
        (np.zeros((2001, 2001)), "at most 2000"),
        ([[0, -1], [-1, 0]], "negative"),
        ([[1, 0.5], [0.5, 1]], "similarities"),
        ([[0, 1], [0, 0]], "differs by direction"),
        ([[0, 1, math.nan], [1, 0, math.nan], [math.nan, math.nan, 0]], "no chain"),
    ],
)
def test_bad_graphs_are_refused(sphere, given, cause):
    with pytest.raises(InputError, match=cause):
        sphere.embed(given)


@pytest.mark.parametrize("step", [None, 0.02, 0.25])
def test_energies_on_a_sampled_sphere_match_their_closed_forms(sphere, step):
    """The height z has the Hessian −z·g, and the identity is totally geodesic."""
    x = torch.from_numpy(ball(200, seed=1))
    height, squared = (lambda p: p[:, 2:]), x[:, 2] ** 2
    assert_close(eells_energy(height, x, sphere, Euclidean(1), step=step), 2 * squared, rtol=0.05, atol=2e-3)
    tension = biharmonic_energy(height, x, sphere, Euclidean(1), step=step)
    assert_close(tension, 4 * squared, rtol=0.05, atol=4e-3)
    assert EnergyLoss(sphere, Sphere(2), step=step)(Sphere(2).project, x) < 1e-3
    assert EnergyLoss(sphere, Sphere(2), "harmonic", step=step)(Sphere(2).project, x).item() == pytest.approx(
        2, 0.03
    )


def test_the_energy_has_gradients(sphere):
    scale = torch.ones((), requires_grad=True)
    EnergyLoss(sphere, Euclidean(1))(lambda p: scale * p[:, 2:], sphere.points.float()).backward()
    assert scale.grad == pytest.approx(4 / 3, rel=0.05)
