"""Divisions of a cohort's records into training and test rows that never part a person's scans."""

from typing import NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedKFold

from keras_models.cohort.cohort import Cohort
from keras_models.cohort.sheet import listing

_FEWEST_TO_TRAIN = 2  # People of each class. With fewer, the linear model cannot choose its penalty.


class Split(NamedTuple):
    train: np.ndarray
    test: np.ndarray


def plan_splits(cohort: Cohort, folds: int, seed: int) -> list[Split]:
    """The table's fixed split if it has one, and else `folds` folds. Too small a cohort is an error."""
    labels = {record.label for record in cohort.records}
    if len(cohort.classes or labels) < 2:
        raise ValueError(f"There is nothing to learn: every scan's {cohort.label} is {listing(labels)}.")
    if cohort.records[0].is_test is None:
        _require(cohort, folds, f"{folds} folds need")
        splits = stratified_folds(cohort, folds, seed)
    else:
        splits = [_fixed_split(cohort)]
        _require(cohort.take(splits[0].test), 1, "The test needs")
    for split in splits:
        _require(cohort.take(split.train), _FEWEST_TO_TRAIN, "Training needs")
    return splits


def stratified_folds(cohort: Cohort, folds: int, seed: int) -> list[Split]:
    """Each person is tested once. The folds have like shares of each class, or of each range of numbers."""
    people, strata = cohort.people, cohort.strata
    if not cohort.classes:  # Ranges of at least `folds` people each.
        ranks = strata.argsort(kind="stable").argsort()
        strata = ranks * (len(ranks) // folds) // len(ranks)
    splitter = StratifiedKFold(folds, shuffle=True, random_state=seed)
    return [_split(np.isin(people, tested)) for _, tested in splitter.split(strata, strata)]


def head_counts(cohort: Cohort) -> np.ndarray:
    """The number of people in each class, or for regression in all."""
    if cohort.classes:
        return np.bincount(cohort.strata, minlength=len(cohort.classes))
    return np.array([len(cohort.strata)])


def _fixed_split(cohort: Cohort) -> Split:
    trained, tested = ({each.person for each in cohort.records if each.is_test == side} for side in (0, 1))
    if trained & tested:
        raise ValueError(
            f"The split puts {listing(sorted(trained & tested))} on both sides, which would inflate the "
            "scores. All scans of a person must be train, or all test."
        )
    if not (trained and tested):
        raise ValueError(f"The split has no usable row for {'the test' if trained else 'training'}.")
    return _split(np.array([record.is_test for record in cohort.records]))


def _split(is_test: np.ndarray) -> Split:
    return Split(np.flatnonzero(~is_test), np.flatnonzero(is_test))


def _require(cohort: Cohort, fewest: int, demand: str) -> None:
    counts = head_counts(cohort)
    if counts.min() < fewest:
        people = "person" if fewest == 1 else "people"
        whose = f" of each class, but {cohort.classes[counts.argmin()]} has" if cohort.classes else ", not"
        advice = " --classes leaves a class out." if len(counts) > 2 else ""
        raise ValueError(f"{demand} at least {fewest} {people}{whose} {counts.min()}.{advice}")
