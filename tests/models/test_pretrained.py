import json
from pathlib import Path

import numpy as np
import pytest
from helpers import example, lumpy, pinned_outputs
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from shapezoo.datamodules import ShapeData
from shapezoo.geometry.proximity import surface_distance
from shapezoo.models import Dimon, ShapeEmbedding, SVarM, list_pretrained, list_recipes, load_pretrained
from shapezoo.models.catalogue import PRETRAINED
from shapezoo.models.registry import ARCHITECTURES

HERE = Path(__file__).parent


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def test_every_architecture_ships():
    assert {name.partition(".")[0] for name in list_pretrained()} == set(ARCHITECTURES)
    assert megabytes(PRETRAINED) < 20


@pytest.mark.parametrize("name", list_pretrained())
def test_each_has_a_recipe_a_card_and_pinned_outputs(name):
    model, card = load_pretrained(name), (PRETRAINED / name / "README.md").read_text("utf-8")
    assert name in list_recipes()
    assert megabytes(PRETRAINED / name) < 3
    assert all(model.about[key] in card for key in ("credit", "licence", "summary"))
    expected = json.loads((HERE / "pinned" / f"{name}.json").read_text())
    np.testing.assert_allclose(pinned_outputs(model), expected, atol=1e-3)


def test_the_digits_model_scores_what_its_card_says():
    model, data = load_pretrained("varigrad.digits"), ShapeData(name="digits")
    rows, shapes = data.parts["test"], [data.cohort.shape(row) for row in data.parts["test"]]
    accuracy = np.mean(np.array(model.predict(shapes), int) == data.cohort.targets.values[rows])
    assert accuracy == pytest.approx(model.about["scores"]["accuracy"], abs=0.003)
    assert np.mean(list(map(bool, model.warnings(shapes)))) < 0.03


def test_the_autoencoder_fits_a_mask_in_its_own_place(real_data):
    model = load_pretrained("varigrad-autoencoder.hippocampus")
    shape = model.shape(real_data / "public" / "hippocampus" / "hippocampus_001.nii.gz")
    shape = shape.with_points(shape.points.double() + 1e7)
    assert surface_distance(model.predict(shape)[0], shape) < 0.3


def test_embeddings_in_a_scikit_learn_pipeline():
    pipeline = make_pipeline(ShapeEmbedding("varifold-pairs.passiflora"), LogisticRegression())
    shapes, labels = [example("curve", k % 3) for k in range(18)], [k % 3 for k in range(18)]
    assert cross_val_score(pipeline, shapes, labels, cv=2).mean() == 1
    assert len(pipeline.fit(shapes, labels)[0].get_feature_names_out()) == pipeline[1].n_features_in_


@pytest.mark.parametrize("name", ["eells", "lddmm-net", "dimon", "operator"])
def test_other_families_of_format_1_still_open(name):
    folder = HERE / "format-1" / name
    expected = json.loads((folder / "outputs.json").read_text())
    np.testing.assert_allclose(pinned_outputs(load_pretrained(folder)), expected, atol=1e-3)


def test_an_operators_checkpoint_of_format_1_opens():
    folder = HERE / "format-1" / "dimon"
    expected = json.loads((folder / "outputs.json").read_text())
    model = Dimon.load_from_checkpoint(folder / "last.ckpt").model.eval()
    np.testing.assert_allclose(pinned_outputs(model), expected, atol=1e-3)


def test_files_of_format_1_still_open():
    """They stand for what users have stored, and are never to be written again."""
    folder = HERE / "format-1"
    expected = json.loads((folder / "outputs.json").read_text())
    for model in (load_pretrained(folder), SVarM.load_from_checkpoint(folder / "last.ckpt").model):
        np.testing.assert_allclose(pinned_outputs(model), expected, atol=1e-3)
        assert model.predict(lumpy("curve", 50))[0] in model.classes
