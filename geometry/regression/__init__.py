"""Classical regression with values on a manifold."""

from .polynomial import Polynomial, fit_polynomial
from .significance import PermutationTest, permutation_test
from .spline import Spline, fit_spline

__all__ = ["PermutationTest", "Polynomial", "Spline", "fit_polynomial", "fit_spline", "permutation_test"]
