"""Batches whose items are runs of rows. Their sizes stay on the host, so a GPU is never asked for them."""

from functools import lru_cache

import torch
from torch import Tensor

from .problem import Sizes


@lru_cache(maxsize=16)
def _items(sizes: Sizes, device: torch.device) -> tuple[Tensor, Tensor]:
    """The item of each row, and the size of each item."""
    with torch.inference_mode(False):  # what is cached in validation must also serve in training
        counts = torch.tensor(sizes).to(device, non_blocking=True)
        return torch.repeat_interleave(counts, output_size=sum(sizes)), counts


def per_row(values: Tensor, sizes: Sizes) -> Tensor:
    """B×K values, one row for each item, as something that broadcasts against the items' rows."""
    return values if len(sizes) == 1 else values.index_select(0, _items(sizes, values.device)[0])


def item_sums(values: Tensor, sizes: Sizes) -> Tensor:
    """Add up the rows of N×K values into B×K."""
    if len(sizes) == 1:
        return values.sum(0, keepdim=True)
    return values.new_zeros(len(sizes), values.shape[1]).index_add(0, _items(sizes, values.device)[0], values)


def item_means(values: Tensor, sizes: Sizes) -> Tensor:
    """Average the rows of N×K values into B×K. An empty item gives 0."""
    counts = max(sizes[0], 1) if len(sizes) == 1 else _items(sizes, values.device)[1].clamp(min=1)[:, None]
    return item_sums(values, sizes) / counts


def item_totals(values: Tensor, sizes: Sizes) -> Tensor:
    """Add up all of each item's N×K values into B numbers, in float64 where the device has it."""
    dtype = values.dtype if values.is_mps else torch.float64
    if len(sizes) == 1:
        return values.sum(dtype=dtype).view(1)
    rows = values.sum(1, dtype=dtype)
    return rows.new_zeros(len(sizes)).index_add(0, _items(sizes, values.device)[0], rows)
