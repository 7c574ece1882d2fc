"""Grids of dense filters: a layer's basis, and its learned filters."""

import itertools
import math
from typing import TYPE_CHECKING

import numpy as np

from tf_spline.layers.gaussian_basis import GaussianBasis
from tf_spline.layers.structured_conv import StructuredConv
from tf_spline.ops import arguments
from tf_spline.ops.gaussian_bank import Term
from tf_spline.plot.canvas import new_figure, scale_name, term_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_COLUMNS = 15  # The terms of order 4 in 2-D.
_CELL_INCHES = {1: (1.3, 0.8), 2: (0.8, 0.8), 3: (1.8, 0.6)}  # By rank.
_SLICE_GAP = 0.06  # As a share of a slice's width.

Row = tuple[str, list[tuple[str, np.ndarray] | None]]  # A label, then each column's title and filter.


def basis(layer: GaussianBasis) -> "Figure":
    """Draws each term of a basis layer or a structured convolution, at the layer's present scales.

    >>> figure = tf_spline.plot.basis(tf_spline.layers.GaussianBasis2D(sigma=[1, 2], order=2))
    >>> len(figure.axes)
    12

    A row is a scale, or a total order where that fits better. Each term is drawn as in `filters`.
    """
    if not isinstance(layer, GaussianBasis):
        raise TypeError(f"expected a GaussianBasis or StructuredConv layer, got {layer!r}")
    dense = np.moveaxis(layer.basis_filters(), -1, 0)
    cells = {term: (term_name(term.orders), each) for term, each in zip(layer.terms, dense, strict=True)}
    all_orders = list(dict.fromkeys(term.orders for term in cells))
    by_order = (len(layer.sigma) == 1 and layer.rank > 1) or len(all_orders) > _MAX_COLUMNS
    groups = [list(group) for _, group in itertools.groupby(all_orders, sum)] if by_order else [all_orders]
    rows: list[Row] = []
    for sigma, group in itertools.product(layer.sigma, groups):
        row = [cells.get(Term(sigma, orders)) for orders in group]
        if any(row):
            rows.append((scale_name(sigma) + (f"\norder {sum(group[0])}" if by_order else ""), row))
    return _grid(rows, layer)


def filters(layer: StructuredConv, channel: int = 0, count: int = 64) -> "Figure":
    """Draws the dense filters that a structured convolution has learned, each titled with its output channel.

    >>> layer = tf_spline.layers.StructuredConv3D(6, sigma=1, order=2)
    >>> layer.build((None, 16, 16, 16, 1))
    >>> len(tf_spline.plot.filters(layer).axes)
    6

    Each filter is scaled to its own peak, with red above zero and blue below. A 1-D filter is a curve. A 3-D
    one is three slices through its peak, across z, y and x, since an odd filter is zero on a central slice.

    Args:
        layer: A built `StructuredConv1D`, `2D` or `3D`.
        channel: The input channel whose filters are drawn.
        count: The maximum number of filters to draw.
    """
    if not isinstance(layer, StructuredConv):
        raise TypeError(f"expected a StructuredConv layer, got {layer!r}")
    kernel = layer.dense_kernel()
    if arguments.whole_number("channel", channel, 0) >= kernel.shape[-2]:
        raise ValueError(f"channel must be less than {layer.name}'s {kernel.shape[-2]} inputs, got {channel}")
    count = min(arguments.whole_number("count", count, 1), layer.filters)
    width, height = _CELL_INCHES[layer.rank]
    # A power of two that makes the figure wider than tall.
    columns = min(2 ** math.ceil(math.log2(1.5 * count * height / width + 1) / 2), count)
    rows: list[Row] = [
        ("", [(str(out), kernel[..., channel, out]) for out in range(start, min(start + columns, count))])
        for start in range(0, count, columns)
    ]
    return _grid(rows, layer)


def _grid(rows: list[Row], layer: GaussianBasis) -> "Figure":
    columns = max(len(cells) for _, cells in rows)
    width, height = _CELL_INCHES[layer.rank]
    figure = new_figure(columns * width + 0.7, len(rows) * (height + 0.25) + 0.1)
    grid = figure.add_gridspec(len(rows), columns)
    for row, (label, cells) in enumerate(rows):
        for column, cell in enumerate(cells):
            axes = figure.add_subplot(grid[row, column], xticks=[], yticks=[], frame_on=cell is not None)
            axes.set_ylabel(label if column == 0 else "", rotation=0, ha="right", va="center")
            axes.spines[:].set_color("0.6")
            if cell is not None:
                title, values = cell
                axes.set_title(title, fontsize=10, pad=4)
                _draw(axes, values / (np.abs(values).max() or 1), layer.bank.spacing)
    return figure


def _draw(axes: "Axes", values: np.ndarray, spacing: tuple[float, ...]) -> None:
    """Draws a filter whose peak is 1 or -1, in its physical proportions."""
    if values.ndim == 1:
        axes.axhline(0, color="0.8", linewidth=0.8)
        axes.plot(values, ".-", markersize=3, linewidth=1)
        axes.set_ylim(-1.15, 1.15)
        return
    lengths = np.multiply(values.shape, spacing)
    if values.ndim == 2:
        slices = [(values, lengths)]
    else:
        peak = np.unravel_index(np.abs(values).argmax(), values.shape)
        slices = [(values.take(peak[axis], axis), np.delete(lengths, axis)) for axis in range(3)]
    left = 0.0
    for image, (height, width) in slices:
        right = left + width
        axes.imshow(image, "RdBu_r", vmin=-1, vmax=1, extent=(left, right, -height / 2, height / 2))
        left = right + _SLICE_GAP * width
    tallest = max(height for _, (height, _) in slices)
    axes.set(xlim=(0, right), ylim=(-tallest / 2, tallest / 2))
