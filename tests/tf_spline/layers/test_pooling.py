import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.checks import assert_matches_finite_differences
from tests.support.graph_samples import apply, awkward_graphs, one_batch, random_graph
from tests.support.pool_reference import graclus_clusters, pool_each, voxel_clusters
from tf_spline.data import graph_dataset, graph_inputs, grid_graph
from tf_spline.layers import GraclusPool, Unpool, VoxelPool
from tf_spline.ops import graph as graph_ops
from tf_spline.ops.library import native

CLUSTERS = {GraclusPool: graclus_clusters, VoxelPool: voxel_clusters}
every_case = pytest.mark.parametrize(
    ("kind", "options"),
    [
        (GraclusPool, {}),
        (GraclusPool, {"rounds": 2}),
        (GraclusPool, {"rounds": 7}),
        (VoxelPool, {"size": 3.0}),
        (VoxelPool, {"size": [1e-30, 2, 100]}),
    ],
)


def assert_same(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


@every_case
def test_each_graph_gets_its_own_reference_result(form, kind, options, rng):
    layer = kind.from_config(kind(**options).get_config())
    all_ties = grid_graph((4, 5, 3), x=rng.normal(size=(60, 4)))
    graphs = [*awkward_graphs(), all_ties]
    not_small = grid_graph((7, 5, 4), x=rng.normal(size=(140, 4)))
    for chosen in ([*graphs, not_small], graphs, graphs[:1], graphs[-3:]):
        expected = pool_each(chosen, CLUSTERS[kind], **options)
        assert_same(apply(layer, one_batch(chosen)), expected)
    if form == "native":
        in_pipeline = graph_dataset(graphs[-3:], batch_size=3).map(lambda batch: apply(layer, batch))
        assert_same(next(iter(in_pipeline)), expected)


@pytest.mark.parametrize(
    "largest",
    [128, 129, 256, 257, 1500],
    ids=["small", "grouped-in-bits", "small-on-a-gpu", "large-on-a-gpu", "grouped-by-counting"],
)
def test_a_batch_that_is_shared_among_threads_with_a_seed_and_int64_ids(form, rng, largest):
    graphs = [random_graph(rng, nodes, 9 * nodes) for nodes in [largest, *rng.integers(0, 90, 30)]]
    batch = one_batch(graphs)
    ids = (tf.cast(batch[name], tf.int64) for name in ("edges", "node_counts"))
    actual = graph_ops.graclus(batch["positions"], *ids, rounds=2, seed=2**31 - 5)
    assert_same(actual, pool_each(graphs, graclus_clusters, rounds=2, seed=2**31 - 5)[1:])


def test_a_batch_of_thousands_of_graphs(rng):
    graphs = [random_graph(rng, nodes, 2 * nodes) for nodes in rng.integers(0, 5, 2100)]
    assert_same(apply(GraclusPool(2), one_batch(graphs)), pool_each(graphs, graclus_clusters, rounds=2))


def test_clusters_of_several_blocks_of_nodes(rng):
    sizes = [1024, 1, 1025, 3000, 5, 2048, 2049]
    cluster = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    x, positions = rng.integers(0, 2000, (2, len(cluster), 2)).astype("float32")
    first_nodes = np.unique(cluster, return_index=True)[1]
    coarse = graph_ops.coarsen(positions, [[0, 1]], [len(cluster)], first_nodes[cluster].astype("int32"))
    pooled = native.tf_spline_cluster_max(x, coarse.cluster, len(sizes))
    for number, members in enumerate(np.flatnonzero(cluster == c) for c in np.argsort(first_nodes)):
        mean = positions[members].mean(0, dtype=float).astype("float32")
        expected = mean, x[members].max(0), members[x[members].argmax(0)]
        assert_same([each[number] for each in (coarse.positions, *pooled)], expected)


def test_the_inference_order_is_the_one_that_stored_models_were_trained_for(form):
    # On a path with equal weights, the pairs show the order of the visits.
    path = grid_graph((16,), x=np.zeros((16, 1)))
    *_, cluster = apply(GraclusPool(), one_batch([path]))
    assert cluster.numpy().tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 7]


def test_training_orders_change_from_step_to_step_and_follow_the_seed(rng):
    batch = one_batch([random_graph(rng, 50)])

    def clusters(seed):
        layer = GraclusPool(seed=seed)
        step = tf.function(lambda: apply(layer, batch, training=True)[-1], autograph=False)
        return [tuple(step().numpy()) for _ in range(3)]

    first = clusters(1)
    assert first == clusters(1) and len({*first, *clusters(2)}) == 6


def test_voxels_on_a_grid_are_max_pooling_also_on_the_cells_borders(rng):
    images, grid = rng.normal(size=(2, 6, 4, 3)).astype("float32"), grid_graph((6, 4))
    batch = one_batch([grid.replace(positions=grid.positions * 20.5)]) | {"x": images.reshape(2, 24, 3)}
    layer = VoxelPool(41)  # In float32, 41 * (1 / 41) is less than 1.
    x, *_, cluster = tf.function(lambda batch: apply(layer, batch), autograph=False)(batch)
    expected = tf.nn.max_pool2d(images, 2, 2, "VALID").numpy()
    np.testing.assert_array_equal(x, expected.reshape(2, 6, 3))
    np.testing.assert_array_equal(
        Unpool()([x, cluster]), expected.repeat(2, 1).repeat(2, 2).reshape(2, 24, 3)
    )


