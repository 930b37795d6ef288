"""The work of `shapezoo stats`, and the folder that it writes."""

import argparse
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from ..geometry import InputError, Shape
from ..geometry.atoms import atoms
from ..geometry.elastic.cohorts import ElasticAtlas
from ..geometry.lddmm import Atlas
from ..geometry.matching.atlas import BaseAtlas
from ..geometry.matching.storage import stored_as
from ..geometry.statistics.linear import fit_linear, held_out_scores, permutation_test
from ..geometry.topology import outward
from .atlas_outputs import doubts
from .covariates import Covariate, Study, read_study
from .drawing import BLUE, short, styled
from .page import Colours, Section, scene, write_page
from .results import ResultFolder

_FRAMES = 9


def analyse(command: str, options: argparse.Namespace) -> None:
    file = options.atlas / "atlas.safetensors" if options.atlas.is_dir() else options.atlas
    kind: Any = ElasticAtlas if stored_as(file) == ElasticAtlas.STORED_AS else Atlas
    atlas: BaseAtlas[Any] = kind.load(file)
    study = read_study(options, atlas.names, list(atlas.failures))
    tested, template = study.tested, atlas.template
    levels = _levels(tested)
    suffix = "vtu" if template.kind == "domain" else "vtp"
    shapes = [f"fitted/{k:03}.{suffix}" for k in range(len(levels))]
    names = ["test.csv", "scores.csv", "vertices.csv", "fitted.csv", f"map.{suffix}", *shapes, "report.html"]
    folder = ResultFolder(command, options, names, [file, options.table])
    if not atlas.pca.scores.shape[1]:
        raise InputError(f"{file}: all the shapes are the same")

    x, rows = tested.columns, study.rows
    model = np.hstack([x[:, :0], *(covariate.columns for covariate in study.adjusted)]), study.subjects
    chance = options.permutations, options.seed
    scores, tangents = atlas.pca.scores[rows].double().numpy(), atlas.vectors[rows].double().numpy()
    moves, normals = (atlas.points[rows] - template.points).double().numpy(), _normals(template)
    whole = permutation_test(x, scores, *model, *chance)
    # Where a vertex slides along a curve or a surface is the kernel's choice, and not the data's.
    local = permutation_test(
        x, moves if normals is None else (moves * normals).sum(2, keepdims=True), *model, *chance
    )
    velocities, effects = (fit_linear(x, values, *model).effects for values in (tangents, moves))
    fitted = {
        level: atlas.shape(torch.from_numpy(tangents.mean(0) + np.tensordot(at - x.mean(0), velocities, 1)))
        for level, at in levels.items()
    }
    significant, groups = local.p_corrected <= options.alpha, tested.groups
    across = local.fit.effects[..., 0] if normals is not None else np.linalg.norm(effects, axis=2)
    tags = [""] if len(effects) == 1 else [f"_{k + 1}" for k in range(len(effects))]
    maps = {f"effect{tag}": values for tag, values in zip(tags, across, strict=True)}
    maps |= {
        "f": local.f,
        "p": local.p_uncorrected,
        "p_corrected": local.p_corrected,
        "significant": significant.astype(int),
    }
    result = {
        "covariate": tested.name,
        "read_as": f"groups, against {groups[0]}" if groups else "a quantity",
        "shapes": len(rows),
        "r2": whole.fit.r2,
        "f": whole.fit.f,
        "freedom": "{} and {}".format(*whole.fit.freedom),
        "p": whole.p,
        "significant_vertices": int(significant.sum()),
    }
    along = held_out_scores(x, scores, *model)
    with folder, styled():
        adjusted = ", ".join(covariate.name for covariate in study.adjusted)
        folder.table("test.csv", [result | {"adjusted_for": adjusted, "permutations": options.permutations}])
        folder.table(
            "scores.csv", ({"file": atlas.names[k], "score": s} for k, s in zip(rows, along, strict=True))
        )
        folder.table(
            "vertices.csv",
            ({"vertex": k} | {name: v[k] for name, v in maps.items()} for k in range(len(significant))),
        )
        vectors = {f"displacement{tag}": values for tag, values in zip(tags, effects, strict=True)}
        folder.shape(f"map.{suffix}", template, **maps, **vectors)
        for name, shape in zip(shapes, fitted.values(), strict=True):
            folder.shape(name, shape)
        folder.table(
            "fitted.csv", ({"file": name, "value": level} for name, level in zip(shapes, fitted, strict=True))
        )
        text = f"{options.permutations:,} permutations and as many changes of sign, on the tangent "
        text += "vectors at the mean shape. Each p is the greater of the two."
        text += f" Adjusted for {adjusted}." * bool(adjusted)
        notes = study.notes + _design_note(study, whole.fit.within) + doubts(atlas)
        unit = "outward movement" if normals is not None else "movement"
        unit += f", {groups[0]} to {groups[1]}" if groups else f" per unit of {tested.name}"
        colours = Colours(short(unit, 44), across[0]) if len(across) == 1 else Colours("F", local.f)
        where = (
            f"{significant.sum():,} of {len(significant):,} vertices have a corrected p of "
            f"{options.alpha:g} or less, and only they are coloured. The correction is by the greatest "
            "statistic of each permutation."
        )
        sections = [
            Section("", text, [{name.replace("_", " "): value for name, value in result.items()}]),
            Section("The fitted shapes", scene=scene(fitted, colours)),
            Section(
                "Where the effect is significant",
                where,
                scene=scene({"": template}, colours._replace(values=colours.values * significant)),
            ),
            Section("Each shape along the effect", _HELD_OUT, figure=_figure(tested, along)),
        ]
        write_page(folder.path("report.html"), f"Shape against {tested.name}", sections, notes)
    print(
        ", ".join(
            f"{name}: {value:.4g}" if isinstance(value, float) else f"{name}: {value}"
            for name, value in result.items()
        )
    )


