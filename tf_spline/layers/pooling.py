"""Layers that coarsen a batch of graphs, and the matching unpooling."""

import abc
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_spline.layers.graph_layer import GraphLayer, Shape, check_axes, lengths
from tf_spline.ops import arguments, graph, guards, segments
from tf_spline.ops.batch import checked_weights, graph_of_nodes
from tf_spline.ops.clusters import Clusters
from tf_spline.ops.segments import laid_out_like, rows_first
from tf_spline.ops.shapes import sizes


class _ClusterPool(GraphLayer, abc.ABC):
    """Merges each cluster into one node, at its nodes' mean position."""

    input_names = ("x", "edges", "positions", "node_counts")
    takes_signals = True

    def __init__(self, reduction: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.reduction = arguments.one_of("reduction", reduction, ("max", "mean", "sum"))

    @abc.abstractmethod
    def _coarsen(
        self, positions: tf.Tensor, edges: tf.Tensor, node_counts: tf.Tensor, training: bool
    ) -> graph.Coarse:
        """Chooses the clusters."""

    def call(
        self,
        inputs: Sequence[tf.Tensor],
        training: bool = False,
        node_weights: tf.Tensor | None = None,
        edge_features: tf.Tensor | None = None,
        faces: tf.Tensor | None = None,
    ) -> tuple[tf.Tensor, ...]:
        x, edges, positions, node_counts = inputs
        x, positions = tf.cast(x, self.full_dtype), tf.cast(positions, self.full_dtype)
        edges = tf.zeros((0, 2), tf.int32) if edges is None else edges
        coarse = self._coarsen(positions, edges, node_counts, training)
        clusters, extras = Clusters(coarse), []
        if node_weights is not None:
            node_weights = checked_weights(node_weights, sizes(positions)[0], self.full_dtype)
            coarse = coarse._replace(positions=clusters.centroids(positions, node_weights))
            extras.append(segments.segment_sum(node_weights, coarse.cluster, clusters.count))
        if edge_features is not None:
            merged = clusters.merge_edge_features(tf.cast(edge_features, self.full_dtype), edges)
            extras.append(tf.cast(merged, self.compute_dtype))
        if faces is not None:
            extras.append(clusters.remap_faces(faces))
        x = clusters.reduce(x, self.reduction, node_weights)
        return (tf.cast(x, self.compute_dtype), *coarse, *extras)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> tuple[Shape, ...]:
        x, _, positions, node_counts = input_shape
        return (*x[:-2], None, x[-1]), (None, 2), (None, positions[1]), tuple(node_counts), (positions[0],)

    def compute_output_spec(
        self,
        inputs: Sequence[keras.KerasTensor],
        training: bool = False,
        node_weights: keras.KerasTensor | None = None,
        edge_features: keras.KerasTensor | None = None,
        faces: keras.KerasTensor | None = None,
    ) -> tuple:
        shapes = self.compute_output_shape([getattr(tensor, "shape", ()) for tensor in inputs])
        dtypes = self.compute_dtype, "int32", self.full_dtype, "int32", "int32"
        outputs = list(map(keras.KerasTensor, shapes, dtypes))
        for extra, dtype in (node_weights, self.full_dtype), (edge_features, dtypes[0]), (faces, "int32"):
            if extra is not None:
                outputs.append(keras.KerasTensor((None, *extra.shape[1:]), dtype))
        return tuple(outputs)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"reduction": self.reduction}


@keras.saving.register_keras_serializable(package="tf_spline")
class GraclusPool(_ClusterPool):
    """Pooling over pairs of neighbours, matched as in Graclus (Dhillon, Guan and Kulis, 2007).

    Nodes are visited in turn, and each free one pairs with its heaviest free neighbour, the smaller number
    winning ties. An edge between `i` and `j`, in either direction, weighs its length times
    `1 / neighbours(i) + 1 / neighbours(j)`, as in SplineCNN. In training the order is new in each step. At
    inference it is a fixed hash of each node's number within its graph.

    Each later round matches the coarse graph of the one before. Node `i` is visited in ascending order of
    `h ^ h >> 16`, where `h = i + seed` has twice been replaced by `(h ^ h >> 16) * 0x45D9F3B` in uint32, and
    `seed` is 0 at inference. The hash and the weights are part of a stored model, and will not change.

    Example:

    >>> x, positions = np.array([[1.0], [5.0], [2.0], [3.0]]), np.array([[0.0], [2.0], [3.0], [5.0]])
    >>> edges, node_counts = np.array([[0, 1], [1, 2], [2, 3]]), np.array([4])
    >>> pool = tf_spline.layers.GraclusPool()
    >>> x, edges, positions, node_counts, cluster = pool([x, edges, positions, node_counts])
    >>> x.numpy().tolist(), edges.numpy().tolist(), cluster.numpy().tolist()
    ([[5.0], [3.0]], [[0, 1]], [0, 0, 1, 1])

    Args:
        rounds: how often to match and merge. A cluster has at most `2**rounds` nodes.
        seed: makes the orders of training repeatable, as `keras.utils.set_random_seed` also does.
        reduction: how a cluster's features are combined: `"max"`, `"mean"` or `"sum"`.

    Input shapes:
        `[x, edges, positions, node_counts]`: `[N, C]` or `[B, N, C]`, `[E, 2]`, `[N, P]` and `[G]`.

    Call arguments:
        `node_weights [N]` are summed over each cluster. They weight its mean position and the `"mean"` of its
        features, unless they are all 0. `edge_features [E, C]` are averaged over the edges that merge.
        `faces [F, 3]` are renumbered, and dropped if two of their corners merge.

    Output shapes:
        The same four for the coarse graphs, whose edges have no duplicates or self-loops, and `cluster [N]`,
        the coarse node of each node. Then whichever of `node_weights`, `edge_features` and `faces` were
        given, in this order.
    """

    def __init__(
        self, rounds: int = 1, seed: int | None = None, reduction: str = "max", **kwargs: Any
    ) -> None:
        super().__init__(reduction, **kwargs)
        self.rounds = arguments.whole_number("rounds", rounds, 1, tf.int32.max)
        self.seed = seed
        self.seed_generator = keras.random.SeedGenerator(seed)

    def _coarsen(
        self, positions: tf.Tensor, edges: tf.Tensor, node_counts: tf.Tensor, training: bool
    ) -> graph.Coarse:
        seed = keras.random.randint((), 0, tf.int32.max, seed=self.seed_generator) if training else 0
        return graph.graclus(positions, edges, node_counts, self.rounds, seed)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"rounds": self.rounds, "seed": self.seed}


