from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import circle, moved
from scipy.optimize import minimize

from shapezoo.geometry import InputError, Shape
from shapezoo.geometry.lddmm import (
    LDDMM,
    Anchored,
    Atlas,
    Registrar,
    build_atlas,
    pair_distances,
    transfer_motion,
)
from shapezoo.geometry.proximity import distances_to, surface_distance
from shapezoo.geometry.remesh import subdivide


def oval(stretch, count=60, wide=1.0):
    ring = circle(count, lobes=3, depth=0.15)
    return ring.with_points(ring.points * torch.tensor([1.3 + stretch, wide]))


def least_distance(shape, other):
    """Over the rigid motions near the given pose."""

    def distance(motion):
        cos, sin = np.cos(motion[0]), np.sin(motion[0])
        points = other.points.double().numpy() @ [[cos, sin], [-sin, cos]] + motion[1:]
        return surface_distance(shape, other.with_points(points))

    simplex = 0.005 * np.eye(4, 3, -1)
    return minimize(
        distance, simplex[0], method="Nelder-Mead", options={"initial_simplex": simplex, "maxfev": 60}
    ).fun


@pytest.fixture
def landmarks():
    control = torch.randn(7, 2).double()
    return (
        LDDMM(1.0, data="landmarks", align=False),
        Anchored(Shape(control), control),
        0.3 * torch.randn(3, 7, 2).double(),
    )


def test_transport_keeps_norms_and_angles_and_the_geodesics_own_velocity(landmarks):
    space, x, w = landmarks
    carried, end = space.transport(x, w[0], w), space.exp(x, w[0])
    assert (carried - w).norm() > 0.1
    before, after = space.inner(x, w[:, None], w), space.inner(end, carried[:, None], carried)
    torch.testing.assert_close(after, before, atol=1e-4, rtol=0)
    torch.testing.assert_close(carried[0], space.flow(x, w[0]).at(1.0).momenta)


def test_transport_is_levi_civitas(landmarks):
    """Norms alone would allow any twist, so this solves the equation with Christoffel's symbols."""
    from scipy.integrate import solve_ivp

    space, x, w = landmarks

    def metric(q):
        q = q.view(7, 2)
        return torch.kron(
            (q[:, None] - q).square().sum(2).neg().exp().inverse().contiguous(), torch.eye(2).double()
        )

    def slopes(_, flat):
        q, v, u = torch.tensor(flat).view(3, 14)
        d = torch.func.jacrev(metric)(q)
        symbols = torch.einsum("kl,lij->kij", metric(q).inverse(), d + d.mT - d.permute(2, 0, 1)) / 2
        return torch.cat([v, -symbols @ v @ v, -symbols @ v @ u]).numpy()

    velocities = w[:2].flatten(1) @ metric(x.control).inverse()
    start = torch.cat([x.control.flatten(), *velocities])
    q, _, u = torch.tensor(solve_ivp(slopes, (0, 1), start, rtol=1e-6, atol=1e-8).y[:, -1]).view(3, 14)
    torch.testing.assert_close(space.transport(x, w[0], w[1]).flatten(), metric(q) @ u, atol=1e-3, rtol=0)


def test_log_undoes_exp_and_refuses_what_it_cannot_reach(landmarks):
    space, x, w = landmarks
    found = space.log(x, [space.exp(x, v) for v in w])
    assert (space.inner(x, found - w, found - w) < 1e-4 * space.inner(x, w, w)).all()
    space = LDDMM(1.0)
    with pytest.raises(InputError, match="cannot be registered"):
        space.log(space.anchor(circle(40)), circle(200, lobes=9, depth=0.4))


def test_one_landmark_moves_in_a_straight_line_at_the_euclidean_distance():
    """Landmarks far apart do not feel each other."""
    points, steps = torch.tensor([[0, 0], [9, 0], [0, 9.0]]), torch.tensor([[0.6, 0], [0, 0.8], [0, 0]])
    space = LDDMM(1.0, data="landmarks", align=False)
    assert space.distance(space.anchor(Shape(points)), Shape(points + steps)) == pytest.approx(1, rel=1e-3)


def test_motion_is_transferred():
    frames = [oval(stretch, count) for stretch, count in ((0, 60), (0.1, 70), (0.25, 50))]
    turn = torch.tensor([[0.0, 1], [-1, 0]]).double()
    truths = [
        shape.with_points(shape.points @ turn + 7) for shape in (oval(s, 90, 0.85) for s in (0, 0.1, 0.25))
    ]
    found = transfer_motion(frames, truths[0])
    assert found[0] is truths[0] and found[2].cells is truths[0].cells
    for shape, truth in zip(found[1:], truths[1:], strict=True):
        assert surface_distance(shape, truth) < 0.15 * surface_distance(truths[0], truth)


