"""Users' folders and tables, and the public data sets, as Lightning data modules."""

from .shapes import ShapeData

__all__ = ["ShapeData"]
