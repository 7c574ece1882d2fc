"""The event graph by brute force in NumPy."""

import numpy as np

from tests.support.raw_ops import rules
from tests.support.raw_ops.rules import check_shape, require


def event_graph(events, node_counts, history, radius, scale, k, T=None):
    count, columns = check_shape(events, None, None)
    check_shape(node_counts, None), check_shape(radius), check_shape(scale, 3)
    require(columns >= 3 and (node_counts >= 0).all() and sum(node_counts.tolist()) == count)
    require(1 <= k <= 256 and rules.count(history) <= count)
    require([1e-37 <= each <= 1e37 for each in (radius, *scale)])
    require((events[:, :2] >= -(2**30)) & (events[:, :2] <= 2**30))
    reach = (np.arange(1, 130)[:, None] * scale[:2] <= radius).sum(axis=0)
    require(reach <= 128)
    if history < count:
        require(np.prod(np.ptp(events[history:, :2], axis=0) + 1 + 2 * reach) <= 2**25)

    edges, pseudo = [np.zeros((0, 2), int)], [np.zeros((0, 3))]
    for ids in np.split(np.arange(count), np.cumsum(node_counts))[:-1]:
        times = events[ids, 2]
        require(times[:-1] <= times[1:])
        for target in ids[ids >= history]:
            earlier = ids[times < events[target, 2]]
            ages = events[target, 2:3].astype(np.uint64) - events[earlier, 2].astype(np.uint64)
            offsets = np.column_stack([events[earlier, :2] - events[target, :2], -ages.astype(float)]) * scale
            distances = np.square(offsets).cumsum(axis=1)[:, -1]  # Unlike `sum`, `cumsum` adds in order.
            nearest = np.argsort(distances, kind="stable")[:k]
            chosen = np.sort(nearest[np.sqrt(distances[nearest]) <= radius])
            edges.append(np.stack([earlier[chosen], np.full_like(chosen, target - history)], axis=1))
            pseudo.append(offsets[chosen] / (2 * radius) + 0.5)
    return [np.concatenate(edges), np.concatenate(pseudo)]
