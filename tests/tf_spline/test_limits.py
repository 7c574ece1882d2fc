"""The limits of ops, layers and graph building in docs/limits.md."""

import numpy as np
import pytest
import tensorflow as tf

from tests.support.capped import assert_refused, capped
from tf_spline import Graph, layers, ops
from tf_spline.data import event_graph, grid_graph, knn_edges, radius_edges
from tf_spline.ops.graph import cluster_max
from tf_spline.ops.library import native

ERRORS = ValueError, tf.errors.InvalidArgumentError
X, EDGES, COUNTS = np.ones((2, 1), np.float32), np.array([[0, 1]]), np.array([2])
CLOUD = np.random.default_rng(0).random((100_000, 3))
# A depth camera puts all the pixels that it cannot measure in one place.
PILED = np.where(np.arange(len(CLOUD))[:, None] % 20 == 0, CLOUD, 0)


@pytest.fixture(autouse=True, scope="module")
def _start_up():
    """Threads and imports are not part of a refusal."""
    conv(), knn_edges(CLOUD[:9], 1)


def conv(x=X, edges=EDGES, **options):
    return ops.spline_conv(x, edges, [[0.5]], np.ones((2, x.shape[-1], 1)), 2, **options)


def test_the_cap_holds():
    assert_refused("Unable to allocate", np.empty, 2**30, np.uint8, error=MemoryError)


@pytest.mark.parametrize(
    ("message", "attempt"),
    [
        ("at most 16777216", lambda: layers.SplineConv(1, (4097, 4096))),
        ("at most 16777216", lambda: layers.SplineConv(1, 100)([X, EDGES, np.zeros((1, 8))])),
        ("at most 16777216", lambda: layers.SplineWeighting(1, 10**30)),
        ("1 to 8 dimensions", lambda: layers.SplineBasis([2] * 9)),
        ("1 to 8 dimensions", lambda: ops.spline_basis(np.zeros((0, 2**40)), 2)),
        ("degree must be", lambda: layers.SplineConv(1, 5, degree=4)),
        ("2147483647 taps", lambda: ops.spline_basis(np.zeros((2**15, 8)), 4, degree=3)),
        ("at most 2147483646 nodes", lambda: conv(np.zeros((2**31 - 1, 0), np.float32), num_targets=2)),
        ("order may be at most 6", lambda: layers.GaussianBasis3D(1, order=10**9)),
        ("at most 512", lambda: layers.GaussianBasis3D(1e9, 2)),
        ("at most 512", lambda: layers.GaussianBasis3D(1, 2, truncate=1e300)),
        ("at most 512", lambda: layers.GaussianBasis3D(1, 2, spacing=1e-300)),
        ("at most 512", lambda: layers.StructuredConv2D(1, 1, 2, learn_sigma=True, sigma_range=(1, 1e9))),
        ("strides may be at most", lambda: layers.GaussianBasis1D(1, 2, strides=2**31)),
        ("rounds may be at most", lambda: layers.GraclusPool(2**31)),
        ("from 1e-37 to", lambda: layers.VoxelPool(1e-50)),
        ("from 1e-37 to", lambda: layers.Cartesian(max_value=[1, 1e50])),
        (r"cells\[0\] = \[inf\]", lambda: layers.VoxelPool(1e-30)([X, EDGES, X * [[1e9], [2e9]], COUNTS])),
        ("at most 4096", lambda: layers.LocalResponseNormalization()(np.ones((1, 10**5)))),
        ("node_counts", lambda: layers.Degree()([EDGES, np.array([2**31 - 1])])),
        ("Node ids", lambda: Graph([[0, 2**31 - 1]])),
        ("past the limit of 268,435,456", lambda: grid_graph((10**6, 10**6))),
        ("past the limit of 268,435,456", lambda: grid_graph((200, 200), radius=10**9)),
        ("past the limit of 268,435,456", lambda: knn_edges(CLOUD, 10**9)),
        ("past the limit of 268,435,456", lambda: event_graph(CLOUD, 9, max_neighbors=10**4)),
        ("past the limit of 268,435,456", lambda: layers.KNNGraph(10**4)([CLOUD, np.array([len(CLOUD)])])),
        (r"at most 1e\+150", lambda: knn_edges([[0], [1e200]], 1)),
        ("max_neighbors", lambda: radius_edges(CLOUD, 0.25)),
        ("max_neighbors", lambda: radius_edges(PILED, 1e-6)),
    ],
)
def test_input_past_a_limit_is_refused(message, attempt):
    assert_refused(message, attempt, error=ERRORS)


@pytest.mark.parametrize("id", [2**31 - 2, 2**31 - 1, 2**40])
def test_a_wild_id_or_count_costs_nothing(form, id):
    assert_refused(str(id), conv, X, np.array([[0, id]]), error=ERRORS)
    assert_refused("num_targets", lambda: conv(num_targets=id + 1), error=ERRORS)
    assert_refused(str(id), layers.GraclusPool(), [X, np.array([[id, 0]]), X, COUNTS], error=ERRORS)


@pytest.mark.parametrize("size", [2**49, 2**63 - 1])
def test_an_empty_tensor_cannot_overflow_its_sizes(size):
    x = tf.raw_ops.Fill(dims=tf.constant([0, size, 1], tf.int64), value=0.0)
    assert_refused(r"2\^48", lambda: ops.gaussian_basis(x, 1, 1, padding="full"), error=ERRORS)
    traced = tf.function(lambda x: ops.gaussian_basis(x, 1, 1, padding="full"), autograph=False)
    assert_refused(r"2\^48", traced, x)


def test_empty_results_cost_nothing():
    many = 2**31 - 2
    with capped():
        assert cluster_max(X[:, :0], [0, 1], many).shape == (many, 0)
        assert conv(X[None][:0], num_targets=many).shape == (0, many, 1)
        grid = {"kernel_size": [2], "is_open_spline": [True], "degree": 1}
        assert native.tf_spline_plan([[many, many]], [[0.5]], **grid).shape == ()


@pytest.mark.parametrize("time_axis", [None, 2])
def test_points_in_one_place_take_no_longer_than_others(time_axis):
    points = PILED.copy()
    points[50_000:, 2] += 1e-9
    with capped():
        sources, targets = knn_edges(points, 3, time_axis=time_axis).T
    piled = points[targets, 0] == 0
    assert (sources != targets).all() and (np.bincount(targets)[50_000:] == 3).all()
    assert np.abs(points[sources[piled]] - points[targets[piled]]).max() <= (1e-9 if time_axis else 0)
