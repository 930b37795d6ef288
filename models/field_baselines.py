"""What a neural operator has to beat, from the same cases on the same reference."""

from collections.abc import Callable, Iterable
from functools import partial

from torch import Tensor

from ..geometry.pullback import Pulled
from .gaussian_process import GaussianProcess
from .networks.fields import Codes, FieldNetwork, joined
from .networks.kriging import Kriging


def field_baselines(network: FieldNetwork, train: Iterable[Pulled]) -> dict[str, Callable[[Pulled], Tensor]]:
    """By name, functions from new cases to B×N×T×C targets. Each is tuned by leave-one-out on `train`."""
    rows, *parts = joined([network.weighted(piece), *network.codes(piece)] for piece in train)
    codes, size, kriging = Codes(*parts), rows.shape[1:], Kriging()
    kriging.fit(codes, rows.flatten(1))
    process = GaussianProcess(codes.groups[1:], codes.inputs, kriging.values, thorough=True)

    def blind(asked: Codes) -> Tensor:
        return kriging.mean + process(asked.groups[1:], asked.inputs).float() @ kriging.modes

    def solve(method: Callable[[Codes], Tensor], new: Pulled) -> Tensor:
        scores = method(network.codes(new)).view(-1, *size) / network.weights.sqrt()[:, None]
        return network.target_scores.undone(scores.transpose(1, 2))

    return {"PCA and Gaussian process": partial(solve, kriging), "shape-blind": partial(solve, blind)}
