"""The ops of the coordinate and pooling layers."""

from typing import NamedTuple

import tensorflow as tf

from tf_spline.ops import mode
from tf_spline.ops.arguments import as_floats, as_indices
from tf_spline.ops.library import native
from tf_spline.ops.portable import graph as portable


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
    batch = _batch(positions, edges, node_counts)
    if mode.is_portable():
        return portable.edge_offsets(*batch, scope)
    offsets, _, groups = native.tf_spline_edge_offsets(*batch, scope=scope)
    return offsets, groups


def graclus(
    positions: tf.Tensor, edges: tf.Tensor, node_counts: tf.Tensor, rounds: int, seed: tf.Tensor
) -> Coarse:
    """Merges pairs of neighbours, `rounds` times, visiting the nodes in the order that `seed` fixes."""
    merge = portable.graclus if mode.is_portable() else native.tf_spline_graclus
    return Coarse(*merge(*_batch(positions, edges, node_counts), tf.cast(seed, tf.int64), rounds=rounds))


def coarsen(positions: tf.Tensor, edges: tf.Tensor, node_counts: tf.Tensor, leaders: tf.Tensor) -> Coarse:
    """Merges the nodes that have the same leader: a representative in their graph, and its own leader."""
    merge = portable.coarsen if mode.is_portable() else native.tf_spline_coarsen
    return Coarse(*merge(*_batch(positions, edges, node_counts), as_indices("`leaders`", leaders)))


def cluster_max(
    x: tf.Tensor, cluster: tf.Tensor, num_clusters: tf.Tensor, check_range: bool = True
) -> tf.Tensor:
    """The largest value of each channel in each cluster, for `x` of shape `[N, C]` or `[B, N, C]`.

    Where `cluster` is known to be in range, `check_range=False` avoids a GPU synchronisation.
    """
    inputs = as_floats(x), as_indices("`cluster`", cluster), as_indices("`num_clusters`", num_clusters)
    if mode.is_portable():
        return portable.cluster_max(*inputs)
    return native.tf_spline_cluster_max(*inputs, check_range=check_range).out


def _batch(
    positions: tf.Tensor, edges: tf.Tensor, node_counts: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    return as_floats(positions), as_indices("`edges`", edges), as_indices("`node_counts`", node_counts)
