"""Undirected edge lists, from pairs of nodes or from triangles."""

import numpy as np
from numpy.typing import ArrayLike

from tf_spline.data.checks import node_ids

MAX_BUILT_EDGES = 2**28  # Building takes about 50 bytes for each.


def undirected_edges(edges: ArrayLike) -> np.ndarray:
    """Returns each pair of `edges` once in each direction, without self-loops.

    Example:

    >>> tf_spline.data.undirected_edges([[0, 1], [0, 1], [2, 2]]).tolist()
    [[1, 0], [0, 1]]

    Args:
        edges: `[E, 2]` node ids.

    Returns:
        int32 rows `(source, target)`, sorted by target and then by source.
    """
    pairs = node_ids("edges", edges, width=2)
    first, second = pairs[pairs[:, 0] != pairs[:, 1]].T
    return sorted_edges(np.concatenate([first, second]), np.concatenate([second, first]))


def edges_from_faces(faces: ArrayLike) -> np.ndarray:
    """Returns the sides of a mesh's triangles, each once in each direction.

    Example:

    >>> tf_spline.data.edges_from_faces([[0, 1, 2], [2, 1, 3]]).shape
    (10, 2)

    Args:
        faces: `[F, 3]` vertex numbers, as `tf_spline.io.read_mesh` returns them.

    Returns:
        int32 rows `(source, target)`, sorted by target and then by source.
    """
    triangles = node_ids("faces", faces, width=3)
    return undirected_edges(triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2))


def check_edge_count(count: int, cause: str) -> None:
    if count > MAX_BUILT_EDGES:
        raise ValueError(f"{cause} would give {count:,} edges, past the limit of {MAX_BUILT_EDGES:,}.")


def sorted_edges(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Returns the distinct edges as int32 rows, sorted by target and then by source."""
    # One integer per edge sorts many times faster than rows do.
    keys = np.sort(targets.astype(np.int64) << 32 | sources)
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return np.stack([keys & 0xFFFFFFFF, keys >> 32], axis=1).astype(np.int32)
