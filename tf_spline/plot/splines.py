"""Plots of a SplineCNN's learned kernels and of its pooling."""

import math
from typing import TYPE_CHECKING

import keras
import numpy as np

from tf_spline.data import Graph
from tf_spline.layers import GraclusPool, SplineConv, VoxelPool
from tf_spline.ops import arguments, spline_basis
from tf_spline.plot.canvas import new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SAMPLES = 65  # Along each dimension.
_SLICES = np.linspace(0, 1, 5)  # Of a 3-D kernel, along its last dimension.
_SLICE_GAP = 5  # In samples.
_COLUMNS = {1: 8, 2: 8, 3: 4}  # By the number of dimensions.


def spline_kernels(layer: SplineConv, channel: int = 0, count: int = 32) -> "Figure":
    """Draws a convolution's kernels over the pseudo-coordinates, each titled with its output channel.

    >>> layer = tf_spline.layers.SplineConv(6, kernel_size=5, degree=2)
    >>> layer.build([(None, 1), (None, 2), (None, 2)])
    >>> len(tf_spline.plot.spline_kernels(layer).axes)
    6

    A 1-D kernel is a curve from 0 to 1. A 2-D one is a picture with dimension 0 going down and dimension 1
    going right, as an image's rows and columns do. A 3-D one is five such pictures, as dimension 2 goes
    from 0 to 1. Red is above zero and blue below, and all kernels share one scale.

    Args:
        layer: A built `SplineConv` with one to three pseudo-coordinates.
        channel: The input channel whose kernels are drawn.
        count: The maximum number of kernels to draw.
    """
    if not isinstance(layer, SplineConv) or not layer.built:
        raise ValueError(f"expected a built SplineConv layer, got {layer!r}")
    dimensions, kernel = len(layer.grid.kernel_size), layer.kernel.numpy()
    if dimensions > 3:
        raise ValueError(
            f"only kernels of up to 3 dimensions can be drawn, but {layer.name}'s has {dimensions}"
        )
    if arguments.whole_number("channel", channel, 0) >= kernel.shape[1]:
        raise ValueError(f"channel must be less than {layer.name}'s {kernel.shape[1]} inputs, got {channel}")
    count = min(arguments.whole_number("count", count, 1), layer.filters)
    values = _kernel_values(layer, kernel[:, channel, :count])
    peak = np.abs(values).max() or 1

    columns = min(count, _COLUMNS[dimensions])
    rows, width = math.ceil(count / columns), 3.8 if dimensions == 3 else 1.1
    figure = new_figure(width * columns + 0.3, 1.25 * rows)
    for out, samples in enumerate(values):
        axes = figure.add_subplot(rows, columns, out + 1, title=str(out), xticks=[], yticks=[])
        if dimensions == 1:
            axes.axhline(0, color="0.8", linewidth=0.8)
            axes.plot(np.linspace(0, 1, _SAMPLES), samples)
            axes.set(xlim=(0, 1), ylim=(-1.1 * peak, 1.1 * peak), xticks=[0, 1])
        else:
            image = samples if dimensions == 2 else _side_by_side(samples)
            axes.imshow(image, "RdBu_r", vmin=-peak, vmax=peak)
        if dimensions == 3:
            centres = np.arange(len(_SLICES)) * (_SAMPLES + _SLICE_GAP) + _SAMPLES // 2
            axes.set_xticks(centres, [f"{value:g}" for value in _SLICES], fontsize=8)
            axes.set(frame_on=False, xlim=(-3 * _SLICE_GAP, image.shape[1] + 3 * _SLICE_GAP))
    return figure


def _kernel_values(layer: SplineConv, weights: np.ndarray) -> np.ndarray:
    """Evaluates the kernels of `[K, outputs]` weights on a grid. The first axis is the output."""
    samples = np.linspace(0, 1, _SAMPLES)
    grid = np.meshgrid(*[samples, samples, _SLICES][: len(layer.grid.kernel_size)], indexing="ij")
    pseudo = np.stack([axis.ravel() for axis in grid], axis=1)
    basis, weight_index = (tensor.numpy() for tensor in spline_basis(pseudo, *layer.grid))
    return np.einsum("es,eso->oe", basis, weights[weight_index]).reshape(-1, *grid[0].shape)


def _side_by_side(volume: np.ndarray) -> np.ndarray:
    """Joins the slices across the last axis into one image, with transparent gaps."""
    padded = np.pad(volume.transpose(0, 2, 1), [(0, 0), (0, 0), (0, _SLICE_GAP)], constant_values=np.nan)
    return padded.reshape(len(volume), -1)[:, :-_SLICE_GAP]


def pooling(graph: Graph, layer: GraclusPool | VoxelPool) -> "Figure":
    """Draws a graph before and after pooling, with each cluster in the colour of the node that it becomes.

    >>> figure = tf_spline.plot.pooling(tf_spline.data.grid_graph((4, 6)), tf_spline.layers.VoxelPool(2))
    >>> [axes.get_title() for axes in figure.axes]
    ['24 nodes, 136 edges', '6 nodes, 22 edges']

    Args:
        graph: A graph with `positions` on at least two axes. The first goes right and the second up.
        layer: The pooling, which is applied as at inference.
    """
    if graph.positions is None or graph.positions.shape[1] < 2:
        raise ValueError(f"expected a graph with positions on at least 2 axes, got {graph}")
    inputs = [graph.positions, graph.edges, graph.positions, np.array([graph.num_nodes])]
    _, edges, positions, _, cluster = map(keras.ops.convert_to_numpy, layer(inputs))
    figure = new_figure(9, 4.6)
    before, after = figure.subplots(1, 2, sharex=True, sharey=True)
    _draw_graph(before, graph.positions, graph.edges, cluster)
    _draw_graph(after, positions, edges, np.arange(len(positions)))
    return figure


def _draw_graph(axes: "Axes", positions: np.ndarray, edges: np.ndarray, cluster: np.ndarray) -> None:
    from matplotlib.collections import LineCollection

    points, is_inner = positions[:, :2], cluster[edges[:, 0]] == cluster[edges[:, 1]]
    hues = cluster * 0.618034 % 1  # The golden ratio keeps the hues of nearby numbers apart.
    axes.add_collection(LineCollection(list(points[edges[~is_inner]]), colors="0.82", linewidths=0.6))
    inner = LineCollection(
        list(points[edges[is_inner]]), array=hues[edges[is_inner, 0]], cmap="turbo", clim=(0, 1)
    )
    axes.add_collection(inner)
    area = min(4000 / max(len(points), 1), 90)
    axes.scatter(points[:, 0], points[:, 1], s=area, c=hues, cmap="turbo", vmin=0, vmax=1, zorder=3)
    axes.set(title=f"{len(points):,} nodes, {len(edges):,} edges", aspect="equal")
    axes.set_axis_off()
