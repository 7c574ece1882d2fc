"""FarthestPointPool and KNNInterpolate, and a model of all the layers that search."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from tests.support.checks import assert_close, assert_matches_finite_differences, value_and_gradients
from tests.support.raw_ops.draws import Draw
from tests.support.raw_ops.search import farthest_points as brute_force
from tf_spline import export_portable, layers
from tf_spline.ops.portable import search as portable


def pool(ratio, x, positions, counts, reduction="max", **keywords):
    layer = layers.FarthestPointPool(ratio, reduction, dtype="float64")
    return layer([x, positions, np.array(counts, int)], **keywords)


def interpolate(x, coarse, positions, coarse_counts=None, counts=None, k=3, dtype="float64"):
    coarse_counts, counts = np.array(coarse_counts or [len(coarse)]), np.array(counts or [len(positions)])
    return layers.KNNInterpolate(k, dtype=dtype)([x, coarse, coarse_counts, positions, counts])


@pytest.mark.parametrize("reduction", ["max", "mean", "sum"])
def test_each_sample_is_farthest_from_the_earlier_ones_and_pools_its_cell(form, rng, reduction):
    x, positions = rng.normal(size=(2, 300, 4)), rng.normal(size=(300, 3))
    pooled, samples, counts, cluster = pool(0.07, x, positions, [300], reduction)
    assert counts.numpy().tolist() == [21]
    distances = cdist(samples, positions)
    order = [cdist([positions.mean(axis=0)], positions).argmax()]
    order += np.minimum.accumulate(distances).argmax(axis=1)[:-1].tolist()
    np.testing.assert_array_equal(samples, positions[order])
    np.testing.assert_array_equal(cluster, distances.argmin(axis=0))
    expected = [getattr(np, reduction)(x[:, cluster.numpy() == i], axis=1) for i in range(21)]
    assert_close(pooled, np.stack(expected, axis=1), 1e-12)


def test_the_samples_depend_on_neither_pose_nor_order_nor_batch(form, rng):
    x, positions, order = rng.normal(size=(90, 2)), rng.normal(size=(90, 3)), rng.permutation(90)
    moved = Rotation.random(random_state=0).apply(positions)[order] * 40 + 1000
    batch = np.concatenate([x[:1], x[order], x[:7]]), np.concatenate([moved[:1], moved, positions[:7]])
    pooled, _, counts, _ = pool(0.25, *batch, [1, 0, 90, 7])
    assert counts.numpy().tolist() == [1, 0, 23, 2]
    np.testing.assert_array_equal(pooled[1:24], pool(0.25, x, positions, [90])[0])


def test_coincident_points_are_sampled_once_each(form):
    x = np.arange(40.0)[:, None]
    pooled, _, _, cluster = pool(1, x, np.ones((40, 2)), [40])
    np.testing.assert_array_equal(pooled, x)
    np.testing.assert_array_equal(cluster, range(40))


def test_node_weights_are_summed_and_weight_the_mean():
    x, positions = np.array([[1.0], [5.0], [2.0]]), np.array([[0.0], [1.0], [9.0]])
    pooled, *_, weights = pool(0.5, x, positions, [3], "mean", node_weights=np.array([3.0, 1.0, 7.0]))
    assert (pooled.numpy().tolist(), weights.numpy().tolist()) == ([[2.0], [2.0]], [7.0, 4.0])


@pytest.mark.parametrize("seed", range(10))
def test_the_portable_form_rounds_and_breaks_ties_alike(seed):
    call = Draw(np.random.default_rng(seed)).farthest_points()
    results = portable.farthest_points(**{name: tf.constant(value) for name, value in call.items()})
    for ours, theirs in zip(results, brute_force(**call), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_interpolation_weights_by_the_inverse_squared_distance(form, rng):
    x, coarse, positions = rng.normal(size=(2, 22, 4)), rng.random((22, 3)), rng.random((60, 3))
    same_graph = np.repeat([0, 1, 2], [45, 10, 5])[:, None] == np.repeat([0, 1, 2], [20, 2, 0])
    weights = same_graph / cdist(positions, coarse, "sqeuclidean")
    weights *= weights >= np.sort(weights)[:, -3:-2]
    expected = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9) @ x
    assert_close(interpolate(x, coarse, positions, [20, 2, 0], [45, 10, 5]), expected, 1e-12)


@pytest.mark.parametrize("unit", [1e-10, 1, 1e10])
def test_interpolation_is_exact_at_the_samples_in_any_unit(form, rng, unit):
    x, positions = rng.normal(size=(10, 2)).astype("float32"), rng.random((30, 3))

    def results(unit):
        def function(x, coarse, fine):
            return interpolate(x, coarse * unit, fine * unit, dtype="float32")

        return value_and_gradients(function, [x, positions[:10], positions], "float32")

    np.testing.assert_array_equal(results(unit)[0][:10], x)
    for ours, theirs in zip(results(unit), results(1), strict=True):
        assert_close(ours, theirs, 1e-4)


def test_gradients_match_finite_differences(rng):
    def down_and_up(x, positions):
        pooled, samples, _, _ = pool(0.4, x, positions, [9], "mean")
        return interpolate(pooled, samples, positions)

    assert_matches_finite_differences(down_and_up, [rng.normal(size=(9, 1)), rng.normal(size=(9, 2))])


@pytest.mark.parametrize("counts", [[], [0, 0]])
def test_an_empty_batch_stays_empty(form, counts):
    x, positions = np.zeros((0, 4)), np.zeros((0, 3))
    pooled, samples, coarse_counts, _ = pool(0.5, x, positions, counts)
    inputs = [pooled, samples, coarse_counts, positions, np.array(counts, int)]
    assert layers.KNNInterpolate()(inputs).shape == (0, 4)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: layers.FarthestPointPool(0), "ratio must be"),
        (lambda: layers.FarthestPointPool(1.5), "at most 1"),
        (lambda: layers.FarthestPointPool(0.5, "min"), "reduction must be"),
        (lambda: pool(0.5, np.ones((2, 1)), np.array([[0], [np.inf]]), [2]), "must be finite"),
        (lambda: pool(0.5, np.ones((2, 1)), np.ones((2, 1)), [2**40]), "add up to the 2 nodes"),
        (lambda: pool(0.5, np.ones((3, 1)), np.ones((2, 1)), [2]), "must have shape"),
        (lambda: interpolate(np.ones((3, 1)), np.ones((2, 1)), np.ones((4, 1))), "a row per coarse node"),
        (lambda: interpolate(np.ones((2, 1)), np.ones((2, 1)), np.ones((4, 2))), "as many axes"),
        (lambda: interpolate(np.ones((2, 1)), np.ones((2, 1)), np.ones((4, 1)), [1, 1]), "one per graph"),
    ],
)
def test_invalid_input_is_named(form, attempt, message):
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=message):
        attempt()


def cloud_inputs():
    return keras.Input((3,), name="positions"), keras.Input((), dtype="int32", name="node_counts")


def point_network(policy):
    positions, counts = cloud_inputs()
    edges = layers.RadiusGraph(0.4, 6, dtype=policy)([positions, counts])
    pseudo = layers.Cartesian(0.4)([positions, edges, counts])
    x = layers.SplineConv(4, 2, dtype=policy)([positions, edges, pseudo])
    x, coarse, coarse_counts, _ = layers.FarthestPointPool(0.3, dtype=policy)([x, positions, counts])
    edges = layers.KNNGraph(3, dtype=policy)([x, coarse_counts])
    x = layers.SplineConv(2, 2, dtype=policy)([x, edges, layers.Cartesian()([coarse, edges, coarse_counts])])
    x = layers.KNNInterpolate(dtype=policy)([x, coarse, coarse_counts, positions, counts])
    return keras.Model({"positions": positions, "node_counts": counts}, x)


def test_a_saved_or_exported_model_takes_a_raw_cloud(rng, tmp_path):
    model = point_network("float32")
    batch = {"positions": rng.random((70, 3), np.float32), "node_counts": np.int32([50, 0, 2, 18])}
    model.save(tmp_path / "model.keras")
    model.export(tmp_path / "native", verbose=False)
    export_portable(model, tmp_path / "portable")
    loaded = [tf.saved_model.load(tmp_path / name) for name in ("native", "portable")]
    for function in keras.saving.load_model(tmp_path / "model.keras"), *(each.serve for each in loaded):
        assert_close(function(batch), model(batch), 1e-5)
    with pytest.raises(ValueError, match="cannot run under jit_compile=True"):
        tf.function(model, jit_compile=True)(batch)


def test_a_mixed_precision_model_has_gradients(rng):
    model = point_network("mixed_float16")
    with tf.GradientTape() as tape:
        out = model({"positions": rng.random((40, 3), np.float32), "node_counts": np.int32([40])})
    assert out.dtype == tf.float16
    assert all(0 < np.abs(each).max() < np.inf for each in tape.gradient(out, model.trainable_weights))


@pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter is deprecated")
def test_the_searches_run_in_litert_where_invalid_input_gives_nan(rng, tmp_path):
    positions, counts = cloud_inputs()
    edges = layers.RadiusGraph(0.4, 6)([positions, counts])
    x = layers.SplineConv(2, 2)([positions, edges, layers.Cartesian(0.4)([positions, edges, counts])])
    x = layers.KNNInterpolate()([x, positions, counts, positions / 2, counts])
    model = keras.Model({"positions": positions, "node_counts": counts}, x)
    export_portable(model, tmp_path)
    flatbuffer = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path)).convert()
    run = tf.lite.Interpreter(model_content=flatbuffer).get_signature_runner("serving_default")
    for node_counts in [50, 0, 2, 18], [1], [1100]:
        batch = {
            "positions": rng.random((sum(node_counts), 3), np.float32),
            "node_counts": np.int32(node_counts),
        }
        assert_close(run(**batch)["output_0"], model(batch), 1e-5)
    assert np.isnan(run(positions=batch["positions"][:9], node_counts=np.int32([5]))["output_0"]).all()
