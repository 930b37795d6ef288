"""Left ventricles, from their principal components."""

import numpy as np
from scipy.io import loadmat

from ...geometry import Shape
from . import PublicSet, fetch


def load() -> PublicSet:
    """The inner and outer walls at the end of diastole, with the scores of the first modes as quantities."""
    folder = fetch("ventricles")
    modes = loadmat(folder / "PCA_ED.mat", simplify_cells=True)["PCA_ED"]
    faces = loadmat(folder / "SurfaceFaces.mat", simplify_cells=True)["Face"]
    points = (modes["MEAN"] + modes["SCORE"] @ modes["COEFF"].T).reshape(len(modes["SCORE"]), -1, 3)
    # The grid repeats its seam and its apex.
    _, kept, welded = np.unique(
        modes["MEAN"].reshape(-1, 3).round(4), axis=0, return_index=True, return_inverse=True
    )
    cells = welded.ravel()[np.vstack([faces["Endo"], faces["Epi"]]).astype(int) - 1]
    cells = cells[(cells != np.roll(cells, 1, 1)).all(1)]
    mean = Shape(points[0, kept], cells)
    columns = {f"mode_{k + 1}": scores for k, scores in enumerate(modes["SCORE"].T)}
    return PublicSet([mean.with_points(each) for each in points[:, kept]], columns=columns)
