"""The work of `shapezoo distance`, and the folder that it writes."""

import argparse
import math

import numpy as np
from matplotlib.figure import Figure

from ..geometry import BadFiles, InputError
from ..geometry.collection import Collection
from ..geometry.files.faults import check_limit
from ..geometry.statistics.clusters import Clusters, cluster, principal_coordinates
from . import matching, metrics
from .atlas_outputs import failure_section, scatter
from .distances import nearest_in
from .drawing import short, styled
from .page import Section, scene, write_page
from .ranks import ranks
from .results import ResultFolder

_MOST_SHAPES, _MOST_SEARCHED = 5_000, 100_000


def measure_distances(command: str, options: argparse.Namespace) -> None:
    paths = matching.cohort_paths(options)
    check_limit(len(paths), _MOST_SHAPES, "shapes for one matrix")
    count = None if options.clusters == "auto" else options.clusters
    if options.clusters is not None and not 2 <= (2 if count is None else count) < len(paths):
        raise InputError(f"--clusters must be at least 2, and less than the {len(paths)} shapes")
    folder = ResultFolder(
        command, options, ["distances.csv", "scores.csv", "failures.csv", "report.html"], paths
    )
    with ranks() as writes:
        cohort = matching.read_cohort(paths, options)
        names, found = metrics.function(options.metric, "distances", matching.settings(options))(cohort)
    if not writes:
        return
    matrix, warnings = found.numpy(), cohort.notes
    failures = {name: matching.as_flags(cause) for name, cause in cohort.failures.items()}
    if missing := int(np.isnan(matrix).sum()) // 2:
        warnings.append(
            f"{missing} pairs could not be registered. Their cells are blank, and count as the greatest "
            "distance in the map and the clusters. --metric varifold compares any two shapes."
        )
    filled = np.nan_to_num(matrix, nan=np.nanmax(matrix))
    places, clusters = principal_coordinates(filled), None
    rows = [{"file": name, "mds1": x, "mds2": y} for name, (x, y) in zip(names, places.tolist(), strict=True)]
    if options.clusters is not None and (count or 2) >= len(names):
        warnings.append(f"Only {len(names)} shapes are left, which are too few to cluster.")
    elif options.clusters is not None:
        clusters = cluster(filled, count)
        for k, (row, label) in enumerate(zip(rows, clusters.labels, strict=True)):
            row |= {
                "cluster": label + 1,
                "silhouette": clusters.silhouettes[k],
                "medoid": k in clusters.medoids,
            }
        if (silhouette := clusters.silhouettes.mean()) < 0.25:
            warnings.append(f"The mean silhouette is {silhouette:.2f}: these clusters are hardly apart.")
    with folder, styled():
        cells = ([None if np.isnan(value) else value for value in row] for row in matrix)
        folder.table(
            "distances.csv",
            ({"file": a} | dict(zip(names, row, strict=True)) for a, row in zip(names, cells, strict=True)),
        )
        folder.table("scores.csv", rows)
        text = f"The metric is {options.metric}: {metrics.METRICS[options.metric].summary}."
        sections = [Section("", text, figure=_figure(names, matrix, places, clusters))]
        sections += _medoids(cohort, names, clusters) if clusters else []
        sections += failure_section(folder, failures)
        write_page(folder.path("report.html"), f"Distances between {len(names)} shapes", sections, warnings)
    if clusters:
        sizes = ", ".join(map(str, np.bincount(clusters.labels)))
        print(f"{len(clusters.medoids)} clusters, of {sizes} shapes. scores.csv has each shape's.")
    if failures:
        raise BadFiles(failures)


def find_neighbours(command: str, options: argparse.Namespace) -> None:
    paths, count, metric = matching.cohort_paths(options), options.neighbours, metrics.METRICS[options.metric]
    check_limit(len(paths), _MOST_SEARCHED if metric.neighbours else _MOST_SHAPES, "shapes for one search")
    if not 1 <= count < len(paths):
        raise InputError(f"--neighbours must be at least 1, and less than the {len(paths)} shapes")
    folder = ResultFolder(command, options, ["neighbours.csv", "failures.csv", "report.html"], paths)
    with ranks() as writes:
        cohort, settings = matching.read_cohort(paths, options), matching.settings(options)
        if metric.neighbours:
            names, nearest, gaps = metrics.function(options.metric, "neighbours", settings)(cohort, count)
        else:
            names, matrix = metrics.function(options.metric, "distances", settings)(cohort)
            names, nearest, gaps = nearest_in(names, matrix, count)
    if not writes:
        return
    rows = [
        {"file": name, "rank": rank + 1, "neighbour": names[other], "distance": gap}
        for name, own, far in zip(names, nearest.tolist(), gaps.tolist(), strict=True)
        for rank, (other, gap) in enumerate(zip(own, far, strict=True))
        if gap < math.inf
    ]
    failures = {name: matching.as_flags(cause) for name, cause in cohort.failures.items()}
    first = sorted((row for row in rows if row["rank"] == 1), key=lambda row: row["distance"])
    with folder, styled():
        folder.table("neighbours.csv", rows)
        sections = [
            Section("", f"The metric is {options.metric}: {metric.summary}."),
            Section("The closest", "Copies of one specimen would show here.", first[:10]),
            Section("The most isolated", "Faulty shapes would show here.", first[:-11:-1]),
            *failure_section(folder, failures),
        ]
        write_page(folder.path("report.html"), f"Neighbours of {len(names)} shapes", sections, cohort.notes)
    if failures:
        raise BadFiles(failures)


def _figure(names: list[str], matrix: np.ndarray, places: np.ndarray, clusters: Clusters | None) -> Figure:
    labels = clusters.labels if clusters else np.zeros(len(names), int)
    order = np.lexsort([places[:, 0], labels])
    figure = Figure(figsize=(9, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    figure.colorbar(left.imshow(matrix[np.ix_(order, order)], cmap="Blues_r"), shrink=0.8, label="distance")
    shown = [short(names[k], 20) for k in order] if len(names) <= 30 else []
    left.set_xticks([])
    left.set_yticks(range(len(shown)), shown, fontsize=7)
    labelled = clusters.medoids[:12] if clusters else {*places.argmax(0), *places.argmin(0)}
    scatter(right, places, names, labelled, color=[f"C{label % 10}" for label in labels])
    right.set(xlabel="mds1", ylabel="mds2")
    return figure


def _medoids(cohort: Collection, names: list[str], clusters: Clusters) -> list[Section]:
    rows = []
    for label, medoid in enumerate(clusters.medoids):
        own = clusters.silhouettes[clusters.labels == label]
        rows.append(
            {"cluster": label + 1, "shapes": len(own), "silhouette": own.mean(), "medoid": names[medoid]}
        )
    views = [
        Section(f"Cluster {label + 1}: {names[medoid]}", scene=scene({"": cohort.shape(names[medoid])}))
        for label, medoid in enumerate(clusters.medoids[:6])  # browsers allow a page few WebGL views
    ]
    return [
        Section("Clusters", "Each is shown by its medoid, the shape closest to the rest of it.", rows),
        *views,
    ]
