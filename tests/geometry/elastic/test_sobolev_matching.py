"""Matching without correspondence, awkward meshes, and what is refused."""

import pickle

import numpy as np
import pytest
import torch
from helpers import circle, flipped, lumpy, moved, renumbered, sphere

from shapezoo.geometry import InputError, Shape, read_shape
from shapezoo.geometry.elastic import Sobolev
from shapezoo.geometry.elastic.match import ElasticMatch
from shapezoo.geometry.elastic.sobolev import creases
from shapezoo.geometry.elastic.sobolev.folds import folds
from shapezoo.geometry.matching.misfit import diameter
from shapezoo.geometry.proximity import surface_distance

BALL, RING = sphere(60), circle(40, lobes=3, depth=0.15)


def bent(shape):
    return shape.with_points(shape.points + 0.12 * (1.3 * shape.points.flip(1)).sin())


def gap(match, target):
    return surface_distance(match.warped, target) / diameter(target)


@pytest.mark.parametrize(("kind", "count"), [("curve", 70), ("surface", 200)])
def test_any_mesh_and_pose(kind, count, tmp_path):
    source, target = lumpy(kind, count), moved(renumbered(flipped(bent(lumpy(kind, count + 50)), 0.5)))
    space = pickle.loads(pickle.dumps(Sobolev().fitted(source)))
    match = space.match(source, target)
    assert match.converged and gap(match, target) < 0.004
    assert match.velocity.dtype == match.path.dtype == torch.float32 and match.path[0].equal(source.points)
    # The known correspondence is one of the ways there, and the best is not far from it.
    known = Sobolev(space.weights, data="landmarks").distance(source, bent(source))
    assert 0.7 * known < match.distance < 1.02 * known
    assert (space.exp(source, match.velocity).points - match.path[-1]).abs().max() < 1e-3

    warm = space.match(source, target, match.velocity)
    assert warm.iterations < match.iterations and warm.distance == pytest.approx(match.distance, rel=0.02)
    assert space.match(source, target, torch.randn_like(source.points)).distance == match.distance
    match.save(tmp_path / "match.safetensors")
    stored = ElasticMatch.load(tmp_path / "match.safetensors")
    assert stored.space.settings == space.settings and stored.warped.points.equal(match.warped.points)


def test_a_circle_grows_without_sliding():
    source, space = circle(60), Sobolev(align=False)
    match = space.match(source, circle(97, 2.5))
    known = Sobolev(space.weights, data="landmarks").distance(source, circle(60, 2.5))
    assert match.distance == pytest.approx(known.item(), rel=3e-3)
    assert (match.warped.points - 2.5 * source.points).abs().max() < 0.02


def test_neither_unit_nor_place_nor_a_factor_of_the_weights_counts():
    source, target = RING, bent(circle(55, lobes=3))
    match = Sobolev().match(source, target)
    far = Sobolev().match(*(shape.with_points(shape.points * 1e-4 + 3) for shape in (source, target)))
    heavy = Sobolev(100 * np.array(match.space.weights)).match(source, target)
    assert [far.distance * 1e4, heavy.distance / 10] == pytest.approx([match.distance] * 2, rel=0.01)


def test_the_settings_act():
    source, target = lumpy("curve", 50), bent(lumpy("curve", 60))
    match = Sobolev().match(source, target)
    for looser in (Sobolev(stiffness=100), Sobolev(data_sigma=0.3)):
        found = looser.match(source, target)
        assert found.distance < match.distance and found.error > match.error
    assert Sobolev(iterations=1).match(source, target).status == "unfinished"
    assert Sobolev(stiffness=1e4).match(circle(40), circle(40, lobes=5)).status == "misfit"
    image = source.with_points(source.points * torch.tensor([1, -1]))
    reflected = Sobolev(align="mirror").match(source, image)
    assert reflected.mirrored and reflected.distance < 0.01


def test_the_hippocampus_pair(real_folder):
    """The target has a two-sided flap, on an edge of four triangles."""
    source, target = (
        read_shape(real_folder("hippocampus_pair") / f"{side}_3304.ply") for side in ("source", "target")
    )
    match = Sobolev().match(source, target)
    assert match.converged and gap(match, target) < 0.005


