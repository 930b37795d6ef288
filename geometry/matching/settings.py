"""The settings that mean the same under any metric."""

import math
from typing import Literal

import torch
from torch import Tensor

from ..errors import InputError
from .data import Marks
from .rigid import best_pose

Align = bool | Literal["shift", "mirror"]


def check_settings(align: Align, **positive: float | None) -> None:
    if align not in (True, False, "shift", "mirror"):
        raise InputError(f'align must be True, False, "shift" or "mirror", not {align!r}')
    for name, value in positive.items():
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{name} must be positive and finite, not {value}")


def allowed_pose(source: Marks, target: Marks, align: Align) -> tuple[Tensor, Tensor, bool]:
    """The rotation, where the source's centre goes, and whether the target is mirrored."""
    target.check_matches(source)
    if align in (False, "shift"):
        if not align and (gap := (target.centre - source.centre).norm() / source.radius) > 20:
            raise InputError(f"the target lies {gap:.3g} radii from the source: let them be aligned")
        return torch.eye(len(source.centre)).double(), (target if align else source).centre, False
    rotation, reflection = best_pose(source, target)
    turn = reflection if align == "mirror" and reflection is not None else rotation
    return turn, target.centre, reflection is not None
