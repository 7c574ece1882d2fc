"""Exact shortest path lengths between pairs of nodes, by SciPy's Dijkstra with a bounded radius.

Each search stops a little past a lower bound on its distance. The few that miss their goal are repeated.
"""

from typing import Any

import numpy as np

_DISTANCES_AT_ONCE = 1 << 20  # 8 MB, which stay in the cache.
_MARGINS = (1.25, 3, np.inf)  # Each round's radius, as a multiple of the lower bound.
_MAX_LANDMARKS = 8
_SEARCHES_PER_LANDMARK = 16  # A landmark costs one unbounded search.
_MAX_SPREAD = 1.1  # Of the radii in one call, which all take the largest.


def path_lengths(graph: Any, points: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Returns the length of the shortest path from each start to its end, or infinity if there is none.

    Args:
        graph: a symmetric sparse matrix of edge lengths.
        points: the nodes' positions. No edge is shorter than the straight line between its ends.
        starts, ends: `[M]` node ids.
    """
    from scipy.sparse import csgraph

    if len(np.unique(ends)) < len(np.unique(starts)):  # Pairs with one start share a search.
        starts, ends = ends, starts
    _, components = csgraph.connected_components(graph, connection="strong")
    lengths, pending = np.full(len(starts), np.inf), np.flatnonzero(components[starts] == components[ends])
    bounds = np.zeros(len(starts))
    bounds[pending] = _lower_bounds(graph, points, starts[pending], ends[pending])
    for margin in _MARGINS:
        radii = margin * np.maximum(bounds[pending], np.finfo(float).tiny)
        lengths[pending] = _search(graph, starts[pending], ends[pending], radii)
        pending = pending[np.isinf(lengths[pending])]
    return lengths


def _lower_bounds(graph: Any, points: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The straight line, or the triangle inequality with a few landmarks that lie far apart."""
    from scipy.sparse import csgraph

    bounds = np.linalg.norm(points[starts] - points[ends], axis=1)
    to_landmarks = np.full(len(starts), np.inf)
    for _ in range(min(len(np.unique(starts)) // _SEARCHES_PER_LANDMARK, _MAX_LANDMARKS)):
        distances = csgraph.dijkstra(graph, indices=starts[np.argmax(to_landmarks)])
        to_landmarks = np.minimum(to_landmarks, distances[starts])
        distances[np.isinf(distances)] = 0  # Another component.
        bounds = np.maximum(bounds, np.abs(distances[starts] - distances[ends]))
    return bounds


def _search(graph: Any, starts: np.ndarray, ends: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Searches once from each distinct start, at least as far as its pairs' radii. A miss is infinite."""
    from scipy.sparse import csgraph

    limits = np.zeros(graph.shape[0])
    np.maximum.at(limits, starts, radii)
    origins = np.flatnonzero(limits)
    origins = origins[np.argsort(limits[origins], kind="stable")]
    ranks = np.empty(len(limits), np.int64)
    ranks[origins], limits = np.arange(len(origins)), limits[origins]
    order = np.argsort(ranks[starts])
    rows, lengths = ranks[starts[order]], np.empty(len(starts))
    first, batch = 0, max(_DISTANCES_AT_ONCE // graph.shape[0], 1)
    while first < len(origins):
        stop = min(first + batch, int(np.searchsorted(limits, _MAX_SPREAD * limits[first], side="right")))
        distances = csgraph.dijkstra(graph, indices=origins[first:stop], limit=limits[stop - 1])
        pairs = slice(*np.searchsorted(rows, [first, stop]))
        lengths[order[pairs]] = distances[rows[pairs] - first, ends[order[pairs]]]
        first = stop
    return lengths
