import json

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.support.checks import assert_close, run_python
from tf_spline import layers
from tf_spline.layers import GaussianBasis2D, StructuredConv2D


def of_rank(kind, rank):
    return getattr(layers, f"{kind}{rank}D")


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_structured_is_the_basis_then_dense(rng, rank):
    x, options = rng.normal(size=(2, *[7] * rank, 3)), {"sigma": [1, 2], "order": 2, "strides": 2}
    layer = of_rank("StructuredConv", rank)(4, activation="tanh", bias_initializer="ones", **options)
    basis = of_rank("GaussianBasis", rank)(**options)
    out, responses = layer(x), basis(x)
    kernel, bias = layer.get_weights()
    assert_close(out, np.tanh(responses @ kernel.reshape(-1, 4) + bias), 1e-5)
    assert not basis.weights and len(basis.terms) == len(kernel)
    assert (out.shape, responses.shape) == (
        layer.compute_output_shape(x.shape),
        basis.compute_output_shape(x.shape),
    )


@pytest.mark.parametrize("learn_sigma", [False, True])
@pytest.mark.parametrize("padding", ["same", "valid"])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_the_dense_kernel_gives_the_same_convolution(rng, rank, padding, learn_sigma):
    x = rng.normal(size=(1, *(14, 15, 16)[:rank], 2)).astype("float32")
    layer = of_rank("StructuredConv", rank)(3, [0.8, 1], 3, 2, padding, truncate=3, learn_sigma=learn_sigma)
    out = layer(x)
    assert out.shape == layer.compute_output_shape(x.shape)
    assert_close(out, tf.nn.convolution(x, layer.dense_kernel(), 2, padding.upper()), 1e-5)


def test_terms_are_listed_in_order():
    terms = GaussianBasis2D([2, 1], 1, smooth_every_scale=False).terms
    assert terms == [(2, (0, 0)), (2, (1, 0)), (2, (0, 1)), (1, (1, 0)), (1, (0, 1))]


def test_channels_first(rng):
    x = rng.normal(size=(2, 3, 8, 9))
    layer = GaussianBasis2D(1, 1, strides=(1, 2), data_format="channels_first")
    assert layer.compute_output_shape(x.shape) == (2, 9, 8, 5)
    assert_close(
        np.moveaxis(layer(x), 1, -1), GaussianBasis2D(1, 1, strides=(1, 2))(np.moveaxis(x, 1, -1)), 0
    )


@pytest.mark.parametrize("activation", [None, "relu"])
@pytest.mark.parametrize(("rank", "sigma", "order"), [(1, 2, 0), (2, 1, 2), (2, [1, 2], 4), (3, 1, 3)])
def test_default_weights_keep_a_deep_stack_at_its_scale(rng, rank, sigma, order, activation):
    x = rng.normal(size=(1, *[(2000, 48, 20)[rank - 1]] * rank, 48))
    scales = []
    for _ in range(12):
        x = of_rank("StructuredConv", rank)(48, sigma, order, activation=activation)(x)
        scales.append(np.sqrt(np.mean(np.square(x))))
    assert min(scales) > 0.05 and max(scales) < 2


def test_learned_sigma_finds_a_blur_and_stays_in_range(rng):
    x = rng.normal(size=(8, 24, 24, 1)).astype("float32")
    for true_sigma, expected in (1.6, 1.6), (5, 2):
        layer = StructuredConv2D(1, 1, 0, learn_sigma=True, kernel_initializer="ones")
        model = keras.Sequential([keras.Input((None, None, 1)), layer])
        assert [w.name for w in layer.weights] == ["kernel", "bias", "sigma_logit"]
        assert layer.sigma == pytest.approx((1,)) and layer.sigma_range.tolist() == [[0.75, 2]]
        layer.kernel.trainable = layer.bias.trainable = False
        model.compile(keras.optimizers.Adam(0.1), "mse")
        model.fit(
            tf.data.Dataset.from_tensors((x, GaussianBasis2D(true_sigma, 0)(x))).repeat(200),
            shuffle=False,
            verbose=0,
        )
        assert layer.terms[0].sigma == pytest.approx(expected, abs=0.05) and layer.sigma[0] <= 2


def scale_layer(**options):
    layer = layers.StructuredConv1D(1, 2, 1, learn_sigma=True, **options)
    return keras.Sequential([keras.Input((8, 1)), layer]), layer


def test_learned_scales_keep_their_size_in_another_spacing_or_range(tmp_path):
    (fine, trained), (coarse, layer) = scale_layer(), scale_layer(spacing=2)
    trained.sigma_logit.assign([0.4])
    coarse.set_weights(fine.get_weights())
    assert layer.sigma == trained.sigma == pytest.approx((1 + 3 / (1 + np.exp(-0.4)),))
    fine.save_weights(tmp_path / "fine.weights.h5")
    other, layer = scale_layer(sigma_range=(2, 9))
    other.load_weights(tmp_path / "fine.weights.h5")
    assert layer.sigma == pytest.approx(trained.sigma)


