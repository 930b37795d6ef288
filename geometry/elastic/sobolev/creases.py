"""A cost on curvature that is too high for the data term to see.

A match is rid of a limb most cheaply by crumpling it into a knot finer than the varifold's kernel, and then
folds. This cost is 0 until the end of the path starts to do that.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from ...atoms import atoms
from ...shape import Shape
from ...topology import _neighbours
from .folds import SLIVER

_TIGHTEST = 3.0  # curvature that is free anywhere, in inverse widths of the kernel
_SHARPER = 2.0  # by this factor, the source's own corners may sharpen for free
_WEIGHT = 2.0


def crease_cost(source: Shape, growth: float, width: float) -> Callable[[Tensor], Tensor]:
    """The mean squared excess of curvature, after a displacement. The target is `growth` times as large."""
    assert source.cells is not None
    corners, cells = source.cells, source.cells.numpy()
    pairs, clash, _ = _neighbours(cells)
    sizes = atoms(source.points[corners])[1].norm(dim=1).numpy()
    whole = sizes.sum() * growth ** (cells.shape[1] - 1)
    solid = (sizes > SLIVER * sizes.mean())[pairs].all(1)
    (a, b), signs = torch.from_numpy(pairs[solid].T.copy()), torch.from_numpy(1.0 - 2 * clash[solid])

    def curvatures(points: Tensor) -> tuple[Tensor, Tensor]:
        """Of each two neighbours, from 2 tan(θ/2) so as to bar a hairpin; and their share of the whole."""
        middles, vectors = atoms(points[corners])
        sizes = vectors.norm(dim=1)
        cosines = (signs * (vectors[a] * vectors[b]).sum(1) / (sizes[a] * sizes[b])).clamp(-1, 1)
        chords = (middles[a] - middles[b]).norm(dim=1)
        ways = (sizes[a] + sizes[b]) / 2 if cells.shape[1] == 2 else chords
        shares = 2 / (1 / sizes[a] + 1 / sizes[b]) / whole
        return 2 * ((1 + 1e-9 - cosines) / (1.001 + cosines)).sqrt() / ways, shares

    free = (_SHARPER / growth * curvatures(source.points)[0]).clamp(min=_TIGHTEST / width)

    def cost(move: Tensor) -> Tensor:
        found, shares = curvatures(source.points + move)
        return _WEIGHT * (shares * (found - free).relu().square()).sum()

    return cost
