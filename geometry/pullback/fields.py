"""Which fields of a file are inputs and targets, and one case with those fields."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from ..errors import InputError
from ..files.meshes import Mesh
from ..shape import Shape
from ..simplices import cell_means, point_means, volumes
from .domain import Domain, find_patches

# After a series' name: u_3, u_t0.5, u_0p5, u@0.5, u_@_t=1E-3, u[3], u (t=0.5). U1 is a component.
_TIME = r"(?:[\W_]*?(?:t|time|step)[\W_]*?|[\W_]+?)(-?(?:\d+[._,p]?\d*|\.\d+)(?:[eE][-+]?\d+)?)[\])]?"
_SYMMETRIC = np.array([0, 3, 5, 3, 1, 4, 5, 4, 2])  # VTK lists xx, yy, zz, xy, yz, xz


class Field(NamedTuple):
    """A quantity of `width` components, in one array of the file or in one for each of its `times`."""

    name: str
    arrays: list[str]
    times: list[float]
    width: int
    on_cells: bool

    @classmethod
    def find(cls, shape: Shape, name: str) -> "Field":
        for on_cells, fields in enumerate((shape.point_fields, shape.cell_fields)):
            matches = (re.fullmatch(re.escape(name) + _TIME, other) for other in fields if name not in fields)
            frames = sorted((float(re.sub("[_,p]", ".", m[1])), m[0]) for m in matches if m)
            if len(series := dict(frames)) < len(frames):
                raise InputError(f"some of the arrays {', '.join(a for _, a in frames)} have the same time")
            if arrays := list(series.values()) or [name] * (name in fields):
                return cls(name, arrays, list(series), fields[arrays[0]][0].numel(), bool(on_cells))
        raise _missing(shape, name)

    def read(self, mesh: Mesh, kept: np.ndarray) -> np.ndarray:
        """Its arrays side by side, on the points that are `kept` or on the cells."""
        shape = mesh.shape
        fields, others = (shape.point_fields, shape.cell_fields)[:: -1 if self.on_cells else 1]
        for name in self.arrays:
            if name not in fields and name in others:
                raise InputError(
                    f"its field {name!r} should be on the {'cells' if self.on_cells else 'points'}"
                )
            if name not in fields:
                raise _missing(shape, name)
            if fields[name][0].numel() != self.width:
                raise InputError(
                    f"its field {name!r} has {fields[name][0].numel()} components, not {self.width}"
                )
        values = np.hstack(
            [fields[name].double().numpy(force=True).reshape(-1, self.width) for name in self.arrays]
        )
        return values if self.on_cells else values[kept]

    def turned(self, values: np.ndarray, rotation: np.ndarray) -> np.ndarray:
        """Vectors and tensors, told by their number of components, turn with the points."""
        full = np.eye(3)
        full[: len(rotation), : len(rotation)] = rotation
        tensors = np.kron(full, full)
        symmetric = (np.arange(6)[:, None] == _SYMMETRIC) @ tensors[:, [0, 4, 8, 1, 5, 2]]
        turn = {
            3: full,
            6: symmetric,
            9: tensors,
            len(rotation): rotation,
            rotation.size: np.kron(rotation, rotation),
        }
        return (
            (values.reshape(-1, self.width) @ turn[self.width]).reshape(values.shape)
            if self.width in turn
            else values
        )


def _missing(shape: Shape, name: str) -> InputError:
    return InputError(
        f"it has no field {name!r}; it has {', '.join([*shape.point_fields, *shape.cell_fields]) or 'none'}"
    )


@dataclass
class FieldIntake:
    """How a file becomes a `Case`. It is decided once for the training set, and stored with the model.

    Attributes:
        parameters: The columns of the table.
        patches: The field that tags the boundary.
        scalars: Fields whose components do not turn, though there are as many as a vector has.
    """

    inputs: list[Field]
    targets: list[Field]
    parameters: list[str]
    patches: str | None
    scalars: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.inputs, self.targets = (
            [Field(*each) for each in fields] for fields in (self.inputs, self.targets)
        )

    @classmethod
    def of(
        cls,
        mesh: Mesh,
        inputs: Sequence[str],
        targets: Sequence[str],
        parameters: Sequence[str],
        patches: str | None,
        scalars: Sequence[str],
    ) -> Self:
        given, wanted = (
            [Field.find(mesh.shape, name) for name in dict.fromkeys(names)] for names in (inputs, targets)
        )
        # A series may begin with its own initial field, which is then not to be predicted.
        known = {array for each in given for array in each.arrays}
        for k, each in enumerate(wanted):
            if not (rows := [row for row, array in enumerate(each.arrays) if array not in known]):
                raise InputError(f"{each.name!r} cannot be both an input and a target")
            wanted[k] = each._replace(
                arrays=[each.arrays[row] for row in rows],
                times=[each.times[row] for row in rows if each.times],
            )
        if patches == "auto" and (patches := find_patches(mesh)) in [*inputs, *targets]:
            patches = None
        return cls(given, wanted, list(parameters), patches, list(scalars))

    @property
    def times(self) -> list[float]:
        """Of the targets, if all are series over the same ones. Otherwise a series counts as many fields."""
        first = self.targets[0].times
        return first if len(first) > 1 and all(each.times == first for each in self.targets) else []

    def channels(self) -> Iterator[tuple[Field, slice]]:
        """Where each target lies along the last axis of N×T×C values."""
        start = 0
        for each in self.targets:
            yield each, slice(start, start := start + each.width * (1 if self.times else len(each.arrays)))

    def case(self, mesh: Mesh, solved: bool) -> "Case":
        domain, kept, numbers = Domain.of(mesh, self.patches)
        fields = {each.name: each.read(mesh, kept) for each in self.inputs + self.targets * solved}
        for each in self.inputs:  # boundary values may leave the rest blank
            values = fields[each.name]
            if (
                not each.on_cells
                and len(domain.rim) < len(values)
                and np.isnan(np.delete(values, domain.rim, 0)).all()
                and not np.isnan(values).all()
            ):
                values[np.isnan(values)] = 0
        for name, values in fields.items():
            if not np.isfinite(values).all():
                raise InputError(
                    f"its field {name!r} is not finite at {np.sum(~np.isfinite(values).all(1))} places"
                )
        return Case(domain, fields, mesh.parents, numbers)


@dataclass(frozen=True, eq=False)
class Case:
    """A domain with its fields.

    Attributes:
        parents: For each cell, the cell of the file that it is part of.
        numbers: For each point of the file, the domain's point.
    """

    domain: Domain
    fields: dict[str, np.ndarray]
    parents: np.ndarray
    numbers: np.ndarray

    def arrays(self) -> dict[str, np.ndarray]:
        """For a cache."""
        domain = self.domain
        mesh = [domain.points, domain.cells, domain.facets, domain.labels, self.parents, self.numbers]
        mesh = [array if array.dtype.kind == "f" else array.astype(np.int32) for array in mesh]
        return {"names": np.array(list(self.fields))} | {
            str(k): a for k, a in enumerate([*mesh, *self.fields.values()])
        }

    @classmethod
    def from_arrays(cls, stored: Mapping[str, np.ndarray], like: "Case | None" = None) -> Self:
        """Numbers that are those of the case `like` share its memory."""
        points, *arrays = (stored[str(k)] for k in range(len(stored) - 1))
        numbers = [array.astype(int) for array in arrays[:5]]
        if like is not None:
            others = like.domain.cells, like.domain.facets, like.domain.labels, like.parents, like.numbers
            numbers = [b if np.array_equal(a, b) else a for a, b in zip(numbers, others, strict=True)]
        return cls(
            Domain(points, *numbers[:3]),
            dict(zip(stored["names"].tolist(), arrays[5:], strict=True)),
            *numbers[3:],
        )

    def weights(self, each: Field) -> np.ndarray:
        """The volume that each row of a field stands for."""
        return (
            np.abs(volumes(self.domain.points, self.domain.cells)) if each.on_cells else self.domain.weights
        )

    def to_cells(self, values: np.ndarray) -> np.ndarray:
        """From the points to the means over the file's own cells, for each simplex of them."""
        from scipy.sparse import csr_array

        domain = self.domain
        sums = csr_array(
            (
                np.abs(volumes(domain.points, domain.cells)) + 1e-300,
                (self.parents, np.arange(len(self.parents))),
            )
        )
        return (sums @ (cell_means(domain.cells, len(values)) @ values))[self.parents] / sums.sum(1)[
            self.parents, None
        ]

    def on_points(self, each: Field, sharpen: bool) -> np.ndarray:
        """A mean round each point blurs a smooth field, which a few of van Cittert's steps undo."""
        given = self.fields[each.name]
        if not each.on_cells:
            return given
        means = point_means(self.domain.points, self.domain.cells)
        values = means @ given
        for _ in range(4 * sharpen):
            values += means @ (given - self.to_cells(values))
        return values