@keras.saving.register_keras_serializable(package="tf_spline")
class VoxelPool(_ClusterPool):
    """Pooling over the nodes of a graph that lie in the same cell, `floor(positions / size)`.

    The cells start at the origin, and only those that hold a node cost time or memory.

    Example:

    >>> x, positions = np.array([[1.0], [5.0], [2.0]]), np.array([[0.5, 0.5], [3.0, 0.0], [1.5, 1.5]])
    >>> edges, node_counts = np.array([[0, 1], [2, 1]]), np.array([3])
    >>> pool = tf_spline.layers.VoxelPool(size=2.0)
    >>> x, edges, positions, node_counts, cluster = pool([x, edges, positions, node_counts])
    >>> x.numpy().tolist(), positions.numpy().tolist(), cluster.numpy().tolist()
    ([[2.0], [5.0]], [[1.0, 1.0], [3.0, 0.0]], [0, 1, 0])

    Args:
        size: a cell's side, in the units of the positions: one value, or one per axis.
        reduction: how a cell's features are combined: `"max"`, `"mean"` or `"sum"`.

    Inputs, call arguments and outputs:
        As for `GraclusPool`. For a point cloud, `edges` may be None.
    """

    def __init__(self, size: float | Sequence[float], reduction: str = "max", **kwargs: Any) -> None:
        super().__init__(reduction, **kwargs)
        self.size = lengths("size", size)

    def build(self, input_shape: Sequence[Shape]) -> None:
        if isinstance(input_shape, list | tuple) and len(input_shape) == 4 and input_shape[1] is None:
            input_shape = [input_shape[0], (0, 2), *input_shape[2:]]
        super().build(input_shape)
        check_axes("size", self.size, input_shape[2])

    def _coarsen(
        self, positions: tf.Tensor, edges: tf.Tensor, node_counts: tf.Tensor, training: bool
    ) -> graph.Coarse:
        # Unlike `/`, this is not rewritten as a product, which would move nodes that lie on a border.
        cells = tf.math.floordiv(tf.stop_gradient(positions), tf.constant(self.size, positions.dtype))
        # Cells that overflow would merge. Positions that are not finite raise a separate error.
        is_valid = tf.math.is_finite(cells) | ~tf.math.is_finite(positions)
        cells = guards.require_each(is_valid, "cells", cells, f"`positions` / {self.size} must be finite")
        ids = tf.cast(graph_of_nodes(node_counts, positions), tf.int64)
        num_nodes = tf.size(ids, tf.int64)
        # Renumbering after each axis keeps the keys below N * N, however far apart the cells are.
        for along_axis in tf.unstack(cells, axis=1):
            ids = tf.unique(ids * num_nodes + tf.unique(along_axis, tf.int64).idx, tf.int64).idx
        first_nodes = tf.math.unsorted_segment_min(tf.range(num_nodes), ids, num_nodes)
        return graph.coarsen(positions, edges, node_counts, tf.cast(tf.gather(first_nodes, ids), tf.int32))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"size": self.size}


@keras.saving.register_keras_serializable(package="tf_spline")
class Unpool(GraphLayer):
    """Gives each node the features of its cluster, as in the decoder of a U-Net.

    Example:

    >>> tf_spline.layers.Unpool()([np.array([[2.0], [5.0]]), np.array([0, 1, 0])]).numpy().tolist()
    [[2.0], [5.0], [2.0]]

    Input shapes:
        `[x, cluster]`: `[M, C]` or `[B, M, C]` on the coarse graph, and `[N]` as the pooling returned it.

    Output shape:
        `[N, C]` or `[B, N, C]`.
    """

    input_names = ("x", "cluster")
    takes_signals = True

    def call(self, inputs: Sequence[tf.Tensor]) -> tf.Tensor:
        x, cluster = tf.cast(inputs[0], self.full_dtype), arguments.as_indices("`cluster`", inputs[1])
        cluster = guards.require_ids("`cluster`", "cluster", cluster, tf.shape(x)[-2])
        unpooled = laid_out_like(x, segments.gather(rows_first(x), cluster))
        return tf.cast(unpooled, self.compute_dtype)

    def compute_output_shape(self, input_shape: Sequence[Shape]) -> Shape:
        x, cluster = input_shape
        return (*x[:-2], cluster[0], x[-1])
