import numpy as np
import pytest
from helpers import circle

from shapezoo.datamodules import ShapeData
from shapezoo.geometry import InputError

SHAPES = [circle(5, 1 + k) for k in range(200)]
LABELS = np.array(["a"] * 140 + ["b"] * 60)
GROUPS = np.arange(200) // 4


def assert_apart(parts, groups):
    sides = [set(groups[rows]) for rows in parts.values()]
    assert sum(map(len, sides)) == len(set.union(*sides))


def test_seeded_stratified_and_by_group():
    first, again, other = (
        ShapeData.from_shapes(SHAPES, LABELS, GROUPS, seed=seed).parts for seed in (0, 0, 1)
    )
    assert sorted(np.concatenate(list(first.values()))) == list(range(200))
    assert_apart(first, GROUPS)
    assert np.unique(LABELS[first["test"]], return_counts=True)[1].tolist() == [28, 12]
    assert first["test"].tolist() == again["test"].tolist() != other["test"].tolist()


def test_quantities_are_spread_over_the_parts():
    values = np.arange(200.0)
    test = ShapeData.from_shapes(SHAPES, values).parts["test"]
    assert np.bincount(test // 20).tolist() == [4] * 10


def test_copies_of_a_shape_stay_together():
    parts = ShapeData.from_shapes(SHAPES[:50] * 2, ["a", "b"] * 50).parts
    assert_apart(parts, np.arange(100) % 50)


def test_every_class_is_trained_on():
    labels = np.array(["a"] * 20 + list("bcdefghij"))
    assert set(labels[ShapeData.from_shapes(SHAPES[:29], labels).parts["train"]]) == set(labels)


def test_a_given_split_stands_unless_it_parts_a_group():
    splits = np.where(GROUPS % 5 == 0, "test", "train")
    data = ShapeData.from_shapes(SHAPES, LABELS, GROUPS, splits)
    assert data.parts["test"].tolist() == np.flatnonzero(splits == "test").tolist()
    assert_apart(data.parts, GROUPS)
    tested = np.concatenate([fold.parts["test"] for fold in data.folds(4)])
    assert sorted(tested) == np.flatnonzero(splits == "train").tolist()
    splits[0] = "train"
    with pytest.raises(InputError, match="two sides of the given split, which would flatter the model: '0'"):
        ShapeData.from_shapes(SHAPES, LABELS, GROUPS, splits).train_dataloader()


def test_folds_test_each_shape_once():
    folds = [fold.parts for fold in ShapeData.from_shapes(SHAPES, LABELS, GROUPS).folds(5)]
    assert sorted(np.concatenate([parts["test"] for parts in folds])) == list(range(200))
    for parts in folds:
        assert_apart(parts, GROUPS)


def test_too_few_shapes():
    with pytest.raises(InputError, match="too few cases"):
        ShapeData.from_shapes(SHAPES[:2], ["a", "b"]).train_dataloader()


def test_a_large_group_does_not_swamp_the_test_part_and_the_seed_counts():
    groups = np.repeat(np.arange(12), [60, 20, *[2] * 10])
    assert len(ShapeData.from_shapes(SHAPES[:100], groups=groups).parts["test"]) == pytest.approx(
        20, rel=0.25
    )
    groups = np.repeat(np.arange(19), np.arange(1, 20))
    tests = {
        tuple(ShapeData.from_shapes(SHAPES[:190], groups=groups, seed=seed).parts["test"])
        for seed in range(3)
    }
    assert len(tests) == 3


def test_a_copy_of_a_given_test_shape_is_not_trained_on():
    parts = ShapeData.from_shapes([*SHAPES[:20], SHAPES[0]], splits=["train"] * 20 + ["test"]).parts
    assert sorted(np.concatenate(list(parts.values()))) == list(range(1, 21))


def test_a_new_shape_of_a_training_group_is_not_tested():
    data = ShapeData.from_shapes(SHAPES[:3], ["a"] * 3, ["ann", "ann", "bo"])
    data.judge_with(["b", "a"], {data.cohort.keys[0]: "train"}, {"ann": "train"})
    assert (data.parts["test"].tolist(), data.cohort.targets.values.tolist()) == ([2], [1, 1, 1])
