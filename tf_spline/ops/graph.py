"""The native steps of the coordinate and pooling layers, and their gradients."""

from typing import NamedTuple

import tensorflow as tf

from tf_spline.ops.arguments import as_indices
from tf_spline.ops.library import native


class Coarse(NamedTuple):
    """A batch with the nodes of each cluster merged, and the cluster of each original node."""

    edges: tf.Tensor
    positions: tf.Tensor
    node_counts: tf.Tensor
    cluster: tf.Tensor


def edge_offsets(
    positions: tf.Tensor, edges: tf.Tensor, node_counts: tf.Tensor, scope: str
) -> tuple[tf.Tensor, tf.Tensor]:
    """Checks a batch, and returns `positions[source] - positions[target]` and each edge's group.

    With `scope` "graph" or "target", the edges of one graph or one target are a group, whose offsets are
    divided by their largest absolute component. With "unscaled" they are left alone.
    """
    offsets, _, groups = native.tf_spline_edge_offsets(positions, *_ids(edges, node_counts), scope=scope)
    return offsets, groups


def graclus(
    positions: tf.Tensor, edges: tf.Tensor, node_counts: tf.Tensor, rounds: int, seed: tf.Tensor
) -> Coarse:
    """Merges pairs of neighbours, `rounds` times, visiting the nodes in the order that `seed` fixes."""
    seed = tf.cast(seed, tf.int64)
    return Coarse(*native.tf_spline_graclus(positions, *_ids(edges, node_counts), seed, rounds=rounds))


def coarsen(positions: tf.Tensor, edges: tf.Tensor, node_counts: tf.Tensor, leaders: tf.Tensor) -> Coarse:
    """Merges the nodes that have the same leader: a node of their graph that leads itself."""
    return Coarse(*native.tf_spline_coarsen(positions, *_ids(edges, node_counts), leaders))


def cluster_max(x: tf.Tensor, cluster: tf.Tensor, num_clusters: tf.Tensor) -> tf.Tensor:
    """The largest value of each channel in each cluster, for `x` of shape `[N, C]` or `[B, N, C]`."""
    return native.tf_spline_cluster_max(x, cluster, tf.cast(num_clusters, tf.int64)).out


def _ids(edges: tf.Tensor, node_counts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return as_indices("`edges`", edges), as_indices("`node_counts`", node_counts)


def _sum_by(values: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
    """Gives each value the sum of those with its id."""
    count = tf.maximum(tf.reduce_max(ids), 0) + 1
    return tf.gather(tf.math.unsorted_segment_sum(values, ids, count), ids)


@tf.RegisterGradient("TfSplineEdgeOffsets")
def _offsets_gradient(op: tf.Operation, gradient: tf.Tensor, *_: None) -> list[tf.Tensor | None]:
    (positions, edges, _counts), (offsets, scales, groups) = op.inputs, op.outputs
    gradient = tf.convert_to_tensor(gradient)
    if op.get_attr("scope") != b"unscaled":
        # The components that set a scale came out as 1 or -1. They share its gradient equally.
        extremes = tf.where(tf.abs(offsets) == 1, offsets, 0.0)
        through_scale, ties = (
            _sum_by(tf.reduce_sum(v, axis=1), groups) for v in (gradient * offsets, extremes**2)
        )
        gradient = (gradient - extremes * tf.math.divide_no_nan(through_scale, ties)[:, None]) / scales[
            :, None
        ]
    sources, targets = (
        tf.math.unsorted_segment_sum(gradient, edges[:, end], tf.shape(positions)[0]) for end in (0, 1)
    )
    return [sources - targets, None, None]


@tf.RegisterGradient("TfSplineGraclus")
@tf.RegisterGradient("TfSplineCoarsen")
def _coarse_gradient(op: tf.Operation, *gradients: tf.Tensor) -> list[tf.Tensor | None]:
    cluster, gradient = Coarse(*op.outputs).cluster, tf.convert_to_tensor(Coarse(*gradients).positions)
    sizes = _sum_by(tf.ones_like(cluster, gradient.dtype), cluster)
    return [tf.gather(gradient, cluster) / sizes[:, None], None, None, None]


@tf.RegisterGradient("TfSplineClusterMax")
def _max_gradient(op: tf.Operation, gradient: tf.Tensor, _: None) -> list[tf.Tensor | None]:
    return [native.tf_spline_cluster_max_grad(gradient, op.inputs[1], op.outputs[1]), None, None]
