"""Caches for a user with no home to write to, as in many containers. Importing this module sets them.

In a read-only install, numba would otherwise refuse to define a cached function at all.
"""

import os
import stat
import sys
import tempfile
from pathlib import Path

_CACHES = {"NUMBA_CACHE_DIR": "numba", "MPLCONFIGDIR": "matplotlib", "SHAPEZOO_CACHE": "cache"}
_CACHES |= {"SHAPEZOO_DATA": "data", "WANDB_CACHE_DIR": "wandb", "WANDB_DATA_DIR": "wandb"}


def _has_home() -> bool:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")).absolute()  # noqa: PTH111
    nearest = next(path for path in (cache, *cache.parents) if os.access(path, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def _private_folder() -> Path:
    """The same one each time, unless somebody else could have written to it: numba runs what it finds."""
    folder = Path(tempfile.gettempdir(), f"shapezoo-{os.getuid()}")
    if not os.path.lexists(folder):
        folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid == os.getuid() and stat.S_ISDIR(status.st_mode) and not status.st_mode & 0o077:
        return folder
    return Path(tempfile.mkdtemp(prefix="shapezoo-"))


if os.name == "posix" and not _has_home() and (unset := _CACHES.keys() - os.environ.keys()):
    root = _private_folder()
    os.environ.update({name: str(root / _CACHES[name]) for name in unset})
    if "numba" in sys.modules:  # it has read the environment already
        sys.modules["numba"].core.config.reload_config()
