"""Test scores that weight each person equally, with 95% confidence intervals from a bootstrap over people."""

import functools
from typing import Any

import numpy as np

from keras_models.cohort.cohort import Cohort
from keras_models.cohort.splits import head_counts
from keras_models.scores import accuracies, confusion

_RESAMPLES = 2000
_TAIL = 0.025
_PER_CLASS = "test_sensitivity", "test_specificity", "test_auc"


def score(cohort: Cohort, outputs: np.ndarray, seed: int = 0) -> dict[str, Any]:
    """Returns scores under names such as `test_auc`, and their `intervals` under the same names.

    A score that needs a class which the cohort lacks is `None`.

    Args:
        outputs: `[records, classes]` scores such as probabilities, or `[records, 1]` predicted numbers.
    """
    ranks = [np.unique(values, return_inverse=True)[1] for values in outputs.T]  # Sorted once, for every AUC.
    scorer = functools.partial(_weighted_scores, cohort.targets, outputs, ranks)
    people, weights = cohort.people, cohort.weights
    scores = scorer(weights)

    # A stratified bootstrap keeps every class present.
    strata = cohort.strata if cohort.classes else np.zeros(people.max() + 1)
    groups = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    rng, samples = np.random.default_rng(seed), []
    for _ in range(_RESAMPLES):
        drawn = np.concatenate([rng.choice(group, len(group)) for group in groups])
        samples.append(list(scorer(weights * np.bincount(drawn, minlength=len(strata))[people]).values()))
    intervals = dict(zip(scores, np.quantile(samples, [_TAIL, 1 - _TAIL], axis=0).T.tolist(), strict=True))
    if cohort.classes:
        intervals |= _clopper_pearson(scores, head_counts(cohort))
    return dict.fromkeys(_PER_CLASS if cohort.classes else ()) | scores | {"intervals": intervals}


def positive_classes(count: int) -> list[int]:
    """The second of two classes is positive. More classes are scored one-vs-rest, and macro-averaged."""
    return [1] if count == 2 else list(range(count))


def _weighted_scores(
    targets: np.ndarray, outputs: np.ndarray, ranks: list[np.ndarray], weights: np.ndarray
) -> dict[str, float]:
    if outputs.shape[1] == 1:
        return {"test_mae": float(np.average(np.abs(outputs[:, 0] - targets), weights=weights))}
    positives, table = positive_classes(outputs.shape[1]), confusion(targets, outputs, weights)
    right, actual, predicted = table.diagonal(), table.sum(axis=1), table.sum(axis=0)
    others = actual.sum() - actual
    per_class = (
        [right[n] / actual[n] for n in positives if actual[n]],
        [1 - (predicted[n] - right[n]) / others[n] for n in positives if others[n]],
        [_auc(ranks[n], targets == n, weights) for n in positives if actual[n] and others[n]],
    )
    scores = accuracies(table) | {n: np.mean(v) for n, v in zip(_PER_CLASS, per_class, strict=True) if v}
    return {name: round(float(value), 12) for name, value in scores.items()}


def _auc(ranks: np.ndarray, is_positive: np.ndarray, weights: np.ndarray) -> float:
    """The weighted area under the ROC curve, as the Mann-Whitney statistic. A tie counts half."""
    positive, negative = (np.bincount(ranks, weights * side) for side in (is_positive, ~is_positive))
    return positive @ (negative.cumsum() - negative / 2) / (positive.sum() * negative.sum())


def _clopper_pearson(scores: dict[str, float], counts: np.ndarray) -> dict[str, list[float]]:
    """Exact binomial intervals for scores of 0 or 1, whose bootstrap interval would have no width."""
    sizes = {"test_accuracy": counts.sum()}
    if len(counts) == 2:
        sizes |= {"test_specificity": counts[0], "test_sensitivity": counts[1]}
    bounds = {name: float(_TAIL ** (1 / sizes.get(name, counts[counts > 0].min()))) for name in scores}
    return {
        name: [bounds[name], 1.0] if value else [0.0, 1 - bounds[name]]
        for name, value in scores.items()
        if value in (0, 1)
    }
