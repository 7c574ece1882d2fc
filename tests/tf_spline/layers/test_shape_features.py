import numpy as np
import pytest
import tensorflow as tf
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from tests.support.checks import value_and_gradients
from tf_spline.layers import FarthestPointSample, LocalFrame, ShapeFeatures

COUNTS = np.array([70, 0, 9])
TURN = Rotation.random(random_state=0).as_matrix()


def farthest(points, count):
    chosen = [np.linalg.norm(points - points.mean(axis=0), axis=1).argmax()]
    while len(chosen) < min(count, len(points)):
        chosen.append(cdist(points, points[chosen]).min(axis=1).argmax())
    return points[chosen]


def test_each_graph_keeps_its_farthest_points(form, rng):
    positions = rng.normal(size=(79, 3))
    kept, counts = FarthestPointSample(12)([positions, COUNTS])
    assert counts.numpy().tolist() == [12, 0, 9]
    np.testing.assert_allclose(kept, np.r_[farthest(positions[:70], 12), farthest(positions[70:], 12)], 1e-6)


def test_the_finest_scale_has_the_weighted_moments_of_the_neighbours(form, rng):
    positions, expected = rng.normal(size=(79, 3)), []
    for cloud in np.split(positions, [70]):
        cloud = cloud / np.sqrt(cloud.var(axis=0).sum())
        for distances in cdist(cloud, cloud):
            near = np.argsort(distances)[:12]
            radius = distances[near].max()
            spread = np.linalg.eigvalsh(
                np.cov(cloud[near].T / radius, aweights=1 - (distances[near] / radius) ** 2, bias=True)
            )
            expected.append([2 * np.log(radius), spread.sum(), (spread**2).sum() / spread.sum() ** 2])
    x, _, _ = ShapeFeatures(k=12)([positions, COUNTS])
    np.testing.assert_allclose(x[:, :3], expected, atol=1e-3)


def test_normals_point_out_of_a_sphere(rng):
    points = rng.normal(size=(3000, 3))
    points, counts = FarthestPointSample(300)(
        [points / np.linalg.norm(points, axis=1)[:, None], np.array([3000])]
    )
    _, normals, _ = ShapeFeatures()([points, counts])
    assert np.sum(normals * points, axis=1).min() > np.cos(np.radians(30))


@pytest.mark.parametrize(
    ("options", "allowed", "noticed"),
    [
        ({}, TURN, -TURN),
        ({"signed": False}, -TURN, np.diag([1, 1, 2])),
        ({"axes": [1]}, Rotation.from_euler("y", 1).as_matrix(), TURN),
    ],
)
def test_features_are_invariant_and_vectors_rotate_along(rng, options, allowed, noticed):
    layer, positions = (
        ShapeFeatures.from_config(ShapeFeatures(**options).get_config()),
        rng.normal(size=(170, 3)),
    )
    counts = np.array([100, 70])
    x, normals, directions = layer([positions, counts])
    assert x.shape == layer.compute_output_shape([positions.shape, (2,)])[0]
    moved = layer([positions @ allowed * 50 + 7, counts])
    for actual, expected in zip(moved, (x, normals @ allowed, directions @ allowed), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-3)
    assert np.abs(layer([positions @ noticed, counts])[0] - x).max() > 0.1


def test_local_frame_gives_offsets_in_the_targets_frame(form, rng):
    frames = Rotation.random(4, random_state=0).as_matrix().mT
    positions, edges = rng.normal(size=(4, 3)), np.array([[0, 1], [1, 0], [2, 1], [3, 3]])
    offsets = positions[edges[:, 0]] - positions[edges[:, 1]]
    local = np.einsum("eij,ej->ei", frames[edges[:, 1]], offsets) / np.linalg.norm(offsets[:3], axis=1).mean()
    directions = 1000 * (frames[:, 1] + frames[:, 0])
    actual = LocalFrame(dtype="mixed_float16")(
        [positions, 3 * frames[:, 0], directions, edges, np.array([3, 1])]
    )
    assert actual.dtype == tf.float32
    np.testing.assert_allclose(actual, np.clip(local / 3.2 + 0.5, 0, 1), atol=1e-5)


def test_coincident_points_and_tiny_graphs_have_finite_values_and_gradients():
    def both(positions):
        counts, edges = np.array([4, 1, 2]), np.array([[0, 1], [5, 6]])
        x, *fields = ShapeFeatures()([positions, counts])
        pseudo = LocalFrame()([positions, *fields, edges, counts])
        return tf.concat([tf.reshape(each, [-1]) for each in (x, pseudo)], 0)

    for values in value_and_gradients(both, [np.r_[np.ones((6, 3)), np.zeros((1, 3))]], "float32"):
        assert np.isfinite(values).all()
