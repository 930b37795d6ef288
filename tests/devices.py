"""The device of tests/gpu. SHAPEZOO_TEST_DEVICE=cpu tries those tests themselves where there is no card."""

import os
from contextlib import contextmanager, nullcontext

import pytest
import torch
from torch.overrides import TorchFunctionMode

DEVICE = os.environ.get("SHAPEZOO_TEST_DEVICE", "cuda")
BACKENDS = ["triton", "keops", "dense"] if DEVICE == "cuda" else ["numba", "dense"]
cuda_only = pytest.mark.skipif(DEVICE != "cuda", reason="needs CUDA itself")


@contextmanager
def setting(change, value, default):
    change(value)
    try:
        yield
    finally:
        change(default)


def never_waiting():
    """Within it, whatever makes the host wait for the card is an error."""
    return setting(torch.cuda.set_sync_debug_mode, "error", "default") if DEVICE == "cuda" else nullcontext()


class SameDraws(TorchFunctionMode):
    """Random numbers come from the CPU's generator, so that they are the same on any device."""

    def __enter__(self):
        torch.manual_seed(0)
        return super().__enter__()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if getattr(function, "__name__", "") not in (
            "rand",
            "randn",
            "randint",
            "randint_like",
            "multinomial",
        ):
            return function(*args, **kwargs)
        device = kwargs.pop("device", None) or getattr(args[0], "device", "cpu")
        return function(*(arg.cpu() if torch.is_tensor(arg) else arg for arg in args), **kwargs).to(device)
