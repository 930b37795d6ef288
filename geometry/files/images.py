"""Pictures of silhouettes as closed outlines."""

import warnings
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..shape import Shape
from .faults import MAX_PIXELS, check_limit, decoding
from .smoothing import smooth_boundary
from .volumes import Label, check_boundary, choose

_FORMATS = ("PNG", "TIFF", "BMP", "JPEG", "GIF", "WEBP")  # The last two are often saved under another suffix.


def outline_from_image(array: ArrayLike, level: float | None = None) -> Shape:
    """The closed contours around the pixels above a level: anticlockwise outside, clockwise around holes.

    The unit is the pixel, x runs right and y up, and the centre of the bottom left pixel is the origin.

    Args:
        array: H×W grey levels, with the top row first.
        level: By default, halfway between the lowest and the highest.
    """
    from skimage.measure import find_contours

    image = np.asarray(array)
    image = image.astype(np.promote_types(image.dtype, np.float32), copy=False)
    if image.ndim != 2 or not image.size or not np.isfinite(image).all():
        raise InputError(f"an image must be H×W finite grey levels; this one has size {image.shape}")
    low, high = float(image.min()), float(image.max())
    level = (low + high) / 2 if level is None else level
    if not low <= level < high:
        raise InputError(f"the image has no outline at level {level:g}: it runs from {low:g} to {high:g}")
    image = image[::-1].T  # The indices are now (x, y).
    spans = [np.flatnonzero(image.max(other) > np.float64(level))[[0, -1]] for other in (1, 0)]
    box = tuple(slice(max(first - 1, 0), last + 2) for first, last in spans)
    # The frame closes outlines at the border.
    image = np.pad(image[box], 1, constant_values=low).astype(float)
    # A contour through the very centre of a pixel would touch itself or repeat a point.
    image[image == level] -= 1e-4 * (high - low)
    check_boundary(image > level)
    loops = [c[:-1] - 1 for c in find_contours(image, level, "high", positive_orientation="high")]
    starts = np.cumsum([0, *map(len, loops)])
    following = np.arange(1, starts[-1] + 1)
    following[starts[1:] - 1] = starts[:-1]
    points = np.concatenate(loops) + [side.start for side in box]
    return Shape(points, np.stack([np.arange(starts[-1]), following], 1))


def read_image(path: Path, label: Label) -> Shape:
    pixels = _pixels(path, labels=label is not None)
    if label is None:
        contrast = _contrast(pixels)
        level = _edge_level(contrast)
        if level is not None:
            return outline_from_image(contrast, level)
        mask = contrast > 0
    elif (pixels == pixels[..., :1]).all():
        mask = choose(pixels[..., 0], label)
    else:
        raise InputError("a label can be chosen only in a grey or palette image, and this one is in colour")
    stairs = outline_from_image(mask)
    assert stairs.cells is not None
    return stairs.with_points(smooth_boundary(stairs.points.numpy(), stairs.cells.numpy(), int(mask.sum())))


def _pixels(path: Path, labels: bool) -> np.ndarray:
    """H×W×C values that tell the shape from its ground. A palette's indices are its labels."""
    from PIL import Image, ImageOps

    def opened() -> Image.Image:
        try:
            return Image.open(path, formats=_FORMATS)
        except Image.DecompressionBombError:
            raise InputError(f"too large: the limit is {MAX_PIXELS:,} pixels") from None

    with decoding("an image"), warnings.catch_warnings(action="ignore"), opened() as image:
        check_limit(image.width * image.height, MAX_PIXELS, "pixels")
        if image.format == "TIFF" and getattr(image, "is_animated", False):
            raise InputError("it is a stack of images: save a volume as NIfTI or NRRD")
        ImageOps.exif_transpose(image, in_place=True)
        if not labels and image.has_transparency_data:
            alpha = np.asarray(image.convert("RGBA"))[..., 3:]
            if np.median(_border(alpha)) < alpha.max() / 2:  # The colour of a clear ground is arbitrary.
                return alpha
        plain = (len(image.getbands()) == 1 or image.mode == "RGB") and (labels or image.mode != "P")
        pixels = np.atleast_3d(np.asarray(image if plain else image.convert("RGB")))
    if not np.isfinite(pixels).all():
        raise InputError("the image has values that are not finite")
    return pixels


def _border(pixels: np.ndarray) -> np.ndarray:
    return np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])


def _contrast(pixels: np.ndarray) -> np.ndarray:
    """How far each pixel is from the ground, which is what most of the border shows."""
    ground = np.quantile(_border(pixels).astype(np.float32), 0.5, axis=0, method="lower")
    contrast = np.zeros(pixels.shape[:2], np.float32)
    for channel, value in enumerate(ground):
        contrast += (pixels[..., channel] - value) ** 2
    if not contrast.any():
        raise InputError("the mask is empty: the image has one colour")
    return np.sqrt(contrast, out=contrast)


def _edge_level(contrast: np.ndarray) -> float | None:
    """Halfway from the ground to the shape if edges are shaded, and None for flat labels."""
    from skimage.filters import threshold_otsu

    values = contrast[contrast > 0]
    # Shades lie in a thin fringe or in noise, whereas a label fills an area, and so matches its neighbours.
    middle = contrast[1:-1, 1:-1]
    flat = (middle == contrast[:-2, 1:-1]) & (middle == contrast[2:, 1:-1])
    flat &= (middle == contrast[1:-1, :-2]) & (middle == contrast[1:-1, 2:])
    if values.min() == values.max() or np.isin(values, np.unique(middle[flat])).all():
        return None
    inside = contrast > threshold_otsu(contrast)
    return float(np.median(contrast[inside]) + np.median(contrast[~inside])) / 2
