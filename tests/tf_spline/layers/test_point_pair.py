import numpy as np
import pytest
import tensorflow as tf
from scipy.spatial.transform import Rotation

from tests.support.checks import assert_matches_finite_differences, value_and_gradients
from tf_spline.layers import PointPair

EDGES = np.array([[0, 1], [2, 1], [1, 0], [3, 2], [4, 5], [6, 4], [5, 6]])
COUNTS = np.array([4, 0, 3])


def reference(positions, normals, max_value=None):
    lengths = np.linalg.norm(positions[EDGES[:, 0]] - positions[EDGES[:, 1]], axis=1)
    rows = []
    for (source, target), length in zip(EDGES, lengths, strict=True):
        scale = max_value or (lengths[:4] if target < 4 else lengths[4:]).max()
        d = (positions[source] - positions[target]) / length
        n, m = (normals[node] / np.linalg.norm(normals[node]) for node in (target, source))
        angles = np.arccos([n @ d, m @ d]) / np.pi
        rows.append([min(length / scale, 1), *angles, (1 + np.linalg.det([n, m, d])) / 2])
    return np.array(rows)


@pytest.mark.parametrize("max_value", [None, 2.0])
def test_matches_the_reference_under_any_policy(form, rng, max_value):
    positions, normals = rng.normal(size=(2, 7, 3))
    expected = reference(positions, normals, max_value)
    for signed, policy in ((False, "float32"), (True, "mixed_float16")):
        layer = PointPair.from_config(PointPair(max_value, signed=signed, dtype=policy).get_config())
        actual = tf.function(layer)([positions, normals, EDGES, COUNTS])
        assert actual.dtype == tf.float32
        np.testing.assert_allclose(actual, expected[:, : 3 + signed], atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"local": True}, {"robust": True}])
def test_only_a_reflection_changes_it_and_only_in_the_signed_coordinate(rng, options):
    positions, normals = rng.normal(size=(2, 7, 3))
    layer, turn = PointPair(signed=True, **options), Rotation.random(random_state=0).as_matrix()
    expected = layer([positions, normals, EDGES, COUNTS]).numpy()
    moved = layer([positions @ turn * 1e4 + 1e7, normals @ turn * 1e-25, EDGES, COUNTS])
    np.testing.assert_allclose(moved, expected, atol=1e-5)
    expected[:, 3] = 1 - expected[:, 3]
    np.testing.assert_allclose(layer([-positions, -normals, EDGES, COUNTS]), expected, atol=1e-5)


def test_gradients_match_finite_differences(rng):
    layer = PointPair(signed=True, dtype="float64")
    function = tf.function(lambda positions, normals: layer([positions, normals, EDGES, COUNTS]) * 1)
    assert_matches_finite_differences(function, rng.normal(size=(2, 7, 3)))


def test_zero_edges_and_zero_or_parallel_normals_have_finite_values_and_gradients(form):
    positions, normals = [[0, 0, 0], [0, 0, 0], [1, 0, 0]], [[0, 0, 0], [1, 0, 0], [-1, 0, 0]]
    edges, layer = np.array([[0, 0], [0, 1], [2, 1], [2, 0]]), PointPair(signed=True)
    value, *gradients = value_and_gradients(
        lambda *arrays: layer([*arrays, edges, np.array([3])]), [positions, normals], "float32"
    )
    np.testing.assert_allclose(2 * value, [[0, 1, 1, 1], [0, 1, 1, 1], [2, 0, 2, 1], [2, 1, 2, 1]], atol=1e-6)
    assert np.isfinite(gradients).all()


@pytest.mark.parametrize(
    ("normals", "message"),
    [
        (np.ones((6, 3)), "one per position"),
        (np.ones((7, 2)), "both of shape"),
        (np.full((7, 3), np.nan), "finite"),
    ],
)
def test_bad_normals_are_named(normals, message):
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=message):
        PointPair()([np.ones((7, 3)), normals, EDGES, COUNTS])
