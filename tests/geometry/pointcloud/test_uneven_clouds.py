"""Scan lines and near-repeats, against the closed forms of the surfaces that they sample."""

import numpy as np
import pytest

from shapezoo.geometry import InputError
from shapezoo.geometry.pointcloud import SampledManifold

SPHERE, SQUARE = np.repeat([0, 2, 6], [1, 3, 5]), np.pi**2 * np.array([0, 1, 1, 2, 4, 4])


def grid(*axes):
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(axes))


def rings(radii, heights, count):
    row, turn = grid(np.arange(len(heights)), np.arange(count) * 2 * np.pi / count).T
    radius, height = (np.broadcast_to(x, len(heights))[row.astype(int)] for x in (radii, heights))
    return np.column_stack([radius * np.cos(turn), radius * np.sin(turn), height])


def globe(lines, count, poles=False):
    down = np.linspace(0, np.pi, lines) if poles else (np.arange(lines) + 0.5) * np.pi / lines
    return rings(np.sin(down), np.cos(down), count)


def helix(pitch, turns, count=1500):
    t = np.linspace(0, 2 * np.pi * turns, count)
    return np.column_stack([np.cos(t), np.sin(t), pitch * t / (2 * np.pi)])


def unit(points):
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def ball(count):
    return unit(np.random.default_rng(0).normal(size=(count, 3)))


def jittered(points, size):
    return points + size * np.random.default_rng(1).normal(size=points.shape)


def check_sphere(points, spectral, mean, worst):
    cloud, source = SampledManifold(points), len(points) // 3
    assert (cloud.dimension, int(cloud.pieces.max())) == (2, 0)
    assert cloud.spectrum(9).values.numpy() == pytest.approx(SPHERE, rel=spectral, abs=1e-6)
    truth = np.arccos((unit(points) @ unit(points)[source]).clip(-1, 1))
    errors = abs(cloud.distances(source).numpy() - truth)[truth > 0.5] / truth[truth > 0.5]
    assert errors.mean() < mean
    assert errors.max() < worst


@pytest.mark.parametrize(
    ("points", "spectral", "mean", "worst"),
    [
        (globe(16, 120), 2e-3, 5e-4, 0.01),
        (np.random.default_rng(0).permutation(globe(16, 120, poles=True)), 2e-3, 1e-3, 0.01),
        (jittered(globe(16, 120, poles=True), 1e-3), 0.02, 1e-3, 0.01),
        (jittered(globe(16, 300), 0.015), 0.04, 0.01, 0.06),
        (
            rings(np.sqrt(1 - np.linspace(-0.97, 0.97, 20) ** 2), np.linspace(-0.97, 0.97, 20), 300),
            0.02,
            1e-3,
            0.02,
        ),
    ],
    ids=["grid", "shuffled", "blurred poles", "noisy", "contours"],
)
def test_scan_lines_give_the_sphere(points, spectral, mean, worst):
    check_sphere(points, spectral, mean, worst)


def test_every_result_reaches_the_points_between_those_kept():
    points = globe(16, 120)
    cloud, z = SampledManifold(points), points[:, 2]
    weights, modes = cloud.weights.numpy(), cloud.spectrum(4).modes.numpy()
    assert weights.sum() == pytest.approx(4 * np.pi, rel=0.01)
    assert modes.T * weights @ modes == pytest.approx(np.eye(4), abs=0.01)
    assert abs(points @ np.linalg.lstsq(points, modes[:, 1:])[0] - modes[:, 1:]).max() < 5e-3
    assert abs(cloud.tangents().numpy() @ points[..., None]).max() < 0.02
    assert abs(cloud.gradient(z).numpy() - ([0, 0, 1] - z[:, None] * points)).max() < 0.01
    assert abs(cloud.laplacian(z).numpy() - 2 * z).max() < 0.03
    for start, end in (841, 1502), (841, 842), (843, 842):
        path, angle = cloud.path(start, end).numpy(), np.arccos(points[start] @ points[end])
        assert (path[[0, -1]] == points[[start, end]]).all()
        assert np.linalg.norm(np.diff(path, axis=0), axis=1).sum() == pytest.approx(angle, rel=0.01)
        assert cloud.distances(start, [start, end]).numpy() == pytest.approx([0, angle], rel=0.01, abs=1e-9)


