"""Consistent signs on a graph whose edges vote for equal or opposite ones. This orients normals and faces."""

import numpy as np


def consistent_signs(pairs: np.ndarray, votes: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns a sign for each of `count` nodes, and the number of its connected component.

    As in Boruvka's algorithm, each round joins every cluster to the neighbour with the strongest vote.
    All votes between two clusters are added up, so a few wrong ones are outvoted.

    Args:
        pairs: `[E, 2]` node ids.
        votes: `[E]`, positive for equal signs and negative for opposite ones.
        count: the number of nodes.
    """
    signs, clusters = np.ones(count, np.int8), np.arange(count)
    first, second = pairs.astype(np.int64).T
    while (is_between := first != second).any():
        first, second, votes = _sum_repeated(first[is_between], second[is_between], votes[is_between])
        roots, flips = _join_strongest(first, second, votes, count)
        is_root = roots == np.arange(count)
        joined, count = (np.cumsum(is_root) - 1)[roots], int(is_root.sum())
        signs, clusters = signs * flips[clusters], joined[clusters]
        first, second, votes = joined[first], joined[second], votes * flips[first] * flips[second]
    return signs, clusters


def _sum_repeated(
    first: np.ndarray, second: np.ndarray, votes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    keys, index = np.unique(np.minimum(first, second) << 32 | np.maximum(first, second), return_inverse=True)
    return keys >> 32, keys & 0xFFFFFFFF, np.bincount(index, votes)


def _join_strongest(
    first: np.ndarray, second: np.ndarray, votes: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each node's root in the forest of strongest edges, and its sign relative to that root."""
    strengths, strongest, chosen = np.abs(votes), np.zeros(count), np.full(count, -1)
    for ends in (first, second):
        np.maximum.at(strongest, ends, strengths)
    for ends in (first, second):  # The last of equal edges wins at both ends, so ties make no long cycles.
        edges = np.flatnonzero(strengths == strongest[ends])
        np.maximum.at(chosen, ends[edges], edges)
    nodes = np.arange(count)
    parents = np.where(chosen < 0, nodes, first[chosen] + second[chosen] - nodes)
    is_root = (parents[parents] == nodes) & (nodes <= parents)  # Of two that chose each other, the first.
    parents = np.where(is_root, nodes, parents)
    flips = np.where(is_root | (votes[chosen] >= 0), np.int8(1), np.int8(-1))
    while not is_root[parents].all():  # Pointer jumping.
        flips, parents = flips * flips[parents], parents[parents]
    return parents, flips
