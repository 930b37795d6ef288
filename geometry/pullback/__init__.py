"""Fields on many meshes, carried to one reference mesh and back."""

from .domain import Domain
from .fields import Case, FieldIntake
from .reference import Placement, Reference
from .transfer import Pulled, Transfer

__all__ = ["Case", "Domain", "FieldIntake", "Placement", "Pulled", "Reference", "Transfer"]
