"""Statistics on any Riemannian space: each method is written once, against `Space`."""

from .means import Mean, frechet_mean
from .pca import TangentPCA, tangent_pca
from .permutations import shuffles
from .space import Space

__all__ = ["Mean", "Space", "TangentPCA", "frechet_mean", "shuffles", "tangent_pca"]
