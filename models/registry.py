"""The closed registries. A stored model can name what stands here, and nothing else.

Entries are imported at first use, so that predicting does not wait for Lightning, nor listing for torch.
"""

from importlib import import_module
from typing import Any

# By name: the network, and the Lightning module that trains it.
ARCHITECTURES = {
    "svarm": ("networks.svarm.SVarMNetwork", "architectures.SVarM"),
    "varigrad": ("networks.varigrad.VariGradNetwork", "architectures.VariGrad"),
    "varigrad-autoencoder": ("networks.autoencoder.AutoencoderNetwork", "architectures.VariGradAutoencoder"),
    "varifold-pairs": ("networks.pairs.PairsNetwork", "architectures.VarifoldPairs"),
    "lddmm-net": ("networks.lddmm.LDDMMNetwork", "lddmm.LDDMMNet"),
    "srv-net": ("networks.srv.SRVNetwork", "srv.SRVNet"),
    "eells": ("networks.eells.EellsNetwork", "eells.Eells"),
    "dimon": ("networks.dimon.DimonNetwork", "operators.Dimon"),
    "operator": ("networks.operator.OperatorNetwork", "operators.Operator"),
}

TASKS = {
    "classify": "tasks.Classify",
    "regress": "tasks.Regress",
    "deform": "tasks.Deform",
    "compare": "tasks.Compare",
    "manifold": "locate.Locate",
    "solve": "fields.Solve",
}

# By a network's family, the class of model that users hold.
MODELS = {
    "shapes": "model.Model",
    "curves": "curves.CurveModel",
    "maps": "maps.MapModel",
    "fields": "fields.FieldModel",
}


def modules() -> dict[str, str]:
    """The Lightning modules' entries, by the name of the class."""
    return {module.rpartition(".")[2]: module for _, module in ARCHITECTURES.values()}


def resolve(entry: str) -> Any:
    module, _, name = entry.rpartition(".")
    return getattr(import_module(f".{module}", __package__), name)
