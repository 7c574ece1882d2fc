"""Builders of SplineCNN models (Fey, Lenssen, Weichert and Müller, CVPR 2018).

Each returns an uncompiled `GraphModel` from a batch of graphs to logits, and most take a sample graph.
The models compute their own pseudo-coordinates and hold only layers of Keras and `tf_spline`, so their
files load wherever `tf_spline` is imported.
"""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

import tf_spline
from tf_spline.layers import (
    Cartesian,
    Degree,
    EventGraph,
    GlobalGraphPool,
    GraclusPool,
    GraphNormalization,
    GridPool,
    NodeDegree,
    SplineConv,
    Unpool,
    VoxelPool,
)

Inputs = dict[str, keras.KerasTensor]


def node_classifier(
    graph: tf_spline.Graph,
    num_classes: int,
    filters: int = 16,
    input_dropout: float = 0.5,
    dropout: float = 0.5,
    l2: float = 0.005,
) -> tf_spline.GraphModel:
    """The paper's network for citation graphs: two convolutions whose coordinate is the node degree.

    Args:
        graph: a sample with `x`.
        num_classes: the width of the output, `[N, num_classes]`.
        filters: the hidden layer's channels.
        input_dropout: the rate before the first convolution.
        dropout: the rate before the second.
        l2: the loss gains `l2 / 2` times the kernels' sum of squares, as with PyTorch's `weight_decay`.
    """
    inputs = _inputs(graph, "x")
    pseudo = Degree()([inputs["edges"], inputs["node_counts"]])
    x = inputs["x"]
    for rate, width, activation in ((input_dropout, filters, "elu"), (dropout, num_classes, None)):
        penalty = keras.regularizers.L2(l2 / 2)
        conv = SplineConv(width, 2, activation=activation, kernel_regularizer=penalty)
        x = conv([keras.layers.Dropout(rate)(x), inputs["edges"], pseudo])
    return tf_spline.GraphModel(inputs, x, name="node_classifier")


def graph_classifier(
    graph: tf_spline.Graph,
    num_classes: int,
    filters: Sequence[int] = (32, 64),
    kernel_size: int = 5,
    pool_rounds: int = 2,
    local: bool = True,
    aggregation: str = "mean",
    dropout: float = 0.5,
    robust: bool = True,
) -> tf_spline.GraphModel:
    """The paper's network for superpixels: pooled convolutions, the mean over each graph, two dense layers.

    It uses what the sample has. Without `positions` there is no pooling, and the kernel's coordinates are the
    graph's `pseudo`, or else the node degree. Without `x`, nodes start from a constant, or from their degree
    if they have no positions either. `edge_features` are mapped to the coordinates of a second kernel,
    `node_weights` weight all sums and means, and `context` is an input of the dense layers. Scale
    `edge_features` and `context` to about unit size.

    Args:
        graph: a sample with edges.
        num_classes: the width of the output, `[G, num_classes]`. Its layer is named `label`.
        filters: the channels of each convolution.
        kernel_size: control points per axis.
        pool_rounds: the rounds of Graclus pooling after each convolution; 0 for none.
        local: whether the Cartesian coordinates are scaled per node instead of per graph.
        aggregation: the paper's `"mean"`, or `"sum"`, which learns superpixels in fewer steps.
        dropout: the rate before the last layer.
        robust: whether a scale per graph is set by its typical edge length, or else by its longest edge.
    """
    geometry = "pseudo" if graph.positions is None else "positions"
    optional = "x", geometry, "node_weights", "edge_features", "context"
    inputs = _inputs(graph, *(name for name in optional if getattr(graph, name) is not None))
    x, edges, positions, counts = _node_features(inputs), *map(inputs.get, GraclusPool.input_names[1:])
    carried = {name: inputs[name] for name in ("node_weights", "edge_features") if name in inputs}
    pools = positions is not None and pool_rounds > 0
    if positions is None:
        pseudo = inputs["pseudo"] if "pseudo" in inputs else Degree()([edges, counts])
    for number, width in enumerate(filters):
        if positions is not None and (number == 0 or pools):
            pseudo = Cartesian(local=local, robust=robust and not local)([positions, edges, counts])
        x = _convolve([x, edges, pseudo], width, kernel_size, aggregation, **carried)
        if pools:
            pool = GraclusPool(pool_rounds)
            x, edges, positions, counts, _, *extras = pool([x, edges, positions, counts], **carried)
            carried = dict(zip(carried, extras, strict=True))
        x = keras.layers.Activation("elu")(x)  # ELU is monotonic, so it commutes with max pooling.
    x = GlobalGraphPool()([x, counts], node_weights=carried.get("node_weights"))
    if "context" in inputs:
        x = keras.layers.Concatenate()([x, inputs["context"]])
    x = _hidden(x, 128, dropout)
    logits = keras.layers.Dense(num_classes, name="label")(x)
    return tf_spline.GraphModel(inputs, logits, name="graph_classifier")