@pytest.mark.parametrize(("lines", "dimension"), [(14, None), (7, None), (3, 2)])
def test_scan_lines_give_the_square(lines, dimension):
    points = grid(np.linspace(0, 1, lines), np.linspace(0, 1, 140), [0])
    cloud = SampledManifold(points, dimension)
    assert cloud.spectrum(6).values.numpy() == pytest.approx(SQUARE, rel=0.03, abs=1e-6)
    assert cloud.distances(5).numpy() == pytest.approx(np.linalg.norm(points - points[5], axis=1), abs=1e-6)
    assert cloud.weights.sum() == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize(
    ("count", "beam", "noise"),
    [(80, [0, 0, 1], 0.2), (250, [0, 0.7, 0.7], 0.2), (120, np.eye(3), 0.14), (180, [0, 0, 1], 0.5)],
    ids=["head on", "oblique", "every way", "ribbons"],
)
def test_noisy_scan_lines_give_the_square(count, beam, noise):
    """The noise is along the beam, in gaps between the lines."""
    points, beam = (
        grid(np.linspace(0, 1, 16), np.linspace(0, 1, count), [0])[:, [1, 0, 2]],
        np.atleast_2d(beam),
    )
    points += np.random.default_rng(0).normal(0, noise / 15, (len(points), len(beam))) @ beam
    cloud = SampledManifold(points)
    assert cloud.spectrum(6).values.numpy() == pytest.approx(SQUARE, rel=0.04, abs=1e-6)
    truth = np.linalg.norm((points - points[len(points) // 3])[:, :2], axis=1)
    assert cloud.distances(len(points) // 3).numpy() == pytest.approx(truth, abs=0.03)


@pytest.mark.parametrize(("lines", "count", "noise"), [(16, 200, 0.04), (9, 400, 0.02), (9, 110, 0.03)])
def test_range_noise_where_scan_lines_crowd_at_a_pole(lines, count, noise):
    points = globe(lines, count)
    check_sphere(points * np.random.default_rng(0).normal(1, noise, (len(points), 1)), 0.04, 0.012, 0.06)


def test_noisy_rings_give_the_cylinder():
    points = jittered(rings(1, np.linspace(0, 3, 12), 230), 0.035)
    truth = np.sort((grid(np.arange(5) * np.pi / 3, range(-4, 5)) ** 2).sum(1))[:9]
    assert SampledManifold(points).spectrum(9).values.numpy() == pytest.approx(truth, rel=0.025, abs=1e-6)


def test_thin_tubes_side_by_side_are_no_noisy_lines():
    turn, along = np.random.default_rng(0).random((2, 6000))
    tubes = np.c_[np.cos(2 * np.pi * turn) + 5 * (np.arange(6000) % 6), np.sin(2 * np.pi * turn), 40 * along]
    cloud = SampledManifold(tubes)
    assert (cloud.dimension, int(cloud.pieces.max()), len(cloud.cloud.points)) == (2, 5, 6000)


def test_lidar_rings_spread_with_the_range():
    points = rings(1.8 / np.tan(np.radians(np.linspace(25, 6, 12))), np.zeros(12), 400)
    near = points[:, 0] > points[0, 0]  # in plain sight of the first point
    found = SampledManifold(points).distances(0).numpy()
    assert found[near] == pytest.approx(np.linalg.norm(points - points[0], axis=1)[near], rel=0.02)


def test_separate_curves_stay_curves():
    three = SampledManifold(rings(1, [0, 0.5, 1], 200))
    assert three.spectrum(9).values.numpy() == pytest.approx([0] * 3 + [1] * 6, abs=1e-4)
    coil = SampledManifold(helix(0.6, 6))
    assert coil.distances(0, -1) == pytest.approx(6 * np.hypot(2 * np.pi, 0.6), rel=1e-4)
    circle = rings(1, [0], 80)
    many = SampledManifold(np.vstack([circle + centre for centre in 2.6 * grid(range(4), range(4), [0])]))
    assert (many.dimension, int(many.pieces.max())) == (1, 15)


@pytest.mark.parametrize(("count", "gap"), [(4, 0.4), (8, 1)])
def test_the_dimension_settles_what_is_ambiguous(count, gap):
    points = rings(1, gap * np.arange(count), 250)
    with pytest.raises(InputError, match=r"side by side.*give the dimension"):
        SampledManifold(points)
    assert SampledManifold(points, 1).pieces.max() == count - 1
    height, tube = gap * (count - 1), SampledManifold(points, 2)
    truth = np.sort((grid(np.arange(5) * np.pi / height, range(-4, 5)) ** 2).sum(1))[:6]
    assert tube.spectrum(6).values.numpy() == pytest.approx(truth, rel=0.03, abs=1e-6)
    assert tube.distances(0, -200) == pytest.approx(np.hypot(height, 0.4 * np.pi), rel=5e-3)


def test_a_tight_coil_is_ambiguous():
    points = helix(0.2, 7, 3000)
    with pytest.raises(InputError, match="give the dimension"):
        SampledManifold(points)
    assert SampledManifold(points, 1).distances(0, -1) == pytest.approx(
        7 * np.hypot(2 * np.pi, 0.2), rel=1e-4
    )
    assert SampledManifold(points, 2).distances(0, -1) == pytest.approx(1.4, rel=0.01)


def test_the_slices_of_a_solid():
    points = grid(np.linspace(0, 1, 6), *[np.linspace(0, 1, 24)] * 2)
    with pytest.raises(InputError, match="3 for a solid"):
        SampledManifold(points)
    values = SampledManifold(points, 3).spectrum(4).values.numpy()
    assert values == pytest.approx(np.pi**2 * np.array([0, 1, 1, 1]), rel=0.03, abs=1e-6)


@pytest.mark.parametrize(
    ("copies", "share", "jitter", "spectral", "mean", "worst"),
    [
        (2, 1, 1e-3, 2e-3, 3e-4, 0.01),
        (6, 1, 0.01, 5e-3, 5e-4, 0.01),
        (3, 0.2, 0.01, 5e-3, 5e-4, 0.01),
        (6, 1, 0.1, 0.02, 3e-3, 0.03),
        (3, 1, 0.2, 0.02, 5e-3, 0.03),
        (3, 0.1, 0.5, 5e-3, 1e-3, 0.03),
        (3, 1, 1, 0.08, 0.03, 0.1),  # The jitter is an eighth of the radius.
    ],
)
def test_near_repeats(copies, share, jitter, spectral, mean, worst):
    """The jitter is on each coordinate, in spacings."""
    points = ball(800)
    repeats = jittered(
        np.tile(points[: int(800 * share)], (copies - 1, 1)), jitter * np.sqrt(4 * np.pi / 800)
    )
    check_sphere(np.vstack([points, repeats]), spectral, mean, worst)


def test_other_clouds_are_left_as_they_are():
    rng = np.random.default_rng(0)
    strips = rng.random((3000, 3)) * [1, 0.06, 0] + np.arange(3000)[:, None] % 6 * [0, 0.16, 0]
    plate, circle = rng.random((2000, 3)) * [1, 1, 0.15], unit(rng.normal(size=(230, 2)))
    for points in ball(200), jittered(ball(2000), 0.02), strips, plate, circle:
        assert (SampledManifold(points).cloud.points == points).all()
