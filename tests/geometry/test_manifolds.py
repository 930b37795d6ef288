import math

import numpy as np
import pytest
import scipy.linalg
import torch
from manifold_cases import MANIFOLDS, Bare, jet, points, vectors
from scipy.spatial.transform import Rotation
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

from shapezoo.geometry import InputError
from shapezoo.geometry.manifolds import SPD, Euclidean, Kendall, Product, Rotations, Sphere
from shapezoo.geometry.manifolds.matrices import expm, logm, nearest_rotation, symmetric
from shapezoo.geometry.statistics import shuffles


@pytest.fixture(params=MANIFOLDS, ids=repr)
def m(request):
    return request.param


def close(a, b, atol=1e-9):
    assert_close(a, torch.as_tensor(b, dtype=a.dtype).expand_as(a), atol=atol, rtol=0)


@pytest.mark.parametrize("length", [0, 1e-9, 1e-3, 0.04, 0.5])
def test_log_undoes_exp(m, length):
    x = points(m, 2, 4)
    v = vectors(m, x, length)
    y = m.exp(x, v)
    close(m.project(y), y)
    close(m.log(x, y), v, 1e-12)
    close(m.distance(x, y), length, 1e-12)
    close(m.distance(y, x), length, 1e-12)


def test_far_points_and_broadcasting(m):
    x, y, z = points(m, 6, 1), points(m, 5), points(m)
    close(m.distance(m.exp(x, m.log(x, y)), y), 0)
    assert m.distance(x, y).shape == (6, 5)
    assert (m.distance(x, y) <= m.distance(x, z) + m.distance(z, y) + 1e-9).all()
    close(m.distance(x.numpy(), y.tolist()), m.distance(x, y))
    close(m.distance(m.from_free(m.to_free(y)), y), 0)


def test_frames_are_orthonormal_and_tangent(m):
    x = points(m, 4)
    frame, at = m.frame(x), m.before(x)
    close(m.coordinates(at, frame[:, None], frame), torch.eye(m.dim))
    close(m.tangent(at, frame), frame)
    v = m.tangent(x, torch.randn_like(x))
    close(m.vector(frame, m.coordinates(x, frame, v)), v)


def test_transport_is_parallel(m):
    x = points(m, 4)
    v, w = vectors(m, x), vectors(m, x)
    y, moved = m.exp(x, v), m.transport(x, v, w)
    close(m.inner(y, moved, m.transport(x, v, v)), m.inner(x, w, v), 1e-5)
    close(m.norm(y, moved), 0.5, 1e-5)
    close(m.transport(x, v, v), -m.log(y, x), 1e-5)
    rate = (m.transport(x, 1e-4 * v, w) - m.transport(x, -1e-4 * v, w)) / 2e-4
    close(rate, -m.connection(x, v, w), 1e-6)


def test_geodesics_do_not_accelerate(m):
    x = points(m, 4)
    v = vectors(m, x)
    y, velocity, second = jet(lambda t: m.exp(x, t * v), x.new_tensor(0.7))
    close(second, -m.connection(y, velocity, velocity))
    close(m.acceleration(y, velocity, second), 0)


def test_curvature_is_the_hessian_of_the_distance(m):
    """d/ds log(x, exp(exp(x, v), s·w)) = w + R(w, v)v / 6 + O(v³), for w carried along."""
    x = points(m, 3)
    v, w = vectors(m, x, 0.01), vectors(m, x, 1)

    def lag(v):
        y, moved = m.exp(x, v), m.transport(x, v, w)
        return jet(lambda s: m.log(x, m.exp(y, s * moved)), x.new_zeros(()))[1] - w

    expected = m.curvature(x, w, v, v) * 1e4
    close(3e4 * (lag(v) + lag(-v)), expected, 2e-3 * (1 + float(expected.abs().max())))


def test_curvature_has_its_symmetries(m):
    x = points(m, 3)
    u, v, w, z = (vectors(m, x) for _ in range(4))
    close(m.curvature(x, u, v, w), -m.curvature(x, v, u, w))
    close(m.curvature(x, u, v, w) + m.curvature(x, v, w, u) + m.curvature(x, w, u, v), 0)
    close(m.inner(x, m.curvature(x, u, v, w), z), m.inner(x, m.curvature(x, w, z, u), v))


