import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import circle, moved, renumbered, rotation

from shapezoo.geometry import InputError, Shape, write_shape
from shapezoo.geometry.collection import Collection
from shapezoo.geometry.elastic import SRV, srv_distance, srv_distances, srv_matrix
from shapezoo.geometry.elastic.cohorts import elastic_atlas
from shapezoo.geometry.elastic.match import ElasticMatch
from shapezoo.geometry.elastic.srv.distances import Stack
from shapezoo.geometry.errors import BadFiles
from shapezoo.geometry.proximity import distances_to
from shapezoo.geometry.statistics import frechet_mean, tangent_pca


def blob(depth, closed=True, dim=2):
    """A family of one parameter, without symmetry."""
    t = torch.arange(300, dtype=torch.float64) * (2 * math.pi if closed else 4) / 300
    radii = 1 + 0.15 * (2 * t + 1).cos() + 0.03 * (5 * t).sin() + depth * (3 * t).cos()
    axes = [radii * t.cos(), radii * t.sin(), *(0.3 * (k * t).sin() for k in range(2, dim))]
    return Shape.polyline(torch.stack(axes, 1), closed) if dim <= 3 else Shape(torch.stack(axes, 1))


def arc(angle):
    t = torch.linspace(0, angle, 400, dtype=torch.float64)
    return Shape.polyline(torch.stack([t.cos(), t.sin()], 1))


@pytest.mark.parametrize(("closed", "dim"), [(True, 2), (False, 2), (True, 3), (False, 3), (True, 5)])
def test_exp_undoes_log(closed, dim):
    space, y = SRV(), moved(blob(0.25, closed, dim), 4)
    x = space.anchor(blob(0.1, closed, dim))
    v, distance = space.log(x, y), float(srv_distance(blob(0.1, closed, dim), y))
    assert space.inner(x, v, v).sqrt() == pytest.approx(distance, rel=0.05)
    assert srv_distance(space.exp(x, v), y) < 0.25 * distance
    assert srv_distance(space.exp(x, v / 2), y) == pytest.approx(distance / 2, rel=0.1)
    assert torch.allclose(space.exp(x, 0 * v).points, x.points)
    assert not space.log(x, blob(0.1, closed, dim)).any()
    assert space.transport(x, v, v).norm() == pytest.approx(v.norm())


@pytest.mark.parametrize("closed", [True, False])
def test_log_is_the_gradient(closed):
    space, y = SRV(), blob(0.3, closed)
    x = space.anchor(blob(0.05, closed))
    direction = space.log(x, blob(-0.1, closed))
    before, after = (space.match(space.exp(x, t * direction), y).distance ** 2 / 2 for t in (-0.05, 0.05))
    assert (before - after) / 0.1 == pytest.approx(float((space.log(x, y) * direction).sum()), rel=0.03)


def test_the_mean_of_two_is_midway():
    ends = [blob(0.05), moved(blob(0.3), 10)]
    mean = frechet_mean(SRV(), ends, ends[0], tolerance=0.02)
    assert mean.converged
    assert srv_distances([mean.point], ends)[0].tolist() == pytest.approx(
        [float(srv_distance(*ends)) / 2] * 2, rel=0.08
    )


def test_a_family_of_one_parameter_has_one_mode():
    space, depths = SRV(), np.linspace(0.1, 0.3, 7)
    shapes = [moved(blob(depth), 1 + k) for k, depth in enumerate(depths)]
    shapes[2] = Shape.polyline(shapes[2].points.flip(0).roll(40, 0), closed=True)
    mean = frechet_mean(space, shapes, shapes[0], tolerance=0.02)
    pca = tangent_pca(space, mean.point, mean.vectors)
    assert srv_distance(mean.point, blob(0.2)) < 0.05
    assert pca.variances[0] > 0.85 * pca.variances.sum()
    assert abs(np.corrcoef(pca.scores[:, 0], depths)[0, 1]) > 0.99


@pytest.mark.parametrize(("closed", "dim"), [(True, 2), (False, 2), (True, 3), (False, 3)])
@pytest.mark.parametrize("backwards", [False, True])
def test_a_match_lies_on_its_target(closed, dim, backwards, tmp_path):
    space, source, target = (
        SRV(),
        blob(0.1, closed, dim).to(torch.float32),
        moved(blob(0.25, closed, dim), 30),
    )
    match = space.match(Shape.polyline(source.points.flip(0), closed) if backwards else source, target)
    assert srv_distance(source, target) == pytest.approx(match.distance, rel=0.01)
    assert torch.allclose(match.path[0], match.source.points, atol=1e-6)
    assert distances_to(target, match.warped.points.numpy()).max() < 30 * 0.005
    assert match.error < 0.001
    assert match.velocity.dtype == torch.float32
    assert (space.carry(match.source, match.velocity).points - match.path[-1]).abs().max() < 0.02
    match.save(tmp_path / "match.safetensors")
    loaded = ElasticMatch.load(tmp_path / "match.safetensors")
    assert torch.equal(loaded.moved(1.5).points, match.moved(1.5).points)