@pytest.mark.parametrize("shape", [RING, BALL], ids=["curve", "surface"])
def test_seams_repeats_and_stray_points_keep_their_numbers(shape):
    corners, space = shape.cells.flatten(), Sobolev(data="landmarks")
    cells = torch.arange(len(corners)).view(shape.cells.shape)
    soup = Shape(
        torch.cat([shape.points[corners], shape.points[:1] + 1e-3]), torch.cat([cells, cells[:3].flip(1)])
    )
    clean, match = space.match(shape, bent(shape)), space.match(soup, bent(soup))
    assert match.distance == pytest.approx(clean.distance, rel=1e-6)
    torch.testing.assert_close(match.velocity, clean.velocity[[*corners, 0]], atol=1e-5, rtol=0)


@pytest.mark.parametrize("shape", [RING, BALL], ids=["curve", "surface"])
def test_cells_of_no_size(shape):
    points = shape.points.clone()
    points[shape.cells[0, 0]] = points[shape.cells[0, 1]]
    points[shape.cells[20, 0]] = points[shape.cells[20, 1:]].mean(0)
    source = shape.with_points(points)
    match = Sobolev().match(source, bent(source))
    assert match.converged and gap(match, bent(source)) < 0.004
    assert (match.space.exp(source, match.velocity).points - match.path[-1]).abs().max() < 2e-3


def test_folds_are_seen():
    def path(end):
        return BALL.points.lerp(end, torch.linspace(0, 1, 9).double()[:, None, None]).numpy()

    (a, b, c), cells = BALL.cells[30].tolist(), BALL.cells.numpy()
    assert not folds(path(0.05 * bent(BALL).points), cells)
    for share in (1, 1.5):  # a corner moves onto the far side, and past it
        end = BALL.points.clone()
        end[a] = end[a].lerp(end[[b, c]].mean(0), share)
        assert folds(path(end), cells)


def _joined(first, second):
    return Shape(
        torch.cat([first.points, second.points]), torch.cat([first.cells, second.cells + len(first.points)])
    )


FIN = Shape(
    torch.cat([BALL.points, 2 * BALL.points[:1]]), [*BALL.cells.tolist(), [*BALL.cells[0, :2].tolist(), 60]]
)
CAP = Shape(BALL.points, BALL.cells[BALL.points[BALL.cells].mean(1)[:, 2] > 0.3])
BOW_TIE = Shape([[0, 0, 0], [1, 1, 0], [1, -1, 0], [-1, 1, 0], [-1, -1, 0]], [[0, 1, 2], [0, 3, 4]])


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        (FIN, BALL, "the source is non-manifold: 3 triangles meet at the edge"),
        (BALL, FIN, "the target is non-manifold"),
        (BOW_TIE, BOW_TIE, "non-manifold: 2 sheets are pinched together at point 0"),
        (Shape(RING.points, [*RING.cells.tolist(), [3, 20]]), RING, "branches, with 3 segments at point 3"),
        (RING, RING.with_points(0 * RING.points), "the target has zero length"),
        (BALL.with_points(0 * BALL.points), BALL, "the source has zero area"),
        (Shape.polyline(RING.points), RING, "source is an open curve, and the target a closed curve"),
        (CAP, BALL, "the source is a surface with 1 rim, and the target a closed surface"),
        (RING, _joined(RING, moved(RING)), "the target a closed curve with 2 pieces"),
        (Shape(BALL.points), BALL, "the source is a cloud"),
        (RING, BALL, "the target is 3D, and the source 2D"),
        (RING, moved(RING, 1000.0), "same unit"),
    ],
)
@pytest.mark.parametrize("data", ["varifold", "landmarks"])
def test_shapes_that_are_refused(source, target, cause, data):
    with pytest.raises(InputError, match=cause):
        Sobolev(data=data).match(source, target)


def test_a_tiny_cavity_of_the_target_is_passed_over():
    target = _joined(bent(BALL), sphere(10, (0.03, 0.03, 0.03)))
    assert Sobolev().match(BALL, target).converged


