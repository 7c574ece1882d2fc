"""Neighbour search and farthest-point sampling by brute force, with the rounding and ties of cc/search."""

import math

import tensorflow as tf

from tf_spline.ops import batch, guards
from tf_spline.ops.portable.graph import reject_xla
from tf_spline.ops.shapes import sizes

_MAX_COORDINATE = {tf.float32: 1e15, tf.float64: 1e150}  # as in cc/search/cloud.cc
_MAX_BLOCK_QUERIES, _BLOCK_DISTANCES = 1024, 2**22


@guards.nan_if_invalid
def neighbors(
    positions: tf.Tensor,
    node_counts: tf.Tensor,
    queries: tf.Tensor,
    query_counts: tf.Tensor,
    max_squared_distance: tf.Tensor,
    k: int,
    bipartite: bool,
    time_axis: int,
) -> tf.Tensor:
    """Compares a block of queries at a time with all the points of their graphs."""
    reject_xla()
    planes, graphs = _validated(positions, node_counts)
    query_planes, query_graphs = planes, graphs
    if bipartite:
        queries = guards.require_shape(
            "queries", queries, [None, sizes(planes)[0]], "as many axes as positions"
        )
        query_counts = guards.require_shape("query_counts", query_counts, sizes(node_counts), "one per graph")
        query_planes, query_graphs = _validated(queries, query_counts)
    counts = tf.math.unsorted_segment_sum(tf.ones_like(graphs), graphs, tf.size(node_counts))
    begins, ends = (tf.gather(tf.cumsum(counts, exclusive=each), query_graphs) for each in (True, False))

    def search_block(first: tf.Tensor, edges: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        size = tf.clip_by_value(_BLOCK_DISTANCES // (ends[first] - begins[first] + 1), 1, _MAX_BLOCK_QUERIES)
        # A block holds further graphs only while their points are few too.
        fits = ends[first : first + size] - ends[first] < size
        last = first + tf.reduce_sum(tf.cast(fits, tf.int32)) - 1
        rows, ids = tf.range(first, last + 1), tf.range(begins[first], ends[last])
        targets = tf.expand_dims(tf.gather(query_planes, rows, axis=1), 2)
        sources = tf.expand_dims(tf.gather(planes, ids, axis=1), 1)
        distances = squared_distances(sources, targets)
        is_allowed = tf.equal(tf.gather(graphs, ids), tf.expand_dims(tf.gather(query_graphs, rows), 1))
        is_allowed &= distances <= max_squared_distance
        if not bipartite:
            is_allowed &= tf.not_equal(ids, tf.expand_dims(rows, 1))
        if time_axis >= 0:
            is_allowed &= sources[time_axis] < targets[time_axis]
        found = nearest(tf.where(is_allowed, distances, math.inf), k) + tf.stack([begins[first], first])
        return last + 1, tf.concat([edges, found], 0)

    return tf.while_loop(
        lambda first, _: first < tf.size(query_graphs),
        search_block,
        (tf.constant(0), tf.zeros((0, 2), tf.int32)),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, 2])),
        parallel_iterations=1,
    )[1]


@guards.nan_if_invalid
def farthest_points(
    positions: tf.Tensor, node_counts: tf.Tensor, sample_counts: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each step adds a sample to every graph that needs another."""
    reject_xla()
    planes, graphs = _validated(positions, node_counts)
    counts = guards.require_shape("sample_counts", sample_counts, sizes(node_counts), "one per graph")
    fits = (counts >= tf.minimum(node_counts, 1)) & (counts <= node_counts)
    rule = "A graph's sample count must be from 1 to its node count, or 0 if it is empty"
    counts = tf.cast(guards.require_each(fits, "sample_counts", counts, rule), tf.int32)
    nodes, num_graphs = tf.range(tf.size(graphs)), tf.size(counts)
    first_sample, wanted = tf.gather(tf.cumsum(counts, exclusive=True), graphs), tf.gather(counts, graphs)

    def farthest(distances: tf.Tensor) -> tf.Tensor:
        """For each node, the farthest one of its graph."""
        largest = tf.gather(tf.math.unsorted_segment_max(distances, graphs, num_graphs), graphs)
        candidates = tf.where(distances == largest, nodes, tf.int32.max)
        return tf.gather(tf.math.unsorted_segment_min(candidates, graphs, num_graphs), graphs)

    def add_sample(step: tf.Tensor, sample: tf.Tensor, distances: tf.Tensor, cluster: tf.Tensor) -> tuple:
        to_sample = squared_distances(planes, tf.gather(planes, sample, axis=1))
        to_sample = tf.where(nodes == sample, -tf.ones_like(to_sample), to_sample)  # -1 marks the samples.
        is_nearer = (to_sample < distances) & (step < wanted)
        distances = tf.where(is_nearer, to_sample, distances)
        return step + 1, farthest(distances), distances, tf.where(is_nearer, first_sample + step, cluster)

    centroids = tf.math.unsorted_segment_mean(tf.cast(tf.transpose(planes), tf.float64), graphs, num_graphs)
    centroids = tf.transpose(tf.gather(tf.cast(centroids, planes.dtype), graphs))
    start = farthest(squared_distances(planes, centroids))
    steps = tf.reduce_max(counts)
    _, _, distances, cluster = tf.while_loop(
        lambda step, *_: step < steps,
        add_sample,
        (tf.constant(0), start, tf.fill(tf.shape(nodes), tf.constant(math.inf, planes.dtype)), graphs),
        shape_invariants=(tf.TensorShape([]), *(tf.TensorShape([None]),) * 3),
    )
    samples = tf.math.unsorted_segment_sum(tf.where(distances < 0, nodes, 0), cluster, tf.reduce_sum(counts))
    return samples, tf.ensure_shape(cluster, positions.shape[:1])


def _validated(positions: tf.Tensor, node_counts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the coordinates as `[P, N]`, and each node's graph."""
    positions = guards.require_shape("positions", tf.stop_gradient(positions), [None, None], "nodes, axes")
    limit = _MAX_COORDINATE[positions.dtype]
    rule = f"`positions` must be finite, and at most {limit:g} in magnitude"
    positions = guards.require_each(tf.abs(positions) <= limit, "positions", positions, rule)
    # LiteRT drops the assertion that the counts add up, and the numbers must still be in range.
    graphs = tf.minimum(batch.graph_of_nodes(node_counts, positions), tf.size(node_counts) - 1)
    return tf.transpose(positions), graphs


def squared_distances(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """Adds over the first axis in a loop, since a reduction or a chain of additions may be reordered."""
    first = tf.square(a[0] - b[0])
    return tf.while_loop(
        lambda axis, _: axis < tf.shape(a)[0],
        lambda axis, total: (axis + 1, total + tf.square(a[axis] - b[axis])),
        (tf.constant(1), first),
        parallel_iterations=1,
    )[1]


def nearest(distances: tf.Tensor, k: int) -> tf.Tensor:
    """Sorted pairs `(column, row)` of each row's `k` smallest finite entries. `top_k` prefers the first."""
    width = tf.shape(distances)[1]
    k = tf.minimum(k, width)
    negated, columns = tf.math.top_k(-distances, k)
    columns = -tf.math.top_k(-tf.where(negated > -math.inf, columns, width), k).values
    found = tf.where(columns < width)
    return tf.stack([tf.gather_nd(columns, found), tf.cast(found[:, 0], tf.int32)], axis=1)
