"""Few numbers for many: principal components and standard scores."""

import torch
from torch import Tensor, nn


def principal(rows: Tensor, most: int, tolerance: float = 1e-4) -> tuple[Tensor, Tensor]:
    """Orthonormal rows that span B×N `rows` best, and the root mean square along each.

    There is at least one, and none with less than `tolerance` of the whole.
    """
    count = min(most + 24, *rows.shape)
    sketch = torch.randn(count, len(rows), generator=torch.Generator().manual_seed(0)).to(rows) @ rows
    for _ in range(2):
        sketch = torch.linalg.qr(rows @ torch.linalg.qr(sketch.T).Q).Q.T @ rows
    _, values, modes = torch.linalg.svd(sketch, full_matrices=False)
    kept = int((values > tolerance * values.norm()).sum().clamp(1, most))
    return modes[:kept].contiguous(), values[:kept] / len(rows) ** 0.5


class Scores(nn.Module):
    """Standard scores, in single precision. The mean is taken away in double, so no offset costs digits."""

    mean: Tensor
    unit: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.empty(0, dtype=torch.float64))
        self.register_buffer("unit", torch.empty(0, dtype=torch.float64))

    def fit(self, values: Tensor, widths: list[int] | None = None, centred: bool = True) -> None:
        """Along the last axis. The components of a field, which has one of the `widths`, share their unit."""
        rows = values.flatten(0, -2).double()
        self.mean = rows.mean(0) * centred
        squares = (rows - self.mean).square_().mean(0)
        for part in squares.split(widths) if widths else ():
            part[:] = part.mean()
        self.unit = torch.where(
            squares > 1e-24 * self.mean**2, squares.sqrt(), self.mean.abs() + (self.mean == 0)
        )

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean).div_(self.unit).float()

    def undone(self, scores: Tensor) -> Tensor:
        """In place, unless the mean is so large that it needs double precision."""
        if (self.mean.abs() > 16 * self.unit).any():
            scores = scores.double()
        return scores.mul_(self.unit.to(scores)).add_(self.mean.to(scores))


class Components(nn.Module):
    """The principal components of rows about a centre, with a weight on each column.

    Attributes:
        sizes: The root mean square of each component over the training cases.
    """

    centre: Tensor
    modes: Tensor
    roots: Tensor
    sizes: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("centre", "roots", "sizes"):
            self.register_buffer(name, torch.empty(0))
        self.register_buffer("modes", torch.empty(0, dtype=torch.float16))

    def fit(self, rows: Tensor, weights: Tensor, most: int, centred: bool = True) -> None:
        """From B×N×C values, with N weights. Values that are all alike get no components."""
        self.roots = weights.sqrt().repeat_interleave(rows.shape[2])
        self.centre = rows.flatten(1).mean(0) * centred
        size, offsets = (rows.flatten(1) * self.roots).norm(), self._offsets(rows)
        modes, self.sizes = offsets[:0], offsets[0, :0]
        if offsets.norm() > 1e-5 * size:
            modes, self.sizes = principal(offsets, most, 3e-4)
        self.modes = modes.half()  # they are most of a model's file, and need only be the same each time

    def _offsets(self, rows: Tensor) -> Tensor:
        return (rows.flatten(1) - self.centre).mul_(self.roots)

    def forward(self, rows: Tensor) -> Tensor:
        return self._offsets(rows) @ self.modes.float().T

    def fields(self) -> Tensor:
        """What one unit of each component adds to the values."""
        return self.modes / self.roots

    def distances(self, rows: Tensor) -> Tensor:
        """B×2: how far out each row lies along the components, and how far it lies off them."""
        codes, offsets = self(rows), (rows.flatten(1) - self.centre)
        outside = ((offsets - codes @ self.fields()) * self.roots).norm(dim=1)
        return torch.stack([(codes / (self.sizes + 0.02 * self.sizes.norm())).norm(dim=1), outside], 1)
