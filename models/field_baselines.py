"""What a neural operator has to beat, from the same cases on the same reference."""

from torch import Tensor

from ..geometry.pullback import Pulled
from .gaussian_process import GaussianProcess
from .networks.codes import principal
from .networks.fields import FieldNetwork


def field_baselines(network: FieldNetwork, train: Pulled, new: Pulled) -> dict[str, Tensor]:
    """By method, the B×N×T×C targets of the `new` cases. Each is tuned by leave-one-out on `train`."""
    rows, codes, asked = network.weighted(train), network.codes(train), network.codes(new)
    mean = rows.flatten(1).mean(0)
    modes = principal(rows.flatten(1) - mean, 256, 1e-5)[0]
    values = (rows.flatten(1) - mean) @ modes.T
    sizes = codes.groups[0].std(0).clamp(min=1e-30)

    def whitened(groups: list[Tensor], power: float) -> list[Tensor]:
        return [groups[0] * sizes**-power, *groups[1:]]

    tried = {
        power: GaussianProcess(whitened(codes.groups, power), codes.inputs, values, thorough=True)
        for power in (0, 0.5, 0.75)
    }
    power = min(tried, key=lambda power: tried[power].error)
    blind = GaussianProcess(codes.groups[1:], codes.inputs, values, thorough=True)
    found = {
        "PCA and Gaussian process": tried[power](whitened(asked.groups, power), asked.inputs),
        "shape-blind": blind(asked.groups[1:], asked.inputs),
    }
    fields = {name: (mean + guess.float() @ modes).view(-1, *rows.shape[1:]) for name, guess in found.items()}
    return {
        name: network.target_scores.undone((f / network.weights.sqrt()[:, None]).transpose(1, 2))
        for name, f in fields.items()
    }
