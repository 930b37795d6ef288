"""The varifold loss with its gradient on the CPU, beside KeOps, dense torch and geomstats.

python benchmarks/varifold_speed.py
"""

import itertools
import subprocess
import sys
import time

import keops_peer
import numpy as np
import torch
from common import folder

from shapezoo.geometry import Shape, gauss_sum, read_shape
from shapezoo.geometry.remesh import subdivide
from shapezoo.losses import VarifoldLoss

SIGMA = 20.0


def pair(faces):
    return [read_shape(folder("hippocampus_pair") / f"{name}_{faces}.ply") for name in ("source", "target")]


def seconds(*functions, rounds=3):
    """The median time of each, taken in turns so that all meet the same machine."""
    times = [[] for _ in functions]
    for function in functions:
        function()
    for _, (function, taken) in itertools.product(range(rounds), zip(functions, times, strict=True)):
        end = time.perf_counter() + 0.5
        while (start := time.perf_counter()) < end:
            function()
            taken.append(time.perf_counter() - start)
    return [float(np.median(taken)) for taken in times]


def error(value, truth):
    return float(((value.double() - truth).norm() / truth.norm()).detach())


def surfaces():
    print("| Faces | Target | shapezoo, ms | KeOps, ms | Ratio |\n|---|---|---|---|---|")
    for faces in (1320, 3304, 13218):
        for name, ours, peer in surface_times(*pair(faces), rounds=3 if faces < 10_000 else 1):
            print(
                f"| {faces:,} | {name} | {1e3 * ours:.3g} | {1e3 * peer:,.0f} | {peer / ours:.0f}× |",
                flush=True,
            )


def surface_times(source, target, rounds):
    loss, points = VarifoldLoss(SIGMA), source.points.requires_grad_()
    fixed, general = (
        keops_peer.keops_loss_to(SIGMA, target.points, target.cells),
        keops_peer.keops_loss(SIGMA),
    )
    assert error(loss(source, target), fixed(points, source.cells)) < 1e-4
    others = itertools.cycle([target.with_points(target.points * (1 + k / 1e4)) for k in range(200)])
    times = seconds(
        lambda: torch.autograd.grad(loss(source, target), points),
        lambda: torch.autograd.grad(fixed(points, source.cells), points),
        lambda: torch.autograd.grad(loss(source, next(others)), points),
        lambda: torch.autograd.grad(general(points, source.cells, next(others).points, target.cells), points),
        rounds=rounds,
    )
    return [("the same", *times[:2]), ("new in each call", *times[2:])]


def curves():
    """64 pairs of mpeg7 outlines, with new targets in each call, as in training."""
    paths = sorted(folder("mpeg7").glob("outline_*.csv"))[::10][:128]
    shapes = [read_shape(path, kind="closed").to(torch.float32) for path in paths]
    sources, loss = shapes[:64], VarifoldLoss(40.0)
    leaves = [shape.points.requires_grad_() for shape in sources]
    scaled = ([s.with_points(s.points * (1 + k / 1e4)) for s in shapes[64:]] for k in range(200))
    batches = itertools.cycle(list(scaled))
    sizes = [shape.n_atoms for shape in shapes]
    keops = keops_peer.keops_batch_loss(40.0, sizes[:64], sizes[64:])

    def packed(batch):
        return keops_peer.pack([shape.points for shape in batch], [shape.cells for shape in batch])

    def dense(targets):
        def product(mu, nu):
            kernel = (torch.cdist(mu[0], nu[0]).square() / -(40.0**2)).exp() * (mu[1] @ nu[1].mT).square()
            return (mu[2].mT @ kernel @ nu[2]).mean()

        mu, nu = (
            [t.view(64, sizes[0], -1) for t in keops_peer.atoms(*packed(b))] for b in (sources, targets)
        )
        return product(mu, mu) - 2 * product(mu, nu) + product(nu, nu)

    forms = [lambda b: loss(sources, b), lambda b: keops(*packed(sources), *packed(b)), dense]
    assert all(error(form(shapes[64:]), forms[0](shapes[64:])) < 1e-3 for form in forms)
    ours, *peers = seconds(
        *(lambda form=form: torch.autograd.grad(form(next(batches)), leaves) for form in forms)
    )
    print(f"\n64 curves of {sizes[0]} points: {1e3 * ours:.2f} ms; KeOps {1e3 * peers[0]:.1f} ms,", end=" ")
    print(f"dense torch {1e3 * peers[1]:.1f} ms; {min(peers) / ours:.1f}× the better of them")


def memory():
    """In a process of its own, from Linux's record of the peak."""

    def megabytes(name):
        with open("/proc/self/status") as status:  # noqa: PTH123
            return next(int(line.split()[1]) for line in status if line.startswith(name)) / 1000

    def finer(shape):
        points, cells = subdivide(*subdivide(shape.points.numpy(), shape.cells.numpy()))
        return Shape(points, cells[:100_000])

    source, target = map(finer, pair(13218))
    before, start = megabytes("VmRSS"), time.perf_counter()
    source.points.requires_grad_()
    VarifoldLoss(SIGMA)(source, target).backward()
    took, peak = time.perf_counter() - start, megabytes("VmHWM") - before
    print(f"100,000 faces, first call: {took:.1f} s, {peak:.0f} MB above the inputs")


def accuracy():
    print("\n| Faces | Diameters away | Value | Gradient | Second derivative |\n|---|---|---|---|---|")
    for faces, away in itertools.product((1320, 3304, 13218), (0, 1000)):
        shapes = pair(faces)
        diameter = float(torch.cdist(shapes[0].points, shapes[0].points).max())
        source, target = (shape.with_points(shape.points + away * diameter) for shape in shapes)
        momenta, direction = torch.randn(2, *source.points.shape, generator=torch.Generator().manual_seed(0))
        results = []
        for dtype in (torch.float32, torch.float64):
            x, p = source.points.to(dtype, copy=True).requires_grad_(), momenta.to(dtype)
            value = VarifoldLoss(SIGMA)(source.with_points(x), target.to(dtype))
            (first,) = torch.autograd.grad(
                (p * gauss_sum(x, x, p, diameter / 100)).sum(), x, create_graph=True
            )
            results.append(
                [value, *torch.autograd.grad(value, x), *torch.autograd.grad(first, x, direction.to(dtype))]
            )
        print(f"| {faces:,} | {away:,} | {' | '.join(f'{e:.0e}' for e in map(error, *results))} |")


def against_geomstats():
    np.trapz = np.trapezoid  # noqa: NPY201 (geomstats 2.8 imports it)
    from geomstats import varifold
    from geomstats._mesh import Surface

    shapes = [shape.to(torch.float64) for shape in pair(1320)]
    position = varifold.GaussianKernel(sigma=SIGMA)
    kernel = varifold.SurfacesKernel(position, varifold.BinetKernel(position.new_variable_index()))
    theirs = varifold.VarifoldMetric(kernel).squared_dist(
        *(Surface(s.points.numpy(), s.cells.numpy()) for s in shapes)
    )
    print(f"\nBinet: {float(VarifoldLoss(SIGMA)(*shapes)):.12g}; geomstats: {float(theirs):.12g}")


if __name__ == "__main__":
    if sys.argv[1:]:
        globals()[sys.argv[1]]()
    else:
        print(f"{torch.get_num_threads()} threads, {torch.backends.cpu.get_cpu_capability()}, float32\n")
        surfaces()
        curves()
        subprocess.run([sys.executable, __file__, "memory"], check=True)
        accuracy()
        against_geomstats()
