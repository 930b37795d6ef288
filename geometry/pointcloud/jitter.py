"""What jitter makes of repeated points: clumps, then a spray above the manifold, then a thick layer."""

import numpy as np
from scipy.spatial import KDTree

from ..progress import with_progress
from .fits import gather, in_blocks, over_quadric, principal_axes, size, squares
from .lines import share_on_lines
from .neighbours import nearest, spread
from .sample import Sample, apart

_COUNTS = (96, 192, 384, 768, 1536, 3072)  # of the neighbours that may be needed to see through thick noise


def without_clumps(sample: Sample, tight: bool) -> Sample:
    """Merge close points if there are far more of them than chance gives.

    Args:
        tight: Only if the clumps are so small that they stand out on a curve too, and none is merged in part.
    """
    total, count = len(sample.points), min(64, 1 + len(sample.points) // 4)
    share = _clump_size(sample, count, 1 if tight else 2, tight)
    if share and not tight:  # On a curve or a strip, chance gives more close points than on a surface.
        wide = max(2, min(64, total // 16))
        lengths = nearest(sample.tree, sample.points[sample.probe[1][:100, 0]], 4 * wide + 1)[0]
        growth = np.log(4) / np.log(lengths[:, -1] / lengths[:, wide]).mean()
        if growth < 1.75 or share_on_lines(sample, 1) > 0.5:
            share = _clump_size(sample, count, 1, tight)
    if not share:
        return sample
    lengths, near = nearest(sample.tree, sample.points, count + 1)
    radii = share * lengths[:, -1].clip(np.median(lengths[:, -1]))  # A clump may hold all the neighbours.
    # The middle of a clump goes first, since it reaches all the others.
    kept = apart(lengths, near, radii, (1 - (lengths / radii[:, None]) ** 2).clip(0).sum(1))
    return sample.averaged(nearest(KDTree(sample.points[kept]), sample.points, 1)[1][:, 0])


def _clump_size(sample: Sample, count: int, dimension: int, tight: bool) -> float:
    """As a share of the reach of so many neighbours, or 0 if there are no clumps."""
    lengths = sample.probe[0][:, 1 : count + 1]
    rows = len(lengths)
    shares = np.geomspace(1e-5, 8 ** (-1 / dimension), 80)
    chance = rows * count * shares**dimension
    surplus = np.searchsorted(np.sort(lengths / lengths[:, -1:], None), shares) - chance
    # A grid has twice the chance number at its own spacing, but none within half of that.
    sure = np.interp(shares / 2, shares, surplus) > 0
    sure &= surplus > 0.2 * chance + 4 * np.sqrt(chance * (1 + rows / len(sample.points))) + 4
    if not sure.any():
        return 0
    excess = (surplus - 2 * np.sqrt(chance)) * sure
    share = 2.5 * shares[(excess >= 0.9 * excess.max()).argmax()]
    room = (1.2 * (1 + excess.max() / rows) / count) ** (1 / dimension)  # that a clump has to itself
    return 0 if tight and share > 0.3 * room else min(share, room)


def without_spray(sample: Sample, d: int) -> Sample:
    """Leave out points that hover over a sheet which is far smoother than they are."""
    count = 5 * size(d, 2) + 2
    if d > 3 or d == sample.points.shape[1] or len(sample.points) < 5 * count:
        return sample
    lengths, near = (x[:, :count] for x in sample.probe)
    found, usual = _hovering(sample.points, d, lengths, near, sure=True)
    if found.sum() < (3 if np.median(usual) < 0.002 else 12):  # A rough scan has a few such bumps.
        return sample
    for _ in range(4):
        found = _hovering(sample.points, d, *nearest(sample.tree, sample.points, count))[0]
        if not found.any():
            break
        sample = sample.only(np.flatnonzero(~found))
    return sample


def _hovering(
    points: np.ndarray, d: int, lengths: np.ndarray, near: np.ndarray, sure: bool = False
) -> list[np.ndarray]:
    """Whether the first point of each row does, and the usual misfit of the others over their reach."""
    directions = np.random.default_rng(0).normal(size=(30 * d * d, d))
    directions /= np.sqrt(squares(directions))[:, None]

    def work(block: slice) -> tuple[np.ndarray, ...]:
        offsets = gather(points, points[near[block, 0]], near[block]) / lengths[block, -1, None, None]
        rows, weights = np.arange(len(offsets)), np.ones(offsets.shape[:2])
        found, usual = np.zeros(len(rows), bool), np.zeros(len(rows))
        for step in range(8):  # Each fit gives less weight to those that the last one missed.
            weights[:, 0] = 0
            flat, heights = over_quadric(offsets, weights, d)
            misses = np.sqrt(squares(heights))
            usual[rows] = np.sort(misses)[:, misses.shape[1] // 2 - 1] + 1e-5
            weights = (1 + (misses / (1.5 * usual[rows, None])) ** 2) ** -2
            high = misses[:, 0] > np.maximum(0.008, 1.5 ** (step - 1) * usual[rows])
            rows, offsets, weights, flat, heights = (x[high] for x in (rows, offsets, weights, flat, heights))
            if not len(rows):
                return found, usual
        # A quadric misses a surface by about the square of its sag, and a sphere by the cube.
        height, fitted = squares(heights[:, :1]), offsets - heights
        sag = 12 * abs(fitted.var(1).sum(1) - flat.var(1).sum(1))[:, None]
        high = (height > sag ** (2 if sure else 3)) & (height < 0.8)
        # Beyond a crease the sheet lies to one side. On another sheet, the nearest points are as high.
        over = ((flat * (weights > 0.01)[..., None]) @ directions.T).max(1).min(1) > 0.15
        level = squares(heights[:, 1 : None if sure else 7] - heights[:, :1]) < 0.04 * height
        found[rows] = high[:, 0] & over & (level.sum(1) < 3)
        return found, usual

    return in_blocks(work, len(near), near.shape[1] * (size(d, 2) + points.shape[1]))


def flattened(sample: Sample, dimension: int | None) -> tuple[Sample, int | None]:
    """Where noise is about as thick as the spacing: fewer points, moved onto quadrics through hundreds.

    Returns:
        The sample, and its dimension if that is known now.
    """
    total, dim = sample.points.shape
    for d in [dimension] if dimension else range(1, sample.dimension + 1):
        if d < min(dim, 3) and (count := _layer_count(sample, d, bool(dimension))):
            kept = np.sort(spread(total, total * 128 // count))
            sample = sample.only(kept, on_layer(sample, kept, d, count))
            lengths, near = nearest(sample.tree, sample.points, 17)
            return sample.only(apart(lengths, near, 0.3 * lengths[:, -1], np.zeros(len(near)))), d
    return sample, dimension


def _layer_count(sample: Sample, d: int, given: bool) -> int:
    """How many neighbours see a thick layer of dimension d as a thin one, or 0 if the cloud is none."""
    points, (lengths, near) = sample.points, (x[:150] for x in sample.probe)
    counts = [k for k in _COUNTS if 8 * k <= len(points)]

    def rough(lengths: np.ndarray, near: np.ndarray, count: int) -> tuple[float, np.ndarray]:
        offsets = gather(points, points[near[:, 0]], near[:, :count]) / lengths[:, count - 1, None, None]
        flat, heights = over_quadric(offsets, np.ones(offsets.shape[:2]), d)
        return np.median(np.sqrt(squares(heights).sum(1) / (count - size(d, 2)))), squares(flat[:, 1:])

    def axes(count: int) -> np.ndarray:
        some = points[wide[1][:, :count]]
        return principal_axes(some - some.mean(1, keepdims=True), d)[0]

    if not counts:
        return 0
    wide = nearest(sample.tree, points[near[:9, 0]], counts[-1])
    if d < sample.dimension and min(rough(*wide, count)[0] for count in counts) > 0.32:
        return 0
    # Loose clumps still show from above, where chance puts two points so close. They make noise worse.
    before, flat = rough(lengths, near, 32)
    clumped = (flat < (2 / 31) ** (2 / d) * flat.max(1, keepdims=True)).sum(1).mean() > 2.45
    least = 0.06 if clumped or d == 1 else 0.14
    # Close sheets are thick together, but each is thin by itself.
    if before < least or rough(lengths, near, 12)[0] < 0.6 * least:
        # So are the ribbons that noise along the beam makes of scan lines, but they stand across the layer.
        turns = [d - np.median(squares(axes(12) @ axes(k).swapaxes(1, 2)).sum(1)) for k in counts]
        counts, before, given = [k for k, turn in zip(counts, turns, strict=True) if turn > 0.3], 1.0, False
    best = 0
    for count in counts:
        heights = _layer(sample, near[:50, 0], d, count)[1]
        thickness = np.median(np.sqrt(squares(heights).mean(1)))
        if thickness > 0.95 * before and count > counts[0]:  # It is curvature, or a solid.
            break
        # A plate or a ribbon is as full at its faces as in its middle, and noise is not.
        along = (heights @ principal_axes(heights, 1)[0].swapaxes(1, 2))[..., 0] ** 2
        kurtosis = np.median((along**2).mean(1) / (along.mean(1) ** 2 + 1e-300))
        if thickness < min(0.24, 0.9 * before) and (given or kurtosis > 2.3):
            best = count
            if thickness < 0.11:
                break
        before = thickness
    return best


def on_layer(sample: Sample, rows: np.ndarray, d: int, count: int) -> np.ndarray:
    """These points, moved onto quadrics through so many neighbours."""
    blocks = np.array_split(rows, 1 + len(rows) * count // 200_000)
    return np.vstack([_layer(sample, some, d, count)[0] for some in with_progress(blocks, "Denoising")])


def _layer(sample: Sample, rows: np.ndarray, d: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The points moved onto their quadrics, and the neighbours' heights over their reach."""
    origins = sample.points[rows]
    for _ in range(3):  # A ball round a point far off the middle holds too few of those beyond it.
        lengths, near = nearest(sample.tree, origins, count)
        offsets = (
            gather(sample.points, origins, np.column_stack([0 * rows - 1, near])) / lengths[:, -1, None, None]
        )
        weights = np.exp(-1.5 * squares(offsets))
        weights[:, 0] = 0
        heights = over_quadric(offsets, weights, d)[1]
        origins = origins - heights[:, 0] * lengths[:, -1:]
    return origins, heights[:, 1:]
