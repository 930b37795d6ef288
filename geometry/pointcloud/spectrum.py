"""The spectrum of a cloud, from those of its pieces."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from torch import Tensor

from ..errors import InputError
from .eigen import Modes, normalised
from .fits import size
from .forms import SCALAR
from .kernels import KERNELS, MOST_POINTS, diffusion_modes, rbf_modes
from .local import local_modes
from .piece import Piece

Method = Literal["local", "rbf", "symmetric_rbf", "diffusion_maps"]
_MOST_POINTS = {3: 200_000, 4: 50_000}  # by dimension, which widens the stencils
_MOST_PHASE = 2 * np.pi / 3  # from one point to the next


@dataclass(frozen=True)
class Spectrum:
    """It unpacks as `values, modes`.

    Attributes:
        values: M eigenvalues, ascending.
        modes: N×M functions or N×M×D tangent vector fields, of unit norm under the cloud's weights.
        method: In words, the estimators that gave them.
    """

    values: Tensor
    modes: Tensor
    method: str

    def __iter__(self) -> Iterator[Tensor]:
        return iter((self.values, self.modes))

    def __getitem__(self, index: int) -> Tensor:
        return (self.values, self.modes)[index]


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"unknown {name} {value!r}: choose from {', '.join(choices)}")


def check_request(
    total: int, dimension: int, count: int, operator: str, method: str, kernel: str, width: float | None
) -> None:
    """What can be refused before any work."""
    check_choice("method", method, get_args(Method))
    check_choice("kernel", kernel, KERNELS)
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"the number of modes must be a whole number from 1, not {count!r}")
    if total < (least := 16 * size(dimension, 2)):
        raise InputError(f"too few points: a spectrum in dimension {dimension} needs {least}, not {total}")
    if count > total // 3:
        raise InputError(
            f"too few points for {count} modes: {total} distinct ones resolve at most {total // 3}"
        )
    if width is not None and not 0 < width < np.inf:
        raise InputError(f"the width must be a positive length, not {width}")
    if (width is not None and method == "local") or (kernel != "gaussian" and "rbf" not in method):
        raise InputError(
            f"the method {method} has no choice of {'width' if kernel == 'gaussian' else 'kernel'}"
        )
    if "rbf" in method and total > MOST_POINTS:
        raise InputError(
            f"the method {method} is dense, and cubic in the points: it takes up to {MOST_POINTS:,}, not "
            f"{total:,}. Use the method local"
        )
    if total > _MOST_POINTS.get(min(dimension, 4), total):
        raise InputError(
            f"in {dimension} dimensions a spectrum takes up to {_MOST_POINTS[min(dimension, 4)]:,} "
            f"points, not {total:,}: take a subsample"
        )
    if method == "diffusion_maps" and operator != SCALAR:
        raise InputError(f"diffusion maps estimate {SCALAR} only, not {operator}")


def lowest_modes(
    pieces: list[Piece], total: int, count: int, operator: str, method: str, kernel: str, width: float | None
) -> Modes:
    """Each mode lives on one piece, and is zero on the others."""
    if operator == "hodge" and (rim := sum(piece.boundary.sum() for piece in pieces)):
        raise InputError(
            f"the cloud has a boundary or holes ({rim} points lie on a rim), and with a free boundary "
            "the Hodge Laplacian has infinitely many zero modes: use bochner or lichnerowicz"
        )
    found = []
    for piece in pieces:
        if method == "local":
            modes = local_modes(piece, count, operator)
        elif method == "diffusion_maps":
            modes = diffusion_modes(piece, count, width)
        else:
            modes = rbf_modes(piece, count, operator, method == "symmetric_rbf", kernel, width)
        found.append(normalised(modes, piece.weights))
    ranked = sorted(
        (max(value, 0), p, k) for p, modes in enumerate(found) for k, value in enumerate(modes.values)
    )
    if len(ranked) < count:
        raise InputError(f"too few points for {count} modes: the cloud's pieces have {len(ranked)} in all")
    for k, (value, p, _) in enumerate(ranked[:count]):
        if np.sqrt(value) * np.median(pieces[p].cloud.spacing) > _MOST_PHASE:
            raise InputError(
                f"too few points for {count} modes: beyond the first {k}, a wave has under 3 points"
            )
    fields = np.zeros((total, count, found[0].fields.shape[1]))
    for column, (_, p, k) in enumerate(ranked[:count]):
        field = found[p].fields[..., k]
        fields[pieces[p].rows, column] = field * np.sign(field.flat[np.abs(field).argmax()])
    methods = ", ".join(dict.fromkeys(modes.method for modes in found))
    return Modes(np.array([value for value, *_ in ranked[:count]]), fields.swapaxes(1, 2), methods)
