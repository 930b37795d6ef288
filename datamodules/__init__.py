"""Users' folders and tables, and the public data sets, as Lightning data modules.

They are imported at first use, so that the readers beside them do not wait for Lightning.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .curves import CurveData
    from .fields import FieldData
    from .shapes import ShapeData
    from .tables import TableData

_HOMES = {"CurveData": ".curves", "FieldData": ".fields", "ShapeData": ".shapes", "TableData": ".tables"}

__all__ = ["CurveData", "FieldData", "ShapeData", "TableData"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
