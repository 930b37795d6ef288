import pytest
import torch
from devices import DEVICE


@pytest.fixture(scope="session", autouse=True)
def device():
    if DEVICE == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
