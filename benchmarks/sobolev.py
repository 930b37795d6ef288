"""The Sobolev metric: geodesics beside geomstats, matching, and the autoencoder's regulariser.

python benchmarks/sobolev.py [geodesics] [order] [pair] [others] [autoencoder]
"""

import os
import sys
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from common import DATA, data_set, folder
from lddmm import gap

from shapezoo.geometry import InputError, Shape, read_shape
from shapezoo.geometry.elastic import Sobolev
from shapezoo.geometry.elastic.sobolev.metric import shares, stencil
from shapezoo.geometry.folders import shape_files
from shapezoo.geometry.remesh import subdivide
from shapezoo.losses import SobolevLoss


def timed(work, *args, repeats=1, clock=time.perf_counter):
    """The result, and the median of the seconds."""
    seconds = []
    for _ in range(repeats):
        start = clock()
        result = work(*args)
        seconds.append(clock() - start)
    return result, float(np.median(seconds))


def hippocampi(faces):
    return [read_shape(folder("hippocampus_pair") / f"{side}_{faces}.ply") for side in ("source", "target")]


def corresponding():
    """Two ends of a heartbeat, and a hippocampus with its image under LDDMM."""
    from shapezoo.geometry.lddmm import register

    frames, (source, target) = shape_files(folder("heartbeat")), hippocampi(1320)
    pairs = {
        "heartbeat": (read_shape(frames[0]), read_shape(frames[9])),
        "hippocampus": (source, register(source, target).moved()),
    }
    return {name: [shape.to(torch.float64) for shape in pair] for name, pair in pairs.items()}


def step_energies(path, source, weights):
    """Of each straight step of a path over unit time, by Simpson's rule. Their mean is its energy."""
    loss, frames = SobolevLoss(weights, "path"), map(source.with_points, path.detach())
    return torch.stack([loss(a, b) for a, b in pairwise(frames)]) * (len(path) - 1) ** 2


def geomstats_solvers(source, weights, nodes):
    """Its `ElasticMetric` with the weights nearest to ours, and its solver on exactly our metric.

    Its areas are twice the true ones, and its Laplacian about twice. It splits |dv|² into strain, turning
    within the surface and turning of the normal, and takes the last from normals as long as the area.
    """
    os.environ["GEOMSTATS_BACKEND"], np.trapz = "pytorch", np.trapezoid  # noqa: NPY201
    from geomstats.geometry.discrete_surfaces import DiscreteSurfaces, ElasticMetric
    from geomstats.geometry.riemannian_metric import RiemannianMetric
    from geomstats.numerics.geodesic import PathStraightening
    from geomstats.numerics.optimization import ScipyMinimize

    class Ours(RiemannianMetric):
        def inner_product(self, u, v, points):
            cells = (source.cells + len(source.points) * torch.arange(len(points))[:, None, None]).flatten(
                0, 1
            )
            v = v.flatten(0, 1)  # it only asks for squared norms
            found = shares(points.flatten(0, 1), cells, v, v, weights, (source.n_atoms,) * len(points))
            return found.view(len(points), -1).sum(1)

    (a0, a1, a2), area = weights, float(stencil(source.points, source.cells)[0].sum()) / source.n_atoms
    own, same = (DiscreteSurfaces(source.cells, equip=False) for _ in range(2))
    own.equip_with_metric(
        ElasticMetric, a0=a0 / 2, a1=a1 / 8, b1=0, c1=a1 / 2 / area**2, d1=a1 / 8, a2=a2 / 2
    )
    same.equip_with_metric(Ours)
    default = own.metric.log_solver.optimizer
    patient = ScipyMinimize("L-BFGS-B", autodiff_jac=True, options={"ftol": 1e-12, "maxiter": 100})
    return {
        "ElasticMetric": PathStraightening(own, n_nodes=nodes, optimizer=default),
        "its solver on our metric": PathStraightening(same, n_nodes=nodes, optimizer=default),
        "the same, 100 iterations": PathStraightening(same, n_nodes=nodes, optimizer=patient, symmetric=True),
    }


def geomstats_as_it_comes(source, target):
    """With no argument changed. All six of its weights are then 1, so it minimises another energy."""
    from geomstats.geometry.discrete_surfaces import DiscreteSurfaces

    geodesic = DiscreteSurfaces(source.cells).metric.geodesic(source.points, end_point=target.points)
    return geodesic(torch.linspace(0, 1, 9).double())


def geodesics():
    """Every path has nine frames. `theirs` is the energy under geomstats' own discretisation.

    Seconds are the processor's, so run it with OMP_NUM_THREADS=1.
    """
    spent = partial(timed, clock=time.process_time)
    for name, (source, target) in corresponding().items():
        space = Sobolev(data="landmarks", align=False)
        match, seconds = spent(space.match, source, target, repeats=7)
        line = source.points.lerp(target.points, torch.linspace(0, 1, 9).double()[:, None, None])
        first, brief = spent(Sobolev(**space.settings | {"iterations": 1}).match, source, target, repeats=7)
        paths = {
            "straight line": (line, 0),
            "shapezoo": (match.path, seconds),
            "shapezoo, 1 iteration": (first.path, brief),
        }
        solvers = geomstats_solvers(source, space.weights, len(match.path))
        for title, solver in solvers.items():
            ends, repeats = (target.points, source.points), 1 if "100" in title else 3
            paths[f"geomstats, {title}"] = spent(solver.discrete_geodesic_bvp, *ends, repeats=repeats)
        paths["geomstats, all defaults"] = spent(geomstats_as_it_comes, source, target, repeats=3)
        print(f"{name}, {source.n_atoms} faces: {match}")
        for title, (path, took) in paths.items():
            steps = step_energies(path, source, space.weights)
            print(
                f"  {title:38} {took:6.3f} s ({took / seconds:4.0f}× ours, "
                f"{took / brief:5.1f}× one iteration)  energy {steps.mean():8.2f}  "
                f"largest step / least {steps.max() / steps.min():.3f}  "
                f"theirs {2 * solvers['ElasticMetric'].path_energy(path):.4g}",
                flush=True,
            )


