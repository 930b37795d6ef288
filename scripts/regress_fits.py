"""The steps of `shapezoo regress`: read, fit each track, and report."""

import math
import sys
from argparse import Namespace
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..geometry import InputError
from ..geometry.files import read_table
from ..geometry.measurements import Measurements, Quantity, read_measurements
from ..geometry.measurements.sheet import Column, Sheet, some, words
from ..geometry.measurements.specimens import bare
from ..geometry.progress import with_progress
from ..geometry.regression import Polynomial, Spline, fit_polynomial, fit_spline, permutation_test
from .manifold_plots import Track
from .regress_outputs import FILES, note, write_results
from .regress_tables import Fit, Row
from .results import ResultFolder

# Observations. Beyond that a test is slow, and mostly of a time series, whose rows are not exchangeable.
_MOST_TESTED = 2000
_READING = ("inputs", "values", "manifold", "angles", "subject", "covariates", "drop_invalid", "dates")
_FITTING = ("order", "spline", "weight", "at", "by", "covariates", "permutations")


def regress(options: Namespace) -> None:
    first = options.files[0].resolve()
    name = first.parent.name if options.files[1:] else Path(bare(first.name)).stem
    options.out = options.out or Path(f"{name}_fit")
    table = Path(options.at[0]) if len(options.at or ()) == 1 and Path(options.at[0]).is_file() else None
    inputs = [*options.files, *filter(None, [options.covariates, table])]
    folder = ResultFolder("regress", options, FILES, inputs)
    data = read_measurements(
        options.files,
        order=options.layout,
        required=[options.by] if options.by else [],
        need_inputs=options.loss != "squared" or any(vars(options)[name] for name in _FITTING),
        **{name: vars(options)[name] for name in _READING},
    )
    print(*data.notes, sep="\n", file=sys.stderr)
    by, fits = data.sheet[options.by].name if options.by else None, []
    if data.inputs is None:
        note(data, "There are no inputs, so nothing is fitted. Add --inputs centroid_size, or --covariates.")
    else:
        _settle(options, data)
        tracks = defaultdict(list)
        for row, name in enumerate(data.sheet[by].cells if by else [""] * len(data.y)):
            tracks[name].append(row)
        at, owners = _asked(options.at, table, data.inputs, by) if options.at else (None, [])
        if unknown := sorted(set(owners) - set(tracks)):
            raise InputError(f"{table}: the data has no {by} {some(unknown)}")
        fits = _fit_each(options, data, tracks)
        for fit in fits:
            fit.at = at[[owner == fit.name for owner in owners]] if owners and at is not None else at
    write_results(folder, data, by, fits)


def _settle(options: Namespace, data: Measurements) -> None:
    """Fill in the defaults that depend on the data, and refuse options that would have no effect."""
    assert data.inputs is not None
    width = data.x.shape[1]
    if width > 1 and options.order:
        raise InputError("a polynomial takes one input. Leave out --order, for a spline")
    if width > 3:
        raise InputError(f"a spline takes up to 3 inputs, not {width}. Use `shapezoo fit --config eells`")
    if (
        data.inputs.is_flat
        and (still := np.flatnonzero(np.ptp(data.inputs.numbers(data.x), axis=0) == 0)).size
    ):
        raise InputError(
            f"the input {data.inputs.columns[still[0]]} does not vary. Choose others with --inputs"
        )
    options.spline = options.spline or width > 1 or options.weight is not None
    if options.spline and (options.loss != "squared" or options.permutations):
        raise InputError("--loss and --permutations are for polynomials, and this fit is a spline")
    options.order = options.order or 1
    if options.permutations is None and not options.spline:
        options.permutations = 0 if options.by or len(data.y) > _MOST_TESTED else 999
        if not options.permutations:
            note(data, "No test is run by default on tracks or long series. Add --permutations 999 for one.")
    if data.subject and not options.by:
        note(data, f"One fit is shared by all subjects. --by {data.subject} gives one to each.")
    # The energy compares lengths along different inputs, which means nothing unless they share a unit.
    options.units = torch.ones(width, dtype=torch.float64)
    axes = all(set(words(name)) & set("xyzijk") for name in data.inputs.columns)
    if width > 1 and data.inputs.is_flat and not axes:
        options.units = (data.x.amax(0) - data.x.amin(0)).clamp(min=1e-100)
        note(data, "The inputs are not named as axes of one space, so each is measured by its own range.")


