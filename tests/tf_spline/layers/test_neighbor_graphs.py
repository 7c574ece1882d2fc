"""KNNGraph and RadiusGraph. tests/cc/test_raw_ops.py also compares their op with a brute-force search."""

import time

import numpy as np
import pytest
import tensorflow as tf
from scipy.spatial import KDTree

from tests.support.raw_ops.draws import Draw
from tests.support.raw_ops.search import neighbors as brute_force
from tf_spline import data, layers
from tf_spline.ops import search
from tf_spline.ops.portable import search as portable


def by_scipy(points, k, radius=np.inf):
    _, table = KDTree(points).query(points, range(2, k + 2), distance_upper_bound=radius)
    table = np.sort(table)
    return np.stack([table[table < len(points)], np.nonzero(table < len(points))[0]], axis=1)


@pytest.mark.parametrize("axes", [1, 3, 64])
def test_each_graph_of_a_batch_gets_the_edges_that_scipy_finds(form, rng, axes):
    counts = np.array([200, 0, 1, 5, 1100 if axes == 3 else 40, 0])  # The portable form takes 1,024 at once.
    clouds = [rng.random((count, axes)) for count in counts]
    radius = {1: 0.01, 3: 0.15, 64: 2.8}[axes]
    for layer, options in [
        (layers.KNNGraph(9, dtype="float64"), (9,)),
        (layers.RadiusGraph(radius, 6, dtype="float64"), (6, radius)),
        (layers.RadiusGraph(radius, dtype="float64"), (500, radius)),
    ]:
        firsts = np.cumsum(counts) - counts
        expected = [by_scipy(cloud, *options) + first for cloud, first in zip(clouds, firsts, strict=True)]
        edges = layer([np.concatenate(clouds), counts])
        assert edges.dtype == tf.int32
        np.testing.assert_array_equal(edges, np.concatenate(expected))


@pytest.mark.parametrize(("count", "k"), [(20_000, 5), (700, 600)], ids=["many subtrees", "heaps"])
def test_large_searches_agree_with_scipy(rng, count, k):
    points = rng.standard_cauchy((count, 3))
    np.testing.assert_array_equal(data.knn_edges(points, k), by_scipy(points, k))


@pytest.mark.parametrize("seed", range(25))
def test_the_portable_form_rounds_and_breaks_ties_alike(seed):
    call = Draw(np.random.default_rng(seed)).neighbors()
    tensors = {name: tf.constant(v) if isinstance(v, np.ndarray) else v for name, v in call.items()}
    np.testing.assert_array_equal(portable.neighbors(**tensors), *brute_force(**call))


def test_ties_go_to_the_smaller_index(form):
    edges = layers.KNNGraph(2)([np.zeros((40, 3)), np.array([40])]).numpy()
    assert edges[:, 0].reshape(40, 2).tolist() == [[1, 2], [0, 2], *[[0, 1]] * 38]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("square", [2, 3, 6, 13])
def test_the_radius_is_inclusive(dtype, square):
    lattice = np.indices((4, 4, 4)).reshape(3, -1).T.astype(float)
    edges = layers.RadiusGraph(square**0.5, dtype=dtype)([lattice, np.array([64])])
    np.testing.assert_array_equal(edges, by_scipy(lattice, 63, square**0.5 + 1e-6))


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_leaves_the_positions_alone(rng, policy):
    inputs = [rng.random((50, 3), np.float32) + 1000, np.array([50])]
    np.testing.assert_array_equal(layers.KNNGraph(4, dtype=policy)(inputs), layers.KNNGraph(4)(inputs))


@pytest.mark.parametrize("counts", [[], [0, 0]])
def test_an_empty_batch_has_no_edges(form, counts):
    assert layers.KNNGraph(3)([np.zeros((0, 3)), np.array(counts, int)]).shape == (0, 2)


@pytest.mark.parametrize(
    ("value", "counts", "message"),
    [
        (np.nan, [3], r"must be finite.*positions\[1\]"),
        (1e20, [3], r"at most 1e\+15.*positions\[1"),
        (0, [2], "add up to the 3 nodes"),
        (0, [4, -1], "non-negative"),
    ],
)
def test_invalid_input_is_named(form, value, counts, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        layers.KNNGraph(1)([np.array([[0], [value], [1.0]]), np.array(counts)])


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: layers.KNNGraph(0), "k must be"),
        (lambda: layers.RadiusGraph(np.inf, 4), "radius must be"),
        (lambda: layers.RadiusGraph(1, 2.5), "max_neighbors must be"),
        (lambda: layers.KNNGraph(1)(np.zeros((3, 2))), r"\[positions, node_counts\]"),
    ],
)
def test_invalid_arguments_are_named(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


def test_no_layout_is_much_slower_than_uniform_points(rng):
    """A quadratic search or sampling of these would take a hundred times as long."""
    uniform = rng.random((60_000, 3), np.float32)

    def seconds(points):
        start = time.process_time()
        with tf.device("CPU"):
            search.neighbors(points, [len(points)], 8)
            search.farthest_points(points, [len(points)], [len(points) // 2])
        return time.process_time() - start

    limit = 10 * seconds(uniform)
    planar, lattice, clustered = uniform * [1, 1, 0], uniform.round(1), uniform.round() + uniform * 1e-4
    assert all(seconds(np.float32(each)) < limit for each in (planar, lattice, clustered, 0 * uniform))
