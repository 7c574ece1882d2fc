"""What a run on brain scans reports: scores beside the linear control's, predictions and plots."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.metrics import roc_curve

from keras_models.cohort.cohort import Cohort
from keras_models.cohort.scores import positive_classes, score
from keras_models.recipes.mri.training import Outcome
from keras_models.scores import confusion, confusion_lines, majority_share
from tf_spline import plot

_TITLES = {
    "test_accuracy": "Accuracy",
    "test_balanced_accuracy": "Balanced accuracy",
    "test_sensitivity": "Sensitivity",
    "test_specificity": "Specificity",
    "test_auc": "AUC",
    "test_mae": "Mean absolute error",
}


def scores(cohort: Cohort, outputs: np.ndarray, seed: int) -> dict[str, Any]:
    """The network's scores, for class probabilities or numbers with a row per record."""
    if not cohort.classes:
        return score(cohort, outputs, seed)
    table = confusion(cohort.targets, outputs, cohort.weights)
    counts = {"majority_share": majority_share(table), "confusion_matrix": table.round(6).tolist()}
    return score(cohort, outputs, seed) | counts | {"classes": cohort.classes}


def metrics(cohort: Cohort, result: Outcome, seed: int) -> dict[str, Any]:
    return scores(result.tested, result.network, seed) | {
        "linear": score(result.tested, result.linear, seed),
        "label": cohort.label,
        "classes": cohort.classes,
        "scans": len(cohort.records),
        "people": len(cohort.strata),
        "test_people": len(result.tested.strata),
        "folds": int(result.folds.max()),
        "left_out": cohort.left_out,
        "history": result.history,
    }


def summary(metrics: dict[str, Any]) -> str:
    """A table of a run's scores."""

    def cell(model: dict[str, Any], name: str) -> str:
        style = {"test_mae": "#.3g" if model[name] < 100 else ".0f", "test_auc": ".3f"}.get(name, ".1%")
        low, high = model["intervals"][name]
        return f"{model[name]:{style}} ({low:{style}} to {high:{style}})"

    rows = [("", "Network", "Linear model on voxels")]
    rows += [
        (_TITLES[name], cell(metrics, name), cell(metrics["linear"], name)) for name in metrics["intervals"]
    ]
    lines = [f"Scores on {metrics['test_people']:,} held-out people, with 95% confidence intervals:"]
    lines += [f"{title:<22}{network:<28}{linear}" for title, network, linear in rows]
    if classes := metrics["classes"]:
        positive = classes[1] if len(classes) == 2 else "each in turn, and the scores are means"
        lines.append(f"The positive class is {positive}.")
        lines.append(f"Always predicting the majority class is {metrics['majority_share']:.1%} accurate.")
        lines.append("The network's confusion matrix in people, with a row per true class:")
        lines += confusion_lines(metrics["confusion_matrix"], classes)
    return "\n".join(lines)


def predictions(result: Outcome) -> Iterator[list[object]]:
    """A header, then a row for each tested scan."""
    classes = result.tested.classes
    probabilities = [f"probability_{name}" for name in classes or ()]
    yield ["subject", "scan", "fold", "weight", "label", "prediction", "linear_prediction", *probabilities]
    columns = result.tested.records, result.folds, result.tested.weights, result.network, result.linear
    for record, fold, weight, network, linear in zip(*columns, strict=True):
        if classes:
            predicted = [classes[network.argmax()], classes[linear.argmax()], *network]
        else:
            predicted = [*network, *linear]
        yield [record.person, str(record.scan), fold, weight, record.label, *predicted]


def figures(result: Outcome) -> Iterator[tuple[str, Any]]:
    classes, targets, weights = result.tested.classes, result.tested.targets, result.tested.weights
    models = {"network": result.network, "linear": result.linear}
    if not classes:
        numbers = {name: values[:, 0] for name, values in models.items()}
        yield "predictions.png", plot.predicted_values(targets, numbers, result.tested.label)
        return
    curves = {
        f"{classes[each]}, {name}": roc_curve(targets == each, values[:, each], sample_weight=weights)[:2]
        for each in positive_classes(len(classes))
        for name, values in models.items()
    }
    yield "roc.png", plot.roc_curves(curves)
    yield "confusion.png", plot.confusion_matrix(confusion(targets, result.network, weights), classes)