def order():
    """The excess of the least energy of each degree in time over that of degree 9."""
    from shapezoo.geometry.elastic.sobolev.paths import joining, relaxed

    for name, (source, target) in corresponding().items():
        metric = Sobolev()._metric(source)
        path = joining(metric, source.points.numpy(), target.points.numpy())
        energies, inverse = {1: path.energy()[0]}, metric.inverse(path.start, path.end)
        for degree in (2, 3, 4, 6, 9):
            path = relaxed(path.raised(degree), inverse, 300, 1e-9).path
            energies[degree] = path.energy()[0]
        print(name, {degree: f"{energy / energies[9] - 1:.1e}" for degree, energy in energies.items()})


def pair():
    """The hippocampus pair with the defaults. Run it alone: the memory is the process's peak so far."""
    largest = [Shape(*subdivide(s.points.numpy(), s.cells.numpy())) for s in hippocampi(13218)]
    for source, target in (hippocampi(3304), hippocampi(13218), largest):
        space, repeats = Sobolev(), 3 if source.n_atoms < 50_000 else 1
        match, seconds = timed(space.match, source, target, repeats=repeats)
        peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))  # noqa: SIM115, PTH123
        _, warm = timed(space.match, source, target, match.velocity, repeats=repeats)
        end, shot = timed(space.exp, source, match.velocity)
        miss = (end.points - match.path[-1]).norm(dim=1).max() / match.velocity.norm(dim=1).max()
        print(
            f"{source.n_atoms} faces: {match.status} in {seconds:.2f} s ({warm:.2f} s warm), error "
            f"{gap(match.warped, target):.2%}, {int(peak.split()[1]) / 1024:.0f} MB, distance "
            f"{match.distance:.3f}; exp in {shot:.2f} s, off by {miss:.2%} of the largest velocity",
            flush=True,
        )


def others():
    """Random pairs, within a class where there are classes.

    Left out is what served to set the defaults: every other class of mpeg7 and shrec11, and 24 spines. The
    first five pairs that converge are also matched the other way, under the same weights.
    """
    rng = np.random.default_rng(2)
    counts = {"hippocampus": 12, "heartbeat": 6, "coca": 20, "passiflora": 20, "cells": 20, "airfoils": 20}
    for name, count in (counts | {"mpeg7": 30, "shrec11": 15, "spines": 12}).items():
        if name in ("hippocampus", "heartbeat", "airfoils", "spines"):
            files = shape_files(DATA / "public" / name if name == "hippocampus" else folder(name))
            options = {"kind": "closed", "dim": 2} if name == "airfoils" else {}
            groups, read = [files[24 * (name == "spines") :]], lambda path, o=options: read_shape(path, **o)
        else:
            cohort = data_set(name).cohort
            labels, read = np.asarray(cohort.targets.values), cohort.shape
            groups = [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]
            groups = groups[1::2] if name in ("mpeg7", "shrec11") else groups
        statuses, errors, seconds, ratios = Counter(), [], [], []
        for _ in range(count):
            group = groups[rng.integers(len(groups))]
            try:
                source, target = (read(group[k]) for k in rng.permutation(len(group))[:2])
                match, took = timed(Sobolev().match, source, target, clock=time.process_time)
            except InputError as error:
                statuses["other topology" if "topolog" in str(error) else str(error)] += 1
                continue
            statuses[match.status] += 1
            errors.append(match.error)
            seconds.append(took)
            if match.converged and statuses["converged"] <= 5:
                with suppress(InputError):
                    if (back := match.space.match(target, source)).converged:
                        ratios.append(max(back.distance / match.distance, match.distance / back.distance))
        print(
            f"{name}: {dict(statuses)}; median {np.median(errors):.2%}, {np.median(seconds):.2f} s "
            f"(most {max(seconds):.1f}); longer way over shorter {np.sort(ratios).round(2)}",
            flush=True,
        )


def autoencoder():
    """One fit of the recipe with each regulariser, on the hippocampi, judged on the validation shapes."""
    from pytorch_lightning import Trainer, seed_everything

    from shapezoo.datamodules import ShapeData
    from shapezoo.geometry.proximity import surface_distance
    from shapezoo.models import VariGradAutoencoder

    quiet = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    for sobolev in (False, True):
        seed_everything(0, verbose=False)
        data, module = ShapeData(name="hippocampus", batch_size=8), VariGradAutoencoder(sobolev=sobolev)
        trainer = Trainer(accelerator="cpu", max_steps=800, limit_val_batches=0, **quiet)
        _, seconds = timed(trainer.fit, module, data)
        model, shapes = module.export(), [data.cohort.shape(int(row)) for row in data.parts["val"]]
        rebuilt, template = model.predict(shapes), model.network.template()
        error = np.mean(list(map(surface_distance, rebuilt, shapes)))
        areas = torch.stack([stencil(shape.points, shape.cells)[0] for shape in rebuilt]).log()
        stretch = (areas - stencil(template.points, template.cells)[0].log()).std(1).mean()
        print(
            f"sobolev={sobolev}: {seconds:.0f} s, {len(shapes)} shapes, surface error "
            f"{error:.3f} mm, deviation of log area {stretch:.3f}",
            flush=True,
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (pair, others, order, autoencoder, geodesics)}
    for name in sys.argv[1:] or parts:
        parts[name]()