def test_a_motion_along_the_geodesic_to_the_other_shape_goes_on_along_it():
    """A geodesic's velocity is parallel, so the truth is known exactly."""
    space = LDDMM(0.5, align=False)
    x = space.anchor(oval(0, 200))
    v = space.log(x, oval(0.3, 200))
    frame, other, truth = (space.exp(x, time * v).shape for time in (0.4, 0.6, 1.0))
    _, found = transfer_motion([x.shape, frame], other, sigma=0.5, align=False)
    assert surface_distance(found, truth) < 0.02 * surface_distance(other, truth)


def test_the_vertices_of_a_coarse_polygon_add_no_length():
    coarse = oval(0)
    fine = Shape(*subdivide(*subdivide(coarse.points.numpy(), coarse.cells.numpy())))
    _, lengths = pair_distances([coarse, fine, oval(0.1)], align=False)
    assert lengths[0, 1] < 0.05 * lengths[0, 2]


def test_the_offset_of_a_tight_cohort_is_not_flattered():
    """Landmarks far apart move as in flat space: the mean step is 2, and the mean squared step 5."""
    points, step = torch.tensor([[0, 0], [9, 0], [0, 9.0]]).double(), torch.eye(3, 2) * 0.02
    shapes = [Shape(points + k * step) for k in (1, 3)]
    atlas = build_atlas(shapes, Shape(points), rounds=0, data="landmarks", align=False, sigma=1.0)
    assert atlas.offset == pytest.approx(2 / 5**0.5, rel=1e-3)


def test_shapes_in_another_unit_do_not_change_the_kernel_of_the_rest():
    shapes = [oval(0), oval(0.05), oval(0.1)]
    clean, mixed = (build_atlas(shapes + more, oval(0), rounds=0) for more in ([], [circle(40, 500)] * 2))
    assert list(mixed.failures) == ["3", "4"] and torch.equal(mixed.momenta, clean.momenta)


def test_an_atlas_finds_the_mean_the_mode_and_the_trend_of_a_family():
    stretches = np.array([-0.2, -0.15, -0.1, 0.15, 0.3])
    shapes = [moved(oval(stretch, 50 + 7 * k)) for k, stretch in enumerate(stretches)]
    atlas = build_atlas([*shapes, circle(40, 500), Shape(torch.rand(9, 2))], oval(0.2, 80))
    assert (
        atlas.names == list("01234")
        and list(atlas.failures) == ["5", "6"]
        and "same unit" in atlas.failures["5"]
    )
    posed = Registrar(atlas.template).posed  # a mean has no pose of its own
    assert atlas.offset < 0.05 and least_distance(atlas.template, posed(oval(0))[0]) < 0.005
    assert atlas.points.shape == (5, 80, 2) and atlas.pca.variances[0] > 0.97 * atlas.pca.variances.sum()
    assert abs(np.corrcoef(atlas.pca.scores[:, 0], stretches)[0, 1]) > 0.995
    trend = atlas.regress(1000 + stretches)
    assert trend.r2 > 0.97 and surface_distance(trend(1000.22), posed(oval(0.22))[0]) < 0.01
    names, exact = pair_distances(shapes[::2], sigma=atlas.space.sigma)
    assert names == list("012")
    torch.testing.assert_close(atlas.distances()[::2, ::2], exact, rtol=0.08, atol=0)


def test_equal_shapes_make_an_atlas_without_modes():
    atlas = build_atlas([oval(0)] * 3, oval(0), rounds=1)
    assert atlas.offset == 0 and torch.equal(atlas.template.points, oval(0).points)
    # The default template is remeshed, and so cuts each corner by at most half an edge times half its angle.
    atlas, corners = build_atlas([oval(0)] * 3, rounds=1), oval(0).points
    sides = torch.view_as_complex(corners.roll(-1, 0) - corners)
    cut = sides.abs().sum() / 400 * (sides / sides.roll(1)).angle().abs().max() / 4
    assert distances_to(oval(0), atlas.template.points.numpy()).max() < cut
    assert not atlas.distances().any() and atlas.pca.scores.shape == (3, 0)


def test_a_stored_atlas_opens(tmp_path):
    atlas = Atlas.load(Path(__file__).with_name("format-1") / "atlas.safetensors")
    atlas.save(tmp_path / "again")
    again = Atlas.load(tmp_path / "again")
    assert again.names == list("012") and "same unit" in again.failures["3"]
    for match, depth in zip(again.matches.values(), (0.1, 0.2, 0.3), strict=True):
        assert surface_distance(match.warped, circle(60, lobes=3, depth=depth)) < 0.005
