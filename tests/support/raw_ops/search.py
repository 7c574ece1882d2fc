"""The search ops by brute force in NumPy."""

import numpy as np

from tests.support.raw_ops import rules
from tests.support.raw_ops.rules import check_shape, require


def _graphs(positions, node_counts):
    """Each graph's node ids."""
    nodes, axes = check_shape(positions, None, None)
    check_shape(node_counts, None)
    require(axes > 0 and (node_counts >= 0).all() and sum(node_counts.tolist()) == nodes)
    require(np.abs(positions) <= (1e15 if positions.dtype == np.float32 else 1e150))
    return np.split(np.arange(nodes), np.cumsum(node_counts))[:-1]


def _squared_distances(points, point):
    """Unlike `sum`, `cumsum` adds in order."""
    return np.square(points - point).cumsum(axis=1)[:, -1]


def neighbors(positions, node_counts, queries, query_counts, max_squared_distance, k, bipartite, time_axis):
    graphs = _graphs(positions, node_counts)
    check_shape(max_squared_distance)
    require(k >= 1 and -1 <= time_axis < positions.shape[1] and max_squared_distance >= 0)
    if not bipartite:
        queries, query_counts = positions, node_counts
    check_shape(queries, None, positions.shape[1])
    check_shape(query_counts, len(node_counts))
    edges = [np.zeros((0, 2), int)]
    for ids, rows in zip(graphs, _graphs(queries, query_counts), strict=True):
        points = positions[ids] if len(ids) else None
        for row in rows if len(ids) else ():
            distances = _squared_distances(points, queries[row])
            allowed = (distances <= max_squared_distance) & (bipartite | (ids != row))
            if time_axis >= 0:
                allowed &= points[:, time_axis] < queries[row, time_axis]
            sources = np.sort(ids[allowed][np.argsort(distances[allowed], kind="stable")][:k])
            edges.append(np.stack([sources, np.full_like(sources, row)], axis=1))
    return [np.concatenate(edges)]


def farthest_points(positions, node_counts, sample_counts):
    graphs = _graphs(positions, node_counts)
    check_shape(sample_counts, len(node_counts))
    require((np.minimum(node_counts, 1) <= sample_counts) & (sample_counts <= node_counts))
    samples, cluster = [], rules.zeros((len(positions),), int)
    for ids, count in zip(graphs, sample_counts, strict=True):
        if count == 0:
            continue
        points, nearest = positions[ids], np.full(len(ids), np.inf)
        centroid = (points.cumsum(axis=0, dtype=float)[-1] / len(ids)).astype(points.dtype)
        chosen = _squared_distances(points, centroid).argmax()
        for _ in range(count):
            distances = _squared_distances(points, points[chosen])
            distances[chosen] = -1
            cluster[ids[distances < nearest]] = len(samples)
            samples.append(ids[chosen])
            nearest = np.minimum(nearest, distances)
            chosen = nearest.argmax()
    return [np.array(samples, int), cluster]