def _fit_each(options: Namespace, data: Measurements, tracks: dict[str, list[int]]) -> list[Fit]:
    fits, failures = [], []
    if not options.by:
        fits.append(_fit(options, data, "", tracks[""]))
    for name in with_progress(list(tracks) if options.by else [], "Fitting"):
        try:
            fits.append(_fit(options, data, name, tracks[name]))
        except InputError as error:
            failures.append(f"\n  {options.by} {name}: {error}")
    if failures:
        text = f"{len(failures)} of {len(tracks)} tracks that cannot be fitted:{''.join(failures)}"
        if not (options.drop_invalid and fits):
            raise InputError(f"there are {text}" + "\nAdd --drop-invalid to leave them out" * bool(fits))
        note(data, f"Left out {text}")
    if unsettled := [fit.name or "the data" for fit in fits if not fit.facts["converged"]]:
        note(data, f"The fit to {some(unsettled)} did not converge, so a closer one may exist.")
    weighed = [
        pair for fit in fits if fit.weights is not None for pair in zip(fit.rows, fit.weights, strict=True)
    ]
    if slighted := [data.names[row] for row, weight in weighed if weight < 0.25]:
        note(data, f"Outliers, which weigh little in the fit but count in R²: {some(slighted, 30)}.")
    return fits


def _fit(options: Namespace, data: Measurements, name: str, rows: list[int]) -> Fit:
    assert data.inputs is not None
    manifold, x, y = data.values.manifold(), data.x[rows], data.y[rows]
    count = 100 if options.by else 200 if data.values.kind == "landmarks" else 1000
    if options.spline:
        domain = None if data.inputs.is_flat else data.inputs.manifold()
        spline = fit_spline(manifold, x / options.units, y, weight=options.weight, domain=domain)
        track = Track(data.inputs, x, y, lambda at: spline(at / options.units), count)
        return Fit(name, rows, track, {"model": "spline", "weight": spline.weight} | _quality(spline))
    curve = fit_polynomial(manifold, x[:, 0], y, order=options.order, loss=options.loss)
    facts = {"model": "polynomial", "order": options.order, "loss": options.loss} | _quality(curve)
    if options.permutations:
        subjects = [data.groups[row] for row in rows] if data.groups else None
        test = permutation_test(
            manifold, x[:, 0], y, options.order, subjects, options.permutations, options.seed
        )
        facts |= {"p": test.p_value, "permutations": options.permutations}
    track = Track(data.inputs, x, y, lambda at: curve(at[:, 0]), count, curve.derivatives(x.min()))
    return Fit(name, rows, track, facts, None if options.loss == "squared" else curve.weights)


def _quality(model: Polynomial | Spline) -> Row:
    return {"converged": bool(model.converged), "r2": model.r2 if math.isfinite(model.r2) else None}


def _asked(
    items: list[str], table: Path | None, inputs: Quantity, by: str | None
) -> tuple[Tensor, list[str]]:
    """The inputs of `--at`, and the track of each if a table gives that."""
    names = [name.removeprefix("log:") for name in inputs.columns]
    if table:
        sheet = Sheet.of(read_table(table, expect=names))
        return inputs.read(sheet), sheet[by].cells if by and by in sheet else []
    cells = [cell.strip() for item in items for cell in item.split(",") if cell.strip()]
    if len(cells) % len(names):
        raise InputError(f"--at takes a table that exists, or {len(names)} values to a point: {some(names)}")
    columns = [Column.of_text(name, cells[k :: len(names)], "--at") for k, name in enumerate(names)]
    return inputs.read(Sheet("--at", columns, [f"point {line}" for line in columns[0].lines])), []
