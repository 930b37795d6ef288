import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from shapezoo.models.baselines import ShrunkLDA


@pytest.mark.parametrize(("rows", "width", "classes"), [(30, 80, 2), (200, 6, 4)])
def test_the_discriminant_is_that_of_scikit_learn(rows, width, classes):
    rng = np.random.default_rng(0)
    y = 3 * rng.integers(classes + 1, size=rows).clip(1)  # of unequal sizes
    x, new = (rng.normal(size=(n, width)) * np.linspace(0.2, 2, width) for n in (rows, 500))
    expected = LinearDiscriminantAnalysis("lsqr", shrinkage=0.1).fit(x, y).predict(new)
    assert len(set(expected)) > 1
    assert (ShrunkLDA().fit(x, y).predict(new) == expected).all()
