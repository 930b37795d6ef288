"""Geodesics on point clouds, beside the heat method and Dijkstra.

python benchmarks/geodesics.py accuracy | speed | large | embedding | smoothing | edges
"""

import resource
import sys
import time

import clouds
import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree
from true_geodesics import ellipsoid, true_distances, warped

from shapezoo.geometry.pointcloud import SampledManifold

SOURCES = range(8)  # the points are in random order


def ours(points, sources):
    return SampledManifold(points).distances(list(sources)).numpy()


def heat(points, sources):
    from potpourri3d import PointCloudHeatSolver

    solver = PointCloudHeatSolver(points)
    return np.array([solver.compute_distance(source) for source in sources])


def graph(points, sources):
    lengths, near = KDTree(points).query(points, 41, workers=-1)
    matrix = sparse.csr_array((lengths.ravel(), near.ravel(), 41 * np.arange(len(points) + 1)))
    return dijkstra(matrix, False, sources)


METHODS = {"shapezoo": ours, "heat": heat, "Dijkstra": graph}


def arcs(points, sources):
    unit = points / np.linalg.norm(points, axis=1, keepdims=True)
    return 2 * np.arcsin((np.linalg.norm(unit[sources, None] - unit, axis=2) / 2).clip(max=1))


def surfaces(count=5000):
    for name, points in ("ellipsoid", ellipsoid(count)), ("torus", clouds.torus(count)):
        yield name, points, np.array([true_distances(name, points[k], points) for k in SOURCES])
    for name, gap in ("Swiss roll", 2 * np.pi), ("tight Swiss roll", 1.0):
        points, flat = clouds.swiss_roll(count, gap=gap)
        yield name, points, np.linalg.norm(flat[SOURCES, None] - flat, axis=2)
    points = clouds.noisy(clouds.sphere(count), 4 * np.pi)
    yield "noisy sphere", points, arcs(points, SOURCES)


def relative(found, truth):
    return (found - truth)[truth != 0] / truth[truth != 0]


def accuracy():
    for name, points, truth in surfaces():
        errors = {key: relative(method(points, SOURCES), truth) for key, method in METHODS.items()}
        means = {key: abs(error).mean() for key, error in errors.items()}
        print(name, *(f"{key} {mean:.2e}" for key, mean in means.items()), sep=" | ", end=" | ")
        own = errors["shapezoo"]
        print(
            f"{min(means['heat'], means['Dijkstra']) / means['shapezoo']:.0f}× | "
            f"ours from {own.min():.2%} to {own.max():.2%}",
            flush=True,
        )


def seconds(work, *args):
    start = time.perf_counter()
    work(*args)
    return time.perf_counter() - start


def speed():
    print(f"first call in a process {seconds(ours, ellipsoid(5000, 1), [0]):.2f} s")
    for name, points in [
        ("ellipsoid", ellipsoid(5000)),
        ("torus", clouds.torus(5000)),
        ("Swiss roll", clouds.swiss_roll(5000)[0]),
    ]:
        times = {key: min(seconds(method, points, [0]) for _ in range(3)) for key, method in METHODS.items()}
        print(name, *(f"{key} {value:.3f} s" for key, value in times.items()), sep=" | ")
    for key, method in METHODS.items():
        print(f"500 sources: {key} {seconds(method, ellipsoid(5000), range(500)):.2f} s")


def large():
    points, start = ellipsoid(200_000), time.perf_counter()
    found = ours(points, [0])[0]
    took, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    error = abs(relative(found[:2000], true_distances("ellipsoid", points[0], points[:2000]))).mean()
    print(f"200,000 points: {took:.1f} s, {peak:.2f} GB, error {error:.1e}")


def embedding():
    """The nodes are not among the cloud's points, and their distances are the true ones."""
    nodes = warped(100, 100)
    given = np.array([true_distances("warped", node, nodes, sectors=12, rays=240) for node in nodes])
    given = np.fmin(given, given.T)
    diameter = np.linalg.norm(nodes[:, None] - nodes, axis=2).max()
    close = given <= np.sort(given, axis=1)[:, [10]]
    noise = np.triu(np.random.default_rng(0).normal(0, 0.01, given.shape))
    for name, matrix, seed in [
        *(("all distances", given, seed) for seed in range(3)),
        ("1% noise", given * (1 + noise + noise.T), 0),
        ("10 nearest only", np.where(close, given, np.nan), 0),
    ]:
        start = time.perf_counter()
        gaps = np.linalg.norm(SampledManifold(warped(5000, seed)).embed(matrix).numpy() - nodes, axis=1)
        took = time.perf_counter() - start
        print(f"{name}: mean {gaps.mean() / diameter:.4%}, worst {gaps.max() / diameter:.4%}, {took:.1f} s")


def edges():
    """Where the method is of first order only."""
    flat = np.random.default_rng(0).uniform(-1, 1, (5000, 2))
    u, v = flat.T
    cases = {
        "crease": (np.stack([u.clip(0), v, u.clip(max=0)], 1), np.hypot(u[:8, None] - u, v[:8, None] - v))
    }
    flat, hole = flat[np.hypot(u, v) > 0.45], 0.45
    radii = np.linalg.norm(flat, axis=1)
    free, tangent = np.arccos(hole / radii), np.sqrt(radii**2 - hole**2)
    wrap = arcs(flat, SOURCES) - free[:8, None] - free
    straight = np.linalg.norm(flat[:8, None] - flat, axis=2)
    cases["hole"] = (
        np.pad(flat, [(0, 0), (0, 1)]),
        np.where(wrap > 0, tangent[:8, None] + tangent + hole * wrap, straight),
    )
    for name, (points, truth) in cases.items():
        errors = (
            f"{key} {abs(relative(f(points, SOURCES), truth)).mean():.2e}" for key, f in METHODS.items()
        )
        print(name, *errors, sep=" | ")


def smoothing():
    """Directions at 500 points, with noise of 0.2 rad each way. The error is at the cloud's other points."""
    import torch
    from common import DATA
    from pytorch_lightning import Trainer

    from shapezoo.datamodules import TableData
    from shapezoo.geometry.manifolds import Sphere
    from shapezoo.models import Eells

    roll, flat = clouds.swiss_roll(5000)
    bunny = np.random.default_rng(0).permutation(np.loadtxt(DATA / "files" / "stanford_bunny.xyz"))[:10_000]
    sphere, quiet = (
        Sphere(2),
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"),
    )
    for name, points, (a, b) in [
        ("Swiss roll", roll, flat.T / 10),
        ("bunny", bunny, ours(bunny, [3, 8]) * [[25], [15]]),
    ]:
        truth = sphere.project(np.stack([np.cos(a), np.sin(a), 0.7 * np.sin(b)], 1))
        noise = torch.from_numpy(np.random.default_rng(1).normal(0, 0.2, truth.shape))
        y = sphere.exp(truth, sphere.tangent(truth, noise))
        for domain in SampledManifold(points), None:
            module, data = Eells(), TableData.from_arrays(points[:500], y[:500], sphere, domain, test_share=0)
            Trainer(max_epochs=-1, accelerator="cpu", **dict.fromkeys(quiet, False)).fit(module, data)
            misses = sphere.squared_distance(module.export().predict(points[500:]), truth[500:])
            print(f"{name}, {'on the cloud' if domain else 'in space'}: {misses.mean().sqrt():.3f} rad")


if __name__ == "__main__":
    for task in sys.argv[1:]:
        {f.__name__: f for f in (accuracy, speed, large, embedding, edges, smoothing)}[task]()