@pytest.mark.parametrize("closed", [True, False])
@pytest.mark.parametrize("way", [1, -1])
def test_a_curve_keeps_its_own_numbering(closed, way):
    space, target = SRV(), moved(blob(0.25, closed))
    source = renumbered(Shape.polyline(blob(0.1, closed).points.numpy()[::way], closed))
    match = space.match(source, target)
    assert match.source is source
    assert torch.allclose(match.path[0], source.points)
    assert srv_distance(match.warped, target) < 0.3 * match.distance
    assert torch.allclose(space.carry(source, 0 * match.velocity).points, source.points)
    assert (space.carry(source, match.velocity).points - match.path[-1]).abs().max() < 0.02


def test_a_vertex_where_the_curve_touches_itself_stays_on_its_own_passage():
    t = np.arange(200) * np.pi / 100
    eight = np.c_[np.cos(t), np.sin(2 * t) * (1 + 0.3 * np.cos(t))].round(6)
    target = Shape.polyline(eight + 0.3 * np.c_[0 * t, np.sin(t)], closed=True)
    assert (eight[50] == eight[150]).all()
    warped = SRV().match(Shape.polyline(eight, closed=True), target).warped
    assert warped.points.diff(dim=0).norm(dim=1).max() < 0.15


@pytest.mark.parametrize(("closed", "dim"), [(True, 2), (False, 2), (True, 3), (False, 3)])
@pytest.mark.parametrize("way", [1, -1])
def test_an_uneven_curve_of_just_so_many_edges_gets_its_distance(closed, dim, way):
    """It is taken as a point of the space, and so is not sampled again."""
    chosen = np.r_[:90, np.linspace(90, 299, 31 - closed).astype(int)][::way].copy()
    source, target = Shape.polyline(blob(0.1, closed, dim).points[chosen], closed), blob(0.3, closed, dim)
    source = Shape.polyline(source.points.roll(-40 * closed, 0), closed)
    match = SRV().match(source, moved(target))
    assert match.distance == pytest.approx(float(srv_distance(source, target)), rel=0.03)
    assert match.error < 0.002
    assert srv_distance(SRV().exp(source, match.velocity), target) < 0.5 * match.distance


@pytest.mark.parametrize("height", [0.1, 37.3])
def test_a_slice_at_any_height_is_not_turned_over(height):
    points = torch.nn.functional.pad(blob(0.2).points, (0, 1), value=height)
    source, image = (Shape.polyline(points * torch.tensor([1, side, 1]), closed=True) for side in (1, -1))
    assert SRV().match(source, image).distance == pytest.approx(float(srv_distance(source, image)))
    assert srv_distance(source, image) > 0.05


@pytest.mark.parametrize(("closed", "dim"), [(True, 2), (False, 2), (True, 3)])
def test_a_curve_of_just_so_many_edges_matches_itself(closed, dim):
    rough = blob(0.3, closed, dim).points[::2][: 121 - closed] + 0.01 * torch.randn(121 - closed, dim)
    x = Shape.polyline(rough, closed)
    copy = moved(Shape.polyline(rough.roll(17 * closed, 0).flip(0), closed), 3)
    assert SRV().match(x, x).distance == 0 and not SRV().log(x, x).any()
    match = SRV().match(x, copy)
    assert match.distance < 1e-5 and match.error < 1e-6


def test_the_error_is_that_of_the_warped_source():
    square = Shape.polyline([[0.0, 0], [1, 0], [1, 1], [0, 1]], closed=True)
    outside = 2 * 2**0.5 / math.pi - 0.5**0.5  # the mean gap from a unit circle to a square within it
    inside = 1 - (1 + math.asinh(1) / 2**0.5) / 2
    assert SRV().match(square, circle(400)).error == pytest.approx((outside + inside) / 4, rel=0.05)
    assert SRV().match(blob(0.1, dim=5), blob(0.2, dim=5)).error < 0.01


