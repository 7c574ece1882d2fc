"""Images as graphs: a node for each pixel, or for each superpixel."""

import itertools
import math
import os
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tf_spline.data.checks import check_finite, numbers
from tf_spline.data.edges import check_edge_count, sorted_edges, undirected_edges
from tf_spline.data.graph import Graph
from tf_spline.data.graph_cache import Arrays, read_graphs, write_graphs
from tf_spline.extras import needs_extra
from tf_spline.ops.arguments import whole_number
from tf_spline.storage import digest

_CACHE_VERSION = 1  # Increment it when the same arguments give different graphs.


def grid_graph(shape: Sequence[int], radius: int = 1, **fields: Any) -> Graph:
    """Returns the graph of a grid of pixels or voxels, each with edges from a square neighbourhood.

    Nodes are in row-major order, so `image.reshape(-1, channels)` are their features, and their `positions`
    are their indices. Images of one size can share this graph, as `x` of shape `[B, N, C]`.

    Example:

    >>> tf_spline.data.grid_graph((2, 3), x=np.ones((6, 1)))
    Graph(x=[6, 1], positions=[6, 2], edges=[22, 2])

    Args:
        shape: the grid's size along each axis.
        radius: the square's side is `2 * radius + 1`. Its centre is left to the convolution's root weight.
        fields: further arguments of `Graph`, such as `x` and `label`.
    """
    if np.ndim(shape) != 1 or len(shape) == 0:
        raise ValueError(f"`shape` must list a size for each axis. Received: {shape!r}")
    shape, radius = [whole_number("shape", size, 1) for size in shape], whole_number("radius", radius, 1)
    reaches = [min(radius, size - 1) for size in shape]
    pairs = math.prod(size * (2 * r + 1) - r * (r + 1) for size, r in zip(shape, reaches, strict=True))
    check_edge_count(pairs - math.prod(shape), f"A grid of shape {shape} with radius={radius}")
    positions = np.indices(shape).reshape(len(shape), -1).T
    sources, targets = [], []
    for offset in itertools.product(*(range(-reach, reach + 1) for reach in reaches)):
        moved = positions + offset
        targets.append(np.flatnonzero(((moved >= 0) & (moved < shape)).all(axis=1) & any(offset)))
        sources.append(np.ravel_multi_index(tuple(moved[targets[-1]].T), shape))
    return Graph(
        sorted_edges(np.concatenate(sources), np.concatenate(targets)), positions=positions, **fields
    )


def superpixel_graphs(
    images: ArrayLike,
    labels: ArrayLike | None = None,
    segments: int = 75,
    neighbors: int = 8,
    compactness: float = 0.25,
    cache: str | os.PathLike | None = None,
    workers: int | None = None,
) -> list[Graph]:
    """Segments each image into superpixels with scikit-image's SLIC, and returns a graph of them.

    A node's `x` is its superpixel's mean colour, and its position the mean row and column.

    Example:

    >>> images = np.random.default_rng(0).random((2, 12, 12))
    >>> graphs = tf_spline.data.superpixel_graphs(images, [3, 7], segments=9, compactness=5, workers=1)
    >>> graphs[0].x.shape, int(graphs[0].label)
    ((9, 1), 3)

    Args:
        images: `[B, H, W]` or `[B, H, W, C]`. Unsigned integers are scaled to [0, 1].
        labels: one for each image.
        segments: about how many superpixels to make.
        neighbors: each node is joined, in both directions, to this many nearest others.
        compactness: higher values give squarer superpixels. Each image's values count as spanning [0, 1].
        cache: a folder in which the graphs are kept, under a hash of the images and the settings.
        workers: how many processes run SLIC; by default one per core.
    """
    pixels = numbers("images", images)
    if pixels.ndim not in (3, 4) or 0 in pixels.shape:
        raise ValueError(
            f"`images` must have shape [B, H, W] or [B, H, W, C]. Received shape {pixels.shape}."
        )
    check_finite("images", pixels)
    if labels is not None and np.shape(labels)[:1] != pixels.shape[:1]:
        raise ValueError(
            f"`labels` needs a row for each of the {len(pixels)} images. Received shape {np.shape(labels)}."
        )
    if not 0 < compactness < np.inf:
        raise ValueError(f"`compactness` must be positive and finite. Received: {compactness}")
    pixels = np.ascontiguousarray(pixels.reshape(*pixels.shape[:3], -1))
    settings = (
        whole_number("segments", segments, 1),
        whole_number("neighbors", neighbors, 1),
        float(compactness),
    )
    jobs = -1 if workers is None else whole_number("workers", workers, 1)

    if cache is None:
        parts = _superpixels(pixels, *settings, jobs)
    else:
        key = _CACHE_VERSION, version("scikit-image"), pixels.shape, pixels.dtype.str, settings
        file = Path(cache) / f"superpixels-{digest(repr(key).encode(), pixels)[:32]}.npz"
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            write_graphs(file, _superpixels(pixels, *settings, jobs))
        parts = read_graphs(file)
    each_label = [None] * len(pixels) if labels is None else np.asarray(labels)
    return [Graph(*arrays, label=label) for arrays, label in zip(parts, each_label, strict=True)]


def _superpixels(
    pixels: np.ndarray, segments: int, neighbors: int, compactness: float, jobs: int
) -> list[Arrays]:
    with needs_extra("graphs"):
        import joblib
        from skimage.segmentation import slic

    # The workers run only scikit-image, so they do not import TensorFlow.
    segment = joblib.delayed(slic)
    tasks = (segment(image, segments, compactness, convert2lab=False, start_label=0) for image in pixels)
    regions = joblib.Parallel(jobs, return_as="generator")(tasks)
    white = np.iinfo(pixels.dtype).max if pixels.dtype.kind == "u" else 1
    coordinates = np.indices(pixels.shape[1:3]).reshape(2, -1)
    parts = []
    for image, region in zip(pixels, regions, strict=True):
        _, node, sizes = np.unique(region.ravel(), return_inverse=True, return_counts=True)
        x, positions = (
            np.stack([np.bincount(node, column) / sizes for column in columns], axis=1, dtype=np.float32)
            for columns in (image.reshape(len(node), -1).T / white, coordinates)
        )
        parts.append((_nearest_centroids(positions, neighbors), x, positions))
    return parts


def _nearest_centroids(positions: np.ndarray, k: int) -> np.ndarray:
    """Not `knn_edges`: most images have ties, and stored models depend on how SciPy breaks them."""
    from scipy.spatial import KDTree

    count, k = len(positions), min(k, len(positions) - 1)
    check_edge_count(count * k, f"{k:,} neighbours for each of {count:,} superpixels")
    points = positions.astype(np.float64) - positions.min(axis=0)
    _, nearest = KDTree(points).query(points, range(1, k + 2))  # Each point finds itself too.
    return undirected_edges(np.column_stack([nearest.ravel(), np.arange(count).repeat(k + 1)]))
