"""Spectra of point clouds against known ones, beside robust_laplacian.

python benchmarks/spectra.py torus robust sphere rims uneven scans large convergence
"""

import resource
import sys
import time

import clouds
import numpy as np
import robust_laplacian
from common import DATA, ROOT
from matplotlib.figure import Figure
from scipy.linalg import subspace_angles
from scipy.sparse.linalg import eigsh

from shapezoo.geometry import InputError
from shapezoo.geometry.pointcloud import SampledManifold
from shapezoo.scripts.drawing import styled

TORUS = clouds.torus_spectrum(30)


def ours(points, count=30, **settings):
    return SampledManifold(points).spectrum(count, **settings).values.numpy()


def peer(points, count=30):
    stiffness, mass = robust_laplacian.point_cloud_laplacian(points)
    return np.sort(eigsh(stiffness, count, mass, sigma=-1e-8)[0])


def error(values, truth):
    """The mean relative error of the eigenvalues after the first, which is zero."""
    return np.abs(values[1:] / truth[1:] - 1).mean()


def timed(method, points):
    start = time.perf_counter()
    return method(points), time.perf_counter() - start


def torus():
    for method in (ours, peer):
        method(clouds.torus(3000))
    for count in (2000, 5000, 20_000):
        runs = [[timed(method, clouds.torus(count, seed)) for method in (ours, peer)] for seed in (1, 2, 3)]
        errors = np.array([[error(values, TORUS) for values, _ in run] for run in runs])
        (a, b), (s, t) = errors.mean(0), np.median([[seconds for _, seconds in run] for run in runs], 0)
        worst = (errors[:, 1] / errors[:, 0]).min()
        print(
            f"torus {count}: {a:.2g} against {b:.2g} ({b / a:.0f}×, at worst {worst:.0f}×); "
            f"{s:.2f} s, {t:.2f} s"
        )


def robust():
    for count in (5000, 20_000):
        points = clouds.noisy(clouds.torus(count, 1), 8 * np.pi**2)
        print(
            f"noisy torus {count}: {error(ours(points), TORUS):.2g} against {error(peer(points), TORUS):.2g}"
        )
    bunny = np.loadtxt(DATA / "files" / "stanford_bunny.xyz")
    full = ours(bunny), peer(bunny)
    print(f"full bunny: the two differ by {error(*full):.2g}")
    for count in (1000, 2000, 5000, 10_000, 20_000):
        some = np.random.default_rng(1).permutation(bunny)[:count]
        a, b = ours(some), peer(some)
        print(
            f"bunny {count}: {error(a, full[0]):.2g} against {error(b, full[1]):.2g}; "
            f"ours from the peer's full cloud {error(a, full[1]):.2g}"
        )


def sphere():
    points = clouds.sphere(4000, 1)
    manifold = SampledManifold(points)
    for operator, spaces in clouds.sphere_eigenspaces(points).items():
        truth = np.concatenate([[value] * space.shape[1] for value, space in spaces])
        values, modes = (x.numpy() for x in manifold.spectrum(len(truth), operator))
        columns = np.moveaxis(modes, 1, -1).reshape(-1, len(truth))
        angle = max(subspace_angles(columns[:, truth == value], space).max() for value, space in spaces)
        errors = np.abs(values - truth) / np.where(truth > 0, truth, 1)
        print(
            f"{operator}: {errors[truth > 0].max():.2g}, zeros {errors[truth == 0].max(initial=0):.2g}, "
            f"angle {angle:.2g}"
        )


def rims():
    half = clouds.sphere(10_000, 1)
    square = np.pi * np.random.default_rng(1).random((5000, 3)) * [1, 1, 0]
    for name, points, truth in (
        ("hemisphere", half[half[:, 2] > 0], np.repeat([0, 2, 6, 12], [1, 2, 3, 4])),
        ("square", square, np.array([0, 1, 1, 2, 4, 4, 5, 5, 8, 9, 9])),
    ):
        a, b = (error(method(points, len(truth)), truth) for method in (ours, peer))
        print(f"{name}: {a:.2g} against {b:.2g}")


def uneven():
    """Scan lines and near-repeats on the unit sphere: its spectrum, and the distances from 8 points."""
    cases = {"16 × 120 grid": clouds.globe(16, 120), "2,000 points": clouds.sphere(2000, 1)}
    for jitter in (0.01, 0.1, 0.3, 1):
        copies = np.tile(clouds.sphere(2000, 1), (4, 1))
        cases[f"4 copies, jitter {jitter}"] = clouds.noisy(copies, 16 * np.pi, jitter)
    for name, points in cases.items():
        manifold, unit = SampledManifold(points), points / np.linalg.norm(points, axis=1, keepdims=True)
        truth = np.arccos((unit[:8] @ unit.T).clip(-1, 1))
        misses = abs(manifold.distances(range(8)).numpy() - truth)[truth > 1e-6] / truth[truth > 1e-6]
        values = manifold.spectrum(16).values.numpy()
        spectral = error(values, np.repeat([0, 2, 6, 12], [1, 3, 5, 7]))
        print(f"{name}: eigenvalues {spectral:.2g}, distances {misses.mean():.2g}")


