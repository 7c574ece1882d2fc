import functools

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support import gaussian_reference, spline_reference
from tests.support.checks import assert_close
from tf_spline import layers, ops

ROUNDING = {"float16": 2.0**-11, "bfloat16": 2.0**-8}


@pytest.fixture(params=ROUNDING)
def half(request):
    return request.param


@pytest.fixture
def mixed(half):
    keras.config.set_dtype_policy(f"mixed_{half}")
    yield half
    keras.config.set_dtype_policy("float32")


def assert_agree(function, reference, half, x, *others):
    """With half-precision `x` and float32 `others`, results are within a few rounding errors of float64."""

    def run(function, tensors, out_grad=None):
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            out = function(*tensors)
        if out_grad is None:
            out_grad = tf.cast(np.random.default_rng(1).normal(size=out.shape), half)
        return [out, *tape.gradient(out, tensors, tf.cast(out_grad, out.dtype))], out_grad

    narrow = [tf.cast(x, half), *(tf.constant(other, "float32") for other in others)]
    actual, out_grad = run(function, narrow)
    expected, _ = run(reference, [tf.cast(tensor, "float64") for tensor in narrow], out_grad)
    assert [tensor.dtype for tensor in actual] == [half, half] + ["float32"] * len(others)
    for ours, theirs in zip(actual, expected, strict=True):
        ours, theirs = (tf.cast(tf.convert_to_tensor(tensor), "float64").numpy() for tensor in (ours, theirs))
        assert_close(ours, theirs, 4 * ROUNDING[half])


@pytest.mark.parametrize(
    ("aggregation", "shape", "filters"),
    [("mean", (40, 16), 24), ("sum", (2, 40, 67), 3), ("mean", (40, 1), 70), ("max", (40, 5), 9)],
)
def test_spline_conv(aggregation, shape, filters, half, rng):
    edges, grid = rng.integers(0, 40, (300, 2)), ((3, 4), (True, False), 2)
    if aggregation == "max":  # one edge per target, since rounding may turn a near tie
        edges = np.stack([edges[:30, 0], rng.permutation(40)[:30]], 1)

    def through(conv):
        return lambda x, pseudo, weight: conv(x, edges, pseudo, weight, *grid, aggregation, 40)

    arrays = rng.normal(size=shape), rng.random((len(edges), 2)), rng.normal(size=(12, shape[-1], filters))
    assert_agree(through(ops.spline_conv), through(spline_reference.spline_conv), half, *arrays)


def test_spline_weighting(half, rng):
    index = rng.integers(0, 6, (90, 3))

    def reference(x, weight, basis):
        return tf.einsum("es,ei,esio->eo", basis, x, tf.gather(weight, index))

    arrays = rng.normal(size=(90, 17)), rng.normal(size=(6, 17, 8)), rng.random((90, 3))
    assert_agree(lambda *tensors: ops.spline_weighting(*tensors, index), reference, half, *arrays)


@pytest.mark.parametrize(
    ("shape", "filters", "strides"),
    [((2, 30, 70), 2, 1), ((2, 9, 11, 8), 16, 1), ((1, 9, 8, 3), 5, 2), ((1, 5, 6, 7, 1), 9, 1)],
)
def test_gaussian_ops(shape, filters, strides, half, rng):
    options = {"sigma": [1.0, 1.5], "order": 2, "strides": strides}
    terms = gaussian_reference.terms(len(shape) - 2, options["sigma"], 2)
    x, kernel = rng.normal(size=shape), rng.normal(size=(len(terms), shape[-1], filters))
    for name, others in ("gaussian_basis", []), ("structured_conv", [kernel]):
        both = (functools.partial(getattr(module, name), **options) for module in (ops, gaussian_reference))
        assert_agree(*both, half, x, *others)


@pytest.mark.skipif(not tf.config.list_physical_devices("GPU"), reason="needs a GPU")
@pytest.mark.parametrize(
    ("count", "channels", "kernel_size"),
    [(2_200_000, 8, (3, 3)), (3000, 520, (5, 5))],
    ids=["several-tiles", "wide-weights"],
)
def test_large_graphs_agree_between_devices(count, channels, kernel_size, half, rng):
    edges = rng.integers(0, 500, (count, 2))
    edges[:, 1].sort()

    def on(device):
        def conv(x, weight):
            with tf.device(device):
                return ops.spline_conv(x, edges, pseudo, weight, kernel_size, aggregation="sum")

        return conv

    pseudo = rng.random((count, 2), "float32") ** 3  # cells of very different sizes
    weight = rng.normal(size=(np.prod(kernel_size), channels, channels))
    assert_agree(on("GPU"), on("CPU"), half, rng.normal(size=(500, channels)), weight)


