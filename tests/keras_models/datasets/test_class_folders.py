"""Labels, groups and splits from folder names. No file is read."""

from pathlib import Path

import numpy as np
import pytest

from keras_models.datasets.class_folders import class_folders
from keras_models.datasets.holdout import describe, hold_out


def layout(*folders, count=1):
    return class_folders([Path("/data", each, f"{n}.x") for each in folders for n in range(count)], "/data")


def split(data, contents=None, seed=0, **options):
    return hold_out(data, range(len(data.files)) if contents is None else contents, seed, **options)


@pytest.mark.parametrize("pattern", ["{side}/{name}", "{name}/{side}", "all/{side}/{side}/{name}/p{side}"])
@pytest.mark.parametrize(
    "sides",
    [
        ("train", "val", "test"),
        ("training_set", "validation_set", "test_set"),
        ("Training", "VALID", "Testing"),
        ("TrainSet", "devset", "Test Images"),
        ("seg_train", "seg_val", "seg_test"),
        ("trn", "val", "tst"),
        ("train2017", "val2017", "test2017"),
        ("1-train", "2-eval", "3-holdout"),
    ],
)
def test_split_folders_are_no_classes(pattern, sides):
    data = layout(*(pattern.format(side=side, name=name) for side in sides for name in ("cat", "dog")))
    assert data.classes == ["cat", "dog"] and data.labels.tolist() == [0, 1] * 3
    assert [rows.tolist() for rows in split(data)] == [[0, 1], [2, 3], [4, 5], []]


@pytest.mark.parametrize(
    ("folders", "classes", "sides"),
    [
        ("car train", "car train", None),
        ("control test", "control test", None),
        ("invalid valid", "invalid valid", None),
        ("bullet_train test_tube", "bullet_train test_tube", None),
        ("train/a train/b", "a b", None),
        ("train/a train/b test", "a b", None),
        (". wrapper/a wrapper/b", "a b", None),
        ("train/car train/train test/car test/train", "car train", "train train test test"),
        ("train/A train/B test/a test/b single_prediction", "A B", "train train test test"),
        ("train_a train_b test_a test_b", "a b", "train train test test"),
        ("train/a train/b test1/a test2/b", "a b", "train train test test"),
    ],
)
def test_layouts(folders, classes, sides):
    data = layout(*folders.split())
    assert data.classes == classes.split() and data.sides == (sides and sides.split())


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ("a", "at least 2 classes"),
        ("training_set test_set", "at least 2 classes"),
        ("val/a val/b test/a test/b", "no training folder"),
        ("train/a train/b test/a test/c", "class c of /data/test/c has no training folder"),
        ("a/train a/test b/train b/test c", "/data/c are on no side"),
        ("train_big/a train_big/b test_new/a test_new/b", "folder test_new .* may be a class or one side"),
        ("a b test/a test/b", "folder test .* may be a class or one side"),
        ("train/a train/b other/a other/b", "folder train .* may be a class or one side"),
    ],
)
def test_an_unclear_layout_is_refused(folders, message):
    with pytest.raises(ValueError, match=message):
        layout(*folders.split())


def test_without_a_test_folder_the_validation_folder_is_the_test():
    holdout = split(layout("train/a", "train/b", "val/a", "val/b"))
    assert holdout.test.tolist() == [2, 3] and not len(holdout.validation)


def test_a_drawn_split_is_seeded_and_stratified():
    data = class_folders([Path(f"/data/{'a' if n < 2 else 'b'}/{n}.x") for n in range(42)], "/data")
    holdout = split(data)
    assert sorted(np.concatenate(holdout)) == list(range(42))
    assert np.bincount(data.labels[holdout.test]).tolist() == [1, 8]
    assert list(split(data).test) == list(holdout.test) != list(split(data, seed=1).test)
    assert describe(data, holdout).split()[-8:] == ["a", "1", "0", "1", "b", "29", "3", "8"]


@pytest.mark.parametrize("seed", range(5))
def test_people_and_duplicates_stay_on_one_side(seed):
    folders = [f"sick/p{n}/visit{visit}" for n in range(8) for visit in (1, 2)]
    data = layout(*folders, *(f"well/P{n}" for n in range(4, 14)), count=2)
    people = np.array([file.parts[3].lower() for file in data.files])
    contents = np.arange(len(people))
    contents[0] = contents[-1]
    holdout = split(data, contents, seed)
    assert sum(map(len, holdout[:3])) == len(people)
    for keys in (people, contents):
        assert sum(len(set(keys[rows])) for rows in holdout) == len(set(keys))


@pytest.mark.parametrize("folders", [("a/images", "b/Images"), ("a/a", "b/b"), ("a/png", "b/png")])
def test_a_container_is_no_group(folders):
    assert len(split(layout(*folders, count=5)).test) == 2


def test_a_blank_slice_joins_no_people_and_is_not_scored():
    data = layout(*(f"{name}/{name}{n}" for name in "ab" for n in range(5)), count=2)
    holdout = split(data, [row if row % 2 else "black" for row in range(20)], blank={"black"})
    assert (
        sorted([*holdout.validation, *holdout.test]) == list(holdout.unscored + 1) and len(holdout.test) == 2
    )


def test_a_given_split_does_not_score_what_was_trained_on():
    data = layout("train/a/p1", "train/b", "test/a/p1", "test/a/p2", "test/b", count=2)
    holdout = split(data, [0, 1, 2, 3, 4, 5, 6, 7, 8, 0])
    assert holdout.test.tolist() == [6, 7, 8] and holdout.unscored.tolist() == [4, 5, 9]
    assert "such as test/a/p1/0.x" in describe(data, holdout)


@pytest.mark.parametrize(
    ("folders", "contents", "message"),
    [
        ("a/p1 b/p2 b/p3", range(6), "class a cannot be split.*a/p1/0.x"),
        ("a/p1 b/p1", range(4), "class a cannot be split"),
        ("a b", [0, 1, 2, 2], "class b cannot be split"),
        ("a/p1 a/p2 b", [0, 1, 1, 2, 3, 4], "class a cannot be split"),
        ("train/a train/b test/a", range(6), "class b has no independent test file"),
        ("train/a train/b test/a test/b", [0, 1, 2, 3, 4, 5, 2, 3], "test/b/0.x is a duplicate of train/b/0"),
    ],
)
def test_a_class_without_an_honest_split_is_named(folders, contents, message):
    with pytest.raises(ValueError, match=message):
        split(layout(*folders.split(), count=2), contents)


@pytest.mark.parametrize(
    ("source", "folders", "labels"),
    [
        ("/data", "Cat", "Cat"),
        ("/data", "cat/ann cat/bob", "cat cat"),
        ("/data", "train/dog test/dog", "dog dog"),
        ("/data/cat", ".", "cat"),
        ("/cat", "cat dog", "cat dog"),
        ("/cat/data", "fox wolf", "fox wolf"),
        ("/data", "cat fox", "cat fox"),
        ("/data", "val/cat val/dog test/cat", "cat dog cat"),
    ],
)
def test_files_to_score_may_lack_classes_and_a_training_folder(source, folders, labels):
    data = class_folders([Path(source, each, "0.x") for each in folders.split()], source, ["cat", "dog"])
    assert [data.classes[label] for label in data.labels] == labels.split()
