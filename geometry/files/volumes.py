"""Segmentation masks, NIfTI and NRRD, as closed surfaces in RAS millimetres."""

import bz2
import gzip
import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..shape import Shape
from .faults import MAX_BYTES, check_limit, decoding
from .smoothing import smooth_boundary

Label = int | Sequence[int] | None

MAX_BOX_VOXELS = 2**28  # in the box around the chosen voxels, which is held as float32
MAX_BOUNDARY_VOXELS = 4_000_000  # exposed sides of voxels, each of which becomes two triangles
_MAX_HEADER_BYTES = 2**26
_ADVICE = "Crop the mask, or save it as 8-bit integers"

_MILLIMETRES = {"m": 1e3, "meter": 1e3, "cm": 10.0, "um": 1e-3, "micron": 1e-3, "microns": 1e-3, "nm": 1e-6}


def choose(values: np.ndarray, label: Label) -> np.ndarray:
    """Where a mask has one of the labels, or any but zero."""
    if values.dtype.kind not in "buif":
        raise InputError(f"a mask must hold plain numbers, not {values.dtype}")
    if not values.size or not np.isfinite([values.min(), values.max()]).all():
        raise InputError("the mask is empty or has values that are not finite")
    if label is None:
        chosen = values != 0
        # A label or two may have been scaled down, but many faint values are shades.
        if values.dtype.kind == "f" and len(np.unique(values[(values > 0) & (values < 0.5)])) > 2:
            raise InputError(
                "it holds fractions, as a map of probabilities or an interpolated mask does, and their "
                "faintest fringe would count as inside: threshold it, as at 0.5"
            )
    else:
        chosen = np.zeros_like(values, bool)
        for one in np.ravel(label).tolist():
            found = values == one
            if not found.any():
                present = [f"{value:g}" for value in np.unique(values[values != 0])]
                listed = ", ".join(present[:30]) + ", ..." * (len(present) > 30)
                raise InputError(f"the mask has no label {one}; its labels are: {listed or 'none'}")
            chosen |= found
    if not chosen.any():
        raise InputError("the mask is empty: nothing in it is labelled")
    return chosen


def check_boundary(mask: np.ndarray) -> None:
    """Refuse noise, or a scan in place of its mask, before its boundary fills the memory."""
    sides = sum(np.count_nonzero(np.diff(mask, axis=axis)) for axis in range(mask.ndim))
    check_limit(int(sides), MAX_BOUNDARY_VOXELS, "voxel sides on the boundary of the mask")


def surface_from_mask(array: ArrayLike, affine: ArrayLike, label: Label = None) -> Shape:
    """The smooth, closed, outward surface around the voxels of a mask, enclosing their volume.

    Args:
        array: I×J×K labels.
        affine: The 4×4 matrix that takes the indices of a voxel to the position of its centre.
        label: The value or values to enclose. By default, all but zero.
    """
    from skimage.measure import marching_cubes

    values, matrix = np.asarray(array), np.asarray(affine, float)
    if values.ndim < 3 or math.prod(values.shape[3:]) != 1:
        raise InputError(f"a mask must be one 3D volume, not of size {values.shape}")
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix[:3, :3]) < 3:
        raise InputError("the mask's affine must be a finite, invertible 4×4 matrix")
    mask = choose(values.reshape(values.shape[:3]), label)
    spans = [np.flatnonzero(mask.any(others))[[0, -1]] for others in ((1, 2), (0, 2), (0, 1))]
    mask = mask[tuple(slice(low, high + 1) for low, high in spans)]
    check_limit(mask.size, MAX_BOX_VOXELS, "voxels in the box around the mask")
    mask = np.pad(mask, 1)  # closes the surface where it meets the border
    check_boundary(mask)
    # At exactly one half, voxels that touch along an edge are a tie, which leaves holes and pinched edges.
    points, faces, _, _ = marching_cubes(mask, 0.49, gradient_direction="ascent")
    stretch = float(np.linalg.cond(matrix[:3, :3]))
    points = smooth_boundary(points.astype(float), faces, int(np.count_nonzero(mask)), stretch)
    points = (points + [low - 1 for low, _ in spans]) @ matrix[:3, :3].T + matrix[:3, 3]
    return Shape(points, faces if np.linalg.det(matrix[:3, :3]) > 0 else faces[:, ::-1])


def read_nifti(path: Path, label: Label) -> Shape:
    import nibabel

    # nibabel logs each fault in a header before it repairs it or raises.
    logger = logging.getLogger("nibabel.global")
    disabled, logger.disabled = logger.disabled, True
    try:
        # From a stream, since nibabel changes the letter case of a name such as `a.Nii`.
        opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
        with decoding("NIfTI"), opener(path, "rb") as file:
            start = file.read(540)
            form: Any = (
                nibabel.Nifti2Image if nibabel.Nifti2Header.may_contain_header(start) else nibabel.Nifti1Image
            )
            header = form.header_class(start[: form.header_class.sizeof_hdr], check=False)
            check_limit(int(header["vox_offset"]), _MAX_HEADER_BYTES, "bytes in its header")
            image = form.from_file_map(form.make_file_map({"image": file}), mmap=False)
            scaled = (image.dataobj.slope, image.dataobj.inter) != (1, 0)
            itemsize = 8 if scaled else image.get_data_dtype().itemsize
            check_limit(
                math.prod(map(int, image.shape)) * itemsize, MAX_BYTES, "bytes once unpacked", _ADVICE
            )
            values = np.asanyarray(image.dataobj)
            file.read(1)  # gzip verifies its checksum only at the end.
            unit = _MILLIMETRES.get(image.header.get_xyzt_units()[0], 1)
    finally:
        logger.disabled = disabled
    return surface_from_mask(values, np.diag([unit, unit, unit, 1]) @ image.affine, label)


def read_nrrd(path: Path, label: Label) -> Shape:
    import nrrd

    with path.open("rb") as file, decoding("NRRD"):
        header = nrrd.read_header(file)
        if "data file" in header or "datafile" in header:
            raise InputError("its voxels are in another file: save the mask as a single .nrrd")
        if len(header["sizes"]) != 3:
            raise InputError(f"a mask must be one 3D volume, not of size {tuple(header['sizes'].tolist())}")
        size = math.prod(header["sizes"].tolist()) * nrrd.reader._determine_datatype(header).itemsize
        check_limit(size, MAX_BYTES, "bytes once unpacked", _ADVICE)
        # pynrrd unpacks all that there is, whatever the header says.
        unpack: Any = {"gz": gzip.open, "bz": bz2.open}.get(header["encoding"][:2])
        start = file.tell()
        if unpack and unpack(file).seek(size + 1) > size:
            raise InputError("damaged: it unpacks to more voxels than its header declares")
        file.seek(start)
        values = nrrd.read_data(header, file)
        affine = _nrrd_affine(header)
    return surface_from_mask(values, affine, label)


def _nrrd_affine(header: dict[str, Any]) -> np.ndarray:
    affine = np.eye(4)
    affine[:3, :3] = np.transpose(header.get("space directions", np.diag(header.get("spacings", [1, 1, 1]))))
    affine[:3, 3] = header.get("space origin", 0)
    space = header.get("space", "").lower()
    signs = {"lps": [-1, -1, 1], "left-posterior-superior": [-1, -1, 1]}
    signs |= {"las": [-1, 1, 1], "left-anterior-superior": [-1, 1, 1]}
    units = [_MILLIMETRES.get(unit, 1) for unit in header.get("space units", header.get("units", ["mm"] * 3))]
    return np.diag([*np.multiply(signs.get(space, 1), units), 1]) @ affine
