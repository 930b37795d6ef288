"""Masks of hippocampi."""

from . import MANIFEST, PublicSet, fetch


def load() -> PublicSet:
    folder = fetch("hippocampus")
    return PublicSet(paths=[folder / name for name in MANIFEST["hippocampus"]["files"]])
