import numpy as np
import pytest
import pyvista
import torch
from field_cases import brick, channel, turn
from scipy.spatial.transform import Rotation

from shapezoo.geometry import InputError, Shape
from shapezoo.geometry.files.meshes import Mesh, read_mesh, write_mesh
from shapezoo.geometry.locate import interpolation, nearest
from shapezoo.geometry.pde import meshing
from shapezoo.geometry.proximity import distances_to
from shapezoo.geometry.pullback import Domain, FieldIntake, Reference, Transfer
from shapezoo.geometry.pullback.fields import Field
from shapezoo.geometry.simplices import arrays, volumes


def domain(shape, patches=None):
    return Domain.of(Mesh.of(shape), patches)[0]


def reference(shape, patches=None, turns=False):
    found = domain(shape, patches)
    return Reference(found.moved(found.points - found.centre), turns, shared=False)


def placed(source, target):
    placement = source.place(target)
    return placement.points @ placement.rotation.T + placement.centre


def test_the_nearest_point_is_exact_on_stretched_cells():
    rng, solid = np.random.default_rng(0), brick(5, [30, 1, 0.1])
    queries = rng.uniform(-0.5, 1.5, (300, 3)) * [30, 1, 0.1]
    np.testing.assert_allclose(nearest(*arrays(solid), queries), queries.clip(0, [30, 1, 0.1]), atol=1e-9)
    gaps = np.linalg.norm(nearest(*arrays(solid.boundary()), queries) - queries, axis=1)
    np.testing.assert_allclose(gaps, distances_to(solid.boundary(), queries), atol=1e-6)


def test_interpolation_is_of_second_order_and_the_curved_one_of_third():
    queries, errors = np.random.default_rng(0).uniform(0.2, 0.8, (500, 2)), []
    for points, cells in (arrays(meshing.square(count)) for count in (11, 21)):
        matrices = interpolation(points, cells, queries)
        errors.append(
            [np.abs(m @ np.sin(points @ [3, 2]) - np.sin(queries @ [3, 2])).mean() for m in matrices]
        )
    linear, curved = np.log2(np.divide(*errors))
    assert linear == pytest.approx(2, abs=0.2)
    assert curved > 2.8


@pytest.mark.parametrize("unit", [1, 1e-3])
def test_an_inlet_and_the_corners_go_to_their_like(unit):
    rng = np.random.default_rng(0)
    a, b = channel(rng, inlet=0.3), channel(rng, 2.6, 0.8, inlet=0.7)
    source = reference(a.with_points(a.points * unit), "patch")
    points = placed(source, domain(b.with_points(b.points * unit), "patch")) / unit
    inlet = points[source.domain.patch(2)]
    np.testing.assert_allclose([inlet.min(0), inlet.max(0)], [[0, 0], [0, 0.7 * 0.8]], atol=1e-9)
    corners = np.isin(a.points.numpy(), [0, 2]).all(1) | (
        np.isin(a.points[:, 0], [0, 2]) & (a.points[:, 1] == 1).numpy()
    )
    np.testing.assert_allclose(points[corners], a.points.numpy()[corners] * [1.3, 0.8], atol=1e-9)
    assert volumes(points, source.domain.cells).min() > 0


def test_a_brick_is_filled_to_its_edges():
    source = reference(brick(5, [2, 1.2, 1]))
    sizes = volumes(placed(source, domain(brick(6, [2.3, 1.1, 1.1]))), source.domain.cells)
    sizes *= np.sign(volumes(source.domain.points, source.domain.cells))
    assert sizes.min() > 0
    assert sizes.sum() == pytest.approx(2.3 * 1.1 * 1.1, rel=1e-3)


