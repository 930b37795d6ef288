"""Where results that can be made again are kept."""

import json
import math
import os
import zlib
from pathlib import Path

import numpy as np

from .files.atomic import atomic_path


def cache_folder() -> Path:
    from platformdirs import user_cache_dir

    return Path(os.environ.get("SHAPEZOO_CACHE") or user_cache_dir("shapezoo")).expanduser().absolute()


def save_arrays(path: Path, arrays: dict[str, np.ndarray]) -> bool:
    """Write a checksum, a line of JSON and the arrays' bytes, and say whether there was room for them.

    Training streams from these entries, and an .npz takes ten times as long to open.
    """
    arrays = {name: np.asarray(array) for name, array in arrays.items()}
    if any(array.dtype.kind in "OV" for array in arrays.values()):
        raise TypeError("a cached result must be plain arrays, not Python objects")
    header = json.dumps([(name, array.dtype.str, array.shape) for name, array in arrays.items()])
    content = b"".join([header.encode(), b"\n", *(array.tobytes() for array in arrays.values())])
    try:
        with atomic_path(path) as temporary:
            temporary.write_bytes(zlib.crc32(content).to_bytes(4) + content)
    except OSError:  # A full or read-only cache costs memory, not the job.
        return False
    return True


def load_arrays(path: Path) -> dict[str, np.ndarray] | None:
    """None if the entry is absent or damaged."""
    try:
        content = path.read_bytes()
        if zlib.crc32(memoryview(content)[4:]) != int.from_bytes(content[:4]):
            return None
        arrays, start = {}, content.index(b"\n", 4) + 1
        for name, dtype, shape in json.loads(content[4:start]):
            arrays[name] = np.frombuffer(content, dtype, math.prod(shape), start).reshape(shape).copy()
            start += arrays[name].nbytes
    except (OSError, ValueError):
        return None
    return arrays
