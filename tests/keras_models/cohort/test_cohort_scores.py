from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from keras_models.cohort import scores
from keras_models.cohort.cohort import Cohort, Record
from keras_models.cohort.splits import plan_splits


def cohort_of(people, labels, sides=None):
    classes = sorted(set(labels)) if isinstance(labels[0], str) else None
    rows = zip(people, labels, sides or [None] * len(labels), strict=True)
    records = [Record(n, f"p{person}", Path(f"{n}.nii"), *rest) for n, (person, *rest) in enumerate(rows)]
    return Cohort("y", classes, records)


@pytest.fixture
def few_resamples(monkeypatch):
    monkeypatch.setattr(scores, "_RESAMPLES", 300)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["classes", "numbers"])
def test_folds_test_each_person_once_and_are_stratified(kind, seed):
    rng = np.random.default_rng(seed)
    people = rng.permutation(np.repeat(np.arange(40), rng.integers(1, 5, 40)))
    labels = ["AD" if person < 10 else "CN" for person in people] if kind == "classes" else people * 1.5
    splits = plan_splits(cohort_of(people, labels), 5, seed)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(people)))
    for train, _, test, _ in splits:
        assert set(people[train]).isdisjoint(people[test]) and len(train) + len(test) == len(people)
        tested = np.unique(people[test])
        assert np.sum(tested < 10) == 2 if kind == "classes" else (tested // 5).tolist() == list(range(8))


def test_a_fixed_split_is_kept_unless_it_parts_a_person():
    sides = ["train"] * 4 + ["test"] * 2
    [split] = plan_splits(cohort_of(range(6), "ABABAB", sides), 5, 0)
    assert (sorted([*split.train, *split.validation]), split.test.tolist()) == ([0, 1, 2, 3], [4, 5])
    [split] = plan_splits(cohort_of(range(7), "ABABABA", [*sides, "validation"]), 5, 0)
    assert list(map(list, split)) == [[0, 1, 2, 3], [6], [4, 5], []]
    with pytest.raises(ValueError, match="puts p1 on both sides"):
        plan_splits(cohort_of([0, 1, 2, 3, 4, 1], "ABABAB", sides), 5, 0)


@pytest.mark.parametrize(
    ("cohort", "message"),
    [
        (cohort_of(range(6), "AAAAAA"), "nothing to learn"),
        (
            cohort_of([0, 1, 2, 3, 3, 3], "AAABBB"),
            "3 folds need at least 3 people of each class, but B has 1",
        ),
        (cohort_of([0, 1, 1], [1.0, 2.0, 3.0]), "at least 3 people, not 2"),
        (cohort_of(range(5), "AABBA", ["train"] * 4 + ["test"]), "The test needs .* B has 0"),
        (cohort_of(range(5), "AABBA", ["train"] * 3 + ["test"] * 2), "Training needs .* B has 1"),
        (cohort_of(range(4), "AABB", ["train"] * 4), "no usable row for the test"),
    ],
)
def test_too_small_a_cohort_is_refused(cohort, message):
    with pytest.raises(ValueError, match=message):
        plan_splits(cohort, 3, 0)


@pytest.mark.parametrize("classes", [2, 3])
def test_class_scores_equal_scikit_learns_with_a_weight_per_person(rng, few_resamples, classes):
    people = np.repeat(np.arange(30), rng.integers(1, 4, 30))
    targets, weights = people % classes, 1 / np.bincount(people)[people]
    outputs = (rng.normal(size=(len(people), classes)) + np.eye(classes)[targets]).round(1)  # With ties.
    found = scores.score(cohort_of(people, list(map(str, targets))), outputs)

    def mean_over_positives(measure):
        positives = [1] if classes == 2 else range(classes)
        return np.mean([measure(targets == each, each) for each in positives])

    predicted, by_person = outputs.argmax(axis=1), {"sample_weight": weights}
    expected = {
        "test_accuracy": metrics.accuracy_score(targets, predicted, **by_person),
        "test_balanced_accuracy": metrics.balanced_accuracy_score(targets, predicted, **by_person),
        "test_sensitivity": mean_over_positives(
            lambda y, c: metrics.recall_score(y, predicted == c, **by_person)
        ),
        "test_specificity": mean_over_positives(
            lambda y, c: metrics.recall_score(~y, predicted != c, **by_person)
        ),
        "test_auc": mean_over_positives(lambda y, c: metrics.roc_auc_score(y, outputs[:, c], **by_person)),
    }
    intervals = found.pop("intervals")
    assert found == pytest.approx(expected)
    assert all(low < found[name] < high for name, (low, high) in intervals.items())


def test_more_scans_of_the_same_people_change_neither_the_error_nor_its_interval(rng, few_resamples):
    ages, errors = rng.uniform(20, 80, 100), rng.normal(0, 5, 100)
    once, often = (
        scores.score(cohort_of(people, ages[people]), (ages + errors)[people, None])
        for people in (np.arange(100), np.repeat(np.arange(100), np.where(errors > 3, 9, 1)))
    )
    assert once["test_mae"] == pytest.approx(np.abs(errors).mean()) == often["test_mae"]
    assert once["intervals"]["test_mae"] == pytest.approx(often["intervals"]["test_mae"])
    normal = stats.norm.interval(0.95, once["test_mae"], stats.sem(np.abs(errors)))
    assert once["intervals"]["test_mae"] == pytest.approx(normal, abs=0.15)


def test_a_perfect_score_of_few_people_has_a_wide_interval(few_resamples):
    found = scores.score(cohort_of(range(8), "AAAAABBB"), np.eye(2)[[0] * 5 + [1] * 3])
    for name, people in (("test_accuracy", 8), ("test_specificity", 5), ("test_sensitivity", 3)):
        assert found["intervals"][name] == pytest.approx(
            list(stats.binomtest(people, people).proportion_ci())
        )


def test_scores_that_need_an_absent_class_are_none(few_resamples):
    records = cohort_of(range(4), "AAAA").records
    found = scores.score(Cohort("y", ["A", "B"], records), np.eye(2)[[0, 0, 0, 1]])
    assert (found["test_accuracy"], found["test_specificity"]) == (0.75, 0.75)
    assert found["test_sensitivity"] is found["test_auc"] is None
    found = scores.score(
        Cohort("y", list("ABC"), cohort_of(range(4), "AACC").records), np.eye(3)[[0, 0, 2, 2]]
    )
    assert found["test_auc"] == 1 and found["intervals"]["test_auc"] == pytest.approx([0.025**0.5, 1])
