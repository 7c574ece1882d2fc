"""ROC curves, confusion matrices, and predicted against true values."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from tf_spline.plot.canvas import escape_mathtext, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_LABELLED_CLASSES = 40  # The text of more would overlap, and take minutes to draw.


def roc_curves(curves: Mapping[str, tuple[ArrayLike, ArrayLike]]) -> "Figure":
    """Draws named pairs of false and true positive rates, such as `sklearn.metrics.roc_curve` returns.

    >>> figure = tf_spline.plot.roc_curves({"network": ([0, 0, 1], [0, 0.5, 1])})
    >>> figure.axes[0].get_legend().get_texts()[0].get_text()
    'network: AUC 0.750'
    """
    figure = new_figure(4.5, 4.5)
    axes = figure.add_subplot(xlabel="1 - specificity", ylabel="sensitivity", aspect="equal")
    axes.plot([0, 1], [0, 1], color="0.8")
    lines = [axes.plot(false, true)[0] for false, true in curves.values()]
    areas = [np.trapezoid(np.asarray(true), np.asarray(false)) for false, true in curves.values()]
    labels = [f"{escape_mathtext(name)}: AUC {area:.3f}" for name, area in zip(curves, areas, strict=True)]
    axes.legend(lines, labels, frameon=False, loc="lower right")
    return figure


def confusion_matrix(counts: ArrayLike, classes: Sequence[str]) -> "Figure":
    """Draws `counts[true, predicted]`, each shaded by its share of its row. Up to 40 classes are labelled.

    >>> [text.get_text() for text in tf_spline.plot.confusion_matrix([[8, 2], [0.5, 9]], "AB").axes[0].texts]
    ['8', '2', '0.5', '9']
    """
    table = np.asarray(counts, float)
    if table.shape != (len(classes),) * 2:
        raise ValueError(f"expected a row and a column for each of {len(classes)} classes, got {table.shape}")
    shares = table / np.maximum(table.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    side = min(3 + 0.4 * len(classes), 16)
    figure = new_figure(side, side)
    axes = figure.add_subplot(xlabel="predicted", ylabel="true")
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if len(classes) > _MAX_LABELLED_CLASSES:
        return figure
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(range(len(classes)), list(map(escape_mathtext, classes)))
    for (row, column), count in np.ndenumerate(table):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, f"{round(count, 1):g}", ha="center", va="center", color=colour)
    return figure


def predicted_values(truth: ArrayLike, predictions: Mapping[str, ArrayLike], quantity: str) -> "Figure":
    """Draws each named model's predictions over the true values, side by side.

    >>> figure = tf_spline.plot.predicted_values([20, 60], {"network": [24, 55], "linear": [30, 50]}, "age")
    >>> [axes.get_title() for axes in figure.axes]
    ['network', 'linear']
    """
    figure = new_figure(4 * len(predictions), 4)
    panels = figure.subplots(1, len(predictions), sharex=True, sharey=True, squeeze=False)[0]
    ends = [np.min(np.asarray(truth)), np.max(np.asarray(truth))]
    for axes, (name, values) in zip(panels, predictions.items(), strict=True):
        axes.plot(ends, ends, color="0.7")
        axes.plot(truth, values, ".")
        axes.set(
            title=escape_mathtext(name),
            xlabel=escape_mathtext(quantity),
            ylabel=f"predicted {escape_mathtext(quantity)}",
        )
        axes.grid(color="0.9")
    return figure
