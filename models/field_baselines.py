"""What a neural operator has to beat, from the same cases on the same reference."""

from torch import Tensor

from ..geometry.pullback import Pulled
from .gaussian_process import GaussianProcess
from .networks.fields import FieldNetwork
from .networks.kriging import Kriging


def field_baselines(network: FieldNetwork, train: Pulled, new: Pulled) -> dict[str, Tensor]:
    """By method, the B×N×T×C targets of the `new` cases. Each is tuned by leave-one-out on `train`."""
    rows, codes, asked = network.weighted(train), network.codes(train), network.codes(new)
    kriging = Kriging()
    kriging.fit(codes, rows.flatten(1))
    blind = GaussianProcess(codes.groups[1:], codes.inputs, kriging.values, thorough=True)
    found = {
        "PCA and Gaussian process": kriging(asked),
        "shape-blind": kriging.mean + blind(asked.groups[1:], asked.inputs).float() @ kriging.modes,
    }
    fields = {name: guess.view(-1, *rows.shape[1:]) for name, guess in found.items()}
    return {
        name: network.target_scores.undone((f / network.weights.sqrt()[:, None]).transpose(1, 2))
        for name, f in fields.items()
    }
