import numpy as np
import pytest

from shapezoo.geometry import InputError
from shapezoo.geometry.pointcloud import SampledManifold


def sphere(count):
    points = np.random.default_rng(0).normal(size=(count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def test_symmetric_kernels_on_a_circle():
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 500)
    values, _ = SampledManifold(np.c_[np.cos(angles), np.sin(angles)]).spectrum(5, method="symmetric_rbf")
    np.testing.assert_allclose(values, [0, 1, 1, 4, 4], atol=0.01)


def test_repeats_that_differ_by_their_rounding():
    points = np.tile(sphere(400), (5, 1)) + 1e-6 * np.random.default_rng(1).normal(size=(2000, 3))
    values, _ = SampledManifold(points, dimension=2.0).spectrum(5)
    np.testing.assert_allclose(values, [0, 2, 2, 2, 6], atol=0.02)


@pytest.mark.parametrize("width", [0.01, 3])
def test_a_width_that_diffusion_maps_cannot_use(width):
    with pytest.raises(InputError, match="need a width from"):
        SampledManifold(sphere(600)).spectrum(3, method="diffusion_maps", width=width)


def test_symmetric_kernels_are_refused_on_a_strip_that_they_cannot_span():
    strip = np.random.default_rng(0).random((1000, 2)) * [10, 1]
    with pytest.raises(InputError, match="spurious"):
        SampledManifold(strip).spectrum(3, method="symmetric_rbf")
