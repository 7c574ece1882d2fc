"""The graph ops in NumPy and plain Python."""

from types import SimpleNamespace

import numpy as np

from tests.support import pool_reference
from tests.support.raw_ops import rules
from tests.support.raw_ops.rules import check_shape, require


def _graph_of_nodes(positions, edges, node_counts):
    nodes, axes = check_shape(positions, None, None)
    check_shape(edges, None, 2)
    check_shape(node_counts, None)
    require(axes > 0 and (node_counts >= 0).all() and sum(node_counts.tolist()) == nodes)
    require(np.isfinite(positions))
    rules.check_ids(edges, nodes)
    graph_of = np.repeat(np.arange(len(node_counts)), node_counts)
    require(graph_of[edges[:, 0]] == graph_of[edges[:, 1]])
    return graph_of


def edge_offsets(positions, edges, node_counts, scope):
    require(scope in ("unscaled", "graph", "target"))
    graph_of, (sources, targets) = _graph_of_nodes(positions, edges, node_counts), edges.T
    offsets, groups = (
        positions[sources] - positions[targets],
        graph_of[targets] if scope == "graph" else targets,
    )
    largest = np.zeros(len(positions) + len(node_counts))
    if scope != "unscaled":
        np.maximum.at(largest, groups, np.abs(offsets).max(axis=1, initial=0))
    scales = np.where(largest[groups] > 0, largest[groups], 1)
    return [offsets / scales[:, None], scales, groups]


def _coarse(positions, edges, node_counts, graph_of, leaders):
    first_nodes, cluster = np.unique(leaders, return_inverse=True)
    counts = np.bincount(graph_of[first_nodes], minlength=len(node_counts))
    return [*pool_reference.merge(edges, positions, cluster), counts, cluster]


def coarsen(leaders, **batch):
    graph_of = _graph_of_nodes(**batch)
    rules.check_ids(leaders, *check_shape(leaders, len(graph_of)))
    require((leaders[leaders] == leaders) & (graph_of[leaders] == graph_of))
    return _coarse(**batch, graph_of=graph_of, leaders=leaders)


def graclus(positions, edges, node_counts, seed, rounds):
    require(rounds >= 1 and seed.shape == ())
    graph_of = _graph_of_nodes(positions, edges, node_counts)
    leaders = np.zeros(len(positions), int)
    for graph in np.unique(graph_of):
        nodes = np.flatnonzero(graph_of == graph)
        local_edges = edges[graph_of[edges[:, 0]] == graph] - nodes[0]
        alone = SimpleNamespace(num_nodes=len(nodes), edges=local_edges, positions=positions[nodes])
        cluster = pool_reference.graclus_clusters(alone, rounds, int(seed))
        leaders[nodes] = nodes[np.unique(cluster, return_index=True)[1]][cluster]
    return _coarse(positions, edges, node_counts, graph_of, leaders)


def _with_spare_cluster(cluster, clusters, check_range):
    """Puts the nodes whose cluster is out of range in one extra cluster."""
    in_range = (cluster >= 0) & (cluster < clusters)
    require(in_range | (not check_range))
    return np.where(in_range, cluster, clusters)


def cluster_max(x, cluster, num_clusters, check_range):
    features, clusters = rules.with_signal_axis(x), rules.count(num_clusters)
    check_shape(cluster, x.shape[-2])
    cluster = _with_spare_cluster(cluster, clusters, check_range)
    shape = *x.shape[:-2], clusters, x.shape[-1]
    rules.check_size(shape)
    return [each[:, :-1].reshape(shape) for each in rules.segment_max(features, cluster, clusters + 1)]


def cluster_max_grad(out_grad, cluster, winners, check_range):
    features = rules.with_signal_axis(out_grad)
    check_shape(winners, *out_grad.shape)
    shape = *out_grad.shape[:-2], *check_shape(cluster, None), out_grad.shape[-1]
    require(features.shape[1] <= rules.MAX_COUNT)
    cluster = _with_spare_cluster(cluster, features.shape[1], check_range)
    spare = rules.zeros((len(features), 1, features.shape[2]))
    features, winners = (
        np.concatenate([each, spare], 1) for each in (features, rules.with_signal_axis(winners))
    )
    return [rules.segment_max_grad(features, cluster, winners).reshape(shape)]
