"""Segment sums and gathers that stay accurate over millions of rows."""

import numpy as np
import pytest
import tensorflow as tf

from tf_spline.ops import mode, segments

ROWS = 3_000_000
SIGNATURE = [tf.TensorSpec([None, 1]), tf.TensorSpec([None], "int32"), tf.TensorSpec([None, 1])]


def sum_and_gather(values, ids, table):
    return segments.segment_sum(values, ids, tf.shape(table)[0]), segments.gather(table, ids)


def gather_gradient(values, ids, table):
    with tf.GradientTape() as tape:
        tape.watch(table)
        rows = segments.gather(table, ids)
    return tape.gradient(rows, table, values)


def case(ids, count):
    """Values in two constant runs, whose rounding errors do not cancel. Also returns the exact sums."""
    values = np.where(np.arange(len(ids)) < len(ids) // 2, 0.1, 0.7).astype("float32")[:, None]
    table = np.arange(count, dtype="float32")[:, None]
    inputs = tf.constant(values), tf.constant(ids, "int32"), tf.constant(table)
    return inputs, np.bincount(ids, values[:, 0], count)[:, None]


@pytest.mark.parametrize(
    "make_ids",
    [
        lambda rng: np.full(ROWS, 7),
        lambda rng: np.arange(2**21) % 128,
        lambda rng: np.minimum(rng.zipf(1.5, ROWS), 199),
        lambda rng: rng.integers(200, size=50),
        lambda rng: np.zeros(0, int),
    ],
    ids=["hub", "periodic", "skewed", "short", "empty"],
)
def test_sums_and_gradients_of_gathers_are_accurate(rng, form, make_ids):
    inputs, expected = case(make_ids(rng), 200)
    sums, rows = sum_and_gather(*inputs)
    np.testing.assert_array_equal(rows[:, 0], inputs[1])
    np.testing.assert_allclose(sums, expected, rtol=5e-6)
    np.testing.assert_allclose(gather_gradient(*inputs), expected, rtol=5e-6)


def test_sums_are_accurate_under_xla():
    inputs, expected = case(np.arange(ROWS) % 3, 4)
    both = tf.function(
        lambda *inputs: (sum_and_gather(*inputs)[0], gather_gradient(*inputs)), SIGNATURE, jit_compile=True
    )
    for result in both(*inputs):
        np.testing.assert_allclose(result, expected, rtol=5e-6)


@pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter is deprecated")
def test_sums_are_accurate_in_litert(tmp_path):
    with mode.portable_forms():
        tf.saved_model.save(tf.Module(), tmp_path, tf.function(sum_and_gather, SIGNATURE))
    converter = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path))
    run = tf.lite.Interpreter(model_content=converter.convert()).get_signature_runner()
    for rows in 0, 5, ROWS:
        (values, ids, table), expected = case(np.arange(rows) % 3, 4)
        results = run(values=values, ids=ids, table=table)
        np.testing.assert_allclose(results["output_0"], expected, rtol=5e-6)
        np.testing.assert_array_equal(results["output_1"][:, 0], ids)


def test_second_derivatives(rng, form):
    ids, table = rng.integers(3, size=1000), tf.constant([1.0, 2.0, 3.0])
    with tf.GradientTape() as outer:
        outer.watch(table)
        with tf.GradientTape() as inner:
            inner.watch(table)
            cubes = segments.segment_sum(segments.gather(table, tf.constant(ids)) ** 3, tf.constant(ids), 3)
        slopes = inner.gradient(cubes, table)
    np.testing.assert_allclose(outer.gradient(slopes, table), 6 * table * np.bincount(ids), rtol=1e-6)