def test_a_scale_that_another_spacing_cannot_sample_is_refused(tmp_path):
    (fine, trained), (coarse, _) = scale_layer(), scale_layer(spacing=2)
    trained.sigma_logit.assign([-3.0])
    fine.save_weights(tmp_path / "fine.weights.h5")
    with pytest.raises(ValueError, match="discrete"):
        coarse.load_weights(tmp_path / "fine.weights.h5")
    coarse.set_weights(fine.get_weights())
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"sigma=\[1.14"):
        coarse(np.ones((1, 8, 1)))


def test_training_stops_at_the_minimum_scale_and_can_leave_it():
    _, layer = scale_layer(spacing=2)
    layer.kernel.assign([[[1.0]], [[0.0]]])
    for push, expected in (-1, 1.5), (1, 4):  # A wider blur lowers the peak.
        for _ in range(4):
            with tf.GradientTape() as tape:
                loss = push * layer(np.eye(8)[None, :, 4:5])[0, 4]
            keras.optimizers.SGD(200.0).apply(tape.gradient(loss, [layer.sigma_logit]), [layer.sigma_logit])
        assert layer.sigma[0] == pytest.approx(expected, rel=2e-3)


def test_weights_of_release_0_1_0_keep_their_scales_in_a_new_layer():
    _, layer = scale_layer(spacing=2)
    layer.load_own_variables({"0": np.zeros((2, 1, 1)), "1": np.zeros(1), "2": np.zeros(1)})
    assert layer.sigma == pytest.approx(((1.5 + 4) / 2,))


@pytest.mark.parametrize(("name", "gain"), [("he_normal", 2), ("glorot_uniform", 1), ("orthogonal", 1)])
def test_keras_initializers_keep_their_gain_on_smooth_inputs(name, gain, rng):
    x = np.broadcast_to(rng.choice([-1.0, 1], (50, 1, 1, 64)), (50, 9, 9, 64))
    out = StructuredConv2D(64, [0.9, 1], 2, padding="valid", kernel_initializer=name)(x)
    assert np.mean(np.square(out)) == pytest.approx(gain, rel=0.15)


def test_options_survive_the_config():
    options = {
        "spacing": (1, 0.5),
        "discretization": "discrete",
        "kernel_regularizer": "l2",
        "use_bias": False,
    }
    layer = StructuredConv2D(
        4, np.float32(0.5), 3, (2, 1), "FULL", learn_sigma=True, sigma_range=(0.1, 3), **options
    )
    copy = StructuredConv2D.from_config(json.loads(json.dumps(layer.get_config())))
    assert copy.get_config() == layer.get_config()
    assert copy.bank == layer.bank


def test_saved_models_reload_in_a_fresh_process(rng, tmp_path):
    model = keras.Sequential(
        [
            keras.Input((None, None, None, 2)),
            layers.StructuredConv3D(3, [1, 2], 2, spacing=(1, 1.2, 0.7), activation="elu", learn_sigma=True),
            layers.GaussianBasis3D(0.5, 1, strides=2, discretization="discrete"),
        ]
    )
    model.layers[0].sigma_logit.assign([0.7, -2])
    model.save(tmp_path / "model.keras")
    model.export(tmp_path / "saved", verbose=False)
    x = rng.normal(size=(2, 5, 6, 7, 2)).astype("float32")
    np.savez(tmp_path / "case.npz", x, model(x))
    script = """
import sys, keras, numpy as np, tensorflow as tf, tf_spline
x, expected = np.load(sys.argv[1] + "/case.npz").values()
saved = tf.saved_model.load(sys.argv[1] + "/saved")
for model in keras.models.load_model(sys.argv[1] + "/model.keras"), saved.serve:
    print(np.abs(model(x) - expected).max() / np.abs(expected).max())
"""
    errors = [float(line) for line in run_python("-c", script, tmp_path).split()]
    assert len(errors) == 2 and max(errors) < 3e-3  # the fresh process may use TF32


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sigma": 0}, "sigma must be positive and finite, got 0"),
        ({"sigma": [1, np.inf]}, "sigma must be positive and finite"),
        ({"sigma": []}, "sigma must be positive"),
        ({"sigma": 1, "spacing": 2}, 'discretization="discrete"'),
        ({"sigma": 1e9}, "at most 512"),
        ({"spacing": (1, np.nan)}, "spacing must be positive and finite"),
        ({"spacing": (1, 1, 1)}, "spacing must be one value or 2"),
        ({"order": -1}, "order must be a whole number of at least 0"),
        ({"order": 7}, "order may be at most 6"),
        ({"strides": 0}, "strides must be"),
        ({"truncate": -1}, "truncate must be positive"),
        ({"padding": "causal"}, "padding must be one of"),
        ({"padding": "valid"}, "empty output"),
        ({"sigma_range": (1, 2)}, "without learn_sigma"),
        ({"learn_sigma": True, "sigma_range": (2, 3)}, "contain the initial"),
        ({"learn_sigma": True, "sigma_range": (0.5, 3)}, 'discretization="discrete"'),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        StructuredConv2D(4, **{"sigma": 1, "order": 2} | options)(keras.Input((8, 8, 3)))


def test_the_wrong_rank_is_refused():
    with pytest.raises(ValueError, match="expected ndim=4, found ndim=3"):
        StructuredConv2D(4, 1, 2)(np.ones((8, 8, 3)))
