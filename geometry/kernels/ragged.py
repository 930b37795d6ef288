"""Batches whose items are runs of rows. Their sizes stay on the host, so a GPU is never asked for them."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, groupby

import torch
from torch import Tensor

from .problem import Sizes

LARGE = 1400  # points on one side of an item, below which no path in linear time pays


def runs(x_sizes: Sizes, y_sizes: Sizes) -> Iterator[tuple[slice, slice, Sizes, Sizes]]:
    """The rows, columns and sizes of each large item on its own, and of the small ones between, together."""
    row = column = 0
    for _, items in groupby(
        enumerate(zip(x_sizes, y_sizes, strict=True)), lambda item: item[0] if max(item[1]) >= LARGE else None
    ):
        rows, columns = zip(*(sizes for _, sizes in items), strict=True)
        yield (
            slice(row, row := row + sum(rows)),
            slice(column, column := column + sum(columns)),
            rows,
            columns,
        )


@lru_cache(maxsize=16)
def _items(sizes: Sizes, device: torch.device) -> tuple[Tensor, Tensor]:
    """The item of each row, and the size of each item."""
    with torch.inference_mode(False):  # what is cached in validation must also serve in training
        counts = torch.tensor(sizes, device="cpu").to(device, non_blocking=True)
        return torch.repeat_interleave(counts, output_size=sum(sizes)), counts


@lru_cache(maxsize=16)
def bounds(sizes: Sizes, device: torch.device) -> Tensor:
    """The first row of each item, and then the number of rows."""
    with torch.inference_mode(False):
        return torch.tensor([0, *accumulate(sizes)], device="cpu").to(device, non_blocking=True)


def per_row(values: Tensor, sizes: Sizes) -> Tensor:
    """B×K values, one row for each item, as something that broadcasts against the items' rows."""
    return values if len(sizes) == 1 else values.index_select(0, _items(sizes, values.device)[0])


def item_sums(values: Tensor, sizes: Sizes) -> Tensor:
    """Add up the rows of N×K values into B×K."""
    if len(sizes) == 1:
        return values.sum(0, keepdim=True)
    return _add_rows(values, sizes)


def item_means(values: Tensor, sizes: Sizes) -> Tensor:
    """Average the rows of N×K values into B×K. An empty item gives 0."""
    counts = max(sizes[0], 1) if len(sizes) == 1 else _items(sizes, values.device)[1].clamp(min=1)[:, None]
    return item_sums(values, sizes) / counts


def item_totals(values: Tensor, sizes: Sizes) -> Tensor:
    """Add up all of each item's N×K values into B numbers, in float64 where the device has it."""
    dtype = values.dtype if values.is_mps else torch.float64
    if len(sizes) == 1:
        return values.sum(dtype=dtype).view(1)
    first, *others = values.to(dtype).unbind(1)  # torch is slow to sum over so short a dimension
    return _add_rows(sum(others, first), sizes)


def _add_rows(values: Tensor, sizes: Sizes) -> Tensor:
    # On CUDA `index_add` rounds differently each time. `segment_reduce` has no second derivative.
    if values.is_cuda and not values.requires_grad:
        return torch.segment_reduce(values, "sum", offsets=bounds(sizes, values.device), unsafe=True)
    totals = values.new_zeros(len(sizes), *values.shape[1:])
    return totals.index_add(0, _items(sizes, values.device)[0], values)
