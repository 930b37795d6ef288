"""Simulations that were saved in another unit than the rest, or whose solver diverged."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..geometry import BadFiles
from ..geometry.measurements.sheet import some

_GAP = 200  # A slip of 1,000 leaves such a gap even in a case that has a fifth of the greatest value.


def check_units(names: Sequence[str], magnitudes: Mapping[str, np.ndarray], targets: list[str]) -> list[str]:
    """Notes on the few cases that lie far above or below all others, in a field or a parameter.

    Raises:
        BadFiles: For targets that lie above. They would set the scales, and spoil every prediction.
    """
    notes, faults = [], {}
    for quantity, values in magnitudes.items():
        for row in (odd := _apart(values)):
            if quantity in targets and (ratio := values[row] / np.median(values[values > 0])) > 1:
                faults[names[row]] = (
                    f"its {quantity} is {ratio:.2g} times the usual: "
                    "is it in another unit, or did the solver diverge?"
                )
        if len(odd):
            listed = some([names[row] for row in odd])
            notes.append(f"In these cases {quantity} is far from the rest. Is it in another unit? {listed}.")
    if faults:
        raise BadFiles(faults)
    return notes


def _apart(values: np.ndarray) -> np.ndarray:
    """The rows that a gap parts from four fifths of the others. Zero is the same in every unit."""
    order = np.argsort(values)[np.sum(values == 0) :]
    if len(order) < 5:
        return order[:0]
    runs = np.split(order, 1 + np.flatnonzero(values[order[1:]] > _GAP * values[order[:-1]]))
    usual = max(runs, key=len)
    return np.setdiff1d(order, usual) if 5 * len(usual) >= 4 * len(order) else order[:0]
