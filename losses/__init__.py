"""Losses between shapes, as modules over ragged batches."""

from ..geometry.varifold import ShapeBatch
from .clouds import MMDLoss, SinkhornLoss
from .varifold import VarifoldLoss

__all__ = ["MMDLoss", "ShapeBatch", "SinkhornLoss", "VarifoldLoss"]
