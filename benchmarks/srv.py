"""The square-root velocity solver beside fdasrsf.

python benchmarks/srv.py speed      pairs per second, of both in one run
python benchmarks/srv.py accuracy   distances, as reported and as recomputed from the alignments
python benchmarks/srv.py search     how near the search comes to one with three times the guesses
python benchmarks/srv.py matrix     time and memory for a folder of 200 files
"""

import os
import resource
import sys
import tempfile
import time
from unittest import mock

import numpy as np
import torch
from common import DATA, WORK, folder

from shapezoo.geometry.elastic import srv_align, srv_distance, srv_distances, srv_matrix
from shapezoo.geometry.elastic.srv import Settings, trace
from shapezoo.geometry.elastic.srv.distances import Stack


def files():
    return sorted(folder("mpeg7").glob("outline_*.csv"))


def outlines(name):
    """As fdasrsf wants them: 100 points, anticlockwise, of which the last repeats the first."""
    if name == "mpeg7":
        curves = np.stack([np.loadtxt(path, delimiter=",", skiprows=1)[:99] for path in files()])
    else:
        curves = np.load(DATA / "public" / "coca" / "WILDSPECIES_procrustes.npy")
    curves = np.concatenate([curves, curves[:, :1]], 1)
    areas = (curves[:, :-1, 0] * curves[:, 1:, 1] - curves[:, :-1, 1] * curves[:, 1:, 0]).sum(1)
    return np.where(areas[:, None, None] > 0, curves, curves[:, ::-1])


def some_pairs(name, size, count):
    """At random, except that every third pair of MPEG-7 is of one class."""
    rng = np.random.default_rng(2027)
    pairs = np.stack([rng.choice(size, 2, replace=False) for _ in range(count)])
    if name == "mpeg7":
        first = pairs[::3, 0]
        pairs[::3, 1] = first // 20 * 20 + (first + rng.integers(1, 20, len(first))) % 20
    return pairs


def angle(a, b):
    """Between the square-root velocities of two polygons whose vertices correspond."""
    u, v = np.diff(a, axis=0), np.diff(b, axis=0)
    lu, lv = np.linalg.norm(u, axis=1), np.linalg.norm(v, axis=1)
    return np.arccos(((u * v).sum(1) / np.sqrt(lu * lv + 1e-300)).sum() / np.sqrt(lu.sum() * lv.sum()))


def at(curve, parameters, places):
    return np.stack([np.interp(places % 1, parameters, column) for column in curve.T], 1)


def attained(curves, parameters, warp):
    """The exact angle between two closed polygons under a piecewise linear warp of their parameters."""
    steps = [rows := np.arange(len(warp), dtype=float)]
    for vertices, places in zip(parameters, warp.T, strict=True):
        steps.append(np.interp(np.add.outer([-1, 0, 1], vertices).ravel(), places, rows))
    steps = np.unique(np.concatenate(steps))
    places = [np.interp(steps, rows, column) for column in warp.T]
    return angle(*map(at, curves, parameters, places))


def arcs(curve):
    lengths = np.r_[0, np.linalg.norm(np.diff(curve, axis=0), axis=1).cumsum()]
    return lengths / lengths[-1]


def peer(a, b):
    """fdasrsf's distance, and what the alignment behind it attains."""
    from fdasrsf import curve_functions as f

    found, original = [], f.find_rotation_and_seed_coord
    a, b = a.T.copy(), b.T.copy()  # it centres them in place
    with mock.patch.object(
        f, "find_rotation_and_seed_coord", lambda *x: found.append(original(*x)) or found[0]
    ):
        reported = f.elastic_distance_curve(a, b, closed=1)[0]
    warped, _, rotation, gamma = found[0]
    starts = [rotation @ f.shift_f(b, shift) for shift in range(0, 101, 4)]  # it does not say which it took
    b = next(start for start in starts if np.allclose(f.group_action_by_gamma_coord(start, gamma), warped))
    even = np.linspace(0, 1, 100)
    return reported, attained([a.T, b.T], [even, even], np.c_[even, gamma])


def ours(a, b, **settings):
    found = srv_align(a, b, **settings)
    b, warp = b @ found.rotation.numpy(), found.warp.numpy()
    assert not found.reversed
    assert abs(angle(found.source.numpy(), found.aligned.numpy()) - found.distance) < 1e-6
    return found.distance, attained([a, b], [arcs(a), arcs(b)], warp)


def thorough(curves, pairs, effort, **settings):
    chosen = Settings(**settings)
    polygons = [chosen.polygon(trace(curve, chosen.closed)) for curve in curves]
    return Stack(polygons, chosen, effort).distances(pairs, progress=False)