@pytest.mark.parametrize("full", [Sphere(2), SPD(2)], ids=repr)
def test_a_users_class_gets_the_closed_forms(full):
    bare, x = Bare(full), points(full, 3)
    u, v, w = (vectors(bare, x) for _ in range(3))
    close(bare.connection(x, u, v), full.connection(x, u, v))
    close(bare.curvature(x, u, v, w), full.curvature(x, u, v, w))
    close(bare.transport(x, u / 4, v), full.transport(x, u / 4, v), 1e-7)


def test_a_users_sphere_with_a_clamped_norm():
    class Ball(Bare):
        def exp(self, x, v):
            length = v.norm(dim=-1, keepdim=True).clamp_min(1e-12)
            return length.cos() * x + length.sin() * v / length

    full, x = Sphere(2), points(Sphere(2), 3)
    v, w = vectors(full, x), vectors(full, x)
    close(Ball(full).transport(x, v, w), full.transport(x, v, w), 1e-7)
    close(Ball(full).curvature(x, v, w, w), full.curvature(x, v, w, w), 1e-7)


@pytest.mark.parametrize("m", [Kendall(5, 2), Kendall(5, 3)], ids=repr)
def test_raw_landmarks_are_their_preshapes(m):
    x = points(m, 3)
    u, v = vectors(m, x), vectors(m, x)
    for name, args in {
        "transport": (u, v),
        "connection": (u, v),
        "curvature": (u, v, v),
        "tangent": (u + 1,),
    }.items():
        close(getattr(m, name)(40 * x + 7, *args), getattr(m, name)(x, *args))
    close(m.tangent(x[:, None], m.frame(40 * x + 7)), m.frame(40 * x + 7))


def test_mixed_dtypes_and_small_units():
    assert Rotations(3).distance(torch.eye(3), np.eye(3)).dtype == torch.float64
    assert Euclidean(1).mean(1e-7 * torch.tensor([1, 2, 3, 10])).item() == pytest.approx(4e-7)


def test_derivatives_are_right_at_zero(m):
    x = points(m)
    frame, zero = m.frame(x), x.new_zeros(m.dim, requires_grad=True)

    def there_and_back(z):
        return m.coordinates(x, frame, m.log(x, m.exp(x, m.vector(frame, z))))

    def square(z):
        return m.squared_distance(m.exp(x, m.vector(frame, z)), x)

    close(torch.autograd.functional.jacobian(there_and_back, zero), torch.eye(m.dim))
    close(torch.autograd.functional.hessian(square, zero), 2 * torch.eye(m.dim))
    close(jet(lambda t: there_and_back(t * torch.ones_like(zero)), x.new_zeros(()))[2], 0)
    close(torch.autograd.grad(m.distance(m.exp(x, m.vector(frame, zero)), x), zero)[0].isfinite().double(), 1)


def test_float32_points_are_at_no_distance_from_themselves(m):
    x = points(m, 50).float()
    assert m.distance(x, x).dtype == torch.float32
    assert m.distance(x, x).max() <= (2e-6 if isinstance(m, Kendall) else 0)


def test_mean_and_pca(m):
    centre = points(m)
    frame = m.frame(centre)
    spread = torch.randn(20, m.dim).double() * torch.linspace(0.1, 0.02, m.dim)
    spread -= spread.mean(0)
    data = m.exp(centre, m.vector(frame, spread))
    pca = m.pca(data)
    close(m.distance(pca.mean, centre), 0)
    close(pca.variances, torch.linalg.svdvals(spread) ** 2 / 19)
    close(m.coordinates(pca.mean, pca.components, pca.components), torch.eye(m.dim))
    close(m.distance(m.exp(pca.mean, m.vector(pca.components, pca.scores)), data), 0)
    close(m.distance(m.mean(data[:2], [1, 3]), data[0]), 0.75 * m.distance(data[0], data[1]))


