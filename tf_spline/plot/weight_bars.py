"""Bar charts of the weights of structured convolutions, by layer, term and scale."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import keras
import numpy as np

from tf_spline.layers.structured_conv import StructuredConv
from tf_spline.ops.gaussian_bank import derivative_orders
from tf_spline.plot.canvas import new_figure, scale_name, term_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_STATISTICS: dict[str, Callable[..., np.ndarray]] = {
    "Mean of the weights": np.mean,
    "Variance of the weights": np.var,
}


def weights(model: keras.Layer) -> "Figure":
    """Draws the mean and the variance of the weights by layer, term and scale, as in the paper's supplement.

    >>> conv = tf_spline.layers.StructuredConv2D(8, sigma=[1, 2], order=2)
    >>> figure = tf_spline.plot.weights(keras.Sequential([keras.Input((28, 28, 3)), conv]))
    >>> [axes.get_title() for axes in figure.axes]
    ['Mean of the weights', 'Variance of the weights']

    A row is a layer. A bar is one term at one scale, taken over all input and output channels.

    Args:
        model: A built model with structured convolutions at any depth, or one such layer.
    """
    layers = list(dict.fromkeys(_structured_layers(model)))
    if not layers:
        raise ValueError(f"expected a model with a StructuredConv layer, got {model!r}")
    for layer in layers:
        if not layer.built:
            raise ValueError(f"{layer.name} has no weights yet: build it or call it first")
    columns = max(len({term.orders for term in layer.terms}) for layer in layers)
    figure = new_figure(2 * max(0.42 * columns, 2.5) + 2.2, 1.5 * len(layers) + 0.4)
    grid = figure.subplots(len(layers), 2, squeeze=False)
    for layer, row in zip(layers, grid, strict=True):
        for axes, statistic in zip(row, _STATISTICS.values(), strict=True):
            _bars(axes, layer, statistic(layer.kernel.numpy(), axis=(1, 2)))
        row[0].set_ylabel(layer.name)
        row[1].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=9)
    for axes, title in zip(grid[0], _STATISTICS, strict=True):
        axes.set_title(title)
    figure.align_ylabels()
    return figure


def _structured_layers(layer: keras.Layer) -> Iterator[StructuredConv]:
    if isinstance(layer, StructuredConv):
        yield layer
    for inner in getattr(layer, "layers", ()):
        yield from _structured_layers(inner)


def _bars(axes: "Axes", layer: StructuredConv, values: np.ndarray) -> None:
    """Draws one value per term, with the scales of a derivative side by side."""
    sigmas = layer.sigma
    terms = derivative_orders(layer.rank, layer.bank.order, len(sigmas), layer.bank.smooth_every_scale)
    columns = list(dict.fromkeys(orders for _, orders in terms))
    scales, places = np.array([(scale, columns.index(orders)) for scale, orders in terms]).T
    width = 0.8 / len(sigmas)
    for scale, sigma in enumerate(sigmas):
        centres = places[scales == scale] + (scale + 0.5) * width - 0.4
        axes.bar(centres, values[scales == scale], width, color=f"C{scale}", label=scale_name(sigma))
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set_xticks(range(len(columns)), list(map(term_name, columns)))
    axes.set_xlim(-0.6, len(columns) - 0.4)
    axes.tick_params(labelsize=9)
    axes.spines[["top", "right"]].set_visible(False)
