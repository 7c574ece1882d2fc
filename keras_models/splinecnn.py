"""Builders of SplineCNN models (Fey, Lenssen, Weichert and Müller, CVPR 2018).

Each takes a sample graph, and returns an uncompiled Functional model from a batch of such graphs to logits.
The models compute their own pseudo-coordinates and hold only layers of Keras and `tf_spline`, so their
files load wherever `tf_spline` is imported.
"""

from collections.abc import Sequence

import keras

import tf_spline
from tf_spline.layers import Cartesian, Degree, GlobalGraphPool, GraphNormalization, SplineConv

Inputs = dict[str, keras.KerasTensor]


def node_classifier(
    graph: tf_spline.Graph,
    num_classes: int,
    filters: int = 16,
    input_dropout: float = 0.5,
    dropout: float = 0.5,
    l2: float = 0.005,
) -> keras.Model:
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
    return keras.Model(inputs, x, name="node_classifier")


def graph_classifier(
    graph: tf_spline.Graph, num_classes: int, filters: Sequence[int] = (32, 64, 64), kernel_size: int = 5
) -> keras.Model:
    """Convolutions on Cartesian coordinates, then the mean over each graph and two dense layers.

    Args:
        graph: a sample with `x` and `positions`.
        num_classes: the width of the output, `[G, num_classes]`.
        filters: the channels of each convolution.
        kernel_size: control points per axis.
    """
    inputs = _inputs(graph, "x", "positions")
    pseudo = Cartesian()([inputs["positions"], inputs["edges"], inputs["node_counts"]])
    x = inputs["x"]
    for width in filters:
        x = SplineConv(width, kernel_size, activation="elu")([x, inputs["edges"], pseudo])
    x = GlobalGraphPool()([x, inputs["node_counts"]])
    x = keras.layers.Dense(128, activation="elu")(x)
    return keras.Model(inputs, keras.layers.Dense(num_classes)(x), name="graph_classifier")


def correspondence_network(
    graph: tf_spline.Graph,
    filters: Sequence[int] = (32, 64, 64, 64, 64, 64),
    kernel_size: int = 5,
    dropout: float = 0.5,
    residual: bool = True,
) -> keras.Model:
    """The paper's network that tells, from a mesh's shape alone, which reference vertex each vertex is.

    Args:
        graph: a sample with `positions`. With V vertices, it makes the output `[N, V]`.
        filters: the channels of each convolution.
        kernel_size: control points per axis.
        dropout: the rate before the last layer, which is named `logits`.
        residual: whether to normalise each convolution's output per mesh and add its input to it. The
            paper does neither, and its training can diverge.
    """
    inputs = _inputs(graph, "positions")
    pseudo = Cartesian()([inputs["positions"], inputs["edges"], inputs["node_counts"]])
    x = keras.ops.ones_like(inputs["positions"][:, :1])
    for width in filters:
        # Normalisation would remove a bias again.
        y = SplineConv(width, kernel_size, aggregation="sum", use_bias=not residual)(
            [x, inputs["edges"], pseudo]
        )
        if residual:
            y = GraphNormalization()([y, inputs["node_counts"]])
        y = keras.layers.Activation("elu")(y)
        x = keras.layers.Add()([x, y]) if residual and x.shape[-1] == width else y
    x = keras.layers.Dropout(dropout)(keras.layers.Dense(256, activation="elu")(x))
    return keras.Model(inputs, keras.layers.Dense(graph.num_nodes, name="logits")(x), name="correspondence")


def _inputs(graph: tf_spline.Graph, *features: str) -> Inputs:
    """Returns only the inputs that a model uses, so that its export asks for no others."""
    inputs = tf_spline.data.graph_inputs(graph)
    if not inputs.keys() >= set(features):
        raise ValueError(f"This model needs graphs with {' and '.join(features)}. Received: {graph}")
    return {name: inputs[name] for name in ("edges", "node_counts", *features)}
