"""Networks, the Lightning modules that train them, and trained models."""

from typing import TYPE_CHECKING, Any

from .catalogue import list_pretrained, list_recipes
from .registry import modules, resolve

if TYPE_CHECKING:
    from .architectures import SVarM, VarifoldPairs, VariGrad, VariGradAutoencoder
    from .eells import Eells
    from .lddmm import LDDMMNet
    from .model import Model
    from .operators import Dimon, Operator
    from .srv import SRVNet
    from .storage import save_model
    from .transformer import ShapeEmbedding
    from .zoo import load_pretrained

_HOMES = {
    "Model": "model.Model",
    "save_model": "storage.save_model",
    "ShapeEmbedding": "transformer.ShapeEmbedding",
    "load_pretrained": "zoo.load_pretrained",
}

__all__ = [
    "Dimon",
    "Eells",
    "LDDMMNet",
    "Model",
    "Operator",
    "SRVNet",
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
    if name not in (homes := modules() | _HOMES):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve(homes[name])