_HELD_OUT = "Each is scored along a direction that was fitted without it, so chance alone makes no trend."


def _design_note(study: Study, within: bool) -> list[str]:
    if study.subjects is None:
        return []
    count, name = len(set(filter(None, study.subjects))) + study.subjects.count(""), study.tested.name
    if not within:
        return [f"`{name}` is tested between {count} subjects, each of which counts once, by its mean."]
    note = f"`{name}` is tested within subjects, of which there are {count}."
    return [note + f" With so few, p cannot be much under {2 / 2**count:.2g}." if 1 < count < 7 else note]


def _levels(covariate: Covariate) -> dict[str, np.ndarray]:
    """Where shapes are fitted: in each group, or along the range of a quantity."""
    if covariate.groups:
        return dict(zip(covariate.groups, np.eye(len(covariate.groups))[:, 1:], strict=True))
    values = np.linspace(covariate.columns.min(0), covariate.columns.max(0), _FRAMES)
    digits = next((n for n in range(4, 17) if len({f"{v[0]:.{n}g}" for v in values}) == _FRAMES), 4)
    return {f"{value[0]:.{digits}g}": value for value in values}


def _normals(shape: Shape) -> np.ndarray | None:
    """Outward unit normals at the vertices of a plane curve without junctions, or of a surface."""
    if shape.cells is None or shape.cells.shape[1] != shape.dim:
        return None
    if shape.dim == 2 and shape.cells.flatten().bincount().max() > 2:
        return None
    from scipy.spatial import KDTree

    turned = outward(shape)  # it may be welded, and so numbered anew
    assert turned.cells is not None
    vectors = atoms(turned.points.double()[turned.cells])[1]
    vectors = vectors if shape.dim == 3 else vectors.flip(1) * torch.tensor([1, -1])
    sums = vectors.new_zeros(turned.points.shape).index_add_(
        0, turned.cells.flatten(), vectors.repeat_interleave(shape.dim, 0)
    )
    return torch.nn.functional.normalize(sums, eps=1e-300).numpy()[
        KDTree(turned.points).query(shape.points)[1]
    ]


def _figure(covariate: Covariate, scores: np.ndarray) -> Figure:
    figure = Figure(figsize=(6, 3.2), layout="constrained")
    axes, places = figure.subplots(), covariate.columns[:, 0]
    if groups := covariate.groups:
        places = covariate.columns @ np.arange(1, len(groups)) + np.random.default_rng(0).uniform(
            -0.12, 0.12, len(scores)
        )
        axes.set_xticks(
            range(len(groups)), [short(name, 16) for name in groups], rotation=90 * (len(groups) > 6)
        )
    axes.scatter(places, scores, s=14, color=BLUE)
    axes.set(xlabel=short(covariate.name, 60), ylabel="score")
    return figure
