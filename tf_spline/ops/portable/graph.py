"""Edge offsets, coarsening and Graclus in stock ops.

Stored models depend on their clusters, which must equal the native ones exactly. So every sum that affects a
cluster has the same precision and order as in cc/graph.
"""

import tensorflow as tf

from tf_spline.ops import batch, guards, mode
from tf_spline.ops.portable import segments
from tf_spline.ops.segments import gather, laid_out_like, rows_first
from tf_spline.ops.shapes import columns, sizes

_PRIORITY_SCALE = 2.0**200  # Larger than any edge weight.


@guards.nan_if_invalid
def edge_offsets(
    positions: tf.Tensor, edges: tf.Tensor, node_counts: tf.Tensor, scope: str
) -> tuple[tf.Tensor, tf.Tensor]:
    positions, sources, targets, node_graphs = _validated(positions, edges, node_counts)
    offsets = gather(positions, sources) - gather(positions, targets)
    groups = tf.gather(node_graphs, targets) if scope == "graph" else targets
    if scope == "unscaled":
        return offsets, groups
    # With all components in one list, those that tie for the largest share its gradient equally.
    largest = tf.math.unsorted_segment_max(
        tf.reshape(tf.abs(offsets), [-1]),
        tf.reshape(tf.broadcast_to(tf.expand_dims(groups, 1), tf.shape(offsets)), [-1]),
        tf.size(node_counts if scope == "graph" else node_graphs),
    )
    return offsets / tf.expand_dims(gather(tf.where(largest > 0, largest, 1.0), groups), 1), groups


@guards.nan_if_invalid
def cluster_max(x: tf.Tensor, cluster: tf.Tensor, num_clusters: tf.Tensor) -> tf.Tensor:
    features, count = rows_first(x), tf.cast(num_clusters, tf.int32)
    cluster = guards.require_shape("cluster", cluster, sizes(features)[:1], "one per node of x")
    cluster = guards.require_ids("`cluster`", "cluster", cluster, count)
    return laid_out_like(x, segments.maximum(features, cluster, count))


@guards.nan_if_invalid
def coarsen(
    positions: tf.Tensor, edges: tf.Tensor, node_counts: tf.Tensor, leaders: tf.Tensor
) -> tuple[tf.Tensor, ...]:
    reject_xla()
    positions, sources, targets, node_graphs = _validated(positions, edges, node_counts)
    leaders = guards.require_shape("leaders", leaders, sizes(positions)[:1], "one per node")
    leaders = guards.require_ids("Leaders", "leaders", leaders, tf.size(leaders))
    fits = (tf.gather(leaders, leaders) == leaders) & (tf.gather(node_graphs, leaders) == node_graphs)
    rule = "A node's leader must be a node of the same graph that leads itself"
    leaders = guards.require_each(fits, "leaders", leaders, rule)
    sources, targets, counts, cluster = _merge(sources, targets, tf.cast(node_counts, tf.int32), leaders)
    return tf.stack([sources, targets], axis=1), _means(positions, cluster, counts), counts, cluster


@guards.nan_if_invalid
def graclus(
    positions: tf.Tensor, edges: tf.Tensor, node_counts: tf.Tensor, seed: tf.Tensor, rounds: int
) -> tuple[tf.Tensor, ...]:
    reject_xla()
    positions, sources, targets, node_graphs = _validated(positions, edges, node_counts)
    finest = tf.stop_gradient(positions)

    def one_round(sources: tf.Tensor, targets: tf.Tensor, counts: tf.Tensor, cluster: tf.Tensor) -> tuple:
        leaders = _match(_means(finest, cluster, counts), sources, targets, _ranks(counts, seed))
        *coarse, merged = _merge(sources, targets, counts, leaders)
        return *coarse, tf.gather(merged, cluster)

    sources, targets, counts, cluster = tf.while_loop(
        lambda sources, *_: tf.size(sources) > 0,  # Once no edge is left, further rounds change nothing.
        one_round,
        (sources, targets, tf.cast(node_counts, tf.int32), tf.range(tf.size(node_graphs))),
        shape_invariants=(tf.TensorShape([None]),) * 4,
        maximum_iterations=rounds,
    )
    return tf.stack([sources, targets], axis=1), _means(positions, cluster, counts), counts, cluster


def reject_xla() -> None:
    if mode.in_xla():
        raise ValueError(
            "Layers that coarsen a graph or search for neighbours cannot run under jit_compile=True, because "
            "the sizes of their results depend on their inputs' values. Compile only the layers between them."
        )