def scans():
    """Scan lines with noise, in gaps between them: the error of 9 eigenvalues, over three samples."""
    globe, square = clouds.globe(24, 480), clouds.scanned_square(24, 240)
    on_globe, on_square = np.repeat([0, 2, 6], [1, 3, 5]), np.array([0, 1, 1, 2, 4, 4, 5, 5, 8])
    for name, points, beams, truth in (
        ("globe, radial", globe, globe[:, None], on_globe),
        ("globe, every way", globe, np.eye(3), on_globe),
        ("square, at 45°", square, np.sqrt([[0, 0.5, 0.5]]), on_square),
        ("square, every way", square, np.eye(3), on_square),
    ):
        print(name, end="")
        for noise in (0.05, 0.1, 0.15, 0.3):
            draws = np.random.default_rng(0).normal(
                0, noise * np.pi / 24, (3, len(points), 1, beams.shape[-2])
            )
            errors = [error(ours(points + (draw @ beams)[:, 0], 9), truth) for draw in draws]
            print(f" | {noise}: {np.mean(errors):.2g}", end="", flush=True)
        print()


def large():
    """Run it first or by itself, since the peak memory is that of the whole process."""
    points = clouds.torus(200_000, 1)
    for name, cloud in (("clean", points), ("noisy", clouds.noisy(points, 8 * np.pi**2))):
        values, seconds = timed(ours, cloud)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"200,000 {name}: error {error(values, TORUS):.2g}, {seconds:.1f} s, peak {peak:.2f} GB")


def _tangent_error(count, order):
    theta, phi = clouds.angles(count, 2, 1).T
    normals = np.column_stack([np.cos(theta) * np.cos(phi), np.cos(theta) * np.sin(phi), np.sin(theta)])
    frames = SampledManifold(clouds.torus_at(theta, phi)).tangents(order).numpy()
    return np.sqrt(2) * np.linalg.norm(frames @ normals[..., None], axis=(1, 2)).mean()


def _curves(sample, truth, sparse_counts, dense_counts):
    """By method, the errors by the number of points. A refusal leaves a gap."""
    methods = ("local", "rbf", "symmetric_rbf", "diffusion_maps")
    curves = {method: {} for method in methods}
    for count in sorted({*sparse_counts, *dense_counts}):
        manifold = SampledManifold(sample(count))
        for method in methods:
            if count in (dense_counts if "rbf" in method else sparse_counts):
                try:
                    curves[method][count] = error(
                        manifold.spectrum(len(truth), method=method).values.numpy(), truth
                    )
                    print(count, method, f"{curves[method][count]:.2g}", flush=True)
                except InputError as refusal:
                    print(count, method, refusal, flush=True)
    return curves


def convergence():
    orders = {"local PCA": 1, "second order": 2, "default, and RBFs": None}
    panels = {
        "Tangents of a torus: mean ‖P − P̂‖": {
            name: {n: _tangent_error(n, order) for n in (1000, 2000, 4000, 8000, 16_000)}
            for name, order in orders.items()
        },
        "2-torus in R²¹: 30 eigenvalues": _curves(
            lambda n: clouds.torus(n, 1, harmonics=10),
            clouds.torus_spectrum(30, harmonics=10),
            (1000, 2000, 4000, 8000, 16_000),
            (1000, 2000, 4000),
        ),
        "Flat 4-torus in R¹⁶: 65 eigenvalues": _curves(
            lambda n: clouds.flat_torus(n, 1),
            np.repeat([0, 1, 2, 3], [1, 8, 24, 32]),
            (3000, 5000, 8000),
            (2000, 3000, 4000),
        ),
    }
    print(panels)
    with styled():
        figure = Figure(figsize=(10, 3.3), layout="constrained")
        for axes, (title, curves) in zip(figure.subplots(1, 3), panels.items(), strict=True):
            for name, curve in curves.items():
                axes.loglog(list(curve), list(curve.values()), "o-", label=name, markersize=4)
            counts = sorted({n for curve in curves.values() for n in curve})
            axes.set(title=title, xlabel="points")
            axes.set_xticks(counts, counts)
            axes.minorticks_off()
            axes.yaxis.set_major_formatter("{x:g}")
            axes.legend(frameon=False)
        figure.savefig(ROOT / "docs" / "spectra.png", dpi=90)


if __name__ == "__main__":
    for part in sys.argv[1:] or [
        "large",
        "torus",
        "robust",
        "sphere",
        "rims",
        "uneven",
        "scans",
        "convergence",
    ]:
        globals()[part]()
