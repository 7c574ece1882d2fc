"""Synthetic graphs with the statistics of real ones, as (node count, edges, pseudo-coordinates)."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import ConvexHull, KDTree

Graph = tuple[int, np.ndarray, np.ndarray]


def _with_cartesian(positions: np.ndarray, edges: np.ndarray) -> Graph:
    offsets = positions[edges[:, 0]] - positions[edges[:, 1]]
    return len(positions), edges, offsets / (2 * np.abs(offsets).max()) + 0.5


def surface_mesh(rng: np.random.Generator, nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions and edges of a closed triangle mesh with uneven edge lengths."""
    points = rng.normal(size=(nodes, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    points = points[KDTree(points, leafsize=16).indices]  # neighbours get nearby ids, as in scans
    sides = ConvexHull(points).simplices[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    return points * (1, 0.6, 1.4), np.unique(np.concatenate([sides, sides[:, ::-1]]), axis=0)


def surface(rng: np.random.Generator, nodes: int) -> Graph:
    return _with_cartesian(*surface_mesh(rng, nodes))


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


def shuffled_surface(rng: np.random.Generator, nodes: int) -> Graph:
    """With its nodes and its edges in random order."""
    _, edges, pseudo = surface(rng, nodes)
    order = rng.permutation(len(edges))
    return nodes, rng.permutation(nodes)[edges[order]], pseudo[order]


def one_cell(rng: np.random.Generator, nodes: int) -> Graph:
    """A surface whose edges all fall between the same control points."""
    _, edges, pseudo = surface(rng, nodes)
    return nodes, edges, 0.3 + pseudo / 10


def power_law(rng: np.random.Generator, nodes: int, count: int) -> Graph:
    """The largest hub is the source of a tenth of the edges, and the target of another tenth."""
    ends = (nodes * rng.random((count, 2)) ** 4).astype(int)
    return nodes, ends, rng.random((count, 2))


def loops(rng: np.random.Generator, nodes: int, dimensions: int) -> Graph:
    return nodes, np.arange(nodes).repeat(2).reshape(-1, 2), rng.random((nodes, dimensions))


def many(count: int, make: Callable[..., Graph], *sizes: int) -> Callable[[np.random.Generator], Graph]:
    """A function that returns the disjoint union of `count` graphs."""

    def union(rng: np.random.Generator) -> Graph:
        counts, edges, pseudo = zip(*(make(rng, *sizes) for _ in range(count)), strict=True)
        starts = np.cumsum([0, *counts])
        shifted = [ids + start for ids, start in zip(edges, starts, strict=False)]
        return int(starts[-1]), np.concatenate(shifted), np.concatenate(pseudo)

    return union
