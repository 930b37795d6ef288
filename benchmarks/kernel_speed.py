"""Kernel sums at scale: the LDDMM tutorial's objective beside KeOps, a million faces, and close shapes.

python benchmarks/kernel_speed.py [tutorial | million | awkward | close]
"""

import itertools
import resource
import subprocess
import sys
import time

import keops_peer
import torch
from common import folder
from lddmm import measure_register
from varifold_speed import SIGMA, error, pair, seconds

from shapezoo.geometry import Shape, gauss_sum, read_shape
from shapezoo.geometry.atoms import atoms, roots
from shapezoo.geometry.kernels import gauss_gradients
from shapezoo.geometry.lddmm import shoot
from shapezoo.geometry.remesh import remesh, subdivide
from shapezoo.losses import VarifoldLoss


def with_gradient(function, point):
    point = point.detach().requires_grad_()
    value = function(point)
    return value.detach(), *torch.autograd.grad(value, point)


def timed(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def diameter(shape):
    points = shape.points[:: 1 + len(shape.points) // 4000]
    return float(torch.cdist(points, points).max())


def tutorial(*sizes):
    """A momentum at every vertex. KeOps compiles its formulas on the smallest pair, and is timed once."""
    print("| Faces | shapezoo, ms | KeOps, s | Ratio | Value differs by | Gradient differs by |")
    print("|---" * 6 + "|")
    for faces in (132, *map(int, sizes or (1320, 3304, 13218))):
        source, target = pair(faces)
        loss = VarifoldLoss(SIGMA)
        peer = keops_peer.keops_objective(SIGMA, source.points, source.cells, target.points, target.cells)

        def objective(momenta, source=source, target=target, loss=loss):
            return loss(source.with_points(shoot(source.points, momenta, SIGMA)[0]), target)

        # One step downhill, which moves the vertices by up to a tenth of the width.
        momenta = -with_gradient(objective, torch.zeros_like(source.points))[1]
        momenta *= SIGMA / 10 / gauss_sum(source.points, source.points, momenta, SIGMA).norm(dim=1).max()
        ours, theirs = (lambda f=f, p=momenta: with_gradient(f, p) for f in (objective, peer))
        (fast,), (truth, slow) = seconds(ours), timed(theirs)
        errors = list(map(error, ours(), truth))
        assert max(errors) < 1e-3, errors
        if faces > 132:
            row = f"{faces:,} | {1e3 * fast:.0f} | {slow:.3g} | {slow / fast:,.0f}×"
            print(f"| {row} | {errors[0]:.0e} | {errors[1]:.0e} |", flush=True)
    if faces == 13218:
        fit = measure_register(faces)
        print(f"\nregister: {fit}; {fit['seconds'] / slow:.3f} of one KeOps evaluation")


def fine_pair(faces):
    """Even meshes of the two hippocampi, with edges halved until there are that many faces."""
    halvings, shapes = 2 if faces <= 100_000 else 3, []
    for shape in pair(13218):
        shape = remesh(shape, faces // 4**halvings // 2 + 3)
        points, cells = shape.points.numpy(), shape.cells.numpy()
        for _ in range(halvings):
            points, cells = subdivide(points, cells)
        shapes.append(Shape(points, cells[:faces]).to(torch.float32))
    return shapes


def million():
    """The direct sum is timed, and the exact gradient found, on 2,000 faces against all the others."""
    print("| Faces | Sigma | Seconds | Direct, s | Ratio | Gradient's error | Process' peak, MB |")
    print("|---" * 7 + "|")
    for faces in (100_000, 1_000_000):
        source, target = fine_pair(faces)
        edge = float(
            (source.points[source.cells[:, 0]] - source.points[source.cells[:, 1]]).norm(dim=1).mean()
        )
        for name, sigma in (("diameter/10", diameter(source) / 10), ("3 edges", 3 * edge)):
            loss = VarifoldLoss(sigma)

            def run(source=source, target=target, loss=loss):
                return with_gradient(lambda points: loss(source.with_points(points), target), source.points)

            (fast,), peak = seconds(run), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
            missed, slow = sampled_error(source, target, sigma, run()[1])
            row = f"{faces:,} | {name} | {fast:.3f} | {slow:.3g} | {slow / fast:,.0f}×"
            print(f"| {row} | {missed:.0e} | {peak:.0f} |", flush=True)


def sampled_error(source, target, sigma, gradient):
    """Of the gradient at some vertices, and the seconds that the direct sum would need for all of them."""
    vertices = torch.randperm(len(source.points), generator=torch.Generator().manual_seed(0))[:333]
    rows, points = torch.isin(source.cells, vertices).any(1), source.points.double().requires_grad_()
    (x, a), (y, b) = atoms(points[source.cells]), atoms(target.points.double()[target.cells])
    a, b = roots(a), roots(b)

    def pulls(dtype):
        part, *measures = ([t.detach().to(dtype) for t in mu] for mu in ((x[rows], a[rows]), (x, a), (y, b)))
        start = time.perf_counter()
        own, cross = (gauss_gradients(*part, *nu, sigma, power=2, backend="numba") for nu in measures)
        return [2 * (u - v) for u, v in zip(own, cross, strict=True)], time.perf_counter() - start

    (truth,) = torch.autograd.grad((x[rows], a[rows]), points, pulls(torch.float64)[0])
    return error(gradient[vertices], truth[vertices]), min(pulls(torch.float32)[1] for _ in range(2)) * len(
        x
    ) / int(rows.sum())


def awkward():
    """`gauss_sum` of 200,000 points with themselves, where one grid would not do."""
    torch.manual_seed(0)
    n = 200_000
    ball, line = torch.nn.functional.normalize(torch.randn(n, 3)), torch.rand(n, 1)
    clouds = {
        "a sphere": (ball, 0.2),
        "1% of outliers, up to 1,000 radii away": (
            torch.where(line < 0.01, 600 * torch.rand(n, 3), ball),
            0.2,
        ),
        "two spheres, 1,000 radii apart": (ball + 600 * (line < 0.5), 0.2),
        "a diagonal line, 1,000 sigmas long": (line.expand(n, 3) * 600, 1.0),
        "a sphere, sigma 0.05": (ball, 0.05),
        "a sphere, sigma 0.02": (ball, 0.02),
        "a sphere, sigma 0.002": (ball, 0.002),
        "a solid cube, sigma 0.02": (torch.rand(n, 3), 0.02),
        "a square, sigma 0.005": (torch.rand(n, 2), 0.005),
    }
    print("| Points | ms | Error |\n|---|---|---|")
    for name, (x, sigma) in clouds.items():
        b = torch.randn(n, 3)
        (fast,) = seconds(lambda x=x, b=b, sigma=sigma: gauss_sum(x, x, b, sigma), rounds=1)
        missed = error(gauss_sum(x, x, b, sigma)[:500], gauss_sum(x[:500].double(), x, b, sigma))
        print(f"| {name} | {1e3 * fast:.0f} | {missed:.0e} |", flush=True)


def close():
    """The worst errors against float64, over all neighbouring frames of a heartbeat."""
    frames = [read_shape(path).to(torch.float32) for path in sorted(folder("heartbeat").glob("*.obj"))]
    print("| Diameter/sigma | Loss | Gradient | Direct loss | Direct gradient |\n|---|---|---|---|---|")
    for share in (1, 3, 10, 30, 100):
        errors, sigma = [], diameter(frames[0]) / share
        for source, target in itertools.pairwise(frames):
            truth, *results = (
                with_gradient(
                    lambda points, loss=loss, a=source, b=target: loss(a.with_points(points), b),
                    source.points.to(dtype),
                )
                for loss, dtype in (
                    (VarifoldLoss(sigma), torch.float64),
                    (VarifoldLoss(sigma), torch.float32),
                    (VarifoldLoss(sigma, backend="numba"), torch.float32),
                )
            )
            errors.append([missed for result in results for missed in map(error, result, truth)])
        print(f"| {share} | {' | '.join(f'{e:.0e}' for e in torch.tensor(errors).amax(0))} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        globals()[sys.argv[1]](*sys.argv[2:])
    else:
        print(f"{torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}, float32")
        for part in ("tutorial", "million", "awkward", "close"):  # each with a peak of memory of its own
            print(flush=True)
            subprocess.run([sys.executable, __file__, part], check=True)
