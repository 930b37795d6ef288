"""One mesh that is laid on every case."""

import hashlib
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch

from ..errors import InputError
from ..lddmm import Registrar
from ..locate import nearest
from ..matching.data import Marks
from ..matching.resolution import spread
from ..matching.rigid import best_pose
from ..simplices import point_volumes, volumes
from .domain import Domain
from .outlines import match_outlines
from .snapping import Snapper, spreader

_MOST_GAP = 0.03  # between the boundaries, in radii, as a root mean square
_MOST_FOLDED = 0.005  # of the volume


class Placement(NamedTuple):
    """The reference's points on a case, in the frame to which (x − centre) @ rotation brings the case."""

    points: np.ndarray
    centre: np.ndarray
    rotation: np.ndarray
    momenta: np.ndarray


class Reference:
    """A centred domain, and the way in which it is laid on others.

    Args:
        domain: One of the training cases.
        turns: Whether cases are turned to fit it, and not only shifted.
        shared: Whether all the training cases had its numbering, and so were not registered.

    Attributes:
        family: The mean and the modes of the training shapes. Where those shared a numbering, another mesh
            has to be given points that lie as theirs did.
    """

    def __init__(self, domain: Domain, turns: bool, shared: bool) -> None:
        self.domain, self.turns, self.shared = domain, turns, shared
        self.family: tuple[np.ndarray, np.ndarray] | None = None

    @classmethod
    def choose(cls, domains: Callable[[int], Domain], rows: Sequence[int], align: str) -> "Reference":
        """The most ordinary of the cases, by the moments of its volume and of its patches."""
        some = [domains(row) for row in rows[:: 1 + len(rows) // 200]]
        kinds = [domain.topology() for domain in some]
        usual = max(kinds, key=kinds.count)
        some = [domain for domain, kind in zip(some, kinds, strict=True) if kind == usual]
        moments = np.array(list(map(_moments, some)))
        scores = (moments - np.median(moments, 0)) / (
            moments.std(0) + 1e-3 * np.abs(moments).mean(0) + 1e-300
        )
        chosen = some[np.square(scores).sum(1).argmin()]
        reference = cls(chosen.moved(chosen.points - chosen.centre), align == "rigid", shared=True)
        reference.shared = all(reference.corresponds(domains(row)) for row in rows)
        if align == "auto":
            gaps = np.array([reference._gaps(domain) for domain in some[:: 1 + len(some) // 24]])
            shifted, turned = np.square(gaps).mean(0) + (1e-3 * chosen.radius) ** 2
            reference.turns = bool(turned < shifted / 4)
        return reference

    @property
    def key(self) -> list[Any]:
        """For caches."""
        arrays = self.domain.points, self.domain.cells, self.domain.labels, *(self.family or ())
        return [hashlib.sha256(b"".join(a.tobytes() for a in arrays)).hexdigest(), self.turns, self.shared]

    def corresponds(self, case: Domain) -> bool:
        """Whether the reference's cells on the case's points are a mesh of the case, with its patches."""
        ours = self.domain
        if (
            not self.shared
            or case.points.shape != ours.points.shape
            or case.cells.shape[1] != ours.cells.shape[1]
        ):
            return False
        for label in np.union1d(ours.labels, case.labels):
            if not np.array_equal(ours.patch(label), case.patch(label)):
                return False
        sizes = volumes(case.points, ours.cells) * np.sign(self._volumes)
        return bool(np.abs([sizes.sum(), np.abs(sizes).sum()] / case.weights.sum() - 1).max() < 0.02)

    @torch.inference_mode(False)  # Lightning validates and tests in it, and registration takes gradients
    def place(self, case: Domain, turn: bool = False) -> Placement:
        """Register the reference to a case, unless the two correspond already.

        Args:
            case: It is refused if it has another topology, or if the registration fails.
            turn: Turn it to fit, even if the training cases were not.
        """
        corresponds = self.corresponds(case)
        if not corresponds and (found := case.topology()) != self._topology:
            raise InputError(f"it has another topology: it is {found}, and the reference is {self._topology}")
        if not 1 / 8 < (ratio := case.radius / self.domain.radius) < 8:
            raise InputError(f"it is {ratio:.3g} times the size of the reference: is it in the same unit?")
        rotation = self._rotation(case) if turn or self.turns else np.eye(case.dim)
        target = case.moved((case.points - case.centre) @ rotation)
        if corresponds:
            return Placement(target.points, case.centre, rotation, np.empty(0))
        points, momenta = self._registered(target)
        if self.shared and self.family is not None:
            likely = self._snapper.within(points, target, *self.family)
            likely = self._onto(likely, self._snapper(likely, target))
            points = points if self._fault(likely, target) else likely
        if fault := self._fault(points, target):
            raise InputError(f"the registration failed: {fault}")
        return Placement(points, case.centre, rotation, momenta[: 0 if self.shared else None].ravel())

    def _registered(self, target: Domain) -> tuple[np.ndarray, np.ndarray]:
        """LDDMM takes the large deformation, and an elastic step the detail below its kernel's width."""
        goal = match_outlines(self.domain, target) if target.dim == 2 else None
        match = self._registrar(target.skin() if goal is None else goal[self._landmarks])
        flowed = match.deform(torch.from_numpy(self.domain.points)).numpy()
        if match.status == "folded" or not np.isfinite(flowed).all():
            raise InputError(
                "the registration failed: its flow folds, so the shape is too unlike the reference"
            )
        return self._onto(
            flowed, self._snapper(flowed, target) if goal is None else goal
        ), match.momenta.numpy()

    def _onto(self, points: np.ndarray, goal: np.ndarray) -> np.ndarray:
        return points + self._spread(goal - points) if self.domain.solid else goal

    def _fault(self, points: np.ndarray, target: Domain) -> str:
        sizes = volumes(points, self.domain.cells) * np.sign(self._volumes)
        if (folded := -sizes[sizes < 0].sum() / np.abs(sizes).sum()) > _MOST_FOLDED:
            return f"{folded:.1%} of the reference is turned inside out on it"
        if (gap := _gap(target, self.domain.moved(points)) / target.radius) > _MOST_GAP:
            return f"the reference misses its boundary by {gap:.0%} of its radius"
        return ""

    def _rotation(self, case: Domain) -> np.ndarray:
        if self.corresponds(case):
            left, _, right = np.linalg.svd(
                (case.points - case.centre).T * self.domain.weights @ self.domain.points
            )
            left[:, -1] *= np.linalg.det(left @ right)
            return left @ right
        return best_pose(self._marks, Marks.of(case.skin(), "varifold", "patch", None)).rotation.numpy().T

    def _gaps(self, case: Domain) -> list[float]:
        """From the reference to the case, as it lies and when it is turned."""
        poses = [(case.points - case.centre) @ turn for turn in (np.eye(case.dim), self._rotation(case))]
        if self.corresponds(case):
            return [np.sqrt(np.square(points - self.domain.points).sum(1).mean()) for points in poses]
        return [_gap(self.domain, case.moved(points)) for points in poses]

    @cached_property
    def _volumes(self) -> np.ndarray:
        return volumes(self.domain.points, self.domain.cells)

    @cached_property
    def _topology(self) -> str:
        return self.domain.topology()

    @cached_property
    def _marks(self) -> Marks:
        return Marks.of(self.domain.skin(), "varifold", "patch", None)

    @cached_property
    def _snapper(self) -> Snapper:
        return Snapper(self.domain)

    @cached_property
    def _spread(self) -> Callable[[np.ndarray], np.ndarray]:
        return spreader(self.domain, self.domain.cells, self.domain.rim)

    @cached_property
    def _landmarks(self) -> np.ndarray:
        return self.domain.rim[:: 1 + len(self.domain.rim) // 300]

    @cached_property
    def _registrar(self) -> Registrar:
        domain = self.domain
        if domain.dim == 3:
            return Registrar(domain.skin(), patches="patch", align=False)
        sigma, landmarks = 0.6 * domain.radius, domain.points[self._landmarks]
        control = spread(landmarks, 0.6 * sigma)[0]
        return Registrar(
            landmarks, data="landmarks", align=False, sigma=sigma, control=control, stiffness=100
        )


def _moments(domain: Domain) -> np.ndarray:
    """Lengths that do not depend on the pose: the principal radii, and each patch's size and reach."""
    offsets = domain.points - domain.centre
    moments = list(np.sqrt(np.linalg.eigvalsh(np.cov(offsets.T, aweights=domain.weights, ddof=0)).clip(0)))
    for label in np.unique(domain.labels):
        weights = point_volumes(domain.points, domain.facets[domain.labels == label]) + 1e-300
        spreads = np.linalg.eigvalsh(np.cov(offsets.T, aweights=weights, ddof=0)).clip(0)
        moments += [weights.sum(), np.linalg.norm(weights @ offsets) / weights.sum(), *np.sqrt(spreads)]
    return np.array([domain.weights.sum(), *moments])


def _gap(source: Domain, target: Domain) -> float:
    """The root mean square distance from the source's boundary to the same patch of the target's."""
    squares = np.zeros(len(source.facets))
    middles = source.points[source.facets].mean(1)
    for label in np.unique(source.labels):
        rows = source.labels == label
        found = nearest(target.points, target.facets[target.labels == label], middles[rows])
        squares[rows] = np.square(found - middles[rows]).sum(1)
    return float(np.sqrt(np.average(squares, weights=volumes(source.points, source.facets))))