def test_other_refusals():
    for target, cause in (
        (sphere(61), "60 points, and the target 61"),
        (renumbered(BALL), "different points"),
    ):
        with pytest.raises(InputError, match=f"do not correspond.*{cause}"):
            Sobolev(data="landmarks").match(BALL, target)
    for settings in ({"weights": (1, 1)}, {"weights": (0, 1, 1)}, {"weights": (1, -1, 1)}, {"data": "cloud"}):
        with pytest.raises(InputError, match="must be"):
            Sobolev(**settings)
    with pytest.raises(InputError, match="data_sigma must lie between"):
        Sobolev(data_sigma=1e-4).match(BALL, BALL)
    with pytest.raises(InputError, match="is 60×3"):
        Sobolev().exp(BALL, torch.zeros(59, 3))
    for call in (Sobolev().exp, lambda x, v: Sobolev().match(x, x, v)):
        with pytest.raises(InputError, match="not finite"):
            call(BALL, BALL.points * torch.nan)


def pixelated(shape, pixel):
    """The staircase round the pixels within a plane curve."""
    from skimage.draw import polygon
    from skimage.measure import find_contours

    mask = np.zeros((2 * (middle := int(2 / pixel)),) * 2)
    mask[polygon(*(shape.points.numpy() / pixel + middle).T)] = 1
    points = (find_contours(np.kron(mask, np.ones((2, 2))))[0][:-1] - 0.5) / 2
    return Shape.polyline(torch.from_numpy(points - middle) * pixel, closed=True)


def test_pixel_steps_do_not_count():
    fine, target = circle(300, lobes=5, depth=0.25), circle(90, 0.6, lobes=2, depth=0.1)
    space = Sobolev(align=False).fitted(fine)
    source, truth = pixelated(fine, 0.04), space.match(fine, target)
    match, anchor = space.match(source, target), space.anchor(source)
    assert match.converged and match.distance == pytest.approx(truth.distance, rel=0.1)
    assert gap(match, target) < 0.004 and match.path[0].equal(source.points)
    assert space.inner(source, match.velocity, match.velocity).sqrt() == pytest.approx(
        match.distance, rel=0.01
    )
    assert (space.exp(source, match.velocity).points - match.path[-1]).abs().max() < 5e-3
    assert space.distance(source, source) < 0.01 * match.distance
    assert anchor.cells.equal(source.cells) and 0 < (anchor.points - source.points).abs().max() < 0.04
    assert space.anchor(anchor) is anchor and space.anchor(fine) is fine
    assert Sobolev(data="landmarks").anchor(source) is source


def test_a_limb_that_the_target_lacks_is_not_crumpled(real_folder, monkeypatch):
    source, target = (
        read_shape(real_folder("mpeg7") / name) for name in ("outline_0241.csv", "outline_0240.csv")
    )
    match = Sobolev().match(source, target)
    assert match.converged and gap(match, target) < 0.004
    monkeypatch.setattr(creases, "_WEIGHT", 0.0)
    assert Sobolev().match(source, target).status == "folded"


def test_a_blunt_tip_may_sharpen_but_a_curve_may_not_pleat():
    def folded(start, end):
        start, end = (np.pad(np.array(points, float), [(0, 0), (0, 1)]) for points in (start, end))
        return folds(np.linspace(start, end, 9), np.array([[0, 1], [1, 2], [2, 3]]))

    assert not folded([[-0.2, 0], [0, 3], [1, 3], [1.2, 0]], [[0.2, 0], [0, 3], [1, 3], [0.8, 0]])
    assert folded([[0, 0], [3, 0], [3, 1], [6, 1]], [[0, 0], [3, 0], [2, 0.2], [5, 0.2]])


def test_weights_from_another_unit_are_not_used_silently():
    space = Sobolev()
    with pytest.raises(InputError, match="same unit"):
        space.match(moved(RING, 1e-3), RING)
    with pytest.raises(InputError, match="times the size of the first shape"):
        space.match(RING, bent(RING))
    assert Sobolev(space.weights).inner(RING, RING.points, RING.points) > 0