def accuracy():
    for name, count in (("mpeg7", 60), ("coca", 20)):
        curves = outlines(name)
        pairs = curves[some_pairs(name, len(curves), count)]
        if not (stored := WORK / f"srv_fdasrsf_{name}.npy").exists():
            np.save(stored, [[peer(a, b), peer(b, a)] for a, b in pairs])
        both = np.load(stored)
        said, real = both.min(1).T
        distance, given = np.array([ours(a, b) for a, b in pairs]).T
        fine = np.array([ours(a, b, resolution=480)[1] for a, b in pairs])
        best = thorough(pairs.reshape(-1, 100, 2), np.arange(2 * count).reshape(-1, 2), 3, resolution=990)
        print(f"{name}, {count} pairs: the share within 1%, and the least, median and greatest ratio")
        for title, ratios in {
            "our alignment / fdasrsf's, both on the given polygons": given / real,
            "the same, with resolution=480": fine / real,
            "our distance / fdasrsf's alignment on the given polygons": distance / real,
            "our distance / the number that fdasrsf reports": distance / said,
            "a thorough search at 990 edges / that number": best / said,
            "fdasrsf's alignment / that number": real / said,
            "our distance / the thorough search": distance / best,
            "fdasrsf's larger direction / its smaller": both[..., 0].max(1) / said,
        }.items():
            print(f"  {title:58}{np.mean(ratios <= 1.01):5.0%}", np.percentile(ratios, [0, 50, 100]).round(3))
        ab, ba, aa = (
            np.array([float(srv_distance(p[i], p[j])) for p in pairs]) for i, j in ((0, 1), (1, 0), (0, 0))
        )
        print(f"  greatest |d(a,b) − d(b,a)| {abs(ab - ba).max()}, and d(a,a) {aa.max()}")
    turn = np.array([[0.6, 0.8], [-0.8, 0.6]])
    for count in (73, 100, 137, 1000):
        first, second = (np.arange(n) * 2 * np.pi / n for n in (100, count))
        a, b = ((1 + 0.3 * np.cos(5 * t))[:, None] * np.c_[np.cos(t), np.sin(t)] for t in (first, second + 1))
        usual, fine = (srv_distance(a, b @ turn, resolution=n) for n in (120, 480))
        print(f"the star of 100 points, and of {count} turned and restarted: {usual:.3f}; {fine:.3f} at 480")


def search():
    rng, waves = np.random.default_rng(2027), np.pi * np.linspace(0, 1, 100)[:, None] * np.arange(1, 9)
    tangles = (np.c_[np.cos(waves), np.sin(waves)] @ rng.normal(size=(100, 16, 3))).cumsum(1)
    loops = tangles - np.linspace(0, 1, 100)[:, None] * (tangles[:, -1:] - tangles[:, :1])
    for name, curves, closed in (
        ("mpeg7", outlines("mpeg7")[1::3], True),
        ("coca", outlines("coca")[1::3], True),
        ("open tangles in 2D", tangles[..., :2], False),
        ("open tangles in 3D", tangles, False),
        ("closed tangles in 3D", loops, True),
    ):
        pairs = np.random.default_rng(2027).integers(len(curves), size=(1000, 2))
        pairs = pairs[pairs[:, 0] != pairs[:, 1]]
        usual, best = (thorough(curves, pairs, effort, closed=closed) for effort in (1, 3))
        excess = 100 * (usual / np.minimum(usual, best) - 1)
        print(
            f"{name}: % above the better search, at 50, 95 and 100%:",
            np.percentile(excess, [50, 95, 100]).round(2),
        )


def rate(function, count):
    start = time.perf_counter()
    function()
    return count / (time.perf_counter() - start)


def speed():
    from fdasrsf.curve_functions import elastic_distance_curve

    curves, threads = outlines("mpeg7"), torch.get_num_threads()
    pairs, some = curves[some_pairs("mpeg7", len(curves), 300)], curves[::13]
    space = np.concatenate([some, np.sin(some[..., :1] / 40) * 30], 2)
    srv_distances(some[:2]), srv_distances(space[:2])
    base = rate(lambda: [elastic_distance_curve(a.T.copy(), b.T.copy(), closed=1) for a, b in pairs[:6]], 6)
    print(f"{'fdasrsf':40}{base:8.2f} pairs/s")
    for title, count, function, done in (
        ("srv_distance, a call for each pair", 1, lambda: [srv_distance(a, b) for a, b in pairs], 300),
        ("srv_align, a call for each pair", 1, lambda: [srv_align(a, b) for a, b in pairs], 300),
        ("srv_distances, 1 thread", 1, lambda: srv_distances(some), 4950),
        (f"srv_distances, {threads} threads", threads, lambda: srv_distances(some), 4950),
        ("  open", threads, lambda: srv_distances(some[:, :70], closed=False), 4950),
        ("  closed in 3D", threads, lambda: srv_distances(space), 4950),
        ("  resolution=480", threads, lambda: srv_distances(some[:50], resolution=480), 1225),
    ):
        torch.set_num_threads(count)
        found = rate(function, done)
        print(f"{title:40}{found:8.0f} pairs/s {found / base:6.0f}×")


def matrix():
    paths = files()[::6][:200]
    srv_distance(*(np.loadtxt(path, delimiter=",", skiprows=1) for path in paths[:2]))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    with tempfile.TemporaryDirectory() as os.environ["SHAPEZOO_CACHE"]:
        for title in ("200 files, 19,900 pairs", "again, from the cache"):
            print(f"{title}: {1 / rate(lambda: srv_matrix(paths), 1):.1f} s")
    print(
        f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB, {before:.0f} before"
    )


if __name__ == "__main__":
    for job in sys.argv[1:] or ["speed"]:
        {"speed": speed, "accuracy": accuracy, "search": search, "matrix": matrix}[job]()
