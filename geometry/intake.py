"""How files become a model's input. It is decided once for a training set and stored with the model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from .errors import InputError
from .files import TableKind, read_shape
from .files.faults import PathLike, naming
from .measure import Sample, sample
from .measurements.sheet import some
from .shape import Kind, Shape
from .topology import outward

_MOST_DIMENSIONS, _MOST_ATOMS = 256, 65_536
MEANINGS = {"closed": "closed outlines", "open": "open curves", "cloud": "point clouds"}


class Form(NamedTuple):
    """What sort of thing a shape is. A domain counts as its boundary."""

    kind: Kind
    dim: int
    flat: bool  # it would fit in 2D, which most formats store with z = 0
    has_ends: bool

    @property
    def table(self) -> TableKind:
        """What a coordinate table of this form holds."""
        return "cloud" if self.kind == "cloud" else "open" if self.has_ends else "closed"


def form(shape: Shape) -> Form:
    kind: Kind = shape.kind if shape.kind != "domain" else "curve" if shape.dim == 2 else "surface"
    flat = shape.dim == 2 or (kind != "surface" and shape.dim == 3 and not shape.points[:, 2].any())
    return Form(kind, shape.dim, flat, shape.kind == "curve" and shape.n_atoms < len(shape.points))


def odd_tables(looks: Mapping[str, str], taken: TableKind) -> list[str]:
    """Notes that name the tables which look like another kind, as a torn outline does among whole ones."""
    odd = {kind: [name for name, own in looks.items() if own == kind != taken] for kind in MEANINGS}
    return [
        f"These look like {MEANINGS[kind]}, but are read as {MEANINGS[taken]} like the rest: {some(names)}."
        for kind, names in odd.items()
        if names
    ]


@dataclass(frozen=True)
class Intake:
    """What a model's shapes are.

    Attributes:
        kind: "curve" (graphs too), "surface" or "cloud".
        dim: The dimension of the space around them.
        table: What a coordinate table holds.
        label: The values taken from a mask; None for all but the background.
        atoms: How many atoms stand for a shape.
    """

    kind: Kind
    dim: int
    table: TableKind
    label: list[int] | None
    atoms: int

    def __post_init__(self) -> None:
        if not (1 <= self.dim <= _MOST_DIMENSIONS and 1 <= self.atoms <= _MOST_ATOMS):
            raise InputError(
                f"the limits are {_MOST_DIMENSIONS} dimensions and {_MOST_ATOMS} atoms, not {self}"
            )

    @classmethod
    def commonest(
        cls,
        forms: Iterable[Form],
        table: TableKind | None = None,
        label: list[int] | None = None,
    ) -> Intake:
        """For the `form` that most shapes have. The others are then refused by name."""
        forms = list(forms)
        kind, dim = Counter((f.kind, 2 if f.flat else f.dim) for f in forms).most_common(1)[0][0]
        mostly_open = 2 * sum(f.has_ends for f in forms) > len(forms)
        table = table or ("cloud" if kind == "cloud" else "open" if mostly_open else "closed")
        return cls(kind, dim, table, label, atoms=1024 if kind == "curve" else 2048)

    def read(self, path: PathLike) -> Shape:
        shape = read_shape(path, kind=self.table, label=self.label)
        with naming(path):
            return self.conform(shape)

    def conform(self, shape: Shape) -> Shape:
        """The shape as this intake's kind and dimension, if that loses nothing."""
        kind, dim, flat, _ = form(shape)
        if kind != self.kind or not (dim == self.dim or (flat and self.dim == 2)):
            mixed = "dimensions" if dim != self.dim else "kinds"
            raise InputError(f"mixed {mixed}: a {dim}D {kind}, where the others are {self.dim}D {self.kind}s")
        shape = shape.boundary() if shape.kind == "domain" else shape
        return shape if dim == self.dim else Shape(shape.points[:, :2], shape.cells, shape.weights)

    def sample(self, shape: Shape) -> Sample:
        """Even atoms to train on. Where there can be an outside, they face it."""
        shape = self.conform(shape)
        has_sides = shape.cells is not None and shape.cells.shape[1] == shape.dim
        return sample(outward(shape) if has_sides else shape, self.atoms)
