"""The contours of scikit-learn's handwritten digits."""

import numpy as np
from scipy.ndimage import zoom
from sklearn.datasets import load_digits

from ...geometry import outline_from_image
from . import PublicSet


def load() -> PublicSet:
    digits = load_digits()
    # Eight pixels a side make jagged contours. Interpolation keeps more of what the grey levels say.
    images = (
        zoom(np.pad(image, 1), 4, order=3, grid_mode=True, mode="grid-constant") for image in digits.images
    )
    shapes = [outline_from_image(image, level=6.0) for image in images]
    return PublicSet(shapes, columns={"digit": digits.target.astype(str)})
