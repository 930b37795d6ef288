"""Networks, the Lightning modules that train them, and trained models.

Names are imported at first use, so that predicting does not wait for Lightning, nor listing for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .catalogue import list_pretrained, list_recipes

if TYPE_CHECKING:
    from .architectures import SVarM, VarifoldPairs, VariGrad, VariGradAutoencoder
    from .model import Model
    from .storage import save_model
    from .transformer import ShapeEmbedding
    from .zoo import load_pretrained

_HOMES = dict.fromkeys(("SVarM", "VarifoldPairs", "VariGrad", "VariGradAutoencoder"), "architectures")
_HOMES |= {
    "Model": "model",
    "save_model": "storage",
    "ShapeEmbedding": "transformer",
    "load_pretrained": "zoo",
}

__all__ = [
    "Model",
    "SVarM",
    "ShapeEmbedding",
    "VariGrad",
    "VariGradAutoencoder",
    "VarifoldPairs",
    "list_pretrained",
    "list_recipes",
    "load_pretrained",
    "save_model",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
