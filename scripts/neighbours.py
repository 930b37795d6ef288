"""The pretrained `srv-net` over a cohort, for the registry in `metrics`."""

from functools import partial
from typing import Any

import numpy as np
from torch import Tensor

from ..geometry import BadFiles, InputError
from ..geometry.cases import attempt, shared
from ..geometry.collection import Collection
from ..geometry.elastic.loops import SETTINGS, loop
from ..geometry.elastic.srv import Settings, srv_matrix
from ..geometry.elastic.srv.cohorts import sampled
from ..geometry.elastic.srv.distances import Stack
from ..geometry.files.faults import check_limit
from ..models import load_pretrained
from ..models.curves import candidates, solved
from .distances import Matrix, nearest_in
from .elastic import srv_settings

NETWORK = "srv-net.outlines"
_MOST_EXACT = 5_000  # curves for which all pairs are solved
_SHARE = 2048  # pairs that a rank takes at a time


def srv_net(cohort: Collection, **settings: Any) -> Matrix:
    chosen = Settings(**srv_settings(**settings))
    if not chosen.rotate:
        raise InputError("srv-net always takes the best rotation: use --metric srv with this --align")
    found: dict[str, Any] = {name: attempt(loop, shape) for name, shape in cohort.shapes().items()}
    cohort.failures |= {name: str(error) for name, error in found.items() if isinstance(error, InputError)}
    if not (names := cohort.names):
        raise BadFiles(cohort.failures)
    return names, load_pretrained(NETWORK).distances([found[name] for name in names], mirror=chosen.mirror)


def srv_neighbours(cohort: Collection, k: int, **settings: Any) -> tuple[list[str], Tensor, Tensor]:
    """The names, and the N×k numbers and exact distances of the nearest.

    The solver sees only the network's shortlists, or else all pairs, where the network does not apply.
    """
    chosen = Settings(**srv_settings(**settings))
    polygons = sampled(cohort, chosen)
    first, k = next(iter(polygons.values())), min(k, len(polygons) - 1)
    applies = first.closed and first.points.shape[1] == 2 and chosen.rotate and not chosen.directed
    if not applies or len(polygons) <= 2 * candidates(k):  # then all the pairs cost no more
        check_limit(len(polygons), _MOST_EXACT, "curves that are open, in space, or not free to turn")
        return nearest_in(*srv_matrix(cohort, **srv_settings(**settings)), k)
    # The network has one resolution.
    seen = [each if chosen.resolution == SETTINGS.resolution else each.points for each in polygons.values()]
    lists = load_pretrained(NETWORK).neighbours(seen, candidates(k), exact=False, mirror=chosen.mirror)
    solve = partial(Stack(list(polygons.values()), chosen).distances, progress=False)

    def solver(pairs: np.ndarray) -> np.ndarray:
        shares = np.split(pairs, range(_SHARE, len(pairs), _SHARE))
        return np.concatenate(list(shared(solve, shares, "Matching the shortlists")))

    cohort.notes.append(
        f"The distances are exact. Each curve was matched with the {candidates(k)} that {NETWORK} puts "
        "nearest, so a neighbour may now and then be missed."
    )
    return list(polygons), *solved(solver, lists.indices, k)
