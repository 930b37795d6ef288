import pytest
import torch
from devices import DEVICE, SameDraws, never_waiting
from geometry_cases import GEOMETRY, waits, with_gradient
from helpers import circle
from kernel_checks import error

from shapezoo.geometry.lddmm import register


def moved(tensors, device, dtype):
    return [tensor.to(device, dtype if tensor.is_floating_point() else None) for tensor in tensors]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.float64, 1e-8)])
@pytest.mark.parametrize("name", GEOMETRY)
def test_matches_the_cpu(name, dtype, tolerance):
    function, tensors = GEOMETRY[name]()
    with SameDraws():
        truths = with_gradient(function, *moved(tensors, "cpu", torch.float64))
    with SameDraws():
        results = with_gradient(function, *moved(tensors, DEVICE, dtype))
    for result, truth in zip(results, truths, strict=True):
        assert (result.device.type, result.dtype) == (DEVICE, dtype)
        assert error(result.cpu(), truth) < tolerance


@pytest.mark.parametrize("name", GEOMETRY)
def test_no_trips_to_the_host_and_no_half_precision(name):
    function, tensors = GEOMETRY[name]()
    tensors = moved(tensors, DEVICE, torch.float32)
    torch.manual_seed(0)
    truths = with_gradient(function, *tensors)
    torch.manual_seed(0)
    with torch.autocast(DEVICE, torch.bfloat16):
        results = with_gradient(function, *tensors)
    assert max(map(error, results, truths)) < 1e-5
    if not waits(name):
        with never_waiting():
            with_gradient(function, *tensors)


def test_a_registration_comes_back_on_the_shapes_device():
    shapes = [circle(40, lobes=lobes).to(torch.float32) for lobes in (2, 3)]
    truth, match = register(*shapes), register(*(shape.to(DEVICE) for shape in shapes))
    for result in (match.warped.points, match.momenta, match.inverse(match.warped.points)):
        assert result.device.type == DEVICE
    assert error(match.warped.points.cpu(), truth.warped.points) < 1e-4
