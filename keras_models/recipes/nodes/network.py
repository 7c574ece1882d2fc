"""The network of `train nodes`, and its inputs: a graph's tables, encoded as a run's `preparation` says."""

from typing import Any, NamedTuple

import keras
import numpy as np

import tf_spline
from keras_models.datasets.node_tables import NodeData
from keras_models.tables import features
from tf_spline.layers import SplineConv

Preparation = dict[str, Any]


class Regularization(NamedTuple):
    filters: int
    input_dropout: float
    dropout: float
    l2: float


# The first suits a few informative columns, and the second thousands of words.
REGULARIZATIONS = {"light": Regularization(64, 0.0, 0.1, 5e-4), "strong": Regularization(32, 0.7, 0.5, 5e-3)}


def fit_preparation(data: NodeData, train: np.ndarray, directed: bool) -> Preparation:
    """Fits the encodings on the training nodes, and on the edges that touch one."""
    edges = np.flatnonzero(np.isin(data.edges, train).any(axis=1))
    return {
        "titles": data.titles,
        "features": features.fit_features(data.features, train),
        "edge_features": features.fit_coordinates(data.edge_features, edges),
        "directed": directed,
    }


def as_graph(data: NodeData, preparation: Preparation) -> tf_spline.Graph:
    """Returns the model's inputs, with every edge in both directions.

    `x` holds the encoded columns, and then the logarithms of the degrees. `pseudo` holds a coordinate per
    edge column, or else one from the source's degree. In a directed graph, one more marks the reversed edges.
    """
    count, directed = len(data.ids), preparation["directed"]
    encodings = preparation["edge_features"].items()
    values = [features.encode_coordinate(data.edge_features[title], each) for title, each in encodings]
    edges, values = _both_directions(data.edges, values, directed)

    sides = [values[-1] == 0, values[-1] == 1] if directed else [slice(None)]
    degrees = np.stack([np.bincount(edges[side, 1], minlength=count) for side in sides], axis=1)
    if not encodings:
        values.insert(0, degrees.sum(axis=1)[edges[:, 0]] ** -0.5)
    x = [
        features.encode_features(data.features[title], each)
        for title, each in preparation["features"].items()
    ]
    x.append(np.log1p(degrees))
    return tf_spline.Graph(edges, np.hstack(x, dtype=np.float32), pseudo=np.stack(values, axis=1))


def node_network(
    graph: tf_spline.Graph, preparation: Preparation, options: Regularization, head: list[keras.Layer]
) -> tf_spline.GraphModel:
    """Two convolutions, and then the layers of `head`.

    Each convolution is a sum of one kernel per coordinate, so its size is linear in the edge columns.
    """
    inputs = tf_spline.data.graph_inputs(graph)
    inputs = {name: inputs[name] for name in ("edges", "node_counts", "x", "pseudo")}
    sizes = [each["size"] for each in preparation["edge_features"].values()] or [2]
    direction = [len(sizes)] * preparation["directed"]
    pseudos = [keras.ops.take(inputs["pseudo"], [axis, *direction], axis=1) for axis in range(len(sizes))]
    x = inputs["x"]
    for rate in (options.input_dropout, options.dropout):
        x = keras.layers.Dropout(rate)(x)
        terms: list[keras.KerasTensor] = []
        for size, pseudo in zip(sizes, pseudos, strict=True):
            conv = SplineConv(
                options.filters,
                [size, *[2] * len(direction)],
                root_weight=not terms,
                use_bias=not terms,
                kernel_regularizer=keras.regularizers.L2(options.l2 / 2),
            )
            terms.append(conv([x, inputs["edges"], pseudo]))
        x = keras.layers.Activation("elu")(keras.layers.Add()(terms))
    for layer in head:
        x = layer(x)
    return tf_spline.GraphModel(inputs, x, name="node_network")


def _both_directions(
    pairs: np.ndarray, values: list[np.ndarray], directed: bool
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Adds the reversed edges. Self-loops go, and so do repeats of an edge with the same values."""
    edges, values = np.concatenate([pairs, pairs[:, ::-1]]), [np.tile(each, 2) for each in values]
    if directed:
        values.append(np.repeat([0.0, 1.0], len(pairs)))
    keys = [*values, edges[:, 1].astype(np.int64) << 32 | edges[:, 0]]
    order = np.lexsort(keys)
    is_first = np.any([np.diff(key[order], prepend=-1) != 0 for key in keys], axis=0)
    kept = order[is_first & (edges[order, 0] != edges[order, 1])]
    return edges[kept], [each[kept] for each in values]