def grid_classifier(
    grid: tf_spline.Graph,
    num_classes: int,
    filters: Sequence[int] = (32, 64),
    kernel_sizes: Sequence[int] = (5, 3),
    dropout: float = 0.5,
    activation: str = "elu",
) -> tf_spline.GraphModel:
    """The paper's network for whole images, which share one graph: the model's `x` is `[B, N, C]`.

    Args:
        grid: what `tf_spline.data.grid_graph` returns, with one image as `x`.
        num_classes: the width of the output, `[B, num_classes]`.
        filters: the channels of each convolution. Each is followed by pooling of two cells per axis.
        kernel_sizes: control points per axis. Pooling leaves 3 x 3 of a 5 x 5 neighbourhood, whose edges
            would use only 9 of the paper's 25 weights.
        dropout: the rate before the last layer.
        activation: follows each pooling, and the hidden dense layer.
    """
    inputs = _inputs(grid, "x", "positions") | {"x": keras.Input(grid.arrays()["x"].shape, name="x")}
    x, edges, positions, counts = (inputs[name] for name in VoxelPool.input_names)
    for number, (width, kernel_size) in enumerate(zip(filters, kernel_sizes, strict=True)):
        pseudo = Cartesian()([positions, edges, counts])
        x = SplineConv(width, kernel_size, aggregation="sum")([x, edges, pseudo])
        x, edges, positions, counts, _ = VoxelPool(2 ** (number + 1))([x, edges, positions, counts])
        x = keras.layers.Activation(activation)(x)
    cells = len(np.unique(grid.arrays()["positions"] // 2 ** len(filters), axis=0))
    x = _hidden(keras.layers.Reshape((cells * x.shape[-1],))(x), 512, dropout, activation)
    return tf_spline.GraphModel(inputs, keras.layers.Dense(num_classes)(x), name="grid_classifier")


def correspondence_network(
    graph: tf_spline.Graph,
    filters: Sequence[int] = (32, 64, 64, 64, 64, 64),
    kernel_size: int = 5,
    dropout: float = 0.5,
    residual: bool = True,
    robust: bool = True,
) -> tf_spline.GraphModel:
    """The paper's correspondence network: from shape alone, it classifies vertices by reference vertex.

    Args:
        graph: a sample with `positions`. With V vertices, it makes the output `[N, V]`.
        filters: the channels of each convolution.
        kernel_size: control points per axis.
        dropout: the rate before the last layer, which is named `logits`.
        residual: whether to normalise each convolution's output per mesh and add its input to it. The
            paper does neither, and its training can diverge.
        robust: whether the kernel's size is set by a mesh's typical edge, or as in the paper its longest.
    """
    inputs = _inputs(graph, "positions")
    pseudo = Cartesian(robust=robust)([inputs["positions"], inputs["edges"], inputs["node_counts"]])
    x = keras.ops.ones_like(inputs["positions"][:, :1])
    for width in filters:
        # Normalisation would cancel a bias.
        conv = SplineConv(width, kernel_size, aggregation="sum", use_bias=not residual)
        y = conv([x, inputs["edges"], pseudo])
        if residual:
            y = GraphNormalization()([y, inputs["node_counts"]])
        y = keras.layers.Activation("elu")(y)
        x = keras.layers.Add()([x, y]) if residual and x.shape[-1] == width else y
    x = _hidden(x, 256, dropout)
    logits = keras.layers.Dense(graph.num_nodes, name="logits")(x)
    return tf_spline.GraphModel(inputs, logits, name="correspondence")


def segmentation_network(
    graph: tf_spline.Graph,
    num_classes: int,
    filters: Sequence[int] = (32, 64, 128),
    kernel_size: int = 5,
    robust: bool = True,
) -> tf_spline.GraphModel:
    """A U-Net that labels each vertex of a mesh or a point cloud, of any size.

    Args:
        graph: a sample with `positions`. If it has no `x`, the model sees only the shape.
        num_classes: the width of the output, `[N, num_classes]`.
        filters: the channels on each level. Two rounds of Graclus pooling lead from one to the next.
        kernel_size: control points per axis.
        robust: whether the kernel's size is set by a graph's typical edge, or else by its longest.
    """
    inputs = _inputs(graph, "positions", *(["x"] if graph.x is not None else []))

    def level(widths: Sequence[int], x: Any, edges: Any, positions: Any, counts: Any) -> keras.KerasTensor:
        pseudo = Cartesian(robust=robust)([positions, edges, counts])
        x = SplineConv(widths[0], kernel_size, activation="elu")([x, edges, pseudo])
        if len(widths) > 1:
            *coarse, cluster = GraclusPool(rounds=2)([x, edges, positions, counts])
            x = keras.layers.Concatenate()([x, Unpool()([level(widths[1:], *coarse), cluster])])
        return SplineConv(widths[0], kernel_size, activation="elu")([x, edges, pseudo])

    x = level(filters, _node_features(inputs), inputs["edges"], inputs["positions"], inputs["node_counts"])
    return tf_spline.GraphModel(inputs, keras.layers.Dense(num_classes)(x), name="segmentation")


def event_classifier(
    sensor_size: Sequence[int],
    num_classes: int,
    radius: float = 3.0,
    time_scale: float = 2500.0,
    max_neighbors: int = 8,
    filters: Sequence[int] = (16, 16),
    cell_size: int | None = None,
    dropout: float = 0.2,
) -> tf_spline.GraphModel:
    """Classifies an event camera's recordings from their raw events. `tf_spline.EventStream` can run it.

    Convolutions on the event graph are summed into a grid, for a small image network. The grid is normalised,
    so the model answers for any length of recording. It takes batches of `Graph(events=...)`.

    Args:
        sensor_size: `(width, height)` in pixels.
        num_classes: the width of the output, `[G, num_classes]`.
        radius: of an event's neighbourhood, in pixels.
        time_scale: the microseconds that count as a pixel's distance.
        max_neighbors: edges to each event.
        filters: the channels of each convolution on the events.
        cell_size: in pixels. By default at least 2, for at most 32 cells along a side.
        dropout: the rate before the last layer.
    """
    if np.shape(sensor_size) != (2,) or min(sensor_size) < 1 or not time_scale > 0:
        raise ValueError(
            "`sensor_size` must be (width, height), and `time_scale` positive. "
            f"Received: {sensor_size} and {time_scale}"
        )
    inputs = tf_spline.data.graph_inputs(tf_spline.Graph(events=[]))
    events, counts = inputs["events"], inputs["node_counts"]
    edges, pseudo = EventGraph(radius, max_neighbors, [1, 1, 1 / time_scale])([events, counts])
    x = keras.ops.one_hot(keras.ops.cast(events[:, 3] > 0, "int32"), 2)
    for width in filters:
        # Each edge's kernel is a mean of 8 weights, which the initial variance makes up for.
        conv = SplineConv(
            width, 2, activation="relu", kernel_initializer=keras.initializers.VarianceScaling(8)
        )
        x = conv([x, edges, pseudo])

    cell = cell_size or max(2, math.ceil(max(sensor_size) / 32))
    shape = [math.ceil(side / cell) for side in sensor_size]
    # Sums can exceed the range of float16. The root damps hot pixels.
    x = GridPool(shape, [(0, cells * cell) for cells in shape], "sum", dtype="float32")([x, events, counts])
    x = keras.layers.LayerNormalization([1, 2, 3], center=False, scale=False)(keras.ops.sqrt(x + 1))
    x = _image_block(_image_block(x, 32, pool=True), 64, pool=False)
    x = _image_block(x, 64, pool=True)
    while max(x.shape[1:3]) > 5:
        x = _image_block(x, 128, pool=True)
    x = keras.layers.Dropout(dropout)(keras.layers.Flatten()(x))
    return tf_spline.GraphModel(
        inputs, keras.layers.Dense(num_classes, name="label")(x), name="event_classifier"
    )


def _image_block(x: keras.KerasTensor, filters: int, pool: bool) -> keras.KerasTensor:
    x = keras.layers.Conv2D(filters, 3, padding="same", use_bias=False)(x)
    x = keras.layers.MaxPool2D(2, padding="same")(x) if pool else x
    return keras.layers.ReLU()(keras.layers.BatchNormalization(momentum=0.9)(x))


def _node_features(inputs: Inputs) -> keras.KerasTensor:
    if "x" in inputs:
        return inputs["x"]
    if "positions" in inputs:
        return keras.ops.ones_like(inputs["positions"][:, :1])
    return keras.ops.log1p(NodeDegree()([inputs["edges"], inputs["node_counts"]]))


def _convolve(
    graph: list[keras.KerasTensor],
    filters: int,
    kernel_size: int,
    aggregation: str,
    node_weights: keras.KerasTensor | None = None,
    edge_features: keras.KerasTensor | None = None,
) -> keras.KerasTensor:
    """A convolution of `[x, edges, pseudo]`, plus one over two coordinates learned from edge features."""
    out = SplineConv(filters, kernel_size, aggregation=aggregation)(graph, node_weights=node_weights)
    if edge_features is None:
        return out
    learned = keras.layers.Dense(2, "sigmoid")(edge_features)
    conv = SplineConv(filters, kernel_size, aggregation=aggregation, root_weight=False, use_bias=False)
    return keras.layers.Add()([out, conv([*graph[:2], learned], node_weights=node_weights)])


def _hidden(x: keras.KerasTensor, units: int, dropout: float, activation: str = "elu") -> keras.KerasTensor:
    return keras.layers.Dropout(dropout)(keras.layers.Dense(units, activation)(x))


def _inputs(graph: tf_spline.Graph, *features: str) -> Inputs:
    """Returns only the inputs that a model uses, so that its export asks for no others."""
    inputs = tf_spline.data.graph_inputs(graph)
    if not inputs.keys() >= {"edges", *features}:
        needed = features if "edges" in inputs else ("edges", *features)
        raise ValueError(f"This model needs graphs with {' and '.join(needed)}. Received: {graph}")
    return {name: inputs[name] for name in ("edges", "node_counts", *features)}