def test_long_sums_do_not_stall(mixed):
    count = 6000  # A half-precision sum of ones stops at 256 or 2048.
    ones, ids = tf.ones((count, 1), mixed), np.zeros(count, "int32")
    star = np.stack([np.arange(count), ids], 1)
    spline = layers.SplineConv(1, 2, aggregation="sum", root_weight=False, kernel_initializer="ones")
    structured = layers.StructuredConv1D(1, sigma=1, order=0, padding="full")
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(ones)
        summed = spline([ones, star, 0 * ones])
        filtered = structured(ones[None])
        spread = layers.Unpool()([ones, ids])
    sums = [
        summed[0, 0],
        tape.gradient(summed, spline.kernel)[0, 0, 0],
        tape.gradient(summed, spline.bias)[0],
        tape.gradient(filtered, structured.kernel)[0, 0, 0],
        tape.gradient(filtered, structured.bias)[0] - 6,
        tape.gradient(spread, ones)[0, 0],
    ]
    np.testing.assert_allclose([float(value) for value in sums], count, rtol=2 * ROUNDING[mixed])


def test_coordinates_are_not_rounded(mixed, rng):
    graph = [np.ones((50, 1)), np.stack([np.arange(50)] * 2, 1), rng.random((50, 1))]
    full, narrow = layers.SplineConv(4, 3000, dtype="float32"), layers.SplineConv(4, 3000)
    full(graph), narrow(graph)
    weights = [rng.normal(size=weight.shape) for weight in full.weights]
    full.set_weights(weights), narrow.set_weights(weights)
    assert narrow(graph).dtype == mixed
    assert_close(tf.cast(narrow(graph), "float32").numpy(), full(graph).numpy(), 4 * ROUNDING[mixed])


def test_an_op_refuses_weights_of_another_precision():
    attributes = {"order": 0, "radius": [1], "strides": [1], "padding": "same", "discretization": "sampled"}
    with pytest.raises(tf.errors.InvalidArgumentError, match="must be float, got double"):
        ops.library.native.tf_spline_structured_conv(
            tf.ones((1, 4, 1), "float16"), [[1.0]], np.ones((1, 1, 1)), smooth_every_scale=True, **attributes
        )


def model_of_all_layers():
    """Takes two graphs of 12 nodes, each with a signal on a line."""
    x, positions, signals = keras.Input((3,)), keras.Input((2,)), keras.Input((6, 2))
    edges, counts = keras.Input((2,), dtype="int32"), keras.Input((), dtype="int32")
    pseudo = layers.Cartesian()([positions, edges, counts])
    nodes = layers.GraphNormalization()([layers.SplineConv(8, 3)([x, edges, pseudo]), counts])
    for pool in layers.GraclusPool(), layers.VoxelPool(0.5):
        coarse, *_, cluster = pool([nodes, edges, positions, counts])
        nodes += layers.Unpool()([coarse, cluster])
    nodes = layers.SplineWeighting(8, (3, 3))([nodes, *layers.SplineBasis(3)(positions)])
    lines = layers.StructuredConv1D(4, sigma=1, order=2, learn_sigma=True, activation="elu")(signals)
    lines = layers.LocalResponseNormalization()(layers.GaussianBasis1D(sigma=1, order=1)(lines))
    features = [layers.GlobalGraphPool()([nodes, counts]), keras.layers.GlobalAveragePooling1D()(lines)]
    out = keras.layers.Dense(1, dtype="float32")(keras.layers.Concatenate()(features))
    return keras.Model([x, positions, signals, edges, counts], out)


def test_a_model_trains_and_reloads(mixed, rng, tmp_path):
    edges = np.concatenate([rng.integers(0, 12, (40, 2)), rng.integers(12, 24, (40, 2))])
    floats = [array.astype("float32") for array in map(rng.random, [(24, 3), (24, 2), (2, 6, 2)])]
    batch = (*floats, edges.astype("int32"), np.array([12, 12], "int32"))
    model = model_of_all_layers()
    model.compile(keras.optimizers.Adam(0.01), "mse")
    assert isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer) == (mixed == "float16")
    before = [weight.numpy() for weight in model.trainable_weights]
    dataset = tf.data.Dataset.from_tensors((batch, [[1.0], [-1.0]])).repeat(20)
    losses = model.fit(dataset, epochs=3, shuffle=False, verbose=0).history["loss"]
    assert losses[-1] < 0.2 * losses[0]
    for old, weight in zip(before, model.trainable_weights, strict=True):
        assert weight.dtype == "float32" and np.any(old != weight.numpy()), weight.path

    model.save(tmp_path / "model.keras")
    model.export(tmp_path / "saved", verbose=False)
    loaded, saved = keras.models.load_model(tmp_path / "model.keras"), tf.saved_model.load(tmp_path / "saved")
    np.testing.assert_array_equal(loaded(batch), model(batch))
    assert_close(saved.serve(list(batch)).numpy(), model(batch).numpy(), 8 * ROUNDING[mixed])
