"""The recipes and pretrained models inside the package. Listing them needs no torch."""

import json
from pathlib import Path
from typing import Any

RECIPES = Path(__file__).parent / "recipes"
PRETRAINED = Path(__file__).parent / "pretrained"


def list_recipes() -> list[str]:
    """The names that `shapezoo fit --config` takes."""
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def list_pretrained() -> list[str]:
    """The names that `load_pretrained` takes, each as `architecture.dataset`."""
    return sorted(path.parent.name for path in PRETRAINED.glob("*/model.json"))


def about(name: str) -> dict[str, Any]:
    """A pretrained model's data and metrics."""
    return json.loads((PRETRAINED / name / "model.json").read_bytes())["about"]
