"""The work of `shapezoo atlas`, and the folder that it writes."""

import argparse
import os
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..geometry import BadFiles, Shape, read_shape
from ..geometry.files import check_format
from ..geometry.matching.atlas import BaseAtlas
from . import matching, metrics
from .drawing import BLUE, ORANGE, short, styled
from .page import Colours, Section, scene, write_page
from .paths import output_paths
from .ranks import ranks
from .register_outputs import upright
from .results import ResultFolder

_MODES, _DEVIATIONS = 3, np.linspace(-2, 2, 9).tolist()
_MOST_SCORES = 50


def make_atlas(command: str, options: argparse.Namespace) -> None:
    paths = matching.cohort_paths(options)
    given = options.template and read_shape(
        options.template, kind=matching.table_kind(options), label=options.label
    )
    suffix = options.format or ("vtu" if given and given.kind == "domain" else "vtp")
    files = {os.path.abspath(p): name.as_posix() for p, name in output_paths(paths, Path(), suffix).items()}  # noqa: PTH100
    modes = [[f"modes/pc{k + 1}_{j}.{suffix}" for j in range(len(_DEVIATIONS))] for k in range(_MODES)]
    names = [
        "atlas.safetensors",
        f"template.{suffix}",
        "scores.csv",
        "modes.csv",
        "failures.csv",
        "report.html",
    ]
    names += [f"{place}/{name}" for place in ("aligned", "fitted") for name in files.values()]
    inputs = [*paths, *([options.template] if given else [])]
    folder = ResultFolder(command, options, [*names, *np.ravel(modes).tolist()], inputs)
    with ranks() as writes:
        cohort = matching.read_cohort(paths, options)
        if given:
            given = read_shape(
                options.template, kind=cohort.intake.table, label=options.label, dim=cohort.intake.dim
            )
        check_format(suffix, given or cohort.shape(cohort.typical()[0]))
        build = metrics.function(options.metric, "atlas", matching.settings(options))
        atlas: BaseAtlas[Any] = build(cohort, given, vertices=options.vertices, rounds=options.rounds)
    if not writes:
        return
    failures = {name: matching.as_flags(cause) for name, cause in atlas.failures.items()}
    template, pca = atlas.template, atlas.pca
    shares = (pca.variances / pca.variances.sum()).numpy()
    swings = [{f"{d:g} sd": atlas.mode(k, d) for d in _DEVIATIONS} for k in range(min(_MODES, len(shares)))]
    spread = (atlas.points - atlas.points.mean(0)).square().sum(2).mean(0).sqrt().numpy()
    with folder, styled():
        atlas.save(folder.path("atlas.safetensors"))
        folder.shape(f"template.{suffix}", template, spread=spread)
        rows = []
        for (name, match), points, scores in zip(
            atlas.matches.items(), atlas.points, pca.scores, strict=True
        ):
            file, shape = files[str(cohort.items[name])], template.with_points(points)
            folder.shape(f"aligned/{file}", shape, displacement=points - template.points)
            folder.shape(f"fitted/{file}", upright(match, match.posed(shape)))
            pcs = {f"pc{k + 1}": score for k, score in enumerate(scores[:_MOST_SCORES].numpy())}
            rows.append({"file": name} | match.summary() | pcs)
        folder.table("scores.csv", rows)
        for own, swing in zip(modes, swings, strict=False):
            for name, shape in zip(own, swing.values(), strict=True):
                folder.shape(name, shape, displacement=shape.points - template.points)
        deviations = pca.variances.sqrt().numpy()
        folder.table(
            "modes.csv",
            ({"mode": f"pc{k + 1}", "deviation": deviations[k], "share": s} for k, s in enumerate(shares)),
        )
        sections = _sections(atlas, spread, swings, shares) + failure_section(folder, failures)
        warnings = cohort.notes + doubts(atlas)
        if options.rounds and len(shares) and atlas.offset > 0.2:
            warnings.append(
                f"The template is {atlas.offset:.0%} of the spread from the mean: raise --rounds."
            )
        write_page(folder.path("report.html"), f"Atlas of {len(rows)} shapes", sections, warnings)
    if failures:
        raise BadFiles(failures)


