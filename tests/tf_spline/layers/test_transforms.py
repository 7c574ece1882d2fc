import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy import stats
from scipy.spatial.transform import Rotation

from tests.support.checks import assert_matches_finite_differences, value_and_gradients
from tf_spline.layers import NormalizeScale, RandomJitter, RandomRotate, RandomScale

COUNTS = np.array([5, 0, 1, 4])


def drawn_matrices(layer, axes=3, count=2000):
    """Each graph is the identity matrix, so it comes out as its transform."""
    out = layer([np.tile(np.eye(axes, dtype="float32"), (count, 1)), np.full(count, axes)], training=True)
    return out.numpy().reshape(count, axes, axes)


@pytest.mark.parametrize(
    ("unit", "origin", "dtype"),
    [(1e-30, 0, "float32"), (1e30, 0, "float32"), (1, 5e4, "float32"), (1, 5e8, "float64")],
)
def test_normalize_scale_fits_each_graph_to_the_unit_ball(form, rng, unit, origin, dtype):
    positions = (rng.normal(size=(10, 3)) * unit + origin).astype(dtype)
    centred = [part - part.mean(axis=0) for part in np.split(positions.astype(float), [5, 6])]
    expected = np.concatenate([part / (np.linalg.norm(part, axis=1).max() or 1) for part in centred])
    actual = tf.function(NormalizeScale(dtype="mixed_float16"))([positions, COUNTS])
    assert actual.dtype == tf.float32
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_normalize_scale_has_exact_gradients_and_finite_ones_for_coincident_nodes(rng):
    layer = NormalizeScale(dtype="float64")
    function = tf.function(lambda positions: layer([positions, np.array([3, 4])]))
    assert_matches_finite_differences(function, [rng.normal(size=(7, 2))])
    value, gradient = value_and_gradients(function, [np.ones((7, 2))])
    assert not value.any() and np.isfinite(gradient).all()


def test_rotations_are_uniform():
    matrices = drawn_matrices(RandomRotate())
    np.testing.assert_allclose(matrices @ matrices.mT, np.broadcast_to(np.eye(3), matrices.shape), atol=1e-5)
    assert np.linalg.det(matrices).min() > 0
    angles = Rotation.from_matrix(matrices).magnitude()
    assert stats.kstest(angles, lambda angle: (angle - np.sin(angle)) / np.pi).pvalue > 0.001
    assert np.abs(matrices.mean(axis=0)).max() < 0.06


@pytest.mark.parametrize(("axis", "axes", "plane"), [(0, 3, [1, 2]), (1, 3, [0, 2]), (None, 2, [0, 1])])
def test_rotations_about_an_axis_or_in_the_plane_have_a_uniform_angle(axis, axes, plane):
    x, y = drawn_matrices(RandomRotate(axis), axes)[:, plane[0], plane].T
    np.testing.assert_allclose(np.hypot(x, y), 1, atol=1e-5)
    assert stats.kstest(np.arctan2(y, x), stats.uniform(-np.pi, 2 * np.pi).cdf).pvalue > 0.001


@pytest.mark.parametrize("per_axis", [False, True])
def test_scales_are_log_uniform(per_axis):
    logs = np.log2(drawn_matrices(RandomScale((0.5, 4), per_axis)).diagonal(axis1=1, axis2=2))
    assert stats.kstest(logs[:, 2], stats.uniform(-1, 3).cdf).pvalue > 0.001
    assert np.corrcoef(logs.T)[0, 1] == pytest.approx(0 if per_axis else 1, abs=0.07)


def test_jitter_is_gaussian():
    noise = drawn_matrices(RandomJitter(0.2)) - np.eye(3)
    assert stats.kstest(noise.ravel(), stats.norm(0, 0.2).cdf).pvalue > 0.001


@pytest.mark.parametrize("kind", [RandomRotate, RandomScale, RandomJitter])
def test_draws_are_seeded_resumable_and_only_made_in_training(rng, kind):
    inputs = [keras.Input((3,)), keras.Input((), dtype="int32")]
    model = keras.Model(inputs, kind(seed=3, dtype="mixed_float16")(inputs))
    twin = keras.Model.from_config(model.get_config())
    batch = [rng.normal(size=(10, 3)).astype("float32"), COUNTS]
    np.testing.assert_array_equal(model(batch), batch[0])
    step = tf.function(lambda: model(batch, training=True))
    first, state, second = step(), [each.numpy() for each in model.variables], step()
    assert first.dtype == tf.float32 and not np.allclose(first, second)
    np.testing.assert_allclose(twin(batch, training=True), first, atol=1e-6)
    for variable, value in zip(model.variables, state, strict=True):
        variable.assign(value)
    np.testing.assert_array_equal(step(), second)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: RandomRotate(3), "at most 2"),
        (lambda: RandomRotate(0).build([(5, 2), (1,)]), r"\[N, 3\]"),
        (lambda: RandomScale((2, 1)), "smallest and the largest"),
        (lambda: RandomJitter(-1), "non-negative"),
        (lambda: NormalizeScale()([np.full((10, 3), np.nan), COUNTS]), "finite"),
        (lambda: RandomScale()([np.ones((9, 3)), COUNTS], training=True), "add up to the 9 nodes"),
    ],
)
def test_bad_input_is_named(attempt, message):
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=message):
        attempt()
