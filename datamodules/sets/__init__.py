"""Public data sets. Each is a module with `load`, and an entry of `public.json` with its files and credit."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

from ...geometry import InputError, Shape

MANIFEST: dict[str, Any] = json.loads(Path(__file__).with_name("public.json").read_text("utf-8"))


@dataclass(frozen=True)
class PublicSet:
    """Shapes or their files, and columns of classes or quantities, of which the first is the default."""

    shapes: Sequence[Shape] = ()
    paths: Sequence[Path] = ()
    columns: Mapping[str, Any] = field(default_factory=dict)
    groups: Sequence[str] | None = None


def fetch(name: str) -> Path:
    """The folder of a set's files in `SHAPEZOO_DATA`. Those that are missing or damaged are downloaded."""
    import pooch

    entry = MANIFEST[name]
    folder = Path(os.environ.get("SHAPEZOO_DATA") or pooch.os_cache("shapezoo") / "data").expanduser() / name
    for file, digest in entry["files"].items():
        try:
            pooch.retrieve(entry["url"] + file, f"sha256:{digest}", file, folder)
        except (OSError, ValueError) as error:
            raise InputError(f"could not fetch {entry['url']}{file} into {folder}: {error}") from None
    return folder


def load_set(name: str) -> PublicSet:
    if name not in MANIFEST:
        raise InputError(f"no public set is named {name!r}; there are {', '.join(MANIFEST)}")
    return import_module(f".{name}", __name__).load()


def credit(name: str) -> str:
    return f"Data: {MANIFEST[name]['credit']}. Licence: {MANIFEST[name]['licence']}."