def test_vectors_turn_and_boundary_values_stay_on_the_boundary():
    rng = np.random.default_rng(1)
    source, b = reference(channel(rng), "patch", turns=True), channel(rng, 2.2)
    fields = {
        "v": np.tile(turn(2)[0], (len(b.points), 1)),
        "g": np.where(b.point_fields["patch"] > 0, 5, np.nan),
    }
    mesh = Mesh.of(Shape(b.points.numpy() @ turn(2), b.cells, point_fields=b.point_fields | fields))
    intake = FieldIntake.of(mesh, ["g"], ["v"], [], "auto", [])
    case = intake.case(mesh, solved=True)
    transfer = Transfer(intake, source, case, source.place(case.domain))
    pulled = transfer.pulled()
    assert np.abs(pulled["targets"] - [1, 0]).max() < 0.05
    np.testing.assert_allclose(
        pulled["inputs"][:, 0], 5 * np.isin(np.arange(len(pulled["inputs"])), source.domain.rim)
    )
    np.testing.assert_allclose(transfer.pushed(pulled["targets"])["v"], fields["v"], atol=1e-9)


def test_tensors_turn_as_outer_products_do():
    rotation, v = Rotation.random(rng=0).as_matrix(), np.array([1.0, 2, 3])
    for kept in (range(9), [0, 4, 8, 1, 5, 2]):
        before, after = (np.outer(w, w).ravel()[None, list(kept)] for w in (v, v @ rotation))
        np.testing.assert_allclose(Field("s", ["s"], [], len(kept), False).turned(before, rotation), after)


@pytest.mark.parametrize("form", ["u_{}", "u_t{}", "u@{}", "u_@_t={}", "u[{}]", "u (t={})"])
def test_a_series_is_found_in_order_of_time(form):
    mesh = meshing.square(2)
    names = [form.format(time) for time in ("10", "0.5", "2E0")]
    fields = dict.fromkeys([*names, "u_mean", "uv_3"], np.zeros(4))
    assert Field.find(Shape(mesh.points, mesh.cells, point_fields=fields), "u").times == [0.5, 2, 10]


def test_what_cannot_be_registered_is_refused():
    square, circle = meshing.square(7), np.exp(2j * np.pi * np.arange(99) / 99)
    with pytest.raises(InputError, match="another topology: it is 2D in 1 piece, with 1 hole"):
        reference(square).place(domain(meshing.annulus(circle / 2, circle, 0.2, np.random.default_rng(0))))
    with pytest.raises(InputError, match="same unit"):
        reference(square).place(domain(square.with_points(1000 * square.points)))


def test_a_mixed_mesh_keeps_its_cells_and_gives_its_tagged_faces(tmp_path):
    solid = pyvista.ImageData(dimensions=(3, 3, 3)).cast_to_unstructured_grid()
    faces = solid.cells_dict[pyvista.CellType.VOXEL][:4, [0, 1, 3, 2]]
    cells = {pyvista.CellType.QUAD: faces, **solid.cells_dict}
    grid = pyvista.UnstructuredGrid(cells, solid.points)
    grid.cell_data["gmsh:physical"], grid.point_data["u"] = np.r_[[7] * 4, [1] * 8], np.zeros(27)
    grid.save(tmp_path / "a.vtu")
    mesh = read_mesh(tmp_path / "a.vtu")
    found = FieldIntake.of(mesh, [], ["u"], [], "auto", []).case(mesh, solved=True).domain
    assert found.patch(7).tolist() == list(range(9))
    assert set(mesh.parents) == set(range(4, 12))
    write_mesh(tmp_path / "b.vtu", tmp_path / "a.vtu", {"u": np.ones(27)}, {"c": np.arange(12.0)})
    back = pyvista.read(tmp_path / "b.vtu")
    assert np.array_equal(back.cells, grid.cells)
    assert (back["u"].sum(), back["u_given"].sum(), back["c"][-1], back["gmsh:physical"][0]) == (27, 0, 11, 7)


def test_a_case_is_turned_and_registered_while_lightning_tests():
    rng = np.random.default_rng(0)
    source, case = channel(rng), channel(rng, 2.3)
    target = domain(case.with_points(case.points @ torch.from_numpy(turn(1.0))), "patch")
    with torch.inference_mode():
        points = placed(reference(source, "patch", turns=True), target)
    np.testing.assert_allclose(points, placed(reference(source, "patch", turns=True), target), atol=1e-6)
