"""Losses between shapes, as modules over ragged batches."""

from .clouds import MMDLoss, SinkhornLoss
from .varifold import VarifoldLoss

__all__ = ["MMDLoss", "SinkhornLoss", "VarifoldLoss"]
