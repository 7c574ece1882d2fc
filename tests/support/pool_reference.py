"""Pooling of one graph in plain Python, written from the documentation."""

import numpy as np


def rank(number):
    number %= 2**32
    for _ in range(2):
        number = (number ^ number >> 16) * 0x45D9F3B % 2**32
    return number ^ number >> 16


def merge(edges, positions, cluster):
    """Returns the coarse edges and positions."""
    pairs = {(cluster[t], cluster[s]) for s, t in edges if cluster[s] != cluster[t]}
    means = [positions[cluster == c].astype(float).mean(axis=0) for c in np.unique(cluster)]
    coarse_positions = np.reshape(means, (-1, positions.shape[1])).astype(positions.dtype)
    return np.reshape(sorted(pairs), (-1, 2))[:, ::-1].astype(int), coarse_positions


def numbered_by_first_node(keys):
    numbers = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], int)


def match(edges, positions, seed):
    neighbours = [set() for _ in positions]
    for source, target in edges.tolist():
        if source != target:
            neighbours[source].add(target)
            neighbours[target].add(source)

    def weight(a, b):
        length = np.sqrt(sum(float(offset) ** 2 for offset in positions[a] - positions[b]))
        return length * (1 / len(neighbours[a]) + 1 / len(neighbours[b]))

    visitor = {}
    for node in sorted(range(len(positions)), key=lambda node: rank(node + seed)):
        if node not in visitor:
            free = sorted(neighbours[node] - visitor.keys())
            partner = free[np.argmax([weight(node, other) for other in free])] if free else node
            visitor[node] = visitor[partner] = node
    return numbered_by_first_node(visitor[node] for node in range(len(positions)))


def graclus_clusters(graph, rounds=1, seed=0):
    cluster, level = np.arange(graph.num_nodes), (graph.edges, graph.positions)
    for _ in range(rounds):
        cluster = match(*level, seed)[cluster]
        level = merge(graph.edges, graph.positions, cluster)
        if len(level[0]) == 0:
            break
    return cluster


def voxel_clusters(graph, size):
    return numbered_by_first_node(map(tuple, np.floor(graph.positions / np.float32(size))))


def pool_each(graphs, clusters_of, **options):
    """Returns what a pooling layer should, for a batch of these graphs."""
    parts, start = [], 0
    for graph in graphs:
        cluster = clusters_of(graph, **options)
        edges, positions = merge(graph.edges, graph.positions, cluster)
        x = np.reshape(
            [graph.x[cluster == c].max(axis=0) for c in np.unique(cluster)], (-1, graph.x.shape[1])
        )
        parts.append((x, edges + start, positions, [len(x)], cluster + start))
        start += len(x)
    return [np.concatenate(part) for part in zip(*parts, strict=True)]