def test_a_mirror_image_is_pointed_out():
    source = Shape.polyline([[0.0, 0], [2, 0], [2, 1], [1, 1], [1, 4], [0, 4]], closed=True)
    image = source.with_points(source.points * torch.tensor([-1, 1]) @ rotation(2))
    assert "mirror" in SRV().match(source, image).advice
    assert not SRV().match(source, circle()).mirrored
    assert distances_to(image, SRV(mirror=True).match(source, image).warped.points.numpy()).max() < 1e-6


def test_the_space_names_its_faults():
    with pytest.raises(InputError, match="the target is open and the source is closed"):
        SRV().match(circle(), arc(2))
    with pytest.raises(InputError, match="a row for each edge"):
        SRV().exp(circle(), torch.zeros(200, 2))


def test_the_atlas_of_arcs_is_an_arc():
    atlas = elastic_atlas(SRV(), [moved(arc(angle)) for angle in (1.6, 1.8, 2.2, 2.4)])
    assert srv_distance(atlas.template, arc(2)) < 0.02


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / f"{k}.csv" for k in range(6)]
    for path, depth in zip(paths, torch.rand(6), strict=True):
        write_shape(path, blob(0.3 * depth + len(str(tmp_path)) / 1000))
    return paths


@pytest.fixture
def solved(monkeypatch):
    """The pairs that reach the solver."""
    pairs, original = [], Stack._solved
    monkeypatch.setattr(Stack, "_solved", lambda *given: pairs.extend(given[1].tolist()) or original(*given))
    return pairs


@pytest.mark.parametrize("count", [1, 2, 5, 6])
def test_each_pair_is_solved_once(count, solved):
    shapes = [blob(0.05 * k) for k in range(count)]
    names, matrix = srv_matrix([*shapes, shapes[0]])
    assert sorted(solved) == [[i, j] for i in range(count) for j in range(i + 1, count)]
    assert names == list(map(str, range(count + 1)))
    assert torch.equal(matrix, srv_distances([*shapes, shapes[0]]))


def test_a_matrix_resumes(files, solved, monkeypatch):
    counted = Stack._solved

    def killed(*given):
        if len(solved) > 5:
            raise KeyboardInterrupt
        return counted(*given)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Stack, "_solved", killed)
        srv_matrix(files)
    _, matrix = srv_matrix(files)
    assert torch.equal(srv_matrix(files[::-1])[1], matrix.flip(0, 1))
    assert len(solved) == 15
    assert not torch.equal(srv_matrix(files, resolution=60)[1], matrix)
    write_shape(files[0], circle())
    assert torch.equal(srv_matrix(files)[1], srv_distances(list(Collection(files).shapes().values())))


def test_bad_files_are_named(files, tmp_path):
    (tmp_path / "dot.csv").write_text("x,y\n" + "1,1\n" * 9)
    write_shape(tmp_path / "open.obj", arc(2))
    write_shape(tmp_path / "fork.obj", Shape(circle().points, [[0, 9], [9, 20], [9, 80]]))
    paths = [*files, *(tmp_path / name for name in ("dot.csv", "open.obj", "fork.obj", "gone.csv"))]
    names, matrix = srv_matrix(cohort := Collection(paths))
    assert names == [path.name for path in files]
    assert matrix.shape == (6, 6)
    assert cohort.failures["open.obj"] == "an open curve, where the others are closed"
    assert "branches" in cohort.failures["fork.obj"]
    with pytest.raises(BadFiles, match="4 files"):
        srv_matrix(paths)


RANK = """
import sys, torch.distributed as dist
from pathlib import Path
from shapezoo.geometry.elastic.srv import cohorts
folder, row, rows = Path(sys.argv[2]), cohorts._row, []
cohorts._row = lambda *given: rows.append(1) or row(*given)
dist.init_process_group("gloo", init_method=(folder / "store").as_uri(), rank=int(sys.argv[1]), world_size=2)
print(cohorts.srv_matrix(sorted(folder.glob("*.csv")))[1].tolist(), len(rows))
dist.destroy_process_group()
"""


def test_ranks_share_the_rows(files, tmp_path, monkeypatch):
    expected = srv_distances(list(Collection(files).shapes().values())).tolist()
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    ranks = [
        subprocess.Popen([sys.executable, "-c", RANK, r, tmp_path], stdout=subprocess.PIPE) for r in "01"
    ]
    try:
        for rank in ranks:
            assert rank.communicate(timeout=120)[0].decode().splitlines()[-1] == f"{expected} 3"
    finally:
        for rank in ranks:
            rank.kill()
