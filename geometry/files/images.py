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


def outline_from_image(array: ArrayLike, level: float | None = None) -> Shape:
    """The closed contours around the pixels above a level: anticlockwise outside, clockwise around holes.

    The unit is the pixel, x runs right and y up, and the centre of the bottom left pixel is the origin.

    Args:
        array: H×W grey levels, with the top row first.
        level: By default, halfway between the lowest and the highest.
    """
    from skimage.measure import find_contours

    image = np.asarray(array, float)
    if image.ndim != 2 or not image.size or not np.isfinite(image).all():
        raise InputError(f"an image must be H×W finite grey levels; this one has size {image.shape}")
    low, high = image.min(), image.max()
    level = (low + high) / 2 if level is None else level
    if not low <= level < high:
        raise InputError(f"the image has no outline at level {level:g}: it runs from {low:g} to {high:g}")
    # The frame closes outlines at the border, and the transpose makes the indices (x, y).
    image = np.pad(image[::-1].T, 1, constant_values=low)
    # A contour through the very centre of a pixel would touch itself or repeat a point.
    image[image == level] -= 1e-4 * (high - low)
    check_boundary(image > level)
    loops = [c[:-1] - 1 for c in find_contours(image, level, "high", positive_orientation="high")]
    starts = np.cumsum([0, *map(len, loops)])
    following = np.arange(1, starts[-1] + 1)
    following[starts[1:] - 1] = starts[:-1]
    return Shape(np.concatenate(loops), np.stack([np.arange(starts[-1]), following], 1))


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

    with decoding("an image"), warnings.catch_warnings(action="ignore"), Image.open(path) as file:
        check_limit(file.width * file.height, MAX_PIXELS, "pixels")
        if file.format == "TIFF" and getattr(file, "is_animated", False):
            raise InputError("it is a stack of images: save a volume as NIfTI or NRRD")
        image = ImageOps.exif_transpose(file)
        if not labels and image.has_transparency_data:
            alpha = np.asarray(image.convert("RGBA"))[..., 3:]
            if np.median(_border(alpha)) < alpha.max() / 2:  # The colour of a clear ground is arbitrary.
                return alpha
        plain = len(image.getbands()) == 1 and (labels or image.mode != "P")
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
    return np.sqrt(contrast)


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
