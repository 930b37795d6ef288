import numpy as np
import pytest
from scipy.sparse import csr_array, diags_array

from shapezoo.geometry import sparse


@pytest.mark.parametrize("band", [0, 10**6], ids=["superlu", "banded"])
@pytest.mark.parametrize("shift", [0.1, -0.05], ids=["definite", "a negative pivot"])
def test_both_routes_agree_with_a_dense_solve(band, shift, monkeypatch):
    monkeypatch.setattr(sparse, "_BAND", band)
    rng = np.random.default_rng(0)
    order, values = rng.permutation(40), rng.normal(size=(40, 3))
    chain = diags_array([-1, 2 + shift, -1], offsets=[-1, 0, 1], shape=(40, 40)).toarray()[order][:, order]
    solve = sparse.factorised(csr_array(chain))
    assert np.allclose(solve(values), np.linalg.solve(chain, values))
    assert np.allclose(chain @ solve(values[:, 0]), values[:, 0])
