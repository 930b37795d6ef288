"""The atlas of a cohort under LDDMM."""

from torch import Tensor

from ..matching.atlas import BaseAtlas
from ..shape import Shape
from .match import Match
from .space import LDDMM, Anchored


class Atlas(BaseAtlas[Match]):
    """`build_atlas` makes one. The matches share their control points and kernel."""

    STORED_AS, MATCH, SHARED = "atlas", Match, ("control",)

    @property
    def space(self) -> LDDMM:
        return LDDMM(self._first.sigma, **self.settings)

    @property
    def metric(self) -> str:
        return f"LDDMM with sigma {self._first.sigma:.3g} on {len(self._first.control)} control points"

    @property
    def mean(self) -> Anchored:
        return Anchored(self.template, self._first.control)

    @property
    def momenta(self) -> Tensor:
        """N×C×D: the tangent `vectors`."""
        return self.vectors

    def shape(self, vector: Tensor) -> Shape:
        return self.space.flow(self.mean, vector).deform(self.template)
