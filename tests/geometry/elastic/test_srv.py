import math
from itertools import pairwise, product

import numpy as np
import pytest
import torch
from helpers import circle, flipped, moved, renumbered, rotation, sphere
from scipy.linalg import svd

from shapezoo.geometry import InputError, Shape
from shapezoo.geometry.elastic import srv_align, srv_distance, srv_distances
from shapezoo.geometry.elastic.srv import resample, trace
from shapezoo.geometry.elastic.srv._lattice import LANES, MOVES, best_paths
from shapezoo.geometry.elastic.srv._warps import procrustes


def wiggly(seed, closed=True, dim=2, n=90):
    """An outline without symmetry, or two thirds of one."""
    rng, k = np.random.default_rng(seed), np.arange(1, 7)
    t = np.arange(n)[:, None] * (2 * np.pi if closed else 4) / n
    waves = [np.cos(k * t + rng.uniform(0, 7, 6)) @ (rng.uniform(0, 0.2, 6) / k**0.5) for _ in range(dim - 1)]
    return np.c_[np.c_[np.cos(t), np.sin(t)] * (1 + waves[0][:, None]), *waves[1:]]


def star(angles):
    return (1 + 0.3 * np.cos(5 * angles))[:, None] * np.c_[np.cos(angles), np.sin(angles)]


def bend(first, second):
    return Shape.polyline([[-first, 0.0], [0, 0], [0, second]])


def rectangle(width):
    return Shape.polyline([[0.0, 0], [width, 0], [width, 1 - width], [0, 1 - width]], closed=True)


def angle(a, b):
    """Between the square-root velocities of two polygons whose vertices correspond."""
    u, v = np.diff(np.asarray(a), axis=0), np.diff(np.asarray(b), axis=0)
    lu, lv = np.linalg.norm(u, axis=1), np.linalg.norm(v, axis=1)
    return math.acos(
        min(((u * v).sum(1) / np.sqrt(lu * lv + 1e-300)).sum() / np.sqrt(lu.sum() * lv.sum()), 1)
    )


def at(points, places, closed):
    points = np.r_[points, points[: int(closed)]]
    arcs = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]
    places = np.asarray(places) % 1 if closed else np.asarray(places)
    return np.stack([np.interp(places * arcs[-1], arcs, column) for column in points.T], 1)


KINDS = [(True, 2), (False, 2), (True, 3), (False, 3)]
LINE = Shape.polyline([[0.0, 0], [3, 4]])


@pytest.mark.parametrize(
    ("a", "b", "cosine"),
    [
        (LINE, Shape.polyline(circle(4000).points[:1001]), (0.5 + 1 / math.pi) ** 0.5),
        (LINE, bend(0.7, 0.3), 0.7**0.5),
        (bend(0.6, 0.4), bend(0.5, 0.5), 0.3**0.5 + 0.2**0.5),
        (bend(0.52, 0.48), bend(0.5, 0.5), 0.26**0.5 + 0.24**0.5),
        (rectangle(0.57), rectangle(0.61), (0.57 * 0.61) ** 0.5 + (0.43 * 0.39) ** 0.5),
        (bend(0.9, 0.1), bend(0.5, 0.5), 0.45**0.5 + 0.05**0.5),
        (rectangle(0.5), circle(4000), (0.5 + 1 / math.pi) ** 0.5),
        (rectangle(0.5), rectangle(0.8), 0.4**0.5 + 0.1**0.5),
    ],
)
def test_closed_forms(a, b, cosine):
    assert srv_distance(a, b) == pytest.approx(math.acos(cosine), rel=0.005)


def test_the_value_converges_with_the_resolution():
    a, b = (wiggly(seed, n=4000) for seed in (1, 2))
    coarse, fine, finest = (srv_distance(a, b, resolution=n) for n in (50, 200, 1000))
    assert abs(fine - finest) < min(0.01 * finest, abs(coarse - finest) / 3)