@pytest.mark.parametrize(
    "make", [lambda: GraclusPool(2, dtype="float64"), lambda: VoxelPool(9, dtype="float64")]
)
def test_gradients_match_finite_differences(make, rng):
    batch, pool, unpool = (
        one_batch([random_graph(rng, 6), random_graph(rng, 3)]),
        make(),
        Unpool(dtype="float64"),
    )

    def down_and_up(x, positions):
        x, _, positions, _, cluster = apply(pool, batch | {"x": x, "positions": positions})
        return unpool([x[1] * x[0] * positions[:, 1:], cluster])

    assert_matches_finite_differences(down_and_up, [rng.normal(size=(2, 9, 2)), batch["positions"].numpy()])


def test_the_maximum_propagates_nan_and_one_tied_node_gets_the_gradient(form):
    x = tf.constant([[1.0, np.nan, 2.0, -np.inf, -0.0], [np.nan, 1.0, 2.0, -np.inf, 0.0]])
    with tf.GradientTape() as tape:
        tape.watch(x)
        out = graph_ops.cluster_max(x, [0, 0], 2)
    np.testing.assert_array_equal(out, [[np.nan, np.nan, 2, -np.inf, 0], [0, 0, 0, 0, 0]])
    np.testing.assert_array_equal(tape.gradient(out, x), [[0, 1, 1, 1, 1], [1, 0, 0, 0, 0]])


@every_case
def test_mixed_precision_keeps_positions_in_float32(kind, options, rng):
    graph = random_graph(rng, 30)
    graph = graph.replace(positions=graph.positions + 5000)
    inputs = graph_inputs(graph)
    model = keras.Model(inputs, apply(kind(**options, dtype="mixed_float16"), inputs))
    actual, (x, *others) = model(one_batch([graph])), pool_each([graph], CLUSTERS[kind], **options)
    assert_same(actual, [x.astype("float16"), *others])
    assert [tensor.dtype.name for tensor in actual] == [tensor.dtype for tensor in model.outputs]


@pytest.mark.parametrize("make", [GraclusPool, lambda: VoxelPool(1)])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"edges": [[0, 1], [1, 4]]}, r"in \[0, 4\)\. Received edges\[1\] = \[1 4\]"),
        ({"edges": np.array([[2**32, 1]])}, r"edges\[0\] = \[4294967296 1\]"),
        ({"edges": [[0, 1], [1, 2]]}, r"within one graph.*edges\[1\] = \[1 2\]"),
        ({"node_counts": [5, -1]}, r"non-negative.*\[5 -1\]"),
        ({"node_counts": np.array([2**63 - 1, 2**63 - 1, 6])}, "add up to the 4 nodes"),
        ({"positions": [[0.0], [np.nan], [0.0], [0.0]]}, r"positions\[1\] = \[nan\]"),
        ({"x": [[0.0]]}, r"must have shape \[1\] \(one per node of x\), got .4"),
    ],
)
def test_bad_values_are_named(form, make, change, message):
    batch = one_batch([grid_graph((2,), x=[[1], [2]])] * 2) | {
        name: tf.constant(v) for name, v in change.items()
    }
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=message):
        apply(make(), batch)


TWO_GRAPHS = [[0.0], [1.0], [2.0]], [[0, 1]], [2, 1]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: GraclusPool(0), "rounds must be a whole number of at least 1"),
        (lambda: VoxelPool(-1), "size must be positive and finite, got -1"),
        (lambda: VoxelPool([1, 2]).build([(5, 1), (4, 2), (5, 3), (1,)]), "3 axes"),
        (lambda: Unpool()([np.ones((2, 1)), np.array([0, 2])]), r"\[0, 2\)\. Received cluster\[1\] = 2"),
        (lambda: graph_ops.coarsen(*TWO_GRAPHS, [0, 0, 0]), r"leaders\[2\] = 0"),
        (lambda: graph_ops.coarsen(*TWO_GRAPHS, [1, 0, 2]), r"leaders\[0\] = 1"),
        (lambda: graph_ops.coarsen(*TWO_GRAPHS, [0, 0, 3]), r"leaders\[2\] = 3"),
        (lambda: graph_ops.coarsen(*TWO_GRAPHS, [0, 0]), r"leaders must have shape \[3\]"),
        (lambda: graph_ops.graclus(*TWO_GRAPHS, 1, []), "seed must have shape"),
        (lambda: graph_ops.cluster_max([[1.0]], [-1], 1), r"cluster\[0\] = -1"),
        (lambda: graph_ops.cluster_max([1.0], [0], 1), "x must have shape"),
        (lambda: native.tf_spline_cluster_max_grad([[1.0]], [1], [[0]]), r"cluster\[0\] = 1"),
        (lambda: native.tf_spline_cluster_max_grad([[1.0]], [0], [0]), "winners must have shape"),
    ],
)
def test_bad_arguments_are_named_also_by_the_raw_ops(attempt, message):
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=message):
        attempt()
