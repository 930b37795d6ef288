from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import circle, flipped, lumpy, moved, renumbered, rotation, sphere

from shapezoo.geometry import InputError, Shape, read_shape
from shapezoo.geometry.lddmm import Flow, Match, Registrar, register
from shapezoo.geometry.lddmm.checks import least_jacobian
from shapezoo.geometry.matching.resolution import at_resolution
from shapezoo.geometry.measure import sample
from shapezoo.geometry.proximity import distances_to, surface_distance
from shapezoo.geometry.remesh import subdivide

STORED = Path(__file__).with_name("format-1")


def leaf(count=120):
    """An outline that no turn or reflection maps to itself."""
    angles = torch.arange(count).double() * (2 * torch.pi / count)
    radii = 1 + 0.25 * (2 * angles).cos() + 0.2 * (3 * angles + 1).sin() + 0.1 * (5 * angles).cos()
    return Shape.polyline(radii[:, None] * torch.stack([angles.cos(), angles.sin()], 1), closed=True)


def bent(shape):
    return shape.with_points(shape.points + 0.12 * (1.5 * shape.points.roll(1, 1) + 0.5).sin())


def square(count=8):
    """A meshed domain."""
    from scipy.spatial import Delaunay

    points = torch.cartesian_prod(*[torch.linspace(-1, 1, count).double()] * 2)
    return Shape(points, Delaunay(points).simplices)


@pytest.mark.parametrize("data", ["landmarks", "varifold"])
def test_a_known_deformation_is_recovered(data):
    source = leaf()
    registrar = Registrar(source, data=data, align=False, sigma=0.4)
    # A varifold cannot see points slide, and a shortest path pushes only across the curve.
    nearest = torch.cdist(registrar.control, source.points).argmin(1)
    across = (source.points.roll(-1, 0) - source.points.roll(1, 0)).flip(1)[nearest] * torch.tensor([1, -1])
    push = torch.nn.functional.normalize(across) * (2 * registrar.control[:, :1] + 0.3).sin()
    truth = Flow(registrar.control, push * 2.5 / len(push), 0.4, steps=20)
    target = truth.deform(source)
    match = registrar(target if data == "landmarks" else flipped(renumbered(target), 0.5))
    travel = (target.points - source.points).norm(dim=1).mean()
    assert match.converged and not match.advice and travel > 0.08
    share = 0.005 if data == "landmarks" else 0.08
    assert (match.warped.points - target.points).norm(dim=1).mean() < share * travel
    assert match.distance == pytest.approx(float(truth.length), rel=share / 2)


@pytest.mark.parametrize(
    "source", [leaf(), lumpy("surface", 150).to(torch.float64)], ids=["curve", "surface"]
)
def test_the_result_is_the_same_in_millimetres_and_in_metres(source):
    target = moved(bent(source))
    mm = register(*(shape.with_points(40 * shape.points + 900) for shape in (source, target)))
    m = register(*(shape.with_points((40 * shape.points + 900) / 1000) for shape in (source, target)))
    assert mm.converged and mm.error < 0.003
    torch.testing.assert_close(m.warped.points * 1000, mm.warped.points, atol=0.02, rtol=0)
    torch.testing.assert_close(m.momenta * 1000, mm.momenta, atol=0.02, rtol=0)
    assert (m.sigma * 1000, m.distance * 1000) == pytest.approx((mm.sigma, mm.distance), rel=1e-3)


@pytest.mark.parametrize("source", [leaf(), lumpy("surface", 150)], ids=["curve", "surface"])
def test_a_rigid_motion_costs_nothing_and_a_mirror_image_is_flagged(source):
    turn = rotation(source.dim).to(source.points)
    target = source.with_points(source.points @ turn + 5)
    match = register(source, renumbered(target))
    assert match.distance < 0.01 and not match.mirrored and match.momenta.dtype == source.points.dtype
    torch.testing.assert_close(match.warped.points, target.points, atol=0.01, rtol=0)
    torch.testing.assert_close(match.aligned(target).points, source.points, atol=0.01, rtol=0)
    mirror = target.with_points(target.points.flip(1))
    kept, reflected = register(source, mirror, iterations=1), register(source, mirror, align="mirror")
    assert kept.mirrored and "other side" in kept.advice and kept.rotation.det() > 0
    assert reflected.mirrored and reflected.distance < 0.01 and not reflected.advice