def test_the_mean_of_widely_spread_tensors():
    m = SPD(3)
    data = expm(symmetric(3 * torch.randn(20, 3, 3).double()))
    mean = m.mean(data)
    close(m.norm(mean, m.log(mean, data).mean(0)), 0, 1e-7)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_opposite_points(dtype):
    x = torch.cat([torch.eye(3), points(Sphere(2), 5)]).to(dtype)
    half_turns = 2 * x[:, :, None] * x[:, None] - torch.eye(3)
    for m, a, b in [(Sphere(2), x, -x), (Rotations(3), torch.eye(3, dtype=dtype), half_turns)]:
        close(m.distance(a, b), math.pi, 1e-6)
        close(m.exp(a, m.log(a, b)), b, 2e-6)


def test_against_scipy():
    a, b = Rotation.random(20, random_state=0), Rotation.random(20, random_state=1)
    close(Rotations(3).distance(a.as_matrix(), b.as_matrix()), (a.inv() * b).magnitude())
    x, y = points(SPD(4), 2).numpy() * 1e-9
    close(SPD(4).distance(x, y), np.linalg.norm(np.log(scipy.linalg.eigvalsh(x, y))))
    close(SPD(4).distance(x, 1e-30 * x), 2 * math.log(1e30))
    z, w = np.random.default_rng(0).normal(size=(2, 7, 2)) * 50 + 9
    p, q = (c - c.mean() for c in (z @ [1, 1j], w @ [1, 1j]))
    close(Kendall(7, 2).distance(z, w), np.arccos(abs(p.conj() @ q) / np.linalg.norm(p) / np.linalg.norm(q)))


def test_matrix_functions_to_third_order_at_repeated_values():
    for function in (lambda a: logm(symmetric(a)), nearest_rotation):
        for a in (torch.eye(3), torch.diag(torch.tensor([2.0, 2, 0.5]))):
            a = a.double().requires_grad_()
            direction = torch.randn_like(a)
            assert gradcheck(function, a) and gradgradcheck(function, a)

            def second(a, function=function, direction=direction):
                return jet(lambda t: function(a + t * direction), a.new_zeros(()))[2]

            assert gradcheck(second, a, fast_mode=True)


def test_procrustes_gradient_of_a_regular_solid():
    m, solid = Kendall(6, 3), torch.cat([torch.eye(3), -torch.eye(3)]).double()
    assert gradcheck(lambda y: m.align(m.project(solid), y), solid.clone().requires_grad_())
    line = torch.arange(6.0).double()[:, None].expand(6, 3).clone().requires_grad_()
    assert torch.autograd.grad(m.squared_distance(solid, line), line)[0].isfinite().all()


def test_bad_points_are_named():
    data = points(Sphere(2), 5)
    for value, cause in [(math.nan, "missing or infinite values: row 3"), (2, r"not on Sphere\(2\): row 3")]:
        data[3, 0] = value
        with pytest.raises(InputError, match=cause):
            Sphere(2).mean(data)
    with pytest.raises(InputError, match=r"not on SPD\(2\): row 1"):
        SPD(2).mean([[[1, 0], [0, 1]], [[1, 0], [0, -1e-9]]])
    with pytest.raises(InputError, match="not on Rotations"):
        Rotations(3).mean(-np.eye(3)[None])
    with pytest.raises(InputError, match="not on Kendall"):
        Kendall(3, 2).mean(np.ones((1, 3, 2)))
    with pytest.raises(InputError, match="not on Product"):
        Product(Euclidean(1), Sphere(1)).mean([[1e6, 1, 1]])
    with pytest.raises(InputError, match=r"end in \(3,\)"):
        Sphere(2).distance(torch.ones(4), torch.ones(4))


def test_shuffles_respect_subjects():
    subjects = np.array(list("abacbcaa"))
    visits, sex = np.array([0, 0, 1, 0, 1, 1, 2, 3]), (subjects == "a").astype(int)
    within = shuffles(visits, subjects, 200)
    assert (subjects[within] == subjects).all() and (np.sort(within) == np.arange(8)).all()
    assert len({tuple(row) for row in within}) > 60
    once = shuffles(np.arange(8), ["a", "a", "b", "c", None, None, "", math.nan], 200)
    assert (once[:, :2] < 2).all() and set(once[:, 2]) == set(range(2, 8))
    between = {tuple(row) for row in sex[shuffles(sex, subjects, 200)]}
    assert between == {tuple((subjects == name).astype(int)) for name in "abc"}