def _validated(positions: tf.Tensor, edges: tf.Tensor, node_counts: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """Returns the positions, the edges' sources and targets, and each node's graph."""
    positions = guards.require_shape("positions", positions, [None, None], "nodes, axes")
    is_finite = tf.abs(positions) <= positions.dtype.max
    positions = guards.require_each(is_finite, "positions", positions, "`positions` must be finite")
    node_graphs = batch.graph_of_nodes(node_counts, positions)
    return positions, *columns(batch.checked_edges(edges, node_graphs)), node_graphs


def _merge(sources: tf.Tensor, targets: tf.Tensor, node_counts: tf.Tensor, leaders: tf.Tensor) -> tuple:
    """Returns the coarse sources, targets and node counts, and each node's cluster."""
    nodes = tf.size(leaders)
    leads = tf.cast(leaders == tf.range(nodes), tf.int32)
    cluster = tf.gather(tf.cumsum(leads, exclusive=True), leaders)
    node_graphs = batch.graph_numbers(node_counts, nodes)
    counts = tf.math.unsorted_segment_sum(leads, node_graphs, tf.size(node_counts))
    keys = tf.sort(_distinct_edges(tf.gather(cluster, sources), tf.gather(cluster, targets)))
    return *_unpack_edges(keys), counts, cluster


def pack_edges(sources: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """One int64 key for each edge. Keys sort by target, then by source."""
    return tf.cast(targets, tf.int64) * 2**31 + tf.cast(sources, tf.int64)


def _distinct_edges(sources: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """The keys of the edges, without duplicates and self-loops."""
    return tf.unique(pack_edges(sources, targets)[sources != targets]).y


def _unpack_edges(keys: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    return tf.cast(keys % 2**31, tf.int32), tf.cast(keys // 2**31, tf.int32)


def _means(positions: tf.Tensor, cluster: tf.Tensor, coarse_counts: tf.Tensor) -> tf.Tensor:
    count = tf.reduce_sum(coarse_counts)
    means = tf.math.unsorted_segment_mean(tf.cast(positions, tf.float64), cluster, count)
    return tf.cast(means, positions.dtype)


def _ranks(node_counts: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """The hash of cc/graph/matching.h, of each node's number within its graph."""
    nodes = tf.reduce_sum(node_counts)
    firsts = tf.gather(tf.cumsum(node_counts, exclusive=True), batch.graph_numbers(node_counts, nodes))

    def folded(value: tf.Tensor) -> tf.Tensor:
        value %= 2**32
        return tf.bitwise.bitwise_xor(value, value // 2**16)

    numbers = tf.cast(tf.range(nodes) - firsts, tf.int64) + seed
    return folded(folded(folded(numbers) * 0x45D9F3B) * 0x45D9F3B)


def _match(positions: tf.Tensor, sources: tf.Tensor, targets: tf.Tensor, ranks: tf.Tensor) -> tf.Tensor:
    """Each node's leader: the smaller of its pair. cc/graph/matching.h explains the steps."""
    count = tf.size(ranks)
    all_nodes = tf.range(count)
    undirected = _distinct_edges(tf.concat([sources, targets], 0), tf.concat([targets, sources], 0))
    others, nodes = _unpack_edges(undirected)
    offsets = tf.cast(tf.gather(positions, nodes) - tf.gather(positions, others), tf.float32)
    offsets = tf.cast(offsets, tf.float64)  # in which their squares are exact
    lengths = tf.sqrt(tf.cumsum(offsets * offsets, axis=1)[:, -1])  # Unlike a sum, this adds in order.
    shares = 1 / segments.counts(nodes, count, tf.float64)
    weights = lengths * (tf.gather(shares, nodes) + tf.gather(shares, others))
    # A node prefers the neighbours that are visited before it, the earliest first, and then the heaviest.
    lead = tf.cast(tf.gather(ranks, nodes) - tf.gather(ranks, others), tf.float64)
    preference = tf.where(lead > 0, lead * _PRIORITY_SCALE, tf.minimum(weights, _PRIORITY_SCALE / 2))

    def step(nodes: tf.Tensor, others: tf.Tensor, preference: tf.Tensor, leaders: tf.Tensor) -> tuple:
        """Pairs the nodes that propose to each other, and drops their edges."""
        is_best = preference == tf.gather(tf.math.unsorted_segment_max(preference, nodes, count), nodes)
        proposals = tf.math.unsorted_segment_min(tf.where(is_best, others, count), nodes, count)
        proposals = tf.where(proposals < count, proposals, all_nodes)
        is_settled = tf.gather(proposals, proposals) == all_nodes
        leaders = tf.where(is_settled, tf.minimum(leaders, proposals), leaders)
        left = tf.where(~(tf.gather(is_settled, nodes) | tf.gather(is_settled, others)))[:, 0]
        return tf.gather(nodes, left), tf.gather(others, left), tf.gather(preference, left), leaders

    return tf.while_loop(
        lambda nodes, *_: tf.size(nodes) > 0,
        step,
        (nodes, others, preference, all_nodes),
        shape_invariants=(tf.TensorShape([None]),) * 4,
    )[-1]