@pytest.mark.parametrize("scale", [0.4, 2.5])
def test_size_is_kept_and_a_symmetric_shape_is_not_turned(scale):
    match = register(circle(60, lobes=3), circle(90, scale, lobes=3))
    assert match.converged and not match.mirrored and match.distance > 1
    torch.testing.assert_close(match.rotation, torch.eye(2).double(), atol=0.01, rtol=0)


def test_the_map_and_its_inverse_and_jacobian_agree():
    match, x = register(leaf(), moved(bent(leaf()))), torch.randn(50, 2).double()
    torch.testing.assert_close(match.inverse(match.deform(x)), x)
    truth = torch.autograd.functional.jacobian(lambda x: match.deform(x).sum(0), x).transpose(0, 1)
    torch.testing.assert_close(match.jacobian(x), truth)
    assert match.jacobian(3 * torch.rand(5000, 2).double() - 1.5).det().min() > 0.97 * match.min_jacobian > 0


def test_patches_and_landmarks_are_matched_to_their_like():
    def tagged(first):
        ring = circle(80)
        return Shape(ring.points, ring.cells, cell_fields={"tag": (torch.arange(80) - first) % 80 // 20})

    plain = register(tagged(0), tagged(4), align=False)
    torch.testing.assert_close(plain.warped.points, circle(80).points, atol=1e-3, rtol=0)
    corners, goal = circle(80).points[::20], circle(80).points[4::20]
    for settings in ({"patches": "tag"}, {"landmarks": (corners, goal)}):
        match = register(tagged(0), tagged(4), align=False, **settings)
        assert match.converged and (match.deform(corners) - goal).norm(dim=1).max() < 0.02
        assert register(tagged(0), tagged(4), **settings).distance < 0.02  # a turn does it all
    two = Shape(circle(80).points, circle(80).cells, cell_fields={"tag": torch.arange(80) // 40})
    with pytest.raises(InputError, match="patches 0, 1, and the source 0, 1, 2, 3"):
        register(tagged(0), two, patches="tag")


def test_a_domain_moves_with_its_boundary():
    source, target = square(), bent(square(11))
    with torch.inference_mode():  # as inside a trainer's prediction loop
        match = register(source, bent(square(11)), align=False)
    assert match.converged and match.warped.cells is source.cells
    assert surface_distance(match.warped.boundary(), target.boundary()) < 0.01


def test_four_long_sides_bend_and_weighted_clouds_match():
    box = Shape.polyline([[-1, -0.6], [1, -0.6], [1, 0.6], [-1, 0.6]], closed=True)
    match = register(leaf(), box)
    assert match.converged and distances_to(box, match.warped.points.numpy()).mean() < 0.015
    weights = torch.rand(200) + 0.5
    source, target = (Shape(shape.points, None, 3 * weights) for shape in (leaf(200), bent(leaf(200))))
    match = register(source, target, align=False)
    assert match.converged and (match.warped.points - target.points).norm(dim=1).mean() < 0.015


def test_a_warm_start_saves_iterations_and_a_bad_one_does_no_harm():
    registrar, target = Registrar(leaf(), align=False), bent(leaf())
    cold = registrar(target)
    warm = register(leaf(), target, align=False, control=cold.control, sigma=cold.sigma, momenta=cold.momenta)
    assert warm.iterations < cold.iterations / 2 and warm.error < 1.2 * cold.error
    torch.testing.assert_close(
        registrar(target, momenta=5 * torch.randn_like(cold.momenta)).momenta, cold.momenta
    )


def test_failure_is_never_called_success():
    unfinished = register(leaf(), bent(leaf()), iterations=1)
    assert (
        unfinished.status == "unfinished" and not unfinished.converged and "iterations" in unfinished.advice
    )
    misfit = register(circle(60), circle(200, lobes=9, depth=0.4), sigma=1.0)
    assert misfit.status == "misfit" and "sigma" in misfit.advice
    # The map is smooth, but the domain has a sliver that it turns inside out.
    box = square(2)
    points = torch.cat([box.points, torch.tensor([[-0.9, 0], [0, -1e-4], [0.9, 0], [0, 1e-4]])])
    slivers = Shape(points, torch.cat([box.cells, torch.tensor([[4, 5, 6], [4, 6, 7]])]))
    folded = register(slivers, bent(slivers), data="landmarks", align=False)
    assert folded.status == "folded" and not folded.converged


def test_a_fold_between_the_points_is_found():
    flow = Flow(torch.zeros(1, 3), torch.tensor([[1.3, 0, 0]]), 1.0, steps=1, integrator="euler")
    far = torch.full((1, 3), 5.0)
    assert least_jacobian(flow, far) == pytest.approx(1 - 1.3 * (2 / np.e) ** 0.5, abs=0.02)
    assert least_jacobian(replace(flow, steps=10, integrator="ralston"), far) > 0


def test_a_stand_in_keeps_the_size_of_a_curved_surface():
    """Half of a square of side h lies h²/6 inside the unit sphere, on average. The planes of a box meet h²/12
    outside it, and its mean, which has a weight of 0.05, is as far inside. The volume changes by three times
    the sum: 0.27 h², where the means alone would lose 0.75 h².
    """
    fine, spacings = sphere(20_000), np.array([0.25, 0.125])
    coarse = [at_resolution(fine, spacing) for spacing in spacings]
    lost = np.array([1 - float(shape.points[shape.cells].det().sum()) / (8 * np.pi) for shape in coarse])
    assert coarse[0].n_atoms < 700 and (abs(lost) < 3 * (1 / 6 - 0.95 / 1.05 / 12) * spacings**2).all()
    assert np.log2(lost[0] / lost[1]) == pytest.approx(2, abs=0.2)


def test_a_stand_in_of_a_fine_mesh_has_no_pleats():
    fine = flipped(sphere(20_000), 0.5)
    coarse = at_resolution(fine, 0.2)
    assert sample(coarse, 1).mass == pytest.approx(4 * np.pi, rel=0.015)


@pytest.mark.parametrize(
    ("target", "settings", "message"),
    [
        (circle(30, 1000), {}, "same unit"),
        (circle(30), {"sigma": 1e-4}, "same unit"),
        (circle(30), {"sigma": -1}, "sigma must be positive"),
        (circle(30), {"data": "mesh"}, "data must be one of"),
        (circle(30), {"patches": "tag"}, "no cell field 'tag'"),
        (circle(31), {"data": "landmarks"}, "31 landmarks, and the source 30"),
        (circle(30), {"momenta": np.zeros((3, 2))}, "3 momenta"),
        (circle(30).points, {}, "is a cloud, and the source a curve"),
        (sphere(30), {}, "is 3D, and the source 2D"),
        (Shape(torch.zeros(30, 2), circle(30).cells), {}, "empty"),
    ],
)
def test_bad_input_is_named(target, settings, message):
    with pytest.raises(InputError, match=message):
        register(circle(30), target, **settings)


def test_a_stored_registration_opens(tmp_path):
    stored = Match.load(STORED / "match.safetensors")
    assert stored.converged and surface_distance(stored.warped, circle(60, lobes=3, depth=0.2)) < 0.005
    stored.save(tmp_path / "again")
    assert torch.equal(Match.load(tmp_path / "again").warped.points, stored.warped.points)
    content = (tmp_path / "again").read_bytes()
    for damaged, message in (
        (content[:-9], "truncated"),
        (content[:-1] + bytes([content[-1] ^ 1]), "damaged or changed"),
        (content.replace(b'version":"1', b'version":"2'), "upgrade"),
        ((STORED / "atlas.safetensors").read_bytes(), "not a shapezoo registration"),
    ):
        (tmp_path / "bad").write_bytes(damaged)
        with pytest.raises(InputError, match=message):
            Match.load(tmp_path / "bad")


def test_the_tutorials_hippocampi_meet_with_the_defaults(real_folder):
    source, target = (
        read_shape(real_folder("hippocampus_pair") / f"{s}_13218.ply") for s in ("source", "target")
    )
    match = register(source, Shape(*subdivide(target.points.numpy(), target.cells.numpy())))
    assert match.converged and match.jacobian(source.points).det().min() > 0
    assert surface_distance(match.warped, target, 2048) < 0.0025 * torch.pdist(target.points[::3]).max()
