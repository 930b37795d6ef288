"""The second-order Sobolev metric on curves and triangle surfaces."""

from .space import Sobolev

__all__ = ["Sobolev"]
