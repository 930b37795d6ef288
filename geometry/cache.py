"""Where results that can be made again are kept."""

import os
from pathlib import Path


def cache_folder() -> Path:
    from platformdirs import user_cache_dir

    return Path(os.environ.get("SHAPEZOO_CACHE") or user_cache_dir("shapezoo")).expanduser().absolute()