def test_the_lattice_agrees_with_plain_dynamic_programming():
    n, rng = 11, np.random.default_rng(0)
    u, v = (rng.normal(0.4, 1, (n + 1, 2, LANES)).astype("f4") for _ in range(2))
    low, high = (np.arange(n + 1) - 4).clip(0), (np.arange(n + 1) + 2).clip(max=n)
    scores = best_paths(u, v, low, high, np.empty((LANES, n + 1)), (0, 0))
    for lane in range(LANES):
        products, best = (u[1:, :, lane] @ v[1:, :, lane].T).clip(0), {(0, 0): 0.0}
        for i, j, (down, across) in product(range(n + 1), range(n + 1), MOVES):
            if low[i] <= j <= high[i] and (i - down, j - across) in best:
                block, times = products[i - down : i, j - across : j], np.arange(6)
                gain = np.linalg.norm(block)
                if min(down, across) > 1:
                    gain = block[times * down // 6, times * across // 6].mean() * (down * across) ** 0.5
                best[i, j] = max(best.get((i, j), 0), best[i - down, j - across] + gain)
        assert scores[lane] == pytest.approx(best[n, n], rel=1e-5)


def test_the_search_is_as_good_as_brute_force():
    """Every start, 72 rotations and all steps of up to 4 edges, with the rotations along an array axis."""
    n, turns = 20, np.exp(2j * np.pi * np.arange(72) / 72)
    a, b = wiggly(3), wiggly(4)
    u, v = (np.diff(resample(trace(curve), n).points @ [1, 1j]) for curve in (a, b))
    u, v = u / abs(u) ** 0.5, v / abs(v) ** 0.5
    starts = np.stack([np.roll(v, k) for k in range(n)], 1)[..., None] * turns
    products = (u.conj()[:, None, None, None] * starts).real
    best = np.full((n + 1, n + 1, n, len(turns)), -np.inf)
    best[0, 0], times = 0, np.arange(12)
    for i, j, down, across in product(range(1, n + 1), range(1, n + 1), range(1, 5), range(1, 5)):
        if down <= i and across <= j and math.gcd(down, across) == 1:
            gain = products[i - down + times * down // 12, j - across + times * across // 12].mean(0)
            best[i, j] = np.maximum(best[i, j], best[i - down, j - across] + gain * (down * across) ** 0.5)
    brute = math.acos(best[n, n].max())
    assert 0.8 * brute < srv_distance(a, b, resolution=n) <= brute


@pytest.mark.parametrize("rank", [0, 1, 2, 3])
def test_procrustes_never_reflects_at_any_rank(rank):
    rng, found = np.random.default_rng(rank), np.eye(3)
    for _ in range(20):
        u, v = rng.normal(size=(9, rank)) @ rng.normal(size=(rank, 3)), rng.normal(size=(9, 3))
        left, values, right = svd(v.T @ u)
        most = values @ [1, 1, np.linalg.det(left @ right)]
        assert procrustes(u, v, found, (0, 0, 0)) == pytest.approx(most, abs=1e-9)
        assert (u * (v @ found)).sum() == pytest.approx(most, abs=1e-9)
        assert np.linalg.det(found) == pytest.approx(1)
        assert np.allclose(found @ found.T, np.eye(3))


@pytest.mark.parametrize(("closed", "dim"), KINDS)
@pytest.mark.parametrize("settings", [{}, {"mirror": True}, {"directed": True}, {"rotate": False}])
def test_the_alignment_attains_the_distance(closed, dim, settings):
    for seed, (one, other) in enumerate(product((1, -1), repeat=2)):
        a = wiggly(seed, closed, dim, 400)[::one] * 7 + 100
        b = wiggly(seed + 9, closed, dim, 300)[::other] @ rotation(dim).numpy()
        found = srv_align(a, b, **settings)
        assert found.distance == srv_distance(a, b, **settings) == srv_distance(b, a, **settings)
        assert angle(found.source, found.target @ found.rotation) == pytest.approx(found.distance, abs=1e-6)
        assert angle(found.source, found.aligned) == pytest.approx(found.distance, abs=1e-6)
        steps = found.warp.diff(dim=0) * torch.tensor([1, -1 if found.reversed else 1])
        assert steps.min() > -1e-12
        assert steps.sum(0).tolist() == pytest.approx([1, 1])
        assert found.warp[0, 0] == 0 <= found.start + 1e-9 <= 1 + 2e-9
        assert np.abs(at(a, found.warp[:, 0], closed) - found.source.numpy()).max() < 7 * 0.01
        assert np.abs(at(b, found.warp[:, 1], closed) - found.target.numpy()).max() < 0.01
        assert not (found.mirrored and "mirror" not in settings)
        assert not (found.reversed and "directed" in settings)
        assert "rotate" not in settings or torch.equal(found.rotation, torch.eye(dim).double())


def test_a_known_pose_and_start_are_found():
    a, turn = wiggly(0), rotation(2)
    b = np.roll(a, 30, 0)[::-1] @ turn.numpy().T * 5
    found = srv_align(a, b)
    assert found.reversed
    assert torch.allclose(found.rotation, turn)
    assert np.allclose(at(b, [found.start], True), b[59])
    assert torch.allclose(found.aligned, found.source)


@pytest.mark.parametrize(("closed", "dim"), [*KINDS, (True, 5)])
def test_what_leaves_the_shape_alone_leaves_the_distance_alone(closed, dim):
    a, b = wiggly(5, closed, dim), wiggly(6, closed, dim)
    between = np.stack([a[:-1], 0.3 * a[:-1] + 0.7 * a[1:]], 1).reshape(-1, dim)
    same = [a @ rotation(dim).numpy() * 1e-9, a * 1e200, a[::-1], a.repeat(2, 0), np.r_[between, a[-1:]]]
    same += [np.roll(a, 17, 0), np.r_[a, a[:1]]] * closed
    assert srv_distance(a, a) == 0
    found = srv_distances([a, b], same)
    assert found[0].max() < 1e-6
    assert found[1].tolist() == pytest.approx([float(srv_distance(a, b))] * len(same), abs=1e-6)
    assert srv_distance(a + 1e7, b) == pytest.approx(float(found[1, 0]), abs=1e-4)


@pytest.mark.parametrize("closed", [True, False])
def test_cells_may_come_in_any_order(closed):
    shape = Shape.polyline(wiggly(7, closed), closed)
    soup = Shape(shape.points[shape.cells].flatten(0, 1), torch.arange(shape.cells.numel()).view(-1, 2))
    twice = Shape(shape.points, torch.cat([shape.cells, shape.cells.flip(1)]))
    stored = Shape(torch.nn.functional.pad(shape.points, (0, 1)), shape.cells)
    assert srv_distances([shape], [moved(renumbered(flipped(shape, 0.5))), soup, twice, stored]).max() < 1e-6


@pytest.mark.parametrize(("first", "second"), [(100, 100), (100, 137), (400, 100), (150, 2000)])
def test_a_resampled_turned_and_restarted_star(first, second):
    even = np.arange(second) * 2 * np.pi / second
    copy = star(even + 0.4 * np.sin(even) + 1) @ rotation(2).numpy()
    assert srv_distance(star(np.arange(first) * 2 * np.pi / first), copy) < 0.05


@pytest.mark.parametrize(("closed", "dim"), KINDS)
def test_a_mirror_image_differs_unless_asked(closed, dim):
    a = wiggly(1, closed, dim)
    image = a * [1, -1, 1][:dim]
    assert srv_distance(a, image) > 0.1
    assert srv_distance(a, image, mirror=True) < 1e-6
    assert srv_align(a, image, mirror=True).mirrored


def test_a_plane_curve_stored_in_3d_is_not_turned_over():
    a, b = wiggly(1), wiggly(1) * [1, -1]
    stored = [np.c_[curve, 0 * curve[:, 0]] for curve in (a, b)]
    assert srv_distances([*stored, wiggly(1, dim=3)])[0, 1] == pytest.approx(srv_distance(a, b))
    assert srv_align(*stored).rotation[2].tolist() == [0, 0, 1]


def test_direction_and_rotation_count_when_asked():
    a = wiggly(9, closed=False)
    assert srv_distance(a, a[::-1], directed=True) > 0.2
    assert srv_distance(LINE, Shape.polyline([[0, 0], [1, 0]]), rotate=False) == pytest.approx(math.acos(0.6))
    back = Shape.polyline([[3, 4], [0, 0]])
    found = srv_align(LINE, back, rotate=False, directed=True)
    assert found.distance == pytest.approx(math.pi / 2) == angle(found.source, found.target)


def test_a_figure_of_eight_has_no_inside_to_go_by():
    t = np.arange(200) * np.pi / 100
    a, b = (np.c_[np.cos(t) + 0.3 * np.sin(t), np.sin(2 * t) * (1 + k * np.cos(t))] for k in (0.01, -0.01))
    assert srv_distance(a, b) < 0.05


def test_a_small_loop_leaves_an_outline_its_inside():
    looped = [[0, 0], [9, 0], [9, 9], [4, 9], [4, 10], [5, 10], [5, 8], [0, 8]]
    assert resample(trace(looped, closed=True)).oriented


@pytest.mark.parametrize("resolution", [8, 13, 65, 129])
def test_tangles_and_ties_give_a_true_alignment(resolution):
    rng = np.random.default_rng(resolution)
    for k in range(20):
        a, b = rng.integers(0, 3, (30, 2)) * [1, k % 3 > 0], rng.normal(size=(300, 2)).cumsum(0)
        settings = {"resolution": resolution, "closed": k % 2, "mirror": k % 4 > 1}
        found = srv_align(a, b, **settings)
        assert angle(found.source, found.aligned) == pytest.approx(found.distance, abs=1e-6)
        assert found.warp.diff(dim=0).abs().sum(0).tolist() == pytest.approx([1, 1])
        assert srv_distance(a, a, **settings) == 0


@pytest.mark.parametrize(("count", "noise"), [(2000, 0.003), (200_000, 0.003), (200_000, 0.02)])
def test_dense_noise_is_not_shape(count, noise):
    clean = wiggly(1, n=count)
    noisy = clean + noise * np.random.default_rng(0).normal(size=clean.shape) * (clean[:, :1] > -0.5)
    assert srv_distance(clean, noisy) < 0.08
    assert srv_distance(clean, (clean * 150).round()) < 0.08


def coil(turns):
    t = np.linspace(0, 2 * np.pi * turns, 3000)
    return np.c_[np.cos(t), np.sin(t), t / 6]


@pytest.mark.parametrize(("turns", "resolution"), [(1, 120), (3, 120), (10, 120), (60, 1000)])
def test_a_line_is_laid_across_a_coil(turns, resolution):
    """Along its axis is a local optimum, at 1.41. A line of direction e gives √mean (e·tangent)₊²."""
    tilts, t = np.linspace(0, np.pi / 2, 200)[:, None], np.arange(200) * np.pi / 100
    products = (np.sin(tilts) * np.cos(t) + np.cos(tilts) / 6).clip(0) / math.hypot(1, 1 / 6)
    exact = math.acos(np.square(products).mean(1).max() ** 0.5)
    assert srv_distance(coil(turns), np.eye(3)[:2], resolution=resolution) == pytest.approx(exact, rel=0.005)


def test_a_coil_of_four_samples_a_turn_is_searched_on_them_all():
    """With the opposite pitch, each tangent differs by 2 atan(1/6) = 0.33."""
    assert srv_distance(coil(30), coil(30) * [1, -1, 1]) < 0.4


def test_a_coil_that_the_samples_would_miss_is_refused_and_noise_is_not():
    with pytest.raises(InputError, match=r"second curve: the curve winds .* raise `resolution`"):
        srv_distance(coil(1), coil(60))
    noisy = wiggly(1, False, n=5000) + 0.003 * np.random.default_rng(0).normal(size=(5000, 2))
    assert srv_distance(noisy, wiggly(1, False)) < 0.1


def test_the_triangle_inequality():
    d = srv_distances([wiggly(seed) for seed in range(12)])
    assert (d[:, None] <= d[:, :, None] + d[None] + 1e-9).all()
    assert d.median() > 0.2


def test_every_form_of_the_batch_agrees(monkeypatch):
    curves = [wiggly(seed) for seed in range(5)]
    single = torch.stack([torch.stack([srv_distance(a, b) for b in curves]) for a in curves])
    monkeypatch.setattr("shapezoo.geometry.elastic.srv.distances._ROUND", 4)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert torch.equal(srv_distances(np.stack(curves)), single)
    assert torch.equal(srv_distances(curves[:2], curves[2:]), single[:2, 2:])
    assert torch.equal(srv_distances(curves, curves[3:], [[[4, 0], [0, 1]]]), single[[[4, 0]], [[3, 4]]])
    assert srv_distances(curves, pairs=[]).shape == (0,)
    assert srv_distances(torch.tensor(np.stack(curves)).float().requires_grad_()).dtype == torch.float32


@pytest.mark.parametrize(("closed", "dim"), KINDS)
def test_the_geodesic_is_even_and_stays_closed(closed, dim):
    found = srv_align(wiggly(10, closed, dim), wiggly(11, closed, dim) * 3)
    path = found.geodesic(6)
    assert torch.allclose(path[0], found.source)
    assert torch.allclose(path[-1], found.aligned)
    steps = [angle(a, b) for a, b in pairwise(path)]
    assert steps == pytest.approx([found.distance / 5] * 5, rel=0.02 if closed else 1e-5)
    assert torch.equal(path[:, 0], path[:, -1]) == closed


ARC, LOOP = wiggly(0, closed=False), wiggly(0)


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        (np.ones((50, 2)), LOOP, "first curve: the curve has zero length"),
        (LOOP, Shape(LOOP, [[3, 3]]), "second curve: the curve has zero length"),
        (LOOP, ARC, "the second curve is open and the first curve is closed"),
        (LOOP, np.where(np.arange(90)[:, None] == 4, np.nan, LOOP), "point 4 .* is not finite"),
        (LOOP, Shape(LOOP, [[0, 1], [1, 2], [1, 3]]), "branches .* 3 segments"),
        (LOOP, Shape(LOOP, [[0, 1], [2, 3]]), "in 2 pieces"),
        (LOOP, sphere(), "is a surface"),
        (LOOP, wiggly(0, dim=3), "mixed dimensions"),
        (LOOP, LOOP.T, "a point in each row"),
        (LOOP, LOOP[::3].T, "transpose"),
        (LOOP, np.random.default_rng(0).permutation(wiggly(0, n=900)), "look like a cloud"),
        (LOOP, np.zeros((0, 2)), "empty"),
    ],
)
def test_bad_curves_are_named(a, b, cause):
    with pytest.raises(InputError, match=cause):
        srv_distance(a, b)


def test_the_guess_can_be_overruled():
    assert srv_distance(LOOP, ARC, closed=True) == srv_distance(LOOP, Shape.polyline(ARC, closed=True))
    assert srv_distance(LOOP, ARC, closed=False) == srv_distance(Shape.polyline(LOOP), ARC)


@pytest.mark.parametrize(
    "bad",
    [{"resolution": 4}, {"resolution": 10**6}, {"closed": "no"}, {"pairs": [[0, 2]]}, {"pairs": [[0, -1]]}],
)
def test_bad_settings_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        srv_distances([LOOP, LOOP], **bad)
