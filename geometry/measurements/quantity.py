"""How some columns of a table stand for points of a manifold."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..files import Table
from ..manifolds import Euclidean, Product
from . import kinds
from .dates import ORDERS, read_dates
from .long_tables import widened
from .plain import Plain
from .sheet import Faults, Sheet, some

SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "years": 31557600}


class _Dates(kinds.Numbers):
    """A column of dates, and perhaps a second with the time of day."""

    def is_valid(self) -> bool:
        try:
            datetime.fromisoformat(self.quantity.origin)
        except ValueError:
            return False
        return self.width < 3 and self.quantity.unit in SECONDS and "".join(self.order) in ("", *ORDERS)

    def manifold(self) -> Any:
        return Euclidean(1)

    def describe(self) -> str:
        return f"dates, counted in {self.quantity.unit} from {self.quantity.origin}"

    def numbers(self, sheet: Sheet) -> np.ndarray:
        dates = read_dates([sheet[name] for name in self.quantity.columns], "".join(self.order))
        origin = datetime.fromisoformat(self.quantity.origin).replace(tzinfo=UTC)
        seconds = [
            (date.replace(tzinfo=UTC) - origin).total_seconds() if date else math.nan for date in dates
        ]
        return np.array(seconds)[:, None].repeat(self.width, 1) / SECONDS[self.quantity.unit]

    def decode(self, numbers: np.ndarray, sheet: Sheet) -> kinds.Decoded:
        return numbers[:, :1], {}

    def encode(self, points: np.ndarray, near: np.ndarray | None) -> np.ndarray:
        return points.repeat(self.width, 1)

    def texts(self, time: float) -> list[str]:
        since = timedelta(seconds=round(time * SECONDS[self.quantity.unit], 4))
        return str(datetime.fromisoformat(self.quantity.origin) + since).split(" ", self.width - 1)


class _Product(kinds.Numbers):
    def is_valid(self) -> bool:
        parts = self.quantity.parts
        joined = tuple(name for part in parts for name in part.columns)
        return len(parts) > 1 and joined == self.quantity.columns and not any(part.parts for part in parts)

    def manifold(self) -> Any:
        factors = [part.manifold() for part in self.quantity.parts]
        if self.quantity.is_flat:
            return Euclidean(sum(factor.dim for factor in factors))
        return Product(*factors)

    def numbers(self, sheet: Sheet) -> np.ndarray:
        return np.hstack([part._kind.numbers(sheet) for part in self.quantity.parts])

    def pieces(self, numbers: np.ndarray) -> list[np.ndarray]:
        return np.split(numbers, np.cumsum([len(part.columns) for part in self.quantity.parts])[:-1], 1)

    def decode(self, numbers: np.ndarray, sheet: Sheet) -> kinds.Decoded:
        pieces = zip(self.quantity.parts, self.pieces(numbers), strict=True)
        decoded = [part._kind.decode(piece, sheet) for part, piece in pieces]
        faults = {row: cause for _, found in decoded for row, cause in found.items()}
        return np.hstack([points.reshape(len(numbers), -1) for points, _ in decoded]), faults

    def encode(self, points: np.ndarray, near: np.ndarray | None) -> np.ndarray:
        nears = [None] * len(self.quantity.parts) if near is None else self.pieces(near)
        pieces = zip(self.quantity.split(torch.tensor(points)), nears, strict=True)
        return np.hstack([part.numbers(piece, close) for (part, piece), close in pieces])


KINDS: dict[str, type[kinds.Numbers]] = {
    "numbers": kinds.Numbers,
    "dates": _Dates,
    "places": kinds.Places,
    "vectors": kinds.Vectors,
    "angles": kinds.Angles,
    "quaternions": kinds.Quaternions,
    "matrices": kinds.Matrices,
    "tensors": kinds.Tensors,
    "landmarks": kinds.Landmarks,
    "plain": Plain,
    "product": _Product,
}


@dataclass(frozen=True)
class Quantity:
    """Plain data, so that a model can store it: `Quantity(**asdict(q)) == q`, also by way of JSON.

    Attributes:
        kind: A key of `KINDS`.
        columns: The names in the table. Landmarks have one for each coordinate, whatever the file's layout.
        order: What each column is: latitude or longitude; w, x, y or z; xx, xy and so on. For landmarks it
            is the axes, and for dates dmy or mdy where that matters.
        unit: Of angles or of dates; or the name of a plain manifold.
        origin: The date that is time 0.
        signed: Whether angles are written within half a turn of 0, or from 0 to a whole turn.
        long: For a table with a row to each landmark, the columns of its label and of its coordinates.
        labels: The landmarks of such a table.
        parts: The factors of a product.
    """

    kind: str
    columns: tuple[str, ...]
    order: tuple[str, ...] = ()
    unit: str = ""
    origin: str = ""
    signed: bool = True
    long: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    parts: tuple["Quantity", ...] = ()

    def __post_init__(self) -> None:
        lists = {name: getattr(self, name) for name in ("columns", "order", "long", "labels", "parts")}
        if valid := all(isinstance(items, list | tuple) for items in lists.values()):
            with suppress(TypeError):  # Parts with other fields stay as they are, and are refused below.
                lists["parts"] = [Quantity(**p) if isinstance(p, Mapping) else p for p in self.parts]
            for name, items in lists.items():
                object.__setattr__(self, name, tuple(items))
            texts = (self.kind, self.unit, self.origin, *self.columns, *self.order, *self.long, *self.labels)
            valid = (
                all(isinstance(text, str) for text in texts)
                and all(isinstance(part, Quantity) for part in self.parts)
                and isinstance(self.signed, bool)
                and self.kind in KINDS
                and 0 < len(self.columns) == len(set(self.columns))
                and (self.kind in ("dates", "landmarks") or len(self.order) in (0, len(self.columns)))
                and (self.kind == "product" or not self.parts)
                and (not self.long or len(self.labels) * (len(self.long) - 1) == len(self.columns))
                and self._kind.is_valid()
            )
        if not valid:
            order = f" in the order {self.order}" if self.order else ""
            raise InputError(f"the columns {self.columns}{order} cannot be read as {self.kind}")

    @property
    def _kind(self) -> Any:
        return KINDS[self.kind](self)

    @property
    def factors(self) -> tuple["Quantity", ...]:
        """Anything but a product is its own only factor."""
        return self.parts or (self,)

    @property
    def is_flat(self) -> bool:
        return all(part.kind in ("numbers", "dates") for part in self.factors)

    def __str__(self) -> str:
        if self.parts:
            return "; ".join(map(str, self.parts))
        return f"{some(self.long[1:] or self.columns)} ({self._kind.describe()})"

    def manifold(self) -> Any:
        return self._kind.manifold()

    def split(self, points: Tensor) -> list[tuple["Quantity", Tensor]]:
        """Each factor with its share of the points."""
        parts = self.factors
        shapes = [part.manifold().shape for part in parts]
        pieces = points.reshape(len(points), -1).split([math.prod(shape) for shape in shapes], 1)
        return [(p, piece.reshape(-1, *shape)) for p, piece, shape in zip(parts, pieces, shapes, strict=True)]

    def examine(self, sheet: Sheet) -> tuple[Tensor, np.ndarray, Faults]:
        """The points, the numbers as typed, and the rows whose points are not to be used."""
        numbers = self._kind.numbers(sheet)
        gaps = np.isnan(numbers)
        with np.errstate(over="ignore", invalid="ignore"):
            points, faults = self._kind.decode(np.where(gaps, 1, numbers), sheet)
        for row in np.flatnonzero(gaps.any(1)).tolist():
            faults[row] = f"no value for {some([self.columns[k] for k in np.flatnonzero(gaps[row])])}"
        return torch.tensor(points), numbers, faults

    def read(self, table: Table | Sheet) -> Tensor:
        """N×shape in float64: a point to each row, or to each specimen of a long table of landmarks."""
        sheet = Sheet.of(table)
        if self.long and self.long[0] in sheet:
            sheet = widened(sheet, self.long)[0]
        if not len(sheet):
            raise InputError(f"{sheet.path}: there are no rows under the header")
        points, _, faults = self.examine(sheet)
        if faults:
            raise InputError(
                f"{sheet.path}: {len(faults)} of {len(sheet)} rows cannot be used:\n{sheet.listing(faults)}"
            )
        return points

    def numbers(self, points: Tensor, near: np.ndarray | None = None) -> np.ndarray:
        """N×columns, in the file's units and order.

        Args:
            near: Numbers as typed. They settle a quaternion's sign, an angle's whole turns, and the
                position, size and rotation of landmarks. Give a row to each point, or one for the start of a
                path, which then has no jumps.
        """
        return self._kind.encode(torch.as_tensor(points).detach().cpu().double().numpy(), near)

    def rates(self, point: Tensor, vectors: Tensor, near: np.ndarray) -> np.ndarray:
        """K×columns: how fast each number changes along each of K tangent vectors at one point."""
        manifold, near = self.manifold(), self.numbers(point[None], near).repeat(len(vectors), 0)
        if self.is_flat:
            return vectors.numpy()
        steps = 1e-5 / manifold.norm(point, vectors).clamp(min=1e-100)
        ahead, behind = (
            self.numbers(manifold.exp(point, manifold.scalar(sign * steps) * vectors), near)
            for sign in (1, -1)
        )
        return (ahead - behind) / (2 * steps[:, None].numpy())

    def cells(self, points: Tensor, near: np.ndarray | None = None) -> list[dict[str, Any]]:
        """A row to each point: `numbers` by column, with dates as dates."""
        rows = [dict(zip(self.columns, row, strict=True)) for row in self.numbers(points, near).tolist()]
        for part in self.factors:
            for row in rows if part.kind == "dates" else ():
                row.update(zip(part.columns, part._kind.texts(row[part.columns[0]]), strict=True))
        return rows
