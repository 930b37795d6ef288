"""A program may have made float64 torch's default, as importing geomstats does."""

import numpy as np
import pytest
import torch
from helpers import circle, lumpy, moved
from pytorch_lightning import Trainer

from shapezoo.datamodules import ShapeData
from shapezoo.datamodules.problems import PROBLEMS
from shapezoo.geometry import InputError
from shapezoo.geometry.elastic import Sobolev
from shapezoo.geometry.lddmm import register
from shapezoo.models import VarifoldPairs, list_pretrained, load_pretrained

QUIET = dict.fromkeys(
    ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
)


def under_both_defaults(function):
    found = []
    try:
        for dtype in (torch.float32, torch.float64):
            torch.set_default_dtype(dtype)
            found.append(function())
            assert torch.get_default_dtype() == dtype
    finally:
        torch.set_default_dtype(torch.float32)
    return found


@pytest.mark.parametrize("kind", ["curve", "surface"])
@pytest.mark.parametrize("match", [register, lambda a, b: Sobolev().match(a, b)], ids=["lddmm", "sobolev"])
def test_registration(match, kind):
    source, target = lumpy(kind, 80), moved(lumpy(kind, 90))
    single, double = under_both_defaults(lambda: match(source, target).warped.points)
    torch.testing.assert_close(single, double, atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", list_pretrained())
def test_pretrained_models(name):
    network = load_pretrained(name).network
    if network.family == "fields":
        inputs = [next(PROBLEMS[name.partition(".")[2]].drafts(np.random.default_rng(5), None)).mesh]
    elif network.family == "maps":
        inputs = torch.eye(3)
    else:
        inputs = [lumpy("curve" if network.intake.dim == 2 else "surface", count) for count in (60, 70, 80)]

    def predicted():
        model = load_pretrained(name)
        if network.family == "curves":
            return model.distances(inputs), *model.neighbours(inputs)
        found = model.predict(inputs)
        if network.family == "shapes":
            return model.embed(inputs)
        return found[0].point_fields if network.family == "fields" else found

    torch.testing.assert_close(*under_both_defaults(predicted), atol=1e-4, rtol=1e-4)


def test_a_fit_that_ends_or_fails():
    shapes, labels = [circle(40, lobes=3 + k % 2, depth=0.1 + k / 99) for k in range(12)], ["a", "b"] * 6

    def weights():
        module, trainer = VarifoldPairs(), Trainer(accelerator="cpu", max_steps=2, **QUIET)
        with pytest.raises(InputError):
            trainer.fit(VarifoldPairs(pretrained="none"), ShapeData.from_shapes(shapes, labels))
        Trainer(accelerator="cpu", max_steps=2, **QUIET).fit(module, ShapeData.from_shapes(shapes, labels))
        return module.export().state_dict()

    torch.testing.assert_close(*under_both_defaults(weights))
