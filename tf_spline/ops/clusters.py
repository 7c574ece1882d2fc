"""Carries features, weights and faces from a batch of graphs to its coarsened version."""

import tensorflow as tf

from tf_spline.ops import graph, guards, segments
from tf_spline.ops.arguments import as_indices
from tf_spline.ops.portable.graph import pack_edges
from tf_spline.ops.portable.segments import counts
from tf_spline.ops.shapes import columns, sizes
from tf_spline.ops.weighted import divide_by_totals


class Clusters:
    """Reductions over the clusters of a coarsening, whose op has validated the nodes and edges."""

    def __init__(self, coarse: graph.Coarse) -> None:
        self.count = tf.shape(coarse.positions)[0]
        self._cluster, self._coarse_edges = coarse.cluster, coarse.edges

    def reduce(self, x: tf.Tensor, reduction: str, weights: tf.Tensor | None) -> tf.Tensor:
        """The max, mean or sum of `[N, C]` or `[B, N, C]` over each cluster. Only the mean is weighted."""
        if reduction == "max":
            return graph.cluster_max(x, self._cluster, self.count, check_range=False)
        rows = segments.rows_first(x)
        rows = guards.require_shape("x", rows, [*sizes(self._cluster), None, None], "a row for each node")
        if reduction == "mean":
            weights = tf.ones_like(self._cluster, x.dtype) if weights is None else weights
            rows *= tf.reshape(self._normalized(weights), (-1, 1, 1))
        return segments.laid_out_like(x, segments.segment_sum(rows, self._cluster, self.count))

    def centroids(self, positions: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
        """The weighted mean positions. They decide later clusters, so the portable form uses float64 too."""
        shares = tf.expand_dims(self._normalized(tf.cast(weights, tf.float64)), 1)
        means = segments.segment_sum(tf.cast(positions, tf.float64) * shares, self._cluster, self.count)
        return tf.cast(means, positions.dtype)

    def merge_edge_features(self, features: tf.Tensor, edges: tf.Tensor) -> tf.Tensor:
        """For each coarse edge, the mean of the `[E, C]` features of the edges that it replaces."""
        features = guards.require_shape("edge_features", features, [sizes(edges)[0], None], "a row per edge")
        keys = [pack_edges(*columns(each)) for each in (self._coarse_edges, tf.gather(self._cluster, edges))]
        # The coarse edges are distinct and come first, so they keep their numbers. The rest are self-loops.
        count = tf.size(keys[0])
        ids = tf.minimum(tf.unique(tf.concat(keys, 0)).idx[count:], count)
        sums = segments.segment_sum(features, ids, count + 1)
        return divide_by_totals(sums, counts(ids, count + 1, sums.dtype))[:count]

    def remap_faces(self, faces: tf.Tensor) -> tf.Tensor:
        """The triangles between clusters, without the degenerate ones."""
        faces = guards.require_shape("faces", as_indices("`faces`", faces), [None, 3], "three corners")
        faces = guards.require_ids("Node ids", "faces", faces, tf.size(self._cluster))
        faces = tf.gather(self._cluster, faces)
        a, b, c = columns(faces)
        return tf.gather(faces, tf.where((a != b) & (b != c) & (c != a))[:, 0])

    def _normalized(self, weights: tf.Tensor) -> tf.Tensor:
        """Weights that add up to 1 in each cluster. Where all were 0, they are equal."""

        def totals(values: tf.Tensor) -> tf.Tensor:
            return segments.gather(segments.segment_sum(values, self._cluster, self.count), self._cluster)

        weights = tf.where(totals(weights) > 0, weights, tf.ones_like(weights))
        return weights / totals(weights)