def doubts(atlas: BaseAtlas[Any]) -> list[str]:
    """What anyone who draws conclusions from the atlas should know."""
    count, notes = len(atlas.names), []
    if any(getattr(match, "scale", 1) != 1 for match in atlas.matches.values()):
        notes.append("This metric takes out size: each curve is scaled to the template's length.")
    if loose := [name for name, match in atlas.matches.items() if not match.converged]:
        notes.append(
            f"{len(loose)} of {count} fits have not converged, such as that of {loose[0]}, so detail is "
            f"missing from them. {matching.as_flags(atlas.matches[loose[0]].advice)}"
        )
    mirrored = [name for name, match in atlas.matches.items() if match.mirrored]
    reflected = all(atlas.matches[name].rotation.det() < 0 for name in mirrored)
    return notes + mirror_note(mirrored, count, reflected)


def mirror_note(names: list[str], count: int, reflected: bool) -> list[str]:
    if not names:
        return []
    fate = "They were reflected." if reflected else "--align mirror reflects them."
    return [f"{len(names)} of {count} shapes look like mirror images, such as {names[0]}. {fate}"]


def failure_section(folder: ResultFolder, failures: dict[str, str]) -> list[Section]:
    rows = [{"file": name, "cause": cause} for name, cause in failures.items()]
    if rows:
        folder.table("failures.csv", rows)
    return [Section(f"Left out: {len(rows)}", rows=rows)] if rows else []


def scatter(axes: Any, points: np.ndarray, names: list[str], labelled: Any, **style: Any) -> None:
    """N×2 points, with the names of the `labelled` rows."""
    axes.scatter(*points.T, **{"s": 14, "color": BLUE} | style)
    for k in labelled:
        side = "right" if points[k, 0] > np.mean([points[:, 0].min(), points[:, 0].max()]) else "left"
        axes.annotate(short(names[k], 26), points[k], (0, 4), textcoords="offset points", fontsize=7, ha=side)
    axes.set_aspect("equal", "datalim")


def _sections(
    atlas: BaseAtlas[Any], spread: np.ndarray, swings: list[dict[str, Shape]], shares: np.ndarray
) -> list[Section]:
    matches, template = atlas.matches, atlas.template
    errors = [match.error for match in matches.values()]
    text = (
        f"The metric is {atlas.metric}. The template has {len(template.points):,} vertices. Its fits leave a "
        f"mean gap of {np.mean(errors):.2%} of the diameter, and {max(errors):.2%} at worst. It lies "
        f"{atlas.offset:.0%} of the cohort's spread from the exact mean."
    )
    sections = [
        Section("The mean shape", text, scene=scene({"": template}, Colours("spread of the cohort", spread)))
    ]
    if len(shares):
        figure = Figure(figsize=(9, 3.6), layout="constrained")
        left, right = figure.subplots(1, 2, width_ratios=[3, 2])
        scores = np.pad(atlas.pca.scores.numpy(), [(0, 0), (0, 1)])[:, :2]
        scatter(left, scores, atlas.names, {*scores.argmax(0), *scores.argmin(0)})
        left.set(xlabel="pc1", ylabel="pc2")
        numbers = np.arange(1, len(shares[:20]) + 1)
        right.bar(numbers, 100 * shares[:20], color=BLUE)
        right.plot(numbers, 100 * shares[:20].cumsum(), ".-", color=ORANGE)
        right.set(
            xlabel="mode",
            ylabel="% of the variance, and its running total",
            xticks=numbers[:: 1 + len(numbers) // 10],
        )
        sections.append(Section("Principal components", figure=figure))
    for k, swing in enumerate(swings):
        ends = list(swing.values())
        reach = Colours("movement for one sd", (ends[-1].points - ends[0].points).norm(dim=1).numpy() / 4)
        sections.append(
            Section(
                f"Mode {k + 1}: {shares[k]:.0%} of the variance",
                scene=scene(swing, reach, first=len(ends) // 2),
            )
        )
    worst = sorted(matches, key=lambda name: -matches[name].error)[:5]
    return [
        *sections,
        Section("The loosest fits", rows=[{"file": name} | matches[name].summary() for name in worst]),
    ]
