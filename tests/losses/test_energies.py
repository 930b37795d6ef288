import math

import pytest
import torch
from manifold_cases import MANIFOLDS, points, vectors
from torch import nn
from torch.testing import assert_close

from shapezoo.geometry import InputError
from shapezoo.geometry.manifolds import SPD, Euclidean, Kendall, Product, Rotations, Sphere
from shapezoo.geometry.manifolds.matrices import expm, skew
from shapezoo.losses import EnergyLoss, biharmonic_energy, eells_energy, harmonic_energy

ENERGIES = (harmonic_energy, biharmonic_energy, eells_energy)
LINE, S2 = Euclidean(1), Sphere(2)


def energies(*args, **kwargs):
    return torch.stack([energy(*args, **kwargs) for energy in ENERGIES], 1)


def close(a, b, atol=1e-9):
    assert_close(a, torch.as_tensor(b, dtype=a.dtype).expand_as(a), atol=atol, rtol=0)


@pytest.mark.parametrize("m", MANIFOLDS, ids=repr)
def test_geodesics_are_free_and_their_speeding_up_is_not(m):
    x, t = points(m), torch.tensor([[0.0], [0.4], [1.1]]).double()
    v = vectors(m, x)
    close(energies(lambda t: m.exp(x, m.scalar(t[:, 0]) * v), t, LINE, m), [0.25, 0, 0])
    for step, atol in ((None, 1e-9), (1e-3, 1e-4)):
        close(eells_energy(lambda t: m.exp(x, m.scalar(t[:, 0] ** 2) * v), t, LINE, m, step=step), 1, atol)


def test_isometries_of_curved_domains_are_free():
    turn, mixing = points(Rotations(3)), torch.randn(2, 2).double()
    close(energies(lambda x: x @ turn, points(S2, 5), S2, S2), [2, 0, 0])
    close(energies(lambda x: turn @ x.mT, points(Rotations(3), 5), Rotations(3), Rotations(3)), [3, 0, 0])
    close(energies(lambda x: mixing @ x @ mixing.T, points(SPD(2), 5), SPD(2), SPD(2)), [3, 0, 0])
    shapes = Kendall(4, 3)
    close(energies(lambda x: 3 * x @ turn + 1, points(shapes, 5), shapes, shapes), [5, 0, 0])


def test_a_small_circle():
    angle, rate = 0.6, 1.7

    def circle(t):
        ring = math.sin(angle) * torch.cat([(rate * t).cos(), (rate * t).sin()], 1)
        return torch.cat([ring, math.cos(angle) + 0 * t], 1)

    bend = (rate**2 * math.sin(angle) * math.cos(angle)) ** 2
    close(energies(circle, points(LINE, 4), LINE, S2), [(rate * math.sin(angle)) ** 2, bend, bend])


def test_the_height_on_a_sphere_and_the_torus_in_its_sphere():
    x = points(S2, 5)
    z = x[:, 2] ** 2  # the Hessian of the height is −height × the metric
    close(energies(lambda x: x[:, 2:], x, S2, LINE), torch.stack([1 - z, 4 * z, 2 * z], 1))
    torus = Product(Sphere(1), Sphere(1))  # Clifford's is minimal, but not totally geodesic
    close(energies(lambda x: x / 2**0.5, points(torus, 5), torus, Sphere(3)), [1, 0, 0.5])


def test_flat_space_gives_the_thin_plate_energy():
    f = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 2)).double()
    x = torch.randn(4, 3).double()
    first, second = torch.vmap(torch.func.jacrev(f))(x), torch.vmap(torch.func.hessian(f))(x)
    expected = [a.flatten(1).square().sum(1) for a in (first, second.diagonal(0, 2, 3).sum(2), second)]
    close(energies(f, x, Euclidean(3), Euclidean(2)), torch.stack(expected, 1))


@pytest.mark.parametrize("target", [S2, SPD(2), Kendall(5, 3)], ids=repr)
def test_against_normal_coordinates(target):
    """In normal coordinates on both sides, ∇df is the plain Hessian."""
    layer, x = nn.Linear(3, target.free).double(), points(S2)
    spin = skew(torch.randn(3, 3, 3).double())

    def f(x):
        y = target.from_free(layer(x).sin())
        return y @ expm(torch.tensordot(x, spin, 1)) if target.landmarks else y

    y = f(x).detach()

    def chart(z):
        return target.coordinates(y, target.frame(y), target.log(y, f(S2.exp(x, z @ S2.frame(x)))))

    hessian = torch.func.jacfwd(torch.func.jacfwd(chart))(x.new_zeros(2))
    close(eells_energy(f, x[None], S2, target), hessian.square().sum(), 1e-8)


@pytest.mark.parametrize("step", [None, 1e-3])
def test_random_directions_are_unbiased(step):
    layer, domain = nn.Linear(7, 3).double(), Sphere(6)
    args = lambda x: S2.project((2 * layer(x)).sin()), points(domain, 2), domain, S2
    assert_close(energies(*args, probes=20_000, step=step), energies(*args), rtol=0.06, atol=0)


@pytest.mark.parametrize("target", [S2, Rotations(3), SPD(2)], ids=repr)
def test_gradients_in_the_weights(target):
    t = points(LINE, 3)

    def energy(weights):
        return EnergyLoss(LINE, target, step=None)(
            lambda t: target.from_free((t * weights[0] + weights[1]).sin()), t
        )

    assert torch.autograd.gradcheck(
        energy, torch.randn(2, target.free).double().requires_grad_(), fast_mode=True
    )


def test_a_users_usual_layers():
    layers = nn.Linear(2, 8), nn.LayerNorm(8), nn.SiLU(), nn.Linear(8, 3)
    net, x = nn.Sequential(*layers).double(), torch.rand(20, 2).double()

    def f(x):
        return nn.functional.normalize(net(x), dim=1)

    values = [EnergyLoss(Euclidean(2), S2, step=step)(f, x) for step in (None, "auto")]
    assert_close(*values, rtol=1e-5, atol=0)
    assert_close(*(torch.autograd.grad(value, net[0].weight)[0] for value in values), rtol=1e-3, atol=1e-4)
    with torch.no_grad():
        assert_close(eells_energy(f, x, Euclidean(2), S2).mean(), values[0])
    net.float()
    with torch.inference_mode():
        assert EnergyLoss(Euclidean(2), S2)(f, x.float()).item() == pytest.approx(values[0].item(), rel=0.02)
    assert eells_energy(net, x.numpy(), Euclidean(2), Euclidean(3)).dtype == torch.float32


def test_a_map_to_another_space_is_refused():
    with pytest.raises(InputError, match="f must give N×3"):
        eells_energy(lambda t: t, torch.ones(2, 1), LINE, S2)
    with pytest.raises(InputError, match="x must be N×1"):
        eells_energy(lambda t: t, torch.ones(2), LINE, LINE)
