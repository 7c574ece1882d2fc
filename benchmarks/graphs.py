"""Synthetic graphs with the statistics of real ones, as (node count, edges, pseudo-coordinates)."""

from collections.abc import Iterable

import numpy as np
from scipy.spatial import ConvexHull, KDTree

Graph = tuple[int, np.ndarray, np.ndarray]


def _with_cartesian(positions: np.ndarray, edges: np.ndarray) -> Graph:
    offsets = positions[edges[:, 0]] - positions[edges[:, 1]]
    return len(positions), edges, offsets / (2 * np.abs(offsets).max()) + 0.5


def surface(rng: np.random.Generator, nodes: int) -> Graph:
    """A closed triangle mesh with uneven edge lengths."""
    points = rng.normal(size=(nodes, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    points = points[KDTree(points, leafsize=16).indices]  # neighbours get nearby numbers, as in scans
    sides = ConvexHull(points).simplices[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    return _with_cartesian(points * (1, 0.6, 1.4), np.unique(np.concatenate([sides, sides[:, ::-1]]), axis=0))


def nearest(rng: np.random.Generator, nodes: int, dimensions: int, neighbours: int) -> Graph:
    points = rng.random((nodes, dimensions))
    sources = KDTree(points).query(points, neighbours + 1)[1][:, 1:]
    return _with_cartesian(points, np.stack([sources.ravel(), np.repeat(np.arange(nodes), neighbours)], 1))


def citations(rng: np.random.Generator, nodes: int, links: int) -> Graph:
    """Links that favour a few nodes, with the target's degree as the coordinate."""
    pairs = np.stack([rng.integers(0, nodes, links), (nodes * rng.random(links) ** 2).astype(int)], 1)
    edges = np.concatenate([pairs, pairs[:, ::-1]])
    degrees = np.bincount(edges[:, 1])[edges[:, 1]]
    return nodes, edges, (degrees / degrees.max())[:, None]


def union(graphs: Iterable[Graph]) -> Graph:
    counts, edges, pseudo = zip(*graphs, strict=True)
    starts = np.cumsum([0, *counts])
    shifted = [ids + start for ids, start in zip(edges, starts, strict=False)]
    return int(starts[-1]), np.concatenate(shifted), np.concatenate(pseudo)
