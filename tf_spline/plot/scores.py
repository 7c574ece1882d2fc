"""Learning curves, the cumulative geodesic error curve, and accuracy over time."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from tf_spline import metrics
from tf_spline.plot.canvas import new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def curves(history: Mapping[str, Sequence[float]]) -> "Figure":
    """Draws each quantity of a Keras `History.history` over the epochs, with its `val_` counterpart, if any.

    >>> figure = tf_spline.plot.curves({"loss": [0.9, 0.4], "val_loss": [0.8, 0.5], "accuracy": [0.6, 0.9]})
    >>> [axes.get_title() for axes in figure.axes]
    ['loss', 'accuracy']
    """
    names = list(dict.fromkeys(name.removeprefix("val_") for name in history))
    if not names:
        raise ValueError(f"expected a history of at least one quantity, got {history!r}")
    figure = new_figure(4 * len(names), 3)
    for name, axes in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
        for key, label in ((name, "training"), (f"val_{name}", "validation")):
            if key in history:
                epochs = np.arange(1, len(history[key]) + 1)
                axes.plot(epochs, history[key], marker="." if len(epochs) <= 50 else "", label=label)
        axes.set(title=name, xlabel="epoch")
        axes.locator_params("x", integer=True, min_n_ticks=1)
        axes.grid(color="0.9")
        axes.legend(frameon=False)
    return figure


def geodesic_curve(errors: ArrayLike, max_radius: float = 0.1) -> "Figure":
    """Draws the share of matches within each radius, from what `tf_spline.metrics.geodesic_errors` returns.

    >>> tf_spline.plot.geodesic_curve([0.0, 0.0, 0.01, 0.3]).axes[0].get_title()
    '50.00% exact'
    """
    radii = np.linspace(0, max_radius, 201)
    percent = 100 * metrics.geodesic_curve(errors, radii)
    figure = new_figure(5, 3.5)
    axes = figure.add_subplot(title=f"{percent[0]:.2f}% exact", xlim=(0, max_radius))
    axes.plot(radii, percent)
    axes.set(xlabel="geodesic error", ylabel="matches within it (%)")
    axes.ticklabel_format(useOffset=False)
    axes.grid(color="0.9")
    return figure


def accuracy_over_time(milliseconds: ArrayLike, accuracies: Mapping[str, ArrayLike]) -> "Figure":
    """Draws a streaming model's accuracy against the time seen, as one curve for each name.

    >>> tf_spline.plot.accuracy_over_time([50, 100], {"test": [0.8, 0.95]}).axes[0].get_xlabel()
    'time seen (ms)'
    """
    figure = new_figure(5, 3.5)
    axes = figure.add_subplot(xlabel="time seen (ms)", ylabel="accuracy (%)")
    for name, values in accuracies.items():
        axes.plot(milliseconds, 100 * np.asarray(values), marker=".", label=name)
    axes.set_xlim(left=0)
    axes.grid(color="0.9")
    axes.legend(frameon=False)
    return figure
